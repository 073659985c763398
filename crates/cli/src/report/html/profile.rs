//! A profile: its call paths, functions and lines, for the script to draw and rank.

use std::collections::HashMap;

use hwtally_report::profile::names::{file_name, shortened};
use hwtally_report::profile::{
    CUT, Cost, FOLDED, FunctionId, LOST, Measure, Node, Part, THROTTLED,
};
use hwtally_report::tree::shown;
use hwtally_report::{Number, Profile};
use maud::{Markup, html};
use serde::Serialize;

use super::cells::Heading::{Numbers, Words};
use super::cells::{how, table, value};
use super::costs::{Columns, Recipe};
use super::document::Document;
use super::packed::pack;
use super::source::{SourceText, excerpts};

/// Without a script, the page has so many functions for each event.
const PLAIN_ROWS: usize = 20;

/// A list of numbers for each of the [`Columns`].
type Costs = Vec<Vec<Number>>;

/// `ProfileData` in `script/profile.js`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    recipes: &'a [Recipe],
    /// How many of the recipes were asked for.
    asked: usize,
    has_call_stacks: bool,
    has_calls: bool,
    hides_callers: bool,
    functions: Functions<'a>,
    own: Costs,
    inclusive: Costs,
    paths: Paths,
    lines: Lines<'a>,
    lines_inclusive: Costs,
    /// The lines of the user's code, each with the library code that it runs.
    own_lines: Lines<'a>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Functions<'a> {
    names: Vec<&'a str>,
    /// Empty where the name is short enough.
    short_names: Vec<String>,
    objects: Vec<&'a str>,
    kinds: Vec<&'static str>,
}

impl<'a> Functions<'a> {
    /// Adds `function` under `name`, and gives its index. `is_own` is [`Profile::own_functions`].
    pub fn add(
        &mut self,
        profile: &'a Profile,
        function: FunctionId,
        name: &'a str,
        is_own: &[bool],
    ) -> usize {
        let short = Some(shortened(name)).filter(|short| short != name);
        self.names.push(name);
        self.short_names.push(short.unwrap_or_default().into());
        self.objects.push(profile.object(function));
        self.kinds.push(match is_own[function.index()] {
            _ if profile.is_marker(function) => "marker",
            true => "own",
            false => "library",
        });
        self.names.len() - 1
    }
}

/// Call paths, each after its parent.
#[derive(Default, Serialize)]
pub struct Paths {
    /// How far back the parent is, or 0. Unlike indices, these compress well.
    back: Vec<usize>,
    functions: Vec<usize>,
    inlined: Vec<u8>,
    /// Whether the inclusive cost may be short.
    pub short: Vec<u8>,
    pub costs: Costs,
}

impl Paths {
    /// Adds a path without its cost, and gives its index.
    pub fn add(&mut self, parent: Option<usize>, function: usize, node: &Node) -> usize {
        let index = self.back.len();
        self.back.push(parent.map_or(0, |parent| index - parent));
        self.functions.push(function);
        self.inlined.push(node.is_inlined.into());
        self.short.push(node.inclusive.may_be_short().into());
        index
    }
}

#[derive(Default, Serialize)]
struct Lines<'a> {
    paths: Vec<&'a str>,
    functions: Vec<usize>,
    /// Indices of `paths`.
    files: Vec<usize>,
    numbers: Vec<u32>,
    costs: Costs,
}

impl<'a> Lines<'a> {
    fn new(places: impl Iterator<Item = (FunctionId, &'a str, u32)>, costs: Costs) -> Self {
        let (mut lines, mut known) = (Self { costs, ..Self::default() }, HashMap::new());
        for (function, path, number) in places {
            lines.files.push(*known.entry(path).or_insert_with(|| {
                lines.paths.push(path);
                lines.paths.len() - 1
            }));
            lines.functions.push(function.index());
            lines.numbers.push(number);
        }
        lines
    }
}

pub fn add(page: &mut Document, profile: &Profile, source: SourceText) {
    let (columns, measures, total) = (Columns::new(profile), profile.measures(), profile.total());
    if measures.is_empty() {
        return;
    }
    // As in the terminal, the first event that counted anything comes first.
    let first = measures.iter().find(|measure| measure.weight(&total) > 0.0);
    let is_first = |recipe: &&Recipe| first.is_some_and(|first| first.name() == recipe.name);
    let recipes = columns.recipes.iter().filter(is_first).chain(&columns.recipes);
    recipes.for_each(|recipe| page.offer(&recipe.name));
    page.has_search = true;

    let mut parts = profile.by_function();
    parts.sort_by_key(|part| part.key);
    let mut costs = vec![(Cost::default(), Cost::default()); profile.functions().len()];
    for Part { key, own, inclusive } in &parts {
        costs[key.index()] = (own.clone(), inclusive.clone());
    }
    let (mut functions, is_own) = (Functions::default(), profile.own_functions());
    for function in profile.functions() {
        functions.add(profile, function, profile.name(function), &is_own);
    }
    let tree = profile.tree();
    let own_costs = tree.nodes.iter().map(|node| &node.own);
    let mut paths = Paths { costs: columns.of(own_costs), ..Paths::default() };
    for node in &tree.nodes {
        paths.add(node.parent, node.function.index(), node);
    }
    let mut lines = profile.by_line();
    lines.sort_by_key(|line| line.key);
    let mut own_lines = profile.by_own_line();
    own_lines.retain(|line| line.line.is_some());

    let data = Data {
        recipes: &columns.recipes,
        asked: measures.len(),
        has_call_stacks: profile.has_call_stacks(),
        has_calls: profile.has_calls(),
        hides_callers: hides_callers(profile),
        functions,
        own: columns.of(costs.iter().map(|(own, _)| own)),
        inclusive: columns.of(costs.iter().map(|(_, inclusive)| inclusive)),
        paths,
        lines: Lines::new(
            lines.iter().map(|&Part { key, .. }| (key.0, profile.string(key.1), key.2)),
            columns.of(lines.iter().map(|line| &line.own)),
        ),
        lines_inclusive: columns.of(lines.iter().map(|line| &line.inclusive)),
        own_lines: Lines::new(
            own_lines.iter().filter_map(|it| Some((it.function, it.file?, it.line?))),
            columns.of(own_lines.iter().map(|line| &line.cost)),
        ),
    };
    page.add("Flame graph", html! { (notes(profile)) div #profile data-packed=(pack(&data)) {} });
    page.add("Functions", html! { noscript { (plain_functions(profile, &measures, &parts)) } });
    page.add("Source", excerpts(profile, &parts, &lines, &own_lines, source));
}

/// Whether so many stacks have lost callers that sums by caller may be short.
pub fn hides_callers(profile: &Profile) -> bool {
    profile.is_folded() || profile.is_notably_cut()
}

/// What a reader must know to trust the views.
fn notes(profile: &Profile) -> Markup {
    let markers = [
        (CUT, "have lost their outer callers, so any count with ≥ may be short"),
        (LOST, "were lost by the kernel"),
        (THROTTLED, "stand for the time in which the kernel took none"),
    ];
    html! {
        @if profile.is_sampled() {
            p.note { "The counts are sampled. The truth is within the ± of each at least 19 times in 20." }
            @for (marker, meaning) in markers {
                @if !profile.under_marker(marker).is_zero() {
                    p.note { "The samples under " (marker) " " (meaning) "." }
                }
            }
        }
        @if let Some(selection) = profile.selection() {
            p.problem {
                "Only " (selection) ". Shares are of this part:"
                @for record in super::totals_of(profile) {
                    br; (shown(&record)) " " (record.name) " (" (how(&record)) ")"
                }
            }
        }
        @if !profile.has_call_stacks() {
            p.note { "There are no call stacks. To see who calls what, use " code { "hwtally profile" } "." }
        }
        @if profile.is_folded() {
            p.note {
                "The cheapest stacks have no lines, or " (FOLDED) " for some callers. "
                "Any count with ≥ may be short, and any metric with ~ a little off."
            }
        }
    }
}

fn plain_functions(profile: &Profile, measures: &[Measure], parts: &[Part<FunctionId>]) -> Markup {
    let costliest = |measure: &Measure| {
        let mut ranked: Vec<_> = parts.iter().map(|it| (measure.weight(&it.own), it)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked.retain(|(weight, _)| *weight > 0.0);
        let row = |(_, part): (f64, &Part<FunctionId>)| {
            html! { tr {
                th scope="row" { (profile.name(part.key)) }
                (value(Some(&measure.record(&part.own)), ""))
                td.words { (file_name(profile.object(part.key))) }
            } }
        };
        let headings = [Words("function"), Numbers(measure.name()), Words("object")];
        table("", headings, ranked.into_iter().take(PLAIN_ROWS).map(row))
    };
    html! {
        p.problem { "Without JavaScript there are only the " (PLAIN_ROWS) " costliest functions for each event." }
        @for measure in measures { (costliest(measure)) }
    }
}
