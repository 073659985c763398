//! One counter of a run, and its readings.
//!
//! It runs throughout, and what it counts while counting is disabled is left out afterwards. So
//! nothing need be switched in the tasks that have inherited it.

use hwtally::command::followed_by;
use hwtally::{Counter, Reading};

use crate::failure::Failure;

pub struct Part {
    pub counter: Counter,
    /// The name of its set of CPUs, if it has one of several.
    pub cpus: Option<String>,
    /// The latest reading as the counter gave it.
    whole: Reading,
    /// The same with only the phases.
    pub latest: Reading,
    /// Those two at the last switch.
    switched: Option<(Reading, Reading)>,
    /// The reading before, unless `latest` is the first.
    earlier: Option<Reading>,
    has_read: bool,
}

impl Part {
    pub fn new(counter: Counter, cpus: Option<String>) -> Self {
        let (whole, latest) = (counter.reading(), counter.reading());
        Self { counter, cpus, whole, latest, switched: None, earlier: None, has_read: false }
    }

    /// Takes a reading, which is the `last` if the run is over.
    pub fn read(&mut self, last: bool, is_enabled: bool) -> Result<(), Failure> {
        let read = if last { Counter::end_into } else { Counter::read_into };
        read(&mut self.counter, &mut self.whole)?;
        let now = &self.whole;
        let latest = match (&self.switched, is_enabled) {
            (None, true) => now.clone(),
            (None, false) => now.since(now),
            (Some((then, phases)), true) => followed_by(phases, then, now),
            (Some((_, phases)), false) => followed_by(phases, now, now),
        };
        let earlier = std::mem::replace(&mut self.latest, latest);
        self.earlier = std::mem::replace(&mut self.has_read, true).then_some(earlier);
        Ok(())
    }

    /// Counting was enabled or disabled at the latest reading.
    pub fn note_switch(&mut self) {
        self.switched = Some((self.whole.clone(), self.latest.clone()));
    }

    pub fn since_last_read(&self) -> Reading {
        match &self.earlier {
            Some(earlier) => self.latest.since(earlier),
            None => self.latest.clone(),
        }
    }
}
