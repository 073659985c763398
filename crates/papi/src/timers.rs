//! Clocks. They work before `PAPI_library_init`, and count from an arbitrary start.

use std::ffi::c_longlong;

use hwtally::internal::embed::{self, pause};

use crate::boundary::ask;
use crate::hardware;

fn nanoseconds(clock: libc::clockid_t) -> c_longlong {
    let mut now = libc::timespec::default();
    // SAFETY: `now` is valid for writing.
    unsafe { libc::clock_gettime(clock, &mut now) };
    now.tv_sec as c_longlong * 1_000_000_000 + now.tv_nsec as c_longlong
}

pub fn real() -> c_longlong {
    nanoseconds(libc::CLOCK_MONOTONIC)
}

/// The calling thread's time on a CPU.
pub fn busy() -> c_longlong {
    nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// The time-stamp counter, or nanoseconds on an architecture that has none.
pub fn ticks() -> c_longlong {
    let exists = cfg!(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"));
    if exists { embed::timestamp().cast_signed() } else { real() }
}

#[inline(always)]
fn uncounted(clock: impl FnOnce() -> c_longlong) -> c_longlong {
    let _paused = pause();
    clock()
}

/// Real time, in nanoseconds.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_real_nsec() -> c_longlong {
    uncounted(real)
}

/// Real time, in microseconds.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_real_usec() -> c_longlong {
    uncounted(|| real() / 1000)
}

/// Real time, in ticks of the time-stamp counter. These are not the cycles of a core.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_real_cyc() -> c_longlong {
    uncounted(ticks)
}

/// The calling thread's CPU time, in nanoseconds.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_virt_nsec() -> c_longlong {
    uncounted(busy)
}

/// The calling thread's CPU time, in microseconds.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_virt_usec() -> c_longlong {
    uncounted(|| busy() / 1000)
}

/// The calling thread's CPU time, multiplied by `cpu_max_mhz`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_virt_cyc() -> c_longlong {
    ask(-1, |_| {
        let megahertz = i128::from(hardware::info().cpu_max_mhz);
        Ok((i128::from(busy()) * megahertz / 1000) as c_longlong)
    })
}
