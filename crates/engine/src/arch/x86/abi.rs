//! What Linux does in a way of its own on x86-64: pages, system calls and the start of a program.

use std::arch::asm;
use std::ops::Range;

pub const PAGE: u64 = 4096;
pub const HUGE_PAGE: u64 = 2 << 20;
/// The end of user memory with four levels of page tables.
pub const ADDRESS_LIMIT: u64 = 1 << 47;
/// Where the kernel puts a position-independent program: clear of low memory and of the libraries.
pub const PROGRAM_AREA: Range<u64> = 1 << 40..0x7000_0000_0000;
pub const ELF_MACHINE: u16 = libc::EM_X86_64;
/// What a seccomp filter is told of the instruction set.
pub const AUDIT_ARCH: u32 = 0xc000_003e;
/// The string of `AT_PLATFORM`.
pub const PLATFORM: &[u8] = b"x86_64\0";
/// The length of the instruction that makes a system call.
pub const SYSCALL_BYTES: u64 = 2;
/// What a call puts on the stack.
pub const RETURN_ADDRESS_BYTES: u64 = 8;
/// What the C library puts just before the place to which a restartable sequence aborts.
pub const RSEQ_SIGNATURE: u32 = 0x5305_3053;

/// A field of this type gives a structure whole pages of its own.
#[repr(align(4096))]
pub struct PageAligned;

/// Makes a system call, and returns the kernel's answer as it is.
///
/// # Safety
/// The call must not disturb memory that Rust code relies on.
#[inline]
pub unsafe fn syscall(number: u64, arguments: &[u64]) -> u64 {
    let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
    let result;
    // SAFETY: the kernel's calling convention; the caller answers for the call's effects.
    unsafe {
        asm!("syscall", inlateout("rax") number => result,
            in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
            in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            out("rcx") _, out("r11") _, options(nostack));
    }
    result
}

/// The C library's thread pointer. Only for code that runs natively.
pub fn thread_pointer() -> *mut u8 {
    let pointer;
    // SAFETY: the thread's control block starts with its own address.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}
