//! Why a saved result cannot be opened.

use std::fmt;

use crate::text::printable;

/// A file that cannot be opened as a result, with the cause and the remedy.
///
/// ```
/// let error = hwtally_report::Report::load("no-such-file.json").unwrap_err();
/// assert!(error.is_io());
/// assert!(error.message().starts_with("cannot read `no-such-file.json`"));
/// ```
#[derive(Clone)]
pub struct LoadError {
    pub(crate) is_io: bool,
    pub(crate) message: String,
    pub(crate) help: &'static str,
}

impl LoadError {
    /// Whether the file could not be read at all. Otherwise the fault is in what it holds.
    pub fn is_io(&self) -> bool {
        self.is_io
    }

    /// What is wrong, and with which file.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What to do about it.
    pub fn help(&self) -> &str {
        self.help
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  help: {}", printable(&self.message), self.help)
    }
}

// `?` in `main` and `unwrap` print this form, and their readers need the remedy too.
impl fmt::Debug for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for LoadError {}
