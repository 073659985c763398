//! Asking what went wrong.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;

use crate::boundary::call_or;
use crate::failure::{error_message, warn};
use crate::pointers::Text;

/// What an error code means, or NULL if it is none.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_strerror(code: c_int) -> *mut c_char {
    error_message(code).map_or(ptr::null(), CStr::as_ptr).cast_mut()
}

/// Prints this thread's latest failure to stderr, after `prefix` if that is not NULL.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_perror(prefix: Text) {
    call_or((), |state| {
        let prefix = prefix.get().map(CStr::to_string_lossy).unwrap_or_default();
        let separator = if prefix.is_empty() { "" } else { ": " };
        warn(format_args!("{prefix}{separator}{}", state.last_failure));
        Ok(())
    });
}

/// The cause and remedy of this thread's latest failure. Its next failure overwrites the text.
#[unsafe(no_mangle)]
pub extern "C" fn hwtally_last_error() -> *const c_char {
    call_or(c"".as_ptr(), |state| Ok(state.last_failure.text().as_ptr()))
}
