//! Sets of counters.

use crate::table::{ARM_CYCLE_COUNTER, FIRST_FIXED, FIRST_METRIC, GENERAL};
use alloc::{format, string::String, vec::Vec};
use core::fmt;

/// A set of counters, each by its vendor's number.
///
/// Those are 4 to 7 on Itanium 2, 31 for Arm's cycle counter, and 32 + n for Intel's fixed counter n.
/// A plan places Intel's nth top-down metric, which takes no counter, at 48 + n.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counters(pub(crate) u64);

impl Counters {
    /// The numbers, in ascending order.
    pub fn iter(self) -> impl Iterator<Item = u8> {
        let mut rest = self.0;
        core::iter::from_fn(move || {
            let lowest = (rest != 0).then(|| rest.trailing_zeros() as u8)?;
            rest &= rest - 1;
            Some(lowest)
        })
    }

    /// Whether the counter with this number is in the set.
    pub fn contains(self, counter: u8) -> bool {
        self.0.checked_shr(counter.into()).is_some_and(|rest| rest & 1 != 0)
    }

    /// Those that can count many events, leaving out the fixed and cycle counters.
    pub fn general(self) -> Counters {
        Counters(self.0 & GENERAL)
    }

    /// "counter 1" or "counters 0-3", for use in a sentence.
    pub(crate) fn in_words(self) -> String {
        format!("counter{} {self}", if self.0.count_ones() == 1 { "" } else { "s" })
    }
}

/// Prints like `0-3, fixed 0-2`.
impl fmt::Display for Counters {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut parts = Vec::new();
        let (fixed, metrics) =
            ((self.0 % (1 << FIRST_METRIC)) >> FIRST_FIXED, self.0 >> FIRST_METRIC);
        for (label, mut rest) in [("", self.0 & GENERAL), ("fixed ", fixed), ("metric ", metrics)] {
            while rest != 0 {
                let first = rest.trailing_zeros();
                let last = first + (rest >> first).trailing_ones() - 1;
                parts.push(if first == last {
                    format!("{label}{first}")
                } else {
                    format!("{label}{first}-{last}")
                });
                rest &= u64::MAX << (last + 1);
            }
        }
        if self.contains(ARM_CYCLE_COUNTER) {
            parts.push("cycles".into());
        }
        f.pad(&parts.join(", "))
    }
}
