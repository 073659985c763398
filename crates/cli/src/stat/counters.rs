//! The counters of one run: one for the target, or one for each cgroup.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use hwtally::internal::{
    engine_is_chosen, geometry, items, passes, since, thread_records, uses_engine, with_feed,
    with_metrics, with_pass, with_unlabelled, without_exec_watch,
};
use hwtally::{Builder, Counter, Reading, Target};
use hwtally_engine::command::Session;
use hwtally_report::{Record, Thread};

use super::Args;
use super::engine::Engine;
use crate::failure::Failure;
use crate::launch::open_files;

pub struct Counters {
    parts: Vec<Part>,
    /// The names of the threads to report on, taken while they still live.
    threads: BTreeMap<u32, String>,
    engine: Option<Engine>,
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
        let retries = if args.all_cpus && args.per_thread { 20 } else { 0 };
        (0..retries)
            .find_map(|_| Self::try_open(args, pass).ok())
            .map_or_else(|| Self::try_open(args, pass), Ok)
    }

    fn try_open(args: &Args, pass: usize) -> Result<Self, Failure> {
        let mut parts = Vec::new();
        let (lists, feed) = (args.events()?, Engine::new_feed());
        let mut targets = Vec::new();
        for (target, events) in shares(args, lists)? {
            let mut builder = Counter::builder().target(target.clone());
            builder = args.definitions.iter().fold(builder, Builder::definitions);
            builder = with_pass(builder, args.rerun.then_some(pass));
            builder = with_unlabelled(builder, args.is_unlabelled());
            if !targets.contains(&target) {
                builder = with_metrics(builder, &args.metrics);
                targets.push(target.clone());
            }
            if target == Target::Children {
                builder = with_feed(builder, feed.clone());
                #[cfg(target_os = "linux")]
                if let Some(program) = args.command.first() {
                    let refusal = crate::launch::privileged::refusal(program);
                    builder = hwtally::internal::with_refusal(builder, refusal);
                }
            } else {
                open_files::raise_limit();
                if args.all_cpus {
                    builder = without_exec_watch(builder);
                }
            }
            if let Some(source) = args.source() {
                builder = builder.source(source);
            }
            if let Some(cache) = &args.cache {
                builder = builder.cache(cache);
            }
            if let Some(cpus) = &args.cpu {
                builder = builder.cpus(cpus.0.iter().copied());
            }
            let counter = builder.build(events)?;
            parts.push(Part { latest: counter.reading(), earlier: None, has_read: false, counter });
        }
        let engine = uses_engine(&parts[0].counter)
            .then(|| Engine::new(args, feed, geometry(&parts[0].counter)));
        if args.cache.is_some() && !engine_is_chosen(args.source())? {
            return Err(Failure::usage(
                "--cache changes the engine's models, and a PMU is in use or was asked for",
                "add --source emulated, or drop --cache",
            ));
        }
        let of_command = args.target() == Target::Children;
        if args.per_thread && of_command && engine.is_none() {
            return Err(Failure::usage(
                "only the counting engine can count a command's threads one by one as they are born",
                "ask for its events with --source emulated, or start the command and use -p",
            ));
        }
        if args.attributes() && engine.is_none() {
            return Err(Failure::usage(
                "--by and --callgrind divide the counting engine's counts, and it counts none of these events",
                match hwtally_engine::PRESENT {
                    true => "ask for one of its events, such as instructions, and drop --source",
                    false => "it exists only on x86-64 Linux; elsewhere, use perf record",
                },
            ));
        }
        let name = |tid| {
            let name = fs::read(format!("/proc/{tid}/comm")).unwrap_or_default();
            (tid, String::from_utf8_lossy(&name).trim_end_matches('\n').to_owned())
        };
        let tids = if args.per_thread && !of_command {
            thread_records(&parts[0].latest)
        } else {
            BTreeMap::new()
        };
        let threads = tids.into_keys().map(name).collect();
        Ok(Self { threads, parts, engine, per_thread: args.per_thread })
    }

    /// How many runs it takes to count everything.
    pub fn passes(&self, args: &Args) -> usize {
        let each = self.parts.iter().map(|part| passes(&part.counter));
        each.max().filter(|_| args.rerun).unwrap_or(1)
    }

    /// Where the command is to run, if not natively.
    pub fn session(&self) -> Option<Arc<Session>> {
        self.engine.as_ref()?.session()
    }

    pub fn engine_has_counts(&self) -> bool {
        self.engine.as_ref().is_some_and(Engine::has_counts)
    }

    /// The latest reading of the first target.
    pub fn latest(&self) -> &Reading {
        &self.parts[0].latest
    }

    /// The geometry of the engine's models, if they are on.
    pub fn model(&self) -> Option<String> {
        geometry(&self.parts[0].counter).map(|geometry| geometry.to_string())
    }

    pub fn begin(&mut self) -> Result<(), Failure> {
        Ok(self.parts.iter_mut().try_for_each(|part| part.counter.begin())?)
    }

    /// Takes a reading, which is the `last` if the run is over.
    pub fn read(&mut self, last: bool) -> Result<(), Failure> {
        self.engine.iter_mut().for_each(|engine| engine.read(last));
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
        self.values(false, |part| part.latest.clone())
    }

    /// The values between the two latest readings.
    pub fn since_last_read(&self) -> (Vec<Record>, Vec<Thread>) {
        self.values(true, |part| match &part.earlier {
            Some(earlier) => since(&part.latest, earlier),
            None => part.latest.clone(),
        })
    }

    fn values(
        &self,
        since_last_read: bool,
        reading: impl Fn(&Part) -> Reading,
    ) -> (Vec<Record>, Vec<Thread>) {
        let readings: Vec<_> = self.parts.iter().map(reading).collect();
        let events = readings.iter().flat_map(|reading| reading.tally().into_records()).collect();
        if let Some(engine) = self.engine.as_ref().filter(|_| self.per_thread) {
            return (events, engine.threads(&readings[0], since_last_read));
        }
        if self.threads.is_empty() {
            return (events, Vec::new());
        }
        let thread = |(tid, events)| Thread {
            name: self.threads[&tid].clone(),
            tid,
            events,
            ..Thread::default()
        };
        (events, thread_records(&readings[0]).into_iter().map(thread).collect())
    }
}

/// The targets, each with its events.
fn shares<'a>(args: &Args, lists: Vec<&'a str>) -> Result<Vec<(Target, Vec<&'a str>)>, Failure> {
    let in_cgroup =
        |name: &str| if name.is_empty() { Target::System } else { Target::Cgroup(name.into()) };
    let target = match (args.target(), &args.cgroup[..]) {
        (Target::System, []) if args.per_thread => Target::Processes(every_process()),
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
        for (item, events) in items(list)? {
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
