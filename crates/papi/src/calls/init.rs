//! Starting and ending the library.

use std::ffi::c_int;

use crate::abi::*;
use crate::boundary::{ask, count};
use crate::failure::Failure;
use crate::library::lock;

/// Starts the library, and returns `version`, which must be `PAPI_VER_CURRENT`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_library_init(version: c_int) -> c_int {
    count(|local| {
        if version & !0xffff != PAPI_VER_CURRENT {
            let what = "the program was compiled for another release of PAPI than 7.0; compile it with hwtally's papi.h";
            return Err(Failure::because(PAPI_EINVAL, what));
        }
        lock().initialise(local.serial);
        Ok(PAPI_VER_CURRENT)
    })
}

/// `PAPI_NOT_INITED`, or the `_INITED` bits of the parts that are in use.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_is_initialized() -> c_int {
    count(|_| {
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
    ask((), |local| {
        let mut library = lock();
        library.shut_down();
        (local.opened, local.rate) = (Vec::new(), None);
        Ok(())
    });
}
