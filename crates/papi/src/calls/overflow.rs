//! `PAPI_overflow`: a signal calls the handler each time that an event passes its threshold.

use std::ffi::{c_int, c_longlong, c_void};
use std::os::fd::RawFd;
use std::{mem, ptr};

use hwtally::embed::{self, pause};

use crate::abi::*;
use crate::boundary::{self, call};
use crate::failure::{Failure, Result};
use crate::pointers::{NULL, Numbers};
use crate::sets::Config;
use crate::thread_state::{ThreadState, Validation};
use crate::{library, signal};

/// Calls `handler` on the set's thread after every `threshold` of `event`, or never if that is 0.
/// A set has one handler, the latest. `flags` changes nothing: what can interrupt does, and the rest
/// is polled.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_overflow(
    set: c_int,
    event: c_int,
    threshold: c_int,
    flags: c_int,
    handler: PAPI_overflow_handler_t,
) -> c_int {
    call(|state| {
        set_threshold(state, set, event, threshold, |config, _| {
            if flags & !(PAPI_OVERFLOW_FORCE_SW | PAPI_OVERFLOW_HARDWARE) != 0 {
                return Err(Failure::because(PAPI_EINVAL, "these are not flags of PAPI_overflow"));
            }
            config.handler = Some(handler.ok_or(NULL)?);
            Ok(())
        })
    })
}

/// Sets or removes an event's threshold. `direct`, given its position, says where overflows go.
pub(super) fn set_threshold(
    state: &mut ThreadState,
    set: c_int,
    event: c_int,
    threshold: c_int,
    direct: impl FnOnce(&mut Config, usize) -> Result,
) -> Result {
    let invalid = |what| Failure::because(PAPI_EINVAL, what);
    let validation = if threshold == 0 { Validation::Skipped } else { Validation::Required };
    state.change_set(set, validation, |config, _| {
        let absent = Failure::because(PAPI_ENOEVNT, "the event is not in the set");
        let index = config.position(event).ok_or(absent)?;
        let threshold =
            u64::try_from(threshold).map_err(|_| invalid("the threshold is negative"))?;
        let member = &mut config.members[index];
        member.profile = None;
        match (mem::replace(&mut member.threshold, threshold), threshold) {
            (0, 0) => Err(invalid("the event has no threshold to remove")),
            (_, 0) => Ok(()),
            _ if index >= c_longlong::BITS as usize => {
                Err(invalid("only the first 64 events of a set have a bit in the vector"))
            }
            _ => direct(config, index),
        }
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
    let sender = signal::sender(info);
    if poll_or_defer(info, context) {
        // The engine cannot halt one set, so it counts nothing of a polled event's handler.
        let _paused = sender.is_none().then(pause);
        while let Some((set, vector, handler)) = next_overflow(sender, context) {
            handler(set, signal::address(context), vector, ptr::from_mut(context).cast());
            resume(set);
            if sender.is_some() {
                break;
            }
        }
    }
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
}

/// Reads the polled events if the signal is for them. False if it has interrupted the library.
fn poll_or_defer(info: &libc::siginfo_t, context: &mut libc::ucontext_t) -> bool {
    let _paused = pause();
    let Some(mut guard) = boundary::enter() else {
        boundary::unblock_after_call();
        signal::defer(info, context);
        return false;
    };
    if signal::sender(info).is_none() {
        let running = guard.state.open_sets.iter_mut().filter(|open_set| open_set.is_running());
        running.for_each(|open_set| open_set.overflow.poll(&mut open_set.counter));
    }
    true
}

type Handler = extern "C" fn(c_int, *mut c_void, c_longlong, *mut c_void);

/// Finds an overflow for a handler, and counts in their profiles those that it meets on the way.
///
/// The set's counters are disabled until `resume`. Otherwise a handler that costs more than the
/// threshold would overflow again, forever.
fn next_overflow(
    sender: Option<RawFd>,
    context: &libc::ucontext_t,
) -> Option<(c_int, c_longlong, Handler)> {
    let _paused = pause();
    boundary::enter()?.state.open_sets.iter_mut().find_map(|open_set| {
        let (is_running, overflow) = (open_set.is_running(), &mut open_set.overflow);
        let mut signalled =
            overflow.descriptors.iter().find(|(fd, _)| is_running && Some(*fd) == sender).copied();
        let index = loop {
            let index = if sender.is_some() { signalled.take()?.1 } else { overflow.take_due()? };
            let Some(profile) = &overflow.profiles[index] else { break index };
            profile.record(signal::address(context).addr());
        };
        let found = (open_set.handle, 1_i64.checked_shl(index as u32)?, overflow.handler?);
        embed::set_running(&mut open_set.counter.inner, false);
        Some(found)
    })
}

fn resume(set: c_int) {
    let _paused = pause();
    // The handler may have stopped the set.
    if let Some(open_set) =
        boundary::enter().as_mut().and_then(|guard| guard.state.running_set(set))
    {
        embed::set_running(&mut open_set.counter.inner, true);
    }
}
