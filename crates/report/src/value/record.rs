//! The plain data behind a `Value`, which is also its saved form.

use std::fmt;

use super::{Caveat, Reason, Sampling, Scope, Source, Spread, Status};

/// A count stays an integer, since a float holds only 53 bits of one.
///
/// ```
/// use hwtally_report::Number;
///
/// assert_eq!(Number::Count(u64::MAX).count(), Some(u64::MAX));
/// assert_eq!((Number::Real(1.5).count(), Number::Real(1.5).as_f64()), (None, 1.5));
/// ```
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
    #[inline]
    pub fn count(self) -> Option<u64> {
        match self {
            Self::Count(count) => Some(count),
            Self::Real(_) => None,
        }
    }

    /// The nearest float.
    #[inline]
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
///
/// ```
/// use hwtally_report::{Cause, Record, Scope, Source, Status, reason};
///
/// let cycles = Record::blank("cycles", Source::Hardware, Scope::User);
/// assert_eq!(cycles.clone().exact(1200).status, Status::Exact);
/// let missing = cycles.missing(reason(Cause::NoPmu, "there is no PMU", "use another machine"));
/// assert_eq!((missing.value, missing.status), (None, Status::Missing));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "saved", derive(serde::Serialize, serde::Deserialize))]
pub struct Record {
    /// The name as it was asked for.
    pub name: String,
    /// `None` if, and only if, the status is [missing](Status::Missing).
    pub value: Option<Number>,
    /// How the number was obtained.
    pub status: Status,
    /// What counted it, or would have.
    #[cfg_attr(feature = "saved", serde(default = "Source::unstated"))]
    pub source: Source,
    /// The privilege levels that it covers.
    #[cfg_attr(feature = "saved", serde(default = "Scope::unstated"))]
    pub scope: Scope,
    /// What else is known to be off.
    #[cfg_attr(feature = "saved", serde(default))]
    pub caveats: Vec<Caveat>,
    /// `ns` for times, the PMU's own unit where it names one, and `None` for plain counts.
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub unit: Option<String>,
    /// The fraction of the interval that was counted, if it was not the whole.
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub coverage: Option<f64>,
    /// The count from which a scaled value was extrapolated.
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub raw: Option<u64>,
    /// For a sampled value, its number of samples and its error.
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub sampling: Option<Sampling>,
    /// The nanoseconds for which its counter ran.
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub running: Option<u64>,
    /// The cgroup in which it was counted.
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub cgroup: Option<String>,
    /// The CPUs on which it was counted, such as `S0-D0-C1`, if they are not the report's target.
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub cpus: Option<String>,
    /// For a mean of several runs, their sample standard deviation.
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub stddev: Option<f64>,
    /// For a mean, the value of each run.
    #[cfg_attr(feature = "saved", serde(default, skip_serializing_if = "Vec::is_empty"))]
    pub samples: Vec<Option<Number>>,
    /// For a region, how it varies among the calls.
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub per_call: Option<Spread>,
    /// For a sum of processes, how it varies among them.
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub per_process: Option<Spread>,
    /// For a sum of processes, the one with the greatest value.
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub greatest_in: Option<String>,
    /// For a derived value, how it is computed.
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "Option::is_none"))]
    pub formula: Option<String>,
    /// The values that `formula` names, in order of first appearance.
    #[cfg_attr(feature = "saved", serde(default, skip_serializing_if = "Vec::is_empty"))]
    pub inputs: Vec<Record>,
    /// Whether it is a metric, which is not added up but computed afresh from sums.
    #[cfg_attr(feature = "saved", serde(rename = "metric", default))]
    #[cfg_attr(feature = "saved", serde(skip_serializing_if = "std::ops::Not::not"))]
    pub is_metric: bool,
    /// Why it is missing, if it is.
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
            sampling: None,
            running: None,
            cgroup: None,
            cpus: None,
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
        let Self { unit, cgroup, cpus, formula, inputs, is_metric, .. } = self;
        Self { unit, cgroup, cpus, formula, inputs, is_metric, reason: Some(reason), ..blank }
    }

    /// This record, marked [perturbed](Caveat::Perturbed) if it has a number and the engine ran.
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

    /// Its cgroup and CPUs, which tell it from other values of its name.
    pub fn place(&self) -> Option<String> {
        match (&self.cgroup, &self.cpus) {
            (Some(cgroup), Some(cpus)) => Some(format!("{cgroup} on {cpus}")),
            (cgroup, cpus) => cgroup.as_ref().or(cpus.as_ref()).cloned(),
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
