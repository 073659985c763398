//! The report as text, in the form that the flags ask for.

use std::borrow::Cow;

use hwtally_report::{Interval, Record, Report, ratios};

use super::perf_layout::{self, When};
use super::{Args, thresholds};
use crate::output::Format;
use crate::show::{self, csv};

const CLEAR_TERMINAL: &str = "\x1b[H\x1b[2J";

/// The text of an interval that has just ended. `None` if the format keeps it for the report.
pub fn interval(
    args: &Args,
    interval: &Interval,
    is_first: bool,
    has_rates: bool,
) -> Option<String> {
    let Interval { time, elapsed, events, threads } = interval;
    if args.uses_perf_layout() {
        let when = When::Interval { time: *time, is_first };
        return Some(perf_layout::rows(args, when, *elapsed, events, threads));
    }
    let mut interval = interval.clone();
    if args.perf.metric_only {
        interval.events = only_metrics(events);
    }
    interval.events.retain(|record| args.has_row(record));
    let (interval, past) = (&interval, thresholds::note(events));
    let clear = if args.perf.interval_clear { CLEAR_TERMINAL } else { "" };
    match args.format() {
        Format::Json => None,
        Format::Csv if is_first => Some(csv::header() + &csv::interval(interval)),
        Format::Csv => Some(csv::interval(interval)),
        Format::Table => {
            Some(clear.to_owned() + &table(args, show::interval(interval, has_rates)) + &past)
        }
    }
}

pub fn report(args: &Args, report: &Report) -> String {
    let had_intervals = args.interval_print.is_some();
    if args.uses_perf_layout() {
        let when = match had_intervals {
            false => When::Whole,
            true if args.perf.summary => When::Summary,
            // perf gives no totals after intervals, and scripts add the rows up.
            true => return String::new(),
        };
        return perf_layout::rows(
            args,
            when,
            report.elapsed,
            &show::totals(report),
            &report.threads,
        );
    }
    let mut report = Cow::Borrowed(report);
    if args.perf.metric_only && args.format() != Format::Json {
        let report = report.to_mut();
        (report.metrics, report.events) = (only_metrics(&show::totals(report)), Vec::new());
    }
    let past = thresholds::note(&report.metrics);
    if args.format() != Format::Json && !show::totals(&report).iter().all(|own| args.has_row(own)) {
        let Report { events, metrics, .. } = report.to_mut();
        [events, metrics].into_iter().for_each(|all| all.retain(|own| args.has_row(own)));
    }
    match args.format() {
        Format::Json => report.to_json(),
        Format::Csv if had_intervals => csv::report(&report),
        Format::Csv => csv::header() + &csv::report(&report),
        Format::Table => table(args, show::tables(&report, &args.view)) + &past,
    }
}

impl Args {
    /// Whether a value has a row of its own.
    pub(super) fn has_row(&self, record: &Record) -> bool {
        let is_zero = !record.is_metric && record.value.is_some_and(|value| value.as_f64() == 0.0);
        let is_shown_beside = thresholds::is_one(record) && self.format() != Format::Csv;
        !(is_shown_beside || is_zero && self.perf.hide_zero_events)
    }
}

/// The metrics and ratios. With none, what is missing stays, to say why.
fn only_metrics(records: &[Record]) -> Vec<Record> {
    let metrics = records.iter().filter(|record| record.is_metric).cloned();
    let mut metrics: Vec<_> = metrics.chain(ratios(records)).collect();
    if metrics.is_empty() {
        metrics.extend(records.iter().filter(|record| record.value.is_none()).cloned());
    }
    metrics
}

/// `text`, under `--no-big-num` with no commas in the value that starts each row.
fn table(args: &Args, text: String) -> String {
    let plain = |line: &str| {
        let end = line.find(|c: char| !c.is_ascii_digit() && !" ,".contains(c));
        let (value, rest) = line.split_at(end.filter(|_| line.starts_with(' ')).unwrap_or(0));
        format!("{:>1$}{rest}", value.replace(',', ""), value.len())
    };
    if args.perf.no_big_num { text.split_inclusive('\n').map(plain).collect() } else { text }
}

/// `--table`: the seconds that each run took, and how far that is from their mean.
pub fn times(runs: &[Report]) -> String {
    if runs.iter().any(|run| run.elapsed == 0) {
        return "  the runs have no times: the engine's models slow them; add --rerun\n\n".into();
    }
    let seconds = || runs.iter().map(|run| run.elapsed as f64 / 1e9);
    let mean = seconds().sum::<f64>() / runs.len() as f64;
    let longest = seconds().fold(0.0, f64::max);
    let row = |own: f64| {
        let bar = "#".repeat((20.0 * own / longest).ceil() as usize);
        format!("  {own:.6} ({:+.6}) {bar}\n", own - mean)
    };
    format!("  # Table of individual measurements:\n{}\n", seconds().map(row).collect::<String>())
}
