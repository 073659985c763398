//! Which counter each event gets, in how many passes, and why not in one.

use hwtally_pmu::{Cpu, Event, Register};

use super::encode::Encoded;
use super::error::Error;
use super::event_set::{Conflict, EventSet, is_equal};

/// The fewest passes that count some events on one core type.
///
/// A `{group}` stays in one pass, and so do the inputs of a formula if they fit one. A formula uses
/// an event that is counted anyway.
///
/// ```
/// use hwtally::catalog::{Catalog, Cpu, Plan};
///
/// let cpu = Cpu::named("pentium3")?;
/// let plan = Plan::new(cpu, &Catalog::new(&[])?.encode("MUL,DIV", &[cpu])?, &[])?;
/// let placement = &plan.passes()[1].placements[0];
/// assert_eq!((placement.label.as_str(), placement.counter), ("DIV", Some(1)));
/// assert_eq!(plan.conflict().unwrap().reason, "both can only use counter 1");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Plan {
    set: EventSet,
    plan: hwtally_pmu::Plan,
    passes: Vec<Pass>,
}

/// The events of a [`Plan`] that are counted at the same time.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pass {
    /// Its events. One that must lead others comes first.
    pub placements: Vec<Placement>,
    /// The writes that clear and start the counters, in order.
    pub start_writes: Vec<(Register, u64)>,
    /// The writes that stop them, in order.
    pub stop_writes: Vec<(Register, u64)>,
}

/// An event in a [`Pass`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Placement {
    /// What it was asked for by, or for an input, its name in the formula.
    pub label: String,
    /// The event.
    pub event: Event,
    /// The vendor's number for its counter. A top-down metric takes none.
    pub counter: Option<u8>,
    /// The presets and metrics that it is an input of, and the events that it leads.
    pub serves: Vec<String>,
}

impl Plan {
    /// Plans those of the `encoded` events that are for `core`, and keeps off the `reserved` counters.
    ///
    /// # Errors
    /// If a `{group}` does not fit one pass, or an event cannot be counted even alone.
    pub fn new(core: Cpu, encoded: &[Encoded], reserved: &[u8]) -> Result<Self, Error> {
        let set = EventSet::of(core, encoded, reserved)?;
        let plan = set.planner().plan()?;
        let passes = plan.passes().iter().map(|pass| Pass {
            placements: placements(&set, encoded, &plan, pass),
            start_writes: pass.start_writes().to_vec(),
            stop_writes: pass.stop_writes().to_vec(),
        });
        Ok(Self { passes: passes.collect(), set, plan })
    }

    /// The passes, in the order of their first events.
    pub fn passes(&self) -> &[Pass] {
        &self.passes
    }

    /// Whether it is certain that no fewer passes can do. See [`hwtally_pmu::Planner::EXACT_LIMIT`].
    pub fn is_minimal(&self) -> bool {
        self.plan.is_minimal()
    }

    /// Why one pass is not enough, if it is not.
    pub fn conflict(&self) -> Option<Conflict> {
        self.set.conflict(&Vec::from_iter(0..self.set.events.len()), false)
    }

    /// If Linux's driver would refuse one of the passes: why, and the labels in each pass that it takes.
    pub fn under_linux(&self) -> Option<(Conflict, Vec<Vec<String>>)> {
        let mut passes = self.plan.passes().iter().map(indices);
        let conflict = passes.find_map(|pass| self.set.conflict(&pass, true))?;
        let plan = self.set.planner().under_linux().plan();
        let labels = |pass| indices(pass).iter().map(|&at| self.set.labels[at].clone()).collect();
        Some((conflict, plan.iter().flat_map(|plan| plan.passes()).map(labels).collect()))
    }
}

fn indices(pass: &hwtally_pmu::Pass) -> Vec<usize> {
    pass.placements().iter().map(|placed| placed.event()).collect()
}

fn placements(
    set: &EventSet,
    encoded: &[Encoded],
    plan: &hwtally_pmu::Plan,
    pass: &hwtally_pmu::Pass,
) -> Vec<Placement> {
    let holds = |pass: &hwtally_pmu::Pass, needs: &[usize]| {
        needs.iter().all(|&index| pass.placements().iter().any(|own| own.event() == index))
    };
    let placement = |placed: &hwtally_pmu::Placement| {
        let (index, event) = (placed.event(), &set.events[placed.event()]);
        // A formula that fits one pass takes nothing from the others.
        let served = encoded.iter().zip(&set.needs).filter(|(member, needs)| {
            let leads =
                needs.len() > 1 && set.events[needs[0]].leader().is_some() && needs[0] != index;
            (member.is_computed() || leads)
                && needs.contains(&index)
                && (holds(pass, needs) || !plan.passes().iter().any(|other| holds(other, needs)))
        });
        Placement {
            label: set.labels[index].clone(),
            event: event.clone(),
            counter: event.leader().is_none().then_some(placed.counter()),
            serves: served.filter_map(|(member, _)| member.name.clone()).collect(),
        }
    };
    let mut placements: Vec<_> = pass.placements().iter().map(placement).collect();
    if let Some(leader) = placements.iter().find_map(|placed| placed.event.leader()) {
        placements.sort_by_key(|placed| !is_equal(&placed.event, &leader));
    }
    placements
}
