//! `hwtally.Counter`.

use std::path::PathBuf;

use hwtally::embed::pause;
use hwtally::{Builder, ErrorKind, Tally, Target};
use pyo3::prelude::*;

use crate::block::Ignored;
use crate::error::{error, raise};
use crate::local::Local;
use crate::tally::{strings, tally};

/// Counts events and metrics over intervals of your choosing, such as a `with` block.
///
/// It counts all threads of the process unless it is given a target, and stays on the thread that
/// made it.
#[pyclass(frozen, module = "hwtally")]
pub struct Counter {
    counter: Local<hwtally::Counter>,
    last: std::sync::Mutex<Option<Tally>>,
}

/// The settings that heat maps have too.
pub fn builder(
    source: Option<&str>,
    cache: Option<&str>,
    definitions: Option<PathBuf>,
) -> PyResult<Builder> {
    let builder = definitions.into_iter().fold(hwtally::Counter::builder(), Builder::definitions);
    let builder = cache.into_iter().fold(builder, Builder::cache);
    let source = source.map(str::parse).transpose().map_err(raise)?;
    Ok(source.into_iter().fold(builder, Builder::source))
}

fn target_of(
    word: Option<&str>,
    pids: Option<Vec<u32>>,
    cgroup: Option<PathBuf>,
) -> PyResult<Target> {
    Ok(match (word, pids, cgroup) {
        (Some("thread"), None, None) => Target::ThisThread,
        (None | Some("process"), None, None) => Target::ThisProcess,
        (Some("children"), None, None) => Target::Children,
        (Some("system"), None, None) => Target::System,
        (None, Some(pids), None) => Target::Processes(pids),
        (None, None, Some(cgroup)) => Target::Cgroup(cgroup),
        _ => {
            let message = "there is no such target\n  help: give pids, or cgroup, or a target: \
                           'thread', 'process', 'children' or 'system'";
            return Err(error(ErrorKind::InvalidSetting, message));
        }
    })
}

impl Counter {
    fn close(&self) -> PyResult<Tally> {
        let ended = self.counter.with(hwtally::Counter::end)?.map_err(raise)?;
        *self.last() = Some(ended.clone());
        Ok(ended)
    }

    fn last(&self) -> std::sync::MutexGuard<'_, Option<Tally>> {
        self.last.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

// Each method pauses the engine, so that what it does is counted by no interval.
#[pymethods]
impl Counter {
    #[new]
    #[pyo3(signature = (events, *, source=None, cache=None, definitions=None, target=None, pids=None, cgroup=None, cpus=None))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn new(
        events: &Bound<'_, PyAny>,
        source: Option<&str>,
        cache: Option<&str>,
        definitions: Option<PathBuf>,
        target: Option<&str>,
        pids: Option<Vec<u32>>,
        cgroup: Option<PathBuf>,
        cpus: Option<Vec<u32>>,
    ) -> PyResult<Self> {
        let _paused = pause();
        let builder = builder(source, cache, definitions)?.target(target_of(target, pids, cgroup)?);
        let builder = cpus.into_iter().fold(builder, Builder::cpus);
        let counter = builder.build(strings(events)?).map_err(raise)?;
        Ok(Self { counter: Local::new(counter), last: Default::default() })
    }

    /// Start a fresh interval.
    fn begin(&self) -> PyResult<()> {
        let _paused = pause();
        self.counter.with(hwtally::Counter::begin)?.map_err(raise)
    }

    /// The values since the interval began. It goes on.
    fn read<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let _paused = pause();
        tally(py, &self.counter.with(hwtally::Counter::read)?.map_err(raise)?)
    }

    /// End the interval and give its values.
    fn end<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let _paused = pause();
        tally(py, &self.close()?)
    }

    /// The values of the interval that ended last.
    #[getter(tally)]
    fn last_tally<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let _paused = pause();
        let last = self.last().clone().ok_or_else(|| {
            let message = "no interval has ended yet\n  help: within one, call read()";
            error(ErrorKind::OutOfOrder, message)
        })?;
        tally(py, &last)
    }

    fn __enter__(this: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        this.get().begin().map(|()| this)
    }

    #[pyo3(signature = (_kind, _error, _traceback, /))]
    fn __exit__(&self, _kind: Ignored, _error: Ignored, _traceback: Ignored) -> PyResult<()> {
        let _paused = pause();
        self.close().map(drop)
    }
}
