//! The report as text, in the form that the flags ask for.

use std::fmt::Write;

use hwtally::Source;
use hwtally::internal::regions::{RegionTable, problems};
use hwtally::internal::{Interval, Record, Report, Table, Thread, grouped, printable, ratios};

use super::{Args, perf_layout};
use crate::output::{self, Format};

/// The text of an interval that has just ended. `None` if the format keeps it for the report.
pub fn interval(args: &Args, interval: &Interval, is_first: bool) -> Option<String> {
    let Interval { time, elapsed, events, threads } = interval;
    match args.format {
        _ if args.uses_perf_layout() => {
            Some(perf_layout::rows(args, Some(*time), *elapsed, events, threads))
        }
        Format::Json => None,
        Format::Csv => Some(csv(is_first, Some(*time), events, threads)),
        Format::Table => {
            let ratios = ratios(events);
            let table = Table::new(events.iter().chain(&ratios), Some(*elapsed)).without_reasons();
            let seconds = *time as f64 / 1e9;
            Some(format!("\nat {seconds:.3} s\n{table}{}", thread_tables(threads, *elapsed)))
        }
    }
}

/// The events, and then the metrics.
pub fn totals(report: &Report) -> Vec<Record> {
    [&report.events[..], &report.metrics].concat()
}

pub fn report(args: &Args, report: &Report) -> String {
    let (Report { elapsed, threads, .. }, events) = (report, &totals(report));
    let had_intervals = args.interval_print.is_some();
    match args.format {
        // perf gives no totals after intervals, and scripts add the rows up.
        _ if args.uses_perf_layout() && had_intervals => String::new(),
        _ if args.uses_perf_layout() => perf_layout::rows(args, None, *elapsed, events, threads),
        Format::Json => output::json(report),
        Format::Csv => csv(!had_intervals, None, events, threads),
        Format::Table => {
            let (threads, ratios) = (thread_tables(threads, *elapsed), ratios(events));
            let totals = Table::new(events.iter().chain(&ratios), Some(*elapsed));
            let (title, note) = (title(report), engine_note(events));
            format!("{threads}\n{}\n\n{totals}{note}{}\n", printable(&title), regions(report))
        }
    }
}

/// The tables of the regions, and what went wrong.
pub fn regions(report: &Report) -> String {
    RegionTable(&report.regions).to_string() + &problems(&report.problems)
}

/// Says where emulated counts came from.
fn engine_note(events: &[Record]) -> &'static str {
    match events.iter().any(|record| record.source == Source::Emulated && record.value.is_some()) {
        true => {
            "\n  emulated: counted by hwtally's engine, with no PMU; what is perturbed includes its work\n"
        }
        false => "",
    }
}

fn thread_tables(threads: &[Thread], elapsed: u64) -> String {
    threads.iter().fold(String::new(), |mut text, Thread { name, tid, events, .. }| {
        let table = Table::new(events, Some(elapsed)).without_reasons();
        let _ = write!(text, "\nthread {tid} ({})\n{table}", printable(name));
        text
    })
}

fn title(report: &Report) -> String {
    let command: Vec<_> = report.command.iter().map(|word| shell_word(word)).collect();
    let subject = match (&report.target, command.join(" ")) {
        (None, command) => command,
        (Some(target), command) if command.is_empty() => target.clone(),
        (Some(target), command) => format!("{target}, during {command}"),
    };
    let mut facts = Vec::new();
    if report.runs > 1 {
        facts.push(format!("mean of {} runs", grouped(report.runs)));
    }
    facts.extend(report.passes.map(|passes| format!("in {passes} passes")));
    if !report.events.iter().any(|record| record.name == "wall-time") {
        facts.push(format!("{:.4} s", report.elapsed as f64 / 1e9));
    }
    if let Some(exit @ 1..) = report.exit {
        facts.push(format!("exit status {exit}"));
    }
    if facts.is_empty() { subject } else { format!("{subject}  ({})", facts.join(", ")) }
}

/// A word as a shell would need it.
fn shell_word(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./=:,+@%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

const CSV_HEADER: [&str; 15] = [
    "name", "value", "unit", "status", "source", "scope", "caveats", "coverage", "raw", "stddev",
    "reason", "cgroup", "time", "tid", "thread",
];

fn csv(with_header: bool, time: Option<u64>, events: &[Record], threads: &[Thread]) -> String {
    fn cell(value: Option<impl ToString>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }
    let row = |record: &Record, thread: Option<&Thread>| {
        let caveats: Vec<_> = record.caveats.iter().map(ToString::to_string).collect();
        [
            record.name.clone(),
            cell(record.value),
            cell(record.unit.as_ref()),
            record.status.to_string(),
            record.source.to_string(),
            record.scope.to_string(),
            caveats.join(" "),
            cell(record.coverage),
            cell(record.raw),
            cell(record.stddev),
            cell(record.reason.as_ref()),
            cell(record.cgroup.as_ref()),
            cell(time),
            cell(thread.map(|thread| thread.tid)),
            cell(thread.map(|thread| &thread.name)),
        ]
    };
    let header = with_header.then(|| CSV_HEADER.map(String::from));
    let totals = events.iter().map(|record| row(record, None));
    let parts =
        threads.iter().flat_map(|t| t.events.iter().map(move |record| row(record, Some(t))));
    output::csv(header.into_iter().chain(totals).chain(parts))
}
