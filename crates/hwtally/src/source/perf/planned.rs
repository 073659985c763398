//! What the catalogue knows about which native events fit together.

use hwtally_pmu::{Conflict, Cpu, Event, Planner};

use super::member::Member;
use crate::sys;

/// The counter rules of one core PMU.
pub(super) struct Rules {
    /// The counter that the NMI watchdog holds, if it runs.
    watchdog: Option<u8>,
}

impl Rules {
    /// `None` unless one of `class` is a native event.
    pub fn of(members: &[Member], class: &[usize]) -> Option<Self> {
        let cpu = class.iter().find_map(|&index| members[index].encoding.native.as_ref())?.cpu();
        let runs =
            sys::read_text("/proc/sys/kernel/nmi_watchdog").is_ok_and(|setting| setting == "1");
        Some(Self { watchdog: runs.then(|| cycle_counter(cpu)).flatten() })
    }

    /// Puts the native events first, pass by pass, so that filling groups in turn gives the plan.
    pub fn order(&self, members: &[Member], class: Vec<usize>) -> Vec<usize> {
        let (native, others): (Vec<_>, Vec<_>) =
            class.iter().partition(|&&index| members[index].encoding.native.is_some());
        let events = natives(members, &native);
        let Ok(plan) = self.planner(&events).plan() else { return class };
        let placements = plan.passes().iter().flat_map(|pass| pass.placements());
        placements.map(|placed| native[placed.event()]).chain(others).collect()
    }

    /// Why `index` cannot join `group`, if the catalogue forbids it.
    pub fn conflict(&self, members: &[Member], group: &[usize], index: usize) -> Option<Conflict> {
        // The kernel is the better judge of mere room: a core may have more counters than its model.
        let is_free = |event: &Event| {
            event.counters().general() == event.cpu().counters().general()
                && event.registers().len() == 1
        };
        let events = natives(members, &[group, &[index]].concat());
        if members[index].encoding.native.is_none() || events.iter().all(is_free) {
            return None;
        }
        self.planner(&events).conflict()
    }

    fn planner<'a>(&self, events: &'a [Event]) -> Planner<'a> {
        // The kernel moves the watchdog aside for an event that can use no other counter.
        let can_spare = |&counter: &u8| {
            events.iter().all(|event| event.counters().iter().any(|own| own != counter))
        };
        self.watchdog.filter(can_spare).into_iter().fold(Planner::new(events), Planner::reserve)
    }
}

fn natives(members: &[Member], indices: &[usize]) -> Vec<Event> {
    indices.iter().filter_map(|&index| members[index].encoding.native.as_deref().cloned()).collect()
}

/// Where cycles are counted: on the counter that is built for them, or else on any.
fn cycle_counter(cpu: Cpu) -> Option<u8> {
    const INTEL: u8 = 33;
    const ARM: u8 = 31;
    let own = [INTEL, ARM].into_iter().find(|&counter| cpu.counters().contains(counter));
    own.or(cpu.counters().iter().last())
}
