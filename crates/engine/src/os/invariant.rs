//! Assertions for code that runs in the guest's stead, where a panic would call the guest's
//! allocator and read its thread-locals.

use super::signal;
use super::sys::{self, syscall};
use crate::arch::Action;

/// Like `debug_assert!`.
macro_rules! invariant {
    ($holds:expr) => {
        if cfg!(debug_assertions) && !$holds {
            $crate::os::invariant::broken(concat!(
                "hwtally: the counting engine is at fault, ",
                file!(),
                ":",
                line!(),
                ": ",
                stringify!($holds),
                "\n"
            ));
        }
    };
}
pub(crate) use invariant;

/// Writes `message` to standard error, and dies of SIGABRT.
#[cold]
pub fn broken(message: &str) -> ! {
    sys::write(libc::STDERR_FILENO, message.as_bytes());
    let _ = signal::swap_action(libc::SIGABRT, Some(&Action::default()));
    signal::swap_mask(!(1 << (libc::SIGABRT - 1)));
    loop {
        // SAFETY: either call ends the process. The first process of a namespace ignores the
        // signal.
        unsafe {
            let _ = syscall!(SYS_tgkill, sys::pid(), sys::tid(), libc::SIGABRT);
            let _ = syscall!(SYS_exit_group, 128 + libc::SIGABRT);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    #[cfg_attr(not(debug_assertions), ignore = "only debug builds check invariants")]
    fn a_broken_invariant_is_named_and_aborts() {
        let (mut ends, mut status, mut message) = ([0; 2], 0, [0_u8; 200]);
        // SAFETY: plain calls on locals; the child makes only raw system calls.
        let length = unsafe {
            libc::pipe(ends.as_mut_ptr());
            let child = libc::fork();
            if child == 0 {
                libc::prctl(libc::PR_SET_DUMPABLE, 0);
                libc::dup2(ends[1], libc::STDERR_FILENO);
                invariant!(child == 0);
                invariant!(child == 1);
                libc::_exit(0);
            }
            libc::close(ends[1]);
            libc::waitpid(child, &raw mut status, 0);
            assert_eq!(libc::WTERMSIG(status), libc::SIGABRT);
            libc::read(ends[0], message.as_mut_ptr().cast(), message.len())
        };
        assert!(message[..length as usize].ends_with(b": child == 1\n"));
    }
}
