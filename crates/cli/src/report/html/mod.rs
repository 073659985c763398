//! One web page that needs no other file. It reads without scripts, which add sorting and hovering.

mod element;
mod maps;
mod pedigrees;
mod regions;
mod timeline;

use std::cmp::Reverse;

use hwtally_report::table::pedigree;
use hwtally_report::text::grouped;
use hwtally_report::tree::{ACROSS_PROCESSES, across_processes, in_unit_of, shown};
use hwtally_report::{Function, Record, Report, ratios};

use super::{Results, text};
use crate::show;
use crate::show::functions::{file_name, rank};
use crate::show::grid::{Grid, grids};
use element::{Html, cell, number_cell, section, table, tag, tag_with};

/// More functions than these make a page slow, and matter little.
const MOST_FUNCTIONS: usize = 200;

pub fn page(results: &Results) -> Result<String, hwtally::Error> {
    let title = results.report.as_ref().map_or("Heat maps".into(), show::title);
    let mut body = tag("h1", &*title);
    if let Some(report) = &results.report {
        body.extend(
            text::origin(report, results.reports).map(|origin| tag("p class=note", &*origin)),
        );
        body.extend(report.problems.iter().map(|problem| tag("p class=problem", &**problem)));
        let totals = show::totals(report);
        body += section("Summary", summary(totals.iter().chain(&ratios(&totals))));
        body += section("Regions", regions::tables(&report.regions));
        body += section("Functions", functions(report));
        body += section("Threads", threads(report));
    }
    body += section("Timeline", timeline::charts(&results.timelines));
    body += section("Heat maps", maps::figures(&results.maps)?);
    body += section("How the numbers were obtained", pedigrees::explain(results));
    Ok(format!(
        "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
         <meta name=viewport content=\"width=device-width\">\n\
         <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; img-src data:; \
         style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n\
         {}\n<style>\n{}</style>\n{}\n<div id=tip hidden></div>\n<script>\n{}</script>\n</html>\n",
        tag("title", &*format!("{title} - hwtally")),
        include_str!("page.css"),
        tag("main", body),
        include_str!("page.js"),
    ))
}

fn summary<'a>(records: impl Iterator<Item = &'a Record> + Clone) -> Html {
    let is_merged = records.clone().any(|record| record.per_process.is_some());
    let across = &ACROSS_PROCESSES[..if is_merged { ACROSS_PROCESSES.len() } else { 0 }];
    let row = |record: &Record| {
        let mut cells = tag("th", &*record.name) + value_cell(Some(record));
        cells.extend(across_processes(record).iter().take(across.len()).map(|text| cell(text)));
        let how = record
            .reason
            .as_ref()
            .map_or_else(|| pedigree(record), |why| format!("missing: {why}"));
        tag("tr", cells + tag("td class=words", &*how))
    };
    table("", ["", "value"].iter().chain(across).chain(&[""]), records.map(row).collect())
}

/// A value that sorts by its number, and tells its pedigree when pointed at.
fn value_cell(record: Option<&Record>) -> Html {
    let Some(record) = record else { return cell("") };
    let spread = record.stddev.map(|stddev| format!(" ± {}", in_unit_of(record, stddev)));
    let how = record.reason.as_ref().map_or_else(|| pedigree(record), ToString::to_string);
    number_cell(
        &(shown(record) + &spread.unwrap_or_default()),
        record.value.map(|v| v.as_f64()),
        &how,
    )
}

/// A sortable row for each thing, with its name, its place and a column for each value.
fn shares<'a>(
    headings: [&str; 2],
    rows: impl Iterator<Item = (&'a str, Html, &'a [Record])>,
) -> Html {
    let rows: Vec<_> = rows.filter(|(.., records)| !records.is_empty()).collect();
    let table = |Grid { columns, rows: cells }: Grid| {
        let row = |(index, cells): (usize, Vec<Option<&Record>>)| {
            let (name, place, _) = &rows[index];
            tag(
                "tr",
                tag("th", *name) + place.clone() + cells.into_iter().map(value_cell).collect(),
            )
        };
        let headings = headings.into_iter().chain(columns.iter().map(|record| &*record.name));
        table("sortable shares", headings, cells.into_iter().map(row).collect())
    };
    grids(rows.iter().map(|row| row.2)).into_iter().map(table).collect()
}

fn functions(report: &Report) -> Html {
    let functions = report.function_list();
    let mut all: Vec<_> = functions.iter().collect();
    all.sort_by_cached_key(|function| Reverse(rank(function)));
    let rows = all.iter().take(MOST_FUNCTIONS).map(|Function { name, object, events, .. }| {
        (&**name, tag_with("td class=words", &[("title", object)], file_name(object)), &events[..])
    });
    let mut html = shares(["function", "object"], rows);
    if all.len() > MOST_FUNCTIONS {
        html +=
            tag("p class=note", &*format!("The first {MOST_FUNCTIONS} of {}.", grouped(all.len())));
    }
    html
}

fn threads(report: &Report) -> Html {
    let rows = report
        .threads
        .iter()
        .map(|t| (&*t.name, tag("td class=words", &*t.tid.to_string()), &t.events[..]));
    let mut html = shares(["thread", "id"], rows);
    let with_regions: Vec<_> =
        report.threads.iter().filter(|thread| !thread.regions.is_empty()).collect();
    // One thread's regions are those of the whole.
    for thread in with_regions.iter().filter(|_| with_regions.len() > 1) {
        let name = format!("thread {} ({})", thread.tid, thread.name);
        html += tag("details", tag("summary", &*name) + regions::tables(&thread.regions));
    }
    html
}
