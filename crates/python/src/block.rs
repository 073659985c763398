//! What the `with` blocks share.

/// What `__exit__` is told of an exception, which no block here swallows. One `*arguments` would
/// cost every block a tuple.
pub type Ignored<'a, 'py> = &'a pyo3::Bound<'py, pyo3::PyAny>;
