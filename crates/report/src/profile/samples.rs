//! What a profile has if it was sampled: beside each count, the number of samples that it rests on.
//!
//! A sample's count is its period. What could not be placed has a marker for a stack, so that it is
//! seen and takes its share.

use serde::{Deserialize, Serialize};

use super::{Builder, Cost, Profile, StackId, ThreadId};
use crate::value::Status;

/// The name of the outermost frame of a stack whose further callers could not be found.
pub const CUT: &str = "[cut]";
/// The name of the frame that stands for samples which the kernel had no room for.
pub const LOST: &str = "[lost]";
/// The name of the frame that stands for what happened while the kernel had stopped sampling.
pub const THROTTLED: &str = "[throttled]";
/// The object of the kernel's functions.
pub const KERNEL: &str = "[kernel]";

/// If cut stacks have so much of an event, inclusive counts are marked as short.
const NOTABLY_CUT: f64 = 0.01;

/// The samples of one event.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Samples {
    /// The period in which the average occurrence fell.
    pub period: f64,
    /// For each row, how many it has.
    pub samples: Vec<u64>,
}

impl Builder {
    /// Says that the one at `event` of [`Builder::events`] is sampled, about once in each `period`.
    ///
    /// ```
    /// use hwtally_report::profile::{Builder, Thread};
    /// use hwtally_report::{Record, Scope, Source, Status};
    ///
    /// let mut builder = Builder::new(&[Record::blank("cycles", Source::Hardware, Scope::All).exact(0)]);
    /// builder.set_period(0, 1000.0);
    /// let (thread, main) = (builder.thread(Thread::default()), builder.frame("main", "app", None, false));
    /// let main = builder.stack(None, main);
    /// builder.add_samples(thread, main, 0, 400_000, 400);
    /// let profile = builder.finish();
    ///
    /// let cycles = profile.measures()[0].record(&profile.total());
    /// let sampling = cycles.sampling.expect("it was sampled");
    /// assert_eq!((cycles.status, sampling.samples), (Status::Sampled, 400));
    /// assert!((39_000.0..42_000.0).contains(&sampling.error));
    /// ```
    pub fn set_period(&mut self, event: usize, period: f64) {
        let event = &mut self.profile.events[event];
        event.status = event.status.max(Status::Sampled);
        let none = || Samples { period, samples: vec![0; event.counts.len()] };
        let sampling = event.sampling.get_or_insert_with(none);
        sampling.period = sampling.period.max(period);
    }

    /// Adds so many `samples` of an `event` that has a [period](Builder::set_period). Together they
    /// stand for `count`.
    pub fn add_samples(
        &mut self,
        thread: ThreadId,
        stack: StackId,
        event: usize,
        count: u64,
        samples: u64,
    ) {
        let only = |number| [vec![0; event], vec![number]].concat();
        let cost = Cost { counts: only(count), samples: only(samples), ..Cost::default() };
        self.add_cost(thread, stack, &cost);
    }
}

impl Profile {
    /// Whether any event was sampled.
    pub fn is_sampled(&self) -> bool {
        self.events.iter().any(|event| event.sampling.is_some())
    }

    /// Whether calls were counted. Samples do not see them.
    pub fn has_calls(&self) -> bool {
        self.call_stacks && !self.is_sampled()
    }

    /// The counts of the stacks that have the marker of this name, such as [`CUT`].
    pub fn under_marker(&self, name: &str) -> Cost {
        let is_it = |function| self.is_marker(function) && self.name(function) == name;
        let (has_it, mut sum) = (self.passing_through(is_it), Cost::default());
        let rows = self.rows().filter(|row| has_it[row.stack.index()]);
        rows.for_each(|row| self.add_to(&mut sum, row));
        sum
    }

    /// Whether so many stacks are [cut](CUT) that any inclusive count may be notably short.
    pub fn is_notably_cut(&self) -> bool {
        self.is_sampled() && {
            let (cut, total) = (self.under_marker(CUT), self.total());
            let is_notable =
                |event| cut.count(event) as f64 > NOTABLY_CUT * total.count(event) as f64;
            (0..self.events.len()).any(is_notable)
        }
    }
}
