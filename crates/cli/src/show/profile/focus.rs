//! `--focus`: a function with its callers, its callees and its lines.

use hwtally_report::profile::names::file_name;
use hwtally_report::profile::{Cost, FunctionId, Neighbours, Part, SourceLine};
use hwtally_report::text::{grouped, printable};

use super::cells::{Cells, ROWS};
use super::sources::Sources;

/// Of the functions that one name matches, such as overloads, so many are shown without `--top`.
const MOST_MATCHES: usize = 3;

/// Empty if no function has the name.
pub fn render(cells: &Cells, name: &str) -> String {
    let profile = cells.profile;
    let found = profile.find(name).unwrap_or_default();
    let mut parts = profile.by_function();
    parts.retain(|part| found.binary_search(&part.key).is_ok());
    let weight = |part: &Part<_>| cells.ranking().weight(&part.inclusive);
    parts.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    let others = parts.split_off(parts.len().min(cells.top.unwrap_or(0).max(MOST_MATCHES)));

    let lines = profile.by_line();
    // A function that is a trifle in the whole still has callers and callees that matter to it.
    let all = Cells { top: cells.top.or(Some(ROWS)), ..cells.clone() };
    let mut text: String = parts.iter().map(|part| function(&all, part, &lines)).collect();
    if !others.is_empty() {
        let more = grouped(others.len());
        text += &format!(
            "\n  {more} cheaper functions have that name too; give more of it, or --top\n"
        );
    }
    text
}

fn function(cells: &Cells, part: &Part<FunctionId>, lines: &[Part<SourceLine>]) -> String {
    let profile = cells.profile;
    let (name, object) = (profile.name(part.key), profile.object(part.key));
    let mut text = format!("\n{}  in {}\n", printable(name), printable(file_name(object)));
    let mut table = cells.table(&[cells.calls_heading()], &[""]);
    let with = if profile.has_call_stacks() { "inclusive" } else { "with inlined functions" };
    table.row(cells.numbers(&part.inclusive).chain([cells.calls(&part.own), with.into()]));
    table.row(cells.numbers(&part.own).chain([String::new(), "own".into()]));
    text += &table.to_string();

    let Neighbours { callers, callees } = profile.neighbours(part.key);
    text += &neighbours(cells, "callers", callers);
    text += &neighbours(cells, "callees", callees);
    text += &own_lines(cells, lines.iter().filter(|line| line.key.0 == part.key).collect());
    if !profile.has_call_stacks() {
        text +=
            "\n  this result has no call stacks; measure with hwtally profile to see all callers\n";
    }
    text
}

fn neighbours(cells: &Cells, title: &str, all: Vec<(Option<FunctionId>, Cost)>) -> String {
    let all: Vec<_> = all.into_iter().filter_map(|(other, cost)| Some((other?, cost))).collect();
    if all.is_empty() {
        return String::new();
    }
    let (shown, rest) = cells.costliest(all, |(_, cost)| cost);
    let mut table = cells.table(&[cells.calls_heading()], &["object", "function"]);
    for (other, cost) in shown {
        let words = [cells.calls(&cost), cells.object(other).into(), cells.name(other)];
        table.row(cells.numbers(&cost).chain(words));
    }
    cells.add_rest(&mut table, rest, 2);
    format!("\n{title}\n{table}")
}

fn own_lines(cells: &Cells, all: Vec<&Part<SourceLine>>) -> String {
    if all.is_empty() {
        return String::new();
    }
    let (shown, _) = cells.costliest(all, |line| &line.inclusive);
    let (mut table, mut sources) = (cells.table(&[], &["line", ""]), Sources::default());
    for Part { key: (_, file, line), inclusive, .. } in shown {
        let file = cells.profile.string(*file);
        let words = [format!("{}:{line}", file_name(file)), sources.line(file, *line)];
        table.row(cells.numbers(inclusive).chain(words));
    }
    format!("\nits costliest lines, each with all that it calls\n{table}")
}
