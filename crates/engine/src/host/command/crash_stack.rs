//! An alternate stack for the engine's own handler of a crash, which lets it see a stack overflow.
//!
//! Invariant: a program has it only while it cannot tell. So it goes for good with the first
//! handler, thread or question about alternate stacks, or once any code runs natively.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use libc::{CLONE_VFORK, CLONE_VM, stack_t};

use super::hooks::Context;
use crate::arch::Action;
use crate::os::seccomp;
use crate::os::signal::SIG_IGN;
use crate::os::sys::{self, syscall};
use crate::runtime::syscall::Call;

/// Room for the largest frame of any processor, several times over.
const BYTES: usize = 48 << 10;

struct Stack(UnsafeCell<[u8; BYTES]>);

// SAFETY: only the kernel and the signal handler of a process's one thread use it.
unsafe impl Sync for Stack {}

static STACK: Stack = Stack(UnsafeCell::new([0; BYTES]));
static MAY_BE_INSTALLED: AtomicBool = AtomicBool::new(false);

fn set(ss_flags: i32) {
    let stack = stack_t { ss_sp: STACK.0.get().cast(), ss_flags, ss_size: BYTES };
    // SAFETY: the memory is for this alone.
    let _ = unsafe { syscall!(SYS_sigaltstack, &raw const stack, 0) };
}

/// For a new program.
pub fn install() {
    if seccomp::allows(libc::SYS_sigaltstack, &[]) {
        MAY_BE_INSTALLED.store(true, Relaxed);
        set(0);
    }
}

/// Takes it from the calling thread, if that has it.
pub fn withdraw() {
    let mut now = stack_t { ss_sp: std::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: the kernel writes only to the local.
    let ask = |now: *mut stack_t| unsafe { syscall!(SYS_sigaltstack, 0, now) }.is_ok();
    if MAY_BE_INSTALLED.load(Relaxed) && ask(&raw mut now) && now.ss_sp == STACK.0.get().cast() {
        set(libc::SS_DISABLE);
    }
}

/// The guest is about to make `call`.
pub fn before(context: &Context, call: &Call) {
    // SAFETY: an action is plain data.
    let action = || unsafe { sys::read::<Action>(call.arguments[1]) };
    let could_tell = || match call.number {
        libc::SYS_sigaltstack => true,
        libc::SYS_rt_sigaction => action().is_ok_and(|action| action.handler > SIG_IGN),
        _ => call.clone_flags().is_some_and(|flags| flags & (CLONE_VM | CLONE_VFORK) == CLONE_VM),
    };
    if MAY_BE_INSTALLED.load(Relaxed) && could_tell() {
        give_up(context);
    }
}

/// Takes it away for good.
pub fn give_up(context: &Context) {
    if MAY_BE_INSTALLED.load(Relaxed) {
        withdraw();
        // The parent of a `vfork` child still has its own.
        MAY_BE_INSTALLED.store(context.hosted.is_vfork_child, Relaxed);
    }
}
