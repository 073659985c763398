//! The C library's `mlockall`, replaced by one that leaves the engine's memory out.
//!
//! Between intervals the engine sees no system call. The kernel would then lock all its addresses,
//! or hold them against the limit and fail.

use std::ffi::c_int;

use super::hooks::InProcess;
use super::{pause, whole, with_local};
use crate::os::locking;
use crate::os::sys::syscall;
use crate::runtime::Host;

#[unsafe(no_mangle)]
extern "C" fn mlockall(flags: c_int) -> c_int {
    let is_seen = whole::is_open() || with_local(|local| local.open.get() > 0);
    let result = match InProcess::runtime().filter(|_| !is_seen) {
        Some(runtime) => {
            let (_paused, _held) = (pause(), runtime.lock());
            locking::lock_all(flags)
        }
        // SAFETY: locking changes no contents.
        None => unsafe { syscall!(SYS_mlockall, flags) },
    };
    // SAFETY: it is this thread's `errno`.
    result.inspect_err(|&errno| unsafe { *libc::__errno_location() = errno }).map_or(-1, |_| 0)
}
