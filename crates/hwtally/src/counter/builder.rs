//! The settings from which a counter is built.

use std::path::PathBuf;

use hwtally_engine::thread::pause;

use super::{Counter, embed};
use crate::source::emulated::{Feed, SourceChoice};
use crate::{Error, Reason, Target, event};

/// The settings of a [`Counter`].
///
/// ```
/// use hwtally::{Counter, Target};
///
/// let mut counter = Counter::builder().target(Target::ThisProcess).build(["page-faults"])?;
/// let (_, tally) = counter.measure(|| std::thread::spawn(|| vec![1_u8; 1 << 20]).join())?;
/// println!("{tally}");
/// # Ok::<(), hwtally::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    pub(crate) target: Target,
    pub(crate) cpus: Option<Vec<u32>>,
    pub(crate) source: Option<SourceChoice>,
    pub(crate) cache: Option<String>,
    pub(crate) feed: Option<Feed>,
    pub(crate) tuning: embed::Tuning,
    pub(crate) definitions: Vec<String>,
    pub(crate) definition_files: Vec<PathBuf>,
    /// Further lists, in which groups of metrics may stand.
    pub(crate) metrics: Vec<String>,
    /// The one pass to count, in place of all in turns.
    pub(crate) pass: Option<usize>,
    /// Why the kernel's counters would open, and yet not count the target.
    pub(crate) refusal: Option<Reason>,
    /// The values go where nothing can say that they are modelled or perturbed.
    pub(crate) is_unlabelled: bool,
    /// The target is not watched for an exec that drops its counters.
    pub(crate) is_unwatched: bool,
}

impl Builder {
    /// What to count. The default is the calling thread.
    pub fn target(mut self, target: Target) -> Self {
        self.target = target;
        self
    }

    /// Counts on these CPUs only.
    ///
    /// With [`Target::System`] and [`Target::Cgroup`] this picks the CPUs to watch. With other
    /// targets the counters run only while the task is on one of them, and a task that spent
    /// time elsewhere gets [scaled](crate::Status::Scaled) values.
    pub fn cpus(mut self, cpus: impl IntoIterator<Item = u32>) -> Self {
        self.cpus = Some(cpus.into_iter().collect());
        self
    }

    /// Who counts the events that a PMU would. The default is what the environment variable
    /// `HWTALLY_SOURCE` says, or else [`SourceChoice::Auto`].
    pub fn source(mut self, source: SourceChoice) -> Self {
        self.source = Some(source);
        self
    }

    /// Changes the caches, TLBs and branch predictor behind [modelled](crate::Status::Modelled)
    /// values, which are this machine's unless the environment variable `HWTALLY_CACHE` says
    /// otherwise. A cache is `SIZE/WAYS/LINE`; the parts are `l1i`, `l1d`, `l2` and `llc`, then
    /// `itlb` and `dtlb` as `ENTRIES/WAYS/PAGE`, and `branch` as `COUNTERS`. An impossible
    /// geometry is an error of [`build`](Self::build).
    ///
    /// ```
    /// use hwtally::{Counter, SourceChoice};
    ///
    /// let data = vec![1_u64; 1 << 16];
    /// let builder = Counter::builder().source(SourceChoice::Emulated).cache("l1d=16K/4/64");
    /// let mut counter = builder.build(["L1-dcache-load-misses"])?;
    /// let (_, tally) = counter.measure(|| data.iter().sum::<u64>())?;
    /// assert!(tally["L1-dcache-load-misses"].count().is_none_or(|misses| misses >= 8192));
    /// # Ok::<(), hwtally::Error>(())
    /// ```
    pub fn cache(mut self, geometry: impl Into<String>) -> Self {
        self.cache = Some(geometry.into());
        self
    }

    /// Defines a metric, as `name = formula` or `name [unit] = formula`. It is counted only if
    /// [`build`](Self::build) is given its name, or that of a metric which uses it.
    ///
    /// ```
    /// let mut counter = hwtally::Counter::builder()
    ///     .define(r#"ms = "wall-time" / 1e6"#)
    ///     .build([r#"fault_rate [/ms] = "page-faults" / ms"#, "ipc"])?;
    /// let (_, tally) = counter.measure(|| vec![1_u8; 1 << 20])?;
    /// assert_eq!(tally["fault_rate"].unit(), Some("/ms"));
    /// let ipc: Option<f64> = tally["ipc"].as_f64();
    /// # Ok::<(), hwtally::Error>(())
    /// ```
    pub fn define(mut self, definition: impl Into<String>) -> Self {
        self.definitions.push(definition.into());
        self
    }

    /// Takes definitions of metrics from a TOML file, after those of the files that the
    /// environment variable `HWTALLY_DEFINITIONS` names. [`build`](Self::build) reads it.
    ///
    /// ```toml
    /// [metrics]
    /// twice = "2 * instructions"
    /// faults_per_ms = { formula = '"page-faults" / ("task-clock" / 1e6)', unit = "/ms" }
    /// ```
    pub fn definitions(mut self, file: impl Into<PathBuf>) -> Self {
        self.definition_files.push(file.into());
        self
    }

    /// Opens a counter. Each string is one event or a list, as `hwtally stat -e` takes it.
    ///
    /// # Errors
    /// If an event is ill-formed or unknown, or the target does not exist. An event that cannot
    /// be counted here is no error: its value will be missing, with the reason.
    pub fn build(self, events: impl IntoIterator<Item: AsRef<str>>) -> Result<Counter, Error> {
        let _paused = pause();
        Counter::open(event::request(events, &self)?, self)
    }
}

/// Adds lists as `hwtally stat -M` takes them, whose values follow those of the events.
pub fn with_metrics(builder: Builder, lists: &[String]) -> Builder {
    Builder { metrics: lists.to_vec(), ..builder }
}

/// Counts only the PMU's events of one pass, of which the first is 0.
pub fn with_pass(builder: Builder, pass: Option<usize>) -> Builder {
    Builder { pass, ..builder }
}

/// Lets every event that needs a kernel counter be missing, if there is a reason.
pub fn with_refusal(builder: Builder, refusal: Option<Reason>) -> Builder {
    Builder { refusal, ..builder }
}

/// If `is_unlabelled`, lets [`SourceChoice::Auto`] use the engine only for exact counts, and only
/// if that perturbs no other value.
pub fn with_unlabelled(builder: Builder, is_unlabelled: bool) -> Builder {
    Builder { is_unlabelled, ..builder }
}

/// For those who count hundreds of processes, and cannot spare each the watch for privileged
/// programs: a thread, and a ring on each CPU.
pub fn without_exec_watch(builder: Builder) -> Builder {
    Builder { is_unwatched: true, ..builder }
}

/// Finds the faults of a list of events, and opens nothing.
pub fn check_events(builder: &Builder, list: &str) -> Result<(), Error> {
    event::request([list], builder).map(drop)
}
