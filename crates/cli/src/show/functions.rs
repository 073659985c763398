//! A report's functions, or their lines, as a table.

use hwtally::internal::{Align, Columns, Function, Record, grouped};

/// A row is shown if it has so much of any event.
const NOTABLE: f64 = 0.01;
/// And so many of the first are shown anyway.
const AT_LEAST: usize = 10;

struct Row<'a> {
    function: &'a Function,
    /// The source line, if the row is one.
    place: Option<String>,
    events: &'a [Record],
    /// Each event that adds up over rows; 0 for a metric.
    counts: Vec<f64>,
}

/// The value, if it is of a kind that adds up.
pub fn count(record: &Record) -> Option<f64> {
    record.value.filter(|_| !record.is_metric).map(|value| value.as_f64())
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn rows(function: &Function) -> Vec<Row<'_>> {
    let row = |place, events| Row { function, place, events, counts: counts(events) };
    let lines = function.lines.iter();
    let mut rows: Vec<_> =
        lines.map(|line| row(Some(format!("{}:{}", line.file, line.line)), &line.events)).collect();
    let mut rest = row(None, &function.events);
    for row in &rows {
        rest.counts.iter_mut().zip(&row.counts).for_each(|(rest, count)| *rest -= count);
        // The function's metrics are not those of what remains of it.
        rest.events = &[];
    }
    rows.extend((rows.is_empty() || rest.counts.iter().any(|&count| count >= 0.5)).then_some(rest));
    rows
}

fn counts(events: &[Record]) -> Vec<f64> {
    events.iter().map(|record| count(record).unwrap_or_default()).collect()
}

/// Empty if there are no functions.
pub fn render(functions: &[Function]) -> String {
    let Some(Function { events, .. }) = functions.first() else { return String::new() };
    let sum = |rows: &[Row]| -> Vec<f64> {
        (0..events.len())
            .map(|index| rows.iter().filter_map(|row| row.counts.get(index)).sum())
            .collect()
    };
    let mut rows: Vec<_> = functions.iter().flat_map(rows).collect();
    rows.sort_by(|a, b| b.counts.partial_cmp(&a.counts).unwrap_or(std::cmp::Ordering::Equal));
    let totals = sum(&rows);
    let mut rank = 0;
    let (shown, others): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| {
        rank += 1;
        rank <= AT_LEAST
            || row.counts.iter().zip(&totals).any(|(count, total)| count / total >= NOTABLE)
    });

    let numbers = |counts: &[f64], own: &[Record]| -> Vec<String> {
        let cells = |(index, (&value, total)): (usize, (&f64, &f64))| match count(&events[index]) {
            Some(_) if *total > 0.0 => {
                [grouped(value.round()), format!("{:.1}%", 100.0 * value / total)]
            }
            Some(_) => [grouped(value.round()), String::new()],
            None => {
                let value = own.get(index).and_then(|record| record.value);
                [
                    value.map_or("-".into(), |value| grouped(format!("{:.3}", value.as_f64()))),
                    String::new(),
                ]
            }
        };
        counts.iter().zip(&totals).take(events.len()).enumerate().flat_map(cells).collect()
    };
    let by_line = functions.iter().any(|function| !function.lines.is_empty());
    let mut table =
        Columns::new([Align::Right].repeat(2 * events.len()).into_iter().chain([Align::Left; 3]));
    let headings = events.iter().flat_map(|record| [&record.name, ""]);
    table.row(headings.chain(["object", if by_line { "line" } else { "" }, "function"]));
    for Row { function, place, events, counts } in &shown {
        let place = place.as_deref().map_or(if by_line { "-" } else { "" }, file_name);
        let words = [file_name(&function.object), place, &function.name];
        table.row(numbers(counts, events).into_iter().chain(words.map(String::from)));
    }
    if !others.is_empty() {
        let words = [String::new(), String::new(), format!("({} more)", grouped(others.len()))];
        table.row(numbers(&sum(&others), &[]).into_iter().chain(words));
    }
    format!("\n{table}")
}
