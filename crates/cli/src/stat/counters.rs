//! The counters of one run: one for the target, or one for each cgroup and set of CPUs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hwtally::catalog::split_list;
use hwtally::command::{self, Launch, Session};
use hwtally::{Reading, Tally, Target, ThreadTally};
use hwtally_engine::Stacks;
use hwtally_report::{Cause, Caveat, Number, Reason, Record, Status, Thread, reason};

use super::part::Part;
use super::per_core::PerCore;
use super::switches::Switches;
use super::{Args, phases, profile};
use crate::failure::Failure;
use crate::launch::open_files;

/// What it takes to start the command and to write the report.
const SPARE_DESCRIPTORS: usize = 8;

pub struct Counters {
    parts: Vec<Part>,
    pass: usize,
    /// The names of the threads that were attached to, taken while they still live.
    names: BTreeMap<u32, String>,
    per_thread: bool,
    is_scaled: bool,
    summed_by_core: PerCore,
    /// While counting is enabled, since when that is not in `elapsed`.
    enabled_since: Option<Instant>,
    /// For how long it was enabled, up to the latest reading.
    elapsed: Duration,
    /// Whether it was between the two latest readings.
    was_enabled: bool,
    /// The events that `--control` was told to switch alone.
    set_apart: BTreeSet<String>,
    switches: Switches,
}

impl Counters {
    /// `pass` counts from 0, and matters only with `--rerun`.
    pub fn open(args: &Args, pass: usize) -> Result<Self, Failure> {
        // One of all the processes may end between being listed and being opened.
        let retries = if args.all_cpus && args.per_thread() { 20 } else { 0 };
        (0..retries)
            .find_map(|_| Self::try_open(args, pass, None).ok())
            .map_or_else(|| Self::try_open(args, pass, None), Ok)
    }

    /// Counters of the command's first thread alone, which has yet to execute the program.
    pub fn open_on(args: &Args, pid: u32) -> Result<Self, Failure> {
        Self::try_open(args, 0, Some(pid))
    }

    fn try_open(args: &Args, pass: usize, held: Option<u32>) -> Result<Self, Failure> {
        open_files::raise_limit();
        let mut parts = Vec::new();
        let lists = args.events()?;
        let mut targets = Vec::new();
        for (target, events) in shares(args, lists)? {
            let mut builder = args.builder().target(target.clone());
            if args.rerun {
                builder = builder.pass(pass);
            }
            if !targets.contains(&target) {
                builder = builder.metrics(&args.metrics.lists).thresholds(args.has_thresholds());
                targets.push(target.clone());
            }
            if args.perf.no_inherit {
                builder = builder.without_descendants();
            }
            if let Some(pid) = held {
                builder = builder.target(Target::Threads(vec![pid])).starting_at_exec();
            } else if target == Target::Children {
                builder = builder.launch(launch(args));
            } else {
                // Among all processes, a privileged one anywhere would leave no value.
                builder = builder.watch_privileged(!args.all_cpus);
            }
            let whole = args.cpu_sets.is_empty().then(|| (builder.clone(), None));
            let sets = args
                .cpu_sets
                .iter()
                .map(|set| (builder.clone().cpus(set.cpus.clone()), Some(set.name.clone())));
            for (builder, cpus) in sets.chain(whole) {
                let counter =
                    open_files::leaving_spare(SPARE_DESCRIPTORS, || builder.build(&events))?;
                parts.push(Part::new(counter, cpus));
            }
        }
        if args.profile.is_some() && !args.is_sampled() {
            profile::check_events(&parts[0].latest)?;
        }
        // A later pass is native, but the first has been through these checks.
        let uses_engine = parts[0].counter.uses_engine() || pass > 0;
        if args.cache.is_some() && !uses_engine && !args.builder().chooses_engine()? {
            return Err(Failure::usage(
                "--cache changes the engine's models, and a PMU is in use or was asked for",
                "add --source emulated, or drop --cache",
            ));
        }
        let of_command = args.target() == Target::Children;
        if args.per_thread() && of_command && (!uses_engine || args.perf.no_inherit) {
            return Err(Failure::usage(
                "only the counting engine can count a command's threads one by one as they are born",
                "ask for its events with --source emulated, or start the command and use -p",
            ));
        }
        let name = |ThreadTally { id: tid, .. }| {
            let name = fs::read(format!("/proc/{tid}/comm")).unwrap_or_default();
            (tid, String::from_utf8_lossy(&name).trim_end_matches('\n').to_owned())
        };
        let attached = (args.per_thread() && !of_command).then(|| parts[0].latest.threads());
        let names = attached.into_iter().flatten().map(name).collect();
        Ok(Self {
            names,
            parts,
            pass,
            is_scaled: !args.perf.no_scale,
            summed_by_core: args.summed_by_core.clone(),
            per_thread: args.per_thread(),
            enabled_since: None,
            elapsed: Duration::ZERO,
            was_enabled: false,
            set_apart: BTreeSet::new(),
            switches: Switches::default(),
        })
    }

    /// How many runs it takes to count everything.
    pub fn passes(&self, args: &Args) -> usize {
        let each = self.parts.iter().map(|part| part.counter.passes());
        each.max().filter(|_| args.rerun).unwrap_or(1)
    }

    pub fn pass(&self) -> usize {
        self.pass
    }

    /// Where the command is to run, if not natively.
    pub fn session(&self) -> Option<Arc<Session>> {
        self.parts[0].counter.session()
    }

    pub fn engine_has_counts(&self) -> bool {
        command::was_counted(self.latest()) && self.had_one_phase_for_all()
    }

    /// Whether counting was ever enabled, and for all events alike.
    pub fn had_one_phase_for_all(&self) -> bool {
        !self.elapsed.is_zero() && self.set_apart.is_empty()
    }

    /// When counting is enabled in this run.
    pub fn switches(&self) -> Switches {
        self.switches.clone()
    }

    /// The latest reading of the first target.
    pub fn latest(&self) -> &Reading {
        &self.parts[0].latest
    }

    /// The geometry of the engine's models, if they are on.
    pub fn model(&self) -> Option<String> {
        self.parts[0].counter.model().map(String::from)
    }

    /// The events and metrics that were asked for.
    pub fn names(&self) -> Vec<String> {
        let records = self.parts.iter().flat_map(|part| part.latest.tally().into_records());
        records.map(|record| record.name).collect()
    }

    /// Makes an event missing, since it was to have other phases than the rest.
    pub fn set_apart(&mut self, name: String) {
        self.set_apart.insert(name);
    }

    pub fn is_enabled(&self) -> bool {
        self.enabled_since.is_some()
    }

    /// The nanoseconds for which counting was enabled, up to the latest reading.
    pub fn elapsed(&self) -> u64 {
        self.elapsed.as_nanos() as u64
    }

    /// Enables or disables counting, and takes a reading. If that `is_awaited`, it may be by a thread
    /// of the command.
    pub fn switch(&mut self, is_enabled: bool, is_awaited: bool) -> Result<(), Failure> {
        let session = self.session();
        session.iter().filter(|_| is_awaited).for_each(|session| session.wait_for_rest());
        // The engine counts nothing between a reading outside a phase and the switch next to it.
        if let (Some(session), false) = (&session, is_enabled) {
            session.switch(false);
        }
        let now = Instant::now();
        self.read(false)?;
        if let (Some(session), true) = (&session, is_enabled) {
            session.switch(true);
        }
        self.parts.iter_mut().for_each(Part::note_switch);
        self.switches.note(is_enabled);
        self.enabled_since = is_enabled.then_some(now);
        Ok(())
    }

    pub fn begin(&mut self, phases: &phases::Args) -> Result<(), Failure> {
        let is_enabled = phases.starts_enabled();
        if let (Some(session), true) = (self.session(), phases.are_wanted()) {
            session.switch(is_enabled);
        }
        self.enabled_since = is_enabled.then(Instant::now);
        if !is_enabled {
            self.switches.note(false);
        }
        Ok(self.parts.iter_mut().try_for_each(|part| part.counter.begin())?)
    }

    /// Takes a reading, which is the `last` if the run is over.
    pub fn read(&mut self, last: bool) -> Result<(), Failure> {
        self.was_enabled = self.is_enabled();
        self.parts.iter_mut().try_for_each(|part| part.read(last, self.was_enabled))?;
        if let Some(since) = &mut self.enabled_since {
            let before = std::mem::replace(since, Instant::now());
            self.elapsed += *since - before;
        }
        Ok(())
    }

    /// The values from the start to the latest reading.
    pub fn totals(&self) -> (Vec<Record>, Vec<Thread>) {
        let never = self.elapsed.is_zero().then(|| {
            let remedy = "send `enable` through --control, or give -D less time than the run takes";
            reason(Cause::NotCounted, "counting was never enabled", remedy)
        });
        self.values(never, |part| part.latest.clone())
    }

    /// The values between the two latest readings.
    pub fn since_last_read(&self) -> (Vec<Record>, Vec<Thread>) {
        let disabled = (!self.was_enabled).then(|| {
            reason(Cause::NotCounted, "counting was disabled", "see the intervals of a phase")
        });
        self.values(disabled, Part::since_last_read)
    }

    /// With a reason why they are `uncounted`, all are missing.
    fn values(
        &self,
        uncounted: Option<Reason>,
        reading: impl Fn(&Part) -> Reading,
    ) -> (Vec<Record>, Vec<Thread>) {
        let withhold = |record: Record| match &uncounted {
            _ if self.set_apart.contains(&record.name) => {
                let what = "--control switched it by name, and all events are switched together";
                withheld(record, &reason(Cause::NotCounted, what, "count it in a run of its own"))
            }
            Some(why) => withheld(record, why),
            None if self.is_scaled => record,
            None => unscaled(record),
        };
        let records = |tally: Tally| tally.into_records().into_iter().map(withhold);
        let readings: Vec<_> = self.parts.iter().map(reading).collect();
        let of_part = |(reading, part): (&Reading, &Part)| {
            let cpus = part.cpus.clone();
            records(reading.tally())
                .map(move |own| Record { cpus: cpus.clone().or(own.cpus), ..own })
        };
        let events = readings.iter().zip(&self.parts).flat_map(of_part).collect();
        let thread = |ThreadTally { id, name, tally, .. }| Thread {
            name: name.unwrap_or_else(|| self.names[&id].clone()),
            tid: id,
            events: records(tally).collect(),
            ..Thread::default()
        };
        let threads = self.per_thread.then(|| readings[0].threads());
        (self.summed_by_core.sum(events), threads.into_iter().flatten().map(thread).collect())
    }
}

/// `record` without its value. One that could never be counted keeps the reason for that.
fn withheld(mut record: Record, why: &Reason) -> Record {
    record.inputs = record.inputs.into_iter().map(|input| withheld(input, why)).collect();
    match record.reason.as_ref().map(Reason::cause) {
        None | Some(Cause::NotCounted | Cause::Undefined) => record.missing(why.clone()),
        Some(_) => record,
    }
}

/// `record` with only what its counter saw, if it was scaled from that.
pub fn unscaled(mut record: Record) -> Record {
    if let (Status::Scaled, None, Some(value)) = (record.status, &record.formula, record.value) {
        let seen = Number::Real(value.as_f64() * record.coverage.unwrap_or(1.0));
        record.value = Some(value.count().and(record.raw.take()).map_or(seen, Number::Count));
        record.status = Status::Exact;
        record.caveat(Caveat::Partial);
    }
    record
}

pub fn launch(args: &Args) -> Launch {
    let mut launch = Launch::default();
    (launch.repeatable, launch.per_thread) = (args.conditions.repeatable, args.per_thread());
    if args.wants_stacks() && !args.is_sampled() {
        launch.stacks = if args.only.is_empty() { Stacks::All } else { Stacks::Wanted };
    }
    #[cfg(target_os = "linux")]
    if let Some(program) = args.command.first() {
        launch.refusal = crate::launch::privileged::refusal(program, &args.conditions);
    }
    launch
}

/// The targets, each with its events.
fn shares<'a>(args: &Args, lists: Vec<&'a str>) -> Result<Vec<(Target, Vec<&'a str>)>, Failure> {
    let in_cgroup =
        |name: &str| if name.is_empty() { Target::System } else { Target::Cgroup(name.into()) };
    let target = match (args.target(), &args.cgroup[..]) {
        (Target::System, []) if args.per_thread() => Target::Processes(every_process()),
        (target, []) => target,
        (_, [name]) => in_cgroup(name),
        (_, names) if !args.perf.for_each_cgroup.is_empty() => {
            return Ok(names.iter().map(|name| (in_cgroup(name), lists.clone())).collect());
        }
        (_, names) => return paired(lists, names, in_cgroup),
    };
    Ok(vec![(target, lists)])
}

/// Pairs the events with the cgroups, in order, as perf does. A group follows its first event.
fn paired<'a>(
    lists: Vec<&'a str>,
    cgroups: &[String],
    target: impl Fn(&str) -> Target,
) -> Result<Vec<(Target, Vec<&'a str>)>, Failure> {
    let mut shares = Vec::new();
    let mut position = 0;
    for list in lists {
        for (item, events) in split_list(list)? {
            shares.push((target(cgroups.get(position).map_or("", String::as_str)), vec![item]));
            position += events;
        }
    }
    if position != cgroups.len() {
        let message = format!("-G names {} cgroups for {position} events", cgroups.len());
        return Err(Failure::usage(message, "name one for each event of -e, or one for all"));
    }
    Ok(shares)
}

fn every_process() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}
