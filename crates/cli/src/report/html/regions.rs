//! The tree of regions: a table for each value, of which the page shows one at a time.

use hwtally_report::Region;
use hwtally_report::table::pedigree;
use hwtally_report::text::grouped;
use hwtally_report::tree::{
    ACROSS_CALLS, Row, Series, Values, across_calls, flatten, rows_where, series,
};
use maud::{Markup, html};

use super::cells::Heading::{Numbers, Words};
use super::cells::{
    among_processes, blank, label, number, process_headings, table, value, why_missing,
};
use super::document::Document;

const ABSENT: &str = "not counted in this region";

pub fn tables(page: &mut Document, trees: &[Region]) -> Markup {
    let rows = flatten(trees);
    let mut all = series(&rows);
    all.sort_by_key(|series| series.typical.value.is_none());
    all.iter().for_each(|series| page.offer(&label(series.typical)));
    let bare = rows_where(&rows, |region| region.events.is_empty() && region.children.is_empty());
    let calls = |&row: &Row| html! { tr data-depth=(row.0) style=(style(row, 0.0)) { (name(row)) (calls(row)) } };
    html! {
        @if !all.is_empty() {
            div.panes { @for series in &all {
                div data-event=(label(series.typical)) {
                    p.note { (label(series.typical)) ": " (pedigree(series.typical)) }
                    (tree(series))
                    (why_missing(series.values().flat_map(|(all, own)| [Some(all), own]).flatten()))
                }
            } }
        }
        @if !bare.is_empty() { p.note { "Nothing but calls was counted in these." } }
        (table("sortable tree", [Words("region"), Numbers("calls")], bare.iter().map(calls)))
    }
}

fn name((_, region): Row) -> Markup {
    html! { th scope="row" { span.name { (region.name) } } }
}

fn calls((_, region): Row) -> Markup {
    number(&grouped(region.calls), region.calls as f64)
}

fn style((depth, _): Row, share: f64) -> String {
    format!("--depth:{depth};--share:{:.1}%", 100.0 * share.max(0.0))
}

fn tree(series: &Series) -> Markup {
    let values = series.values().filter_map(|(record, _)| record.value);
    let greatest = values.map(|value| value.as_f64()).fold(f64::MIN_POSITIVE, f64::max);
    let (is_merged, usual) = (series.is_merged(), pedigree(series.typical));
    let has_spreads = series.values().any(|(record, _)| record.per_call.is_some());
    let has_unusual = series.values().any(|(record, _)| pedigree(record) != usual);
    let row = |&(row, values): &(Row, Option<Values>)| {
        let (record, own) = values.unzip();
        let share = record.and_then(|r| r.value).map_or(0.0, |value| value.as_f64() / greatest);
        html! { tr data-depth=(row.0) style=(style(row, share)) {
            (name(row))
            (value(record, ABSENT))
            @if is_merged { (among_processes(record)) }
            (value(own.flatten(), ABSENT))
            (calls(row))
            @if let Some((record, it)) = record.and_then(|record| Some((record, record.per_call?))) {
                @let keys = [it.min, it.mean, it.max, it.stddev];
                @for (text, key) in across_calls(record).iter().zip(keys) { (number(text, key)) }
            } @else if has_spreads {
                @for _ in ACROSS_CALLS { (blank("no call has a value of its own")) }
            }
            @if has_unusual { td.words { (record.map_or(ABSENT.into(), pedigree)) } }
        } }
    };
    let headings = [Words("region"), Numbers("inclusive")]
        .into_iter()
        .chain(process_headings().into_iter().filter(|_| is_merged))
        .chain(["exclusive", "calls"].map(Numbers))
        .chain(ACROSS_CALLS.map(Numbers).into_iter().filter(|_| has_spreads))
        .chain(has_unusual.then_some(Words("obtained")));
    table("sortable tree bars", headings, series.rows.iter().map(row))
}
