//! When counting was enabled and disabled in a run, for samples that are looked at a little later.

use std::sync::{Arc, Mutex, PoisonError};

/// The times of the switches by the monotonic clock, and whether each enabled counting.
#[derive(Clone, Default)]
pub struct Switches(Arc<Mutex<Vec<(u64, bool)>>>);

impl Switches {
    pub fn note(&self, is_enabled: bool) {
        // Under the lock, so that nobody has asked about a later time.
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.push((monotonic_now(), is_enabled));
    }

    /// Counting is enabled until the first switch.
    pub fn was_enabled(&self, time: u64) -> bool {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all[..all.partition_point(|switch| switch.0 <= time)].last().is_none_or(|switch| switch.1)
    }
}

/// In nanoseconds.
pub fn monotonic_now() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is valid for writing.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
