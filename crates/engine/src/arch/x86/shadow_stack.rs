//! The processor's own copy of the return addresses. Fragments call and return by jumps, which
//! would unbalance it, so a thread that has one stays native.

use std::arch::asm;
use std::ffi::c_long;

use super::abi;

/// The system call that turns it on, and its first argument.
pub const ENABLE: (c_long, u64) = (libc::SYS_arch_prctl, 0x5001);

/// For a thread that has none: the kernel's answer to a request to turn it off, which tells whether
/// it could be on.
pub fn try_disabling() -> u64 {
    const ARCH_SHSTK_DISABLE: u64 = 0x5002;
    // SAFETY: the stack is off already.
    unsafe { abi::syscall(libc::SYS_arch_prctl as u64, &[ARCH_SHSTK_DISABLE, 1]) }
}

/// Whether this thread has a shadow stack now. A program may turn it on or off at any time.
#[inline(always)]
pub fn is_on() -> bool {
    let mut top = 0_u64;
    // SAFETY: it sets one register, and does nothing where there is no shadow stack.
    unsafe { asm!("rdsspq {}", inout(reg) top, options(nomem, nostack, preserves_flags)) };
    top != 0
}

/// Drops the return addresses since the latest signal, so that `rt_sigreturn` finds the token
/// that the kernel left for it: the first entry with its top bit set.
///
/// # Safety
/// The thread must be in a signal handler, and never return from the calling function.
#[inline(always)]
pub(super) unsafe fn unwind_to_signal() {
    // SAFETY: the caller's promise. A shadow stack can be read like any memory.
    unsafe {
        asm!("2: rdsspq rcx", "jrcxz 3f", "cmp qword ptr [rcx], 0", "js 3f", "incsspq {}", "jmp 2b", "3:",
            in(reg) 1_u64, inout("rcx") 0_u64 => _, options(nostack));
    }
}
