//! What the call that is ending has counted, and where that is added.

use std::mem::take;

use hwtally_report::{Number, Status};

use super::log::Account;
use crate::layout::scale::Sample;
use crate::layout::{Entry, Layout, Recipe, Span};

pub(super) struct Ending {
    /// One for each entry.
    items: Box<[Item]>,
    formulas: Box<[usize]>,
}

#[derive(Clone)]
struct Item {
    sample: Sample,
    /// NaN unless the call's value is known by itself: what is extrapolated from part of one short
    /// call is too wild for a minimum.
    value: f64,
    is_counted: bool,
}

/// What the regions within a region have counted, until its outermost call ends.
pub(super) struct Within {
    samples: Box<[Sample]>,
    is_empty: bool,
}

impl Within {
    pub fn new(entries: usize) -> Self {
        Self { samples: vec![Sample::default(); entries].into(), is_empty: true }
    }
}

impl Ending {
    pub fn new(layout: &Layout) -> Self {
        let entries = &layout.entries;
        let item = |entry: &Entry| Item {
            sample: Sample::default(),
            value: f64::NAN,
            is_counted: entry.is_counted(),
        };
        let is_formula = |&index: &usize| matches!(entries[index].recipe, Recipe::Formula(_));
        Self {
            items: entries.iter().map(item).collect(),
            formulas: (0..entries.len()).filter(is_formula).collect(),
        }
    }

    /// Takes the counts of a call. Those that are lost are noted in its `accounts`.
    #[inline(always)]
    pub fn measure(&mut self, layout: &Layout, span: Span, accounts: &[Account]) {
        for (index, (item, path)) in self.items.iter_mut().zip(&layout.fast_paths).enumerate() {
            match path.sample(span) {
                Some(sample) => (item.sample, item.value) = (sample, sample.real()),
                None if item.is_counted => item.ask(&layout.entries[index], span, &accounts[index]),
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
                let value = self.items[input].value;
                (!value.is_nan()).then_some((Number::Real(value), Status::Exact))
            };
            let value = layout.evaluate(index, input);
            self.items[index].value = value.map_or(f64::NAN, |(value, _)| value.as_f64());
        }
    }

    /// For the region around the call.
    #[inline]
    pub fn add_to(&self, within: &mut Within) {
        self.join(within, Sample::add);
    }

    /// For the call's own region, if it is a recursion: its work is that region's own again.
    pub fn take_from(&self, within: &mut Within) {
        self.join(within, Sample::subtract);
    }

    #[inline(always)]
    fn join(&self, within: &mut Within, join: impl Fn(&mut Sample, Sample)) {
        within.is_empty = false;
        within.samples.iter_mut().zip(&self.items).for_each(|(sum, item)| join(sum, item.sample));
    }

    /// For an outermost call.
    #[inline(always)]
    pub fn book(&self, accounts: &[Account], within: &mut Within) {
        for (account, item) in accounts.iter().zip(&self.items) {
            account.inclusive.add(item.sample);
            account.note_call(item.value);
        }
        if !std::mem::replace(&mut within.is_empty, true) {
            for (account, sum) in accounts.iter().zip(&mut within.samples) {
                account.within.add(take(sum));
            }
        }
    }
}

impl Item {
    #[inline(never)]
    fn ask(&mut self, entry: &Entry, span: Span, account: &Account) {
        let sample = entry.sample(span);
        if sample.is_none() {
            account.loss.get_or_init(|| entry.why_missing(span));
        }
        self.sample = sample.unwrap_or_default();
        self.value =
            sample.and_then(|sample| entry.unscaled(sample)).map_or(f64::NAN, Number::as_f64);
    }
}
