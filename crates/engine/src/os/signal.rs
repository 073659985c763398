//! Signal masks and actions, as the kernel has them.

use super::sys::{Errno, SIGSET, syscall};
use crate::arch::{Action, AlternateStack};

pub const SIG_DFL: u64 = 0;
pub const SIG_IGN: u64 = 1;
/// The signals that an instruction raises.
pub const FAULTS: [i32; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP];
/// Those, and the one that a system call raises. Each tells where it was raised.
pub const RAISED: [i32; 6] = {
    use libc::*;
    [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS]
};
/// The signals whose default action writes a core file.
pub const DUMPING: [i32; 10] = {
    use libc::*;
    [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT, SIGQUIT, SIGSYS, SIGXCPU, SIGXFSZ]
};

/// Sets this thread's signal mask and returns the old one.
pub fn swap_mask(mask: u64) -> u64 {
    let mut old = 0u64;
    let (new, out) = (&raw const mask, &raw mut old);
    // SAFETY: both sets are locals.
    let _ = unsafe { syscall!(SYS_rt_sigprocmask, libc::SIG_SETMASK, new, out, SIGSET) };
    old
}

/// This thread's signal mask.
pub fn mask() -> u64 {
    let mut mask = 0u64;
    // SAFETY: the set is a local.
    let _ = unsafe { syscall!(SYS_rt_sigprocmask, libc::SIG_BLOCK, 0, &raw mut mask, SIGSET) };
    mask
}

/// Lets `signals` reach this thread, and returns its old mask.
pub fn unblock(signals: u64) -> u64 {
    let mut old = 0u64;
    let (new, out) = (&raw const signals, &raw mut old);
    // SAFETY: both sets are locals.
    let _ = unsafe { syscall!(SYS_rt_sigprocmask, libc::SIG_UNBLOCK, new, out, SIGSET) };
    old
}

/// Sets this thread's alternate stack and returns the old one.
pub fn swap_alternate_stack(new: &AlternateStack) -> Result<AlternateStack, Errno> {
    let mut old = *new;
    // SAFETY: both are locals.
    unsafe { syscall!(SYS_sigaltstack, std::ptr::from_ref(new), &raw mut old) }.map(|_| old)
}

/// Sets the action for `signal`, if there is a `new` one, and returns the old.
pub fn swap_action(signal: i32, new: Option<&Action>) -> Result<Action, Errno> {
    let (new, mut old) = (new.map_or(std::ptr::null(), std::ptr::from_ref), Action::default());
    // SAFETY: both are locals.
    unsafe { syscall!(SYS_rt_sigaction, signal, new, &raw mut old, SIGSET) }.map(|_| old)
}

/// Replaces the action for `signal` by what `change` makes of it. If another thread installs one
/// meanwhile, that one is changed instead. Returns the last action found.
pub fn rewrite_action(signal: i32, mut change: impl FnMut(Action) -> Action) -> Option<Action> {
    let mut found = swap_action(signal, None).ok()?;
    let mut installed = found;
    loop {
        let wanted = change(found);
        if wanted == installed {
            return Some(found);
        }
        let displaced = swap_action(signal, Some(&wanted)).ok()?;
        if displaced == installed {
            return Some(found);
        }
        (found, installed) = (displaced, wanted);
    }
}
