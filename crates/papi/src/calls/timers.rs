//! Clocks. They work before `PAPI_library_init`, and count from an arbitrary start.

use std::ffi::c_longlong;

use hwtally::embed::pause;

use crate::boundary::call_or;
use crate::clocks::{cpu_time, real_time, ticks};
use crate::hardware;

#[inline(always)]
fn uncounted(clock: impl FnOnce() -> c_longlong) -> c_longlong {
    let _paused = pause();
    clock()
}

/// Real time, in nanoseconds.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_real_nsec() -> c_longlong {
    uncounted(real_time)
}

/// Real time, in microseconds.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_real_usec() -> c_longlong {
    uncounted(|| real_time() / 1000)
}

/// Real time, in ticks of the time-stamp counter. These are not the cycles of a core.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_real_cyc() -> c_longlong {
    uncounted(ticks)
}

/// The calling thread's CPU time, in nanoseconds.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_virt_nsec() -> c_longlong {
    uncounted(cpu_time)
}

/// The calling thread's CPU time, in microseconds.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_virt_usec() -> c_longlong {
    uncounted(|| cpu_time() / 1000)
}

/// The calling thread's CPU time, multiplied by `cpu_max_mhz`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_virt_cyc() -> c_longlong {
    call_or(-1, |_| {
        let megahertz = i128::from(hardware::info().cpu_max_mhz);
        Ok((i128::from(cpu_time()) * megahertz / 1000) as c_longlong)
    })
}
