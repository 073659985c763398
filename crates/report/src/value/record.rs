//! The plain data behind a `Value`, which is also its saved form.

use std::fmt;

use super::{Caveat, Reason, Scope, Source, Spread, Status};

/// A count stays an integer, since a float holds only 53 bits of one.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "saved", derive(serde::Serialize), serde(untagged))]
pub enum Number {
    /// Events or nanoseconds.
    Count(u64),
    /// A mean, a ratio or a measure. Always finite.
    Real(f64),
}

impl Number {
    /// The number, if it is a count.
    pub fn count(self) -> Option<u64> {
        match self {
            Self::Count(count) => Some(count),
            Self::Real(_) => None,
        }
    }

    /// The nearest float.
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Count(count) => count as f64,
            Self::Real(real) => real,
        }
    }
}

#[cfg(feature = "saved")]
impl<'de> serde::Deserialize<'de> for Number {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let number = serde_json::Number::deserialize(from)?;
        let number = number.as_u64().map(Self::Count).or(number.as_f64().map(Self::Real));
        number.ok_or_else(|| serde::de::Error::custom("the number is too large"))
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => count.fmt(f),
            Self::Real(real) => real.fmt(f),
        }
    }
}

/// Everything known about one value. `docs/reference/formats.md` describes each field.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "saved", derive(serde::Serialize, serde::Deserialize))]
#[allow(missing_docs)]
pub struct Record {
    pub name: String,
    pub value: Option<Number>,
    pub status: Status,
    #[cfg_attr(feature = "saved", serde(default = "Source::unstated"))]
    pub source: Source,
    #[cfg_attr(feature = "saved", serde(default = "Scope::unstated"))]
    pub scope: Scope,
    #[cfg_attr(feature = "saved", serde(default))]
    pub caveats: Vec<Caveat>,
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub unit: Option<String>,
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub coverage: Option<f64>,
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub raw: Option<u64>,
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub running: Option<u64>,
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub cgroup: Option<String>,
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub stddev: Option<f64>,
    #[cfg_attr(feature = "saved", serde(default, skip_serializing_if = "Vec::is_empty"))]
    pub samples: Vec<Option<Number>>,
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub per_call: Option<Spread>,
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub per_process: Option<Spread>,
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub greatest_in: Option<String>,
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub formula: Option<String>,
    #[cfg_attr(feature = "saved", serde(default, skip_serializing_if = "Vec::is_empty"))]
    pub inputs: Vec<Record>,
    #[cfg_attr(feature = "saved", serde(rename = "metric", default))]
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "std::ops::Not::not"))]
    pub is_metric: bool,
    #[cfg_attr(feature = "saved", serde(flatten))]
    pub reason: Option<Reason>,
}

impl Record {
    /// A record that still needs [`Record::exact`] or [`Record::missing`].
    pub fn blank(name: impl Into<String>, source: Source, scope: Scope) -> Self {
        Self {
            name: name.into(),
            value: None,
            status: Status::Missing,
            source,
            scope,
            caveats: Vec::new(),
            unit: None,
            coverage: None,
            raw: None,
            running: None,
            cgroup: None,
            stddev: None,
            samples: Vec::new(),
            per_call: None,
            per_process: None,
            greatest_in: None,
            formula: None,
            inputs: Vec::new(),
            is_metric: false,
            reason: None,
        }
    }

    /// This record with a count that covers the whole interval.
    pub fn exact(self, count: u64) -> Self {
        Self { value: Some(Number::Count(count)), status: Status::Exact, reason: None, ..self }
    }

    /// This record with a reason in place of its number and all that describes the number.
    pub fn missing(self, reason: Reason) -> Self {
        let blank = Self::blank(self.name, self.source, self.scope);
        let Self { unit, cgroup, formula, inputs, is_metric, .. } = self;
        Self { unit, cgroup, formula, inputs, is_metric, reason: Some(reason), ..blank }
    }

    /// This record, saying that its number includes the engine's work if it has one that does.
    pub fn perturbed_if(mut self, met_engine: bool) -> Self {
        if met_engine && self.value.is_some() {
            self.caveat(Caveat::Perturbed);
        }
        self
    }

    /// Adds a caveat, once.
    pub fn caveat(&mut self, caveat: Caveat) {
        if !self.caveats.contains(&caveat) {
            self.caveats.push(caveat);
        }
    }

    /// Whether the value is in nanoseconds.
    pub fn is_time(&self) -> bool {
        self.unit.as_deref() == Some("ns")
    }

    /// Whether the value is the processor time of the target, as the scheduler counts it.
    pub fn is_cpu_time(&self) -> bool {
        self.is_time() && self.source == Source::Kernel && self.formula.is_none()
    }
}
