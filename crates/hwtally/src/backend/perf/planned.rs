//! What the catalogue knows about which native events fit together.

use hwtally_pmu::{Conflict, Cpu, Event, Family, Planner};

use super::member::Member;

/// The counter rules of one core PMU.
pub(super) struct Rules {
    /// The counter that the NMI watchdog holds, if it runs and there is a native event.
    watchdog: Option<u8>,
}

impl Rules {
    pub fn of(members: &[Member], class: &[usize], has_watchdog: bool) -> Self {
        let native = class.iter().find_map(|&index| members[index].encoding.native.as_ref());
        Self { watchdog: native.filter(|_| has_watchdog).and_then(|own| cycle_counter(own.cpu())) }
    }

    /// Puts the loose native events first, pass by pass, so that filling groups in turn gives the plan.
    pub fn order(&self, members: &[Member], class: Vec<usize>) -> Vec<usize> {
        let (native, others): (Vec<_>, Vec<_>) = class.iter().partition(|&&index| {
            let Member { encoding, group, is_top_down_metric, .. } = &members[index];
            encoding.native.is_some() && group.is_none() && !is_top_down_metric
        });
        let events = natives(members, &native);
        let Ok(plan) = self.planner(&events).plan() else { return class };
        let placements = plan.passes().iter().flat_map(|pass| pass.placements());
        placements.map(|placed| native[placed.event()]).chain(others).collect()
    }

    /// Why `set` cannot join `group`, if the catalogue forbids it.
    pub fn conflict(&self, members: &[Member], group: &[usize], set: &[usize]) -> Option<Conflict> {
        // The kernel is the better judge of mere room: a core may have more counters than its model.
        let is_free = |event: &Event| {
            event.counters().general() == event.cpu().counters().general()
                && event.registers().len() == 1
        };
        let events = natives(members, &[group, set].concat());
        if events.len() < 2 || events.iter().all(is_free) {
            return None;
        }
        self.planner(&events).conflict()
    }

    fn planner<'a>(&self, events: &'a [Event]) -> Planner<'a> {
        // The kernel moves the watchdog aside for an event that can use no other counter.
        let can_spare = |&counter: &u8| {
            events.iter().all(|event| event.counters().iter().any(|own| own != counter))
        };
        let planner = Planner::new(events).under_linux();
        self.watchdog.filter(can_spare).into_iter().fold(planner, Planner::reserve)
    }
}

fn natives(members: &[Member], indices: &[usize]) -> Vec<Event> {
    indices.iter().filter_map(|&index| members[index].encoding.native.as_deref().cloned()).collect()
}

/// Where cycles are counted: on the counter that is built for them, or else on any.
fn cycle_counter(cpu: Cpu) -> Option<u8> {
    const INTEL: u8 = 33;
    const ARM: u8 = 31;
    // Linux keeps the Pentium 4's on the first counter that its ESCR feeds.
    if cpu.family() == Family::NetBurst {
        return Some(0);
    }
    let own = [INTEL, ARM].into_iter().find(|&counter| cpu.counters().contains(counter));
    own.or(cpu.counters().iter().last())
}
