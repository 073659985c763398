//! The kinds of cost that an estimate of cycles is the sum of, and which of them a change is due to.

use hwtally_report::table::KINDS_OF_COST as KINDS;
use hwtally_report::{Number, Record};
use serde::Serialize;

use super::change::{Difference, percent};

/// The change of an estimate by kind of cost. It is empty for any other value.
#[derive(Clone, Default, Serialize)]
pub struct Breakdown {
    /// The kind that moved furthest in the direction of the whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<PartChange>,
}

#[derive(Clone, Serialize)]
pub struct PartChange {
    pub event: &'static str,
    pub cost: &'static str,
    pub base: Number,
    pub new: Number,
    pub difference: Difference,
    /// Of its own base; unknown for a rise from 0.
    pub percent: Option<f64>,
    /// Of the change in the estimate, in percent; unknown if there is none.
    pub share: Option<f64>,
}

/// The value of each kind.
pub type Parts = [Number; KINDS.len()];

/// The parts that are saved with `record`, if it is an estimate.
pub fn of(record: &Record) -> Option<Parts> {
    if record.is_metric || record.inputs.len() != KINDS.len() {
        return None;
    }
    let part = |((event, _), input): (&(&str, _), &Record)| {
        input.value.filter(|_| input.name.starts_with(event))
    };
    KINDS.iter().zip(&record.inputs).map(part).collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// Whether `record` is an estimate, a part of one, or computed from such.
pub fn is_estimated(record: &Record) -> bool {
    KINDS.iter().any(|(event, _)| record.name.to_lowercase().starts_with(event))
        || record.inputs.iter().any(is_estimated)
}

impl Breakdown {
    pub fn between(base: Option<Parts>, new: Option<Parts>) -> Self {
        let Some((base, new)) = base.zip(new) else { return Self::default() };
        let differences =
            || base.iter().zip(new).map(|(&base, new)| Difference::between(base, new));
        let whole: f64 = differences().map(Difference::as_f64).sum();
        let part = |(index, difference): (usize, Difference)| PartChange {
            event: KINDS[index].0,
            cost: KINDS[index].1,
            base: base[index],
            new: new[index],
            difference,
            percent: percent(difference.as_f64(), base[index].as_f64()),
            share: percent(difference.as_f64(), whole).filter(|_| whole != 0.0),
        };
        let parts: Vec<_> = differences().enumerate().map(part).collect();
        let shares = parts.iter().filter_map(|part| Some((part.share?, part.cost)));
        Self { cost: shares.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, cost)| cost), parts }
    }
}
