//! The counters of a set that interrupt their thread when they pass a threshold.

use std::os::fd::RawFd;

use hwtally::internal::embed;

use super::plan::Plan;
use crate::abi::*;
use crate::failure::{Failure, Result};
use crate::meter::Meter;
use crate::signal;

/// The counters of one set that interrupt, each with its event's position.
pub struct Alarms {
    pub counters: Vec<(RawFd, usize)>,
    pub handler: PAPI_overflow_handler_t,
}

impl Alarms {
    /// Fails if an event with a threshold cannot interrupt.
    pub fn set(meter: &mut Meter, plan: &Plan) -> Result<Self> {
        let mut alarms = Self { counters: Vec::new(), handler: plan.handler };
        alarms.find(meter, plan).map(|()| alarms)
    }

    fn find(&mut self, meter: &mut Meter, plan: &Plan) -> Result {
        self.counters.clear();
        for (index, member) in plan.members.iter().enumerate().filter(|(_, own)| own.threshold > 0)
        {
            let descriptors = embed::descriptors(&mut meter.counter, index);
            if descriptors.is_empty() {
                let what = "cannot overflow: only a single event that the PMU or the kernel counts can; try perf::TASK-CLOCK";
                return Err(Failure::new(PAPI_ENOSUPP, format!("{} {what}", member.name)));
            }
            self.counters.extend(descriptors.into_iter().map(|descriptor| (descriptor, index)));
        }
        Ok(())
    }

    /// Gives each counter of a stopped meter a whole period, and aims its signal at this thread.
    pub fn wind(&mut self, meter: &mut Meter, plan: &Plan, on_signal: signal::Handler) -> Result {
        if !plan.setup.overflows {
            return Ok(());
        }
        // A forked child gets other descriptors.
        self.find(meter, plan)?;
        let wind = |&(counter, index): &(RawFd, usize)| {
            signal::arm(counter, plan.members[index].threshold)
        };
        let result =
            signal::install(on_signal).and_then(|()| self.counters.iter().try_for_each(wind));
        result.map_err(|error| {
            Failure::new(PAPI_ESYS, format!("the overflow cannot be set: {error}"))
        })
    }
}
