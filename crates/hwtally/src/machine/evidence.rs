//! Which events this process has seen counting.
//!
//! A hypervisor lets a guest program any event, and one that it filters out then stays at 0. Such
//! a 0 is believed only once the same event has counted something, in any counter of the process.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hwtally_report::{Cause, Reason, reason};

use crate::sys::scripted;

/// The hashes of the events seen. It takes no lock, so a fork or a signal handler finds it sound.
/// An event that another has displaced must only be seen again.
static SEEN: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; _];

/// The hash of an event's encoding.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Evidence(u64);

impl Evidence {
    pub fn of(encoding: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        encoding.hash(&mut hasher);
        Self(hasher.finish().max(1))
    }

    fn place(self) -> &'static AtomicU64 {
        &SEEN[self.0 as usize % SEEN.len()]
    }

    /// Notes that the event has counted.
    pub fn note(self) {
        scripted!(|kernel| _ = kernel.seen_counting.insert(self.0));
        if !self.exists() {
            self.place().store(self.0, Relaxed);
        }
    }

    pub fn exists(self) -> bool {
        scripted!(|kernel| kernel.seen_counting.contains(&self.0));
        self.place().load(Relaxed) == self.0
    }

    pub fn lack() -> Reason {
        reason(
            Cause::NotCounted,
            "it has read only 0, which on a virtual PMU cannot be told from an event that the hypervisor filters out",
            "count work in which it happens, or set HWTALLY_TRUST_ZEROS=1 if nothing is filtered",
        )
    }
}
