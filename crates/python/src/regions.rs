//! `hwtally.region` and `hwtally.regions`.

use hwtally::embed::pause;
use hwtally::regions::{self, Region};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

use crate::block::Ignored;
use crate::error::raise;
use crate::tally::{make, strings, tally, tuple};

/// What `region(name)` gives: a context manager and a decorator, for any number of uses.
#[pyclass(frozen, module = "hwtally")]
pub struct NamedRegion(String);

#[pymethods]
impl NamedRegion {
    fn __enter__(&self) {
        regions::begin(&self.0);
    }

    #[pyo3(signature = (_kind, _error, _traceback, /))]
    fn __exit__(&self, _kind: Ignored, _error: Ignored, _traceback: Ignored) {
        regions::end(&self.0);
    }

    #[pyo3(signature = (function, /))]
    fn __call__<'py>(
        this: Bound<'py, Self>,
        function: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("hwtally._decorate")?.call_method1("within", (this, function))
    }
}

/// Count a block or a function under a name.
///
/// Write `with region("parse"):` or `@region("parse")`; `@region` alone takes the function's name.
#[pyfunction]
#[pyo3(signature = (name, /))]
pub fn region<'py>(name: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    if let Ok(text) = name.cast::<PyString>() {
        let region = NamedRegion(text.to_string_lossy().into_owned());
        return Ok(Bound::new(name.py(), region)?.into_any());
    }
    let own_name = name.py().import("hwtally._decorate")?.call_method1("name_of", (name,))?;
    region(&own_name)?.call1((name,))
}

/// Open a region that `end` closes.
#[pyfunction]
pub fn begin(name: &Bound<'_, PyString>) {
    regions::begin(&name.to_string_lossy());
}

/// End this thread's innermost open region of this name, and any that are open within it.
#[pyfunction]
pub fn end(name: &Bound<'_, PyString>) {
    regions::end(&name.to_string_lossy());
}

/// Choose the events and metrics of all regions, before the first. HWTALLY_EVENTS overrules it.
#[pyfunction]
pub fn count(events: &Bound<'_, PyAny>) -> PyResult<()> {
    regions::count(strings(events)?).map_err(raise)
}

/// The calls that have ended so far, on every thread. Counting goes on.
#[pyfunction]
pub fn snapshot(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
    let _paused = pause();
    let snapshot = regions::snapshot();
    let threads = tuple(py, snapshot.threads(), |thread| {
        make(py, "Thread", (thread.name(), thread.id(), tree(py, thread.regions())?))
    })?;
    let problems = PyTuple::new(py, snapshot.problems())?;
    let (text, json) = (snapshot.to_string(), snapshot.to_json());
    make(py, "Snapshot", (tree(py, snapshot.regions())?, threads, problems, text, json))
}

fn tree<'py>(py: Python<'py>, regions: &[Region]) -> PyResult<Bound<'py, PyDict>> {
    let by_name = PyDict::new(py);
    for region in regions {
        let spreads = PyDict::new(py);
        for name in region.inclusive().iter().map(hwtally::Value::name) {
            if let Some(s) = region.spread(name) {
                spreads.set_item(
                    name,
                    make(py, "Spread", (s.count, s.min, s.max, s.mean, s.stddev))?,
                )?;
            }
        }
        let (inclusive, exclusive) =
            (tally(py, region.inclusive())?, tally(py, region.exclusive())?);
        let children = tree(py, region.children())?;
        let fields = (region.name(), region.calls(), inclusive, exclusive, spreads, children);
        by_name.set_item(region.name(), make(py, "Region", fields)?)?;
    }
    Ok(by_name)
}
