//! The events of a set that interrupt their thread when they pass a threshold.
//!
//! A single event of the PMU or the kernel signals the thread by itself. Any other, such as the
//! engine's, is polled: a timer signals the thread, which then finds how many overflows are due.

use std::os::fd::RawFd;

use hwtally::embed;

use super::config::Config;
use super::profile::Profile;
use crate::abi::*;
use crate::counter::IntegerCounter;
use crate::failure::{Failure, Result};
use crate::signal::{self, Timer};

pub struct OverflowCounters {
    /// The perf descriptors that signal overflows, each with its event's index in the set.
    pub descriptors: Vec<(RawFd, usize)>,
    polled: Vec<Polled>,
    timer: Option<Timer>,
    pub handler: PAPI_overflow_handler_t,
    /// By index in the set.
    pub profiles: Vec<Option<Profile>>,
}

struct Polled {
    index: usize,
    threshold: u64,
    /// The overflows since the start, and how many of them the program has had.
    found: u64,
    delivered: u64,
}

impl OverflowCounters {
    /// Fails if an event with a threshold can neither interrupt nor be polled.
    pub fn new(counter: &mut IntegerCounter, config: &Config) -> Result<Self> {
        let mut overflow = Self {
            descriptors: Vec::new(),
            polled: Vec::new(),
            timer: None,
            handler: config.handler,
            profiles: config.members.iter().map(|member| member.profile.clone()).collect(),
        };
        overflow.find_descriptors(counter, config).map(|()| overflow)
    }

    fn find_descriptors(&mut self, counter: &mut IntegerCounter, config: &Config) -> Result {
        self.descriptors.clear();
        self.polled.clear();
        for (index, member) in
            config.members.iter().enumerate().filter(|(_, member)| member.threshold > 0)
        {
            let descriptors = embed::descriptors(&mut counter.inner, index);
            if descriptors.is_empty() {
                if config.options.has_other_target() || config.options.inherits {
                    let what = "can overflow only in a set that counts its own thread alone; try perf::TASK-CLOCK";
                    return Err(Failure::new(PAPI_ENOSUPP, format!("{} {what}", member.name)));
                }
                self.polled.push(Polled {
                    index,
                    threshold: member.threshold,
                    found: 0,
                    delivered: 0,
                });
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
        let failed =
            |error| Failure::new(PAPI_ESYS, format!("the overflow cannot be set: {error}"));
        signal::install(on_signal).map_err(failed)?;
        for &(descriptor, index) in &self.descriptors {
            signal::arm(descriptor, config.members[index].threshold).map_err(failed)?;
        }
        if !self.polled.is_empty() {
            counter.keep_totals();
            self.timer = Some(Timer::start().map_err(failed)?);
        }
        Ok(())
    }

    /// Ends the polling of a counter that has stopped, with a signal for what is still due.
    pub fn disarm(&mut self, counter: &IntegerCounter) {
        if self.timer.take().is_some() {
            self.find_due(counter);
            if self.polled.iter().any(|event| event.delivered < event.found) {
                signal::raise();
            }
        }
    }

    /// Reads a running counter, if it is polled.
    pub fn poll(&mut self, counter: &mut IntegerCounter) {
        if self.timer.is_some() && counter.refresh().is_ok() {
            self.find_due(counter);
        }
    }

    fn find_due(&mut self, counter: &IntegerCounter) {
        for event in &mut self.polled {
            event.found =
                counter.total(event.index).map_or(event.found, |total| total / event.threshold);
        }
    }

    /// Takes one overflow that polling has found, and gives its event's index.
    pub fn take_due(&mut self) -> Option<usize> {
        let event = self.polled.iter_mut().find(|event| event.delivered < event.found)?;
        event.delivered += 1;
        Some(event.index)
    }
}
