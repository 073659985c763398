//! Profiles from samples.
//!
//! Three threads work while the command runs, each feeding the next, so that none waits for slower work:
//! the first empties the kernel's rings, the second unwinds each sample and adds it to its stack, and the
//! third reads symbols and names each new address. A copy of a stack lives only until it is unwound, and
//! little is left to do when the command ends.

mod account;
mod container;
mod files;
mod jit;
mod processes;
mod sites;
mod stacks;
mod summary;

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub use hwtally::sampling::Sampler;
use hwtally::sampling::{Observation, Options, Rate};
use hwtally::{Builder, Cause, Target};
use hwtally_report::{Record, Report};

use super::places::Places;
use crate::failure::{Failure, in_words};
use crate::stat::switches::Switches;
use crate::stat::{Args, Counters, counters};
use sites::Sites;
use stacks::{Collector, Stacks};
use summary::Summary;

/// How often the rings are emptied at least. A program's file must be opened before it is deleted.
const DRAIN_PERIOD: Duration = Duration::from_millis(10);
/// So many bytes of stacks may wait to be unwound. Then the rings fill up, and the kernel counts what is lost.
const BACKLOG: usize = 256 << 20;
/// At most so many observations are passed on at once, which wakes the unwinder once.
const BATCH: usize = 32;

/// Whether a command's `event` can be sampled.
pub fn is_possible(builder: Builder, event: &str) -> bool {
    let sampler = Sampler::open(builder.target(Target::Children), [event], Options::default());
    sampler.is_ok_and(|sampler| sampler.values().iter().all(is_sampled))
}

/// A metric of no counts has no value yet.
fn is_sampled(record: &Record) -> bool {
    record.reason.as_ref().is_none_or(|why| why.cause() == Cause::Undefined)
}

/// `profile` refuses what cannot be sampled, but for some metrics of a group. `stat` gives its total.
pub fn open(args: &Args) -> Result<Sampler, Failure> {
    let mut builder = args.builder().target(args.target()).metrics(&args.metrics.lists);
    if args.target() == Target::Children {
        builder = builder.launch(counters::launch(args));
    }
    let rate = args.rate.freq.map(Rate::Frequency).or(args.rate.count.map(Rate::Period));
    let options = Options { rate, with_stacks: args.wants_stacks() };
    let sampler = Sampler::open(builder, args.events()?, options)?;

    let (sampled, others): (Vec<_>, Vec<_>) =
        sampler.values().iter().partition(|own| is_sampled(own));
    let has_metrics = sampled.iter().any(|record| record.is_metric);
    let is_needed = |other: &&&Record| {
        sampled.is_empty() || args.profile.is_some() && !(other.is_metric && has_metrics)
    };
    let Some(Record { name, reason: Some(why), .. }) = others.iter().find(is_needed) else {
        return Ok(sampler);
    };
    let remedy = match why.cause() {
        Cause::NoPmu => {
            "sample time with -e cpu-clock, or profile the counting engine's events, such as \
                         estimated-cycles, without -F, -c, -p and --source hardware"
        }
        _ => why.remedy().unwrap_or_default(),
    };
    Err(Failure::usage(format!("`{name}` cannot be sampled: {}", why.what()), remedy))
}

/// The sampling of one run.
pub struct Sampling {
    /// Closing it ends the first thread, and so the others.
    stop: PipeWriter,
    drainer: JoinHandle<Sampler>,
    unwinder: JoinHandle<Stacks>,
    /// Gives the place of each site.
    namer: JoinHandle<Vec<usize>>,
    has_stacks: bool,
}

impl Sampling {
    pub fn start(
        sampler: Sampler,
        args: &Args,
        switches: Switches,
        places: &Arc<Mutex<Places>>,
    ) -> Result<Self, Failure> {
        let (has_stacks, places) = (args.wants_stacks(), Arc::clone(places));
        let running = [&args.pid[..], &args.tid].concat();
        let (observations, backlog): (_, Receiver<Vec<_>>) =
            mpsc::sync_channel(BACKLOG / BATCH / sampler.stack_copy().max(16 << 10));
        let (requests, to_name) = mpsc::channel();
        let (attaching, attached) = mpsc::channel::<()>();
        let unwind = move || {
            let mut collector =
                Collector::new(Sites::new(requests, has_stacks), switches, has_stacks);
            running.into_iter().for_each(|id| collector.attach(id));
            drop(attaching);
            backlog.into_iter().flatten().for_each(|seen| collector.observe(seen));
            collector.finish()
        };
        let start = || {
            let (stopped, stop) = io::pipe()?;
            // What running processes have mapped is read only now, so that no change goes unseen.
            sampler.start();
            let drainer = spawn(move || drain(sampler, &stopped, &observations))?;
            let namer = spawn(move || sites::name(to_name, &places))?;
            let unwinder = spawn(unwind)?;
            // Once the run has begun, they may end at any time.
            let _ = attached.recv();
            Ok(Self { stop, drainer, unwinder, namer, has_stacks })
        };
        start().map_err(|error: io::Error| {
            Failure::own(
                format!("cannot start to sample: {}", in_words(&error)),
                "raise `ulimit -n` and `-u`",
            )
        })
    }

    /// The run's profile and its problems, or `None` if nothing was to be counted. With `--only`, the totals
    /// of its `report` become those of the functions.
    pub fn finish(
        self,
        places: &Mutex<Places>,
        counters: &Counters,
        report: &mut Report,
    ) -> Result<Option<Report>, Failure> {
        drop(self.stop);
        let (sampler, stacks, place_of) =
            (join(self.drainer), join(self.unwinder), join(self.namer));
        let places = &*places.lock().unwrap_or_else(PoisonError::into_inner);
        let summary = Summary { sampler: &sampler, stacks: &stacks, place_of: &place_of, places };
        let has_counts = counters.had_one_phase_for_all();
        has_counts.then(|| summary.report(counters.latest(), self.has_stacks, report)).transpose()
    }
}

fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    thread::Builder::new().name("hwtally".into()).spawn(work)
}

fn join<T>(thread: JoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// On a busy machine, a thread that wakes may wait for longer than a ring lasts. Anybody may ask for short
/// turns, which since Linux 6.12 come sooner, and root for precedence too. If both are refused, more is lost.
fn ask_to_run_promptly() {
    const TURN: u64 = 100_000;
    const NICENESS: i32 = -10;
    // SAFETY: the attributes are plain numbers, and state their own size.
    unsafe {
        let mut attr: libc::sched_attr = std::mem::zeroed();
        libc::setpriority(libc::PRIO_PROCESS, 0, NICENESS);
        attr.sched_nice = libc::getpriority(libc::PRIO_PROCESS, 0);
        (attr.size, attr.sched_runtime) = (size_of_val(&attr) as u32, TURN);
        attr.sched_flags = libc::SCHED_FLAG_KEEP_POLICY as u64;
        libc::syscall(libc::SYS_sched_setattr, 0, &raw const attr, 0);
    }
}

fn drain(mut sampler: Sampler, stopped: &PipeReader, to: &SyncSender<Vec<Observation>>) -> Sampler {
    ask_to_run_promptly();
    // If the unwinder has gone, joining it tells why.
    let send = |all: Vec<_>| {
        let mut rest = all.into_iter();
        while rest.len() > 0 {
            let _ = to.send(rest.by_ref().take(BATCH).collect());
        }
    };
    while !sampler.wait(DRAIN_PERIOD, stopped.as_fd()) {
        send(sampler.take());
    }
    send(sampler.stop());
    sampler
}
