//! The counter of one subject, and totals that only grow.
//!
//! A multiplexed count scaled over all the time since the start would smear changes in its rate,
//! and could fall. So each window of time is scaled on its own, and the windows are added up.

use std::time::{Duration, Instant};

use hwtally::{Cause, Counter, Error, Reading};
use hwtally_report::{Number, Record};

use super::subject::Subject;

/// In a shorter window an event may get no turn on the PMU.
const SHORTEST_WINDOW: Duration = Duration::from_secs(1);

pub struct Watch {
    pub subject: Subject,
    pub labels: Vec<(&'static str, String)>,
    counter: Counter,
    /// The window is the time from `start` to `latest`.
    start: Reading,
    latest: Reading,
    /// The next start, with the time at which it was read.
    next: (Reading, Instant),
    totals: Vec<Total>,
}

#[derive(Clone, Copy)]
struct Total {
    before_window: Number,
    highest: Number,
}

impl Watch {
    pub fn begin(subject: Subject, mut counter: Counter) -> Result<Self, Error> {
        let mut start = counter.reading();
        counter.begin()?;
        counter.read_into(&mut start)?;
        let zero = Total { before_window: Number::Count(0), highest: Number::Count(0) };
        Ok(Self {
            labels: subject.labels(),
            subject,
            counter,
            totals: vec![zero; start.tally().iter().len()],
            latest: start.clone(),
            next: (start.clone(), Instant::now()),
            start,
        })
    }

    /// Ends the window now. It starts at the read before, unless that was only just now.
    pub fn read(&mut self) {
        self.counter.read_into(&mut self.latest).expect("the interval never ends");
        if self.next.1.elapsed() >= SHORTEST_WINDOW {
            let (next, _) =
                std::mem::replace(&mut self.next, (self.latest.clone(), Instant::now()));
            let closed = next.since(&self.start);
            for (index, total) in self.totals.iter_mut().enumerate() {
                total.before_window = total.with(&closed, index);
            }
            self.start = next;
        }
        let window = self.latest.since(&self.start);
        for (index, total) in self.totals.iter_mut().enumerate() {
            total.raise_to(total.with(&window, index));
        }
    }

    /// Each value over the window, with its total since the start.
    pub fn values(&self) -> impl Iterator<Item = (Record, Number)> {
        let window = self.latest.since(&self.start).tally().into_records();
        window.into_iter().zip(self.totals.iter().map(|total| total.highest))
    }

    /// Whether an event lacks only a descriptor or memory.
    pub fn is_starved(&self) -> bool {
        self.values()
            .any(|(record, _)| record.reason.is_some_and(|why| why.cause() == Cause::Limit))
    }
}

impl Total {
    fn with(self, window: &Reading, index: usize) -> Number {
        match (self.before_window, window.count(index), window.as_f64(index)) {
            (Number::Count(before), Some(count), _) => Number::Count(before.saturating_add(count)),
            (before, _, Some(real)) => Number::Real(before.as_f64() + real),
            (before, ..) => before,
        }
    }

    /// An estimate may fall as its window grows, and Prometheus would take that for a restart.
    fn raise_to(&mut self, total: Number) {
        if total.as_f64() >= self.highest.as_f64() {
            self.highest = total;
        }
    }
}
