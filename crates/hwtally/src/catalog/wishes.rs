//! From presets, metrics and native events to the question that a planner answers.

use hwtally_pmu::{Cpu, Event, Pass, Planner, listing};

use super::vocabulary::Written;
use crate::error::{Error, ErrorKind, error};
use crate::event::definitions::Meaning;

/// Events that are meant to be counted at once.
pub struct Wish {
    /// They may be of several core types. A clock or one of the kernel's events has none.
    pub events: Vec<Event>,
    /// What they were asked for by, unless each has a text of its own.
    pub name: Option<String>,
    /// The definition of the preset or metric that they stand for.
    pub meaning: Option<Meaning>,
    /// Whether they are a formula's inputs, for which any equal event will do.
    pub are_inputs: bool,
    /// Whether it stands in one `{group}` with the wish before it.
    pub joins_the_last: bool,
}

impl Wish {
    pub(super) fn of(name: Option<&str>, events: Vec<Event>) -> Self {
        let name = name.map(String::from);
        Self { events, name, meaning: None, are_inputs: false, joins_the_last: false }
    }
}

impl From<Written> for Wish {
    fn from(Written { name, meaning, events, .. }: Written) -> Self {
        let are_inputs = meaning.is_metric || meaning.formula.as_name().is_none();
        Self { meaning: Some(meaning), are_inputs, ..Self::of(Some(&name), events) }
    }
}

/// One core type's share of some wishes.
pub struct Share {
    /// The events to count.
    pub events: Vec<Event>,
    /// What to call each.
    pub labels: Vec<String>,
    /// For each wish, the indices of its events, and of any that must lead them.
    pub sets: Vec<Vec<usize>>,
    /// The indices that stay together: those of each `{group}`, and of each wish outside one.
    units: Vec<Vec<usize>>,
}

impl Share {
    /// What was asked for by itself comes first, and formulas use that where they can.
    ///
    /// # Errors
    /// If a `{group}` does not fit one pass without the `reserved` counters.
    pub fn of(core: Cpu, wishes: &[Wish], reserved: &[u8]) -> Result<Self, Error> {
        let sets = vec![Vec::new(); wishes.len()];
        let mut share = Self { events: Vec::new(), labels: Vec::new(), sets, units: Vec::new() };
        let mut in_order: Vec<_> = wishes.iter().enumerate().collect();
        in_order.sort_by_key(|(_, wish)| wish.are_inputs);
        for (number, wish) in in_order {
            for event in wish.events.iter().filter(|event| event.cpu() == core) {
                let index = match wish.name.as_deref().filter(|_| !wish.are_inputs) {
                    None if wish.are_inputs => share.find_or_add(event, event.text(), &[]),
                    name => share.add(event, name.unwrap_or(event.text())),
                };
                share.sets[number].push(index);
            }
        }
        let mut first = 0;
        for group in wishes.chunk_by(|_, next| next.joins_the_last) {
            let members = first..first + group.len();
            first = members.end;
            for number in members.clone() {
                let own = share.sets[number].iter();
                let leaders: Vec<_> = own.filter_map(|&at| share.events[at].leader()).collect();
                for leader in leaders {
                    let beside = share.sets[members.clone()].concat();
                    let index = share.find_or_add(&leader, "slots", &beside);
                    share.sets[number].push(index);
                }
            }
            let mut unit = share.sets[members].concat();
            unit.sort_unstable();
            unit.dedup();
            if group.len() > 1 {
                share.check_group(&unit, reserved)?;
            }
            share.units.push(unit);
        }
        Ok(share)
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

    fn check_group(&self, group: &[usize], reserved: &[u8]) -> Result<(), Error> {
        let events: Vec<_> = group.iter().map(|&index| self.events[index].clone()).collect();
        let planner = reserved.iter().copied().fold(Planner::new(&events), Planner::reserve);
        let Some(conflict) = planner.conflict() else { return Ok(()) };
        let names = listing(conflict.events().iter().map(|&at| &self.labels[group[at]]), "and");
        let (core, reason) = (events[0].cpu(), conflict.reason());
        let message = format!("a group with {names} does not fit one pass on {core}: {reason}");
        Err(error(ErrorKind::InvalidEvent, message).help("take some events out of the braces"))
    }

    /// A planner that keeps the events of each group, and of each wish, together.
    pub fn planner(&self) -> Planner<'_> {
        let units = self.units.iter().filter(|unit| unit.len() > 1).cloned();
        units.fold(Planner::new(&self.events), Planner::together)
    }

    /// The index of each event in `pass`, with its counter if it takes one. An event that must lead
    /// others comes first.
    pub fn placements(&self, pass: &Pass) -> Vec<(usize, Option<u8>)> {
        let leader = |index: usize| self.events[index].leader();
        let placed = pass.placements().iter().map(|placed| (placed.event(), placed.counter()));
        let placed =
            placed.map(|(index, counter)| (index, leader(index).is_none().then_some(counter)));
        let mut placed: Vec<_> = placed.collect();
        if let Some(leader) = placed.iter().find_map(|&(index, _)| leader(index)) {
            placed.sort_by_key(|&(index, _)| !is_equal(&self.events[index], &leader));
        }
        placed
    }
}

fn is_equal(one: &Event, other: &Event) -> bool {
    match (one.perf(), other.perf()) {
        (Some(one), Some(other)) => one == other,
        _ => (one.registers(), one.counters()) == (other.registers(), other.counters()),
    }
}
