//! What `PAPI_set_debug` and the option `PAPI_DEBUG` ask to happen when a call fails.
//!
//! It is kept in atomics, since a call may fail in a signal handler, which must take no lock.

use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering::Relaxed};

use crate::abi::*;
use crate::failure::Result;

static LEVEL: AtomicI32 = AtomicI32::new(PAPI_QUIET);
static HANDLER: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

pub fn option() -> PAPI_debug_option_t {
    // SAFETY: it is null, or was stored from a handler.
    let handler =
        unsafe { std::mem::transmute::<*mut (), PAPI_debug_handler_t>(HANDLER.load(Relaxed)) };
    PAPI_debug_option_t { level: LEVEL.load(Relaxed), handler }
}

pub fn set_level(level: c_int) -> Result {
    (PAPI_QUIET..=PAPI_VERB_ESTOP).contains(&level).then_some(()).ok_or(PAPI_EINVAL)?;
    LEVEL.store(level, Relaxed);
    Ok(())
}

pub fn set_handler(handler: PAPI_debug_handler_t) {
    HANDLER.store(handler.map_or(ptr::null_mut(), |handler| handler as *mut ()), Relaxed);
}
