//! What the runtime asks of the way in which it was started.

use std::ffi::c_long;

use super::syscall::{Call, Outcome};
use super::{Context, Guard, Process, Runtime};
use crate::arch::{Gate, Thunk, Trace};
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

    /// The runtime that it has started, if it has.
    fn runtime() -> Option<&'static Runtime<Self>>;

    /// A thread has come to the engine from a fragment.
    fn on_entry(_context: &mut Context<Self>, _process: &mut Process<Self>) {}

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

    /// A signal has come, and the handler of `thunk` is about to run in the cache.
    fn on_signal(context: &mut Context<Self>, process: &mut Process<Self>, thunk: &Thunk);

    /// The code cache is about to be emptied, so the thread needs a table with no counters in use.
    fn on_flush(context: &mut Context<Self>) -> Result<(), Loss>;

    /// The table, which records its origins, needs room for more charges.
    fn on_many_charges(_context: &mut Context<Self>) {}

    /// Some code runs, or is about to run, natively.
    fn on_loss(self, _loss: Loss) {}

    /// It did not after all.
    fn on_regain(self, _loss: Loss) {}
}
