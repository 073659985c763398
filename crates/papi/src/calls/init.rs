//! Starting and ending the library.

use std::ffi::c_int;

use crate::abi::*;
use crate::boundary::{call_for_int, call_or};
use crate::library::lock;
use crate::release;

/// Starts the library, and returns `version`, which must be the `PAPI_VER_CURRENT` of 7.0, 7.1 or 7.2.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_library_init(version: c_int) -> c_int {
    call_for_int(|state| {
        let version = release::choose(version)?;
        lock().initialise(state.serial);
        Ok(version)
    })
}

/// `PAPI_NOT_INITED`, or the `_INITED` bits of the parts that are in use.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_is_initialized() -> c_int {
    call_for_int(|_| {
        Ok(match lock().session().ok() {
            None => PAPI_NOT_INITED,
            Some(session) if session.threads.identify.is_none() => PAPI_LOW_LEVEL_INITED,
            Some(_) => PAPI_LOW_LEVEL_INITED | PAPI_THREAD_LEVEL_INITED,
        })
    })
}

/// Destroys every event set. Other threads close their counters when they end or open more.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_shutdown() {
    call_or((), |state| {
        let mut library = lock();
        library.shut_down();
        (state.open_sets, state.rate) = (Vec::new(), None);
        Ok(())
    });
}
