//! Samples of the PMU's and the kernel's events, for programs that make profiles. Linux only.
//!
//! A [`Sampler`] tells where the threads of its target were, and all else that it takes to name those
//! places: what they mapped, started and executed. `hwtally profile` unwinds and adds up its samples.
//!
//! ```
//! use hwtally::sampling::{Options, Sampler, What};
//! use hwtally::{Counter, Target};
//!
//! let builder = Counter::builder().target(Target::Children);
//! let mut sampler = Sampler::open(builder, ["page-faults"], Options::default())?;
//! std::process::Command::new("true").status()?;
//! let seen = sampler.stop();
//! let samples = seen.iter().filter(|seen| matches!(seen.what, What::Sample(_))).count();
//! assert!(samples > 0 || sampler.values()[0].reason.is_some());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod options;
mod records;

use std::collections::HashMap;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use hwtally_report::{Cause, Record, Scope, Source, reason};

use crate::backend::perf::sampled::{self, Wanted, Writer};
use crate::counter::Builder;
use crate::error::{Error, ErrorKind, error};
use crate::event::{self, Event, Kind};
use crate::machine::online_cpus;
use crate::sys::ring::{self, Ring};
use crate::target::Target;
pub use options::{Options, Rate};
use records::Parsed;
pub use records::{Mapping, Observation, Sample, What};

/// Samples a command, or running processes or threads, with all that they start.
pub struct Sampler {
    /// Before the rings, so that they are closed first.
    writers: Vec<Writer>,
    rings: Vec<(u32, Ring)>,
    /// For the id of each writer of samples, the index of its event.
    event_of: HashMap<u64, usize>,
    events: Vec<SampledEvent>,
    values: Vec<Record>,
    stack_copy: usize,
    lost_notices: u64,
    starts_at_exec: bool,
    /// What was taken from the rings, and not yet given out.
    pending: Vec<Observation>,
}

/// An event of a [`Sampler`], and what has become of its samples.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SampledEvent {
    /// As among [`Sampler::values`] or their inputs.
    pub name: String,
    /// How often it is sampled.
    pub rate: Rate,
    /// The samples that found no room in a ring.
    pub lost: u64,
    /// How often the kernel held samples back, because they came too fast.
    pub throttled: u64,
}

impl Sampler {
    /// Opens `events` as `builder` would count them. A command is sampled from its exec on, and any
    /// other target from [`Sampler::start`].
    ///
    /// # Errors
    /// As for [`Builder::build`], and if the rate is impossible or the target is not made of other tasks.
    pub fn open(
        builder: Builder,
        events: impl IntoIterator<Item: AsRef<str>>,
        options: Options,
    ) -> Result<Self, Error> {
        let mut settings = builder.settings;
        if !matches!(settings.target, Target::Children | Target::Processes(_) | Target::Threads(_))
        {
            let refusal = error(ErrorKind::InvalidSetting, "this target cannot be sampled");
            return Err(refusal.help("sample a command, processes or threads"));
        }
        let all = event::request(events, &mut settings)?;
        let mut chosen: Vec<(&Event, _, _)> = Vec::new();
        for event in &all {
            if let Kind::Perf(perf) = &event.kind
                && !chosen.iter().any(|(other, ..)| other.name == event.name)
            {
                chosen.push((event, perf, options.rate_of(perf)?));
            }
        }
        let cpus = online_cpus().unwrap_or_default();
        let is_thick = chosen.iter().any(|&(_, perf, rate)| options::is_thick(perf, rate));
        let rings = options::open_rings(&cpus, options.sizes(is_thick, cpus.len()));
        let stack_copy = rings.as_ref().map_or(0, |(_, copy)| *copy);
        let wanted = chosen.iter().enumerate().map(|(index, &(event, perf, rate))| Wanted {
            index,
            event,
            perf,
            attr: options::attr(rate, stack_copy),
        });
        let wanted: Vec<_> = wanted.collect();
        let opened = sampled::open(&wanted, rings.as_ref().map(|(all, _)| &all[..]), &settings)?;

        let records: Vec<_> = wanted.iter().map(|wanted| opened.record(wanted)).collect();
        let visible = all.iter().filter(|event| !event.is_hidden);
        let new = |&(event, _, rate): &(&Event, _, _)| SampledEvent {
            name: event.name.clone(),
            rate,
            lost: 0,
            throttled: 0,
        };
        Ok(Self {
            event_of: opened.writers.iter().filter_map(|own| Some((own.id, own.event?))).collect(),
            writers: opened.writers,
            rings: rings.map(|(all, _)| all).unwrap_or_default(),
            events: chosen.iter().map(new).collect(),
            values: visible.map(|event| value(event, &all, &records)).collect(),
            stack_copy,
            lost_notices: 0,
            starts_at_exec: settings.target == Target::Children,
            pending: Vec::new(),
        })
    }

    /// What was asked for, with the pedigree of its samples and counts of 0. What cannot be sampled is
    /// missing, or has an input that is.
    pub fn values(&self) -> &[Record] {
        &self.values
    }

    /// The events that samples refer to.
    pub fn events(&self) -> &[SampledEvent] {
        &self.events
    }

    /// The most bytes of a stack that a sample holds.
    pub fn stack_copy(&self) -> usize {
        self.stack_copy
    }

    /// How many observations other than samples are known to have found no room.
    pub fn lost_notices(&self) -> u64 {
        self.lost_notices
    }

    /// Starts to sample running tasks.
    pub fn start(&self) {
        if !self.starts_at_exec {
            self.switch(true);
        }
    }

    fn switch(&self, is_on: bool) {
        // It fails only for a descriptor that is none.
        self.writers.iter().for_each(|writer| _ = writer.counter.set_enabled(is_on));
    }

    /// Sleeps until a ring is filling up or `timeout` has passed, or else until `also` is readable or
    /// has hung up, and tells whether it was that.
    pub fn wait(&self, timeout: Duration, also: BorrowedFd) -> bool {
        let rings = self.rings.iter().map(|(_, ring)| ring.descriptor());
        let all: Vec<_> = [also.as_raw_fd()].into_iter().chain(rings).collect();
        ring::wait(&all, timeout.as_millis().try_into().unwrap_or(i32::MAX))[0] != 0
    }

    /// What has happened since the last call, in order of time. Call it often, or samples are lost.
    pub fn take(&mut self) -> Vec<Observation> {
        // A task may have moved to a later ring after an earlier one was read. A second round finds
        // all that it did before the latest observation of the first.
        self.drain();
        let horizon = self.pending.iter().map(|seen| seen.time).max();
        self.drain();
        self.pending.sort_by_key(|seen| seen.time);
        let ready = self.pending.partition_point(|seen| Some(seen.time) <= horizon);
        self.pending.drain(..ready).collect()
    }

    /// Ends the sampling, and gives all that is left.
    pub fn stop(&mut self) -> Vec<Observation> {
        self.switch(false);
        let mut rest = self.take();
        rest.append(&mut self.pending);
        // A ring tells of its losses only with its next record, and not whose they were.
        let told = self.writers.iter().map(|writer| Some((writer.event, writer.lost()?)));
        if let Some(told) = told.collect::<Option<Vec<_>>>() {
            let sum =
                |of| told.iter().filter(|(event, _)| *event == of).map(|(_, lost)| lost).sum();
            self.events.iter_mut().enumerate().for_each(|(at, event)| event.lost = sum(Some(at)));
            self.lost_notices = sum(None);
        }
        rest
    }

    fn drain(&mut self) {
        let Self { rings, event_of, events, pending, lost_notices, .. } = self;
        let mut visit = |record: &[u8]| match records::parse(record) {
            Some(Parsed::Observation(seen)) => pending.push(seen),
            Some(Parsed::Sample(id, rest)) => {
                pending.extend(event_of.get(&id).and_then(|&at| rest.sample(at, events[at].rate)));
            }
            Some(Parsed::Lost(id, lost)) => match event_of.get(&id) {
                Some(&at) => events[at].lost += lost,
                None => *lost_notices += lost,
            },
            Some(Parsed::Throttled(id)) => {
                _ = event_of.get(&id).map(|&at| events[at].throttled += 1)
            }
            None => {}
        };
        rings.iter_mut().for_each(|(_, ring)| _ = ring.drain(&mut visit));
    }
}

/// The pedigree of `event`, one of `all`, given those of the ones that are `sampled`.
fn value(event: &Event, all: &[Event], sampled: &[Record]) -> Record {
    let blank = |source| Record::blank(&event.name, source, event.scope.unwrap_or(Scope::All));
    match &event.kind {
        Kind::Unavailable(source, why) => blank(*source).missing(why.clone()),
        Kind::Formula(compound) => {
            let inputs = compound.derived.inputs.iter();
            let mut record = Record {
                unit: compound.unit.clone(),
                formula: Some(compound.derived.formula.to_string()),
                inputs: inputs.map(|&input| value(&all[input], all, sampled)).collect(),
                is_metric: compound.is_metric,
                ..blank(Source::Mixed)
            };
            record.recompute();
            compound.obstacle.iter().fold(record, |record, (_, why)| record.missing(why.clone()))
        }
        _ => sampled.iter().find(|own| own.name == event.name).cloned().unwrap_or_else(|| {
            let what = "this clock is only read, and cannot interrupt the program";
            blank(Source::Clock).missing(reason(Cause::Unsupported, what, "sample cpu-clock"))
        }),
    }
}
