//! Why a value is missing, and what to do about it.

use std::fmt;

use super::Cause;

/// Why a value is missing. It prints as one line: what went wrong, then the remedy.
///
/// ```
/// use hwtally_report::{Cause, reason};
///
/// let why = reason(Cause::NoPermission, "perf_event_paranoid is 3", "lower it to 2");
/// let worth_trying_as_root = why.cause() == Cause::NoPermission;
/// assert_eq!(why.what(), "perf_event_paranoid is 3");
/// assert_eq!(why.remedy(), Some("lower it to 2"));
/// assert_eq!(why.to_string(), "perf_event_paranoid is 3; lower it to 2");
/// ```
#[derive(Clone, Debug, Eq)]
#[cfg_attr(feature = "saved", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "saved", serde(from = "SavedReason", into = "SavedReason"))]
pub struct Reason {
    cause: Cause,
    what: Box<str>,
    remedy: Option<Box<str>>,
}

const SEPARATOR: &str = "; ";

/// A reason, from what went wrong and what to do about it.
pub fn reason(cause: Cause, what: impl fmt::Display, remedy: impl fmt::Display) -> Reason {
    Reason { cause, what: what.to_string().into(), remedy: Some(remedy.to_string().into()) }
}

impl Reason {
    /// The class of the cause.
    pub fn cause(&self) -> Cause {
        self.cause
    }

    /// What went wrong, in words.
    pub fn what(&self) -> &str {
        &self.what
    }

    /// What to do about it. Only a reason from another program's file may lack one.
    pub fn remedy(&self) -> Option<&str> {
        self.remedy.as_deref()
    }

    /// This reason, for a value that is derived from the missing `input`.
    pub fn of_input(&self, input: &str) -> Self {
        Self { what: format!("needs {input}: {}", self.what).into(), ..self.clone() }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.what)?;
        self.remedy.iter().try_for_each(|remedy| write!(f, "{SEPARATOR}{remedy}"))
    }
}

// By the whole line, which is all that a file keeps: a reason equals its saved copy.
impl PartialEq for Reason {
    fn eq(&self, other: &Self) -> bool {
        self.cause == other.cause && self.to_string() == other.to_string()
    }
}

/// Format 1 has one string for both parts.
#[cfg(feature = "saved")]
#[derive(serde::Serialize, serde::Deserialize)]
struct SavedReason {
    #[serde(default = "Cause::unstated")]
    cause: Cause,
    reason: String,
}

#[cfg(feature = "saved")]
impl From<Reason> for SavedReason {
    fn from(reason: Reason) -> Self {
        Self { cause: reason.cause, reason: reason.to_string() }
    }
}

#[cfg(feature = "saved")]
impl From<SavedReason> for Reason {
    fn from(SavedReason { cause, reason: line }: SavedReason) -> Self {
        match line.split_once(SEPARATOR) {
            Some((what, remedy)) => reason(cause, what, remedy),
            None => Self { cause, what: line.into(), remedy: None },
        }
    }
}

#[cfg(all(test, feature = "saved"))]
mod tests {
    use super::*;

    #[test]
    fn any_saved_line_is_saved_again_as_it_was() {
        let lines = [
            ("no PMU; use the engine", "no PMU", Some("use the engine")),
            ("a; b; c", "a", Some("b; c")),
            ("a; ", "a", Some("")),
            ("a;b", "a;b", None),
            ("", "", None),
        ];
        for (line, what, remedy) in lines {
            let json = format!(r#"{{"cause":"no-pmu","reason":"{line}"}}"#);
            let loaded: Reason = serde_json::from_str(&json).unwrap();
            assert_eq!((loaded.what(), loaded.remedy()), (what, remedy));
            assert_eq!(loaded.to_string(), line);
            assert_eq!(serde_json::to_string(&loaded).unwrap(), json);
        }
    }

    #[test]
    fn a_name_with_a_semicolon_stays_out_of_the_remedy() {
        let why = reason(Cause::Limit, "too many", "use fewer").of_input("a; b");
        assert_eq!((why.what(), why.remedy()), ("needs a; b: too many", Some("use fewer")));
        let saved = serde_json::to_string(&why).unwrap();
        assert_eq!(serde_json::from_str::<Reason>(&saved).unwrap(), why);
    }
}
