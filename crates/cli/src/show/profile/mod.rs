//! A profile as tables: the first screen, which should name the culprit, and closer views.

mod cells;
mod focus;
mod sources;
mod threads;

use std::collections::HashSet;

use hwtally_report::Profile;
use hwtally_report::profile::names::file_name;
use hwtally_report::profile::{FOLDED, OwnLine, Step};
use hwtally_report::table::pedigree;
use hwtally_report::text::printable;
use hwtally_report::tree::shown;

use super::View;
use cells::Cells;
use sources::Sources;

/// The most rows of the hot path, unless `--top` asks for more.
const PATH_ROWS: usize = 16;

/// The user's own lines are left out if they have less of the total than this,
const OWN_SHARE: f64 = 0.01;
/// or than this where folds hide the rest, as they would then point away from the cause.
const OWN_SHARE_BESIDE_FOLDS: f64 = 0.2;

/// The first screen, or what `view` asks for instead.
pub fn render(profile: &Profile, view: &View) -> String {
    let Some(cells) = Cells::new(profile, view.top) else { return String::new() };
    if cells.total.is_zero() && view.focus.is_none() {
        return String::new();
    }
    let text = match &view.focus {
        Some(name) => focus::render(&cells, name),
        None => {
            let path = hot_path(&cells, "hot path", view.top.unwrap_or(0).max(PATH_ROWS));
            path + &own_lines(&cells) + &functions(&cells) + &threads::processes(&cells)
        }
    };
    text + &if view.per_thread { threads::render(&cells) } else { String::new() } + &folding(&cells)
}

/// Says which part of the totals the tables are of, if not all.
pub fn selection(profile: &Profile) -> String {
    let Some(selection) = profile.selection() else { return String::new() };
    let total = profile.total();
    let records = profile.measures().into_iter().map(|measure| measure.record(&total));
    let line = |record| {
        format!("  {} {} ({})\n", shown(&record), printable(&record.name), pedigree(&record))
    };
    let heading = format!("\nonly {}, of which the percentages below are:\n", printable(selection));
    heading + &records.map(line).collect::<String>()
}

fn hot_path(cells: &Cells, title: &str, rows: usize) -> String {
    if !cells.profile.has_call_stacks() {
        return String::new();
    }
    let steps = cells.profile.hot_path(cells.ranking(), rows);
    let mut table = cells.table(&[cells.calls_heading()], &["function"]);
    // For each caller of the row: its object, and the rule that runs down past its callees.
    let mut callers: Vec<(&str, &str)> = Vec::new();
    for (at, Step { depth, function, is_inlined, is_indirect, cost }) in steps.iter().enumerate() {
        callers.truncate(*depth);
        let next = steps[at + 1..].iter().find(|later| later.depth <= *depth);
        let (branch, rule) = match next.is_some_and(|next| next.depth == *depth) {
            _ if *depth == 0 => ("", ""),
            true => ("├ ", "│ "),
            false => ("└ ", "  "),
        };
        let object = cells.object(*function);
        let is_news = !object.is_empty() && callers.last().is_none_or(|caller| caller.0 != object);
        let mut name: String = callers.iter().map(|caller| caller.1).chain([branch]).collect();
        name += if *is_indirect && *depth > 0 { "… " } else { "" };
        name += &cells.name(*function);
        name += &if is_news { format!("  in {object}") } else { String::new() };
        let calls = if *is_inlined { "inlined".into() } else { cells.calls(cost) };
        table.row(cells.numbers(cost).chain([calls, name]));
        callers.push((object, rule));
    }
    if steps.is_empty() {
        return String::new();
    }
    format!("\n{}, each function with all that it calls\n{table}", printable(title))
}

fn own_lines(cells: &Cells) -> String {
    let mut all = cells.profile.by_own_line();
    all.retain(|line| !line.cost.is_zero());
    let is_short = all.iter().any(|line| line.cost.may_be_short());
    let least = if is_short { OWN_SHARE_BESIDE_FOLDS } else { OWN_SHARE };
    let placed: f64 = all.iter().map(|line| cells.ranking().weight(&line.cost)).sum();
    if placed <= least * cells.ranking().weight(&cells.total) {
        return String::new();
    }
    let (lines, rest) = cells.costliest(all, |line| &line.cost);
    let mut sources = Sources::default();
    let has_files = lines.iter().any(|line| line.file.is_some());
    let mut table = cells.table(&[], &[if has_files { "line" } else { "" }, "function", ""]);
    // Two files of one name are told apart by their paths.
    let files: HashSet<_> = lines.iter().filter_map(|line| line.file).collect();
    let is_unique =
        |file| files.iter().filter(|other| file_name(other) == file_name(file)).count() == 1;
    for OwnLine { function, file, line, cost } in &lines {
        let mut place =
            file.map_or("", |file| if is_unique(file) { file_name(file) } else { file }).to_owned();
        place.extend(line.map(|line| format!(":{line}")));
        let text = file.zip(*line).map(|(file, line)| sources.line(file, line));
        table.row(cells.numbers(cost).chain([
            place,
            cells.name(*function),
            text.unwrap_or_default(),
        ]));
    }
    cells.add_rest(&mut table, rest, 1);
    let kind = if lines.iter().any(|line| line.line.is_some()) { "lines" } else { "functions" };
    format!("\nyour own {kind}, each with the library code that it runs\n{table}")
}

fn functions(cells: &Cells) -> String {
    let mut all = cells.profile.by_function();
    all.retain(|part| !part.own.is_zero());
    let (parts, rest) = cells.costliest(all, |part| &part.own);
    let has_stacks = cells.profile.has_call_stacks();
    let headings = if has_stacks { ["inclusive", "", cells.calls_heading()] } else { [""; 3] };
    let mut table = cells.table(&headings, &["object", "function"]);
    for part in parts {
        let [inclusive, percent] = cells.pair(cells.ranking(), &part.inclusive);
        let more = if has_stacks {
            [inclusive, percent, cells.calls(&part.own)]
        } else {
            Default::default()
        };
        let words = [cells.object(part.key).into(), cells.name(part.key)];
        table.row(cells.numbers(&part.own).chain(more).chain(words));
    }
    cells.add_rest(&mut table, rest, 4);
    format!("\nfunctions, each by its own count\n{table}")
}

/// Says how much was folded, if anything was.
fn folding(cells: &Cells) -> String {
    if !cells.profile.is_folded() {
        return String::new();
    }
    let ranking = cells.ranking();
    let share = ranking.weight(&cells.profile.in_folds()) / ranking.weight(&cells.total).max(1.0);
    format!(
        "\n  folded: the cheapest stacks have no lines, and {:.1}% of {} have {FOLDED} for some \
         callers;\n  any count with ≥ may be short, and any metric with ~ a little off\n",
        100.0 * share,
        printable(ranking.name())
    )
}
