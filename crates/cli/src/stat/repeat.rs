//! `-r`: which runs count, and which gives the exit status.

use hwtally_report::Report;
use hwtally_report::combine::mean;

/// One report for all `runs`. If the last was `cut_short`, it gives its exit status
/// but stays out of the mean, unless it is the only one.
pub fn summarise(mut runs: Vec<Report>, cut_short: bool) -> Report {
    let last = runs[runs.len() - 1].exit;
    let first_failure = runs.iter().map(|run| run.exit).find(|&exit| exit != Some(0));
    let exit = first_failure.filter(|_| !cut_short).unwrap_or(last);
    if cut_short && runs.len() > 1 {
        runs.pop();
    }
    Report { exit, ..mean(runs) }
}

#[cfg(test)]
mod tests {
    use hwtally_report::{Cause, Number, Record, Scope, Source, reason};

    use super::*;

    fn run(exit: u8, count: u64) -> Report {
        let events = vec![Record::blank("faults", Source::Kernel, Scope::All).exact(count)];
        Report { exit: Some(exit), events, ..Report::default() }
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
