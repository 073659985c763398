//! Sums of a profile's rows.

use std::ops::AddAssign;

use super::{Profile, Row};

/// A sum of some of a profile's rows, which a [`Measure`](super::Measure) of that profile reads.
/// The default is the sum of none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// For each event, as far as the list goes.
    pub(super) counts: Vec<u64>,
    /// For each event, if the profile is sampled.
    pub(super) samples: Vec<u64>,
    pub(super) calls: u64,
    /// A bit for each of the profile's flaws that a row had.
    pub(super) flaws: u64,
    /// Whether folds or cuts may have hidden rows that belong in it.
    pub(super) may_be_short: bool,
}

impl Cost {
    /// The calls that were recorded on its rows, in all runs.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// Whether every event is known to have counted nothing.
    pub fn is_zero(&self) -> bool {
        self.flaws == 0 && self.counts.iter().all(|&count| count == 0)
    }

    /// Whether folds or cuts may have hidden some of it. Its values then have the caveat `partial`.
    pub fn may_be_short(&self) -> bool {
        self.may_be_short
    }

    pub(super) fn add_calls(&mut self, other: &Cost) {
        self.calls = self.calls.saturating_add(other.calls);
    }

    pub(super) fn count(&self, event: usize) -> u64 {
        self.counts.get(event).copied().unwrap_or(0)
    }

    /// Adds all but the calls, which are those of a callee.
    pub(super) fn include(&mut self, callee: &Cost) {
        let calls = self.calls;
        *self += callee;
        self.calls = calls;
    }
}

fn add_each(sums: &mut Vec<u64>, numbers: impl ExactSizeIterator<Item = u64>) {
    if sums.len() < numbers.len() {
        sums.resize(numbers.len(), 0);
    }
    for (sum, number) in sums.iter_mut().zip(numbers) {
        *sum = sum.saturating_add(number);
    }
}

impl AddAssign<&Cost> for Cost {
    fn add_assign(&mut self, other: &Cost) {
        add_each(&mut self.counts, other.counts.iter().copied());
        add_each(&mut self.samples, other.samples.iter().copied());
        self.add_calls(other);
        self.flaws |= other.flaws;
        self.may_be_short |= other.may_be_short;
    }
}

impl Profile {
    /// A row's own cost.
    pub fn cost(&self, row: Row) -> Cost {
        let mut cost = Cost::default();
        self.add_to(&mut cost, row);
        cost
    }

    /// Adds a row's own cost to `sum`.
    pub fn add_to(&self, sum: &mut Cost, Row { index, .. }: Row) {
        add_each(&mut sum.counts, self.events.iter().map(|event| event.counts[index]));
        if self.is_sampled() {
            let each = self.events.iter().map(|event| event.sampling.as_ref());
            add_each(&mut sum.samples, each.map(|own| own.map_or(0, |own| own.samples[index])));
        }
        sum.calls = sum.calls.saturating_add(self.rows.calls[index]);
        sum.flaws |= self.rows.flaws.get(index).unwrap_or(&0);
    }

    /// The calls of `cost`; for a mean of runs, rounded up.
    pub fn calls(&self, cost: &Cost) -> u64 {
        cost.calls.div_ceil(self.runs.into())
    }

    /// The sum of all rows.
    pub fn total(&self) -> Cost {
        let mut total = Cost::default();
        self.rows().for_each(|row| self.add_to(&mut total, row));
        total
    }

    /// The own cost of each stack, on all threads, in the order of [`Profile::stacks`].
    pub fn own_costs(&self) -> Vec<Cost> {
        let mut costs = vec![Cost::default(); self.stacks().len()];
        self.rows().for_each(|row| self.add_to(&mut costs[row.stack.index()], row));
        costs
    }

    /// As [`Profile::own_costs`], each with the counts of all stacks that begin with it. Its calls
    /// stay its own.
    pub fn inclusive_costs(&self) -> Vec<Cost> {
        let mut costs = self.own_costs();
        for stack in self.stacks().rev() {
            let (outer, rest) = costs.split_at_mut(stack.index());
            if let Some(parent) = self.parent(stack) {
                outer[parent.index()].include(&rest[0]);
            }
        }
        costs
    }
}
