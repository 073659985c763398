//! What the pytest plugin needs: counting a benchmark, and saving or sending its report.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use hwtally::ErrorKind;
use hwtally::embed::pause;
use hwtally::regions::Request;
use hwtally::suite::Launcher;
use hwtally_report::text::in_words;
use hwtally_report::{Report, environment};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::error::{error, raise};
use crate::local::Local;

/// The benchmarks of one run of pytest.
#[pyclass(frozen, module = "hwtally")]
pub struct Suite {
    launcher: Option<Launcher>,
    request: Request,
    /// Those that wait to be saved.
    reports: Mutex<Vec<Report>>,
}

#[pymethods]
impl Suite {
    /// `hwtally suite` chooses the events in the place of these, if it runs this program.
    #[new]
    fn new(events: Vec<String>) -> Self {
        let (launcher, mut own) = (Launcher::find(), Request::default());
        own.events = events;
        let request = launcher.as_ref().map_or(own, |launcher| launcher.request().clone());
        Self { launcher, request, reports: Mutex::default() }
    }

    #[getter]
    fn has_launcher(&self) -> bool {
        self.launcher.is_some()
    }

    #[getter]
    fn wants_stacks(&self) -> bool {
        self.request.wants_stacks
    }

    /// Raise if an event is unknown, or no suite can be saved in `folder`.
    fn check(&self, folder: PathBuf) -> PyResult<()> {
        hwtally::suite::Benchmark::new("", &self.request).map_err(raise)?;
        hwtally_report::Suite::check(&folder).map_err(|why| unwritable(&folder, &why))
    }

    fn benchmark(&self, name: &str) -> PyResult<Benchmark> {
        let benchmark = hwtally::suite::Benchmark::new(name, &self.request).map_err(raise)?;
        Ok(Benchmark(Local::new(benchmark)))
    }

    /// Take the `report` of a benchmark whose test has ended.
    fn add(&self, report: &Counted, has_failed: bool, problems: Vec<String>) -> PyResult<()> {
        let settings = std::env::vars_os().filter(|(name, _)| environment::is_setting(name));
        let environment = Some(environment::digests(&settings.collect::<BTreeMap<_, _>>()));
        let report =
            Report { exit: Some(has_failed.into()), environment, problems, ..report.0.clone() };
        match &self.launcher {
            Some(launcher) => launcher.send(&report)?,
            None => self.reports.lock().unwrap_or_else(PoisonError::into_inner).push(report),
        }
        Ok(())
    }

    /// Save them, and give their table; or None if there are none.
    fn save(&self, folder: PathBuf) -> PyResult<Option<String>> {
        let reports =
            std::mem::take(&mut *self.reports.lock().unwrap_or_else(PoisonError::into_inner));
        let suite = hwtally_report::Suite::new(reports);
        suite.save(&folder).map_err(|why| unwritable(&folder, &why))?;
        Ok((suite.iter().len() > 0).then(|| suite.to_string()))
    }
}

fn unwritable(folder: &std::path::Path, why: &std::io::Error) -> PyErr {
    let what = format!("cannot write to `{}`: {}", folder.display(), in_words(why));
    error(ErrorKind::Io, format!("{what}\n  help: name a folder that you may write to"))
}

/// The report of one benchmark.
#[pyclass(frozen, module = "hwtally")]
pub struct Counted(Report);

/// One benchmark. It has runs, of which the latest is reported.
#[pyclass(frozen, module = "hwtally")]
pub struct Benchmark(Local<hwtally::suite::Benchmark>);

#[pymethods]
impl Benchmark {
    /// Start a run of so many `iterations`, or with None one that only warms up.
    fn start_run(&self, iterations: Option<u32>) -> PyResult<()> {
        self.0.with(|benchmark| benchmark.start_run(iterations))
    }

    /// Add so many calls of `function` to the run, and give the result of the last.
    fn count<'py>(
        &self,
        function: &Bound<'py, PyAny>,
        arguments: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
        calls: u32,
    ) -> PyResult<Bound<'py, PyAny>> {
        let keywords = Some(keywords).filter(|keywords| !keywords.is_empty());
        let call = || function.call(arguments, keywords);
        self.switch(hwtally::suite::Benchmark::begin)?;
        let result = (1..calls).try_for_each(|_| call().map(drop)).and_then(|()| call());
        self.switch(hwtally::suite::Benchmark::end)?;
        result
    }

    /// How many iterations to count, if the run so far was one.
    fn iterations_wanted(&self) -> PyResult<u32> {
        self.0.with(|benchmark| benchmark.iterations_wanted())
    }

    fn report(&self) -> PyResult<Option<Counted>> {
        self.0.with(|benchmark| benchmark.report().map(Counted))
    }
}

impl Benchmark {
    #[inline(always)]
    fn switch(
        &self,
        how: fn(&mut hwtally::suite::Benchmark) -> Result<(), hwtally::Error>,
    ) -> PyResult<()> {
        let _paused = pause();
        self.0.with(how)?.map_err(raise)
    }
}

/// Have the programs that this process starts run at the same addresses each time, if the system allows.
#[pyfunction]
pub fn fix_layout() -> bool {
    hwtally::command::fix_layout()
}

/// The variables that a repeatable run sets, unless the user has.
#[pyfunction]
pub fn repeatable_defaults() -> BTreeMap<&'static str, &'static str> {
    environment::DEFAULTS.into()
}

/// Have Python 3.10 or 3.11 name its functions in the engine's call stacks, or cease to.
#[pyfunction]
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), expect(unused_variables))]
pub fn name_functions(py: Python<'_>, is_on: bool) {
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    crate::trampoline::switch(py, is_on);
}
