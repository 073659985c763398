//! Makes [Criterion](::criterion) benchmarks count an event in place of time.
//!
//! ```no_run
//! use criterion::{Criterion, criterion_group, criterion_main};
//! use hwtally::criterion::Count;
//! use std::hint::black_box;
//!
//! fn sum(criterion: &mut Criterion<Count>) {
//!     let data = vec![1_u64; 1000];
//!     criterion.bench_function("sum", |b| b.iter(|| black_box(&data).iter().sum::<u64>()));
//! }
//!
//! criterion_group! {
//!     name = benches;
//!     config = Criterion::default()
//!         .with_measurement(Count::new("instructions").unwrap())
//!         .without_plots();
//!     targets = sum
//! }
//! criterion_main!(benches);
//! ```
//!
//! Under `hwtally suite -o FOLDER -- cargo bench` the same benchmarks are counted once each, with
//! the events of the suite, and saved for `hwtally compare`.

mod driver;
mod samples;

use std::cell::RefCell;

use ::criterion::Throughput;
use ::criterion::measurement::{Measurement, ValueFormatter};
use hwtally_engine::thread::pause;

use crate::error::{Error, ErrorKind, error};
use crate::{Cause, Counter, Reading, Status, Target, Value};
use samples::Samples;

/// A [`Measurement`] of one event, on all threads of the benchmark's process.
///
/// # Panics
/// Criterion has no place for a missing value, so a sample that could not be counted panics, with
/// the reason.
#[derive(Debug)]
pub struct Count {
    counting: RefCell<Counting>,
    units: Units,
}

#[derive(Debug)]
enum Counting {
    ForCriterion(Box<(Counter, Reading)>),
    ForSuite(Box<Samples>),
}

impl Count {
    /// Counts `event` on every thread of this process, with the PMU or else the counting engine.
    ///
    /// # Errors
    /// As for [`Count::with_counter`] and [`Builder::build`](crate::Builder::build).
    pub fn new(event: &str) -> Result<Self, Error> {
        let own = || Self::alone(Counter::builder().target(Target::ThisProcess).build([event])?);
        Self::of_suite().map_or_else(own, Ok)
    }

    /// Uses a counter with other settings, such as a fixed source or the calling thread alone.
    ///
    /// # Errors
    /// If it has not exactly one event, or that cannot be counted here.
    pub fn with_counter(counter: Counter) -> Result<Self, Error> {
        Self::of_suite().map_or_else(|| Self::alone(counter), Ok)
    }

    fn of_suite() -> Option<Self> {
        let counting = RefCell::new(Counting::ForSuite(Box::new(Samples::of_suite()?)));
        Some(Self {
            counting,
            units: Units { plain: "", per_bit: "", per_byte: "", per_element: "" },
        })
    }

    /// `None` unless it counts for a suite.
    fn with_samples<T>(&self, work: impl FnOnce(&mut Samples) -> T) -> Option<T> {
        match &mut *self.counting.borrow_mut() {
            Counting::ForSuite(samples) => Some(work(samples)),
            Counting::ForCriterion(_) => None,
        }
    }

    fn alone(mut counter: Counter) -> Result<Self, Error> {
        let ((), tally) = counter.measure(|| ())?;
        let refusal = |message: String| error(ErrorKind::InvalidEvent, message);
        let [value] = tally.iter().as_slice() else {
            let message = format!("Criterion takes one event, not {}", tally.iter().len());
            return Err(refusal(message).help("make a group of benchmarks for each event"));
        };
        // An empty interval may be too short for a turn on the PMU.
        if let Some(reason) = value.reason().filter(|reason| reason.cause() != Cause::NotCounted) {
            return Err(refusal(format!("{} cannot be counted: {reason}", value.name())));
        }
        let (units, reading) = (Units::of(value), counter.reading());
        Ok(Self {
            counting: RefCell::new(Counting::ForCriterion(Box::new((counter, reading)))),
            units,
        })
    }
}

impl Measurement for Count {
    type Intermediate = ();
    type Value = f64;

    #[inline]
    fn start(&self) {
        let _paused = pause();
        match &mut *self.counting.borrow_mut() {
            Counting::ForCriterion(own) => own.0.begin().expect("Criterion ends each sample"),
            Counting::ForSuite(samples) => samples.start(),
        }
    }

    #[inline]
    fn end(&self, (): ()) -> f64 {
        let _paused = pause();
        match &mut *self.counting.borrow_mut() {
            Counting::ForCriterion(own) => {
                let (counter, reading) = &mut **own;
                counter.end_into(reading).expect("Criterion starts each sample");
                reading
                    .as_f64(0)
                    .unwrap_or_else(|| panic!("a sample is missing\n{}", reading.tally()))
            }
            Counting::ForSuite(samples) => {
                samples.end();
                0.0
            }
        }
    }

    fn add(&self, first: &f64, second: &f64) -> f64 {
        self.with_samples(|samples| samples.set_adding(true));
        first + second
    }

    fn zero(&self) -> f64 {
        self.with_samples(|samples| samples.set_adding(false));
        0.0
    }

    fn to_f64(&self, value: &f64) -> f64 {
        // A value that does not grow with the iterations never lets the quick mode end by itself.
        self.with_samples(Samples::end_sample).map_or(*value, |()| 1.0)
    }

    fn formatter(&self) -> &dyn ValueFormatter {
        &self.units
    }
}

/// Criterion wants its units for the life of the program.
#[derive(Debug)]
struct Units {
    plain: &'static str,
    per_bit: &'static str,
    per_byte: &'static str,
    per_element: &'static str,
}

impl Units {
    fn of(value: &Value) -> Self {
        let name = value.unit().unwrap_or(value.name());
        let modelled = (value.status() == Status::Modelled).then(|| value.status().to_string());
        let labels = modelled.into_iter().chain(value.caveats().iter().map(ToString::to_string));
        let mark: String = labels.map(|label| format!(" ({label})")).collect();
        let unit = |per: &str| &*format!("{name}{per}{mark}").leak();
        Self {
            plain: unit(""),
            per_bit: unit("/bit"),
            per_byte: unit("/byte"),
            per_element: unit("/element"),
        }
    }
}

impl ValueFormatter for Units {
    fn scale_values(&self, _typical: f64, _values: &mut [f64]) -> &'static str {
        self.plain
    }

    fn scale_throughputs(
        &self,
        _: f64,
        throughput: &Throughput,
        values: &mut [f64],
    ) -> &'static str {
        let (amount, unit) = match *throughput {
            Throughput::Bits(bits) => (bits, self.per_bit),
            Throughput::Bytes(bytes) | Throughput::BytesDecimal(bytes) => (bytes, self.per_byte),
            Throughput::Elements(elements) | Throughput::ElementsAndBytes { elements, .. } => {
                (elements, self.per_element)
            }
        };
        values.iter_mut().for_each(|value| *value /= amount as f64);
        unit
    }

    fn scale_for_machines(&self, _values: &mut [f64]) -> &'static str {
        self.plain
    }
}
