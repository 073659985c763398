//! The report as text, in the form that the flags ask for.

use hwtally_report::{Interval, Report};

use super::{Args, perf_layout};
use crate::output::Format;
use crate::show::{self, csv};

/// The text of an interval that has just ended. `None` if the format keeps it for the report.
pub fn interval(
    args: &Args,
    interval: &Interval,
    is_first: bool,
    has_rates: bool,
) -> Option<String> {
    let Interval { time, elapsed, events, threads } = interval;
    match args.format {
        _ if args.uses_perf_layout() => {
            Some(perf_layout::rows(args, Some(*time), *elapsed, events, threads))
        }
        Format::Json => None,
        Format::Csv if is_first => Some(csv::header() + &csv::interval(interval)),
        Format::Csv => Some(csv::interval(interval)),
        Format::Table => Some(show::interval(interval, has_rates)),
    }
}

pub fn report(args: &Args, report: &Report) -> String {
    let had_intervals = args.interval_print.is_some();
    match args.format {
        // perf gives no totals after intervals, and scripts add the rows up.
        _ if args.uses_perf_layout() && had_intervals => String::new(),
        _ if args.uses_perf_layout() => {
            perf_layout::rows(args, None, report.elapsed, &show::totals(report), &report.threads)
        }
        Format::Json => report.to_json(),
        Format::Csv if had_intervals => csv::report(report),
        Format::Csv => csv::header() + &csv::report(report),
        Format::Table => show::tables(report, &args.view),
    }
}
