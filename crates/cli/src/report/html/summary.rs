//! The totals, and each thread's part of them.

use std::cmp::Reverse;

use hwtally_report::profile::Cost;
use hwtally_report::table::pedigree;
use hwtally_report::{Record, Report};
use maud::{Markup, html};

use super::cells::Heading::{Numbers, Words};
use super::cells::{among_processes, how, label, process_headings, table, value, why_missing};
use super::document::Document;
use super::regions;
use crate::show::functions::file_name;
use crate::show::grid::{Grid, grids};

pub fn totals(totals: &[Record]) -> Markup {
    let is_merged = totals.iter().any(|record| record.per_process.is_some());
    let row = |record: &Record| {
        html! { tr {
            th scope="row" { (label(record)) }
            (value(Some(record), ""))
            @if is_merged { (among_processes(Some(record))) }
            td.words.prose {
                (how(record))
                @if let Some(formula) = &record.formula {
                    "; " code { "= " (formula) }
                }
            }
        } }
    };
    let across = process_headings().into_iter().filter(|_| is_merged);
    let headings = [Words("event"), Numbers("total")].into_iter().chain(across);
    table("totals", headings.chain([Words("obtained")]), totals.iter().map(row))
}

struct Row {
    name: String,
    /// Its id, and whatever else tells it apart.
    id: String,
    records: Vec<Record>,
}

fn rows(report: &Report) -> Vec<Row> {
    let counted = report.threads.iter().filter(|thread| !thread.events.is_empty());
    let mut rows: Vec<_> = counted
        .map(|it| Row { name: it.name.clone(), id: it.tid.to_string(), records: it.events.clone() })
        .collect();
    let Some(profile) = report.profile.as_ref().filter(|profile| profile.threads().len() > 1)
    else {
        return rows;
    };
    let measures = profile.measures();
    let mut threads = profile.by_thread();
    let weight = |cost: &Cost| measures.first().map_or(0, |first| first.weight(cost) as u64);
    threads.sort_by_key(|(_, cost)| Reverse(weight(cost)));
    rows.extend(threads.into_iter().map(|(thread, cost)| {
        let process = (thread.pid != thread.tid).then(|| format!("in process {}", thread.pid));
        let program = Some(file_name(&thread.program).to_owned()).filter(|it| !it.is_empty());
        let facts = [Some(thread.tid.to_string()), process, program, thread.part.clone()];
        let id = Vec::from_iter(facts.into_iter().flatten()).join(", ");
        let records = measures.iter().map(|measure| measure.record(&cost)).collect();
        Row { name: thread.name.clone(), id, records }
    }));
    rows
}

pub fn threads(page: &mut Document, report: &Report) -> Markup {
    let all = rows(report);
    let counts = |Grid { columns, rows }: Grid| {
        let row = |(index, cells): (usize, Vec<Option<&Record>>)| {
            html! { tr {
                th scope="row" { (all[index].name) }
                td.words { (all[index].id) }
                @for cell in cells { (value(cell, "not counted on this thread")) }
            } }
        };
        let labels: Vec<_> = columns.iter().map(|record| label(record)).collect();
        let typical = |column: usize| {
            rows.iter().find_map(|(_, cells)| cells[column].filter(|cell| cell.value.is_some()))
        };
        let typical: Vec<_> = (0..columns.len()).filter_map(typical).collect();
        let headings = labels.iter().map(|label| Numbers(label));
        let headings = [Words("thread"), Words("id")].into_iter().chain(headings);
        html! {
            (table("sortable", headings, rows.into_iter().map(row)))
            @for record in typical { span.note.aside { (label(record)) ": " (pedigree(record)) } }
        }
    };
    let with_regions: Vec<_> =
        report.threads.iter().filter(|thread| !thread.regions.is_empty()).collect();
    html! {
        @for grid in grids(all.iter().map(|row| &row.records[..])) { (counts(grid)) }
        (why_missing(all.iter().flat_map(|row| &row.records)))
        // One thread's regions are those of the whole.
        @for thread in with_regions.iter().filter(|_| with_regions.len() > 1) {
            details {
                summary { "thread " (thread.tid) " (" (thread.name) ")" }
                (regions::tables(page, &thread.regions))
            }
        }
    }
}
