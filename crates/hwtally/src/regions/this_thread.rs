//! The calling thread's recorder: made by its first region, renewed by a fork, ended with it.

use std::cell::RefCell;
use std::mem::{ManuallyDrop, replace};
use std::panic::catch_unwind;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hwtally_engine::thread::{Paused, pause};

use super::output;
use super::recorder::{Call, Recorder};
use super::registry::DROPPED_CALLS;
use crate::sys::process;

enum State {
    Unused,
    Recording(Box<Recorder>),
    Ended,
}

struct AtThreadExit;

thread_local! {
    static STATE: ManuallyDrop<RefCell<State>> = const { ManuallyDrop::new(RefCell::new(State::Unused)) };
    // Apart from the state so that it is registered after the engine's, and so runs before it.
    static AT_THREAD_EXIT: AtThreadExit = const { AtThreadExit };
}

pub(super) fn begin(name: &str, paused: &Paused) -> Call {
    with_recorder(paused, |recorder| recorder.begin(name, paused)).unwrap_or_else(|| {
        DROPPED_CALLS.fetch_add(1, Relaxed);
        Call::Dropped
    })
}

pub(super) fn end_call(call: Call, paused: &Paused) {
    with_recorder(paused, |recorder| recorder.end_call(call, paused));
}

pub(super) fn end(name: &str, paused: &Paused) {
    with_recorder(paused, |recorder| recorder.end(name, paused));
}

pub(super) fn reset(name: &str, paused: &Paused) -> bool {
    with_recorder(paused, |recorder| recorder.reset(name)).unwrap_or(false)
}

/// `None` if the thread has ended, or is in here already: in an allocator or a signal handler.
#[inline(always)]
fn with_recorder<T>(paused: &Paused, work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    // SAFETY: it has no destructor, so it lives as long as the thread. Work that is passed to
    // `with` is not inlined, and after a system call each return is mispredicted.
    let state = unsafe { &*STATE.with(std::ptr::from_ref) };
    let state = &mut *state.try_borrow_mut().ok()?;
    if !matches!(state, State::Recording(recorder) if !recorder.is_inherited()) {
        renew(state, paused);
    }
    match state {
        State::Recording(recorder) => Some(work(recorder)),
        _ => None,
    }
}

#[cold]
fn renew(state: &mut State, paused: &Paused) {
    let recorder = match replace(state, State::Ended) {
        State::Unused => Recorder::new(paused),
        State::Recording(of_parent) => of_parent.for_child(paused),
        State::Ended => None,
    };
    if let Some(recorder) = recorder {
        *state = State::Recording(Box::new(recorder));
        static IS_HOOKED: AtomicBool = AtomicBool::new(false);
        if !IS_HOOKED.swap(true, Relaxed) {
            process::at_exit(at_process_exit);
        }
        // If it is too late for this, the counters stay open until the process ends.
        let _ = AT_THREAD_EXIT.try_with(|_| ());
    }
}

/// Runs `work`, and drops the regions that its allocations may begin, which could deadlock.
pub(super) fn undisturbed<T>(work: impl FnOnce() -> T) -> T {
    STATE.with(|state| {
        let _busy = state.try_borrow_mut();
        work()
    })
}

/// Ends this thread's regions, for good.
fn finish() {
    let paused = &pause();
    STATE.with(|state| {
        let Ok(mut state) = state.try_borrow_mut() else { return };
        let recorder = match replace(&mut *state, State::Ended) {
            State::Recording(recorder) if recorder.is_inherited() => recorder.for_child(paused),
            State::Recording(recorder) => Some(*recorder),
            _ => None,
        };
        recorder.into_iter().for_each(|recorder| recorder.finish(paused));
    });
}

impl Drop for AtThreadExit {
    fn drop(&mut self) {
        finish();
    }
}

extern "C" fn at_process_exit() {
    let _paused = pause();
    // A fault of ours must not change how the program ends.
    let _ = catch_unwind(|| {
        finish();
        undisturbed(output::deliver);
    });
}
