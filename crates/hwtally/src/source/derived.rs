//! The entries of values that are computed from others.

use super::blank;
use crate::event::{Compound, Event, Kind};
use crate::layout::{Entry, Layout, Recipe, Slot, TIME_ONLY};
use crate::tally::{Record, Source};

pub(super) fn entry(event: &Event, compound: &Compound) -> Entry {
    let Compound { derived, unit, is_metric, obstacle } = compound.clone();
    let (source, recipe) = match obstacle {
        Some((source, why)) => (source, Recipe::Missing(why)),
        None => (Source::Mixed, Recipe::Formula(derived)),
    };
    let formula = Some(compound.derived.formula.to_string());
    Entry { blank: Record { unit, formula, is_metric, ..blank(event, source) }, recipe }
}

/// Tells each core type's share of a preset for how long the other core types were counting.
///
/// Their time is then not taken for time lost to multiplexing, and a share whose core type
/// never ran is 0.
pub(super) fn join_shares(events: &[Event], layout: &mut Layout) {
    let pmu_of_share = |index: usize| match &events[index].kind {
        Kind::Perf(perf) if perf.is_share => Some(perf.encodings[0].kind),
        _ => None,
    };
    for event in events {
        let Kind::Formula(Compound { derived, .. }) = &event.kind else { continue };
        let shares = derived.inputs.iter().filter_map(|&input| Some((pmu_of_share(input)?, input)));
        let mut one_of_each: Vec<_> = shares.clone().collect();
        one_of_each.sort_unstable();
        one_of_each.dedup_by_key(|(pmu, _)| *pmu);
        for (pmu, share) in shares {
            let others = one_of_each.iter().filter(|other| other.0 != pmu);
            let slots = others.flat_map(|other| layout.entries[other.1].slots());
            let times = slots.filter(|slot| slot.value != TIME_ONLY);
            let times: Vec<_> = times.map(|slot| Slot { value: TIME_ONLY, ..*slot }).collect();
            if let Recipe::Counted(counted) = &mut layout.entries[share].recipe
                && counted.slots.iter().all(|slot| slot.value != TIME_ONLY)
            {
                counted.slots.extend(times);
                counted.slots.sort_by_key(|slot| slot.site);
            }
        }
    }
}
