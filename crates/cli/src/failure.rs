//! Why the program stops, and with which status.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

pub use hwtally_report::text::in_words;
use hwtally_report::text::printable;

/// A sub-command's exit status, or the failure that stopped it.
pub type Outcome = Result<u8, Failure>;

#[derive(Debug)]
pub struct Failure {
    pub exit: u8,
    text: String,
}

impl Failure {
    pub fn new(exit: u8, message: impl Display, help: impl Display) -> Self {
        let (message, help) = (message.to_string(), help.to_string());
        Self { exit, text: format!("{}\n  help: {}", printable(&message), printable(&help)) }
    }

    /// A bad flag, name or file.
    pub fn usage(message: impl Display, help: impl Display) -> Self {
        Self::new(2, message, help)
    }

    /// The file that `flag` names cannot be opened.
    pub fn unwritable(flag: &str, path: &Path, why: &io::Error) -> Self {
        let help = format!("give {flag} a file in a folder that exists and that you may write to");
        Self::usage(cannot_write(path, why), help)
    }

    /// A failure of our own, or of the machine.
    pub fn own(message: impl Display, help: impl Display) -> Self {
        Self::new(125, message, help)
    }
}

pub fn cannot_write(path: &Path, why: &io::Error) -> String {
    format!("cannot write to `{}`: {}", path.display(), in_words(why))
}

impl From<hwtally::Error> for Failure {
    fn from(error: hwtally::Error) -> Self {
        Self { exit: 2, text: error.to_string() }
    }
}

impl From<hwtally_report::LoadError> for Failure {
    fn from(error: hwtally_report::LoadError) -> Self {
        Self::usage(error.message(), error.help())
    }
}

impl From<hwtally_pmu::Error> for Failure {
    fn from(error: hwtally_pmu::Error) -> Self {
        let text = error.to_string();
        let lines: Vec<_> = text.split("\n  ").map(printable).collect();
        Self { exit: 2, text: lines.join("\n  ") }
    }
}

impl From<hwtally::catalog::Error> for Failure {
    fn from(error: hwtally::catalog::Error) -> Self {
        match error {
            hwtally::catalog::Error::List(error) => error.into(),
            hwtally::catalog::Error::Cpu(error) => error.into(),
        }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
