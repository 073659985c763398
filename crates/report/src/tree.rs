//! The table in which people read regions.

use std::fmt;

use crate::format::Region;
use crate::table::{pedigree, quantity, spread};
use crate::text::{Align, Columns, grouped, printable};
use crate::value::{Number, Record};

/// A region, and how many stand above it.
pub type Row<'a> = (usize, &'a Region);

/// Every region of these trees, each before its children.
pub fn flatten(trees: &[Region]) -> Vec<Row<'_>> {
    let mut rows = Vec::new();
    let mut waiting: Vec<_> = trees.iter().rev().map(|region| (0, region)).collect();
    while let Some((depth, region)) = waiting.pop() {
        rows.push((depth, region));
        waiting.extend(region.children.iter().rev().map(|child| (depth + 1, child)));
    }
    rows
}

/// One value of every region.
pub struct Series<'a> {
    /// Its first record that has a number, or else its first.
    pub typical: &'a Record,
    /// For each row, the inclusive and the exclusive record.
    pub records: Vec<Option<(&'a Record, Option<&'a Record>)>>,
}

impl Series<'_> {
    /// Whether any of its values is the sum of several processes'.
    pub fn is_merged(&self) -> bool {
        let mut spreads =
            self.records.iter().flatten().filter_map(|(record, _)| record.per_process);
        spreads.any(|spread| spread.count > 1)
    }
}

/// The values of `rows`, name by name.
pub fn series<'a>(rows: &[Row<'a>]) -> Vec<Series<'a>> {
    let mut all: Vec<Series> = Vec::new();
    for (row, (_, region)) in rows.iter().enumerate() {
        for (place, record) in region.events.iter().enumerate() {
            let fits = |series: &Series| {
                series.typical.name == record.name && series.records[row].is_none()
            };
            let found = all.get(place).is_some_and(fits).then_some(place);
            let index = found.or_else(|| all.iter().position(fits)).unwrap_or_else(|| {
                all.push(Series { typical: record, records: vec![None; rows.len()] });
                all.len() - 1
            });
            let own = region.exclusive.get(place).filter(|own| own.name == record.name);
            all[index].records[row] = Some((record, own));
            if all[index].typical.value.is_none() && record.value.is_some() {
                all[index].typical = record;
            }
        }
    }
    all
}

/// `value` as `record` would show it: with its digits grouped, and its unit.
pub fn in_unit_of(record: &Record, value: f64) -> String {
    let is_whole = value.fract() == 0.0 && (0.0..1e15).contains(&value);
    let value = if is_whole { Number::Count(value as u64) } else { Number::Real(value) };
    let like = Record::blank("", record.source, record.scope);
    shown(&Record { value: Some(value), unit: record.unit.clone(), ..like })
}

/// The number of `record` and its unit, or a dash.
pub fn shown(record: &Record) -> String {
    let (number, unit) = quantity(record);
    format!("{number} {unit}").trim_end().to_owned()
}

/// By how much the greatest process exceeds the mean, as a fraction of the mean.
pub fn imbalance(record: &Record) -> Option<f64> {
    let spread = record.per_process.filter(|spread| spread.count > 1 && spread.mean > 0.0)?;
    Some((spread.max / spread.mean - 1.0).max(0.0))
}

/// The least, mean and greatest value of a process, the imbalance, and who has the greatest.
pub fn across_processes(record: &Record) -> [String; 5] {
    let Some(spread) = record.per_process else { return Default::default() };
    let [min, mean, max] = [spread.min, spread.mean, spread.max].map(|v| in_unit_of(record, v));
    let imbalance = imbalance(record).map(|excess| format!("{:.1}%", 100.0 * excess));
    [min, mean, max, imbalance.unwrap_or_default(), record.greatest_in.clone().unwrap_or_default()]
}

/// The headings of [`across_processes`].
pub const ACROSS_PROCESSES: [&str; 5] = ["min/process", "mean", "max", "imbalance", "greatest in"];

/// The least, mean and greatest value of a call, and their standard deviation.
pub fn across_calls(record: &Record) -> [String; 4] {
    let Some(spread) = record.per_call else { return Default::default() };
    [spread.min, spread.mean, spread.max, spread.stddev].map(|value| in_unit_of(record, value))
}

/// The headings of [`across_calls`].
pub const ACROSS_CALLS: [&str; 4] = ["min/call", "mean", "max", "stddev"];

/// A table of the trees for each value that was counted, and a line for each that was not.
pub struct RegionTable<'a>(pub &'a [Region]);

impl fmt::Display for RegionTable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = flatten(self.0);
        let all = series(&rows);
        let counted: Vec<_> = all.iter().filter(|series| series.typical.value.is_some()).collect();
        for series in &counted {
            let Record { name, .. } = series.typical;
            writeln!(f, "\n  {}: {}", printable(name), pedigree(series.typical))?;
            columns(&rows, series).fmt(f)?;
        }
        if counted.is_empty() && !rows.is_empty() {
            let mut calls = Columns::new([Align::Left, Align::Right]);
            calls.row(["region", "calls"]);
            rows.iter().for_each(|&row| calls.row(label(row)));
            write!(f, "\n{calls}")?;
        }
        let reasons = reasons(&all);
        if !reasons.is_empty() {
            writeln!(f)?;
        }
        reasons.iter().try_for_each(|line| writeln!(f, "  {}", printable(line)))
    }
}

fn label((depth, region): Row) -> [String; 2] {
    [format!("{}{}", "  ".repeat(depth), region.name), grouped(region.calls)]
}

fn columns(rows: &[Row], series: &Series) -> Columns {
    use Align::{Left, Right};
    let is_merged = series.is_merged();
    let headings: &[_] = if is_merged { &ACROSS_PROCESSES } else { &ACROSS_CALLS };
    let usual = pedigree(series.typical);

    let mut columns = Columns::new([Left].into_iter().chain([Right; 8]).chain([Left; 2]));
    columns.row(["region", "calls", "inclusive", "", "exclusive"].iter().chain(headings));
    for (&row, records) in rows.iter().zip(&series.records) {
        let mut cells = label(row).to_vec();
        if let Some((record, own)) = records {
            let runs = spread(record).unwrap_or_default();
            cells.extend([shown(record), runs, own.map(shown).unwrap_or_default()]);
            match is_merged {
                true => cells.extend(across_processes(record)),
                false => cells.extend(across_calls(record)),
            }
            cells.extend(Some(pedigree(record)).filter(|words| *words != usual));
        }
        columns.row(cells);
    }
    columns
}

/// A line for each reason why values are missing, with their names.
pub fn reasons(all: &[Series]) -> Vec<String> {
    let records = all.iter().flat_map(|series| series.records.iter().flatten());
    crate::table::reasons(records.flat_map(|&(record, own)| [Some(record), own]).flatten())
}

/// The lines that end a report which has problems.
pub fn problems(all: &[String]) -> String {
    let lines: String =
        all.iter().map(|text| format!("  problem: {}\n", printable(text))).collect();
    if lines.is_empty() { lines } else { format!("\n{lines}") }
}
