//! From the reports of several runs to their mean and spread.

use std::collections::HashSet;

use hwtally::Status;
use hwtally_report::{Number, Record, Report};

/// One report for all `runs`. If the last was `cut_short`, it gives its exit status
/// but stays out of the mean, unless it is the only one.
pub fn summarise(mut runs: Vec<Report>, cut_short: bool) -> Report {
    let last = runs[runs.len() - 1].exit;
    let first_failure = runs.iter().map(|run| run.exit).find(|&exit| exit != Some(0));
    let exit = first_failure.filter(|_| !cut_short).unwrap_or(last);
    if cut_short && runs.len() > 1 {
        runs.pop();
    }
    if runs.len() == 1 {
        return Report { exit, ..runs.remove(0) };
    }
    let across_runs = |index| runs.iter().map(|run| &run.events[index]).collect::<Vec<_>>();
    let mut seen = HashSet::new();
    let problems = runs.iter().flat_map(|run| &run.problems).filter(|&what| seen.insert(what));
    Report {
        problems: problems.cloned().collect(),
        exit,
        elapsed: whole_mean(runs.iter().map(|run| run.elapsed)),
        runs: runs.len() as u32,
        events: (0..runs[0].events.len()).map(|index| mean(&across_runs(index))).collect(),
        regions: super::regions::mean(&runs.iter().map(|run| &run.regions[..]).collect::<Vec<_>>()),
        ..runs.swap_remove(0)
    }
}

/// The mean is as weak as the weakest run, and has the caveats of all.
pub fn mean(runs: &[&Record]) -> Record {
    let weakest = runs.iter().max_by_key(|run| run.status).expect("at least one run");
    let mut record =
        Record { samples: runs.iter().map(|run| run.value).collect(), ..(*weakest).clone() };
    for (index, input) in record.inputs.iter_mut().enumerate() {
        *input = mean(&runs.iter().filter_map(|run| run.inputs.get(index)).collect::<Vec<_>>());
    }
    let Some(values) = record.samples.iter().copied().collect::<Option<Vec<_>>>() else {
        return record;
    };
    let n = values.len() as f64;
    let mean = values.iter().map(|value| value.as_f64()).sum::<f64>() / n;
    let squares: f64 = values.iter().map(|value| (value.as_f64() - mean).powi(2)).sum();
    let sum: Option<u128> = values.iter().map(|value| value.count().map(u128::from)).sum();
    record.value = Some(match sum.filter(|sum| sum % runs.len() as u128 == 0) {
        Some(sum) => Number::Count((sum / runs.len() as u128) as u64),
        None => Number::Real(mean),
    });
    record.stddev = Some((squares / (n - 1.0)).sqrt());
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
    use hwtally::{Cause, Scope, Source};
    use hwtally_report::reason;

    use super::*;

    fn run(exit: u8, count: u64) -> Report {
        let events = vec![Record::blank("faults", Source::Kernel, Scope::All).exact(count)];
        Report { exit: Some(exit), events, ..Report::default() }
    }

    #[test]
    fn the_mean_and_spread_are_of_all_runs() {
        let runs = [2, 4, 4, 4, 5, 5, 7, 9].map(|count| run(0, count));
        let record = summarise(runs.into(), false).events.remove(0);
        assert_eq!(record.value, Some(Number::Count(5)));
        assert_eq!(record.stddev, Some((32.0_f64 / 7.0).sqrt()));
        assert_eq!(record.samples.len(), 8);
    }

    #[test]
    fn a_problem_of_any_run_is_told_once() {
        let runs = [&[][..], &["a"], &["a", "b"]].map(|problems| Report {
            problems: problems.iter().map(|&what| what.into()).collect(),
            ..run(0, 1)
        });
        assert_eq!(summarise(runs.into(), false).problems, ["a", "b"]);
    }

    #[test]
    fn a_killed_run_gives_the_status_and_stays_out_of_the_mean() {
        let report = summarise(vec![run(1, 10), run(0, 11), run(139, 1)], true);
        assert_eq!((report.exit, report.runs), (Some(139), 2));
        assert_eq!(report.events[0].value, Some(Number::Real(10.5)));
    }

    #[test]
    fn a_value_missing_in_one_run_has_no_mean() {
        let mut blind = run(3, 0);
        blind.events[0] = blind.events[0].clone().missing(reason(Cause::NotCounted, "no", "do"));
        let report = summarise(vec![run(0, 10), blind, run(0, 12)], false);
        assert_eq!((report.exit, report.events[0].value), (Some(3), None));
        assert_eq!(
            report.events[0].samples,
            [Some(Number::Count(10)), None, Some(Number::Count(12))]
        );
    }
}
