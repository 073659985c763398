//! Counts only the phases of a command in which the launcher has counting enabled.
//!
//! The command runs in the engine throughout. For totals alone, the launcher reads each thread at
//! each switch, and subtracts. Counts by place cannot be read while their thread runs, so for them
//! each thread goes on in [a new table](tables), and the launcher skips those from outside.

mod rest;
pub mod tables;
mod task;

use std::collections::BTreeMap;

pub use rest::Rest;

use super::session::Threads;
use crate::work::Counts;

/// Where the threads stood at the last switch.
#[derive(Default)]
pub struct Marks {
    is_disabled: bool,
    threads: BTreeMap<(u32, u32), Mark>,
}

#[derive(Clone, Copy, Default)]
struct Mark {
    in_all: Counts,
    in_phases: Counts,
}

impl Marks {
    /// Notes a switch, given all that the `threads` have done.
    pub fn switch(&mut self, threads: &Threads, is_enabled: bool) {
        for (key, thread) in threads {
            let in_phases = self.in_phases(key, &thread.counts);
            self.threads.insert(*key, Mark { in_all: thread.counts, in_phases });
        }
        self.is_disabled = !is_enabled;
    }

    /// Takes out of `threads` what they did while counting was disabled.
    pub fn confine(&self, threads: &mut Threads) {
        for (key, thread) in threads {
            thread.counts = self.in_phases(key, &thread.counts);
        }
    }

    fn in_phases(&self, key: &(u32, u32), in_all: &Counts) -> Counts {
        let mut mark = self.threads.get(key).copied().unwrap_or_default();
        if !self.is_disabled {
            mark.in_phases += in_all;
            mark.in_phases -= &mark.in_all;
        }
        mark.in_phases
    }
}
