//! The functions that account for a change.

use std::collections::{HashMap, HashSet};

use hwtally::internal::{Function, Number, Record, Report};
use serde::Serialize;

use super::change::{Change, Difference, percent};

/// One function's part in the change of one event.
#[derive(Serialize)]
pub struct Share<'a> {
    pub event: &'a str,
    pub name: &'a str,
    pub object: &'a str,
    pub base: Number,
    pub new: Number,
    pub difference: Difference,
    /// Of its own base; unknown for a function that did not run there.
    pub percent: Option<f64>,
    /// Of the change in the total, in percent; unknown if there is none.
    pub share: Option<f64>,
}

/// For each total that both reports break down, the `top` functions that changed most.
pub fn shares<'a>(reports: [&'a Report; 2], changes: &[Change<'a>], top: usize) -> Vec<Share<'a>> {
    let pairs = paired(reports);
    let mut all = Vec::new();
    for change in changes.iter().filter(|change| change.region.is_empty()) {
        let event = change.name;
        let has_event =
            |report: &&Report| report.functions.iter().any(|f| find(f, event).is_some());
        let Some(total) = change.difference.filter(|_| reports.iter().all(has_event)) else {
            continue;
        };
        let share = |[before, after]: &[Vec<&'a Function>; 2]| {
            let Function { name, object, .. } = after.first().or(before.first())?;
            let (base, new) = (sum(before, event)?, sum(after, event)?);
            let difference = Difference::between(base, new);
            let of = |whole| percent(difference.as_f64(), whole);
            let (percent, share) = (of(base.as_f64()), of(total.as_f64()));
            let share = Share { event, name, object, base, new, difference, percent, share };
            (difference.as_f64() != 0.0).then_some(share)
        };
        let mut shares: Vec<_> = pairs.iter().filter_map(share).collect();
        let size = |share: &Share| share.difference.as_f64().abs();
        shares.sort_unstable_by(|a, b| {
            size(b).total_cmp(&size(a)).then_with(|| (a.name, a.object).cmp(&(b.name, b.object)))
        });
        all.extend(shares.into_iter().take(top));
    }
    all
}

/// The entries of each function in the two reports.
///
/// Two builds lie in two folders, and often have two names. So an object is known by its file
/// name, and those that only one report has are all taken for the same.
fn paired(reports: [&Report; 2]) -> Vec<[Vec<&Function>; 2]> {
    let [base, new] = reports.map(|report| {
        report.functions.iter().map(|f| file_name(&f.object)).collect::<HashSet<_>>()
    });
    let common = &base & &new;
    let mut pairs: HashMap<_, [Vec<_>; 2]> = HashMap::new();
    for (side, report) in reports.into_iter().enumerate() {
        for function in &report.functions {
            let object = common.get(file_name(&function.object));
            pairs.entry((&function.name, object)).or_default()[side].push(function);
        }
    }
    pairs.into_values().collect()
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn find<'a>(function: &'a Function, event: &str) -> Option<&'a Record> {
    function.events.iter().find(|record| record.name == event)
}

/// A function that a report does not list has counted nothing. `None` if a value is missing.
fn sum(entries: &[&Function], event: &str) -> Option<Number> {
    let mut records = entries.iter().filter_map(|function| find(function, event));
    records.try_fold(Number::Count(0), |sum, record| {
        Some(match (sum, record.value?) {
            (Number::Count(a), Number::Count(b)) => Number::Count(a.checked_add(b)?),
            (a, b) => Number::Real(a.as_f64() + b.as_f64()),
        })
    })
}
