//! The short way to a value, which holds for nearly every entry in nearly every interval.

use hwtally_report::Status;

use super::scale::Sample;
use super::{Entry, Recipe, Span};

/// An entry as the growth of one word.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FastPath {
    /// Past the end of any snapshot, if the entry is not that simple.
    value: usize,
    condition: Condition,
    pub status: Status,
}

/// What must hold for the growth to be the value.
#[derive(Clone, Copy, Debug)]
enum Condition {
    None,
    /// The counter ran for all the time that this word tells.
    RanThroughout(usize),
    /// This word has not changed: the engine's number of losses, or of visits under the models.
    Unchanged(usize),
}

impl FastPath {
    pub fn of(entry: &Entry) -> Self {
        let closed = Self { value: usize::MAX, condition: Condition::None, status: Status::Exact };
        match &entry.recipe {
            Recipe::Word { at, .. } => {
                let condition = entry.modelled_visits.map_or(Condition::None, Condition::Unchanged);
                Self { value: *at, condition, ..closed }
            }
            // It has two conditions, and takes a system call to read anyway.
            Recipe::Counted(_) if entry.modelled_visits.is_some() => closed,
            Recipe::Counted(counted) => counted.plain_slot().map_or(closed, |slot| Self {
                value: slot.value,
                condition: Condition::RanThroughout(slot.times),
                ..closed
            }),
            Recipe::Emulated(event) => event.words().map_or(closed, |(value, losses)| Self {
                value,
                condition: Condition::Unchanged(losses),
                status: event.status(),
            }),
            _ => closed,
        }
    }

    /// A sample that needs no scaling, and whose value fits an `i64`. With `None`, ask the entry.
    #[inline(always)]
    pub fn sample(&self, span: Span) -> Option<Sample> {
        let (start, end) = (span.start, span.end.get(..span.start.len())?);
        let growth = |at: usize| Some(end.get(at)?.wrapping_sub(start[at]));
        let value = growth(self.value)?;
        let time = match self.condition {
            Condition::None => 0,
            Condition::RanThroughout(at) => growth(at).filter(|&t| growth(at + 1) == Some(t))?,
            Condition::Unchanged(at) => growth(at).filter(|&growth| growth == 0)?,
        };
        // This rules out a word that is unknown at either end, and one that has gone back.
        let is_sound = (start[self.value] | value | time).cast_signed() >= 0;
        is_sound.then_some(Sample { value, enabled: time, running: time })
    }
}
