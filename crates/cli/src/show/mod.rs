//! A report as tables, for `stat` and `report` alike.

pub mod bench;
pub mod csv;
pub mod functions;
pub mod grid;
mod profile;
mod sampling;
mod view;

use hwtally::{Caveat, Source};
use hwtally_report::table::Table;
use hwtally_report::text::{Align, Columns, grouped, printable};
use hwtally_report::tree::{ACROSS_PROCESSES, RegionTable, across_processes, problems};
use hwtally_report::{Interval, Process, Record, Report, Thread, ratios};
pub use view::{View, choose_events};

/// Under the models, an interval's length gives no rates.
pub fn interval(Interval { time, elapsed, events, threads }: &Interval, has_rates: bool) -> String {
    let elapsed = has_rates.then_some(*elapsed);
    let ratios = ratios(events);
    let table = Table::new(events.iter().chain(&ratios), elapsed).without_reasons();
    let seconds = *time as f64 / 1e9;
    format!("\nat {seconds:.3} s\n{table}{}", thread_tables(threads, elapsed))
}

/// The events, and then the metrics.
pub fn totals(report: &Report) -> Vec<Record> {
    [&report.events[..], &report.metrics].concat()
}

/// Everything but the intervals.
pub fn tables(report: &Report, view: &View) -> String {
    let mut text = thread_tables(&report.threads, time_for_rates(report));
    text += &format!("\n{}\n", printable(&title(report)));
    let events = &totals(report);
    if !events.is_empty() {
        let ratios = ratios(events);
        let table = Table::new(events.iter().chain(&ratios), time_for_rates(report));
        let model =
            report.model.as_ref().map(|model| format!("  modelled: with {}\n", printable(model)));
        let notes = engine_note(events) + &model.unwrap_or_default();
        text += &format!("\n{table}{notes}{}", imbalance(events));
    }
    text += &sampling::summary(report);
    text.extend(report.profile.as_ref().map(profile::selection));
    if view.focus.is_none() {
        text += &functions::render(&report.functions, view.top);
    }
    if report.functions.is_empty() || view.focus.is_some() {
        text.extend(report.profile.as_ref().map(|profile| profile::render(profile, view)));
    }
    text + &regions(report) + "\n"
}

/// How the phase of a report starts that was counted only in some functions.
pub const INSIDE: &str = "inside ";

/// Following calls takes several times as long as the program does, so that time gives no rate.
fn time_for_rates(report: &Report) -> Option<u64> {
    let has_calls = report.profile.as_ref().is_some_and(|profile| profile.has_calls());
    let is_inside = report.phase.as_ref().is_some_and(|phase| phase.starts_with(INSIDE));
    (!has_calls && !is_inside).then_some(report.elapsed)
}

/// How the totals of a merged report differ between its processes.
fn imbalance(totals: &[Record]) -> String {
    let mut columns =
        Columns::new([Align::Left].into_iter().chain([Align::Right; 4]).chain([Align::Left]));
    columns.row([""].into_iter().chain(ACROSS_PROCESSES));
    let merged: Vec<_> = totals.iter().filter(|record| record.per_process.is_some()).collect();
    for record in &merged {
        columns.row([record.name.clone()].into_iter().chain(across_processes(record)));
    }
    if merged.is_empty() { String::new() } else { format!("\n{columns}") }
}

/// The tables of the regions, and what went wrong.
pub fn regions(report: &Report) -> String {
    RegionTable(&report.regions).to_string() + &problems(&report.problems)
}

/// Says where emulated counts came from.
fn engine_note(events: &[Record]) -> String {
    let mut counted = events.iter().filter(|record| record.value.is_some());
    if !counted.clone().any(|record| record.source == Source::Emulated) {
        return String::new();
    }
    let is_perturbed = counted.any(|record| record.caveats.contains(&Caveat::Perturbed));
    let more = if is_perturbed { "; what is perturbed includes its work" } else { "" };
    format!("\n  emulated: counted by hwtally's engine, with no PMU{more}\n")
}

fn thread_tables(threads: &[Thread], elapsed: Option<u64>) -> String {
    let tables = |Thread { name, tid, events, regions }: &Thread| {
        let table = Table::new(events, elapsed).without_reasons();
        format!("\nthread {tid} ({})\n{table}{}", printable(name), RegionTable(regions))
    };
    threads.iter().map(tables).collect()
}

pub fn title(report: &Report) -> String {
    let command: Vec<_> = report.command.iter().map(|word| shell_word(word)).collect();
    let subject = match (&report.target, report.benchmark.clone().unwrap_or(command.join(" "))) {
        (None, command) => command,
        (Some(target), command) if command.is_empty() => target.clone(),
        (Some(target), command) => format!("{target}, during {command}"),
    };
    let mut facts = Vec::from_iter(report.phase.iter().map(|phase| format!("only {phase}")));
    if let [Process { rank: Some(rank), .. }] = &report.processes[..] {
        facts.insert(0, format!("rank {rank}"));
    }
    if report.runs > 1 {
        facts.push(format!("mean of {} runs", grouped(report.runs)));
    }
    facts.extend(report.passes.map(|passes| format!("in {passes} passes")));
    let is_untimed = report.model.is_some() && report.elapsed == 0;
    if !is_untimed && !report.events.iter().any(|record| record.name == "wall-time") {
        let is_emulated = |it: &Record| it.source == Source::Emulated && it.value.is_some();
        // With several passes, the time is that of a native one.
        let is_slowed = report.passes.is_none() && totals(report).iter().any(is_emulated);
        let place = if is_slowed { " in the engine" } else { "" };
        facts.push(format!("{:.4} s{place}", report.elapsed as f64 / 1e9));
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
