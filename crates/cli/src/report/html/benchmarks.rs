//! The benchmarks of a suite, side by side.

use hwtally_report::text::grouped;
use hwtally_report::{Record, Suite};
use maud::{Markup, html};

use super::cells::Heading::{Numbers, Words};
use super::cells::{label, number, table, value, why_missing};
use crate::show::grid::{Grid, grids};
use crate::show::totals;

pub fn tables(suite: &Suite) -> Markup {
    let all: Vec<_> = suite.iter().map(|(name, report)| (name, report, totals(report))).collect();
    let counts = |Grid { columns, rows }: Grid| {
        let origins = |column: usize| {
            let origin = |(index, cells): &(usize, Vec<Option<&Record>>)| {
                Some(all[*index].1.pedigree(cells[column].filter(|it| it.value.is_some())?))
            };
            let mut origins: Vec<_> = rows.iter().filter_map(origin).collect();
            origins.sort();
            origins.dedup();
            Some(origins.join("; or ")).filter(|text| !text.is_empty())
        };
        let row = |(index, cells): &(usize, Vec<Option<&Record>>)| {
            let (name, report, _) = &all[*index];
            html! { tr {
                th scope="row" { (name) }
                @for &cell in cells { (value(cell, "not counted in this benchmark")) }
                (number(&grouped(report.runs), report.runs.into()))
            } }
        };
        let labels: Vec<_> = columns.iter().map(|record| label(record)).collect();
        let values = labels.iter().map(|label| Numbers(label));
        let headings = [Words("benchmark")].into_iter().chain(values).chain([Numbers("runs")]);
        html! {
            (table("sortable", headings, rows.iter().map(row)))
            @for (column, label) in labels.iter().enumerate() {
                @if let Some(origins) = origins(column) { span.note.aside { (label) ": " (origins) } }
            }
        }
    };
    html! {
        @for grid in grids(all.iter().map(|(.., totals)| &totals[..])) { (counts(grid)) }
        (why_missing(all.iter().flat_map(|(.., totals)| totals)))
    }
}
