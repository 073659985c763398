//! What people read of a comparison: the cells that the table and the Markdown share.

use std::collections::HashSet;

use hwtally_report::profile::names::{file_name, shortened};
use hwtally_report::table::pedigree;
use hwtally_report::text::{Align, grouped};
use hwtally_report::tree::shown;
use hwtally_report::{Number, Record, Sampling};

use super::change::{Change, Difference, Verdict};
use super::comparison::{Comparison, Run};
use super::functions::FunctionChange;
use super::parts::PartChange;
use super::paths::PathChange;

pub struct Table {
    /// Which event it divides, and by what. The table of the totals has none.
    pub title: Option<String>,
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
}

#[derive(Clone, Copy)]
pub struct Column {
    pub heading: &'static str,
    pub content: Content,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    /// Users' own text.
    Names,
    /// Names that a terminal shows shortened.
    Functions,
    Numbers,
    Words,
    Verdicts,
}

impl Column {
    pub fn align(self) -> Align {
        if self.content == Content::Numbers { Align::Right } else { Align::Left }
    }
}

impl Table {
    /// Leaves out the columns that are empty.
    pub fn new<const N: usize>(
        title: Option<String>,
        columns: [(&'static str, Content); N],
        rows: Vec<[String; N]>,
    ) -> Self {
        let used: Vec<_> = (0..N).filter(|&at| rows.iter().any(|r| !r[at].is_empty())).collect();
        let column = |&at: &usize| Column { heading: columns[at].0, content: columns[at].1 };
        let row =
            |mut row: [String; N]| used.iter().map(|&at| std::mem::take(&mut row[at])).collect();
        Self {
            title,
            columns: used.iter().map(column).collect(),
            rows: rows.into_iter().map(row).collect(),
        }
    }
}

/// The values, the kinds of cost of estimates, then the call paths and functions of the events with a limit, or else of the first that has any.
pub fn tables(comparison: &Comparison) -> Vec<Table> {
    use Content::{Functions, Names, Numbers, Verdicts, Words};
    let Comparison { changes, functions, paths, .. } = comparison;
    let columns = [
        ("value", Names),
        ("base", Numbers),
        ("new", Numbers),
        ("change", Numbers),
        ("%", Numbers),
        ("95% interval", Numbers),
        ("limit", Numbers),
        ("verdict", Verdicts),
        ("obtained", Words),
    ];
    let mut tables = vec![Table::new(None, columns, changes.iter().map(value_row).collect())];

    let columns = [
        ("base", Numbers),
        ("new", Numbers),
        ("change", Numbers),
        ("%", Numbers),
        ("share", Numbers),
        ("cost", Words),
    ];
    // Regions are many, so only those that fail are divided.
    let is_divided = |change: &&Change| {
        let fails = change.limits.iter().any(|limit| limit.verdict == Verdict::Exceeded);
        change.breakdown.cost.is_some() && (change.region.is_empty() || fails)
    };
    for change in changes.iter().filter(is_divided) {
        let rows = change.breakdown.parts.iter().map(part_row).collect();
        tables.push(Table::new(Some(format!("{} by kind of cost", change.title())), columns, rows));
    }

    let changed =
        functions.iter().map(|share| share.event).chain(paths.iter().map(|path| path.event));
    let (changed, mut seen): (Vec<_>, _) = (changed.collect(), HashSet::new());
    let is_limited =
        |event| changes.iter().any(|change| change.name == event && !change.limits.is_empty());
    let mut shown: Vec<_> =
        changed.iter().filter(|&&event| seen.insert(event) && is_limited(event)).collect();
    if shown.is_empty() {
        shown.extend(changed.first());
    }
    let columns = [
        ("base", Numbers),
        ("new", Numbers),
        ("change", Numbers),
        ("%", Numbers),
        ("share", Numbers),
        ("mostly", Words),
        ("object", Names),
        ("function", Functions),
    ];
    let path_columns = [
        ("base", Numbers),
        ("new", Numbers),
        ("change", Numbers),
        ("%", Numbers),
        ("share", Numbers),
        ("mostly", Words),
        ("calls", Numbers),
        ("call path", Names),
    ];
    for &event in shown {
        let total = changes.iter().find(|change| change.name == event).map(Change::record);
        let unit = total.filter(|total| total.is_time()).and_then(|total| total.unit.as_deref());
        let rows = paths
            .iter()
            .filter(|path| path.event == event)
            .map(|path| path_row(path, unit))
            .collect();
        tables.push(Table::new(Some(format!("{event} by call path")), path_columns, rows));
        let rows = functions
            .iter()
            .filter(|share| share.event == event)
            .map(|share| function_row(share, unit))
            .collect();
        tables.push(Table::new(Some(format!("{event} by function")), columns, rows));
    }
    tables.retain(|table| !table.rows.is_empty());
    tables
}

pub fn value_row(change: &Change) -> [String; 9] {
    let value = |record: Option<&Record>| match record {
        None => "absent".into(),
        Some(Record { value: None, .. }) => "missing".into(),
        Some(Record { value: Some(value), unit, .. }) => amount(*value, unit.as_deref()),
    };
    let unit = change.record().unit.as_deref();
    let limits: Vec<_> =
        change.limits.iter().map(|limit| format!("{:+}%", limit.percent)).collect();
    let verdict = change.limits.iter().map(|limit| limit.verdict).max();
    let interval = |[low, high]: [f64; 2]| format!("{} to {}", percent(low), percent(high));
    [
        change.title(),
        value(change.base),
        value(change.new),
        change.difference.map(|difference| signed(difference, unit)).unwrap_or_default(),
        change.difference.map(|_| relative(change.percent)).unwrap_or_default(),
        change.interval.map(interval).unwrap_or_default(),
        limits.join(" "),
        verdict.map_or("", Into::into).replace('-', " "),
        remarks(change),
    ]
}

/// How the two values were obtained.
pub fn pedigrees(change: &Change) -> String {
    let records = change.base.into_iter().chain(change.new).filter(|r| r.value.is_some());
    let mut pedigrees: Vec<_> = records.map(pedigree).collect();
    pedigrees.dedup();
    pedigrees.join(" → ")
}

fn remarks(change: &Change) -> String {
    let mut remarks = vec![pedigrees(change)];
    if let Some([base, new]) = change.calls.filter(|[base, new]| base != new) {
        remarks.push(format!("{} → {} calls", grouped(base), grouped(new)));
    }
    let size = change.difference.map_or(0.0, |difference| difference.as_f64().abs());
    if size > 0.0 && change.margin.is_some_and(|margin| size <= margin) {
        remarks.push("within noise".into());
    }
    remarks.join("; ")
}

fn part_row(share: &PartChange) -> [String; 6] {
    [
        amount(share.base, None),
        amount(share.new, None),
        signed(share.difference, None),
        relative(share.percent),
        portion(share.share),
        share.cost.into(),
    ]
}

fn portion(share: Option<f64>) -> String {
    share.map(|share| format!("{share:.1}%").replace("-0.0%", "0.0%")).unwrap_or_default()
}

fn error(sampling: Option<Sampling>, unit: Option<&str>) -> String {
    let shown = |error: f64| amount(Number::Real(error), unit);
    sampling.map(|own| format!(" ± {} (sampled)", shown(own.error))).unwrap_or_default()
}

fn function_row(share: &FunctionChange, unit: Option<&str>) -> [String; 8] {
    [
        amount(share.base, unit),
        amount(share.new, unit),
        signed(share.difference, unit) + &error(share.sampling, unit),
        relative(share.percent),
        portion(share.share),
        share.breakdown.cost.unwrap_or_default().into(),
        file_name(share.object).to_owned(),
        share.name.to_owned(),
    ]
}

fn path_row(share: &PathChange, unit: Option<&str>) -> [String; 8] {
    let mark = if share.partial { "≥" } else { "" };
    [
        format!("{mark}{}", amount(share.base, unit)),
        format!("{mark}{}", amount(share.new, unit)),
        signed(share.difference, unit) + &error(share.sampling, unit),
        relative(share.percent),
        portion(share.share),
        share.breakdown.cost.unwrap_or_default().into(),
        match share.calls {
            [0, 0] => String::new(),
            [base, new] if base == new => grouped(new),
            [base, new] => format!("{} → {}", grouped(base), grouped(new)),
        },
        share.outline.clone(),
    ]
}

fn amount(number: Number, unit: Option<&str>) -> String {
    let blank = Record::blank("", hwtally::Source::Mixed, hwtally::Scope::Mixed);
    shown(&Record { value: Some(number), unit: unit.map(String::from), ..blank })
}

fn signed(difference: Difference, unit: Option<&str>) -> String {
    match difference.as_f64() {
        0.0 => "0".into(),
        ..0.0 => format!("-{}", amount(difference.size(), unit)),
        _ => format!("+{}", amount(difference.size(), unit)),
    }
}

pub fn relative(change: Option<f64>) -> String {
    change.map_or("from 0".into(), percent)
}

/// With as many decimals as it takes to show that something changed.
fn percent(percent: f64) -> String {
    if percent == 0.0 {
        return "0%".into();
    }
    let decimals = (1.0 - percent.abs().log10().floor()).clamp(2.0, 12.0) as usize;
    grouped(format_args!("{percent:+.decimals$}")) + "%"
}

/// A report's file, and its number of runs.
pub fn origin(run: &Run) -> String {
    match run.runs {
        ..=1 => run.file.clone(),
        runs => format!("{} (mean of {} runs)", run.file, grouped(runs)),
    }
}

pub fn notes(comparison: &Comparison) -> Vec<String> {
    labelled(&comparison.warnings, &comparison.errors)
}

pub fn labelled(warnings: &[String], errors: &[String]) -> Vec<String> {
    let warnings = warnings.iter().map(|warning| format!("warning: {warning}"));
    warnings.chain(errors.iter().map(|error| format!("error: {error}"))).collect()
}

/// For an estimate, the kind of cost and the function that most of its change is due to.
fn culprit(comparison: &Comparison, change: &Change) -> Option<String> {
    let cost = change.breakdown.cost?;
    let is_culprit = |function: &&FunctionChange| {
        change.region.is_empty() && function.event == change.name && function.share > Some(0.0)
    };
    Some(match comparison.functions.iter().find(is_culprit) {
        Some(FunctionChange { name, breakdown, .. }) => {
            format!(" ({} in {})", breakdown.cost.unwrap_or(cost), shortened(name))
        }
        None => format!(" ({cost})"),
    })
}

/// The verdict, in a sentence.
pub fn conclusion(comparison: &Comparison) -> String {
    let with = |verdict| {
        let has = |change: &&Change| change.limits.iter().any(|limit| limit.verdict == verdict);
        let words = |change: &Change| {
            let culprit = culprit(comparison, change).unwrap_or_default();
            format!("{} {}{culprit}", change.title(), relative(change.percent))
        };
        comparison.changes.iter().filter(has).map(words).collect::<Vec<_>>().join(", ")
    };
    match comparison.verdict {
        Verdict::CannotJudge => "Cannot judge.".into(),
        Verdict::Exceeded => format!("Past the limit: {}.", with(Verdict::Exceeded)),
        Verdict::Inconclusive => {
            format!("Passed, though noise may hide a regression: {}.", with(Verdict::Inconclusive))
        }
        Verdict::Passed if with(Verdict::Passed).is_empty() => "No limit was set.".into(),
        Verdict::Passed => "Passed: no limit is exceeded.".into(),
    }
}
