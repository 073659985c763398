//! The value of an event that the engine counts.

use hwtally_engine::{Count, Counts, Loss};
use hwtally_report::{Cause, Reason, Record, Status, reason};

use super::{Entry, Layout, Recipe, Span, UNKNOWN, unread};
use crate::event::emulated::Sum;

/// In a snapshot the engine's counts are followed by the number of its losses, and the last one.
const LOSSES: usize = Counts::KINDS;
pub(crate) const WORDS: usize = LOSSES + 2;

/// An event of the engine's, and where its words are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Emulated {
    pub at: usize,
    pub sum: Sum,
}

impl Emulated {
    pub fn status(&self) -> Status {
        self.sum.status()
    }

    /// If it is one of the engine's counts, its word and that of the number of losses.
    pub fn words(&self) -> Option<(usize, usize)> {
        Some((self.at + self.sum.only()? as usize, self.at + LOSSES))
    }

    pub fn count(&self, span: Span) -> Option<u64> {
        Some(self.sum.value(self.counts(span)?))
    }

    /// Each count over `span`, unless control was lost.
    #[inline]
    fn counts(&self, span: Span<'_>) -> Option<impl Fn(Count) -> u64> {
        let (start, end) = (&span.start[self.at..][..WORDS], &span.end[self.at..][..WORDS]);
        let is_whole = start[LOSSES] == end[LOSSES] && end[LOSSES] != UNKNOWN;
        is_whole.then_some(|count| end[count as usize].wrapping_sub(start[count as usize]))
    }

    pub fn record(&self, blank: Record, span: Span) -> Record {
        match (self.counts(span), Loss::ALL.get(span.end[self.at + LOSSES + 1] as usize)) {
            (Some(counts), _) => self.sum.record(blank, counts),
            (None, Some(loss)) => blank.missing(explain(*loss)),
            (None, None) => blank.missing(unread()),
        }
    }
}

impl Layout {
    /// One of the engine's counts over `span`, if it counts any event and kept control.
    pub fn count_of(&self, count: Count, span: Span) -> Option<u64> {
        self.entries.iter().find_map(|entry| match &entry.recipe {
            Recipe::Emulated(event) => Some(event.counts(span)?(count)),
            _ => None,
        })
    }

    /// The engine's events, by name.
    pub fn sums(&self) -> impl Iterator<Item = (&str, Sum)> {
        self.entries.iter().filter_map(|entry| match &entry.recipe {
            Recipe::Emulated(event) => Some((&*entry.blank.name, event.sum)),
            _ => None,
        })
    }

    /// The engine's events and the formulas over them, with their values for these counts.
    pub fn records_of_counts(&self, counts: &Counts) -> Vec<Record> {
        let record = |entry: &Entry| match &entry.recipe {
            Recipe::Emulated(event) => {
                Some(event.sum.record(entry.blank.clone(), |count| counts[count]))
            }
            _ => None,
        };
        self.derive_some(self.entries.iter().map(record).collect())
    }
}

pub(crate) fn explain(loss: Loss) -> Reason {
    let cause = match loss {
        Loss::Absent | Loss::OldProcessor => Cause::Unsupported,
        Loss::NoExecutableMemory => Cause::NoPermission,
        Loss::NoMemory | Loss::TooManyThreads | Loss::TooManyHandlers => Cause::Limit,
        _ => Cause::NotCounted,
    };
    reason(cause, loss.what(), loss.remedy())
}
