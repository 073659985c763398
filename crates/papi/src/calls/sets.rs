//! Making and destroying event sets, and adding and removing their events.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use crate::abi::*;
use crate::boundary::{call, call_for_int};
use crate::component::check_component;
use crate::failure::{Failure, Result};
use crate::library;
use crate::pointers::{NULL, Numbers, Text, length, put};
use crate::sets::{Config, MAX_EVENTS, Member};
use crate::thread_state::{ThreadState, Validation};

/// A copy of a set's configuration.
pub(super) fn config(handle: c_int) -> Result<Config> {
    Ok(library::lock().session()?.sets.get(handle)?.config.clone())
}

/// Makes an empty set. `*set` must be `PAPI_NULL`, and becomes its handle.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_create_eventset(set: Option<&mut c_int>) -> c_int {
    call(|state| {
        let mut library = library::lock();
        let session = library.session()?;
        let handle = set.ok_or(NULL)?;
        if *handle != PAPI_NULL {
            return Err(Failure::because(PAPI_EINVAL, "set the handle to PAPI_NULL first"));
        }
        session.threads.register(state.serial);
        *handle = session.sets.create();
        Ok(())
    })
}

/// Takes the events and options off a stopped set.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_cleanup_eventset(set: c_int) -> c_int {
    call(|state| {
        state.change_set(set, Validation::Skipped, |config, _| {
            *config = Config::EMPTY;
            Ok(())
        })
    })
}

/// Destroys an empty set, and turns `*set` into `PAPI_NULL`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_destroy_eventset(set: Option<&mut c_int>) -> c_int {
    call(|state| {
        let handle = set.ok_or(NULL)?;
        let mut library = library::lock();
        let sets = &mut library.session()?.sets;
        if !sets.stopped(*handle)?.config.members.is_empty() {
            return Err(Failure::because(
                PAPI_EINVAL,
                "the set has events; call PAPI_cleanup_eventset first",
            ));
        }
        sets.destroy(std::mem::replace(handle, PAPI_NULL));
        state.close_stale(sets);
        Ok(())
    })
}

fn add(state: &mut ThreadState, set: c_int, code: c_int) -> Result {
    state.change_set(set, Validation::Required, |config, library| {
        let name = library.events()?.hwtally_name(code)?;
        if config.position(code).is_some() {
            return Err(Failure::new(PAPI_ECNFLCT, format!("{name} is in the set already")));
        }
        if config.members.len() == MAX_EVENTS {
            return Err(PAPI_ECOUNT.into());
        }
        config.members.push(Member { code, name, threshold: 0, profile: None });
        Ok(())
    })
}

fn remove(state: &mut ThreadState, set: c_int, code: c_int) -> Result {
    state.change_set(set, Validation::Skipped, |config, _| {
        let absent = Failure::because(PAPI_EINVAL, "the event is not in the set");
        config.members.remove(config.position(code).ok_or(absent)?);
        Ok(())
    })
}

type Edit = fn(&mut ThreadState, c_int, c_int) -> Result;

fn by_name(set: c_int, name: Text, edit: Edit) -> c_int {
    call(|state| {
        let code = library::lock().events()?.code(name.get()?)?;
        edit(state, set, code)
    })
}

fn one_by_one(set: c_int, mut codes: Numbers, number: c_int, edit: Edit) -> c_int {
    call_for_int(|state| {
        // SAFETY: `number` is the length of the array.
        let codes = unsafe { codes.first(length(number)?) }?;
        if codes.is_empty() {
            return Err(Failure::because(PAPI_EINVAL, "the list of events is empty"));
        }
        for (done, &code) in (0..).zip(&*codes) {
            match edit(state, set, code) {
                Ok(()) => {}
                Err(failure) if done == 0 => return Err(failure),
                Err(failure) => {
                    state.last_failure = crate::failure::StoredFailure::of(&failure);
                    return Ok(done);
                }
            }
        }
        Ok(PAPI_OK)
    })
}

/// Adds an event to a stopped set, if it can be counted there beside the others.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_add_event(set: c_int, event: c_int) -> c_int {
    call(|state| add(state, set, event))
}

/// Like `PAPI_add_event`, by name.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_add_named_event(set: c_int, name: Text) -> c_int {
    by_name(set, name, add)
}

/// Adds events in order. If one fails after the first, the result is how many were added.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_add_events(set: c_int, events: Numbers, number: c_int) -> c_int {
    one_by_one(set, events, number, add)
}

/// Takes an event out of a stopped set.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_remove_event(set: c_int, event: c_int) -> c_int {
    call(|state| remove(state, set, event))
}

/// Like `PAPI_remove_event`, by name.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_remove_named_event(set: c_int, name: Text) -> c_int {
    by_name(set, name, remove)
}

/// Removes events in order. If one fails after the first, the result is how many were removed.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_remove_events(set: c_int, events: Numbers, number: c_int) -> c_int {
    one_by_one(set, events, number, remove)
}

/// Lists up to `*number` events, and leaves their number there. With 0 it only counts them.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_list_events(
    set: c_int,
    events: Numbers,
    number: Option<&mut c_int>,
) -> c_int {
    call(|_| {
        if events.is_null() && number.as_deref().is_some_and(|&number| number != 0) {
            return Err(NULL);
        }
        // SAFETY: `number` is the length of the array.
        unsafe { events.list(number, config(set)?.members.iter().map(|member| member.code)) }
    })
}

/// The number of events in a set.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_num_events(set: c_int) -> c_int {
    call_for_int(|_| Ok(config(set)?.members.len() as c_int))
}

/// Gives `PAPI_RUNNING` or `PAPI_STOPPED`, with the bits of the set's options.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_state(set: c_int, state: Option<&mut MaybeUninit<c_int>>) -> c_int {
    call(|_| {
        let mut library = library::lock();
        let set = library.session()?.sets.get(set)?;
        let options = set.config.options;
        let bits = [
            (set.is_running(), PAPI_RUNNING),
            (!set.is_running(), PAPI_STOPPED),
            (options.overflows, PAPI_OVERFLOWING),
            (set.config.members.iter().any(|member| member.profile.is_some()), PAPI_PROFILING),
            (options.is_multiplexed, PAPI_MULTIPLEXING),
            (options.attached.is_some(), PAPI_ATTACHED),
            (options.cpu.is_some(), PAPI_CPU_ATTACHED),
        ];
        put(state, bits.iter().filter(|(holds, _)| *holds).map(|(_, bit)| bit).sum())
    })
}

/// Gives a set to a component, which adding an event does too.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_assign_eventset_component(set: c_int, component: c_int) -> c_int {
    call(|state| state.change_set(set, Validation::Skipped, |_, _| check_component(component)))
}

/// The component of a set, or `PAPI_ENOCMP` if it has none yet.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_eventset_component(set: c_int) -> c_int {
    call_for_int(|_| config(set)?.is_assigned.then_some(0).ok_or(PAPI_ENOCMP.into()))
}
