//! `--rerun`: from the reports of a command's passes to one.

use hwtally::Cause;
use hwtally_report::{Record, Report};

/// Each value comes from the first pass that counted it, and all else from the first pass.
pub fn join(mut passes: Vec<Report>) -> Report {
    if passes.len() == 1 {
        return passes.remove(0);
    }
    let events = join_records(&passes.iter().map(|pass| &pass.events[..]).collect::<Vec<_>>());
    let exit = passes.iter().rev().map(|pass| pass.exit).find(|&exit| exit != Some(0));
    let count = Some(passes.len() as u32);
    Report { events, exit: exit.unwrap_or(Some(0)), passes: count, ..passes.swap_remove(0) }
}

/// `passes` are lists of the same values.
fn join_records(passes: &[&[Record]]) -> Vec<Record> {
    let join = |index: usize| {
        let all = || passes.iter().filter_map(|records| records.get(index));
        let has_own_reason = |record: &&Record| {
            record.reason.as_ref().is_some_and(|r| r.cause() != Cause::NotCounted)
        };
        let best =
            all().find(|record| record.value.is_some()).or_else(|| all().find(has_own_reason));
        let mut record = best.unwrap_or(&passes[0][index]).clone();
        // A formula with more inputs than fit one pass.
        if record.value.is_none() && !record.inputs.is_empty() {
            record.inputs = join_records(&all().map(|own| &own.inputs[..]).collect::<Vec<_>>());
            record.recompute();
        }
        record
    };
    (0..passes[0].len()).map(join).collect()
}

#[cfg(test)]
mod tests {
    use hwtally::{Scope, Source};
    use hwtally_report::{Number, reason};

    use super::*;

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
        let report = join(vec![pass([Some(3), None], 0), pass([None, Some(2)], 7)]);
        let values: Vec<_> = report.events.iter().map(|record| record.value.unwrap()).collect();
        assert_eq!(values, [Number::Count(3), Number::Count(2), Number::Real(1.5)]);
        assert_eq!((report.exit, report.passes), (Some(7), Some(2)));
    }
}
