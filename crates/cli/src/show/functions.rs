//! A report's functions, or their lines, as a table.

use std::cmp::Ordering;
use std::collections::HashSet;

use hwtally_report::text::{Align, Columns, grouped};
use hwtally_report::{Function, Record};

/// A row is shown if it has so much of any event.
const NOTABLE: f64 = 0.01;
/// And so many of the first are shown anyway.
const AT_LEAST: usize = 10;

struct Row<'a> {
    function: &'a Function,
    /// The source line, if the row is one.
    place: Option<String>,
    events: &'a [Record],
    /// The [`weight`] of each column.
    weights: Vec<f64>,
}

/// How much of the whole a value stands for. A ratio is as high in a trifle as in a hot loop, so
/// a metric goes by its first input.
fn weight(record: &Record) -> Option<f64> {
    let counted = if record.is_metric { record.inputs.first()? } else { record };
    counted.value.map(|value| value.as_f64())
}

/// The greater this is, the earlier a function stands.
pub fn rank(function: &Function) -> u64 {
    function.events.iter().find_map(weight).unwrap_or_default() as u64
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The first value of each name. The parts of a merged report need not have counted the same.
pub fn columns<'a>(rows: impl IntoIterator<Item = &'a [Record]>) -> Vec<&'a Record> {
    let mut seen = HashSet::new();
    rows.into_iter().flatten().filter(|record| seen.insert(&record.name)).collect()
}

/// What a row has in each of the `columns`.
pub fn cells<'a>(
    row: &'a [Record],
    columns: &[&Record],
) -> impl Iterator<Item = Option<&'a Record>> {
    columns.iter().enumerate().map(move |(place, column)| {
        row.get(place).into_iter().chain(row).find(|record| record.name == column.name)
    })
}

fn rows<'a>(function: &'a Function, columns: &[&Record]) -> Vec<Row<'a>> {
    let row = |place, events| {
        let weights = cells(events, columns).map(|cell| cell.and_then(weight).unwrap_or_default());
        Row { function, place, events, weights: weights.collect() }
    };
    let lines = function.lines.iter();
    let mut rows: Vec<_> =
        lines.map(|line| row(Some(format!("{}:{}", line.file, line.line)), &line.events)).collect();
    let mut rest = row(None, &function.events);
    for row in &rows {
        rest.weights.iter_mut().zip(&row.weights).for_each(|(rest, weight)| *rest -= weight);
    }
    rows.extend((rows.is_empty() || rest.weights.iter().any(|&left| left >= 0.5)).then_some(rest));
    rows
}

/// A count and its percentage of `total`.
fn count_cells(count: f64, total: f64) -> [String; 2] {
    let percent = (total > 0.0).then(|| format!("{:.1}%", 100.0 * count / total));
    [grouped(count.round()), percent.unwrap_or_default()]
}

fn dash() -> [String; 2] {
    ["-".into(), String::new()]
}

impl Row<'_> {
    fn numbers(&self, columns: &[&Record], totals: &[f64]) -> Vec<String> {
        // A function's metrics are not those of what its lines leave of it.
        let is_remainder = self.place.is_none() && !self.function.lines.is_empty();
        let pair = |(cell, (&weight, &total)): (Option<&Record>, (&f64, &f64))| match cell {
            Some(Record { value: Some(_), is_metric: false, .. }) => count_cells(weight, total),
            Some(Record { value: Some(value), .. }) if !is_remainder => {
                [grouped(format!("{:.3}", value.as_f64())), String::new()]
            }
            _ => dash(),
        };
        cells(self.events, columns).zip(self.weights.iter().zip(totals)).flat_map(pair).collect()
    }
}

/// Empty if there are no functions.
pub fn render(functions: &[Function]) -> String {
    if functions.is_empty() {
        return String::new();
    }
    let columns = &columns(functions.iter().map(|function| &function.events[..]));
    let sum = |rows: &[Row]| -> Vec<f64> {
        (0..columns.len()).map(|index| rows.iter().map(|row| row.weights[index]).sum()).collect()
    };
    let mut rows: Vec<_> = functions.iter().flat_map(|function| rows(function, columns)).collect();
    rows.sort_by(|a, b| b.weights.partial_cmp(&a.weights).unwrap_or(Ordering::Equal));
    let totals = sum(&rows);
    let mut rank = 0;
    let (shown, others): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| {
        rank += 1;
        rank <= AT_LEAST || row.weights.iter().zip(&totals).any(|(own, all)| own / all >= NOTABLE)
    });

    let by_line = functions.iter().any(|function| !function.lines.is_empty());
    let mut table =
        Columns::new([Align::Right].repeat(2 * columns.len()).into_iter().chain([Align::Left; 3]));
    let headings = columns.iter().flat_map(|record| [&record.name, ""]);
    table.row(headings.chain(["object", if by_line { "line" } else { "" }, "function"]));
    for row @ Row { function, place, .. } in &shown {
        let place = place.as_deref().map_or(if by_line { "-" } else { "" }, file_name);
        let words = [file_name(&function.object), place, &function.name];
        table.row(row.numbers(columns, &totals).into_iter().chain(words.map(String::from)));
    }
    if !others.is_empty() {
        let numbers =
            columns.iter().zip(sum(&others)).zip(totals).flat_map(|((column, sum), total)| {
                if column.is_metric { dash() } else { count_cells(sum, total) }
            });
        let words = [String::new(), String::new(), format!("({} more)", grouped(others.len()))];
        table.row(numbers.chain(words));
    }
    format!("\n{table}")
}
