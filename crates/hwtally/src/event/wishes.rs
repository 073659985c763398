//! From presets, metrics and native events to the question that a planner answers.

use hwtally_pmu::{Cpu, Event, Planner};

use super::vocabulary::Written;

/// Events that are meant to be counted at once.
pub struct Wish {
    /// They may be of several core types.
    pub events: Vec<Event>,
    /// The preset or metric that they stand for.
    pub name: Option<String>,
    /// Whether they are a formula's inputs, for which any equal event will do.
    pub are_inputs: bool,
}

impl From<Written> for Wish {
    fn from(Written { name, meaning, events, .. }: Written) -> Self {
        let are_inputs = meaning.is_metric || meaning.formula.as_name().is_none();
        Self { events, name: Some(name), are_inputs }
    }
}

impl From<Vec<Event>> for Wish {
    fn from(events: Vec<Event>) -> Self {
        Self { events, name: None, are_inputs: false }
    }
}

/// One core type's share of some wishes.
pub struct Share {
    /// The events to count.
    pub events: Vec<Event>,
    /// What to call each.
    pub labels: Vec<String>,
    /// For each wish, the indices of its events.
    pub sets: Vec<Vec<usize>>,
}

impl Share {
    /// What was asked for by itself comes first, and formulas use that where they can.
    pub fn of(core: Cpu, wishes: &[Wish]) -> Self {
        let (mut events, mut labels) = (Vec::<Event>::new(), Vec::new());
        let mut sets = vec![Vec::new(); wishes.len()];
        let mut in_order: Vec<_> = wishes.iter().zip(&mut sets).collect();
        in_order.sort_by_key(|(wish, _)| wish.are_inputs);
        for (wish, set) in in_order {
            for event in wish.events.iter().filter(|event| event.cpu() == core) {
                let equal = events.iter().position(|other| is_equal(event, other));
                set.push(equal.filter(|_| wish.are_inputs).unwrap_or_else(|| {
                    let name = wish.name.as_deref().filter(|_| !wish.are_inputs);
                    labels.push(name.unwrap_or(event.text()).to_owned());
                    events.push(event.clone());
                    events.len() - 1
                }));
            }
        }
        Self { events, labels, sets }
    }

    /// A planner that keeps the events of each wish together.
    pub fn planner(&self) -> Planner<'_> {
        let sets = self.sets.iter().filter(|set| set.len() > 1).cloned();
        sets.fold(Planner::new(&self.events), Planner::together)
    }
}

fn is_equal(one: &Event, other: &Event) -> bool {
    match (one.perf(), other.perf()) {
        (Some(one), Some(other)) => one == other,
        _ => (one.registers(), one.counters()) == (other.registers(), other.counters()),
    }
}
