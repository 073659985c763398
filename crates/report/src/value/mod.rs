//! Results: values that each say how they were obtained.

mod derived;
pub mod modifiers;
mod pedigree;
mod ratios;
mod reason;
mod record;
mod sampling;
mod spread;

use std::{ops, slice};

pub use derived::evaluate;
pub use pedigree::{Cause, Caveat, Scope, Source, Status};
pub use ratios::ratios;
pub use reason::{Reason, reason};
pub use record::{Number, Record};
pub use sampling::Sampling;
pub use spread::{Spread, sample_variance};

/// What a counter found in one interval, in the order it was asked for.
///
/// It prints as a table, and is indexed by the names as they were written.
///
/// ```
/// # use hwtally_report::{Record, Scope, Source, Tally};
/// # let tally = Tally::new([Record::blank("wall-time", Source::Clock, Scope::All).exact(90)]);
/// for value in &tally {
///     match value.reason() {
///         None => println!("{}: {:?}, {}", value.name(), value.count(), value.status()),
///         Some(reason) => println!("{}: {reason}", value.name()),
///     }
/// }
/// assert!(tally["wall-time"].count().is_some());
/// assert!(tally.get("branches").is_none());
/// ```
#[derive(Clone, Debug)]
pub struct Tally {
    values: Vec<Value>,
    pub(crate) is_of_calling_thread: bool,
}

impl Tally {
    /// A tally of these values.
    pub fn new(records: impl IntoIterator<Item = Record>) -> Self {
        Self { values: records.into_iter().map(Value).collect(), is_of_calling_thread: false }
    }

    /// Has it say, when it is printed, that other threads are left out.
    ///
    /// ```
    /// # use hwtally_report::{Record, Scope, Source, Tally};
    /// let tally = Tally::new([Record::blank("page-faults", Source::Kernel, Scope::All).exact(3)]);
    /// assert!(tally.of_calling_thread(true).to_string().ends_with("calling thread only"));
    /// ```
    #[must_use]
    pub fn of_calling_thread(self, is_of_calling_thread: bool) -> Self {
        Self { is_of_calling_thread, ..self }
    }

    /// Takes it apart.
    pub fn into_records(self) -> Vec<Record> {
        self.values.into_iter().map(|value| value.0).collect()
    }

    /// The first value that was asked for by this name.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.iter().find(|value| value.name() == name)
    }

    /// Every value, in the order it was asked for.
    pub fn iter(&self) -> slice::Iter<'_, Value> {
        self.values.iter()
    }
}

impl ops::Index<&str> for Tally {
    type Output = Value;

    /// # Panics
    /// If no value has this name. [`Tally::get`] does not.
    fn index(&self, name: &str) -> &Value {
        self.get(name).unwrap_or_else(|| {
            let names: Vec<_> = self.iter().map(Value::name).collect();
            panic!("this tally has no value named {name:?}, only {names:?}")
        })
    }
}

impl<'a> IntoIterator for &'a Tally {
    type Item = &'a Value;
    type IntoIter = slice::Iter<'a, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// One number and its pedigree, or the reason why there is no number.
///
/// ```
/// # use hwtally_report::{Record, Scope, Source, Status, Tally};
/// # let tally = Tally::new([Record::blank("page-faults", Source::Kernel, Scope::All).exact(3)]);
/// let faults = &tally["page-faults"];
/// assert_eq!((faults.count(), faults.status()), (Some(3), Status::Exact));
/// ```
#[derive(Clone, Debug)]
pub struct Value(Record);

impl Value {
    /// The value that `record` describes.
    pub fn new(record: Record) -> Self {
        Self(record)
    }

    /// All that is known about it, as it is saved.
    pub fn record(&self) -> &Record {
        &self.0
    }

    /// The name as it was asked for, or as a `name=` term gave it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The number of events, or of nanoseconds for a time.
    ///
    /// `None` if the value is missing, or is a measure such as joules: see [`Value::as_f64`].
    pub fn count(&self) -> Option<u64> {
        self.0.value?.count()
    }

    /// The value in its [unit](Value::unit), whether a count or not. `None` if it is missing.
    pub fn as_f64(&self) -> Option<f64> {
        self.0.value.map(Number::as_f64)
    }

    /// `ns` for times, the PMU's own unit where it names one, and `None` for plain counts.
    pub fn unit(&self) -> Option<&str> {
        self.0.unit.as_deref()
    }

    /// How the number was obtained.
    pub fn status(&self) -> Status {
        self.0.status
    }

    /// What counted it, or would have.
    pub fn source(&self) -> Source {
        self.0.source
    }

    /// The privilege levels that it covers.
    pub fn scope(&self) -> Scope {
        self.0.scope
    }

    /// What else is known to be off.
    pub fn caveats(&self) -> &[Caveat] {
        &self.0.caveats
    }

    /// The fraction of the interval that was counted, if it was not the whole.
    pub fn coverage(&self) -> Option<f64> {
        self.0.coverage
    }

    /// The count from which a [scaled](Status::Scaled) value was extrapolated.
    pub fn raw(&self) -> Option<u64> {
        self.0.raw
    }

    /// Why the value is missing, if it is.
    pub fn reason(&self) -> Option<&Reason> {
        self.0.reason.as_ref()
    }
}

/// Reads a list into a vector of just its length. One that grows starts with room for four, and a
/// report has very many of one large record.
#[cfg(feature = "saved")]
pub(crate) fn without_spare_room<'de, D: serde::Deserializer<'de>>(
    from: D,
) -> Result<Vec<Record>, D::Error> {
    Ok(<Box<[Record]> as serde::Deserialize>::deserialize(from)?.into())
}
