//! The host in the user's own process.
//!
//! Only threads with an open interval run in the engine. A child that shares their memory runs
//! natively, and a forked one goes on in its copy of the cache.

use std::ffi::c_long;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use super::watch::{self, Adoption, Watch};
use crate::arch::{Gate, State, Thunk, Trace, switch};
use crate::loss::Loss;
use crate::os::sys::{self, Errno};
use crate::runtime::syscall::{Call, Outcome, handle};
use crate::runtime::{self, Host, Runtime, Tools};
use crate::work::Count;

pub type Context = runtime::Context<InProcess>;
pub type Process = runtime::Process<InProcess>;
type Guard = runtime::Guard<InProcess>;

static RUNTIME: OnceLock<Result<&Runtime<InProcess>, Loss>> = OnceLock::new();

#[derive(Clone, Copy)]
pub struct InProcess;

impl InProcess {
    /// Starts the runtime, unless that has been tried.
    pub fn start(self, set_up: fn(&mut Process)) -> Result<&'static Runtime<Self>, Loss> {
        // SAFETY: this runs once, and a command's host never lets its process get here.
        *RUNTIME.get_or_init(|| unsafe { Runtime::start(self, Tools::new()?, set_up) })
    }
}

impl Host for InProcess {
    type PerThread = Watch;
    type PerProcess = Adoption;

    const SYSCALLS: &[c_long] = &[];
    const LEAVES_AT_GATE: bool = true;
    const IS_READ_FROM_OUTSIDE: bool = false;
    const SEES_EVERY_THREAD: bool = false;

    fn runtime() -> Option<&'static Runtime<Self>> {
        RUNTIME.get()?.ok()
    }

    fn on_entry(context: &mut Context, process: &mut Process) {
        watch::in_engine(context, process);
    }

    fn on_trace(trace: &mut Trace) -> Result<(), Loss> {
        // SAFETY: three plain words.
        trace.stop_before_rseq(|address| unsafe { sys::read(address) }.ok())
    }

    fn on_syscall(context: &mut Context, mut process: Guard, call: &Call) -> Outcome {
        if call.number == libc::SYS_exit {
            context.block_signals();
            watch::release(context, &mut process);
            // SAFETY: the only handle to the context is a thread-local of this thread.
            unsafe { context.exit_thread(process, call.arguments[0], false) }
        }
        match call.clone_flags() {
            Some(flags) if flags & libc::CLONE_VM != 0 => {
                drop(process);
                Outcome::Done(spawn_natively(context, call, flags))
            }
            _ => handle(context, process, call),
        }
    }

    /// Our own gates never come here, so it is another copy of the library, with its own engine.
    fn on_gate(context: &mut Context, _: &mut Process, gate: Gate, next: u64) -> u64 {
        context.state.ignore_gate(gate);
        context.add_one(next - 1, Count::Instructions);
        next
    }

    fn on_signal(_: &mut Context, process: &mut Process, thunk: &Thunk) {
        process.hosted.note_delivery(thunk.action.handler);
    }

    fn on_flush(context: &mut Context) -> Result<(), Loss> {
        context.reset_reader();
        context.table.clear();
        Ok(())
    }
}

struct NativeChild<'a> {
    state: &'a State,
    next: u64,
    /// Set when the child needs no more of the parent's context.
    has_left: &'a AtomicU32,
}

fn spawn_natively(context: &mut Context, call: &Call, flags: i32) -> Result<u64, Errno> {
    extern "C" fn start(child: &mut NativeChild, stack: u64) -> ! {
        // SAFETY: a signal frame would take the same room on the child's stack.
        unsafe { switch::resume_natively(child.state, stack, child.next, child.has_left) }
    }

    context.state.return_from_syscall(0, call.next);
    let has_left = &AtomicU32::new(0);
    let mut child = NativeChild { state: &context.state, next: call.next, has_left };
    // SAFETY: the parent waits until the child has left its context.
    let result = unsafe { call.spawn(context.lower_stack(), start, &raw mut child) };
    while result.is_ok() && flags & libc::CLONE_VFORK == 0 && has_left.load(Ordering::Acquire) == 0
    {
        sys::wait(has_left, 0, 500);
    }
    result
}
