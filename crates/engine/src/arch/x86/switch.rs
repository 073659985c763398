//! Moves a thread from one stack to another: into the engine, into a new child, and out for good.
//!
//! None of these returns on the stack that it leaves, so the caller may hold nothing that must be
//! dropped.

use std::arch::asm;
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::asm::RSP;
use super::state::{State, Vectors};

/// The alignment of the engine's stack.
pub const STACK_ALIGNMENT: u64 = 64;
pub(super) const RED_ZONE: u64 = 128;

/// Calls `function` on the stack that ends at `top`, then jumps to where that says.
///
/// # Safety
/// The stack must be this thread's to use, and what is on the present one is abandoned.
pub unsafe fn call_on_stack<C, T>(
    top: u64,
    function: extern "C" fn(&mut C, &T) -> u64,
    context: &mut C,
    argument: T,
) -> ! {
    let stack = (top - size_of::<T>() as u64) & !(STACK_ALIGNMENT - 1);
    // SAFETY: the caller's promise.
    unsafe {
        (stack as *mut T).write(argument);
        asm!("mov rsp, rsi", "call {function}", "jmp rax", function = in(reg) function,
            in("rdi") std::ptr::from_mut(context), in("rsi") stack,
            options(noreturn));
    }
}

/// The free part of the stack, just below the caller's own variables.
#[inline(always)]
pub fn below_frame() -> u64 {
    let pointer: u64;
    // SAFETY: only reads.
    unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nomem, preserves_flags)) };
    (pointer - RED_ZONE) & !(STACK_ALIGNMENT - 1)
}

/// What a child starts with: the argument, and the stack pointer that the guest gave it, or 0 if
/// that is the parent's.
pub type Start<T> = extern "C" fn(&mut T, u64) -> !;

/// Makes a system call that starts a thread or process, which runs `start` on `stack`. Returns the
/// kernel's answer to the parent.
///
/// # Safety
/// The stack and the argument must be the child's to use.
pub unsafe fn clone<T>(
    number: u64,
    [rdi, rsi, rdx, r10, r8, _]: [u64; 6],
    stack: u64,
    start: Start<T>,
    argument: *mut T,
) -> u64 {
    let result;
    // SAFETY: the parent sees a plain system call, and the child never returns here.
    unsafe {
        asm!("mov r15, rsp", "syscall", "test rax, rax", "jnz 2f",
            "xor esi, esi", "cmp rsp, r15", "cmovne rsi, rsp",
            "mov rsp, r12", "mov rdi, r13", "call r14", "2:",
            inlateout("rax") number => result,
            in("rdi") rdi, in("rsi") rsi, in("rdx") rdx, in("r10") r10, in("r8") r8,
            in("r12") stack, in("r13") argument, in("r14") start,
            out("r15") _, out("rcx") _, out("r11") _);
    }
    result
}

/// Goes on natively at `next` with the registers and signal mask in `state`, and with `stack`
/// unless that is 0. Sets `done` and wakes its waiter once `state` is no longer needed.
///
/// The state is carried over to the guest's stack, below the red zone, and loaded from there.
///
/// # Safety
/// The guest's stack must have room for that, and what is on the present one is abandoned.
pub unsafe fn resume_natively(state: &State, stack: u64, next: u64, done: &AtomicU32) -> ! {
    #[repr(C)]
    struct Carried {
        mask: u64,
        registers: [u64; 16],
        flags: u64,
        next: u64,
    }
    let stack = if stack == 0 { state.registers[RSP] } else { stack };
    let carried = (stack - RED_ZONE - size_of::<Carried>() as u64) as *mut Carried;
    let (mask, registers, flags) = (state.mask, state.registers, state.flags);
    // SAFETY: a signal frame would go in the same place. After `done` only that stack is used.
    unsafe {
        carried.write_unaligned(Carried { mask, registers, flags, next });
        asm!("xrstor64 [rcx]", "mov rsp, rsi", "mov dword ptr [rdi], 1",
            "mov eax, {futex}", "mov esi, {wake}", "mov edx, 1", "syscall",
            "mov eax, {sigprocmask}", "mov edi, {set}", "mov rsi, rsp", "xor edx, edx",
            "mov r10d, 8", "syscall", "pop rax",
            "pop rax", "pop rcx", "pop rdx", "pop rbx", "pop rbp", "pop rbp", "pop rsi", "pop rdi",
            "pop r8", "pop r9", "pop r10", "pop r11", "pop r12", "pop r13", "pop r14", "pop r15",
            "popfq", "ret 128",
            futex = const libc::SYS_futex, wake = const libc::FUTEX_WAKE,
            sigprocmask = const libc::SYS_rt_sigprocmask, set = const libc::SIG_SETMASK,
            in("rax") Vectors::COMPONENTS, in("rdx") 0, in("rcx") &raw const state.vectors,
            in("rsi") carried, in("rdi") done.as_ptr(), options(noreturn));
    }
}

/// Stores `value` in `flag` and ends the thread, touching no other memory in between.
///
/// # Safety
/// What is on the stack is abandoned.
pub unsafe fn exit_thread(flag: &AtomicBool, value: bool, status: u64) -> ! {
    // SAFETY: the caller's promise. A plain store releases on this processor.
    unsafe {
        asm!("mov [{}], {}", "syscall", in(reg) flag.as_ptr(), in(reg_byte) u8::from(value),
            in("rax") libc::SYS_exit, in("rdi") status, options(noreturn, nostack));
    }
}
