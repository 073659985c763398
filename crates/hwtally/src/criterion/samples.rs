//! Counts the samples of the one benchmark that a process of the [driver](super::driver) runs.

use std::fmt;
use std::panic::resume_unwind;

use super::driver::{self, COUNTED, NAME_VARIABLE};
use crate::suite::{Benchmark, Launcher};

pub struct Samples {
    launcher: Launcher,
    name: String,
    /// Made at the first interval, so that the set-up before runs without the models.
    benchmark: Option<Benchmark>,
    /// Those of the sample that is under way, and of the last that is wanted.
    iterations: u32,
    wanted: u32,
    /// Whether the next interval adds to the earlier ones. Otherwise it replaces them, as when a
    /// benchmark calls `iter` twice.
    adds: bool,
    /// The report of the latest whole sample.
    report: Option<hwtally_report::Report>,
}

impl Samples {
    /// `None` unless `hwtally suite` runs this program. In the process that it has started, this does not return.
    pub fn of_suite() -> Option<Self> {
        let launcher = Launcher::find()?;
        let Some(name) = std::env::var_os(NAME_VARIABLE) else { driver::run_all() };
        let name = name.to_string_lossy().into_owned();
        Some(Self {
            launcher,
            name,
            benchmark: None,
            iterations: 1,
            wanted: 1,
            adds: false,
            report: None,
        })
    }

    pub fn start(&mut self) {
        assert!(
            !self.name.is_empty(),
            "hwtally suite cannot choose among these benchmarks; call Criterion's configure_from_args"
        );
        let benchmark = self.benchmark.get_or_insert_with(|| {
            Benchmark::new(&self.name, self.launcher.request())
                .expect("hwtally suite has tried the events")
        });
        if !std::mem::take(&mut self.adds) {
            benchmark.start_run(Some(self.iterations));
        }
        benchmark.begin().expect("Criterion ends each interval");
    }

    pub fn end(&mut self) {
        self.benchmark
            .as_mut()
            .and_then(|it| it.end().ok())
            .expect("Criterion starts each interval");
    }

    /// Criterion has added an interval to its sum, or has begun a new sum.
    pub fn set_adding(&mut self, adds: bool) {
        self.adds = adds;
    }

    /// Ends a sample. After the last, this unwinds through Criterion, which cannot be told to stop, so
    /// that the benchmark's own destructors run.
    pub fn end_sample(&mut self) {
        // With `iter_custom` there are no intervals, and Criterion would go on for good.
        let Some(benchmark) = &self.benchmark else { std::process::exit(0) };
        if self.iterations == 1 {
            self.wanted = benchmark.iterations_wanted();
        }
        (self.report, self.adds) = (benchmark.report(), false);
        if self.iterations >= self.wanted {
            self.hand_over();
            resume_unwind(Box::new(COUNTED));
        }
        self.iterations *= 2;
    }

    fn hand_over(&mut self) {
        self.benchmark = None;
        if self.report.take().is_some_and(|report| self.launcher.send(&report).is_ok()) {
            println!("{COUNTED}");
        }
    }
}

impl Drop for Samples {
    /// A group's own `measurement_time` may have run out before the last sample.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.hand_over();
        }
    }
}

impl fmt::Debug for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Samples").field(&self.name).finish()
    }
}
