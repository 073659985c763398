//! The libraries' errors as `hwtally.Error`.

use std::fmt::{Debug, Display};

use pyo3::PyErr;

mod python {
    pyo3::import_exception!(hwtally._results, Error);
}

/// `kind` is the name of a variant, and becomes words with hyphens.
pub fn error(kind: impl Debug, message: impl Display) -> PyErr {
    let mut words = String::new();
    for letter in format!("{kind:?}").chars() {
        words.extend((letter.is_uppercase() && !words.is_empty()).then_some('-'));
        words.push(letter.to_ascii_lowercase());
    }
    python::Error::new_err((message.to_string(), words))
}

pub fn raise(cause: hwtally::Error) -> PyErr {
    error(cause.kind(), cause)
}

pub fn raise_pmu(cause: hwtally_pmu::Error) -> PyErr {
    error(cause.kind(), cause)
}

pub fn raise_catalog(cause: hwtally::catalog::Error) -> PyErr {
    match cause {
        hwtally::catalog::Error::List(cause) => raise(cause),
        hwtally::catalog::Error::Cpu(cause) => raise_pmu(cause),
    }
}
