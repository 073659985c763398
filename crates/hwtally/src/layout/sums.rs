//! Values of many intervals of one thread together.

use super::{Entry, Layout, Recipe, Span, unread};
use crate::scale::{Sample, Total};
use crate::tally::{Number, Reason, Record, Status};

impl Entry {
    /// Whether it has a [`sample`](Self::sample), if all goes well.
    pub fn is_counted(&self) -> bool {
        !matches!(self.recipe, Recipe::Missing(_) | Recipe::Formula(_))
    }

    /// What it counted, in the form that adds up: scaling waits for the sum.
    pub fn sample(&self, span: Span) -> Option<Sample> {
        match &self.recipe {
            Recipe::Counted(counted) => span.site(&counted.slots),
            Recipe::Word { at, .. } => Some(Sample::whole(span.growth(*at)?)),
            Recipe::Emulated(event) => Some(Sample::whole(event.count(span)?)),
            Recipe::Missing(_) | Recipe::Formula(_) => None,
        }
    }

    /// The value of a sample, unless it would have to be extrapolated.
    pub fn unscaled(&self, Sample { value, enabled, running }: Sample) -> Option<Number> {
        match &self.recipe {
            Recipe::Counted(counted)
                if running < enabled && (counted.extrapolate || running == 0) =>
            {
                None
            }
            Recipe::Counted(counted) => Some(counted.in_unit(value)),
            _ => Some(Number::Count(value)),
        }
    }

    #[cold]
    pub fn why_missing(&self, span: Span) -> Reason {
        self.record(span).reason.unwrap_or_else(unread)
    }

    /// Its record where nothing is known. One that can never be counted keeps its own reason.
    pub fn without_number(&self, why: Reason) -> Record {
        match &self.recipe {
            Recipe::Missing(own) => self.blank.clone().missing(own.clone()),
            Recipe::Formula(_) => self.blank.clone(),
            _ => self.blank.clone().missing(why),
        }
    }
}

impl Layout {
    /// The record of a sum of the samples of `entry`.
    pub fn record_of(&self, entry: &Entry, sum: Sample) -> Record {
        if let Recipe::Counted(counted) = &entry.recipe {
            let mut total = Total::default();
            total.add(sum);
            return counted.record_of(entry.blank.clone(), &total);
        }
        // An interval in which nothing happens has the pedigree of any other.
        let zeros = &vec![0; self.words];
        let empty = entry.record(Span { start: zeros, end: zeros });
        let value = (empty.status != Status::Missing).then_some(Number::Count(sum.value));
        Record { value, ..empty }
    }
}
