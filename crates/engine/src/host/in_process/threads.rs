//! Whether the process has threads that the engine does not see.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64};

/// The C library's `__libc_single_threaded`, if it has one and it can be believed.
static SINGLE_THREADED: AtomicPtr<AtomicU8> = AtomicPtr::new(std::ptr::null_mut());
/// The [`Sight`] of the last roll call, while the whole process is counted.
static SIGHT: AtomicU64 = AtomicU64::new(0);

/// Names a time throughout which every thread is in the engine. Two that differ may have had
/// another between them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Sight(u64);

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

/// Whether the process has never had another thread.
#[inline]
pub fn is_alone() -> bool {
    // SAFETY: the flag is a byte of the C library's, which stays loaded.
    unsafe { SINGLE_THREADED.load(Relaxed).as_ref() }.is_some_and(|flag| flag.load(Relaxed) != 0)
}

/// Every thread has answered the roll call of this round; or, with none, some may be outside.
pub fn note_sight(round: Option<u32>) {
    SIGHT.store(round.map_or(0, |round| u64::from(round) + 1), Relaxed);
}

pub fn has_called_all() -> bool {
    SIGHT.load(Relaxed) != 0
}

/// A thread is about to start outside the engine, perhaps without the C library's knowledge.
pub fn note_native_birth() {
    SINGLE_THREADED.store(std::ptr::null_mut(), Relaxed);
    note_sight(None);
}

#[inline]
pub fn sight() -> Option<Sight> {
    let sight = if is_alone() { u64::MAX } else { SIGHT.load(Relaxed) };
    (sight != 0).then_some(Sight(sight))
}
