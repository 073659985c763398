//! Counts the benchmarks of a harness, for `hwtally suite` or for a folder of one's own.
//!
//! ```
//! use hwtally::regions::Request;
//! use hwtally::suite::{Benchmark, Launcher};
//!
//! let launcher = Launcher::find();
//! let mut request = Request::default();
//! request.events.push("wall-time".into());
//! let mut benchmark = Benchmark::new("sum", launcher.as_ref().map_or(&request, Launcher::request))?;
//! benchmark.start_run(Some(10));
//! benchmark.begin()?;
//! (0..10).for_each(|_| _ = std::hint::black_box((0..1000).sum::<u32>()));
//! benchmark.end()?;
//! let report = benchmark.report().expect("a run has been counted");
//! assert_eq!((report.benchmark.as_deref(), report.runs), (Some("sum"), 10));
//! launcher.map(|launcher| launcher.send(&report)).transpose()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::io;

use hwtally_engine::thread::pause;
use hwtally_engine::{PRESENT, Reach};
use hwtally_report::{Process, Record, Report, benchmark_key, combine, cpu_features};

use crate::regions::Request;
use crate::regions::channel::{self, Sender};
use crate::{Counter, Error, Target};

/// What a benchmark counts where nobody has chosen.
pub const DEFAULT_EVENTS: &str =
    if PRESENT { "estimated-cycles,instructions" } else { "instructions" };

/// The `hwtally suite` that runs this program.
pub struct Launcher {
    sender: Sender,
    request: Request,
}

impl Launcher {
    /// `None` if there is none.
    pub fn find() -> Option<Self> {
        let _paused = pause();
        let (sender, request) = channel::find().filter(|(_, request)| request.is_suite)?;
        Some(Self { sender, request })
    }

    /// What it wants counted.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// Hands it the report of a benchmark.
    ///
    /// # Errors
    /// If it has ended.
    pub fn send(&self, report: &Report) -> io::Result<()> {
        self.sender.send(report)
    }
}

/// One benchmark, on all threads of the process. It has *runs*, of which the latest is reported;
/// the earlier ones warm it up. A run is the sum of its intervals, so set-up can lie between those.
pub struct Benchmark {
    name: String,
    counter: Counter,
    /// Those of the run, unless it only warms up.
    iterations: Option<u32>,
    intervals: Vec<Vec<Record>>,
}

impl Benchmark {
    /// It counts the events and metrics of `request`, or else [`DEFAULT_EVENTS`]; and always `instructions`.
    ///
    /// # Errors
    /// As for [`Builder::build`](crate::Builder::build).
    pub fn new(name: &str, request: &Request) -> Result<Self, Error> {
        let _paused = pause();
        let mut builder = request.builder()?.target(Target::ThisProcess);
        builder = builder.metrics(&request.metrics);
        let counter = builder.build(request.events_of_a_benchmark())?;
        Ok(Self { name: name.into(), counter, iterations: None, intervals: Vec::new() })
    }

    /// Starts a run of so many `iterations`, or with `None` one that only warms up. No two runs may
    /// have the same number, by which their call stacks are told apart.
    pub fn start_run(&mut self, iterations: Option<u32>) {
        self.iterations = iterations.filter(|&iterations| iterations > 0);
        self.intervals.clear();
    }

    /// Starts an interval of the run.
    ///
    /// # Errors
    /// If one is open.
    #[inline]
    pub fn begin(&mut self) -> Result<(), Error> {
        let paused = pause();
        let key = self.iterations.map_or(0, |iterations| benchmark_key(&self.name, iterations));
        paused.enter_benchmark(key, Reach::Process);
        self.counter.begin()
    }

    /// Ends it.
    ///
    /// # Errors
    /// If none is open.
    #[inline]
    pub fn end(&mut self) -> Result<(), Error> {
        let paused = pause();
        let tally = self.counter.end();
        paused.enter_benchmark(0, Reach::Process);
        self.intervals.push(tally?.into_records());
        Ok(())
    }

    /// How many iterations to count, if the run so far was one. They are few, and depend on nothing
    /// but the size of the work, so that two builds nearly always get the same number.
    pub fn iterations_wanted(&self) -> u32 {
        let all = self.intervals.iter().flatten().filter(|record| record.name == "instructions");
        match all.map(|record| record.value?.count()).sum() {
            Some(..10_000_u64) => 64,
            Some(10_000..1_000_000) => 8,
            Some(1_000_000..100_000_000) | None => 2,
            _ => 1,
        }
    }

    /// The mean of the run's iterations. `None` if it only warms up, or has had no interval.
    pub fn report(&self) -> Option<Report> {
        let runs = self.iterations.filter(|_| !self.intervals.is_empty())?;
        let mut events = combine::per_iteration(&self.intervals, runs);
        Some(Report {
            benchmark: Some(self.name.clone()),
            command: std::env::args_os().take(1).map(|it| it.to_string_lossy().into()).collect(),
            runs,
            processes: vec![Process::this()],
            model: self.counter.model().map(Into::into),
            cpu_features: cpu_features(),
            metrics: events.extract_if(.., |record| record.is_metric).collect(),
            events,
            ..Report::default()
        })
    }
}

impl Request {
    /// The lists of events that a benchmark counts.
    pub fn events_of_a_benchmark(&self) -> Vec<&str> {
        let mut lists: Vec<_> = self.events.iter().map(String::as_str).collect();
        if lists.is_empty() && self.metrics.is_empty() {
            lists.push(DEFAULT_EVENTS);
        }
        if !lists.iter().flat_map(|list| list.split(',')).any(|name| name.trim() == "instructions")
        {
            lists.push("instructions");
        }
        lists
    }
}
