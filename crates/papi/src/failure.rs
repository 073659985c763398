//! Error codes, and the cause and remedy that a code has no room for.

use std::borrow::Cow;
use std::ffi::{CStr, c_int};
use std::io::Write;

use hwtally::{Cause, ErrorKind, Value};

use crate::abi::*;

pub type Result<T = ()> = std::result::Result<T, Failure>;

pub struct Failure {
    pub code: c_int,
    /// Empty if the code says it all.
    pub detail: Cow<'static, str>,
}

impl Failure {
    pub const fn because(code: c_int, detail: &'static str) -> Self {
        Self { code, detail: Cow::Borrowed(detail) }
    }

    pub fn new(code: c_int, detail: impl ToString) -> Self {
        Self { code, detail: detail.to_string().into() }
    }

    /// Why `value` cannot be counted here, if so. An event that only waits for its turn on a
    /// multiplexed counter is no failure.
    pub fn of(value: &Value) -> Option<Self> {
        let reason = value.reason()?;
        let code = match reason.cause() {
            Cause::NotCounted => return None,
            Cause::NoPermission => PAPI_EPERM,
            Cause::DoesNotFit => PAPI_ECNFLCT,
            Cause::Limit => PAPI_ESYS,
            _ => PAPI_ENOEVNT,
        };
        Some(Self::new(code, format!("{}: {reason}", value.name())))
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        StoredFailure::of(self).fmt(f)
    }
}

impl From<c_int> for Failure {
    fn from(code: c_int) -> Self {
        Self::because(code, "")
    }
}

impl From<hwtally::Error> for Failure {
    fn from(error: hwtally::Error) -> Self {
        let code = match error.kind() {
            ErrorKind::Syntax | ErrorKind::UnknownEvent | ErrorKind::AmbiguousEvent => PAPI_ENOEVNT,
            ErrorKind::InvalidEvent => PAPI_EATTR,
            ErrorKind::Io => PAPI_ESYS,
            _ => PAPI_EINVAL,
        };
        Self::new(code, error)
    }
}

/// Writes one line to stderr. A program that has closed it must not fail for that.
pub fn warn(line: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// The message of each error code, at the index `-code`.
const MESSAGES: [&CStr; PAPI_NUM_ERRORS as usize] = [
    c"Success",
    c"An argument is wrong",
    c"Out of memory",
    c"The operating system refused",
    c"The component cannot do this",
    c"A count was lost",
    c"A bug in hwtally",
    c"No such event can be counted here",
    c"The event does not fit beside the others",
    c"The event set is stopped",
    c"The event set is running",
    c"There is no such event set",
    c"This is not the code of a preset",
    c"There are no hardware counters",
    c"The call failed",
    c"Permission denied",
    c"PAPI_library_init has not been called",
    c"There is no such component",
    c"hwtally does not support this",
    c"This is not implemented",
    c"A buffer is too small",
    c"The domain does not suit this call",
    c"The event's modifiers are wrong",
    c"There are too many events",
    c"These settings do not go together",
    c"The component is disabled",
    c"The component has not started yet",
    c"The event needs more than one pass",
];

pub fn error_message(code: c_int) -> Option<&'static CStr> {
    MESSAGES.get(usize::try_from(code.checked_neg()?).ok()?).copied()
}

/// A failure copied into a fixed buffer, since a call may fail in a signal handler, which must not
/// allocate.
pub struct StoredFailure {
    code: c_int,
    detail: [u8; PAPI_HUGE_STR_LEN],
}

impl StoredFailure {
    pub const NONE: Self = Self { code: PAPI_OK, detail: [0; PAPI_HUGE_STR_LEN] };

    pub fn of(failure: &Failure) -> Self {
        let mut stored = Self { code: failure.code, ..Self::NONE };
        let length = failure.detail.floor_char_boundary(PAPI_HUGE_STR_LEN - 1);
        stored.detail[..length].copy_from_slice(&failure.detail.as_bytes()[..length]);
        stored
    }

    pub fn text(&self) -> &CStr {
        let detail = CStr::from_bytes_until_nul(&self.detail).ok().filter(|text| !text.is_empty());
        detail.or(error_message(self.code)).unwrap_or_default()
    }
}

impl std::fmt::Display for StoredFailure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text().to_string_lossy())
    }
}
