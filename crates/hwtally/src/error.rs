//! Faults in what was asked for. An event that cannot be counted is no error: see `Reason`.

use std::fmt;
use std::ops::Range;

use hwtally_report::text::printable;
use unicode_width::UnicodeWidthStr;

/// A request that cannot be met, with its cause and remedy.
///
/// An event that is well named but cannot be counted here is not an error. Its
/// [`Value`](crate::Value) is missing and has a [`Reason`](crate::Reason).
///
/// ```
/// use hwtally::{Counter, ErrorKind};
///
/// let error = Counter::new(["wall-time,page-falts"]).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::UnknownEvent);
/// assert_eq!(error.span(), Some(10..20));
/// assert!(error.to_string().contains("page-faults"));
/// ```
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
    place: Option<(String, Range<usize>)>,
    /// Whether `place` is in the definition at fault, which no outer one may replace.
    is_in_definition: bool,
}

/// The broad class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text is not a well-formed list of events.
    Syntax,
    /// Nothing has this name.
    UnknownEvent,
    /// Several things have this name.
    AmbiguousEvent,
    /// A term, modifier or value does not suit its event.
    InvalidEvent,
    /// The process, thread, CPU or cgroup does not exist.
    NoSuchTarget,
    /// `begin` inside an interval, or `read` or `end` outside one.
    OutOfOrder,
    /// An environment variable or option has a value that it cannot have.
    InvalidSetting,
    /// A file cannot be read or written.
    Io,
    /// A file is no saved result, is damaged, or was saved by a later release.
    InvalidReport,
    /// A heat map of an impossible size, a tile outside it, or a picture that cannot be drawn.
    InvalidMap,
    /// A metric's formula, or a file of definitions, is ill-formed.
    InvalidDefinition,
}

/// An error with no remedy or position yet.
pub fn error(kind: ErrorKind, message: impl Into<String>) -> Error {
    let message = message.into();
    Error(Box::new(Details { kind, message, help: None, place: None, is_in_definition: false }))
}

impl Error {
    /// The broad class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The bytes at fault, within the string of events, or the line of a file, that held them.
    pub fn span(&self) -> Option<Range<usize>> {
        self.0.place.as_ref().map(|(_, span)| span.clone())
    }

    /// The cause and the remedy, without the pointer into the text.
    pub(crate) fn in_one_line(&self) -> String {
        let Details { message, help, .. } = &*self.0;
        help.as_ref().map_or_else(|| message.clone(), |help| format!("{message}; {help}"))
    }

    pub(crate) fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Points at `part`, a slice of `text`, unless the error already points somewhere.
    pub(crate) fn at(mut self, text: &str, part: &str) -> Self {
        let start = part.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
        let span = start..start.saturating_add(part.len());
        if self.0.place.is_none() && text.get(span.clone()).is_some() {
            self.0.place = Some((text.to_owned(), span));
        }
        self
    }

    /// Points into a definition, whose file and line are in `prefix`.
    pub(crate) fn in_definition(mut self, prefix: &str, text: &str, span: Range<usize>) -> Self {
        if !std::mem::replace(&mut self.0.is_in_definition, true) {
            self.0.message.insert_str(0, prefix);
            self.0.place = Some((text.to_owned(), span));
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.0.message))?;
        if let Some((text, span)) = &self.0.place {
            // Of a very long line, only the part around the fault.
            const CONTEXT: usize = 200;
            let from = text.floor_char_boundary(span.start.saturating_sub(CONTEXT));
            let to = text.floor_char_boundary(span.start + CONTEXT);
            let before = &text[from..span.start];
            let indent = " ".repeat(printable(before).width());
            let carets = "^".repeat(printable(&text[span.start..span.end.min(to)]).width().max(1));
            let column = text[..span.start].chars().count() + 1;
            write!(f, "\n  {}\n  {indent}{carets} column {column}", printable(&text[from..to]))?;
        }
        if let Some(help) = &self.0.help {
            write!(f, "\n  help: {}", printable(help))?;
        }
        Ok(())
    }
}

// `?` in `main` and `unwrap` print this form, and their readers need the remedy too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

#[cfg(feature = "report")]
impl From<hwtally_report::LoadError> for Error {
    fn from(why: hwtally_report::LoadError) -> Self {
        let kind = if why.is_io() { ErrorKind::Io } else { ErrorKind::InvalidReport };
        error(kind, why.message()).help(why.help())
    }
}
