//! Tables, and the cells in which they show values.

use hwtally_report::table::{pedigree, reasons};
use hwtally_report::text::{grouped, printable};
use hwtally_report::tree::{ACROSS_PROCESSES, across_processes, imbalance, in_unit_of, shown};
use hwtally_report::{Record, Status};
use maud::{Markup, html};

/// The heading of a column.
#[derive(Clone, Copy)]
pub enum Heading<'a> {
    Words(&'a str),
    /// Its cells sort by their `data-key`.
    Numbers(&'a str),
}

/// Nothing, if it has no rows. With the `class` `sortable`, its headings sort it.
pub fn table<'a>(
    class: &str,
    headings: impl IntoIterator<Item = Heading<'a>>,
    rows: impl IntoIterator<Item = Markup>,
) -> Markup {
    let mut rows = rows.into_iter().peekable();
    html! {
        @if rows.peek().is_some() {
            div.scroll { table class=(class) {
                thead { tr {
                    @for heading in headings {
                        @match heading {
                            Heading::Words(text) => th.words scope="col" { (text) },
                            Heading::Numbers(text) => th scope="col" { (text) },
                        }
                    }
                } }
                tbody { @for row in rows { (row) } }
            } }
        }
    }
}

/// What the page calls a value: its name, told apart from the same in other places.
pub fn label(record: &Record) -> String {
    match record.place() {
        Some(place) => printable(&format!("{} in {place}", record.name)).into(),
        None => printable(&record.name).into(),
    }
}

/// How a value was obtained, or why it is missing.
pub fn how(record: &Record) -> String {
    match (&record.reason, record.sampling) {
        (Some(why), _) => format!("missing: {why}"),
        (_, Some(it)) => format!("{}; {} samples", pedigree(record), grouped(it.samples)),
        _ => pedigree(record),
    }
}

/// A cell with no number, which says why.
pub fn blank(why: &str) -> Markup {
    html! { td.blank data-tip=(why) { "–" } }
}

pub fn number(text: &str, key: f64) -> Markup {
    html! { td data-key=(key) { (text) } }
}

/// A value that sorts by its number, and tells its pedigree. `why_absent` is for `None`.
pub fn value(record: Option<&Record>, why_absent: &str) -> Markup {
    let Some(record) = record else { return blank(why_absent) };
    let Some(value) = record.value else {
        return html! { td.missing data-tip=(how(record)) { "missing" } };
    };
    let is_plain = record.status == Status::Exact && record.caveats.is_empty();
    let spread = record.stddev.or(record.sampling.map(|sampling| sampling.error));
    html! {
        td.inexact[!is_plain] data-key=(value) data-tip=(how(record)) {
            (shown(record))
            @if let Some(spread) = spread { " " span.note { "± " (in_unit_of(record, spread)) } }
        }
    }
}

/// The headings of [`among_processes`]. The imbalance comes first, to stand near its name.
pub fn process_headings() -> [Heading<'static>; 5] {
    let [min, mean, max, imbalance, whose] = ACROSS_PROCESSES;
    let [imbalance, min, mean, max] = [imbalance, min, mean, max].map(Heading::Numbers);
    [imbalance, Heading::Words(whose), min, mean, max]
}

/// How a value differs between the processes of a merged report.
pub fn among_processes(record: Option<&Record>) -> Markup {
    let Some((record, spread)) = record.and_then(|record| Some((record, record.per_process?)))
    else {
        return html! { @for _ in process_headings() { (blank("no process has saved this value")) } };
    };
    let [min, mean, max, excess, whose] = across_processes(record);
    html! {
        @match imbalance(record) {
            Some(key) => (number(&excess, key)),
            None if spread.count == 1 => (blank("only one process has this value")),
            None => (blank("the mean is not above 0")),
        }
        td.words { (whose) }
        (number(&min, spread.min)) (number(&mean, spread.mean)) (number(&max, spread.max))
    }
}

/// A line for each reason why some of `records` are missing.
pub fn why_missing<'a>(records: impl IntoIterator<Item = &'a Record>) -> Markup {
    html! { @for line in reasons(records) { p.note { "Missing " (line) } } }
}
