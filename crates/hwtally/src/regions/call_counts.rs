//! What one call of a region has counted, and the totals to which that is added.

use std::mem::take;

use hwtally_report::{Number, Status};

use super::totals::Accumulator;
use crate::layout::scale::Sample;
use crate::layout::{Entry, Layout, Recipe, Span};

/// The counts of the call that is ending. A thread reuses one, so that no call allocates.
pub(super) struct CallCounts {
    /// One for each entry.
    counts: Box<[Count]>,
    formulas: Box<[usize]>,
}

#[derive(Clone)]
struct Count {
    sample: Sample,
    /// NaN unless the call's value is known by itself: what is extrapolated from part of one short
    /// call is too wild for a minimum.
    value: f64,
    is_counted: bool,
}

/// What the regions within a region have counted, until its outermost call ends.
pub(super) struct ChildCounts {
    samples: Box<[Sample]>,
    is_empty: bool,
}

impl ChildCounts {
    pub fn new(entries: usize) -> Self {
        Self { samples: vec![Sample::default(); entries].into(), is_empty: true }
    }
}

impl CallCounts {
    pub fn new(layout: &Layout) -> Self {
        let entries = &layout.entries;
        let count = |entry: &Entry| Count {
            sample: Sample::default(),
            value: f64::NAN,
            is_counted: entry.is_counted(),
        };
        let is_formula = |&index: &usize| matches!(entries[index].recipe, Recipe::Formula(_));
        Self {
            counts: entries.iter().map(count).collect(),
            formulas: (0..entries.len()).filter(is_formula).collect(),
        }
    }

    /// Takes the counts of a call. Those that are lost are noted in its `accumulators`.
    #[inline(always)]
    pub fn measure(&mut self, layout: &Layout, span: Span, accumulators: &[Accumulator]) {
        for (index, (count, path)) in self.counts.iter_mut().zip(&layout.fast_paths).enumerate() {
            match path.sample(span) {
                Some(sample) => (count.sample, count.value) = (sample, sample.real()),
                None if count.is_counted => {
                    count.slow_path(&layout.entries[index], span, &accumulators[index])
                }
                None => {}
            }
        }
        if !self.formulas.is_empty() {
            self.evaluate(layout);
        }
    }

    #[inline(never)]
    fn evaluate(&mut self, layout: &Layout) {
        for &index in &self.formulas {
            let input = |input: usize| {
                let value = self.counts[input].value;
                (!value.is_nan()).then_some((Number::Real(value), Status::Exact))
            };
            let value = layout.evaluate(index, input);
            self.counts[index].value = value.map_or(f64::NAN, |(value, _)| value.as_f64());
        }
    }

    /// Adds them to the region around the call, whose exclusive totals leave them out.
    #[inline]
    pub fn add_to(&self, children: &mut ChildCounts) {
        self.join(children, Sample::add);
    }

    /// Takes a recursive call's counts out of its region's children: that work is the region's own.
    pub fn take_from(&self, children: &mut ChildCounts) {
        self.join(children, Sample::subtract);
    }

    #[inline(always)]
    fn join(&self, children: &mut ChildCounts, join: impl Fn(&mut Sample, Sample)) {
        children.is_empty = false;
        children
            .samples
            .iter_mut()
            .zip(&self.counts)
            .for_each(|(sum, count)| join(sum, count.sample));
    }

    /// Adds an outermost call, and what its children counted, to the region's totals.
    #[inline(always)]
    pub fn record(&self, accumulators: &[Accumulator], children: &mut ChildCounts) {
        for (accumulator, count) in accumulators.iter().zip(&self.counts) {
            accumulator.inclusive.add(count.sample);
            accumulator.note_call(count.value);
        }
        if !std::mem::replace(&mut children.is_empty, true) {
            for (accumulator, sum) in accumulators.iter().zip(&mut children.samples) {
                accumulator.children.add(take(sum));
            }
        }
    }
}

impl Count {
    #[inline(never)]
    fn slow_path(&mut self, entry: &Entry, span: Span, accumulator: &Accumulator) {
        let sample = entry.sample(span);
        if sample.is_none() {
            accumulator.loss.get_or_init(|| entry.why_missing(span));
        }
        self.sample = sample.unwrap_or_default();
        self.value =
            sample.and_then(|sample| entry.unscaled(sample)).map_or(f64::NAN, Number::as_f64);
    }
}
