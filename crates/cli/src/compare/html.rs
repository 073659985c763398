//! A comparison as a web page: its tables, and a differential flame graph for each pair of profiles.

use std::borrow::Cow;
use std::collections::HashMap;

use hwtally_report::profile::names::shortened;
use hwtally_report::{Profile, Report};
use maud::{Markup, html};

use super::change::Verdict;
use super::comparison::Comparison;
use super::suite::{SuiteComparison, render};
use super::table::{self, Column, Content, Table, origin};
use crate::report::html::cells::{self, Heading, blank};
use crate::report::html::difference;
use crate::report::html::document::Document;

pub fn of_reports(comparison: &Comparison) -> String {
    let title = format!("{} → {}", origin(&comparison.base), origin(&comparison.new));
    let mut page = Document::new(title);
    page.introduction =
        verdict(comparison.verdict, &table::conclusion(comparison), &table::notes(comparison));
    let (totals, causes) = tables(comparison);
    page.add("Summary", totals);
    let graph = flame_graph(&mut page, comparison);
    page.add("Flame graph", graph);
    page.add("Causes", causes);
    page.finish()
}

pub fn of_suites(suite: &SuiteComparison) -> String {
    let mut page = Document::new(format!("{} → {}", suite.base, suite.new));
    page.introduction = verdict(suite.verdict, &render::conclusion(suite), &render::notes(suite));
    let pairs = suite.benchmarks.iter().filter_map(|it| Some((it.name, it.comparison.as_ref()?)));
    let id = |index: usize| format!("benchmark-{index}");
    let links = pairs.clone().enumerate().map(|(index, (name, _))| (name, id(index))).collect();
    let summary = html! {
        (sortable(&render::table_of(&suite.benchmarks), &links))
        @for line in render::pedigrees(suite) { span.note.aside { (line) } }
    };
    page.add("Summary", summary);
    let details = html! {
        @for (index, (name, comparison)) in pairs.enumerate() {
            @let (totals, causes) = tables(comparison);
            details.benchmark id=(id(index)) open[index == 0] {
                summary { (name) }
                (totals) (flame_graph(&mut page, comparison)) (causes)
            }
        }
    };
    page.add("Benchmarks", details);
    page.finish()
}

fn verdict(verdict: Verdict, conclusion: &str, notes: &[String]) -> Markup {
    html! {
        p #conclusion .verdict[verdict != Verdict::Passed] { (conclusion) }
        @for note in notes { p.problem { (note) } }
    }
}

/// The table of the values, and those that divide their changes.
fn tables(comparison: &Comparison) -> (Markup, Markup) {
    let (totals, causes): (Vec<_>, Vec<_>) =
        table::tables(comparison).into_iter().partition(|table| table.title.is_none());
    let all = |tables: &[Table]| {
        html! { @for table in tables {
            @if let Some(title) = &table.title { h3 { (title) } }
            (sortable(table, &HashMap::new()))
        } }
    };
    let records = comparison.changes.iter().flat_map(|change| [change.base, change.new]).flatten();
    (html! { (all(&totals)) (cells::why_missing(records)) }, all(&causes))
}

fn flame_graph(page: &mut Document, comparison: &Comparison) -> Markup {
    let [Some(base), Some(new)] = [comparison.base.report, comparison.new.report].map(profile)
    else {
        return html! { p.note { "There is no flame graph, as it takes counts by function on both sides." } };
    };
    // Only values that were obtained alike have a difference. Those with a limit come first.
    let mut changes: Vec<_> = comparison.changes.iter().collect();
    changes.retain(|it| it.region.is_empty() && it.difference.is_some() && !it.record().is_metric);
    changes.sort_by_key(|change| change.limits.is_empty());
    let events: Vec<_> = changes.iter().map(|change| change.name).collect();
    difference::flame_graph(page, [&base, &new], &events)
}

/// The profile of a report of any release.
fn profile(report: &Report) -> Option<Cow<'_, Profile>> {
    report.profile.as_ref().map(Cow::Borrowed).or_else(|| {
        let (functions, runs) = (report.functions.clone(), report.runs);
        let mut listed = Report { functions, runs, ..Report::default() };
        listed.migrate();
        listed.profile.map(Cow::Owned)
    })
}

/// A row is named by its last column if its first has numbers. `links` has the ids that names lead to.
fn sortable(Table { columns, rows, .. }: &Table, links: &HashMap<&str, String>) -> Markup {
    let mut order: Vec<_> = (0..columns.len()).collect();
    if columns.first().is_some_and(|first| first.content == Content::Numbers) {
        order.rotate_right(1);
    }
    let heading = |&at: &usize| match columns[at] {
        Column { heading, content: Content::Numbers } => Heading::Numbers(heading),
        Column { heading, .. } => Heading::Words(heading),
    };
    let row = |row: &Vec<String>| {
        let name = &row[order[0]];
        let short = match columns[order[0]].content {
            Content::Functions => shortened(name),
            _ => name.into(),
        };
        html! { tr {
            th scope="row" data-tip=[(short != *name).then_some(name)] {
                @match links.get(name.as_str()) {
                    Some(id) => a href={ "#" (id) } { (short) },
                    None => (short),
                }
            }
            @for &at in &order[1..] { (cell(columns[at], &row[at])) }
        } }
    };
    cells::table("sortable", order.iter().map(heading), rows.iter().map(row))
}

fn cell(Column { heading, content }: Column, text: &str) -> Markup {
    html! {
        @match content {
            _ if text.is_empty() => (blank(why_blank(heading))),
            Content::Numbers => td data-key=[key(text)] { (text) },
            Content::Verdicts => td.words.verdict[text != "passed"] { (text) },
            Content::Words => td.words { (text) },
            Content::Names | Content::Functions => td.words.names { (text) },
        }
    }
}

fn why_blank(heading: &str) -> &'static str {
    match heading {
        "base" | "new" => "the benchmark is not on this side",
        "change" | "%" => "a value is absent or missing, or the two were not obtained alike",
        "95% interval" => "the noise is unknown, as it takes several runs to tell",
        "limit" | "verdict" => "no limit was set on this",
        "share" => "the total did not change, or this is a ratio",
        "calls" => "no call was counted",
        "object" => "it is in no file",
        "obtained" => "neither side has a value",
        _ => "no cause was found for a change of note",
    }
}

/// The number with which a cell begins, and for a time in nanoseconds.
fn key(text: &str) -> Option<f64> {
    if text == "from 0" {
        return Some(f64::MAX);
    }
    let mut words = text.split(' ');
    let number: f64 = words.next()?.replace([',', '%', '≥'], "").parse().ok()?;
    let unit = words.next();
    let units = [("s", 1e9), ("ms", 1e6), ("µs", 1e3)];
    Some(number * units.iter().find(|it| Some(it.0) == unit).map_or(1.0, |it| it.1))
}

#[test]
fn cells_sort_by_their_size_whatever_their_unit() {
    let cells = ["-1,200.5%", "≥7", "900 ns", "+1.500 ms ± 3 (sampled)", "2.000 s", "missing"];
    let sizes = [Some(-1200.5), Some(7.0), Some(900.0), Some(1.5e6), Some(2e9), None];
    assert_eq!(cells.map(key), sizes);
}
