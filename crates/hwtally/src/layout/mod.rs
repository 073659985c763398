//! How the raw words of a snapshot become values.
//!
//! A snapshot is a flat array of running totals, so taking one is cheap. Subtracting, summing
//! and scaling wait until somebody asks for a value.

mod counted;
pub(crate) mod dropped;
pub(crate) mod emulated;
pub(crate) mod fast_path;
mod phases;
pub(crate) mod scale;
#[cfg(feature = "report")]
mod sums;
pub(crate) mod times;
pub(crate) mod turns;

use hwtally_report::{Cause, Number, Reason, Record, Status, evaluate, reason};

use crate::event::Derived;
pub(crate) use crate::sys::UNKNOWN;
pub(crate) use counted::{Counted, Part, Site, Slot};
use emulated::Emulated;
use fast_path::FastPath;
use scale::Sample;

/// What a counter's snapshots mean.
#[derive(Debug, Default)]
pub(crate) struct Layout {
    /// The values that were asked for, in order, and then the inputs that only formulas need.
    pub entries: Vec<Entry>,
    /// The short way to each entry, once all are there.
    pub fast_paths: Vec<FastPath>,
    /// How many were asked for.
    pub visible: usize,
    /// How many runs it would take to count everything with no taking of turns, if that was asked.
    pub passes: usize,
    /// The length of a snapshot.
    pub words: usize,
    /// Whether the events of a core are multiplexed even with no other counter at work.
    pub takes_turns: bool,
    /// The geometry of the models, if any entry is modelled.
    pub model: Option<String>,
    /// Whether the engine counts a command.
    pub is_of_a_command: bool,
    /// Whether the target is the calling thread alone.
    pub is_of_one_thread: bool,
    /// The word that grows when the thread runs in the engine on behalf of someone else.
    pub engine_visits: Option<usize>,
    /// If the target is watched for tasks that lose their counters.
    pub dropped: Option<dropped::Dropped>,
}

impl Layout {
    /// Makes room for `words` more in each snapshot, and tells where they start.
    pub fn reserve(&mut self, words: usize) -> usize {
        self.words += words;
        self.words - words
    }

    /// Whether someone else's use of the engine has perturbed the values of `span`.
    #[inline]
    pub fn met_engine(&self, span: Span) -> bool {
        self.engine_visits.is_some_and(|at| span.growth(at) > Some(0))
    }

    /// The value of entry `index`, given that of each entry that is no formula. Allocates nothing.
    #[inline]
    pub fn evaluate(
        &self,
        index: usize,
        mut measured: impl FnMut(usize) -> Option<(Number, Status)>,
    ) -> Option<(Number, Status)> {
        match &self.entries[index].recipe {
            Recipe::Formula(Derived { formula, inputs }) => {
                evaluate(formula, |input| measured(inputs[input]))
            }
            _ => measured(index),
        }
    }

    /// From one record for each entry to those that were asked for. A formula's own record is
    /// only a placeholder.
    pub fn derive(&self, records: Vec<Record>) -> Vec<Record> {
        self.derive_some(records.into_iter().map(Some).collect())
    }

    /// The same where some entries have no record. Those are left out, with the formulas that
    /// need them.
    pub fn derive_some(&self, mut records: Vec<Option<Record>>) -> Vec<Record> {
        for (index, entry) in self.entries.iter().enumerate() {
            if let Recipe::Formula(Derived { formula, inputs }) = &entry.recipe {
                let inputs: Option<_> =
                    inputs.iter().map(|&input| records[input].clone()).collect();
                records[index] = inputs.map(|inputs| {
                    let mut record = Record { inputs, ..entry.blank.clone() };
                    record.compute(formula);
                    record
                });
            }
        }
        records.into_iter().take(self.visible).flatten().collect()
    }
}

/// One requested value.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    /// What is known before any reading: name, source, scope, unit and caveats.
    pub blank: Record,
    pub recipe: Recipe,
    /// For a time, the word that grows when the thread runs under someone else's models.
    pub modelled_visits: Option<usize>,
}

#[derive(Clone, Debug)]
pub(crate) enum Recipe {
    Missing(Reason),
    /// The growth of one word, and what to say if it is unknown.
    Word {
        at: usize,
        if_unknown: fn() -> Reason,
    },
    Counted(Counted),
    Emulated(Emulated),
    Formula(Derived),
}

/// Two snapshots.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    pub start: &'a [u64],
    pub end: &'a [u64],
}

impl Span<'_> {
    #[inline]
    fn growth(self, at: usize) -> Option<u64> {
        let (start, end) = (self.start[at], self.end[at]);
        if start == UNKNOWN || end == UNKNOWN { None } else { end.checked_sub(start) }
    }

    /// Times from the counter page are estimates, and may run a little ahead of the kernel's.
    #[inline]
    fn time_growth(self, at: usize) -> u64 {
        self.end[at].saturating_sub(self.start[at])
    }

    #[inline(always)]
    fn sample(self, slot: &Slot) -> Option<Sample> {
        Some(Sample {
            value: self.growth(slot.value)?,
            enabled: self.time_growth(slot.times),
            running: self.time_growth(slot.times + 1),
        })
    }
}

pub(crate) fn unread() -> Reason {
    reason(Cause::NotCounted, "the kernel gave no sound reading of it", "measure again")
}

impl Entry {
    pub fn new(blank: Record, recipe: Recipe) -> Self {
        Self { blank, recipe, modelled_visits: None }
    }

    pub fn missing(blank: Record, reason: Reason) -> Self {
        Self::new(blank, Recipe::Missing(reason))
    }

    /// The value, unless it is missing or a formula's. Allocates nothing.
    #[inline(never)]
    pub fn number(&self, span: Span) -> Option<(Number, Status)> {
        match &self.recipe {
            _ if self.was_slowed(span) => None,
            Recipe::Missing(_) | Recipe::Formula(_) => None,
            Recipe::Word { at, .. } => Some((Number::Count(span.growth(*at)?), Status::Exact)),
            Recipe::Counted(counted) => counted.number(span),
            Recipe::Emulated(event) => Some((Number::Count(event.count(span)?), event.status())),
        }
    }

    /// For a formula this is a placeholder, which [`Layout::derive`] fills.
    pub fn record(&self, span: Span) -> Record {
        let blank = self.blank.clone();
        match &self.recipe {
            _ if self.was_slowed(span) => blank.missing(times::slowed()),
            Recipe::Missing(reason) => blank.missing(reason.clone()),
            Recipe::Word { at, if_unknown } => match span.growth(*at) {
                Some(count) => blank.exact(count),
                None => blank.missing(if_unknown()),
            },
            Recipe::Counted(counted) => counted.record(blank, span),
            Recipe::Emulated(event) => event.record(blank, span),
            Recipe::Formula(_) => blank,
        }
    }

    /// The kernel counters behind the value.
    pub fn slots(&self) -> impl Iterator<Item = &Slot> {
        let parts = match &self.recipe {
            Recipe::Counted(counted) => &counted.parts[..],
            _ => &[],
        };
        parts.iter().flat_map(|part| &part.slots)
    }

    /// This entry for one site alone. Clocks have no such parts.
    pub fn at(&self, site: Site) -> Option<Self> {
        let recipe = match &self.recipe {
            Recipe::Word { .. } | Recipe::Emulated(_) | Recipe::Formula(_) => return None,
            Recipe::Missing(_) => self.recipe.clone(),
            Recipe::Counted(counted) => Recipe::Counted(counted.at(site)),
        };
        Some(Self { blank: self.blank.clone(), recipe, ..*self })
    }
}
