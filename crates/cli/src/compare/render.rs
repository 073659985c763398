//! A comparison as a table, and as CSV.

use hwtally_report::profile::names::shortened;
use hwtally_report::text::{Columns, printable};
use hwtally_report::{Record, Sampling, Status};

use super::change::{Change, Difference, Judgement, percent};
use super::comparison::Comparison;
use super::functions::FunctionChange;
use super::parts::PartChange;
use super::paths::PathChange;
use super::table::{Content, Table, conclusion, origin, tables};
use crate::output::{self, cell};

pub fn table(comparison: &Comparison) -> String {
    let line = |text: String| format!("{}\n", printable(&text));
    let title = format!("{} → {}", origin(&comparison.base), origin(&comparison.new));
    let mut blocks = vec![line(title)];
    for table in tables(comparison) {
        blocks.extend(table.title.clone().map(line));
        blocks.push(columns(&table));
    }
    blocks.push(line(conclusion(comparison)));
    blocks.join("\n")
}

pub fn columns(table: &Table) -> String {
    let mut columns = Columns::new(table.columns.iter().map(|column| column.align()));
    columns.row(table.columns.iter().map(|column| column.heading));
    for row in &table.rows {
        columns.row(row.iter().zip(&table.columns).map(|(cell, column)| match column.content {
            Content::Functions => shortened(cell),
            _ => cell.into(),
        }));
    }
    columns.to_string()
}

pub const HEADER: [&str; 20] = [
    "kind",
    "name",
    "region",
    "function",
    "object",
    "base",
    "new",
    "difference",
    "percent",
    "low",
    "high",
    "limit",
    "verdict",
    "unit",
    "base_status",
    "new_status",
    "source",
    "caveats",
    "cgroup",
    "cost",
];

pub fn csv(comparison: &Comparison) -> String {
    output::csv([HEADER.map(String::from)].into_iter().chain(rows(comparison)))
}

pub fn rows(comparison: &Comparison) -> Vec<[String; 20]> {
    let Comparison { changes, functions, paths, .. } = comparison;
    let value_rows = changes.iter().flat_map(|change| {
        let unjudged = change.limits.is_empty().then_some(None);
        change.limits.iter().map(Some).chain(unjudged).map(|limit| value_row(change, limit))
    });
    let function_rows = functions.iter().filter_map(|share| {
        Some(function_row(share, changes.iter().find(|total| total.name == share.event)?))
    });
    let path_rows = paths.iter().filter_map(|share| {
        Some(path_row(share, changes.iter().find(|total| total.name == share.event)?))
    });
    let part_rows = changes
        .iter()
        .flat_map(|whole| whole.breakdown.parts.iter().map(move |part| part_row(part, whole)));
    value_rows.chain(function_rows).chain(path_rows).chain(part_rows).collect()
}

fn number(difference: Difference) -> String {
    match difference {
        Difference::Whole(whole) => whole.to_string(),
        Difference::Real(real) => real.to_string(),
    }
}

fn value_row(change: &Change, limit: Option<&Judgement>) -> [String; 20] {
    let Record { unit, source, cgroup, .. } = change.record();
    let records = change.base.into_iter().chain(change.new);
    let mut caveats: Vec<_> = records.flat_map(|r| &r.caveats).map(ToString::to_string).collect();
    caveats.sort();
    caveats.dedup();
    [
        change.kind.into(),
        change.name.into(),
        change.region.join("/"),
        String::new(),
        String::new(),
        cell(change.base.and_then(|record| record.value)),
        cell(change.new.and_then(|record| record.value)),
        cell(change.difference.map(number)),
        cell(change.percent),
        cell(change.interval.map(|[low, _]| low)),
        cell(change.interval.map(|[_, high]| high)),
        cell(limit.map(|limit| limit.percent)),
        cell(limit.map(|limit| <&str>::from(limit.verdict))),
        cell(unit.as_ref()),
        cell(change.base.map(|record| record.status)),
        cell(change.new.map(|record| record.status)),
        source.to_string(),
        caveats.join(" "),
        cell(cgroup.as_ref()),
        cell(change.breakdown.cost),
    ]
}

/// A part of an estimate has the region and the pedigree of the `whole`.
fn part_row(part: &PartChange, whole: &Change) -> [String; 20] {
    let mut row = value_row(whole, None);
    let [kind, name, _, _, _, base, new, difference, percent, low, high, .., cost] = &mut row;
    (*kind, *name, *cost) = ("part".into(), part.event.into(), part.cost.into());
    (*base, *new) = (part.base.to_string(), part.new.to_string());
    (*difference, *percent) = (number(part.difference), cell(part.percent));
    (*low, *high) = Default::default();
    row
}

/// A function's counts have the pedigree of their `total`, unless they are sampled.
fn function_row(share: &FunctionChange, total: &Change) -> [String; 20] {
    let own = [
        "function".into(),
        share.event.into(),
        String::new(),
        share.name.into(),
        share.object.into(),
        share.base.to_string(),
        share.new.to_string(),
        number(share.difference),
        cell(share.percent),
        String::new(),
        String::new(),
    ];
    let mut row = value_row(total, None);
    row[..own.len()].clone_from_slice(&own);
    let [.., low, high, _, _, _, base_status, new_status, _, _, _, cost] = &mut row;
    *cost = cell(share.breakdown.cost);
    if let Some(Sampling { error, .. }) = share.sampling {
        let end = |by: f64| cell(percent(share.difference.as_f64() + by, share.base.as_f64()));
        (*low, *high) = (end(-error), end(error));
        (*base_status, *new_status) = (Status::Sampled.to_string(), Status::Sampled.to_string());
    }
    row
}

/// As a function's row, with the whole path for a name.
fn path_row(share: &PathChange, total: &Change) -> [String; 20] {
    let PathChange { event, object, base, new, difference, percent, share: part, .. } = *share;
    let (name, breakdown) = (&share.path.join(";"), share.breakdown.clone());
    let function = FunctionChange {
        event,
        name,
        object,
        base,
        new,
        difference,
        percent,
        share: part,
        sampling: share.sampling,
        breakdown,
    };
    let mut row = function_row(&function, total);
    let [kind, .., caveats, _, _] = &mut row;
    *kind = "path".into();
    if share.partial && !caveats.contains("partial") {
        *caveats = format!("{caveats} partial").trim_start().into();
    }
    row
}
