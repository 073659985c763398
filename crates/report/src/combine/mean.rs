//! One report from those of several runs of the same work.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use crate::format::{Region, Report};
use crate::matching::Matcher;
use crate::profile::Profile;
use crate::profile::{Function, Line};
use crate::value::{Cause, Number, Record, Sampling, Spread, Status, reason, sample_variance};

/// The mean of `runs`, as `hwtally stat -r` gives it: each value with its samples and their standard
/// deviation. What has no mean, such as the command and the exit status, is the first run's.
///
/// A value that some run lacks has no mean. A region or function that some run lacks counted nothing
/// there.
///
/// ```
/// use hwtally_report::{Number, Record, Report, Scope, Source, combine};
///
/// let runs = [10, 20, 30].map(|faults| Report {
///     events: vec![Record::blank("page-faults", Source::Kernel, Scope::All).exact(faults)],
///     ..Report::default()
/// });
/// let faults = &combine::mean(runs.into()).events[0];
/// assert_eq!((faults.value, faults.stddev), (Some(Number::Count(20)), Some(10.0)));
/// ```
pub fn mean(mut runs: Vec<Report>) -> Report {
    if runs.len() <= 1 {
        return runs.pop().unwrap_or_default();
    }
    let all: &Vec<_> = &runs.iter().map(Some).collect();
    let mut seen = HashSet::new();
    let problems = runs.iter().flat_map(|run| &run.problems).filter(|&what| seen.insert(what));
    let profiles: Option<Vec<_>> = runs.iter().map(|run| run.profile.as_ref()).collect();
    Report {
        profile: profiles.map(|profiles| Profile::mean(&profiles)),
        problems: problems.cloned().collect(),
        elapsed: whole_mean(runs.iter().map(|run| run.elapsed)),
        runs: runs.len() as u32,
        events: mean_values(all, |run| &run.events),
        metrics: mean_values(all, |run| &run.metrics),
        regions: each_part(all, |run| &run.regions, |region| &region.name, mean_region),
        functions: each_part(all, |run| &run.functions, |f| (&f.name, &f.object), mean_function),
        ..runs.swap_remove(0)
    }
}

/// Something as each run has it, or `None` where a run does not.
type Runs<'a, T> = [Option<&'a T>];

/// Matches the `parts` of the runs by `key`. Gives the `mean` of each, from its first appearance and
/// all of them.
fn each_part<'a, T, P, K: Hash + Eq>(
    runs: &Runs<'a, T>,
    parts: fn(&T) -> &[P],
    key: fn(&'a P) -> K,
    mean: fn(&P, &Runs<P>) -> P,
) -> Vec<P> {
    let (mut numbers, mut matched) = (HashMap::new(), Vec::new());
    for (run, whole) in runs.iter().enumerate() {
        for part in whole.map_or(&[][..], parts) {
            let number = *numbers.entry(key(part)).or_insert_with(|| {
                matched.push((part, vec![None; runs.len()]));
                matched.len() - 1
            });
            matched[number].1[run] = Some(part);
        }
    }
    matched.iter().map(|(first, all)| mean(first, all)).collect()
}

fn mean_region(first: &Region, runs: &Runs<Region>) -> Region {
    let calls = runs.iter().flatten().map(|region| region.calls).fold(0, u64::saturating_add);
    Region {
        name: first.name.clone(),
        calls: calls.div_ceil(runs.len() as u64),
        events: mean_values(runs, |region| &region.events),
        exclusive: mean_values(runs, |region| &region.exclusive),
        children: each_part(runs, |region| &region.children, |child| &child.name, mean_region),
    }
}

fn mean_function(first: &Function, runs: &Runs<Function>) -> Function {
    Function {
        name: first.name.clone(),
        object: first.object.clone(),
        events: mean_values(runs, |function| &function.events),
        lines: each_part(runs, |function| &function.lines, |at| (&at.file, at.line), mean_line),
    }
}

fn mean_line(first: &Line, runs: &Runs<Line>) -> Line {
    Line { file: first.file.clone(), line: first.line, events: mean_values(runs, |at| &at.events) }
}

fn mean_values<T>(runs: &Runs<T>, values: fn(&T) -> &[Record]) -> Vec<Record> {
    let (mut matcher, mut matched) = (Matcher::default(), Vec::new());
    for (run, whole) in runs.iter().enumerate() {
        let list = whole.map_or(&[][..], values);
        for (record, number) in list.iter().zip(matcher.number(list)) {
            if number == matched.len() {
                matched.push((record, vec![None; runs.len()]));
            }
            matched[number].1[run] = Some(record);
        }
    }
    let mean = |(first, all): (&Record, Vec<Option<&Record>>)| {
        let why = reason(Cause::NotCounted, "some runs did not count it", "count it in every run");
        let (not_counted, never_ran) = (first.clone().missing(why), zero(first));
        let or_else = |whole: &Option<_>| if whole.is_some() { &not_counted } else { &never_ran };
        let each: Vec<_> =
            all.iter().zip(runs).map(|(own, whole)| own.unwrap_or(or_else(whole))).collect();
        let mean = mean_value(&each);
        let per_call = each.iter().filter_map(|record| record.per_call).reduce(Spread::and);
        Record { per_call, per_process: None, greatest_in: None, ..mean }
    };
    matched.into_iter().map(mean).collect()
}

/// `like`, for a run in which its region or function never ran.
fn zero(like: &Record) -> Record {
    let inputs = like.inputs.iter().map(zero).collect();
    let mut zero = Record { inputs, per_call: None, coverage: None, raw: None, ..like.clone() };
    zero.value = like.value.and(Some(Number::Count(0)));
    zero.sampling = like.sampling.map(|_| Sampling::default());
    zero.recompute();
    zero
}

/// The mean of one value over `runs`. It is as weak as the weakest, and has the caveats of all.
///
/// # Panics
/// If there is no run.
pub fn mean_value(runs: &[&Record]) -> Record {
    let weakest = runs.iter().max_by_key(|run| run.status).expect("at least one run");
    let mut record =
        Record { samples: runs.iter().map(|run| run.value).collect(), ..(*weakest).clone() };
    for (index, input) in record.inputs.iter_mut().enumerate() {
        *input =
            mean_value(&runs.iter().filter_map(|run| run.inputs.get(index)).collect::<Vec<_>>());
    }
    let Some(values) = record.samples.iter().copied().collect::<Option<Vec<_>>>() else {
        return record;
    };
    let n = values.len() as f64;
    let reals: Vec<_> = values.iter().map(|value| value.as_f64()).collect();
    let sum: Option<u128> = values.iter().map(|value| value.count().map(u128::from)).sum();
    record.value = Some(match sum.filter(|sum| sum % runs.len() as u128 == 0) {
        Some(sum) => Number::Count((sum / runs.len() as u128) as u64),
        None => Number::Real(reals.iter().sum::<f64>() / n),
    });
    record.stddev = sample_variance(&reals).map(f64::sqrt);
    let sampling = runs.iter().filter_map(|run| run.sampling).reduce(Sampling::and);
    record.sampling = sampling.map(|sum| sum.per_run(n));
    record.running = record.running.map(|_| whole_mean(runs.iter().filter_map(|run| run.running)));
    if runs.iter().any(|run| run.coverage.is_some()) {
        record.coverage = Some(runs.iter().map(|run| run.coverage.unwrap_or(1.0)).sum::<f64>() / n);
    }
    if record.status == Status::Scaled {
        record.raw = Some(whole_mean(runs.iter().filter_map(|run| run.raw.or(run.value?.count()))));
    }
    runs.iter().flat_map(|run| &run.caveats).for_each(|&caveat| record.caveat(caveat));
    record
}

fn whole_mean(values: impl Iterator<Item = u64>) -> u64 {
    let (sum, n) = values.fold((0, 0), |(sum, n), value| (sum + u128::from(value), n + 1));
    (sum / u128::max(n, 1)) as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::{Scope, Source};

    fn counts(all: &[(&str, u64)]) -> Vec<Record> {
        all.iter()
            .map(|&(name, n)| Record::blank(name, Source::Kernel, Scope::All).exact(n))
            .collect()
    }

    fn run(faults: u64) -> Report {
        Report { events: counts(&[("faults", faults)]), ..Report::default() }
    }

    #[test]
    fn the_mean_and_spread_are_of_all_runs() {
        let runs = [2, 4, 4, 4, 5, 5, 7, 9].map(run);
        let record = mean(runs.into()).events.remove(0);
        assert_eq!(record.value, Some(Number::Count(5)));
        assert_eq!(record.stddev, Some((32.0_f64 / 7.0).sqrt()));
        assert_eq!(record.samples.len(), 8);
    }

    #[test]
    fn a_problem_of_any_run_is_told_once() {
        let runs = [&[][..], &["a"], &["a", "b"]].map(|problems| Report {
            problems: problems.iter().map(|&what| what.into()).collect(),
            ..run(1)
        });
        assert_eq!(mean(runs.into()).problems, ["a", "b"]);
    }

    #[test]
    fn values_are_matched_by_name_and_one_that_a_run_lacks_has_no_mean() {
        let runs = [counts(&[("a", 1), ("b", 10), ("c", 5)]), counts(&[("b", 30), ("a", 3)])];
        let report = mean(runs.map(|events| Report { events, ..Report::default() }).into());
        let values: Vec<_> = report.events.iter().map(|r| r.value.map(Number::as_f64)).collect();
        assert_eq!(values, [Some(2.0), Some(20.0), None]);
        assert_eq!(report.events[2].status, Status::Missing);
    }

    #[test]
    fn a_region_or_function_that_a_run_lacks_counted_nothing_there() {
        let events = || counts(&[("a", 8)]);
        let lines = vec![Line { events: events(), ..Line::default() }];
        let busy = Report {
            regions: vec![Region { calls: 3, events: events(), ..Region::default() }],
            functions: vec![Function { events: events(), lines, ..Function::default() }],
            ..Report::default()
        };
        let Report { regions, functions, .. } = mean(vec![Report::default(), busy]);
        assert_eq!(regions[0].calls, 2);
        for events in [&regions[0].events, &functions[0].events, &functions[0].lines[0].events] {
            assert_eq!(events[0].value, Some(Number::Count(4)));
        }
    }
}
