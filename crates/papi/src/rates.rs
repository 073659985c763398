//! The counters behind a thread's rate calls, such as `PAPI_ipc`.

use std::ffi::{c_int, c_longlong};

use hwtally::embed::modelled_visits;

use crate::abi::*;
use crate::clocks;
use crate::counter::{IntegerCounter, Merge};
use crate::events::presets::REF_CYC;
use crate::failure::Result;
use crate::options::Options;

/// The running counters, with both clocks as of the thread's latest rate call.
pub struct Rate {
    pub events: Vec<c_int>,
    counter: IntegerCounter,
    real: c_longlong,
    cpu: c_longlong,
    modelled_visits: u64,
}

/// The nanoseconds and counts between two rate calls. Times under the models are NaN.
#[derive(Default)]
pub struct Interval {
    pub real: f64,
    pub cpu: f64,
    /// `PAPI_ENOEVNT` for an event that is not counted.
    pub counts: [c_longlong; 3],
}

impl Rate {
    /// Reference cycles, as the third event, are left out where they cannot be counted.
    pub fn start(events: &[c_int], names: &[String], options: &Options) -> Result<Self> {
        let mut counter = match (IntegerCounter::open(names, options), events) {
            (Err(_), [_, _, REF_CYC]) => IntegerCounter::open(&names[..2], options),
            (result, _) => result,
        }?;
        let (events, real, cpu) = (events.to_vec(), clocks::real_time(), clocks::cpu_time());
        counter.start()?;
        Ok(Self { events, counter, real, cpu, modelled_visits: modelled_visits() })
    }

    pub fn empty_interval(&self) -> Interval {
        let mut interval = Interval::default();
        interval.counts[self.counter.length..].fill(PAPI_ENOEVNT.into());
        interval
    }

    pub fn interval(&mut self) -> Result<Interval> {
        self.counter.refresh()?;
        let (real, cpu) = (clocks::real_time(), clocks::cpu_time());
        let visits = modelled_visits();
        let time = |ns| if visits == self.modelled_visits { ns as f64 } else { f64::NAN };
        let mut interval = self.empty_interval();
        (interval.real, interval.cpu) = (time(real - self.real), time(cpu - self.cpu));
        (self.real, self.cpu, self.modelled_visits) = (real, cpu, visits);
        self.counter.restart();
        self.counter.merge_into(&mut interval.counts[..self.counter.length], Merge::Replace)?;
        Ok(interval)
    }
}
