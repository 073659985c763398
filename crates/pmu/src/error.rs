use alloc::string::String;
use core::fmt;

/// Why a name, a value or a set of events was refused.
///
/// It prints as the cause, followed by a line of help where there is a remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
}

/// The sorts of [`Error`] that a program may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No processor has this name.
    UnknownCpu,
    /// No event has this name.
    UnknownEvent,
    /// The event belongs to another processor, or to the uncore.
    OtherCpu,
    /// The name or number has more than one meaning here.
    Ambiguous,
    /// A mask is unknown or missing, or masks do not combine.
    BadMask,
    /// A modifier is unknown, or contradicts the event or another modifier.
    BadModifier,
    /// A value is not a number, is too wide for its field or sets reserved bits.
    BadValue,
    /// The events do not fit the counters.
    DoesNotFit,
    /// A vendor's file cannot be read or understood.
    BadFile,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Error { kind, message: message.into(), help: None }
    }

    pub(crate) fn with_help(self, help: impl Into<String>) -> Self {
        Error { help: Some(help.into()), ..self }
    }

    /// What sort of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The cause, without the help.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The remedy, if one is known.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

impl core::error::Error for Error {}

/// Joins words as a sentence does: "A", "A or B", "A, B or C". A long list is cut short.
///
/// It is how this crate's errors list names, for a caller that words its own alike.
///
/// ```
/// assert_eq!(hwtally_pmu::listing(["MUL", "DIV", "FLOPS"], "or"), "MUL, DIV or FLOPS");
/// ```
pub fn listing<T: fmt::Display>(items: impl IntoIterator<Item = T>, conjunction: &str) -> String {
    use alloc::{format, string::ToString, vec::Vec};
    const LONGEST: usize = 24;
    let mut items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.len() > LONGEST {
        let more = items.split_off(LONGEST - 1).len();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} {conjunction} {last}", rest.join(", ")),
        _ => items.concat(),
    }
}
