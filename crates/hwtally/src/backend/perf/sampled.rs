//! Opens events so that they write samples.
//!
//! Counters that are inherited can write only to a ring of one CPU. So each event is opened for each
//! thread on each CPU, beside a counter of nothing that records what the thread maps, starts and
//! executes.

use std::io;

use hwtally_report::{Cause, Caveat, Reason, Record, reason};

use super::member::Member;
use super::sites::Sites;
use super::{advice, netburst, obstacle};
use crate::error::Error;
use crate::event::{Event, Modes, Perf};
use crate::settings::Settings;
use crate::sys::ring::Ring;
use crate::sys::{self, PerfEvent, Subject, abi};
use crate::target::Target;

/// How often to start again because the target made a thread meanwhile.
const ATTEMPTS: usize = 8;
/// The `precise_ip` that asks for the most.
const MOST_PRECISE: u64 = 3;

/// An event that is to be sampled.
pub(crate) struct Wanted<'a> {
    /// Its place among the events that were asked for.
    pub index: usize,
    pub event: &'a Event,
    pub perf: &'a Perf,
    /// When it is sampled, and what a sample holds.
    pub attr: abi::perf_event_attr,
}

/// A counter that writes to a ring.
pub(crate) struct Writer {
    pub counter: PerfEvent,
    pub id: u64,
    /// The index of its event, or `None` if it records what tasks do.
    pub event: Option<usize>,
}

/// One encoding of an event, as far as the kernel has taken it.
struct Sampled {
    member: Member,
    attr: abi::perf_event_attr,
    is_tried: bool,
}

/// The open counters, which are off.
pub(crate) struct Opened {
    pub writers: Vec<Writer>,
    sampled: Vec<Sampled>,
    may_miss_threads: bool,
}

/// What all counters of a ring must agree in. Each record ends with its task, its time and its writer.
pub(crate) fn common_attr() -> abi::perf_event_attr {
    let (type_, config) = (abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_DUMMY.into());
    let mut attr = abi::perf_event_attr { type_, config, ..Default::default() };
    attr.sample_type =
        (abi::PERF_SAMPLE_IDENTIFIER | abi::PERF_SAMPLE_TID | abi::PERF_SAMPLE_TIME).into();
    attr.set_sample_id_all(1);
    attr.set_disabled(1);
    attr.set_exclude_kernel(1);
    attr.set_use_clockid(1);
    attr.clockid = libc::CLOCK_MONOTONIC;
    attr
}

/// `attr`, for a counter that follows the target.
fn following(mut attr: abi::perf_event_attr, target: &Target) -> abi::perf_event_attr {
    attr.set_inherit(1);
    attr.set_enable_on_exec((*target == Target::Children).into());
    // Read as a group, a counter would give the losses of its last heir, which are always 0.
    let losses = if sys::linux_version() >= (6, 0) { abi::PERF_FORMAT_LOST } else { 0 };
    attr.read_format = (abi::PERF_FORMAT_TOTAL_TIME_ENABLED | losses).into();
    attr
}

impl Writer {
    /// How many of its records found no room, if the kernel tells that.
    pub fn lost(&self) -> Option<u64> {
        let mut words = [0; 3];
        (self.counter.read(&mut words).ok()? == words.len()).then(|| words[2])
    }
}

impl Sampled {
    fn new(wanted: &Wanted, encoding: &crate::event::Encoding, settings: &Settings) -> Self {
        // A clock counts both levels as one, but each of its samples falls in one of them.
        let modes = if wanted.perf.is_clock() { Modes::Separate } else { wanted.perf.modes };
        let mut member = Member::new(wanted.index, wanted.event, modes, encoding, settings);
        let of_core = || match member.has_stale_start() {
            true => Some(netburst::miscounts_with_interrupts()),
            false => obstacle(&member, settings, Some(settings.machine.health())),
        };
        let refusal = settings.launch.as_ref().and_then(|launch| launch.refusal.clone());
        member.failure =
            refusal.or(member.failure.clone()).or_else(|| encoding.core().and_then(|_| of_core()));
        Self { member, attr: following(wanted.attr, &settings.target), is_tried: false }
    }

    /// The first time, it settles on the widest scope, and then on the greatest precision for that.
    fn open(&mut self, subject: Subject, cpu: u32) -> io::Result<PerfEvent> {
        let plain = self.member.open(self.attr, subject, Some(cpu), None)?;
        if std::mem::replace(&mut self.is_tried, true) || self.member.encoding.core().is_none() {
            return Ok(plain);
        }
        let precise = (1..=MOST_PRECISE).rev().find_map(|precision| {
            let (mut member, mut attr) = (self.member.clone(), self.attr);
            attr.set_precise_ip(precision);
            let counter = member.open(attr, subject, Some(cpu), None).ok()?;
            (member.scope == self.member.scope).then_some((counter, attr))
        });
        let (counter, attr) = precise.unwrap_or((plain, self.attr));
        self.attr = attr;
        Ok(counter)
    }

    fn runs_on(&self, cpu: u32) -> bool {
        let cpus = self.member.encoding.pmu.as_ref().and_then(|pmu| pmu.cpus.as_ref());
        self.member.failure.is_none() && cpus.is_none_or(|cpus| cpus.contains(&cpu))
    }

    fn refuse(&mut self, error: &io::Error, target: &Target) {
        let what = "its PMU can count it, but cannot interrupt to take a sample";
        self.member.failure = Some(match error.raw_os_error() {
            Some(libc::EOPNOTSUPP) if self.member.encoding.pmu.is_some() => {
                reason(Cause::Unsupported, what, "sample cpu-clock")
            }
            None if error.kind() == io::ErrorKind::QuotaExceeded => reason(
                Cause::Limit,
                "samples need a buffer on each CPU, and no more memory may be locked",
                "raise `ulimit -l` or kernel.perf_event_mlock_kb",
            ),
            _ => advice::refusal(error, &self.member.encoding, target),
        });
    }
}

/// Opens the `wanted` events for the target. `rings` has one for each CPU, or why there are none.
pub(crate) fn open(
    wanted: &[Wanted],
    rings: Result<&[(u32, Ring)], &io::Error>,
    settings: &Settings,
) -> Result<Opened, Error> {
    let of_event = |own: &Wanted| -> Vec<_> {
        own.perf.encodings.iter().map(|encoding| Sampled::new(own, encoding, settings)).collect()
    };
    let mut sampled: Vec<_> = wanted.iter().flat_map(of_event).collect();
    // The PMU's first event never waits for a counter, and chooses its own before any total does.
    let first =
        sampled.iter().find(|own| own.member.encoding.core().is_some()).map(|own| own.member.event);
    sampled
        .iter_mut()
        .for_each(|own| own.attr.set_pinned((Some(own.member.event) == first).into()));
    let mut opened = Opened { writers: Vec::new(), sampled, may_miss_threads: false };
    let (mut subjects, mut attempts) = (Sites::find(settings)?.subjects, 1);
    let rings = rings.inspect_err(|error| opened.refuse_all(error, &settings.target));
    // An event that fails somewhere is left out everywhere, as a part would pass for the whole.
    while let Ok(rings) = rings
        && opened.sampled.iter().any(|own| own.member.failure.is_none())
    {
        if !opened.open_everywhere(&subjects, rings, &settings.target) {
            opened.writers.clear();
            continue;
        }
        // A thread that was born meanwhile has inherited counters only if its maker had them by then.
        let is_open_ended = matches!(settings.target, Target::Processes(_));
        let now = is_open_ended.then(|| Sites::find(settings).ok()).flatten();
        let has_new = |now: &Sites| now.subjects.iter().any(|s| subjects.binary_search(s).is_err());
        match now.filter(has_new) {
            Some(now) if attempts < ATTEMPTS => (subjects, attempts) = (now.subjects, attempts + 1),
            now => return Ok(Opened { may_miss_threads: now.is_some(), ..opened }),
        }
        opened.writers.clear();
    }
    Ok(opened)
}

impl Opened {
    fn refuse_all(&mut self, error: &io::Error, target: &Target) {
        let left = self.sampled.iter_mut().filter(|own| own.member.failure.is_none());
        left.for_each(|own| own.refuse(error, target));
    }

    /// False if an event was refused, which then has the reason.
    fn open_everywhere(
        &mut self,
        subjects: &[Subject],
        rings: &[(u32, Ring)],
        target: &Target,
    ) -> bool {
        let mut tracker = following(common_attr(), target);
        tracker.set_task(1);
        tracker.set_comm(1);
        tracker.set_mmap(1);
        tracker.set_mmap2(1);
        for (&subject, (cpu, ring)) in
            subjects.iter().flat_map(|subject| rings.iter().map(move |ring| (subject, ring)))
        {
            let mut keep = |counter: io::Result<PerfEvent>, event| match counter {
                // The thread has ended since it was listed.
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(()),
                Err(error) => Err(error),
                Ok(counter) => {
                    let id = ring.connect(&counter).and_then(|()| counter.id())?;
                    self.writers.push(Writer { counter, id, event });
                    Ok(())
                }
            };
            if let Err(error) = keep(PerfEvent::open(tracker, subject, Some(*cpu), None), None) {
                self.refuse_all(&error, target);
                return false;
            }
            for own in self.sampled.iter_mut().filter(|own| own.runs_on(*cpu)) {
                if let Err(error) = keep(own.open(subject, *cpu), own.member.event) {
                    own.refuse(&error, target);
                    return false;
                }
            }
        }
        true
    }

    /// The pedigree of an event's samples, with a count of 0, or why it has none.
    pub fn record(&self, Wanted { index, event, perf, .. }: &Wanted) -> Record {
        let blank = super::blank(event, perf.source());
        let blank = Record { unit: perf.unit.clone(), ..blank };
        let members = self.sampled.iter().map(|own| &own.member);
        let members = || members.clone().filter(|member| member.event == Some(*index));
        let refusal: Option<Reason> = members().find_map(|member| member.failure.clone());
        let is_open = self.writers.iter().any(|writer| writer.event == Some(*index));
        let Some(first) = members().find(|member| member.failure.is_none() && is_open) else {
            return blank.missing(refusal.unwrap_or_else(advice::not_on_these_cpus));
        };
        let mut record = Record { scope: first.scope, ..blank }.exact(0);
        if perf.partial || refusal.is_some() || self.may_miss_threads {
            record.caveat(Caveat::Partial);
        }
        if perf.approximate || event.is_approximate {
            record.caveat(Caveat::Approximate);
        }
        record
    }
}
