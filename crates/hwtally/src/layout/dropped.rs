//! What is left of a value when Linux has dropped the counters of some of its tasks.

use hwtally_report::{Cause, Caveat, Number, Reason, Record, Status, reason};

use super::{Entry, Recipe, Span};

/// The words that the watch for such tasks puts in a snapshot.
#[derive(Clone, Copy)]
pub(crate) enum Word {
    /// How many processes have lost their counters.
    Dropped,
    /// How many of those have ended and been waited for.
    Gone,
    /// How many processes have outlived their parents, and so are not in the caller's accounts.
    Orphans,
    /// How many descendants of the target's children are still running.
    Running,
    /// How often the watch may have missed something.
    Lapses,
    /// This and the next hold the name of the latest program that lost its counters.
    Name,
}

pub(crate) const WORDS: usize = Word::Name as usize + 2;

/// How the words of the watch bear on the values of a layout.
#[derive(Debug)]
pub(crate) struct Dropped {
    pub at: usize,
    /// For each entry, the same figure from `getrusage`, if there is one.
    pub stand_ins: Vec<Option<Entry>>,
}

impl Dropped {
    fn ends(&self, word: Word, span: Span) -> (u64, u64) {
        (span.start[self.at + word as usize], span.end[self.at + word as usize])
    }

    /// Whether a task without counters may have run during `span`.
    fn is_short(&self, entry: &Entry, span: Span) -> bool {
        self.ends(Word::Dropped, span).1 > self.ends(Word::Gone, span).0 && has_counters(entry)
    }

    /// The value of entry `index` from `getrusage`, unless that is known to be short too.
    fn stand_in(&self, index: usize, entry: &Entry, span: Span) -> Option<(Number, Status)> {
        let (orphans_before, orphans) = self.ends(Word::Orphans, span);
        let all_were_waited_for = orphans == orphans_before
            && self.ends(Word::Running, span).1 == 0
            && self.ends(Word::Gone, span).1 == self.ends(Word::Dropped, span).1;
        let counted = entry.number(span).map_or(0.0, |(number, _)| number.as_f64());
        let accounted =
            self.stand_ins[index].as_ref().filter(|_| !entry.was_slowed(span))?.number(span);
        accounted.filter(|(number, _)| all_were_waited_for && number.as_f64() >= counted)
    }

    /// In place of [`Entry::number`], for entry `index`.
    pub fn number(&self, index: usize, entry: &Entry, span: Span) -> Option<(Number, Status)> {
        if self.is_short(entry, span) {
            self.stand_in(index, entry, span)
        } else {
            entry.number(span)
        }
    }

    /// In place of [`Entry::record`], for entry `index` or a part of it.
    pub fn record(&self, index: usize, entry: &Entry, span: Span) -> Record {
        let (lapses_before, lapses) = self.ends(Word::Lapses, span);
        let mut record = match &self.stand_ins[index] {
            _ if !self.is_short(entry, span) => entry.record(span),
            Some(stand_in) if self.stand_in(index, entry, span).is_some() => {
                let blank = Record { scope: stand_in.blank.scope, ..entry.blank.clone() };
                Entry { blank, recipe: stand_in.recipe.clone(), ..*entry }.record(span)
            }
            _ => {
                let name = &span.end[self.at + Word::Name as usize..][..2];
                let name = [name[0].to_ne_bytes(), name[1].to_ne_bytes()];
                let name = String::from_utf8_lossy(name.as_flattened());
                return entry.blank.clone().missing(explain(name.trim_end_matches('\0')));
            }
        };
        // The accounts lack any child of a dropped task that was not waited for.
        let may_be_short =
            self.is_short(entry, span) || lapses > lapses_before && has_counters(entry);
        if may_be_short && record.value.is_some() {
            record.caveat(Caveat::Approximate);
        }
        record
    }
}

fn has_counters(entry: &Entry) -> bool {
    matches!(entry.recipe, Recipe::Counted(_))
}

pub(crate) fn explain(program: &str) -> Reason {
    let what = format!(
        "Linux stopped counting at `{program}`, which is setuid, setgid or unreadable, or has file capabilities"
    );
    let remedy =
        "count a plain copy of it, run hwtally as its owner and group, or count its cgroup with -G";
    reason(Cause::NoPermission, what, remedy)
}
