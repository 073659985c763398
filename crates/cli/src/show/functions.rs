//! A report's functions, or their lines, as a table.

use std::cmp::Ordering;
use std::ptr;

pub use hwtally_report::profile::names::file_name;
use hwtally_report::profile::names::shortened;
use hwtally_report::text::{Align, Columns, grouped};
use hwtally_report::{Function, Line, Record};

use super::grid::{Grid, grids};
use super::sampling;

/// Without `--top`, a row is shown if it has so much of any event.
const NOTABLE: f64 = 0.01;
/// And so many of the first are shown anyway.
const AT_LEAST: usize = 10;

struct Row<'a> {
    function: &'a Function,
    /// The source line, if the row is one.
    place: Option<String>,
    cells: Vec<Option<&'a Record>>,
    /// The [`weight`] of each column.
    weights: Vec<f64>,
}

/// How much of the whole a value stands for. A ratio is as high in a trifle as in a hot loop, so
/// a metric goes by its first input.
fn weight(record: &Record) -> Option<f64> {
    let counted = if record.is_metric { record.inputs.first()? } else { record };
    counted.value.map(|value| value.as_f64())
}

/// The rows of one function: its lines, and what they leave of it.
fn lines_and_rest(mut rows: Vec<Row>) -> Vec<Row> {
    if rows[0].place.is_none() {
        let mut rest = rows.remove(0);
        for row in &rows {
            rest.weights.iter_mut().zip(&row.weights).for_each(|(rest, weight)| *rest -= weight);
        }
        rows.extend(
            (rows.is_empty() || rest.weights.iter().any(|&left| left >= 0.5)).then_some(rest),
        );
    }
    rows
}

/// A count and its percentage of `total`.
fn count_cells(of: &Record, count: f64, total: f64) -> [String; 2] {
    let percent = (total > 0.0).then(|| format!("{:.1}%", 100.0 * count / total));
    [sampling::amount(count, of.is_time()), percent.unwrap_or_default()]
}

fn dash() -> [String; 2] {
    ["-".into(), String::new()]
}

impl<'a> Row<'a> {
    fn new(
        (function, line): (&'a Function, Option<&Line>),
        cells: Vec<Option<&'a Record>>,
    ) -> Self {
        let place = line.map(|line| format!("{}:{}", line.file, line.line));
        let weights = cells.iter().map(|cell| cell.and_then(weight).unwrap_or_default()).collect();
        Self { function, place, cells, weights }
    }

    fn numbers(&self, totals: &[f64]) -> Vec<String> {
        // A function's metrics are not those of what its lines leave of it.
        let is_remainder = self.place.is_none() && !self.function.lines.is_empty();
        let pair = |(cell, (&weight, &total)): (Option<&Record>, (&f64, &f64))| match cell {
            Some(of @ Record { value: Some(_), is_metric: false, .. }) => {
                count_cells(of, weight, total)
            }
            Some(Record { value: Some(value), .. }) if !is_remainder => {
                [grouped(format!("{:.3}", value.as_f64())), String::new()]
            }
            _ => dash(),
        };
        let with_sampling = |column @ (cell, (_, &total)): (Option<&Record>, _)| {
            let sampled = cell.filter(|_| !is_remainder).and_then(|cell| cell.sampling);
            let total = cell.filter(|cell| !cell.is_metric).map(|_| total);
            [pair(column), sampling::cells(sampled, total)].concat()
        };
        let columns = self.cells.iter().copied().zip(self.weights.iter().zip(totals));
        columns.flat_map(with_sampling).collect()
    }
}

/// Empty if there are no functions.
pub fn render<'a>(functions: &'a [Function], top: Option<usize>) -> String {
    if functions.is_empty() {
        return String::new();
    }
    let places: Vec<_> = functions
        .iter()
        .flat_map(|function| {
            let lines = function.lines.iter().map(Some);
            [None].into_iter().chain(lines).map(move |line| (function, line))
        })
        .collect();
    let events = places
        .iter()
        .map(|(function, line)| &line.map_or(&function.events, |line| &line.events)[..]);
    let row = |(index, cells): &(usize, Vec<_>)| Row::new(places[*index], cells.clone());
    let table = |Grid { columns, rows }: &Grid<'a>| {
        let by_function = rows.chunk_by(|a, b| ptr::eq(places[a.0].0, places[b.0].0));
        table(
            columns,
            by_function.flat_map(|rows| lines_and_rest(rows.iter().map(row).collect())).collect(),
            top,
        )
    };
    grids(events).iter().map(table).collect()
}

fn table(columns: &[&Record], mut rows: Vec<Row>, top: Option<usize>) -> String {
    let by_line = rows.iter().any(|row| !row.function.lines.is_empty());
    let sum = |rows: &[Row]| -> Vec<f64> {
        (0..columns.len()).map(|index| rows.iter().map(|row| row.weights[index]).sum()).collect()
    };
    rows.sort_by(|a, b| b.weights.partial_cmp(&a.weights).unwrap_or(Ordering::Equal));
    let totals = sum(&rows);
    let mut rank = 0;
    let (shown, others): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| {
        rank += 1;
        let mut shares = row.weights.iter().zip(&totals).map(|(own, all)| own / all);
        top.map_or_else(
            || rank <= AT_LEAST || shares.any(|share| share >= NOTABLE),
            |top| rank <= top,
        )
    });

    let mut table =
        Columns::new([Align::Right].repeat(4 * columns.len()).into_iter().chain([Align::Left; 3]));
    let headings = columns.iter().flat_map(|record| {
        let [error, samples] = sampling::headings(record.sampling.is_some());
        [&record.name, "", error, samples]
    });
    table.row(headings.chain(["object", if by_line { "line" } else { "" }, "function"]));
    for row @ Row { function, place, .. } in &shown {
        let place = place.as_deref().map_or(if by_line { "-" } else { "" }, file_name);
        let words = [file_name(&function.object), place, &shortened(&function.name)];
        table.row(row.numbers(&totals).into_iter().chain(words.map(String::from)));
    }
    if !others.is_empty() {
        let numbers =
            columns.iter().zip(sum(&others)).zip(totals).flat_map(|((column, sum), total)| {
                let pair = if column.is_metric { dash() } else { count_cells(column, sum, total) };
                [pair, Default::default()].concat()
            });
        let words = [String::new(), String::new(), format!("({} more)", grouped(others.len()))];
        table.row(numbers.chain(words));
    }
    format!("\n{table}")
}
