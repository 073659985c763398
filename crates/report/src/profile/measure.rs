//! A profile's events and metrics: their pedigree, kept once, and their value for any sum.

use hwtally_pmu::formula::Formula;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::samples::Samples;
use super::{Cost, Profile};
use crate::value::{Caveat, Number, Reason, Record, Sampling, Scope, Source, Status, evaluate};

/// Something that was counted, with its count in each row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Event {
    pub name: String,
    pub status: Status,
    pub source: Source,
    pub scope: Scope,
    pub caveats: Vec<Caveat>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    pub counts: Vec<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampling: Option<Samples>,
}

impl Event {
    /// The same pedigree, with so many counts of 0.
    pub fn with_rows(&self, rows: usize) -> Self {
        let (name, caveats, unit) = (self.name.clone(), self.caveats.clone(), self.unit.clone());
        let sampling = self.sampling.as_ref().map(|own| Samples { samples: vec![0; rows], ..*own });
        Self { name, caveats, unit, counts: vec![0; rows], sampling, ..*self }
    }

    pub fn caveat(&mut self, caveat: Caveat) {
        if !self.caveats.contains(&caveat) {
            self.caveats.push(caveat);
        }
    }
}

/// What is wrong with an event's count in some rows, and so in every sum that has one of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Flaw {
    pub event: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caveat: Option<Caveat>,
    /// Why there is no count. Beside a caveat, a sum is missing only if its other rows have nothing.
    #[serde(flatten)]
    pub reason: Option<Reason>,
}

/// What the user asked for: one of the events, or a formula.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Value {
    Event(usize),
    Derived(Derived),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Derived {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    pub metric: bool,
    pub formula: String,
    pub inputs: Vec<Value>,
}

impl Value {
    pub fn name<'a>(&'a self, profile: &'a Profile) -> &'a str {
        match self {
            &Self::Event(event) => &profile.events[event].name,
            Self::Derived(derived) => &derived.name,
        }
    }

    /// The same in a profile where the events have these numbers.
    pub fn renumbered(&self, events: &[usize]) -> Self {
        match self {
            &Self::Event(event) => Self::Event(events[event]),
            Self::Derived(derived) => {
                let inputs = derived.inputs.iter().map(|input| input.renumbered(events)).collect();
                Self::Derived(Derived { inputs, ..derived.clone() })
            }
        }
    }
}

/// One of a profile's events or metrics, ready to read its value from any [`Cost`].
#[derive(Clone, Debug)]
pub struct Measure<'a> {
    profile: &'a Profile,
    recipe: Recipe<'a>,
}

#[derive(Clone, Debug)]
enum Recipe<'a> {
    Event(usize),
    Derived(&'a Derived, Formula, Vec<Measure<'a>>),
}

impl Profile {
    /// The events and metrics, in the order they were asked for.
    pub fn measures(&self) -> Vec<Measure<'_>> {
        self.values.iter().filter_map(|value| Measure::new(self, value)).collect()
    }

    /// Those whose parts add up: the events that were asked for, and then the inputs of formulas.
    pub fn additive_measures(&self) -> Vec<Measure<'_>> {
        let input = |event| Measure { profile: self, recipe: Recipe::Event(event) };
        let all = self.measures().into_iter().chain((0..self.events.len()).map(input));
        let mut seen = FxHashSet::default();
        all.filter(|measure| !measure.is_metric() && seen.insert(measure.name())).collect()
    }

    /// The first event or metric of this name.
    pub fn measure(&self, name: &str) -> Option<Measure<'_>> {
        self.measures().into_iter().find(|measure| measure.name() == name)
    }
}

impl<'a> Measure<'a> {
    /// `None` if `value` makes no sense in `profile`.
    pub(super) fn new(profile: &'a Profile, value: &'a Value) -> Option<Self> {
        let recipe = match value {
            &Value::Event(event) => profile.events.get(event).map(|_| Recipe::Event(event))?,
            Value::Derived(derived) => {
                let inputs = derived.inputs.iter().map(|input| Self::new(profile, input));
                let inputs: Vec<_> = inputs.collect::<Option<_>>()?;
                let formula = Formula::parse(&derived.formula).ok()?;
                let fits = !inputs.is_empty() && formula.inputs().len() == inputs.len();
                fits.then_some(Recipe::Derived(derived, formula, inputs))?
            }
        };
        Some(Self { profile, recipe })
    }

    /// The name as it was asked for.
    pub fn name(&self) -> &'a str {
        match self.recipe {
            Recipe::Event(event) => &self.profile.events[event].name,
            Recipe::Derived(derived, ..) => &derived.name,
        }
    }

    /// Whether it is a metric, whose parts do not add up to its total.
    pub fn is_metric(&self) -> bool {
        matches!(self.recipe, Recipe::Derived(Derived { metric: true, .. }, ..))
    }

    /// Whether its values are in nanoseconds.
    pub fn is_time(&self) -> bool {
        let unit = match self.recipe {
            Recipe::Event(event) => &self.profile.events[event].unit,
            Recipe::Derived(derived, ..) => &derived.unit,
        };
        unit.as_deref() == Some("ns")
    }

    /// Its number for `cost`, unless that is missing. Allocates nothing.
    pub fn value(&self, cost: &Cost) -> Option<Number> {
        match &self.recipe {
            &Recipe::Event(event) => self.why_missing(event, cost).is_none().then(|| {
                let (sum, runs) = (cost.count(event), u64::from(self.profile.runs));
                match sum % runs {
                    0 => Number::Count(sum / runs),
                    _ => Number::Real(sum as f64 / runs as f64),
                }
            }),
            Recipe::Derived(_, formula, inputs) => {
                let input = |index: usize| Some((inputs[index].value(cost)?, Status::Exact));
                evaluate(formula, input).map(|(number, _)| number)
            }
        }
    }

    /// How much of the whole `cost` stands for, to rank it by. A ratio is as high in a trifle as
    /// in a hot loop, so a metric goes by its first input.
    pub fn weight(&self, cost: &Cost) -> f64 {
        match &self.recipe {
            &Recipe::Event(event) => cost.count(event) as f64 / f64::from(self.profile.runs),
            Recipe::Derived(_, _, inputs) if self.is_metric() => inputs[0].weight(cost),
            Recipe::Derived(..) => self.value(cost).map_or(0.0, Number::as_f64),
        }
    }

    /// The samples behind its value for `cost`, and that value's error, if it is sampled.
    pub fn sampling(&self, cost: &Cost) -> Option<Sampling> {
        let &Recipe::Event(event) = &self.recipe else {
            return self.profile.is_sampled().then(|| self.record(cost).sampling)?;
        };
        let period = self.profile.events[event].sampling.as_ref()?.period;
        let samples = cost.samples.get(event).copied().unwrap_or(0);
        let of_sum = Sampling::of(cost.count(event) as f64, samples, period);
        Some(of_sum.per_run(self.profile.runs.into()))
    }

    /// Its value for `cost` with the pedigree, or the reason why it has none.
    pub fn record(&self, cost: &Cost) -> Record {
        match &self.recipe {
            &Recipe::Event(event) => self.record_of_event(event, cost),
            Recipe::Derived(derived, formula, inputs) => {
                let mut record = Record {
                    unit: derived.unit.clone(),
                    formula: Some(derived.formula.clone()),
                    inputs: inputs.iter().map(|input| input.record(cost)).collect(),
                    is_metric: derived.metric,
                    ..Record::blank(&derived.name, Source::Mixed, Scope::Mixed)
                };
                record.compute(formula);
                record
            }
        }
    }

    fn record_of_event(&self, event: usize, cost: &Cost) -> Record {
        let Event { name, status, source, scope, caveats, unit, .. } = &self.profile.events[event];
        let blank = Record { unit: unit.clone(), ..Record::blank(name, *source, *scope) };
        if let Some(why) = self.why_missing(event, cost) {
            return blank.missing(why.clone());
        }
        let mut record =
            Record { value: self.value(cost), status: *status, caveats: caveats.clone(), ..blank };
        record.sampling = self.sampling(cost);
        let of_rows = self.flaws(event, cost).filter_map(|flaw| flaw.caveat);
        for caveat in of_rows.chain(cost.may_be_short.then_some(Caveat::Partial)) {
            record.caveat(caveat);
        }
        record
    }

    fn flaws(&self, event: usize, cost: &Cost) -> impl Iterator<Item = &'a Flaw> + use<'a> {
        let (all, bits) = (self.profile.flaws.iter().enumerate(), cost.flaws);
        all.filter(move |(bit, flaw)| bits >> bit & 1 == 1 && flaw.event == event)
            .map(|(_, flaw)| flaw)
    }

    fn why_missing(&self, event: usize, cost: &Cost) -> Option<&'a Reason> {
        let spoils = |flaw: &&Flaw| flaw.caveat.is_none() || cost.count(event) == 0;
        self.flaws(event, cost).filter(spoils).find_map(|flaw| flaw.reason.as_ref())
    }
}
