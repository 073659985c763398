//! One report from those of a command's passes, each of which counted some of the events.

use std::collections::HashMap;

use crate::format::{Region, Report};
use crate::value::{Cause, Caveat, Record};

/// Joins the passes of `hwtally stat --rerun`, which list the same values in the same order. Each
/// value, also of a region, comes from the first pass that counted it, and unperturbed if any did.
/// All else comes from the first pass.
///
/// ```
/// use hwtally_report::combine::join_passes;
/// use hwtally_report::{Cause, Number, Record, Report, Scope, Source, reason};
///
/// let cycles = Record::blank("cycles", Source::Hardware, Scope::All);
/// let later = reason(Cause::NotCounted, "it is in another pass", "run that too");
/// let passes = [cycles.clone().missing(later), cycles.exact(7)];
/// let passes = passes.map(|record| Report { events: vec![record], ..Report::default() });
/// assert_eq!(join_passes(passes.into()).events[0].value, Some(Number::Count(7)));
/// ```
pub fn join_passes(mut passes: Vec<Report>) -> Report {
    if passes.len() <= 1 {
        return passes.pop().unwrap_or_default();
    }
    let join =
        |list: fn(&Report) -> &[Record]| join_records(&passes.iter().map(list).collect::<Vec<_>>());
    let (events, metrics) = (join(|pass| &pass.events), join(|pass| &pass.metrics));
    let regions = join_regions(&passes.iter().map(|pass| &pass.regions[..]).collect::<Vec<_>>());
    let exit = passes.iter().rev().map(|pass| pass.exit).find(|&exit| exit != Some(0));
    let count = Some(passes.len() as u32);
    Report {
        events,
        metrics,
        regions,
        exit: exit.unwrap_or(Some(0)),
        passes: count,
        ..passes.swap_remove(0)
    }
}

/// The first pass's regions, joined with those that were called as often in the others.
fn join_regions(passes: &[&[Region]]) -> Vec<Region> {
    let by_name: Vec<HashMap<_, _>> =
        passes.iter().map(|all| all.iter().map(|own| (&own.name, own)).collect()).collect();
    let join = |first: &Region| {
        let namesakes = by_name.iter().filter_map(|all| all.get(&first.name).copied());
        let alike = || namesakes.clone().filter(|other| other.calls == first.calls);
        Region {
            name: first.name.clone(),
            calls: first.calls,
            events: join_records(&alike().map(|own| &own.events[..]).collect::<Vec<_>>()),
            exclusive: join_records(&alike().map(|own| &own.exclusive[..]).collect::<Vec<_>>()),
            children: join_regions(&alike().map(|own| &own.children[..]).collect::<Vec<_>>()),
        }
    };
    passes[0].iter().map(join).collect()
}

fn is_sound(record: &Record) -> bool {
    record.value.is_some() && !record.caveats.contains(&Caveat::Perturbed)
}

/// `passes` are lists of the same values.
fn join_records(passes: &[&[Record]]) -> Vec<Record> {
    let join = |index: usize| {
        let all = || {
            let each = passes.iter().filter_map(|records| records.get(index));
            each.filter(|record| record.name == passes[0][index].name)
        };
        let has_own_reason = |record: &&Record| {
            record.reason.as_ref().is_some_and(|r| r.cause() != Cause::NotCounted)
        };
        let best = (all().find(|record| is_sound(record)))
            .or_else(|| all().find(|record| record.value.is_some()))
            .or_else(|| all().find(has_own_reason));
        let mut record = best.unwrap_or(&passes[0][index]).clone();
        // A formula with more inputs than fit one pass.
        if !is_sound(&record) && !record.inputs.is_empty() {
            record.caveats.retain(|&caveat| caveat != Caveat::Perturbed);
            record.per_call = None;
            record.inputs = join_records(&all().map(|own| &own.inputs[..]).collect::<Vec<_>>());
            record.recompute();
        }
        record
    };
    (0..passes[0].len()).map(join).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::{Number, Scope, Source, reason};

    #[test]
    fn a_formula_too_large_for_one_pass_takes_each_input_from_its_own() {
        let pass = |counts: [Option<u64>; 2], exit| {
            let blank = Record::blank("x", Source::Hardware, Scope::All);
            let inputs = counts.map(|count| match count {
                Some(count) => blank.clone().exact(count),
                None => blank.clone().missing(reason(Cause::NotCounted, "no", "do")),
            });
            let mut ratio =
                Record { formula: Some("a / b".into()), inputs: inputs.clone().into(), ..blank };
            ratio.recompute();
            Report {
                events: [&inputs[..], &[ratio]].concat(),
                exit: Some(exit),
                ..Report::default()
            }
        };
        let report = join_passes(vec![pass([Some(3), None], 0), pass([None, Some(2)], 7)]);
        let values: Vec<_> = report.events.iter().map(|record| record.value.unwrap()).collect();
        assert_eq!(values, [Number::Count(3), Number::Count(2), Number::Real(1.5)]);
        assert_eq!((report.exit, report.passes), (Some(7), Some(2)));
    }
}
