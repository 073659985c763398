//! The counts of an instruction or a block, in a byte for each kind.
//!
//! Invariant: no kind wraps, because a block ends once [`Cost::is_nearly_full`].

use crate::work::{Count, Counts, EXACT_KINDS};

/// The counts of one instruction, or of one block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Cost(pub [u8; EXACT_KINDS]);

impl Cost {
    pub const ZERO: Self = Self([0; EXACT_KINDS]);

    pub fn one(count: Count) -> Self {
        let mut cost = Self::ZERO;
        cost.set(count, 1);
        cost
    }

    pub fn set(&mut self, count: Count, value: impl Into<u8>) {
        self.0[count as usize] = value.into();
    }

    #[inline]
    pub fn add(&mut self, other: &Cost) {
        for (mine, theirs) in self.0.iter_mut().zip(&other.0) {
            *mine = mine.wrapping_add(*theirs);
        }
    }

    /// Whether one more instruction could overflow it.
    #[inline]
    pub fn is_nearly_full(&self) -> bool {
        self.0.iter().fold(0, |all, value| all | value) >= 128
    }

    /// Splits it into the rest, and `counts`.
    pub fn split(mut self, counts: [Count; 2]) -> (Cost, Cost) {
        let mut each = Cost::ZERO;
        for count in counts {
            std::mem::swap(&mut each.0[count as usize], &mut self.0[count as usize]);
        }
        (self, each)
    }

    #[inline]
    pub fn add_to(&self, counts: &mut Counts, times: u64) {
        for (total, &each) in counts.0.iter_mut().zip(&self.0) {
            *total = total.wrapping_add(times.wrapping_mul(each.into()));
        }
    }
}
