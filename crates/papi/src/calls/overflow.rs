//! `PAPI_overflow`: the kernel signals the thread each time that a counter passes its threshold.

use std::ffi::{c_int, c_longlong, c_void};
use std::{mem, ptr};

use hwtally::embed::{self, pause};

use crate::abi::*;
use crate::boundary::{self, call};
use crate::failure::Failure;
use crate::pointers::{NULL, Numbers};
use crate::thread_state::Validation;
use crate::{library, signal};

/// Calls `handler` on the set's thread after every `threshold` of `event`, or never if that is 0.
/// A set has one handler, the latest. Either value of `flags` gets the kernel's interrupts.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_overflow(
    set: c_int,
    event: c_int,
    threshold: c_int,
    flags: c_int,
    handler: PAPI_overflow_handler_t,
) -> c_int {
    let invalid = |what| Failure::because(PAPI_EINVAL, what);
    let validation = if threshold == 0 { Validation::Skipped } else { Validation::Required };
    call(|state| {
        state.change_set(set, validation, |config, _| {
            let absent = Failure::because(PAPI_ENOEVNT, "the event is not in the set");
            let index = config.position(event).ok_or(absent)?;
            let threshold =
                u64::try_from(threshold).map_err(|_| invalid("the threshold is negative"))?;
            if flags & !(PAPI_OVERFLOW_FORCE_SW | PAPI_OVERFLOW_HARDWARE) != 0 {
                return Err(invalid("these are not flags of PAPI_overflow"));
            }
            if mem::replace(&mut config.members[index].threshold, threshold) == 0 && threshold == 0
            {
                return Err(invalid("the event has no threshold to remove"));
            }
            if threshold > 0 {
                if index >= c_longlong::BITS as usize {
                    return Err(invalid(
                        "only the first 64 events of a set have a bit in the vector",
                    ));
                }
                config.handler = Some(handler.ok_or(NULL)?);
            }
            Ok(())
        })
    })
}

/// Lists the positions in the set of up to `*number` events whose bits are in `vector`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_overflow_event_index(
    set: c_int,
    vector: c_longlong,
    indices: Numbers,
    number: Option<&mut c_int>,
) -> c_int {
    call(|state| {
        // Handlers call this, and must not wait for the lock.
        let events = match state.running_set(set) {
            Some(open_set) => open_set.counter.length,
            None => library::lock().session()?.sets.get(set)?.config.members.len(),
        };
        if vector == 0 || events == 0 || indices.is_null() || number.as_deref() == Some(&0) {
            return Err(PAPI_EINVAL.into());
        }
        let set_bits = (0..64).take(events).filter(|index| vector >> index & 1 == 1);
        // SAFETY: `number` is the length of the array.
        unsafe { indices.list(number, set_bits) }
    })
}

/// Handles the overflow signal, by calling the program's handler.
pub(super) extern "C" fn on_signal(
    _: c_int,
    info: &libc::siginfo_t,
    context: &mut libc::ucontext_t,
) {
    // SAFETY: the thread's own `errno`, which the interrupted code may be about to read.
    let errno = unsafe { *libc::__errno_location() };
    if let Some((set, vector, handler)) = suspend_set(info, context) {
        handler(set, signal::address(context), vector, ptr::from_mut(context).cast());
        let _paused = pause();
        // The handler may have stopped the set.
        if let Some(open_set) =
            boundary::enter().as_mut().and_then(|guard| guard.state.running_set(set))
        {
            embed::set_running(&mut open_set.counter.inner, true);
        }
    }
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
}

type Handler = extern "C" fn(c_int, *mut c_void, c_longlong, *mut c_void);

/// Finds the set that overflowed, and disables its counters while the program's handler runs.
/// Otherwise a handler that costs more than the threshold would overflow again, forever.
fn suspend_set(
    info: &libc::siginfo_t,
    context: &mut libc::ucontext_t,
) -> Option<(c_int, c_longlong, Handler)> {
    let _paused = pause();
    let Some(mut guard) = boundary::enter() else {
        boundary::unblock_after_call();
        signal::defer(info, context);
        return None;
    };
    let sender = signal::sender(info);
    guard.state.open_sets.iter_mut().filter(|open_set| open_set.is_running()).find_map(|open_set| {
        let overflow = &open_set.overflow;
        let (_, index) = overflow.descriptors.iter().find(|(fd, _)| *fd == sender)?;
        let found = (open_set.handle, 1_i64.checked_shl(*index as u32)?, overflow.handler?);
        embed::set_running(&mut open_set.counter.inner, false);
        Some(found)
    })
}
