//! Times, which mean nothing under the engine's models.

use hwtally_report::{Cause, Reason, Record, Source, reason};

use super::{Entry, Layout, Recipe, Span};

/// For what can be counted only in a native run.
pub(crate) const REMEDY: &str =
    "add --rerun to hwtally stat, or take it in a run without modelled events";

pub(crate) fn slowed() -> Reason {
    reason(Cause::DoesNotFit, "the engine's models slow the program many times over", REMEDY)
}

/// Whether it is in nanoseconds, or in a clock's ticks.
pub(crate) fn is_time(record: &Record) -> bool {
    record.is_time() || record.source == Source::Clock
}

impl Layout {
    /// The entries that measure time.
    pub fn times(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.entries.iter_mut().filter(|Entry { blank, recipe, .. }| {
            let is_measured = matches!(recipe, Recipe::Word { .. } | Recipe::Counted(_));
            is_measured && is_time(blank)
        })
    }
}

impl Entry {
    /// Whether it is a time, and someone else's models were on during `span`.
    #[inline]
    pub(super) fn was_slowed(&self, span: Span) -> bool {
        self.modelled_visits.is_some_and(|at| span.growth(at) > Some(0))
    }
}
