//! The call paths of two profiles as one tree, for a differential flame graph.

use std::collections::HashMap;

use hwtally_report::Profile;
use hwtally_report::profile::Cost;
use hwtally_report::profile::names::across_builds;
use hwtally_report::text::printable;
use maud::{Markup, html};
use serde::Serialize;

use super::costs::{Columns, Recipe};
use super::document::Document;
use super::packed::pack;
use super::profile::{Functions, Paths, hides_callers};

/// `DifferenceData` in `script/difference.js`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    /// For each event, how to read it in the base and in the new profile.
    recipes: Vec<[&'a Recipe; 2]>,
    /// The columns of the base come first, and there are so many.
    base_columns: usize,
    hides_callers: bool,
    functions: Functions<'a>,
    paths: Paths,
}

/// The graph of those `events` that both profiles have, or nothing if they have none.
pub fn flame_graph(page: &mut Document, profiles: [&Profile; 2], events: &[&str]) -> Markup {
    let columns = profiles.map(Columns::new);
    let pair = |event: &&str| {
        let [base, new] = columns
            .each_ref()
            .map(|columns| columns.recipes.iter().find(|recipe| recipe.name == printable(event)));
        Some([base?, new?])
    };
    let recipes: Vec<_> = events.iter().filter_map(pair).collect();
    if recipes.is_empty() {
        return html! {};
    }
    recipes.iter().for_each(|[base, _]| page.offer(&base.name));
    page.has_search = true;

    let (functions, mut paths, costs) = join(profiles);
    let [base, new] = [0, 1].map(|side| columns[side].of(costs.iter().map(|pair| &pair[side])));
    let (base_columns, hides_callers) = (base.len(), profiles.into_iter().any(hides_callers));
    paths.costs = base.into_iter().chain(new).collect();
    let data = Data { recipes, base_columns, hides_callers, functions, paths };
    html! { div.difference data-packed=(pack(&data)) { noscript { "The flame graph needs JavaScript." } } }
}

/// The paths of either profile, with their own cost in each. A function is known by its name
/// alone, since two builds lie in two files.
fn join(profiles: [&Profile; 2]) -> (Functions<'_>, Paths, Vec<[Cost; 2]>) {
    let (mut functions, mut paths) = (Functions::default(), Paths::default());
    let (mut known_functions, mut known_paths) = (HashMap::new(), HashMap::new());
    let mut costs: Vec<[Cost; 2]> = Vec::new();
    for (side, profile) in profiles.into_iter().enumerate().rev() {
        let is_own = profile.own_functions();
        let number = |function| {
            let name = across_builds(profile.name(function));
            let add = || functions.add(profile, function, name, &is_own);
            *known_functions.entry(name).or_insert_with(add)
        };
        let numbers: Vec<usize> = profile.functions().map(number).collect();
        let mut joined: Vec<usize> = Vec::new();
        for node in profile.tree().nodes {
            let parent = node.parent.map(|parent| joined[parent]);
            let function = numbers[node.function.index()];
            let path = *known_paths.entry((parent, function)).or_insert_with(|| {
                costs.push(Default::default());
                paths.add(parent, function, &node)
            });
            costs[path][side] += &node.own;
            paths.short[path] |= u8::from(node.inclusive.may_be_short());
            joined.push(path);
        }
    }
    (functions, paths, costs)
}
