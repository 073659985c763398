//! Signals that come during the library's own work, which runs natively.
//!
//! Their handlers are the program's work, and belong to the intervals that go on afterwards. So
//! such a signal is sent again, and stays blocked until the thread is back in the engine.

use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use super::hooks::Context;
use super::roster::{self, Place};
use super::{startup, watch};
use crate::arch::{Frame, Thunk};
use crate::loss::Loss;
use crate::os::signal::FAULTS;
use crate::os::task::Task;
use crate::runtime::deferral;

static CLAIMED: AtomicI32 = AtomicI32::new(0);

/// Says that the handler of this real-time signal is the library's: it may [pause](super::pause),
/// and does not mind in which order the signals come.
pub fn claim_signal(signal: i32) {
    CLAIMED.store(signal, Relaxed);
}

#[inline]
pub fn has_claimed_signal() -> bool {
    CLAIMED.load(Relaxed) != 0
}

/// The handler for `frame` is about to run natively. Returns unless it can be postponed.
///
/// # Safety
/// The kernel must just have built the frame for this thread, and signals must be blocked.
pub unsafe fn postpone(frame: *mut Frame, thunk: &Thunk) {
    let Some(seat) = roster::seat_of(Task::current()) else { return };
    // SAFETY: the caller's promise.
    let frame = unsafe { &mut *frame };
    let can_wait = !FAULTS.contains(&thunk.signal)
        && thunk.signal != libc::SIGABRT
        && (deferral::can_be_sent_again(thunk.signal) || thunk.signal == CLAIMED.load(Relaxed))
        && frame.below().is_none();
    let absence = seat.peer().absence();
    let is_in_library = match seat.place() {
        Place::Suspended => true,
        // It is passing a gate, unless it has left the engine in some other way.
        Place::Inside | Place::Visiting => {
            startup::OWN_CODE.get().is_some_and(|code| code.contains(&absence.at.load(Relaxed)))
        }
        Place::Outside | Place::Paused | Place::Leaving => return,
    };
    if !(can_wait && is_in_library) {
        return seat.missed_handler.store(true, Relaxed);
    }
    deferral::send_again(frame, thunk);
    let newly_blocked = watch::bit(thunk.signal) & !frame.mask;
    absence.postponed.fetch_or(newly_blocked, Relaxed);
    frame.mask |= newly_blocked;
    // SAFETY: the handler's stack holds nothing of ours.
    unsafe { frame.restore() }
}

/// A handler that has run natively at the very start or end of an interval is outside of it. Once
/// the thread has left the engine and come back, it may have been inside.
#[inline]
pub fn check(context: &mut Context) {
    let missed = &context.hosted.seat().missed_handler;
    let is_inside = context.hosted.has_rejoined || !context.hosted.has_interval;
    if is_inside && missed.load(Relaxed) {
        missed.store(false, Relaxed);
        context.lose(Loss::HandlerInLibrary);
    }
}

/// The thread has come to the engine, so the signals can come once it goes on.
pub fn let_in(context: &mut Context) {
    context.state.absence.at.store(0, Relaxed);
    if context.state.absence.postponed.load(Relaxed) != 0 {
        context.block_signals();
        context.state.mask &= !context.state.absence.postponed.swap(0, Relaxed);
    }
}

/// Another signal has found the thread in its cache, perhaps at a gate. Its handler must not return
/// to a mask that is not the program's.
pub fn interrupt(context: &Context, frame: &mut Frame) {
    context.state.absence.at.store(0, Relaxed);
    frame.mask &= !context.state.absence.postponed.load(Relaxed);
}
