//! The settings from which a counter is built.

use std::path::PathBuf;

use hwtally_engine::thread::pause;

use super::Counter;
use crate::Scope;
use crate::error::Error;
use crate::event;
use crate::machine::Machine;
use crate::settings::{Launch, Settings, SourceChoice};
use crate::target::Target;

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
    pub(crate) settings: Settings,
}

impl Builder {
    /// What to count. The default is the calling thread.
    pub fn target(mut self, target: Target) -> Self {
        self.settings.target = target;
        self
    }

    /// Counts on these CPUs only.
    ///
    /// With [`Target::System`] and [`Target::Cgroup`] this picks the CPUs to watch. With other
    /// targets the counters run only while the task is on one of them, and a task that spent
    /// time elsewhere gets [scaled](crate::Status::Scaled) values.
    pub fn cpus(mut self, cpus: impl IntoIterator<Item = u32>) -> Self {
        self.settings.cpus = Some(cpus.into_iter().collect());
        self
    }

    /// Counts in this mode each event that names none. Times stay those of both modes.
    pub fn scope(mut self, scope: Scope) -> Self {
        self.settings.scope = Some(scope);
        self
    }

    /// Counts on one core type, such as `atom`, or on those of like units that `name` matches, such
    /// as `uncore_imc_0`. The values are then [partial](crate::Caveat::Partial), and the engine stays off.
    pub fn pmu(mut self, name: impl Into<String>) -> Self {
        self.settings.pmu = Some(name.into());
        self
    }

    /// Has `NAME past threshold` follow each of the vendor's [`metrics`](Self::metrics) that has a
    /// threshold: 1 where the vendor would look closer, and otherwise 0.
    pub fn thresholds(mut self, are_wanted: bool) -> Self {
        self.settings.has_thresholds = are_wanted;
        self
    }

    /// Leaves out the threads and processes that [`Target::Processes`] or [`Target::Threads`] start.
    pub fn without_descendants(mut self) -> Self {
        self.settings.papi.without_descendants = true;
        self
    }

    /// Has the kernel's counters of [`Target::Threads`] start when the thread next executes a program.
    pub fn starting_at_exec(mut self) -> Self {
        self.settings.starts_at_exec = true;
        self
    }

    /// Who counts the events that a PMU would. The default is what the environment variable
    /// `HWTALLY_SOURCE` says, or else [`SourceChoice::Auto`].
    pub fn source(mut self, source: SourceChoice) -> Self {
        self.settings.source = Some(source);
        self
    }

    /// Changes the caches, TLBs and branch predictor behind [modelled](crate::Status::Modelled)
    /// values, which are this machine's unless the environment variable `HWTALLY_CACHE` says
    /// otherwise; beside `estimated-cycles`, they are those of its generic core. A cache is `SIZE/WAYS/LINE`; the parts are `l1i`, `l1d`, `l2` and `llc`, then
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
        self.settings.cache = Some(geometry.into());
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
        self.settings.definitions.push(definition.into());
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
        self.settings.definition_files.push(file.into());
        self
    }

    /// Adds lists as `hwtally stat -M` takes them, in which groups of metrics such as `cache` may
    /// stand. Their values follow those of the events.
    pub fn metrics(mut self, lists: impl IntoIterator<Item: Into<String>>) -> Self {
        self.settings.metrics.extend(lists.into_iter().map(Into::into));
        self
    }

    /// Counts only the PMU's events of one pass, so that none is multiplexed. The first is 0, and
    /// [`Counter::passes`] tells how many there are. The engine's events have the first to themselves,
    /// so that the others are counted natively.
    pub fn pass(mut self, pass: usize) -> Self {
        self.settings.pass = Some(pass);
        self
    }

    /// For values that go where nothing can say that they are modelled or perturbed.
    /// [`SourceChoice::Auto`] then uses the engine only for exact counts that perturb no other.
    pub fn unlabelled(mut self, is_unlabelled: bool) -> Self {
        self.settings.is_unlabelled = is_unlabelled;
        self
    }

    /// Whether to watch the target for privileged programs, at whose exec Linux stops counting.
    /// The watch is on by default, and takes a thread and a ring buffer on each CPU. Without it,
    /// the kernel's counts are [approximate](crate::Caveat::Approximate), since they may be short.
    pub fn watch_privileged(mut self, watches: bool) -> Self {
        self.settings.is_unwatched = !watches;
        self
    }

    /// Lets the engine count [`Target::Children`], which the caller then starts as the
    /// [`command`](crate::command) module describes.
    pub fn launch(mut self, launch: Launch) -> Self {
        self.settings.launch = Some(launch);
        self
    }

    /// Uses what `machine` has found already, so that many counters look at the machine once.
    pub fn machine(mut self, machine: &Machine) -> Self {
        self.settings.machine = machine.clone();
        self
    }

    /// Whether the engine, rather than a PMU, would count the events that both have.
    ///
    /// # Errors
    /// If `HWTALLY_SOURCE` decides, and is ill-formed.
    pub fn chooses_engine(&self) -> Result<bool, Error> {
        self.settings.chooses_engine()
    }

    /// Whether the engine would count any of `events`. It opens none of them.
    ///
    /// # Errors
    /// If an event is ill-formed or unknown.
    pub fn uses_engine(&self, events: impl IntoIterator<Item: AsRef<str>>) -> Result<bool, Error> {
        let mut settings = self.settings.clone();
        let mut events = event::request(events, &mut settings)?;
        crate::backend::engine::claim(&mut events, &settings)?;
        Ok(events.iter().any(|event| matches!(event.kind, event::Kind::Emulated(_))))
    }

    /// Finds the faults of a list of events, and opens none of them.
    ///
    /// # Errors
    /// If an event is ill-formed or unknown.
    pub fn check(&self, list: &str) -> Result<(), Error> {
        event::request([list], &mut self.settings.clone()).map(drop)
    }

    /// Opens a counter. Each string is one event or a list, as `hwtally stat -e` takes it.
    ///
    /// # Errors
    /// If an event is ill-formed or unknown, or the target does not exist. An event that cannot
    /// be counted here is no error: its value will be missing, with the reason.
    pub fn build(mut self, events: impl IntoIterator<Item: AsRef<str>>) -> Result<Counter, Error> {
        let _paused = pause();
        Counter::open(event::request(events, &mut self.settings)?, self.settings)
    }
}
