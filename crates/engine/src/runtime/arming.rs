//! Makes a thread fit to take the fault of a write to a [protected](super::protection) page.
//!
//! The kernel kills a thread that faults with SIGSEGV blocked, or with no room for the frame. So an
//! *armed* thread has that signal open and an alternate stack of the engine's, and what the guest
//! asked for is kept here. It is disarmed for each system call that could tell, and every one of its
//! calls comes to the engine, which releases what the kernel may write.
//!
//! Invariant: a thread that is disarmed for a call comes to the engine right after it.

use std::ffi::c_long;

use libc::*;

use super::address_space::EVERYWHERE;
use super::syscall::Call;
use super::{Context, Host, Process};
use crate::arch::{AlternateStack, Frame};
use crate::os::memory::Mapping;
use crate::os::sys::{self, syscall};
use crate::os::{seccomp, signal};

pub(super) const SIGSEGV_BIT: u64 = 1 << (SIGSEGV - 1);
/// Room for the frames of all signals at once.
const STACK_BYTES: u64 = 1 << 20;

/// Calls that read, change or pass on the alternate stack.
const DISARMING_CALLS: &[c_long] = &[
    SYS_sigaltstack,
    SYS_clone,
    SYS_clone3,
    SYS_fork,
    SYS_vfork,
    SYS_execve,
    SYS_execveat,
    SYS_exit,
];

/// What the guest believes of an armed thread.
#[derive(Clone, Copy)]
pub(super) struct Belief {
    pub blocks_faults: bool,
    pub stack: AlternateStack,
}

/// Zeroed memory is a thread that was never armed.
pub(super) struct Arming {
    pub is_armed: bool,
    pub belief: Belief,
    /// The engine's alternate stack, which stays for the next thread. 0 if there is none yet.
    stack: u64,
    /// Its id, or 0 if it must be armed from the start.
    thread: u32,
    /// The id under which memory is lent to its system call, or 0.
    borrower: u32,
    /// [`Protection::releases`](super::protection::Protection::releases) at its last fault.
    pub releases: u64,
}

impl Arming {
    /// For a context that goes to a new thread.
    pub fn reset(&mut self) {
        (self.is_armed, self.thread) = (false, 0);
    }

    /// The mask to give the kernel for the guest's.
    pub fn open_faults(&mut self, mask: u64) -> u64 {
        self.belief.blocks_faults = mask & SIGSEGV_BIT != 0;
        mask & !SIGSEGV_BIT
    }

    fn own_stack(&self) -> AlternateStack {
        AlternateStack::new(self.stack, STACK_BYTES)
    }
}

impl<H: Host> Context<H> {
    /// Arms or disarms the thread, as the process needs. It is in no system call.
    #[inline]
    pub fn follow_stage(&mut self, process: &mut Process<H>) {
        if let borrower @ 1.. = std::mem::take(&mut self.arming.borrower) {
            process.regions.protection.take_back(Some(borrower));
        }
        if !process.regions.protection.wants_arming() {
            self.disarm();
        } else if !self.arming.is_armed && self.arm(process).is_none() {
            process.stop_protecting();
        }
    }

    #[cold]
    fn arm(&mut self, process: &mut Process<H>) -> Option<()> {
        if seccomp::is_in_force() {
            return None;
        }
        self.block_signals();
        if self.arming.thread == 0 {
            self.arming.thread = sys::tid();
            process.regions.protection.take_back(Some(self.arming.thread));
            if self.arming.stack == 0 {
                self.arming.stack = Mapping::data(STACK_BYTES).ok()?.leak();
            }
            process.handlers.catch_writes()?;
        }
        let stack = signal::swap_alternate_stack(&self.arming.own_stack()).ok()?;
        self.arming.belief.stack = stack;
        (self.arming.is_armed, self.state.intercept_all) = (true, 1);
        self.state.mask = self.arming.open_faults(self.state.mask);
        process.note_stack(self.state.stack_pointer());
        process.exclude(&stack.range());
        if stack.disarms_itself() {
            self.disarm();
        }
        self.arming.is_armed.then_some(())
    }

    pub(super) fn disarm(&mut self) {
        if std::mem::take(&mut self.arming.is_armed) {
            self.block_signals();
            self.state.mask = self.arming.belief.mask(self.state.mask);
            let _ = signal::swap_alternate_stack(&self.arming.belief.stack);
        }
    }

    /// The guest is about to return from a handler, to the mask and the stack in `frame`.
    pub(super) fn return_armed(&mut self, process: &mut Process<H>, frame: &mut Frame) {
        if !self.arming.is_armed {
            return;
        }
        if frame.alternate_stack.is_like(&self.arming.belief.stack) {
            frame.alternate_stack = self.arming.own_stack();
            frame.mask = self.arming.open_faults(frame.mask);
        } else {
            process.stop_protecting();
            self.disarm();
        }
    }

    /// The guest is about to make `call`. Returns whether the thread has been disarmed for it.
    #[inline]
    pub fn prepare_call(&mut self, process: &mut Process<H>, call: &Call) -> bool {
        if rules_out_protection(call) {
            process.stop_protecting();
            self.disarm();
        }
        self.arming.is_armed && self.prepare_armed_call(process, call)
    }

    #[allow(non_upper_case_globals)]
    fn prepare_armed_call(&mut self, process: &mut Process<H>, call: &Call) -> bool {
        let [first, second, ..] = call.arguments;
        process.note_stack(self.state.stack_pointer());
        call.written_ranges(|range| {
            self.arming.borrower = self.arming.thread;
            process.lend(self.arming.thread, range);
        });
        match call.number {
            // Then the protection could not be changed back.
            SYS_mseal => process.exclude(&(first..first.saturating_add(second))),
            SYS_exit => exclude_last_writes(process),
            SYS_open if names_mappings(first) => process.release(&EVERYWHERE),
            SYS_openat if names_mappings(second) => process.release(&EVERYWHERE),
            _ => {}
        }
        // A SIGSEGV that is sent to a thread which blocks it must not interrupt its sleep.
        let blocks = self.arming.belief.blocks_faults && call.number != SYS_rt_sigreturn;
        // SAFETY: a set is a plain word.
        let names_faults =
            || unsafe { sys::read::<u64>(second) }.is_ok_and(|set| set & SIGSEGV_BIT != 0);
        let may_block = call.number == SYS_rt_sigprocmask
            && first as i32 != SIG_UNBLOCK
            && second != 0
            && names_faults();
        if DISARMING_CALLS.contains(&call.number) {
            // The next to be armed with this context may be another thread, with other actions.
            self.arming.thread = 0;
        }
        if blocks || may_block || self.arming.thread == 0 {
            self.disarm();
        }
        !self.arming.is_armed
    }
}

impl Belief {
    /// The guest's mask, given the kernel's.
    pub fn mask(&self, mask: u64) -> u64 {
        if self.blocks_faults { mask | SIGSEGV_BIT } else { mask }
    }
}

/// Whether the call may keep the engine from releasing a page, or lets the kernel write anywhere at
/// any time.
#[allow(non_upper_case_globals)]
fn rules_out_protection(call: &Call) -> bool {
    const PR_SET_MDWE: i32 = 65;
    match call.number {
        SYS_prctl => matches!(call.arguments[0] as i32, PR_SET_SECCOMP | PR_SET_MDWE),
        SYS_seccomp | SYS_io_setup => true,
        // Nothing tells the engine of such a child's later threads.
        _ => call
            .clone_flags()
            .is_some_and(|flags| flags & (CLONE_VM | CLONE_THREAD | CLONE_VFORK) == CLONE_VM),
    }
}

/// Whether `path` may be that of `/proc/self/maps`, where a protected page would show.
fn names_mappings(path: u64) -> bool {
    // SAFETY: the guest is waiting in the call.
    unsafe { sys::string(path) }.is_ok_and(|path| path.to_bytes().ends_with(b"maps"))
}

/// As a thread ends, the kernel clears its id, and marks the robust futexes that it holds.
fn exclude_last_writes<H: Host>(process: &mut Process<H>) {
    let (mut id, mut list, mut length) = (0_u64, 0_u64, 0_u64);
    // SAFETY: the kernel writes to the locals, and a list starts with a plain word.
    let holds_futexes = unsafe {
        let _ = syscall!(SYS_prctl, PR_GET_TID_ADDRESS, &raw mut id);
        let _ = syscall!(SYS_get_robust_list, 0, &raw mut list, &raw mut length);
        sys::read::<u64>(list).is_ok_and(|first| first != list)
    };
    if process.regions.space.areas.around(id).1.is_some() {
        process.exclude(&(id..id + 1));
    }
    if holds_futexes {
        process.stop_protecting();
    }
}
