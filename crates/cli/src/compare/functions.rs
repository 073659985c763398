//! The functions that account for a change.

use std::collections::{HashMap, HashSet};

use hwtally_report::profile::names::across_builds;
use hwtally_report::{Function, Number, Record, Report, Sampling};
use serde::Serialize;

use super::change::{Change, Difference, percent};
use super::parts::{self, Breakdown, Parts};
use crate::noise;
use crate::show::functions::file_name;

/// One function's part in the change of one event.
#[derive(Serialize)]
pub struct FunctionChange<'a> {
    pub event: &'a str,
    pub name: &'a str,
    pub object: &'a str,
    pub base: Number,
    pub new: Number,
    pub difference: Difference,
    /// Of its own base; unknown for a function that did not run there.
    pub percent: Option<f64>,
    /// Of the change in the total, in percent; unknown if there is none, and for a metric.
    pub share: Option<f64>,
    /// If either side is sampled, the samples of both and the error of the difference.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampling: Option<Sampling>,
    #[serde(flatten)]
    pub breakdown: Breakdown,
}

/// For each total that both reports break down, the `top` functions that changed most, and by more
/// than sampling would explain.
pub fn most_changed<'a>(
    reports: [&'a Report; 2],
    changes: &[Change<'a>],
    top: usize,
) -> Vec<FunctionChange<'a>> {
    let pairs = Pairs::of(reports);
    let mut all = Vec::new();
    for change in changes.iter().filter(|change| change.region.is_empty()) {
        let (event, is_metric) = (change.name, change.record().is_metric);
        let has_event =
            |report: &&Report| report.functions.iter().any(|f| find(f, event).is_some());
        let Some(total) = change.difference.filter(|_| reports.iter().all(has_event)) else {
            continue;
        };
        // A function with no sample may still have run.
        let unseen = reports
            .map(|report| report.profile.as_ref()?.measure(event)?.sampling(&Default::default()));
        let share = |(function, sums): (&&'a Function, [Sum; 2])| {
            let (name, object) = (across_builds(&function.name), &function.object);
            // Ratios do not add up, and a function that did not run has none.
            let [base, new] = sums.map(|sum| sum.value.filter(|_| !is_metric || sum.entries == 1));
            let (base, new) = (base?, new?);
            let difference = Difference::between(base, new);
            let of = |whole| percent(difference.as_f64(), whole);
            let (percent, share) = (of(base.as_f64()), of(total.as_f64()).filter(|_| !is_metric));
            let breakdown = Breakdown::between(sums[0].parts, sums[1].parts);
            let sides = [0, 1].map(|side| sums[side].sampling.or(unseen[side]));
            let share = FunctionChange {
                event,
                name,
                object,
                base,
                new,
                difference,
                percent,
                share,
                sampling: noise::sampling(sides),
                breakdown,
            };
            let size = difference.as_f64().abs();
            let is_chance = noise::is_chance(size, sides, pairs.functions.len());
            (size != 0.0 && !is_chance).then_some((size, share))
        };
        let mut shares: Vec<_> =
            pairs.functions.iter().zip(pairs.sums(reports, event)).filter_map(share).collect();
        let order = |(a_size, a): &(f64, FunctionChange), (b_size, b): &(f64, FunctionChange)| {
            b_size.total_cmp(a_size).then_with(|| (a.name, a.object).cmp(&(b.name, b.object)))
        };
        if top < shares.len() {
            shares.select_nth_unstable_by(top, order);
            shares.truncate(top);
        }
        shares.sort_unstable_by(order);
        all.extend(shares.into_iter().map(|(_, share)| share));
    }
    all
}

/// Which entries of two reports are the same function.
///
/// Two builds lie in two folders, and often have two names. So an object is known by its file
/// name, and those that only one report has are all taken for the same.
struct Pairs<'a> {
    /// Each function, as the new report has it if it does.
    functions: Vec<&'a Function>,
    /// For each entry of each report, its place in `functions`.
    places: [Vec<usize>; 2],
}

/// One event in one report's entries for a function. With no entry, it has counted nothing.
#[derive(Clone, Copy)]
struct Sum {
    /// `None` if one of theirs is missing.
    value: Option<Number>,
    /// `None` unless the event is an estimate.
    parts: Option<Parts>,
    sampling: Option<Sampling>,
    entries: usize,
}

impl<'a> Pairs<'a> {
    fn of([base, new]: [&'a Report; 2]) -> Self {
        let objects = |report: &'a Report| -> HashSet<_> {
            report.functions.iter().map(|function| file_name(&function.object)).collect()
        };
        let common = &objects(base) & &objects(new);
        let (mut functions, mut known) = (Vec::new(), HashMap::with_capacity(new.functions.len()));
        let mut place = |function: &'a Function| {
            let key = (across_builds(&function.name), common.get(file_name(&function.object)));
            *known.entry(key).or_insert_with(|| {
                functions.push(function);
                functions.len() - 1
            })
        };
        let [new, base] =
            [new, base].map(|report| report.functions.iter().map(&mut place).collect());
        Self { functions, places: [base, new] }
    }

    fn sums(&self, reports: [&Report; 2], event: &str) -> Vec<[Sum; 2]> {
        let nothing = Sum {
            value: Some(Number::Count(0)),
            parts: Some([Number::Count(0); _]),
            sampling: None,
            entries: 0,
        };
        let mut sums = vec![[nothing; 2]; self.functions.len()];
        for (side, report) in reports.into_iter().enumerate() {
            for (function, &place) in report.functions.iter().zip(&self.places[side]) {
                let Some(record) = find(function, event) else { continue };
                let Sum { value, parts, sampling, entries } = &mut sums[place][side];
                *sampling = noise::sampling([*sampling, record.sampling]);
                *parts =
                    parts.zip(parts::of(record)).and_then(|(sums, more)| add_parts(sums, more));
                (*value, *entries) = (add(*value, record.value), *entries + 1);
            }
        }
        sums
    }
}

fn find<'a>(function: &'a Function, event: &str) -> Option<&'a Record> {
    function.events.iter().find(|record| record.name == event)
}

fn add_parts(mut sums: Parts, more: Parts) -> Option<Parts> {
    for (sum, more) in sums.iter_mut().zip(more) {
        *sum = add(Some(*sum), Some(more))?;
    }
    Some(sums)
}

fn add(a: Option<Number>, b: Option<Number>) -> Option<Number> {
    Some(match (a?, b?) {
        (Number::Count(a), Number::Count(b)) => Number::Count(a.checked_add(b)?),
        (a, b) => Number::Real(a.as_f64() + b.as_f64()),
    })
}
