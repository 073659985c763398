//! The processor's own copy of the return addresses. Fragments call and return by jumps, which
//! would unbalance it, so a thread that has one stays native.

use std::arch::asm;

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
pub unsafe fn unwind_to_signal() {
    // SAFETY: the caller's promise. A shadow stack can be read like any memory.
    unsafe {
        asm!("2: rdsspq rcx", "jrcxz 3f", "cmp qword ptr [rcx], 0", "js 3f", "incsspq {}", "jmp 2b", "3:",
            in(reg) 1_u64, inout("rcx") 0_u64 => _, options(nostack));
    }
}
