//! Registering threads, their pointers, and the two locks.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_ulong, c_void};
use std::ptr;

use hwtally::embed::pause;

use crate::abi::*;
use crate::boundary::{call, call_or};
use crate::failure::{Failure, Result};
use crate::library;
use crate::pointers::{NULL, ThreadIds, length};
use crate::sets::OpenSet;
use crate::threads::RegisteredThread;

/// Names the function that tells threads apart, such as `pthread_self`. Counting needs none.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_thread_init(identify: Option<extern "C" fn() -> c_ulong>) -> c_int {
    call(|state| {
        let mut library = library::lock();
        let threads = &mut library.session()?.threads;
        let identify = threads.identify.insert(identify.ok_or(NULL)?);
        threads.entry(state.serial).id = identify();
        Ok(())
    })
}

/// What the function given to `PAPI_thread_init` says, or `PAPI_EMISC` if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_thread_id() -> c_ulong {
    call_or(PAPI_EMISC as c_ulong, |_| {
        let identify = library::lock().session()?.threads.identify;
        Ok(identify.ok_or(PAPI_EMISC)?())
    })
}

/// Puts the calling thread on the list, which making an event set does too.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_register_thread() -> c_int {
    call(|state| library::lock().session().map(|session| session.threads.register(state.serial)))
}

/// Takes the calling thread off the list, and closes its counters. None of its sets may run.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_unregister_thread() -> c_int {
    call(|state| {
        if state.open_sets.iter().any(OpenSet::is_running) {
            return Err(PAPI_EISRUN.into());
        }
        state.close_all();
        library::lock().session()?.threads.known.remove(&state.serial).ok_or(PAPI_EMISC)?;
        Ok(())
    })
}

/// Lists up to `*number` threads, and leaves their number there. With NULL it only counts them.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_list_threads(ids: ThreadIds, number: Option<&mut c_int>) -> c_int {
    call(|_| {
        let mut library = library::lock();
        let known = &library.session()?.threads.known;
        // SAFETY: `number` is the length of the array.
        unsafe { ids.list(number, known.values().map(|thread| thread.id)) }
    })
}

fn tag_index(tag: c_int) -> Result<usize> {
    let unknown = Failure::because(PAPI_EINVAL, "the tag must be PAPI_USR1_TLS or PAPI_USR2_TLS");
    (0..PAPI_NUM_TLS).contains(&tag).then_some(tag as usize).ok_or(unknown)
}

/// Keeps a pointer for the calling thread.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_set_thr_specific(tag: c_int, pointer: *mut c_void) -> c_int {
    call(|state| {
        library::lock().session()?.threads.entry(state.serial).pointers[tag_index(tag)?] =
            pointer.expose_provenance();
        Ok(())
    })
}

/// Gives the calling thread's pointer. With `PAPI_TLS_ALL_THREADS` in the tag, `place` is a
/// `PAPI_all_thr_spec_t`, and gets those of all threads.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_thr_specific(tag: c_int, place: *mut *mut c_void) -> c_int {
    call(|state| {
        let mut library = library::lock();
        let threads = &mut library.session()?.threads;
        let index = tag_index(tag & !PAPI_TLS_ALL_THREADS)?;
        let pointer =
            |thread: &RegisteredThread| ptr::with_exposed_provenance_mut(thread.pointers[index]);
        if tag & PAPI_TLS_ALL_THREADS == 0 {
            // SAFETY: the C caller's promise.
            *unsafe { place.as_mut() }.ok_or(NULL)? = pointer(threads.entry(state.serial));
            return Ok(());
        }
        // SAFETY: the C caller's promise, which covers `num` places in each array that is given.
        unsafe {
            let all = place.cast::<PAPI_all_thr_spec_t>().as_mut().ok_or(NULL)?;
            let only_counts = all.id.is_null() && all.data.is_null();
            let room = if only_counts { usize::MAX } else { length(all.num)? };
            all.num = room.min(threads.known.len()) as c_int;
            for (at, thread) in threads.known.values().take(room).enumerate() {
                if !all.id.is_null() {
                    all.id.add(at).write(thread.id);
                }
                if !all.data.is_null() {
                    all.data.add(at).write(pointer(thread));
                }
            }
        }
        Ok(())
    })
}

struct Lock(UnsafeCell<libc::pthread_mutex_t>);

// SAFETY: a mutex is made to be shared.
unsafe impl Sync for Lock {}

static LOCKS: [Lock; PAPI_NUM_LOCK as usize] =
    [const { Lock(UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER)) }; _];

/// Locks or unlocks a mutex. It does not borrow the thread's state, since that would defer the
/// thread's overflow signals for as long as it waits.
fn operate(
    lock: c_int,
    operation: unsafe extern "C" fn(*mut libc::pthread_mutex_t) -> c_int,
) -> c_int {
    let _paused = pause();
    match usize::try_from(lock).ok().and_then(|index| LOCKS.get(index)) {
        // SAFETY: the mutex is initialised, and never moves.
        Some(lock) if unsafe { operation(lock.0.get()) } == 0 => PAPI_OK,
        _ => call(|_| Err(PAPI_EINVAL.into())),
    }
}

/// Waits for `PAPI_USR1_LOCK` or `PAPI_USR2_LOCK`, and takes it.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_lock(lock: c_int) -> c_int {
    operate(lock, libc::pthread_mutex_lock)
}

/// Gives a lock back.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_unlock(lock: c_int) -> c_int {
    operate(lock, libc::pthread_mutex_unlock)
}
