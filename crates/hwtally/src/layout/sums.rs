//! Values of many intervals of one thread together.

use hwtally_report::{Number, Reason, Record, Status};

use super::fast_path::FastPath;
use super::scale::{Sample, Total};
use super::{Counted, Entry, Layout, Part, Recipe, Span, unread};

impl Entry {
    /// Whether it has a [`sample`](Self::sample), if all goes well.
    pub fn is_counted(&self) -> bool {
        !matches!(self.recipe, Recipe::Missing(_) | Recipe::Formula(_))
    }

    /// What it counted, in the form that adds up: scaling waits for the sum.
    pub fn sample(&self, span: Span) -> Option<Sample> {
        match &self.recipe {
            _ if self.was_slowed(span) => None,
            Recipe::Counted(counted) => {
                let mut sum = Sample::default();
                for part in &counted.parts {
                    counted.samples(part, span, |Sample { value, enabled, running }, unseen| {
                        let running = running.min(enabled);
                        sum.add(Sample { value, enabled: enabled.saturating_add(unseen), running });
                    })?;
                }
                Some(sum)
            }
            Recipe::Word { at, .. } => Some(Sample::whole(span.growth(*at)?)),
            Recipe::Emulated(event) => Some(Sample::whole(event.count(span)?)),
            Recipe::Missing(_) | Recipe::Formula(_) => None,
        }
    }

    /// The value of a sample, unless it would have to be extrapolated.
    pub fn unscaled(&self, sample: Sample) -> Option<Number> {
        let Recipe::Counted(counted) = &self.recipe else {
            return Some(Number::Count(sample.value));
        };
        let (number, status) = counted.judge(&Total::of(sample)).ok()?;
        (status == Status::Exact).then_some(number)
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
    /// Gives each core type's part of an event a hidden entry, so that its samples are summed
    /// apart and can be scaled apart.
    pub fn add_entries_for_parts(&mut self) {
        for index in 0..self.entries.len() {
            let Entry { blank, recipe: Recipe::Counted(mut counted), .. } =
                self.entries[index].clone()
            else {
                continue;
            };
            let Some(turns) = &counted.turns else { continue };
            // The time that no core type has seen is in the sum of the whole.
            let turns = Some(turns.seen_only().into());
            let alone = Counted { parts: Vec::new(), turns, ..counted.clone() };
            for part in &mut counted.parts {
                let recipe =
                    Recipe::Counted(Counted { parts: vec![part.clone()], ..alone.clone() });
                part.entry = Some(self.entries.len());
                self.entries.push(Entry::new(blank.clone(), recipe));
            }
            self.entries[index].recipe = Recipe::Counted(counted);
        }
        self.fast_paths = self.entries.iter().map(FastPath::of).collect();
    }

    /// The record of the entry at `index`, given the sum of the samples of any entry.
    pub fn record_of(&self, index: usize, sum_of: impl Fn(usize) -> Sample) -> Record {
        let (entry, sum) = (&self.entries[index], sum_of(index));
        if let Recipe::Counted(counted) = &entry.recipe {
            let mut total = Total::default();
            for Part { entry, .. } in &counted.parts {
                total.join(Total::of(entry.map_or(sum, &sum_of)));
            }
            total.add_unseen(sum.enabled.saturating_sub(total.enabled));
            return counted.record_of(entry.blank.clone(), &total);
        }
        let empty = self.pedigree_of(entry);
        let value = (empty.status != Status::Missing).then_some(Number::Count(sum.value));
        Record { value, ..empty }
    }

    /// A record of 0, with what holds for the entry's value in any interval.
    pub fn pedigree_of(&self, entry: &Entry) -> Record {
        if let Recipe::Counted(counted) = &entry.recipe {
            let zero = counted.scale.map_or(Number::Count(0), |_| Number::Real(0.0));
            return Record { value: Some(zero), ..entry.blank.clone().exact(0) };
        }
        let zeros = &vec![0; self.words];
        entry.record(Span { start: zeros, end: zeros })
    }
}
