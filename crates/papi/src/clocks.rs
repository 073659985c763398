//! The clocks behind the timers, the rates and the regions.

use std::ffi::c_longlong;

use hwtally::embed;

fn nanoseconds(clock: libc::clockid_t) -> c_longlong {
    let mut now = libc::timespec::default();
    // SAFETY: `now` is valid for writing.
    unsafe { libc::clock_gettime(clock, &mut now) };
    now.tv_sec as c_longlong * 1_000_000_000 + now.tv_nsec as c_longlong
}

pub fn real_time() -> c_longlong {
    nanoseconds(libc::CLOCK_MONOTONIC)
}

/// The calling thread's time on a CPU.
pub fn cpu_time() -> c_longlong {
    nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// The time-stamp counter, or nanoseconds on an architecture that has none.
pub fn ticks() -> c_longlong {
    let exists = cfg!(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"));
    if exists { embed::timestamp().cast_signed() } else { real_time() }
}
