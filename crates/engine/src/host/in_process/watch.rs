//! Keeps track of the signal handlers of a process that is not ours.
//!
//! A handler must be wrapped while an interval is open, or it would run uncounted and see the code
//! cache; and it must be bare again afterwards. But the program installs handlers unseen, and to
//! *survey* them takes a system call for each of the 64 signals. So an interval *adopts*:
//!
//! - at its start, the handlers that the last survey found, which for most programs are none;
//! - all of them, once it needs the engine anyway, to translate or for a system call; or from its
//!   start, if the interval before did or the last survey is old.
//!
//! That leaves a new handler and a warm interval. There the [`Tripwire`] tells whether a signal may
//! have come, and if a survey then finds a handler that was bare, the counts are lost.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::hooks::{Context, Process};
use super::rseq::Tripwire;
use crate::arch::{Action, cpu};
use crate::loss::Loss;
use crate::os::signal::{self, SIG_IGN};
use crate::runtime::handlers;

/// The cycles after which a survey is old. It takes less than a hundredth of that.
const SURVEY_PERIOD: u64 = 20_000_000;
/// The C library's own signals, for cancelling threads and changing their user.
const LIBC_SIGNALS: [i32; 2] = [32, 33];
const ALL: u64 = u64::MAX;

/// A bit for each signal that has a handler of the program's own.
static EXPECTED: AtomicU64 = AtomicU64::new(0);
static LAST_SURVEY: AtomicU64 = AtomicU64::new(0);

/// The process's part.
#[derive(Default)]
pub struct Adoption {
    /// How many threads need the handlers wrapped, and a bit for each signal whose handler is.
    adopters: u32,
    wrapped: u64,
    /// How many bare handlers were found while a thread needed them wrapped.
    unseen: u64,
    /// Rust's handler for stack overflows, which every Rust program has. It ends the process, so
    /// an interval need not wait for it to be wrapped.
    runtime_handler: u64,
}

impl Adoption {
    /// A signal has reached `handler`, which therefore is not there just in case.
    pub fn note_delivery(&mut self, handler: u64) {
        if handler == self.runtime_handler {
            self.runtime_handler = 0;
        }
    }
}

/// A thread's part.
#[derive(Default)]
pub struct Watch {
    tripwire: Tripwire,
    /// A bit for each signal that was surveyed for this interval.
    adopted: u64,
    /// This interval, or between intervals the last, has needed the engine.
    needed_engine: bool,
    /// [`Adoption::unseen`] and the count of system calls, when the thread last looked.
    unseen: u64,
    syscalls: u64,
}

impl Watch {
    /// Whether the thread needs any handler wrapped.
    pub fn has_adopted(&self) -> bool {
        self.adopted != 0
    }

    /// A thread's first interval adopts everything.
    pub fn new() -> Self {
        let tripwire = Tripwire::of_this_thread();
        Self { tripwire, adopted: 0, needed_engine: true, unseen: 0, syscalls: 0 }
    }
}

/// Looks for Rust's handler for stack overflows.
///
/// It is known by its flags, by serving both kinds of memory fault, and by lying in `own_code`.
pub fn find_runtime_handler(process: &mut Process, own_code: Range<u64>) {
    let [fault, bus] =
        [libc::SIGSEGV, libc::SIGBUS].map(|s| signal::swap_action(s, None).unwrap_or_default());
    let flags = (libc::SA_SIGINFO | libc::SA_ONSTACK) as u64 | Action::HAS_RESTORER;
    if fault == bus && (fault.flags, fault.mask) == (flags, 0) && own_code.contains(&fault.handler)
    {
        process.hosted.runtime_handler = fault.handler;
    }
}

#[inline]
fn survey_is_old() -> bool {
    cpu::ticks().wrapping_sub(LAST_SURVEY.load(Relaxed)) > SURVEY_PERIOD
}

/// The thread's outermost interval starts.
#[inline]
pub fn begin(context: &mut Context) {
    let is_thorough = std::mem::take(&mut context.hosted.needed_engine) || survey_is_old();
    let signals = if is_thorough { ALL } else { EXPECTED.load(Relaxed) };
    if signals != 0 {
        adopt(context, &mut context.lock(), signals, false);
    }
    context.hosted.tripwire.arm();
}

/// The interval needs the engine.
pub fn in_engine(context: &mut Context, process: &mut Process) {
    if context.hosted.adopted != ALL || survey_is_old() {
        look(context, process);
    }
    (context.hosted.needed_engine, context.state.intercept_all) = (true, 0);
}

/// The totals are about to be read. `all_syscalls` is their count of system calls.
#[inline]
pub fn before_reading(context: &mut Context, all_syscalls: u64) {
    let Watch { tripwire, syscalls, .. } = context.hosted;
    // A signal that comes as a system call returns need not trip the wire.
    let is_blind = !tripwire.works() || all_syscalls != syscalls;
    if tripwire.is_tripped() || is_blind && survey_is_old() {
        context.hosted.syscalls = all_syscalls;
        look(context, &mut context.lock());
    }
}

/// The thread's outermost interval ends.
#[inline]
pub fn end(context: &mut Context) {
    context.hosted.tripwire.disarm();
    if context.hosted.adopted != 0 {
        release(context, &mut context.lock());
    }
}

/// Adopts all handlers in the middle of an interval.
#[cold]
fn look(context: &mut Context, process: &mut Process) {
    let Watch { tripwire, needed_engine, .. } = context.hosted;
    adopt(context, process, ALL, needed_engine || tripwire.is_tripped() || !tripwire.works());
    tripwire.arm();
}

/// `exposed` says that a signal may have reached the thread since it last looked.
fn adopt(context: &mut Context, process: &mut Process, signals: u64, exposed: bool) {
    survey(process, signals, true);
    let (watch, adoption) = (&mut context.hosted, &mut process.hosted);
    let was_bare = match watch.adopted {
        0 => EXPECTED.load(Relaxed) != 0,
        _ => watch.unseen != adoption.unseen,
    };
    adoption.adopters += u32::from(watch.adopted == 0);
    (watch.adopted, watch.unseen) = (watch.adopted | signals, adoption.unseen);
    if exposed && was_bare {
        lose(context);
    }
}

/// Gives the handlers back, unless another thread still needs them.
pub fn release(context: &mut Context, process: &mut Process) {
    if std::mem::take(&mut context.hosted.adopted) == 0 {
        return;
    }
    let Adoption { adopters, wrapped, .. } = process.hosted;
    if context.hosted.needed_engine || adopters == 1 {
        survey(process, if context.hosted.needed_engine { ALL } else { wrapped }, adopters > 1);
    }
    process.hosted.adopters -= 1;
    context.state.intercept_all = 1;
    if context.hosted.needed_engine && context.hosted.unseen != process.hosted.unseen {
        lose(context);
    }
}

/// Only the thread that forked is left. `is_adopter` says whether it needs the handlers wrapped.
pub fn in_forked_child(is_adopter: bool, process: &mut Process) {
    if !is_adopter && process.hosted.adopters > 0 {
        survey(process, ALL, false);
    }
    process.hosted.adopters = is_adopter.into();
}

/// Makes the open intervals missing.
fn lose(context: &mut Context) {
    if let Some(client) = &mut context.client {
        let client = client.totals();
        (client.losses, client.last_loss) = (client.losses + 1, Loss::UnseenHandler);
    }
}

/// Wraps or unwraps the handlers of `signals`.
fn survey(process: &mut Process, signals: u64, wrap: bool) {
    let (mut handled, mut expected) = (0, 0);
    for (signal, bit) in (1..=64).map(|signal| (signal, 1 << (signal - 1))) {
        if signals & bit == 0 {
            continue;
        }
        let found = match wrap {
            true => process.handlers.wrap_installed(signal),
            false => signal::rewrite_action(signal, handlers::unwrap),
        };
        let Some(found) = found.filter(|action| action.handler > SIG_IGN) else { continue };
        handled |= bit;
        let (handler, adoption) = (handlers::unwrap(found).handler, &mut process.hosted);
        if handler != adoption.runtime_handler && !LIBC_SIGNALS.contains(&signal) {
            expected |= bit;
            adoption.unseen += u64::from(handler == found.handler && adoption.adopters > 0);
            process.note_handler(signal);
        }
    }
    let wrapped = &mut process.hosted.wrapped;
    *wrapped = *wrapped & !signals | if wrap { handled } else { 0 };
    EXPECTED.store(EXPECTED.load(Relaxed) & !signals | expected, Relaxed);
    if signals == ALL {
        LAST_SURVEY.store(cpu::ticks(), Relaxed);
    }
}
