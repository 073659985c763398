//! The counters of a set that interrupt their thread when they pass a threshold.

use std::os::fd::RawFd;

use hwtally::embed;

use super::config::Config;
use crate::abi::*;
use crate::counter::IntegerCounter;
use crate::failure::{Failure, Result};
use crate::signal;

/// The perf descriptors that signal overflows, each with its event's index in the set.
pub struct OverflowCounters {
    pub descriptors: Vec<(RawFd, usize)>,
    pub handler: PAPI_overflow_handler_t,
}

impl OverflowCounters {
    /// Fails if an event with a threshold cannot interrupt.
    pub fn new(counter: &mut IntegerCounter, config: &Config) -> Result<Self> {
        let mut overflow = Self { descriptors: Vec::new(), handler: config.handler };
        overflow.find_descriptors(counter, config).map(|()| overflow)
    }

    fn find_descriptors(&mut self, counter: &mut IntegerCounter, config: &Config) -> Result {
        self.descriptors.clear();
        for (index, member) in
            config.members.iter().enumerate().filter(|(_, member)| member.threshold > 0)
        {
            let descriptors = embed::descriptors(&mut counter.inner, index);
            if descriptors.is_empty() {
                let what = "cannot overflow: only a single event that the PMU or the kernel counts can; try perf::TASK-CLOCK";
                return Err(Failure::new(PAPI_ENOSUPP, format!("{} {what}", member.name)));
            }
            self.descriptors.extend(descriptors.into_iter().map(|descriptor| (descriptor, index)));
        }
        Ok(())
    }

    /// Gives each stopped counter a full period, and directs its signal to this thread.
    pub fn arm(
        &mut self,
        counter: &mut IntegerCounter,
        config: &Config,
        on_signal: signal::Handler,
    ) -> Result {
        if !config.options.overflows {
            return Ok(());
        }
        // A forked child gets other descriptors.
        self.find_descriptors(counter, config)?;
        let arm = |&(descriptor, index): &(RawFd, usize)| {
            signal::arm(descriptor, config.members[index].threshold)
        };
        let result =
            signal::install(on_signal).and_then(|()| self.descriptors.iter().try_for_each(arm));
        result.map_err(|error| {
            Failure::new(PAPI_ESYS, format!("the overflow cannot be set: {error}"))
        })
    }
}
