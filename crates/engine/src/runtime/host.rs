//! What the runtime asks of the way in which it was started.

use std::ffi::c_long;

use super::syscall::{Call, Outcome};
use super::{Context, Guard, Process, Runtime};
use crate::arch::{Frame, Gate, Thunk, Trace};
use crate::loss::Loss;

/// A process has one host. Its hooks run in the guest's stead.
pub trait Host: Copy + Sync + 'static {
    /// The host's own data in each [`Context`], which stays there from one thread to the next.
    type PerThread: Default;
    /// The host's own data in the [`Process`].
    type PerProcess: Default + Send;

    /// The system calls that it must see, besides those that the runtime must.
    const SYSCALLS: &[c_long];
    /// The `Leave` gate takes the thread out of the engine.
    const LEAVES_AT_GATE: bool;
    /// Another process reads the counts at any time, and even after a crash. So they are made whole
    /// before each system call and before a fatal fault.
    const IS_READ_FROM_OUTSIDE: bool;
    /// Every thread runs in the engine, so no mapping changes unseen.
    const SEES_EVERY_THREAD: bool;
    /// The engine is linked with the C library, whose `memcpy` and the like it calls.
    const CALLS_LIBRARY: bool;

    /// The runtime that it has started, if it has.
    fn runtime() -> Option<&'static Runtime<Self>>;

    /// Whether every thread runs in the engine for now.
    fn sees_every_thread() -> bool {
        Self::SEES_EVERY_THREAD
    }

    /// A thread has come to the engine from a fragment.
    fn on_entry(_context: &mut Context<Self>, _process: &mut Process<Self>) {}

    /// Whether the thread goes on in the cache, at `pc`. If not it goes on natively, at no loss.
    fn keeps(_context: &mut Context<Self>, _process: &mut Process<Self>, _pc: u64) -> bool {
        true
    }

    /// It is about to go on in the cache, and all that it has done is counted, no more and no less.
    fn between_blocks(_context: &mut Context<Self>, _process: &mut Process<Self>) {}

    /// It has come because its table [has a notice](crate::counts::table::CounterTable::has_notice),
    /// as a system call returned.
    fn on_notice(_context: &mut Context<Self>, _process: &mut Process<Self>) {}

    /// A trace is about to be emitted. It may be cut short, or refused.
    fn on_trace(_trace: &mut Trace) -> Result<(), Loss> {
        Ok(())
    }

    /// The guest makes a system call. What is not the host's goes to
    /// [`handle`](super::syscall::handle).
    fn on_syscall(context: &mut Context<Self>, process: Guard<Self>, call: &Call) -> Outcome;

    /// The guest has met a gate, after which comes `next`. Returns where it goes on.
    fn on_gate(
        context: &mut Context<Self>,
        process: &mut Process<Self>,
        gate: Gate,
        next: u64,
    ) -> u64;

    /// A signal has just come. This need not return, if the signal is the host's own.
    ///
    /// # Safety
    /// The kernel must just have built the frame for this thread, and signals must be blocked.
    unsafe fn on_arrival(_frame: *mut Frame, _thunk: &Thunk) {}

    /// Its handler is about to run natively. This need not return.
    ///
    /// # Safety
    /// As for [`Host::on_arrival`].
    unsafe fn on_native_signal(_frame: *mut Frame, _thunk: &Thunk) {}

    /// It has found the guest in the cache, as `frame` now shows.
    fn on_interruption(_context: &mut Context<Self>, _frame: &mut Frame, _signal: i32) {}

    /// A signal has come, and the handler of `thunk` is about to run in the cache.
    fn on_signal(context: &mut Context<Self>, process: &mut Process<Self>, thunk: &Thunk);

    /// A signal has come that ends the process.
    fn on_crash(_context: &Context<Self>, _process: &mut Process<Self>) {}

    /// The code cache is about to be emptied, so the thread needs a table with no counters in use.
    fn on_flush(context: &mut Context<Self>, process: &mut Process<Self>) -> Result<(), Loss>;

    /// The table, which records its origins, needs room for more charges.
    fn on_many_charges(_context: &mut Context<Self>) {}

    /// The thread needs a table and an annex that are empty, for the fragments that it has.
    fn on_full_annex(_context: &mut Context<Self>, _process: &mut Process<Self>) {}

    /// Has the outline of a mapping, given its number in the origins, put in the annex. Returns
    /// whether it was.
    fn ask_for_outline(_context: &mut Context<Self>, _mapping: u16) -> bool {
        false
    }

    /// The ids of the threads that a core file should show as the guest, and some that have ended.
    fn threads(self) -> impl Iterator<Item = u32> {
        std::iter::empty()
    }

    /// Has the other threads [follow the stage](Context::follow_stage) of protection, if this
    /// `is_first`. Returns whether each has, or will before it runs the guest again.
    fn call_to_arms(
        _context: &Context<Self>,
        _process: &mut Process<Self>,
        _is_first: bool,
    ) -> bool {
        false
    }

    /// Some code runs, or is about to run, natively.
    fn on_loss(self, _loss: Loss) {}

    /// It did not after all.
    fn on_regain(self, _loss: Loss) {}
}
