//! From presets, metrics and native events to the question that a planner answers.

use hwtally_pmu::{Cpu, Event, Planner, listing};

use super::encode::Encoded;
use crate::error::{Error, ErrorKind, error};

/// A smallest set of a [`Plan`](super::Plan)'s events that do not fit one pass.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Conflict {
    /// Their labels.
    pub events: Vec<String>,
    /// What they compete for.
    pub reason: String,
}

/// The events that one core type must count for a list.
#[derive(Debug)]
pub(super) struct EventSet {
    pub events: Vec<Event>,
    /// What to call each.
    pub labels: Vec<String>,
    /// For each member of the list, the indices of its events, and of any that must lead them.
    pub needs: Vec<Vec<usize>>,
    /// The indices that stay together: those of each `{group}`, and of each member outside one.
    units: Vec<Vec<usize>>,
    reserved: Vec<u8>,
}

impl EventSet {
    /// What was asked for by itself comes first, and formulas use that where they can.
    ///
    /// # Errors
    /// If a `{group}` does not fit one pass without the `reserved` counters.
    pub fn of(core: Cpu, encoded: &[Encoded], reserved: &[u8]) -> Result<Self, Error> {
        let needs = vec![Vec::new(); encoded.len()];
        let mut set = Self {
            events: Vec::new(),
            labels: Vec::new(),
            needs,
            units: Vec::new(),
            reserved: reserved.into(),
        };
        let mut in_order: Vec<_> = encoded.iter().enumerate().collect();
        in_order.sort_by_key(|(_, member)| member.is_computed());
        for (number, member) in in_order {
            for (input, event) in member.named_events().filter(|(_, event)| event.cpu() == core) {
                let index = match member.name.as_deref().filter(|_| !member.is_computed()) {
                    None if member.is_computed() => set.find_or_add(event, input, &[]),
                    name => set.add(event, name.unwrap_or(event.text())),
                };
                set.needs[number].push(index);
            }
        }
        let mut first = 0;
        for group in encoded.chunk_by(|_, next| next.is_grouped_with_previous) {
            let numbers = first..first + group.len();
            first = numbers.end;
            for number in numbers.clone() {
                let own = set.needs[number].iter();
                let leaders: Vec<_> = own.filter_map(|&at| set.events[at].leader()).collect();
                for leader in leaders {
                    let beside = set.needs[numbers.clone()].concat();
                    let index = set.find_or_add(&leader, "slots", &beside);
                    set.needs[number].push(index);
                }
            }
            let mut unit = set.needs[numbers].concat();
            unit.sort_unstable();
            unit.dedup();
            if group.len() > 1 {
                set.check_group(&unit)?;
            }
            set.units.push(unit);
        }
        Ok(set)
    }

    fn add(&mut self, event: &Event, label: &str) -> usize {
        self.labels.push(label.to_owned());
        self.events.push(event.clone());
        self.events.len() - 1
    }

    /// An equal event, best one of those `preferred`, or else a new one.
    fn find_or_add(&mut self, event: &Event, label: &str, preferred: &[usize]) -> usize {
        let mut indices = preferred.iter().copied().chain(0..self.events.len());
        let equal = indices.find(|&index| is_equal(event, &self.events[index]));
        equal.unwrap_or_else(|| self.add(event, label))
    }

    fn check_group(&self, group: &[usize]) -> Result<(), Error> {
        let Some(Conflict { events, reason }) = self.conflict(group, false) else { return Ok(()) };
        let (names, core) = (listing(events, "and"), self.events[group[0]].cpu());
        let message = format!("a group with {names} does not fit one pass on {core}: {reason}");
        Err(error(ErrorKind::InvalidEvent, message).help("take some events out of the braces"))
    }

    /// Why the events at these indices do not fit one pass, if they do not.
    pub fn conflict(&self, indices: &[usize], under_linux: bool) -> Option<Conflict> {
        let events: Vec<_> = indices.iter().map(|&index| self.events[index].clone()).collect();
        let planner = self.reserving(Planner::new(&events));
        let conflict = if under_linux { planner.under_linux() } else { planner }.conflict()?;
        let labels = conflict.events().iter().map(|&at| self.labels[indices[at]].clone());
        Some(Conflict { events: labels.collect(), reason: conflict.reason().into() })
    }

    /// A planner that keeps each unit together.
    pub fn planner(&self) -> Planner<'_> {
        let units = self.units.iter().filter(|unit| unit.len() > 1).cloned();
        units.fold(self.reserving(Planner::new(&self.events)), Planner::together)
    }

    fn reserving<'a>(&self, planner: Planner<'a>) -> Planner<'a> {
        self.reserved.iter().copied().fold(planner, Planner::reserve)
    }
}

/// Whether one count would serve for both.
pub(super) fn is_equal(one: &Event, other: &Event) -> bool {
    match (one.perf(), other.perf()) {
        (Some(one), Some(other)) => one == other,
        _ => (one.registers(), one.counters()) == (other.registers(), other.counters()),
    }
}
