//! A comparison of suites as a table, as Markdown and as CSV.

use hwtally_report::profile::names::shortened;
use hwtally_report::text::printable;
use hwtally_report::tree::shown;

use super::{Benchmark, Presence, SuiteComparison, verdict_of};
use crate::compare::change::{Change, Verdict};
use crate::compare::comparison::Comparison;
use crate::compare::table::{self, Content, Table, relative, value_row};
use crate::compare::{markdown, render};
use crate::output;

/// GitHub takes a comment of 65,536 characters. This leaves room for what a job adds.
const COMMENT_BYTES: usize = 60_000;
/// In Markdown: the notes that are shown, and the characters of a note or a cell.
const MOST_NOTES: usize = 20;
const LONGEST_TEXT: usize = 400;
/// The conclusion names so many regressions.
const MOST_NAMED: usize = 3;
/// With no limit, a change of so many percent gets its cause.
const NOTABLE: f64 = 0.5;

const COLUMNS: [(&str, Content); 10] = [
    ("benchmark", Content::Names),
    ("value", Content::Names),
    ("base", Content::Numbers),
    ("new", Content::Numbers),
    ("%", Content::Numbers),
    ("95% interval", Content::Numbers),
    ("limit", Content::Numbers),
    ("verdict", Content::Verdicts),
    ("mostly", Content::Words),
    ("call path", Content::Names),
];

/// The kind of cost that most of a `change` is due to, and the call path or else the function.
pub fn cause(comparison: &Comparison, change: &Change) -> (Option<&'static str>, Option<String>) {
    let is_due = |event, share: Option<f64>| {
        change.region.is_empty() && event == change.name && share > Some(0.0)
    };
    let path = comparison.paths.iter().find(|path| is_due(path.event, path.share));
    let function = comparison.functions.iter().find(|it| is_due(it.event, it.share));
    let (cost, place) = (path.map(|path| (path.breakdown.cost, path.outline.clone())))
        .or_else(|| function.map(|it| (it.breakdown.cost, shortened(it.name).into_owned())))
        .unzip();
    (cost.flatten().or(change.breakdown.cost), place)
}

fn is_notable(change: &Change) -> bool {
    let is_large =
        change.difference.is_some() && change.percent.is_none_or(|it| it.abs() >= NOTABLE);
    let is_noise = change.interval.is_some_and(|[low, high]| low <= 0.0 && 0.0 <= high);
    verdict_of(change) > Some(Verdict::Passed) || is_large && !is_noise
}

fn rows(benchmark: &Benchmark) -> Vec<[String; 10]> {
    let Some(comparison) = &benchmark.comparison else {
        let mut row: [String; 10] = Default::default();
        let [name, value, base, new, .., verdict, _, _] = &mut row;
        let first = benchmark.report.events.first();
        let (side, word) =
            if benchmark.presence == Presence::Added { (new, "added") } else { (base, "removed") };
        (*name, *verdict) = (benchmark.name.into(), word.into());
        (*value, *side) =
            first.map(|record| (record.name.clone(), shown(record))).unwrap_or_default();
        return vec![row];
    };
    let row = |change: &Change| {
        let [value, base, new, _, percent, interval, limit, mut verdict, _] = value_row(change);
        if comparison.verdict == Verdict::CannotJudge && verdict.is_empty() {
            verdict = "cannot judge".into();
        }
        let (cost, place) =
            if is_notable(change) { cause(comparison, change) } else { (None, None) };
        let (cost, place) = (cost.unwrap_or_default().into(), place.unwrap_or_default());
        [benchmark.name.into(), value, base, new, percent, interval, limit, verdict, cost, place]
    };
    benchmark.changes().into_iter().map(row).collect()
}

pub fn table_of<'a>(benchmarks: impl IntoIterator<Item = &'a Benchmark<'a>>) -> Table {
    Table::new(None, COLUMNS, benchmarks.into_iter().flat_map(rows).collect())
}

/// How each value was obtained.
pub fn pedigrees(suite: &SuiteComparison) -> Vec<String> {
    let changes = suite.benchmarks.iter().flat_map(Benchmark::changes);
    let known =
        changes.map(|change| (change.name, table::pedigrees(change))).filter(|it| !it.1.is_empty());
    let mut lines: Vec<_> = known.map(|(name, words)| format!("{name}: {words}")).collect();
    lines.sort();
    lines.dedup();
    lines
}

pub fn notes(suite: &SuiteComparison) -> Vec<String> {
    table::labelled(&suite.warnings, &suite.errors)
}

/// The verdict, in a sentence.
pub fn conclusion(suite: &SuiteComparison) -> String {
    let worst: Vec<_> = suite.benchmarks.iter().filter(|it| it.verdict == suite.verdict).collect();
    let words = |benchmark: &&Benchmark| {
        let (comparison, change) = (benchmark.comparison.as_ref()?, *benchmark.changes().first()?);
        let culprit = match cause(comparison, change) {
            (_, Some(path)) => format!(" in {}", path.rsplit(" → ").next().unwrap_or_default()),
            (cost, None) => cost.map(|cost| format!(", {cost}")).unwrap_or_default(),
        };
        Some(format!(
            "{} ({} {}{culprit})",
            benchmark.name,
            change.title(),
            relative(change.percent)
        ))
    };
    let more = worst.len().checked_sub(MOST_NAMED + 1).map(|more| format!("and {} more", more + 1));
    let named =
        Vec::from_iter(worst.iter().take(MOST_NAMED).filter_map(words).chain(more)).join(", ");
    let pairs = suite.benchmarks.iter().filter(|it| it.presence == Presence::Both).count();
    match suite.verdict {
        Verdict::CannotJudge => "Cannot judge.".into(),
        Verdict::Exceeded => {
            format!("Past the limit in {} of {pairs} benchmarks: {named}.", worst.len())
        }
        Verdict::Inconclusive => format!("Passed, though noise may hide a regression: {named}."),
        Verdict::Passed if !suite.has_limits() => "No limit was set.".into(),
        Verdict::Passed => "Passed: no limit is exceeded.".into(),
    }
}

pub fn table(suite: &SuiteComparison) -> String {
    let line = |text: String| format!("{}\n", printable(&text));
    let pedigrees = pedigrees(suite).into_iter().map(|words| line(format!("  {words}"))).collect();
    let title = line(format!("{} → {}", suite.base, suite.new));
    let blocks: [String; 4] =
        [title, render::columns(&table_of(&suite.benchmarks)), pedigrees, line(conclusion(suite))];
    blocks.join("\n")
}

/// It fits a comment on a pull request. The benchmarks with nothing of note are folded away.
pub fn markdown(suite: &SuiteComparison) -> String {
    let text = |words: &str| markdown::text(&cut(words, LONGEST_TEXT));
    let mut page =
        format!("### {}\n\n", markdown::text(&cut(&conclusion(suite), 2 * LONGEST_TEXT)));
    page += &format!("From {} to {}.\n\n", text(&suite.base), text(&suite.new));
    let mut notes = notes(suite);
    notes.sort_by_key(|note| !note.starts_with("error"));
    let more = notes.len().checked_sub(MOST_NOTES + 1).map(|more| format!("and {} more", more + 1));
    let pedigrees = pedigrees(suite).into_iter().take(MOST_NOTES);
    let items = notes.into_iter().take(MOST_NOTES).chain(more).chain(pedigrees);
    let items: String = items.map(|note| format!("- {}\n", text(&note))).collect();

    let (notable, quiet): (Vec<_>, Vec<_>) = suite.benchmarks.iter().partition(|it| {
        it.presence != Presence::Both
            || it.verdict != Verdict::Passed
            || it.changes().into_iter().any(is_notable)
    });
    let room = |page: &str| COMMENT_BYTES.saturating_sub(page.len() + items.len());
    page += &markdown_within(table_of(notable), room(&page));
    if !quiet.is_empty() {
        let summary = format!("{} with no change of note", quiet.len());
        let table = markdown_within(table_of(quiet), room(&page));
        page += &format!("<details><summary>{summary}</summary>\n\n{table}</details>\n\n");
    }
    page + &items
}

/// As many of the first rows of `table` as fit in so many `bytes`.
fn markdown_within(mut table: Table, mut bytes: usize) -> String {
    if table.rows.is_empty() {
        return String::new();
    }
    table.rows.iter_mut().flatten().for_each(|cell| *cell = cut(cell, LONGEST_TEXT));
    let whole = markdown::markdown(&table);
    let fits = |(index, line): &(usize, &str)| {
        bytes = bytes.saturating_sub(line.len());
        *index < 2 || bytes > 0
    };
    let lines: Vec<_> =
        whole.split_inclusive('\n').enumerate().take_while(fits).map(|it| it.1).collect();
    match table.rows.len() + 2 - lines.len() {
        0 => whole + "\n",
        left => format!("{}\n{left} more rows are left out.\n\n", lines.concat()),
    }
}

fn cut(text: &str, most: usize) -> String {
    text.char_indices()
        .nth(most)
        .map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

/// The rows of each comparison, with a last column for the benchmark. One that only one suite has
/// gets a row of the kind `added` or `removed`.
pub fn csv(suite: &SuiteComparison) -> String {
    let rows = |benchmark: &Benchmark| {
        let mut alone = render::HEADER.map(|_| String::new());
        alone[0] = if benchmark.presence == Presence::Added { "added" } else { "removed" }.into();
        let rows = benchmark.comparison.as_ref().map_or_else(|| vec![alone], render::rows);
        Vec::from_iter(rows.into_iter().map(|row| [&row[..], &[benchmark.name.into()]].concat()))
    };
    let header = render::HEADER.into_iter().chain(["benchmark"]).map(String::from).collect();
    output::csv([header].into_iter().chain(suite.benchmarks.iter().flat_map(rows)))
}
