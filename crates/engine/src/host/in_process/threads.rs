//! Whether the process has threads that the engine does not see.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU8};

/// The C library's `__libc_single_threaded`, if it has one.
static SINGLE_THREADED: AtomicPtr<AtomicU8> = AtomicPtr::new(std::ptr::null_mut());

pub fn find_library_flag() {
    // SAFETY: plain calls. An absent symbol must leave no error for the program to find.
    unsafe {
        let flag = libc::dlsym(libc::RTLD_DEFAULT, c"__libc_single_threaded".as_ptr());
        if flag.is_null() {
            libc::dlerror();
        }
        SINGLE_THREADED.store(flag.cast(), Relaxed);
    }
}

/// Whether every thread is in the engine, given that the calling one is. It makes no system call,
/// and may run in the guest's stead. The answer holds until a thread starts or an interval ends.
#[inline]
pub fn sees_every_thread() -> bool {
    // SAFETY: the flag is a byte of the C library's, which stays loaded.
    unsafe { SINGLE_THREADED.load(Relaxed).as_ref() }.is_some_and(|flag| flag.load(Relaxed) != 0)
}
