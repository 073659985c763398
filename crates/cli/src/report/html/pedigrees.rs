//! How each number of the page was obtained, and what the words for that mean.

use std::collections::{BTreeSet, HashSet};

use hwtally_report::{Record, Status};
use maud::{Markup, html};

use super::cells::Heading::Words;
use super::cells::{how, label, table};

const MEANINGS: [(&str, &str); 12] = [
    ("exact", "counted for the whole interval"),
    ("scaled", "it shared a counter, and is extrapolated from the time that it had"),
    ("sampled", "estimated from samples, to within an error that holds 19 times in 20"),
    ("modelled", "from a model of the caches, the branch predictor or the core"),
    ("hardware", "counted by the processor's performance monitoring unit"),
    ("kernel", "counted by Linux"),
    ("emulated", "counted by hwtally's engine, which runs a copy of the code with counters in it"),
    ("clock", "read from a clock"),
    ("mixed", "derived from values that differ in this"),
    ("perturbed", "includes the work of the engine"),
    ("partial", "covers only some core types, threads, processes, callers or cells"),
    ("approximate", "measures something that only resembles its name, or may be a little off"),
];

/// The summary has a row for each of the `totals`, so only `others` that differ get one here.
pub fn explain<'a>(
    totals: &'a [Record],
    others: impl Iterator<Item = &'a Record>,
    models: impl Iterator<Item = &'a String>,
) -> Markup {
    let (mut rows, mut seen, mut words) = (Vec::new(), HashSet::new(), HashSet::new());
    for (index, record) in totals.iter().chain(others).enumerate() {
        let Record { name, cgroup, status, source, scope, caveats, reason, formula, .. } = record;
        let reason = reason.as_ref().map(ToString::to_string);
        if !seen.insert((name, cgroup, status, source, scope, caveats, reason, formula)) {
            continue;
        }
        // Each value has its own coverage and samples, which its cell tells.
        let how = how(&Record { coverage: None, sampling: None, ..record.clone() });
        if *status != Status::Missing {
            words.extend(how.split([',', ' ']).map(str::to_owned));
        }
        if index < totals.len() {
            continue;
        }
        rows.push(html! { tr {
            th scope="row" { (label(record)) }
            td.words.prose { (how) @if let Some(formula) = formula { "; " code { "= " (formula) } } }
        } });
    }
    html! {
        (table("", [Words("event"), Words("obtained")], rows))
        @if !words.is_empty() {
            dl { @for (word, meaning) in MEANINGS {
                @if words.contains(word) { dt { (word) } dd { (meaning) } }
            } }
        }
        @for model in models.collect::<BTreeSet<_>>() { p.note { "The models' geometry: " (model) } }
    }
}
