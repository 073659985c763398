//! The table in which people read regions.

use std::collections::HashSet;
use std::{fmt, ptr};

use crate::format::Region;
use crate::matching::Matcher;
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

/// The values that a region has under one name: the inclusive, and the exclusive.
pub type Values<'a> = (&'a Record, Option<&'a Record>);

/// One value, in all the regions that have it.
///
/// ```
/// use hwtally_report::tree::{flatten, series};
/// use hwtally_report::{Record, Region, Scope, Source};
///
/// let events = vec![Record::blank("page-faults", Source::Kernel, Scope::All).exact(3)];
/// let named = |name: &str| Region { name: name.into(), ..Region::default() };
/// let children = vec![named("lex"), Region { events, ..named("parse") }];
/// let trees = [Region { children, ..named("main") }];
/// let faults = &series(&flatten(&trees))[0];
/// let names: Vec<_> = faults.rows.iter().map(|((_, region), _)| &region.name).collect();
/// assert_eq!(names, ["main", "parse"]);
/// ```
pub struct Series<'a> {
    /// Its first record that has a number, or else its first.
    pub typical: &'a Record,
    /// The regions that have it, and for the sake of their paths those above them.
    pub rows: Vec<(Row<'a>, Option<Values<'a>>)>,
}

impl<'a> Series<'a> {
    /// Its values, in the order of the rows.
    pub fn values(&self) -> impl Iterator<Item = Values<'a>> {
        self.rows.iter().filter_map(|&(_, values)| values)
    }

    /// Whether any of its values is the sum of several processes'.
    pub fn is_merged(&self) -> bool {
        self.values().filter_map(|(record, _)| record.per_process).any(|spread| spread.count > 1)
    }
}

/// The values of `rows`, which [`flatten`] gave, name by name.
pub fn series<'a>(rows: &[Row<'a>]) -> Vec<Series<'a>> {
    let (mut matcher, parents) = (Matcher::default(), parents(rows));
    let mut found: Vec<Vec<(usize, Values)>> = Vec::new();
    for (row, (_, Region { events, exclusive, .. })) in rows.iter().enumerate() {
        for (place, (record, number)) in events.iter().zip(matcher.number(events)).enumerate() {
            found.resize_with(found.len().max(number + 1), Vec::new);
            let own = exclusive.get(place).filter(|own| own.name == record.name);
            found[number].push((row, (record, own)));
        }
    }
    let series = |found: Vec<(usize, Values<'a>)>| {
        let mut records = found.iter().map(|(_, (record, _))| *record);
        let typical = records.find(|record| record.value.is_some()).unwrap_or(found[0].1.0);
        Series { typical, rows: with_ancestors(rows, &parents, found) }
    };
    found.into_iter().map(series).collect()
}

/// The index of each row's parent.
fn parents(rows: &[Row]) -> Vec<Option<usize>> {
    let mut path = Vec::new();
    let parent = |(row, &(depth, _)): (usize, &Row)| {
        path.truncate(depth);
        let parent = path.last().copied();
        path.push(row);
        parent
    };
    rows.iter().enumerate().map(parent).collect()
}

/// The `chosen` rows, whose indices ascend, with those above them in their places.
fn with_ancestors<'a, T>(
    rows: &[Row<'a>],
    parents: &[Option<usize>],
    chosen: impl IntoIterator<Item = (usize, T)>,
) -> Vec<(Row<'a>, Option<T>)> {
    let (mut all, mut previous) = (Vec::new(), None);
    for (row, item) in chosen {
        // An ancestor at or before the previous row is that row's too, and so is listed already.
        let ancestors = std::iter::successors(parents[row], |&above| parents[above]);
        let new: Vec<_> = ancestors.take_while(|&above| Some(above) > previous).collect();
        all.extend(new.into_iter().rev().map(|above| (rows[above], None)));
        all.push((rows[row], Some(item)));
        previous = Some(row);
    }
    all
}

/// The rows for which `is_chosen` holds, with those above them.
pub fn rows_where<'a>(rows: &[Row<'a>], is_chosen: impl Fn(&Region) -> bool) -> Vec<Row<'a>> {
    let chosen = rows.iter().enumerate().filter(|(_, (_, region))| is_chosen(region));
    with_ancestors(rows, &parents(rows), chosen).into_iter().map(|(row, _)| row).collect()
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
///
/// ```
/// use hwtally_report::{Region, tree::RegionTable};
///
/// let trees = [Region { name: "parse".into(), calls: 1200, ..Region::default() }];
/// assert_eq!(RegionTable(&trees).to_string(), "\n  region  calls\n  parse   1,200\n");
/// ```
pub struct RegionTable<'a>(pub &'a [Region]);

impl fmt::Display for RegionTable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = flatten(self.0);
        let all = series(&rows);
        let counted: Vec<_> = all.iter().filter(|series| series.typical.value.is_some()).collect();
        for series in &counted {
            let Record { name, .. } = series.typical;
            writeln!(f, "\n  {}: {}", printable(name), pedigree(series.typical))?;
            columns(series).fmt(f)?;
        }
        // A region that is in none of those tables still has its calls.
        let listed = counted.iter().flat_map(|series| &series.rows);
        let listed: HashSet<_> = listed.map(|&((_, region), _)| ptr::from_ref(region)).collect();
        let rest = rows_where(&rows, |region| !listed.contains(&ptr::from_ref(region)));
        if !rest.is_empty() {
            let mut calls = Columns::new([Align::Left, Align::Right]);
            calls.row(["region", "calls"]);
            rest.iter().for_each(|&row| calls.row(label(row)));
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

fn columns(series: &Series) -> Columns {
    use Align::{Left, Right};
    let is_merged = series.is_merged();
    let headings: &[_] = if is_merged { &ACROSS_PROCESSES } else { &ACROSS_CALLS };
    let usual = pedigree(series.typical);

    let mut columns = Columns::new([Left].into_iter().chain([Right; 8]).chain([Left; 2]));
    columns.row(["region", "calls", "inclusive", "", "exclusive"].iter().chain(headings));
    for &(row, values) in &series.rows {
        let mut cells = label(row).to_vec();
        if let Some((record, own)) = values {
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
fn reasons(all: &[Series]) -> Vec<String> {
    let records = all.iter().flat_map(Series::values);
    crate::table::reasons(records.flat_map(|(record, own)| [Some(record), own]).flatten())
}

/// The lines that end a report which has problems.
pub fn problems(all: &[String]) -> String {
    let lines: String =
        all.iter().map(|text| format!("  problem: {}\n", printable(text))).collect();
    if lines.is_empty() { lines } else { format!("\n{lines}") }
}
