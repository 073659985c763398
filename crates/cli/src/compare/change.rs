//! The values of two reports in pairs, each with its change.

use std::collections::HashMap;
use std::hash::Hash;

use hwtally_report::{Number, Record, Region, Report};
use serde::Serialize;

use super::parts::{self, Breakdown};
use crate::noise::{self, Runs};

/// One event or metric, among the totals or in a region.
#[derive(Serialize)]
pub struct Change<'a> {
    pub kind: &'static str,
    pub name: &'a str,
    /// The path of its region.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub region: Vec<&'a str>,
    /// How often that region ended, in the base and the new report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<[u64; 2]>,
    pub base: Option<&'a Record>,
    pub new: Option<&'a Record>,
    /// Known if both values are, and were obtained alike.
    pub difference: Option<Difference>,
    /// Unknown too for a change from 0.
    pub percent: Option<f64>,
    /// The 95% confidence interval of `percent`.
    pub interval: Option<[f64; 2]>,
    /// Half of that interval's width, in the value's own unit.
    #[serde(skip)]
    pub margin: Option<f64>,
    pub limits: Vec<Judgement>,
    #[serde(flatten)]
    pub breakdown: Breakdown,
}

/// Counts stay whole, so that one event in 2^60 shows.
#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub enum Difference {
    Whole(i128),
    Real(f64),
}

#[derive(Serialize)]
pub struct Judgement {
    pub percent: f64,
    pub verdict: Verdict,
}

/// A greater verdict overrides a lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&str")]
pub enum Verdict {
    Passed,
    /// The mean is past the limit, by less than noise can explain.
    Inconclusive,
    Exceeded,
    CannotJudge,
}

impl Verdict {
    pub fn exit(self) -> u8 {
        match self {
            Self::Passed | Self::Inconclusive => 0,
            Self::Exceeded => 1,
            Self::CannotJudge => 2,
        }
    }
}

impl From<Verdict> for &str {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Passed => "passed",
            Verdict::Inconclusive => "inconclusive",
            Verdict::Exceeded => "exceeded",
            Verdict::CannotJudge => "cannot-judge",
        }
    }
}

impl Difference {
    pub fn between(base: Number, new: Number) -> Self {
        match (base, new) {
            (Number::Count(base), Number::Count(new)) => {
                Self::Whole(i128::from(new) - i128::from(base))
            }
            _ => Self::Real(new.as_f64() - base.as_f64()),
        }
    }

    pub fn as_f64(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Real(real) => real,
        }
    }

    pub fn size(self) -> Number {
        match self {
            Self::Whole(whole) => Number::Count(whole.unsigned_abs() as u64),
            Self::Real(real) => Number::Real(real.abs()),
        }
    }
}

/// `part` as a percentage of `whole`. Nothing is 0% of anything.
pub fn percent(part: f64, whole: f64) -> Option<f64> {
    Some(if part == 0.0 { 0.0 } else { 100.0 * part / whole }).filter(|percent| percent.is_finite())
}

impl<'a> Change<'a> {
    fn new(kind: &'static str, [base, new]: [Option<&'a Record>; 2], alike_models: bool) -> Self {
        let either = new.or(base).expect("a pair has a side");
        let mut change = Self {
            kind,
            name: &either.name,
            region: Vec::new(),
            calls: None,
            base,
            new,
            difference: None,
            percent: None,
            interval: None,
            margin: None,
            limits: Vec::new(),
            breakdown: Breakdown::default(),
        };
        if let (Some(base), Some(new)) = (base, new)
            && let (Some(before), Some(after)) = (base.value, new.value)
            && (base.source, base.scope, &base.unit) == (new.source, new.scope, &new.unit)
            && (alike_models || new.status != hwtally::Status::Modelled)
        {
            let difference = Difference::between(before, after);
            let share = |offset: f64| percent(difference.as_f64() + offset, before.as_f64().abs());
            change.difference = Some(difference);
            change.percent = share(0.0);
            change.breakdown = Breakdown::between(parts::of(base), parts::of(new));
            let of_runs = noise::margin(Runs::of(base), Runs::of(new));
            let of_samples = noise::sampling([base.sampling, new.sampling]).map(|own| own.error);
            change.margin = of_runs.into_iter().chain(of_samples).reduce(f64::max);
            change.interval = change.margin.and_then(|m| Some([share(-m)?, share(m)?]));
        }
        change
    }

    /// The new record, or else the base's.
    pub fn record(&self) -> &'a Record {
        self.new.or(self.base).expect("a pair has a side")
    }

    /// What `--limit` calls it.
    pub fn subject(&self) -> String {
        match self.region.is_empty() {
            true => self.name.to_owned(),
            false => format!("{}@{}", self.name, self.region.join("/")),
        }
    }

    /// The subject, told apart from the same event in other places.
    pub fn title(&self) -> String {
        match self.record().place() {
            Some(place) => format!("{} in {place}", self.subject()),
            None => self.subject(),
        }
    }

    /// Whether the change is past a limit of `percent`, and by more than noise.
    pub fn verdict(&self, percent: f64) -> Verdict {
        let Some((difference, base)) = self.difference.zip(self.base.and_then(|base| base.value))
        else {
            return Verdict::CannotJudge;
        };
        // A decimal percentage is rounded in binary, and a change of exactly the limit must pass.
        let allowed = (base.as_f64() * percent / 100.0).abs() * (1.0 + 1e-12);
        let excess = difference.as_f64() * percent.signum() - allowed;
        match self.margin.unwrap_or(0.0) {
            margin if excess > margin => Verdict::Exceeded,
            _ if excess > 0.0 => Verdict::Inconclusive,
            _ => Verdict::Passed,
        }
    }
}

/// Every value of either report: events, metrics, then each region before its children.
pub fn all<'a>(base: &'a Report, new: &'a Report) -> Vec<Change<'a>> {
    let alike = have_alike_models(base, new);
    let mut changes: Vec<_> = among("event", &base.events, &new.events, alike).collect();
    changes.extend(among("metric", &base.metrics, &new.metrics, alike));
    add_regions(&mut changes, &[], [&base.regions, &new.regions], alike);
    changes
}

/// A report with no model has no value that another geometry would spoil.
pub fn have_alike_models(base: &Report, new: &Report) -> bool {
    base.model.as_ref().zip(new.model.as_ref()).is_none_or(|(base, new)| base == new)
}

fn among<'a>(
    kind: &'static str,
    base: &'a [Record],
    new: &'a [Record],
    alike_models: bool,
) -> impl Iterator<Item = Change<'a>> {
    let pairs = paired([base, new], |record| (&record.name, &record.cgroup, &record.cpus));
    pairs.into_iter().map(move |pair| Change::new(kind, pair, alike_models))
}

fn add_regions<'a>(
    changes: &mut Vec<Change<'a>>,
    parent: &[&'a str],
    regions: [&'a [Region]; 2],
    alike_models: bool,
) {
    for pair in paired(regions, |region| &region.name) {
        let name = pair.iter().flatten().map(|region| region.name.as_str()).take(1);
        let path: Vec<_> = parent.iter().copied().chain(name).collect();
        let calls = Some(pair.map(|region| region.map_or(0, |region| region.calls)));
        let [base, new] = pair.map(|region| region.map_or(&[][..], |region| &region.events));
        let own = among("region", base, new, alike_models);
        changes.extend(own.map(|change| Change { region: path.clone(), calls, ..change }));
        let children = pair.map(|region| region.map_or(&[][..], |region| &region.children));
        add_regions(changes, &path, children, alike_models);
    }
}

/// The items of both sides by their keys, in order of first appearance. Of a repeated key, the
/// first item counts.
fn paired<'a, T, K: Hash + Eq>(
    sides: [&'a [T]; 2],
    key: impl Fn(&'a T) -> K,
) -> Vec<[Option<&'a T>; 2]> {
    let (mut pairs, mut places) = (Vec::new(), HashMap::new());
    for (side, items) in sides.into_iter().enumerate() {
        for item in items {
            let place = *places.entry(key(item)).or_insert_with(|| {
                pairs.push([None; 2]);
                pairs.len() - 1
            });
            pairs[place][side].get_or_insert(item);
        }
    }
    pairs
}
