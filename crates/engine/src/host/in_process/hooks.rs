//! The host in the user's own process.
//!
//! A thread runs in the engine while it has an interval open, or any thread has one of the
//! [whole process](super::whole).

use std::ffi::c_long;
use std::sync::OnceLock;

use super::actions::{self, Actions};
use super::code::{self, Auditor};
use super::patches::Lookout;
use super::resumption::{self, Resumption};
use super::rights::FaultActions;
use super::roster::{self, Seat};
use super::watch::{self, Watch};
use super::whole::{self, Whole};
use super::{postponement, spawn, startup, summons, threads};
use crate::arch::{Frame, Gate, Thunk, Trace};
use crate::geometry::Geometry;
use crate::loss::Loss;
use crate::os::sys;
use crate::runtime::syscall::{Call, Outcome, handle};
use crate::runtime::{self, Host, Runtime, Tools};
use crate::work::{Count, Totals};

pub type Context = runtime::Context<InProcess>;
pub type Process = runtime::Process<InProcess>;
pub type Guard = runtime::Guard<InProcess>;
pub type Peer = runtime::Peer<InProcess>;

static RUNTIME: OnceLock<Result<&Runtime<InProcess>, Loss>> = OnceLock::new();

#[derive(Clone, Copy)]
pub struct InProcess;

#[derive(Default)]
pub struct PerThread {
    seat: Option<&'static Seat>,
    pub watch: Watch,
    pub auditor: Auditor,
    pub lookout: Lookout,
    /// The thread has an interval of its own open.
    pub has_interval: bool,
    /// It has come back from the library's work to an interval that went on.
    pub has_rejoined: bool,
    pub resumption: Option<Resumption>,
    /// The models that it holds for the whole process.
    pub models: Option<Geometry>,
}

impl PerThread {
    pub fn new(seat: &'static Seat) -> Self {
        Self { seat: Some(seat), ..Self::default() }
    }

    #[inline]
    pub fn seat(&self) -> &'static Seat {
        // SAFETY: a context is taken only to be given a seat.
        unsafe { self.seat.unwrap_unchecked() }
    }
}

#[derive(Default)]
pub struct PerProcess {
    /// How many threads need the handlers wrapped.
    pub adopters: u32,
    pub actions: Actions,
    pub fault_actions: FaultActions,
    /// The size of the read-only code when its protections were last checked, if they could be.
    pub code_size: Option<u64>,
    pub whole: Whole,
    /// The counts of the threads that have ended, and the losses of all.
    pub settled: Totals,
}

impl InProcess {
    /// Starts the runtime, unless that has been tried.
    pub fn start(self, set_up: fn(&mut Process)) -> Result<&'static Runtime<Self>, Loss> {
        // SAFETY: this runs once, and a command's host never lets its process get here.
        *RUNTIME.get_or_init(|| unsafe { Runtime::start(self, Tools::new()?, set_up) })
    }
}

impl Host for InProcess {
    type PerThread = PerThread;
    type PerProcess = PerProcess;

    const SYSCALLS: &[c_long] = &code::SYSCALLS;
    const LEAVES_AT_GATE: bool = true;
    const IS_READ_FROM_OUTSIDE: bool = false;
    const SEES_EVERY_THREAD: bool = false;
    const CALLS_LIBRARY: bool = true;

    fn runtime() -> Option<&'static Runtime<Self>> {
        RUNTIME.get()?.ok()
    }

    /// If a thread cannot be taken for an interval of the whole process, that has no counts anyway.
    #[inline]
    fn sees_every_thread() -> bool {
        threads::is_alone() || whole::is_open()
    }

    fn on_entry(context: &mut Context, process: &mut Process) {
        postponement::let_in(context);
        if context.hosted.has_interval {
            watch::in_engine(context, process);
        }
        whole::intercept_as_needed(context, process);
    }

    fn on_notice(context: &mut Context, process: &mut Process) {
        code::after_call(context, process);
    }

    fn keeps(context: &mut Context, process: &mut Process, pc: u64) -> bool {
        whole::keeps(context, process, pc)
    }

    fn on_trace(trace: &mut Trace) -> Result<(), Loss> {
        watch::note_trace(trace);
        if let Some(own_code) = startup::OWN_CODE.get().filter(|_| whole::is_open()) {
            trace.stop_before_foreign_gate(own_code)?;
        }
        // SAFETY: three plain words.
        trace.stop_before_rseq(|address| unsafe { sys::read(address) }.ok())
    }

    fn on_syscall(context: &mut Context, mut process: Guard, call: &Call) -> Outcome {
        if process.hosted.whole.has_models() {
            context.fold();
        }
        if resumption::before_call(context) {
            // The thread must come back here when the call returns.
            context.hosted.seat().peer().recall(&mut process);
            drop(process);
            summons::announce(context.hosted.seat());
            return Outcome::Proceed;
        }
        match (call.number, call.clone_flags()) {
            (_, Some(flags)) => spawn::clone(context, process, call, flags),
            (libc::SYS_exit, _) => spawn::exit_thread(context, process, call.arguments[0]),
            (libc::SYS_rt_sigaction, _) => watch::sigaction(context, process, call),
            _ => match code::intercept(context, &mut process, call) {
                Some(outcome) => outcome,
                None => handle(context, process, call),
            },
        }
    }

    /// The library passes its gates natively, unless a summons has come just before. Any other gate
    /// is of another copy of the library, with its own engine.
    fn on_gate(context: &mut Context, _: &mut Process, gate: Gate, next: u64) -> u64 {
        context.state.ignore_gate(gate);
        if gate == Gate::Enter && roster::is_in_engine(context.state.entry_request()) {
            return context.state.enter_request().1;
        }
        context.add_one(next - 1, Count::Instructions);
        next
    }

    unsafe fn on_arrival(frame: *mut Frame, thunk: &Thunk) {
        // SAFETY: the caller's promise.
        unsafe {
            match thunk.signal {
                summons::SIGNAL => summons::answer(frame),
                libc::SIGSEGV | libc::SIGBUS if (*frame).end_probe() => (*frame).restore(),
                _ => {}
            }
        }
    }

    unsafe fn on_native_signal(frame: *mut Frame, thunk: &Thunk) {
        // SAFETY: the caller's promise.
        unsafe { postponement::postpone(frame, thunk) };
    }

    fn on_interruption(context: &mut Context, frame: &mut Frame, signal: i32) {
        postponement::interrupt(context, frame);
        resumption::interrupt(context, frame, signal);
    }

    fn on_signal(_: &mut Context, _: &mut Process, thunk: &Thunk) {
        actions::note_delivery(thunk.action.handler);
    }

    fn on_flush(context: &mut Context, _: &mut Process) -> Result<(), Loss> {
        context.reset_reader();
        context.table.clear();
        Ok(())
    }
}
