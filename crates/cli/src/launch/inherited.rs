//! The signals that hwtally was started with ignored or blocked, as the command must be too.

use std::ops::RangeInclusive;
use std::{mem, ptr};

use libc::c_int;

#[derive(Clone, Copy)]
pub struct Inherited {
    /// A bit for each signal, from the first on.
    ignored: u128,
    mask: libc::sigset_t,
}

/// The numbers of all signals.
pub fn all() -> RangeInclusive<c_int> {
    #[cfg(target_os = "linux")]
    return 1..=libc::SIGRTMAX();
    #[cfg(not(target_os = "linux"))]
    return 1..=31;
}

impl Inherited {
    /// Call it before any signal is caught or any thread is started.
    pub fn take() -> Self {
        // Rust's runtime has ignored SIGPIPE, and `startup` knows how it was.
        let is_ignored = |&signal: &c_int| signal != libc::SIGPIPE && ignores(signal, false);
        let ignored = all().filter(is_ignored).fold(0, |bits, signal| bits | 1 << (signal - 1));
        // SAFETY: a set is plain data, and the call only asks.
        unsafe {
            let mut mask = mem::zeroed();
            libc::sigprocmask(libc::SIG_BLOCK, ptr::null(), &mut mask);
            Self { ignored, mask }
        }
    }

    pub fn ignores(&self, signal: c_int) -> bool {
        self.ignored & 1 << (signal - 1) != 0
    }

    /// For between fork and exec. The exec itself takes our handlers away.
    pub fn restore(&self) {
        all().filter(|&signal| self.ignores(signal)).for_each(|signal| _ = ignores(signal, true));
        // SAFETY: the set is valid.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &self.mask, ptr::null_mut()) };
    }
}

/// Whether `signal` was ignored. It is afterwards too, if `from_now_on`.
///
/// This goes past the C library, which hides the signals that it uses itself.
#[cfg(target_os = "linux")]
fn ignores(signal: c_int, from_now_on: bool) -> bool {
    // The kernel's action starts with the handler, and is no larger than this.
    let (ignore, mut old) = ([libc::SIG_IGN, 0, 0, 0, 0], [0usize; 5]);
    let new = if from_now_on { ignore.as_ptr() } else { ptr::null() };
    // SAFETY: both are valid for the call.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, new, &raw mut old, size_of::<u64>()) };
    old[0] == libc::SIG_IGN
}

#[cfg(not(target_os = "linux"))]
fn ignores(signal: c_int, from_now_on: bool) -> bool {
    // SAFETY: an action is plain data, and both are valid for the call.
    unsafe {
        let (mut ignore, mut old): (libc::sigaction, libc::sigaction) = mem::zeroed();
        ignore.sa_sigaction = libc::SIG_IGN;
        libc::sigaction(signal, if from_now_on { &ignore } else { ptr::null() }, &mut old);
        old.sa_sigaction == libc::SIG_IGN
    }
}
