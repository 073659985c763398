//! Asking what went wrong.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;

use crate::boundary::ask;
use crate::failure::{meaning, say};
use crate::pointers::Text;

/// What an error code means, or NULL if it is none.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_strerror(code: c_int) -> *mut c_char {
    meaning(code).map_or(ptr::null(), CStr::as_ptr).cast_mut()
}

/// Prints this thread's latest failure to stderr, after `prefix` if that is not NULL.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_perror(prefix: Text) {
    ask((), |local| {
        let prefix = prefix.get().map(CStr::to_string_lossy).unwrap_or_default();
        let separator = if prefix.is_empty() { "" } else { ": " };
        say(format_args!("{prefix}{separator}{}", local.last_failure));
        Ok(())
    });
}

/// The cause and remedy of this thread's latest failure. Its next failure overwrites the text.
#[unsafe(no_mangle)]
pub extern "C" fn hwtally_last_error() -> *const c_char {
    ask(c"".as_ptr(), |local| Ok(local.last_failure.text().as_ptr()))
}
