//! The counters of one run: one for the target, or one for each cgroup.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use hwtally::catalog::split_list;
use hwtally::command::{self, Launch, Session};
use hwtally::{Counter, Reading, Target, ThreadTally};
use hwtally_report::{Record, Thread};

use super::{Args, profile};
use crate::failure::Failure;
use crate::launch::open_files;

/// What it takes to start the command and to write the report.
const SPARE_DESCRIPTORS: usize = 8;

pub struct Counters {
    parts: Vec<Part>,
    /// The names of the threads that were attached to, taken while they still live.
    names: BTreeMap<u32, String>,
    per_thread: bool,
}

struct Part {
    counter: Counter,
    latest: Reading,
    /// The reading before, unless `latest` is the first.
    earlier: Option<Reading>,
    has_read: bool,
}

impl Counters {
    /// `pass` counts from 0, and matters only with `--rerun`.
    pub fn open(args: &Args, pass: usize) -> Result<Self, Failure> {
        // One of all the processes may end between being listed and being opened.
        let retries = if args.all_cpus && args.per_thread() { 20 } else { 0 };
        (0..retries)
            .find_map(|_| Self::try_open(args, pass).ok())
            .map_or_else(|| Self::try_open(args, pass), Ok)
    }

    fn try_open(args: &Args, pass: usize) -> Result<Self, Failure> {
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
                builder = builder.metrics(&args.metrics);
                targets.push(target.clone());
            }
            if target == Target::Children {
                builder = builder.launch(launch(args));
            } else {
                // Among all processes, a privileged one anywhere would leave no value.
                builder = builder.watch_privileged(!args.all_cpus);
            }
            let counter = open_files::leaving_spare(SPARE_DESCRIPTORS, || builder.build(events))?;
            parts.push(Part { latest: counter.reading(), earlier: None, has_read: false, counter });
        }
        if args.profile.is_some() {
            profile::check_events(&parts[0].latest)?;
        }
        let uses_engine = parts[0].counter.uses_engine();
        if args.cache.is_some() && !args.builder().chooses_engine()? {
            return Err(Failure::usage(
                "--cache changes the engine's models, and a PMU is in use or was asked for",
                "add --source emulated, or drop --cache",
            ));
        }
        let of_command = args.target() == Target::Children;
        if args.per_thread() && of_command && !uses_engine {
            return Err(Failure::usage(
                "only the counting engine can count a command's threads one by one as they are born",
                "ask for its events with --source emulated, or start the command and use -p",
            ));
        }
        if args.attributes() && !uses_engine {
            return Err(Failure::usage(
                "--by and --callgrind divide the counting engine's counts, and it counts none of these events",
                match hwtally_engine::PRESENT {
                    true => "ask for one of its events, such as instructions, and drop --source",
                    false => "it exists only on x86-64 Linux; elsewhere, use perf record",
                },
            ));
        }
        let name = |ThreadTally { id: tid, .. }| {
            let name = fs::read(format!("/proc/{tid}/comm")).unwrap_or_default();
            (tid, String::from_utf8_lossy(&name).trim_end_matches('\n').to_owned())
        };
        let attached = (args.per_thread() && !of_command).then(|| parts[0].latest.threads());
        let names = attached.into_iter().flatten().map(name).collect();
        Ok(Self { names, parts, per_thread: args.per_thread() })
    }

    /// How many runs it takes to count everything.
    pub fn passes(&self, args: &Args) -> usize {
        let each = self.parts.iter().map(|part| part.counter.passes());
        each.max().filter(|_| args.rerun).unwrap_or(1)
    }

    /// Where the command is to run, if not natively.
    pub fn session(&self) -> Option<Arc<Session>> {
        self.parts[0].counter.session()
    }

    pub fn engine_has_counts(&self) -> bool {
        command::was_counted(self.latest())
    }

    /// The latest reading of the first target.
    pub fn latest(&self) -> &Reading {
        &self.parts[0].latest
    }

    /// The geometry of the engine's models, if they are on.
    pub fn model(&self) -> Option<String> {
        self.parts[0].counter.model().map(String::from)
    }

    pub fn begin(&mut self) -> Result<(), Failure> {
        Ok(self.parts.iter_mut().try_for_each(|part| part.counter.begin())?)
    }

    /// Takes a reading, which is the `last` if the run is over.
    pub fn read(&mut self, last: bool) -> Result<(), Failure> {
        for part in &mut self.parts {
            part.earlier = part.has_read.then(|| part.latest.clone());
            part.has_read = true;
            let read = if last { Counter::end_into } else { Counter::read_into };
            read(&mut part.counter, &mut part.latest)?;
        }
        Ok(())
    }

    /// The values from the start to the latest reading.
    pub fn totals(&self) -> (Vec<Record>, Vec<Thread>) {
        self.values(|part| part.latest.clone())
    }

    /// The values between the two latest readings.
    pub fn since_last_read(&self) -> (Vec<Record>, Vec<Thread>) {
        self.values(|part| match &part.earlier {
            Some(earlier) => part.latest.since(earlier),
            None => part.latest.clone(),
        })
    }

    fn values(&self, reading: impl Fn(&Part) -> Reading) -> (Vec<Record>, Vec<Thread>) {
        let readings: Vec<_> = self.parts.iter().map(reading).collect();
        let events = readings.iter().flat_map(|reading| reading.tally().into_records()).collect();
        let thread = |ThreadTally { id, name, tally, .. }| Thread {
            name: name.unwrap_or_else(|| self.names[&id].clone()),
            tid: id,
            events: tally.into_records(),
            ..Thread::default()
        };
        let threads = self.per_thread.then(|| readings[0].threads());
        (events, threads.into_iter().flatten().map(thread).collect())
    }
}

fn launch(args: &Args) -> Launch {
    let mut launch = Launch::default();
    (launch.repeatable, launch.per_thread) = (args.repeatable, args.per_thread());
    #[cfg(target_os = "linux")]
    if let Some(program) = args.command.first() {
        launch.refusal = crate::launch::privileged::refusal(program);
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
