//! Sees to it that no signal handler runs uncounted in an interval that has counts.
//!
//! A handler must be wrapped while an interval is open, or it would run natively and see the code
//! cache; and it must be bare again afterwards. But the program installs handlers unseen, and to
//! [survey](super::actions) them takes a system call for each of the 64 signals. So an interval
//! *adopts*:
//!
//! - at its start, the handlers that the last survey found, which for most programs are none;
//! - all of them, once it needs the engine anyway, to translate or for a system call; or from its
//!   start, if the interval before did, the last survey is old, or a fault has a new handler.
//!
//! Invariant: before counts are read, either no signal can have come since the thread last looked,
//! as its [`Tripwire`] tells; or no action can have changed, as all threads are in the engine; or a
//! survey finds that none has. Otherwise the counts are lost.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::actions::{self, CHANGES, EXPECTED};
use super::hooks::{Context, Guard, Process};
use super::rseq::Tripwire;
use super::threads::{self, Sight};
use super::traces;
use super::{code, patches, rights};
use crate::arch::{Trace, cpu};
use crate::loss::Loss;
use crate::os::signal::{self, FAULTS};
use crate::runtime::syscall::{Call, Outcome, handle};

/// The cycles after which a survey is old. It takes a few hundredths of that at most. No count
/// depends on this, but the sooner a handler is found, the fewer go missing.
const SURVEY_PERIOD: u64 = 3_000_000;
const ALL: u64 = u64::MAX;

static LAST_SURVEY: AtomicU64 = AtomicU64::new(0);
/// The process had one thread then. The C library installs a handler when it starts the second.
static WAS_ALONE: AtomicBool = AtomicBool::new(false);
/// Too few cycles for a system call.
static MOMENT: AtomicU64 = AtomicU64::new(u64::MAX);
/// A bit for each fault that the code in the caches can raise.
static RAISED: AtomicU64 = AtomicU64::new(bit(libc::SIGSEGV) | bit(libc::SIGBUS));

pub const fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

/// A thread's part.
#[derive(Default)]
pub struct Watch {
    tripwire: Tripwire,
    /// A bit for each signal that was surveyed for this interval.
    adopted: u64,
    /// This interval, or between intervals the last, has needed the engine.
    needed_engine: bool,
    /// There has been a system call since the thread last looked. A signal that comes as one
    /// returns need not trip the wire.
    made_call: bool,
    /// [`CHANGES`], the count of system calls and the sight of the threads, at that time.
    changes: u64,
    syscalls: u64,
    sight: Option<Sight>,
    /// When the last interval ended.
    ended: u64,
}

impl Watch {
    /// Whether the thread needs any handler wrapped.
    #[inline]
    pub fn has_adopted(&self) -> bool {
        self.adopted != 0
    }

    pub fn has_adopted_all(&self) -> bool {
        self.adopted == ALL
    }

    /// Gets ready for intervals of the thread's own. The first adopts everything.
    pub fn prepare(&mut self, tripwire: Tripwire) {
        (self.tripwire, self.needed_engine) = (tripwire, true);
    }

    #[inline]
    fn may_have_had_signal(&self) -> bool {
        self.made_call || self.tripwire.is_tripped() || !self.tripwire.works()
    }

    #[inline]
    fn sees_every_change(&self) -> bool {
        self.adopted == ALL && self.sight.is_some() && self.sight == threads::sight()
    }
}

#[inline]
pub fn is_too_short_for_a_call(ticks: u64) -> bool {
    ticks < MOMENT.load(Relaxed)
}

pub fn note_trace(trace: &Trace) {
    let raised = (u64::from(trace.has_arithmetic_faults()) * bit(libc::SIGFPE))
        | (u64::from(trace.has_traps()) * (bit(libc::SIGILL) | bit(libc::SIGTRAP)));
    RAISED.store(RAISED.load(Relaxed) | raised, Relaxed);
}

#[inline]
fn survey_is_old(now: u64) -> bool {
    now.wrapping_sub(LAST_SURVEY.load(Relaxed)) > SURVEY_PERIOD
        || WAS_ALONE.load(Relaxed) != threads::is_alone()
}

/// A handler of a fault would go wrong if it saw the code cache, so these are asked for one by one.
#[inline]
fn has_a_new_handler(faults: u64) -> bool {
    let faults = faults & RAISED.load(Relaxed) & !EXPECTED.load(Relaxed);
    FAULTS.into_iter().any(|signal| faults & bit(signal) != 0 && actions::is_bare_now(signal))
}

/// The thread's outermost interval starts. Says whether its last ended only a moment ago.
#[inline]
pub fn begin(context: &mut Context) -> bool {
    let (watch, now) = (&mut context.hosted.watch, cpu::ticks());
    (watch.changes, watch.made_call, watch.sight) = (CHANGES.load(Relaxed), false, None);
    let has_just_ended = is_too_short_for_a_call(now.wrapping_sub(watch.ended));
    // In a program that handles faults, another thread may have closed some code to get one.
    let awaits_faults = EXPECTED.load(Relaxed) & bit(libc::SIGSEGV) != 0 && !threads::is_alone();
    let (bare, in_doubt) = match has_just_ended && !awaits_faults {
        true => (0, bit(libc::SIGSEGV)),
        false => (rights::check(context), !rights::MEMORY_FAULTS),
    };
    let watch = &mut context.hosted.watch;
    let is_thorough = std::mem::take(&mut watch.needed_engine)
        || !watch.tripwire.works()
        || survey_is_old(now)
        || bare & !EXPECTED.load(Relaxed) != 0
        || has_a_new_handler(in_doubt);
    let signals = if is_thorough { ALL } else { EXPECTED.load(Relaxed) };
    if signals != 0 {
        adopt(context, &mut context.lock(), signals, signal::mask);
    }
    context.hosted.watch.tripwire.arm();
    has_just_ended
}

/// The thread is in the engine for an interval of another's, which has adopted everything.
pub fn visit(context: &mut Context, process: &mut Process) {
    if context.hosted.watch.adopted == 0 {
        process.hosted.adopters += 1;
        code::visit(context, process);
        // Others read its counters, and cannot do this for it.
        context.start_marking(process);
    }
    context.hosted.watch.adopted = ALL;
}

/// Until now the other threads could install handlers unseen.
pub fn after_roll_call(context: &mut Context, process: &mut Process) {
    if !context.hosted.watch.sees_every_change() {
        look_natively(context, process);
    }
}

/// The interval needs the engine.
pub fn in_engine(context: &mut Context, process: &mut Process) {
    let watch = &context.hosted.watch;
    if watch.adopted != ALL || !watch.sees_every_change() && survey_is_old(cpu::ticks()) {
        context.block_signals();
        let mask = context.state.mask;
        look(context, process, context.state.stack_pointer(), || mask);
    }
    (context.hosted.watch.needed_engine, context.hosted.watch.made_call) = (true, true);
}

/// The guest's `rt_sigaction`. What it sets is no unseen change, but what it replaces may be.
pub fn sigaction(context: &mut Context, mut process: Guard, call: &Call) -> Outcome {
    let [signal @ 1..=64, 1..=u64::MAX, ..] = call.arguments else {
        return handle(context, process, call);
    };
    context.block_signals();
    let (signal, mask) = (bit(signal as i32), context.state.mask);
    actions::survey(&mut process, signal, true, || mask);
    process.hosted.actions.being_set |= signal;
    let outcome = handle(context, process, call);
    let mut process = context.lock();
    actions::survey(&mut process, signal, true, || mask);
    process.hosted.actions.being_set &= !signal;
    outcome
}

/// The totals are about to be read. `all_syscalls` is their count of system calls.
#[inline]
pub fn before_reading(context: &mut Context, all_syscalls: u64) {
    let watch = &mut context.hosted.watch;
    watch.made_call |= std::mem::replace(&mut watch.syscalls, all_syscalls) != all_syscalls;
    if watch.may_have_had_signal() && !watch.sees_every_change() {
        look_natively(context, &mut context.lock());
    }
}

/// The thread's outermost interval ends.
#[inline]
pub fn end(context: &mut Context) {
    context.hosted.watch.tripwire.disarm();
    if context.hosted.watch.adopted != 0 {
        release(context, &mut context.lock());
    }
    context.hosted.watch.ended = cpu::ticks();
}

#[cold]
fn look_natively(context: &mut Context, process: &mut Process) {
    let here = 0_u8;
    look(context, process, &raw const here as u64, signal::mask);
}

/// Adopts all handlers in the middle of an interval. Nothing of the program's is below `stack`.
#[cold]
fn look(context: &mut Context, process: &mut Process, stack: u64, blocked: impl Fn() -> u64) {
    let watch = &context.hosted.watch;
    let (is_exposed, changes) = (watch.may_have_had_signal(), watch.changes);
    let was_warm = !watch.has_adopted_all();
    let has_frame = is_exposed && !threads::is_alone() && traces::take_frame(context, stack);
    watch.tripwire.arm();
    adopt(context, process, ALL, blocked);
    context.hosted.watch.made_call = false;
    if has_frame || is_exposed && changes != context.hosted.watch.changes {
        context.lose(Loss::UnseenHandler);
    }
    if was_warm {
        patches::look(context, process);
    }
}

fn adopt(context: &mut Context, process: &mut Process, signals: u64, blocked: impl Fn() -> u64) {
    let (watch, start) = (&mut context.hosted.watch, cpu::ticks());
    let is_first = !watch.has_adopted_all();
    watch.sight = threads::sight();
    actions::survey(process, signals, true, blocked);
    process.hosted.adopters += u32::from(watch.adopted == 0);
    (watch.adopted, watch.changes) = (watch.adopted | signals, CHANGES.load(Relaxed));
    if signals == ALL {
        let now = cpu::ticks();
        LAST_SURVEY.store(now, Relaxed);
        WAS_ALONE.store(threads::is_alone(), Relaxed);
        MOMENT.fetch_min(now.wrapping_sub(start) / 64 / 2, Relaxed);
        code::check_protections(process, is_first);
    }
}

/// Gives the handlers back, unless another thread still needs them.
pub fn release(context: &mut Context, process: &mut Process) {
    if std::mem::take(&mut context.hosted.watch.adopted) == 0 {
        return;
    }
    context.state.intercept_all = 1;
    process.hosted.adopters -= 1;
    if process.hosted.adopters == 0 {
        actions::survey(process, process.hosted.actions.wrapped, false, signal::mask);
    }
}

/// Only the thread that forked is left. `is_adopter` says whether it needs the handlers wrapped.
pub fn in_forked_child(is_adopter: bool, process: &mut Process) {
    if !is_adopter && process.hosted.adopters > 0 {
        actions::survey(process, ALL, false, signal::mask);
    }
    (process.hosted.adopters, process.hosted.actions.being_set) = (is_adopter.into(), 0);
}
