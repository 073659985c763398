//! What every call from C passes through, and the hooks for forks and thread exits.
//!
//! A call pauses the counting engine, borrows its thread's state, and turns a failure or a panic
//! into an error code. An overflow signal that arrives meanwhile is deferred until the call
//! returns, so that the program's handler may call the library.

use std::cell::{Cell, RefCell, RefMut};
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering, compiler_fence};
use std::sync::{MutexGuard, OnceLock};

use hwtally::embed::{pause, watch_forks};

use crate::abi::*;
use crate::failure::{Failure, Result, StoredFailure, warn};
use crate::heatmap::Tiles;
use crate::library::{self, Library};
use crate::thread_state::ThreadState;
use crate::{debug, signal};

struct ThreadLocal {
    /// Never dropped by Rust, which would do so before the program's `atexit` handlers run, and
    /// those often stop event sets. `at_thread_exit` frees what it holds.
    state: RefCell<ManuallyDrop<ThreadState>>,
    signal_is_deferred: Cell<bool>,
    fork_guards: Cell<ManuallyDrop<Option<ForkGuards>>>,
}

/// Held across a fork, so that the child inherits neither state in the middle of an update.
type ForkGuards = (MutexGuard<'static, Library>, StateGuard);

thread_local! {
    static THREAD: ThreadLocal = const {
        ThreadLocal {
            state: RefCell::new(ManuallyDrop::new(ThreadState::NEW)),
            signal_is_deferred: Cell::new(false),
            fork_guards: Cell::new(ManuallyDrop::new(None)),
        }
    };
}

#[inline(always)]
fn thread() -> &'static ThreadLocal {
    // SAFETY: it has no destructor, so it lasts as long as the thread, and it is not `Sync`.
    THREAD.with(|thread| unsafe { &*std::ptr::from_ref(thread) })
}

/// The borrow of a thread's state. Dropping it releases the state, and then a deferred signal.
pub struct StateGuard {
    pub state: RefMut<'static, ManuallyDrop<ThreadState>>,
    _unblock: UnblockOnDrop,
}

struct UnblockOnDrop(&'static ThreadLocal);

impl Drop for UnblockOnDrop {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(Ordering::SeqCst);
        if self.0.signal_is_deferred.get() {
            self.0.signal_is_deferred.set(false);
            signal::unblock();
        }
    }
}

/// Borrows the thread's state. `None` in a signal handler that has interrupted the library.
#[inline(always)]
pub fn enter() -> Option<StateGuard> {
    let thread = thread();
    let state = thread.state.try_borrow_mut().ok()?;
    compiler_fence(Ordering::SeqCst);
    Some(StateGuard { state, _unblock: UnblockOnDrop(thread) })
}

/// Asks for the overflow signal to be unblocked when the interrupted call is over.
pub fn unblock_after_call() {
    thread().signal_is_deferred.set(true);
}

/// Runs a call that returns `PAPI_OK` or an error code.
#[inline(always)]
pub fn call(work: impl FnOnce(&mut ThreadState) -> Result) -> c_int {
    call_for_int(|state| work(state).map(|()| PAPI_OK))
}

/// Runs a call that returns a number or an error code.
#[inline(always)]
pub fn call_for_int(work: impl FnOnce(&mut ThreadState) -> Result<c_int>) -> c_int {
    let _paused = pause();
    let mut work = Some(work);
    call_dyn(&mut |state| work.take().ok_or(PAPI_EBUG)?(state))
}

/// Runs a call that cannot return an error code, and returns `failed` if it fails.
#[inline(always)]
pub fn call_or<T>(failed: T, work: impl FnOnce(&mut ThreadState) -> Result<T>) -> T {
    let mut answer = failed;
    call(|state| work(state).map(|found| answer = found));
    answer
}

/// Not generic, so that the hundred calls share one copy.
#[inline(never)]
fn call_dyn(work: &mut dyn FnMut(&mut ThreadState) -> Result<c_int>) -> c_int {
    let Some(mut guard) = enter() else { return PAPI_EMISC };
    let state = &mut **guard.state;
    let result = catch_unwind(AssertUnwindSafe(|| {
        if state.serial == 0 {
            set_up_thread(state);
        }
        work(state)
    }));
    result.unwrap_or(Err(PAPI_EBUG.into())).unwrap_or_else(|failure| report_failure(guard, failure))
}

#[cold]
fn report_failure(mut guard: StateGuard, failure: Failure) -> c_int {
    guard.state.last_failure = StoredFailure::of(&failure);
    let (debug, code) = (debug::option(), failure.code);
    if debug.level != PAPI_QUIET && debug.handler.is_none() && !failure.detail.is_empty() {
        warn(format_args!("hwtally: {}", failure.detail));
    }
    drop((failure, guard));
    if let Some(handler) = debug.handler.filter(|_| debug.level != PAPI_QUIET) {
        handler(code);
    }
    code
}

/// The key whose destructor is `at_thread_exit`. Its value is the number of the next destructor
/// round: setting it again in round 1 makes the C library run a round 2.
static DESTRUCTOR_KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

#[cold]
fn set_up_thread(state: &mut ThreadState) {
    static THREADS: AtomicU64 = AtomicU64::new(1);
    state.serial = THREADS.fetch_add(1, Ordering::Relaxed);
    DESTRUCTOR_KEY.get_or_init(|| {
        // The library's fork handler must be registered first, so that it runs first: `in_child`
        // drops counters, which must know by then that their pages are not mapped in the child.
        watch_forks();
        let mut key = 0;
        // SAFETY: `key` is valid for writing, and the handlers stay loaded.
        unsafe {
            libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
            (libc::pthread_key_create(&mut key, Some(at_thread_exit)) == 0).then_some(key)
        }
    });
    schedule_destructor(1);
}

fn schedule_destructor(round: usize) {
    if let Some(&Some(key)) = DESTRUCTOR_KEY.get() {
        // SAFETY: the key exists, and its value is never dereferenced.
        unsafe { libc::pthread_setspecific(key, std::ptr::without_provenance(round)) };
    }
}

/// Closes the thread's counters, after the program's own destructors have had their turn.
extern "C" fn at_thread_exit(round: *mut c_void) {
    if round.addr() == 1 {
        return schedule_destructor(2);
    }
    call(|state| {
        state.close_all();
        (state.rate, state.regions, state.tiles) = (None, None, Tiles::NEW);
        Ok(())
    });
}

extern "C" fn before_fork() {
    let _paused = pause();
    let held = enter().map(|guard| (library::lock(), guard));
    thread().fork_guards.set(ManuallyDrop::new(held));
}

extern "C" fn in_parent() {
    let _paused = pause();
    drop(ManuallyDrop::into_inner(thread().fork_guards.take()));
}

extern "C" fn in_child() {
    let _paused = pause();
    if let Some(mut held) = ManuallyDrop::into_inner(thread().fork_guards.take()) {
        // The child has regions and rates of its own.
        held.0.regions.iter_mut().for_each(|report| report.threads.clear());
        (held.1.state.regions, held.1.state.rate) = (None, None);
    }
}
