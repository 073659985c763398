//! The entries of values that are computed from others.

use hwtally_report::{Record, Source};

use super::blank;
use crate::event::{Compound, Event};
use crate::layout::{Entry, Recipe};

pub(super) fn entry(event: &Event, compound: &Compound) -> Entry {
    let Compound { derived, unit, is_metric, obstacle } = compound.clone();
    let (source, recipe) = match obstacle {
        Some((source, why)) => (source, Recipe::Missing(why)),
        None => (Source::Mixed, Recipe::Formula(derived)),
    };
    let formula = Some(compound.derived.formula.to_string());
    Entry::new(Record { unit, formula, is_metric, ..blank(event, source) }, recipe)
}
