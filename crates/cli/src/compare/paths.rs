//! The call paths that account for a change.

use std::collections::HashMap;

use hwtally_report::profile::names::{across_builds, shortened};
use hwtally_report::profile::{Cost, Measure, RECURSION};
use hwtally_report::{Number, Profile, Sampling};
use serde::Serialize;

use super::change::{Change, Difference, percent};
use super::parts::{self, Breakdown};
use crate::noise;

/// A path is followed if it has so much of the largest change of any path.
const NOTABLE: f64 = 0.1;

/// One call path's part in the change of one event, with all that its last function calls.
#[derive(Serialize)]
pub struct PathChange<'a> {
    pub event: &'a str,
    /// The functions, the outermost first.
    pub path: Vec<&'a str>,
    /// The object of the last.
    pub object: &'a str,
    pub base: Number,
    pub new: Number,
    pub difference: Difference,
    /// Of its own base; unknown for a path that did not run there.
    pub percent: Option<f64>,
    /// Of the change in the total, in percent; unknown if there is none.
    pub share: Option<f64>,
    /// If either side is sampled, the samples of both and the error of the difference.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampling: Option<Sampling>,
    /// Of the last function, in the two reports.
    pub calls: [u64; 2],
    /// Whether folding may have hidden some of either count.
    pub partial: bool,
    #[serde(flatten)]
    pub breakdown: Breakdown,
    /// The path for people: the user's own functions if it has any, and the last.
    #[serde(skip)]
    pub outline: String,
}

/// A path of either profile. Direct recursion is one step, and a function is known by its name alone,
/// since two builds lie in two files.
#[derive(Default)]
struct Path<'a> {
    name: &'a str,
    object: &'a str,
    parent: usize,
    children: Vec<usize>,
    costs: [Cost; 2],
    calls: [u64; 2],
    is_own: bool,
    /// Whether a path that goes on from it ends in the user's own code.
    leads_to_own: bool,
    is_inlined: bool,
    is_script: bool,
    is_fold: bool,
}

/// The index of the path with no function.
const ROOT: usize = 0;

/// For each count that both profiles have, at most `top` paths, those that changed most first.
pub fn most_changed<'a>(
    profiles: [&'a Profile; 2],
    changes: &[Change<'a>],
    top: usize,
) -> Vec<PathChange<'a>> {
    let paths = join(profiles);
    let of_total = |change: &Change<'a>| {
        let total = change.difference.filter(|_| change.region.is_empty())?;
        let measures = [profiles[0].measure(change.name)?, profiles[1].measure(change.name)?];
        // Ratios do not add up.
        let culprits =
            culprits(&paths, &measures).into_iter().filter(|_| !change.record().is_metric);
        let describe = |at: usize| {
            let Path { object, costs, calls, .. } = &paths[at];
            let (base, new) = (measures[0].value(&costs[0])?, measures[1].value(&costs[1])?);
            let difference = Difference::between(base, new);
            let mut steps: Vec<_> = callers(&paths, at).collect();
            steps.reverse();
            let parts = |side: usize| parts::of(&measures[side].record(&costs[side]));
            Some(PathChange {
                event: change.name,
                path: steps.iter().map(|step| step.name).collect(),
                object,
                base,
                new,
                difference,
                percent: percent(difference.as_f64(), base.as_f64()),
                share: percent(difference.as_f64(), total.as_f64()),
                sampling: noise::sampling(sampling(&measures, costs)),
                calls: *calls,
                partial: costs.iter().any(Cost::may_be_short),
                breakdown: Breakdown::between(parts(0), parts(1)),
                outline: outline(&steps),
            })
        };
        Some(culprits.filter_map(describe).take(top).collect::<Vec<_>>())
    };
    changes.iter().filter_map(of_total).flatten().collect()
}

/// The paths of both profiles, each after its parent.
fn join(profiles: [&Profile; 2]) -> Vec<Path<'_>> {
    let (mut paths, mut known) = (vec![Path::default()], HashMap::new());
    for (side, profile) in profiles.into_iter().enumerate() {
        let (tree, is_own) = (profile.tree(), profile.own_functions());
        let mut joined: Vec<usize> = Vec::with_capacity(tree.nodes.len());
        for node in &tree.nodes {
            let name = across_builds(profile.name(node.function));
            let parent = node.parent.map_or(ROOT, |parent| joined[parent]);
            let is_recursion = parent != ROOT && (name == RECURSION || paths[parent].name == name);
            let at = match is_recursion {
                true => parent,
                false => *known.entry((parent, name)).or_insert_with(|| {
                    let (at, is_inlined) = (paths.len(), node.is_inlined);
                    paths[parent].children.push(at);
                    paths.push(Path {
                        parent,
                        is_inlined,
                        is_script: profile.script(node.function).is_some(),
                        is_fold: profile.is_fold(node.function),
                        ..Path::default()
                    });
                    at
                }),
            };
            let path = &mut paths[at];
            path.calls[side] = path.calls[side].saturating_add(profile.calls(&node.own));
            if !is_recursion {
                (path.name, path.object) = (name, profile.object(node.function));
                path.is_own |= is_own[node.function.index()];
                path.costs[side] += &node.inclusive;
            }
            joined.push(at);
        }
    }
    for at in (1..paths.len()).rev() {
        let Path { parent, is_own, leads_to_own, .. } = paths[at];
        paths[parent].leads_to_own |= is_own || leads_to_own;
    }
    paths
}

/// A path's last function, and then its callers.
fn callers<'p, 'a>(paths: &'p [Path<'a>], at: usize) -> impl Iterator<Item = &'p Path<'a>> {
    let outward = std::iter::successors(Some(at), |&at| Some(paths[at].parent));
    outward.take_while(|&at| at != ROOT).map(|at| &paths[at])
}

fn sampling(measures: &[Measure; 2], costs: &[Cost; 2]) -> [Option<Sampling>; 2] {
    [0, 1].map(|side| measures[side].sampling(&costs[side]))
}

/// Follows the change down from the root for as long as it keeps together, and no further into a
/// library than the function that the user's code called. Gives the paths at which it stops.
fn culprits(paths: &[Path], measures: &[Measure; 2]) -> Vec<usize> {
    let change =
        |Path { costs, .. }: &Path| measures[1].weight(&costs[1]) - measures[0].weight(&costs[0]);
    let changes: Vec<_> = paths.iter().map(change).collect();
    let is_real = |at: usize| {
        !noise::is_chance(changes[at], sampling(measures, &paths[at].costs), paths.len())
    };
    // Work that moved from one callee to another changes nothing in their caller.
    let mut largest = vec![0.0_f64; paths.len()];
    for (at, path) in paths.iter().enumerate().skip(1).rev().filter(|(_, path)| !path.is_fold) {
        largest[at] = largest[at].max(if is_real(at) { changes[at].abs() } else { 0.0 });
        largest[path.parent] = largest[path.parent].max(largest[at]);
    }
    let least = (NOTABLE * largest[ROOT]).max(f64::MIN_POSITIVE);

    let (mut found, mut pending) = (Vec::new(), vec![(ROOT, false)]);
    while let Some((at, is_under_own)) = pending.pop() {
        let path = &paths[at];
        let is_entry = is_under_own && !(path.is_own || path.leads_to_own || path.is_inlined);
        let followed = path.children.iter().filter(|&&child| largest[child] >= least && !is_entry);
        let rest = changes[at] - followed.clone().map(|&child| changes[child]).sum::<f64>();
        let is_chance = || noise::is_chance(rest, sampling(measures, &path.costs), paths.len());
        if at != ROOT && rest.abs() >= least && is_real(at) && !is_chance() {
            found.push((rest, at));
        }
        pending.extend(followed.map(|&child| (child, is_under_own || path.is_own)));
    }
    // A change that is spread thinly over a deep chain stops nowhere. The chain begins where
    // the change is last nearly whole.
    if found.is_empty() {
        let notable = (1..paths.len())
            .filter(|&at| is_real(at))
            .rfind(|&at| changes[at].abs() >= (largest[ROOT] * (1.0 - NOTABLE)).max(least));
        found.extend(notable.map(|at| (changes[at], at)));
    }
    found.sort_by(|a, b| b.0.abs().total_cmp(&a.0.abs()).then(b.0.total_cmp(&a.0)));
    found.into_iter().map(|(_, at)| at).collect()
}

fn outline(steps: &[&Path]) -> String {
    /// Of a longer path, only the first function and so many of the last are shown.
    const LAST: usize = 5;
    // An inlined closure has no name of its own. It is a part of the function that it was passed from.
    let is_closure = |step: &&Path| step.is_inlined && step.name.contains("{closure");
    let holds_it = |step: &&Path| !step.is_inlined || step.is_own && !is_closure(step);
    let last = steps.last().filter(|last| is_closure(last)).and(steps.iter().rposition(holds_it));
    let steps = last.map_or(steps, |last| &steps[..=last]);
    let has_own = steps.iter().any(|step| step.is_own);
    // Under a script, a native function is only the interpreter.
    let is_under_script = steps.iter().rfind(|step| step.is_own).is_some_and(|own| own.is_script);
    let is_shown = |&(at, step): &(usize, &&Path)| {
        at + 1 == steps.len() && (step.is_script || !is_under_script)
            || if has_own { step.is_own } else { !step.is_inlined }
    };
    let name = |(_, step): (_, &&Path)| shortened(step.name).into_owned();
    let mut names: Vec<_> = steps.iter().enumerate().filter(is_shown).map(name).collect();
    if names.len() > LAST + 2 {
        names.splice(1..names.len() - LAST, ["…".to_owned()]);
    }
    names.join(" → ")
}
