//! Values on their way into and out of Python.

use hwtally::{Tally, Value};
use pyo3::call::PyCallArgs;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

/// An instance of a class of `hwtally._results`.
pub fn make<'py>(
    py: Python<'py>,
    class: &str,
    fields: impl PyCallArgs<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    py.import("hwtally._results")?.getattr(class)?.call1(fields)
}

/// A tuple of what `each` makes of the items.
pub fn tuple<'py, T>(
    py: Python<'py>,
    items: impl IntoIterator<Item = T>,
    each: impl FnMut(T) -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyTuple>> {
    PyTuple::new(py, items.into_iter().map(each).collect::<PyResult<Vec<_>>>()?)
}

pub fn tally<'py>(py: Python<'py>, tally: &Tally) -> PyResult<Bound<'py, PyAny>> {
    make(py, "Tally", (tuple(py, tally, |each| value(py, each))?, tally.to_string()))
}

pub fn value<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    let number = match value.count() {
        Some(count) => count.into_pyobject(py)?.into_any(),
        None => value.as_f64().into_pyobject(py)?,
    };
    let fields = (
        value.name(),
        number,
        value.unit(),
        value.status().to_string(),
        value.source().to_string(),
        value.scope().to_string(),
        PyTuple::new(py, value.caveats().iter().map(ToString::to_string))?,
        value.coverage(),
        value.raw(),
        value.reason().map(|reason| reason.cause().to_string()),
        value.reason().map(ToString::to_string),
    );
    make(py, "Value", fields)
}

/// One string, or any number of them.
pub fn strings(one_or_many: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    if one_or_many.is_instance_of::<PyString>() {
        return Ok(vec![one_or_many.extract()?]);
    }
    one_or_many.try_iter()?.map(|item| item?.extract()).collect()
}
