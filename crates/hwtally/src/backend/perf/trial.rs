//! Learns from the kernel which members run together.

use super::group::HEADER;
use super::member::Member;
use crate::sys::{PerfEvent, Subject, abi};

/// A group that is open on the calling thread, only to learn what fits in it.
#[derive(Default)]
pub(super) struct Trial {
    pub members: Vec<usize>,
    counters: Vec<PerfEvent>,
    has_watchdog: bool,
}

impl Trial {
    pub fn new(has_watchdog: bool) -> Self {
        Self { has_watchdog, ..Self::default() }
    }

    /// Adds the members at `indices` if the group still runs with all of them, and else none.
    pub fn admit(&mut self, members: &mut [Member], indices: &[usize]) -> bool {
        let size = self.members.len();
        let fits = indices.iter().all(|&index| self.add(members, index))
            && (self.members.len() == 1 || self.runs() && self.leaves_room(members));
        if !fits {
            self.members.truncate(size);
            self.counters.truncate(size);
        }
        fits
    }

    fn add(&mut self, members: &mut [Member], index: usize) -> bool {
        let Some(counter) = self.open(&mut members[index]) else { return false };
        self.members.push(index);
        self.counters.push(counter);
        // Linux takes a metric of other modes than its leader's, and counts it in the leader's.
        !members[index].is_top_down_metric || members[index].scope == members[self.members[0]].scope
    }

    fn open(&self, member: &mut Member) -> Option<PerfEvent> {
        let mut template = abi::perf_event_attr::default();
        // A pinned group goes ahead of those that other counters have running.
        template.set_pinned(1);
        // Arm's driver otherwise leaves a disabled leader out of its check.
        template.set_enable_on_exec(1);
        member.open(template, Subject::Thread(0), None, self.counters.first()).ok()
    }

    /// That the kernel opens a group proves too little: its check ignores the counters that others
    /// hold, such as the NMI watchdog. A pinned group that does not fit becomes unreadable.
    pub fn runs(&self) -> bool {
        let Some(leader) = self.counters.first() else { return false };
        let mut words = vec![0; HEADER + self.counters.len()];
        let read = leader.set_enabled(true).and_then(|()| leader.read(&mut words));
        leader.set_enabled(false).is_ok() && read.ok() == Some(words.len())
    }

    /// On a hybrid this thread may be on another core type, where any group seems to run. So the
    /// kernel's check must also pass with a stand-in for the watchdog.
    fn leaves_room(&self, members: &[Member]) -> bool {
        let leader = &members[self.members[0]];
        if !leader.is_on_a_core_type || !self.has_watchdog {
            return true;
        }
        let mut stand_in = leader.watchdog();
        self.open(&mut stand_in).is_some() || Self::default().open(&mut stand_in).is_none()
    }
}
