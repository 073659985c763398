//! What every call from C passes through, and what each thread keeps.
//!
//! A call leaves the counting engine, takes its thread's state, and turns a failure or a panic
//! into a code. An overflow signal that arrives meanwhile waits until the call is over, so that its
//! handler may call the library in turn.

use std::cell::{Cell, RefCell, RefMut};
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering, compiler_fence};
use std::sync::{MutexGuard, OnceLock};

use hwtally::internal::embed::{pause, watch_forks};

use crate::abi::*;
use crate::failure::{Failure, Recorded, Result, say};
use crate::heatmap::Tiles;
use crate::library::{self, Library};
use crate::thread_state::Local;
use crate::{debug, signal};

struct Thread {
    /// Rust would drop it before the program's `atexit` handlers, which often stop event sets.
    local: RefCell<ManuallyDrop<Local>>,
    signal_waits: Cell<bool>,
    forking: Cell<ManuallyDrop<Option<Forking>>>,
}

/// Held across a fork, so that the child gets both in a sound state.
type Forking = (MutexGuard<'static, Library>, Entered);

thread_local! {
    static THREAD: Thread = const {
        Thread {
            local: RefCell::new(ManuallyDrop::new(Local::NEW)),
            signal_waits: Cell::new(false),
            forking: Cell::new(ManuallyDrop::new(None)),
        }
    };
}

#[inline(always)]
fn thread() -> &'static Thread {
    // SAFETY: it has no destructor, so it lasts as long as the thread, and it is not `Sync`.
    THREAD.with(|thread| unsafe { &*std::ptr::from_ref(thread) })
}

/// The thread is inside the library.
pub struct Entered {
    pub local: RefMut<'static, ManuallyDrop<Local>>,
    _then: Leaving,
}

struct Leaving(&'static Thread);

impl Drop for Leaving {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(Ordering::SeqCst);
        if self.0.signal_waits.get() {
            self.0.signal_waits.set(false);
            signal::unblock();
        }
    }
}

/// `None` in a signal handler that has interrupted the library.
#[inline(always)]
pub fn enter() -> Option<Entered> {
    let thread = thread();
    let local = thread.local.try_borrow_mut().ok()?;
    compiler_fence(Ordering::SeqCst);
    Some(Entered { local, _then: Leaving(thread) })
}

/// Asks for the overflow signal to be unblocked when the interrupted call is over.
pub fn unblock_on_leaving() {
    thread().signal_waits.set(true);
}

/// A call that gives `PAPI_OK` or an error code.
#[inline(always)]
pub fn call(work: impl FnOnce(&mut Local) -> Result) -> c_int {
    count(|local| work(local).map(|()| PAPI_OK))
}

/// A call that gives a number or an error code.
#[inline(always)]
pub fn count(work: impl FnOnce(&mut Local) -> Result<c_int>) -> c_int {
    let _paused = pause();
    let mut work = Some(work);
    guarded(&mut |local| work.take().ok_or(PAPI_EBUG)?(local))
}

/// A call that gives `failed` in place of an error code.
#[inline(always)]
pub fn ask<T>(failed: T, work: impl FnOnce(&mut Local) -> Result<T>) -> T {
    let mut answer = failed;
    call(|local| work(local).map(|found| answer = found));
    answer
}

/// Not generic, so that the hundred calls share one copy.
#[inline(never)]
fn guarded(work: &mut dyn FnMut(&mut Local) -> Result<c_int>) -> c_int {
    let Some(mut entered) = enter() else { return PAPI_EMISC };
    let local = &mut **entered.local;
    let result = catch_unwind(AssertUnwindSafe(|| {
        if local.serial == 0 {
            welcome(local);
        }
        work(local)
    }));
    result.unwrap_or(Err(PAPI_EBUG.into())).unwrap_or_else(|failure| report(entered, failure))
}

#[cold]
fn report(mut entered: Entered, failure: Failure) -> c_int {
    entered.local.last_failure = Recorded::of(&failure);
    let (debug, code) = (debug::option(), failure.code);
    if debug.level != PAPI_QUIET && debug.handler.is_none() && !failure.detail.is_empty() {
        say(format_args!("hwtally: {}", failure.detail));
    }
    drop((failure, entered));
    if let Some(handler) = debug.handler.filter(|_| debug.level != PAPI_QUIET) {
        handler(code);
    }
    code
}

/// Its value for a thread is the round of destructors that comes next.
static AT_THREAD_EXIT: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

#[cold]
fn welcome(local: &mut Local) {
    static THREADS: AtomicU64 = AtomicU64::new(1);
    local.serial = THREADS.fetch_add(1, Ordering::Relaxed);
    AT_THREAD_EXIT.get_or_init(|| {
        // `in_child` drops counters, which must know by then that their pages are gone.
        watch_forks();
        let mut key = 0;
        // SAFETY: `key` is valid for writing, and the handlers stay loaded.
        unsafe {
            libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child));
            (libc::pthread_key_create(&mut key, Some(at_thread_exit)) == 0).then_some(key)
        }
    });
    await_exit(1);
}

fn await_exit(round: usize) {
    if let Some(&Some(key)) = AT_THREAD_EXIT.get() {
        // SAFETY: the key exists, and its value is never followed.
        unsafe { libc::pthread_setspecific(key, std::ptr::without_provenance(round)) };
    }
}

/// Closes the thread's counters, after the program's own destructors have had their turn.
extern "C" fn at_thread_exit(round: *mut c_void) {
    if round.addr() == 1 {
        return await_exit(2);
    }
    call(|local| {
        local.close_all();
        (local.rate, local.regions, local.tiles) = (None, None, Tiles::NEW);
        Ok(())
    });
}

extern "C" fn before_fork() {
    let _paused = pause();
    let held = enter().map(|entered| (library::lock(), entered));
    thread().forking.set(ManuallyDrop::new(held));
}

extern "C" fn in_parent() {
    let _paused = pause();
    drop(ManuallyDrop::into_inner(thread().forking.take()));
}

extern "C" fn in_child() {
    let _paused = pause();
    if let Some(mut held) = ManuallyDrop::into_inner(thread().forking.take()) {
        // The child has regions and rates of its own.
        held.0.regions.iter_mut().for_each(|report| report.threads.clear());
        (held.1.local.regions, held.1.local.rate) = (None, None);
    }
}
