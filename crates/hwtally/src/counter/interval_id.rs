//! One id for a counter, its interval and its process, so that a read needs one comparison
//! to know that a `Reading` is ready to be filled.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::sys::fork;

/// The low bits are left to the fork generation.
const STEP: u64 = 1 << 12;
/// Ids are handed out in blocks, so that threads do not contend at each interval.
const BLOCK: u64 = STEP << 12;

static NEXT_BLOCK: AtomicU64 = AtomicU64::new(BLOCK);

/// Never 0, and never the same twice.
pub(crate) struct IntervalId(u64);

impl IntervalId {
    pub fn fresh() -> Self {
        Self(NEXT_BLOCK.fetch_add(BLOCK, Relaxed))
    }

    #[inline]
    pub fn advance(&mut self) {
        self.0 += STEP;
        if self.0.is_multiple_of(BLOCK) {
            *self = Self::fresh();
        }
    }

    /// A number that a forked child does not share with its parent.
    #[inline]
    pub fn in_this_process(&self) -> u64 {
        self.0 ^ u64::from(fork::generation())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_never_share_an_id() {
        let mut seen = std::collections::HashSet::from([0]);
        for mut interval in [IntervalId::fresh(), IntervalId::fresh()] {
            for _ in 0..3 * BLOCK / STEP {
                assert!(seen.insert(interval.in_this_process()));
                interval.advance();
            }
        }
    }
}
