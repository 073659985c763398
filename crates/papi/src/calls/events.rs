//! Asking about events: their names, their codes, their definitions and the list of them.

use std::ffi::{CString, c_int};
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use hwtally::Counter;
use hwtally::catalog::expand_here;

use crate::abi::*;
use crate::boundary::{call, call_for_int};
use crate::component::check_component;
use crate::counter::IntegerCounter;
use crate::events::user::is_user_defined;
use crate::events::{Events, presets};
use crate::failure::{Failure, Result};
use crate::options::Options;
use crate::pointers::{Buffer, NULL, Text, copy_text, put};
use crate::thread_state::ThreadState;
use crate::{library, release};

/// The code of a preset, or of any single event that `hwtally stat -e` or PAPI's `perf::` names.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_event_name_to_code(
    name: Text,
    code: Option<&mut MaybeUninit<c_int>>,
) -> c_int {
    call(|_| put(code, library::lock().events()?.code(name.get()?)?))
}

/// Writes an event's name, in up to `PAPI_MAX_STR_LEN` bytes.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_event_code_to_name(event: c_int, mut name: Buffer) -> c_int {
    call(|_| {
        let mut library = library::lock();
        let text = library.events()?.name(event)?;
        if text.len() >= PAPI_MAX_STR_LEN {
            return Err(Failure::because(
                PAPI_EBUF,
                "the name is too long; PAPI_get_event_info has room for it",
            ));
        }
        // SAFETY: the buffer is at least `PAPI_MAX_STR_LEN` long.
        copy_text(unsafe { name.first(text.len() + 1) }?, text);
        Ok(())
    })
}

fn query(state: &mut ThreadState, event: c_int) -> Result {
    state.close_idle_models();
    let mut library = library::lock();
    let name = library.events()?.hwtally_name(event)?;
    let domain = library.session()?.defaults.domain;
    drop(library);
    IntegerCounter::open(&[name], &Options { domain, is_multiplexed: true, ..Options::DEFAULT })
        .map(drop)
}

/// `PAPI_OK` if the event can be counted here, which is found out by opening it.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_query_event(event: c_int) -> c_int {
    call(|state| query(state, event))
}

/// Like `PAPI_query_event`, by name.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_query_named_event(name: Text) -> c_int {
    call(|state| {
        let event = library::lock().events()?.code(name.get()?)?;
        query(state, event)
    })
}

/// The component of an event.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_event_component(event: c_int) -> c_int {
    call_for_int(|_| library::lock().events()?.name(event).map(|_| 0))
}

/// Describes an event. A preset's `count` is the number of its inputs, or 0 if it cannot be counted.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_event_info(event: c_int, info: *mut PAPI_event_info_t) -> c_int {
    call(|_| {
        let described = describe(library::lock().events()?, event)?;
        let info = NonNull::new(info).ok_or(NULL)?;
        // SAFETY: the caller's structure has the layout of its release. That of 7.2 goes on with
        // the number of qualifiers.
        unsafe {
            info.write(described);
            if release::is_7_2() {
                info.add(1).cast::<c_int>().write(0);
            }
        }
        Ok(())
    })
}

pub(super) fn describe(events: &mut Events, code: c_int) -> Result<PAPI_event_info_t> {
    let mut info = PAPI_event_info_t::zeroed();
    info.event_code = code.cast_unsigned();
    if !presets::is_preset(code) && code & PAPI_NATIVE_MASK == 0 {
        return Err(PAPI_ENOTPRESET.into());
    }
    presets::reject_unassigned(code)?;
    copy_text(&mut info.symbol, events.name(code)?);
    if is_user_defined(code) {
        return describe_user_event(events, code, &mut info).map(|()| info);
    }
    let description = match presets::find(code) {
        Some(preset) => {
            info.event_type = presets::classes(preset.name).cast_unsigned();
            copy_text(&mut info.derived, "NOT_DERIVED");
            if events.is_available(code) {
                define(events, preset.name, &mut info)?;
            }
            preset.description
        }
        None => events.natives()?.get(code)?.description,
    };
    copy_text(&mut info.short_descr, description);
    copy_text(&mut info.long_descr, description);
    Ok(info)
}

fn describe_user_event(events: &mut Events, code: c_int, info: &mut PAPI_event_info_t) -> Result {
    let event = events.user().get(code)?;
    copy_text(&mut info.derived, &event.kind);
    copy_text(&mut info.postfix, &event.written_formula);
    copy_text(&mut info.long_descr, &event.long_description);
    copy_text(&mut info.short_descr, &event.short_description);
    copy_text(&mut info.note, &event.note);
    let inputs = event.inputs.clone();
    list_inputs(events, inputs.iter(), info)
}

fn list_inputs<'a>(
    events: &mut Events,
    names: impl Iterator<Item = &'a String>,
    info: &mut PAPI_event_info_t,
) -> Result {
    for (index, name) in names.take(PAPI_MAX_INFO_TERMS).enumerate() {
        copy_text(&mut info.name[index], name);
        info.code[index] = events.code(&CString::new(&**name).unwrap_or_default())?.cast_unsigned();
        info.count += 1;
    }
    Ok(())
}

/// Says what an available preset is made of.
fn define(events: &mut Events, name: &str, info: &mut PAPI_event_info_t) -> Result {
    let expansion = expand_here(name, &Counter::builder())?.ok_or(PAPI_ENOEVNT)?;
    list_inputs(events, expansion.formula.inputs().iter().map(|input| &input.name), info)?;
    if expansion.formula.as_name().is_none() {
        copy_text(&mut info.derived, "DERIVED_INFIX");
        copy_text(&mut info.postfix, &expansion.formula.to_string());
    }
    if expansion.is_approximate {
        copy_text(&mut info.note, "Approximate: what is counted here only resembles the name");
    }
    Ok(())
}

/// Moves `*event` to the first or next of its kind: preset, native or user-defined.
/// Each mask of a native event is listed as an event of its own.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_enum_event(event: Option<&mut c_int>, way: c_int) -> c_int {
    PAPI_enum_cmp_event(event, way, 0)
}

/// `PAPI_enum_event` for one component.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_enum_cmp_event(
    event: Option<&mut c_int>,
    way: c_int,
    component: c_int,
) -> c_int {
    call(|_| {
        check_component(component)?;
        let event = event.ok_or(NULL)?;
        let way = release::way_to_enumerate(way).ok_or(PAPI_ENOEVNT)?;
        *event = next(library::lock().events()?, *event, way)?.ok_or(PAPI_ENOEVNT)?;
        Ok(())
    })
}

fn next(events: &mut Events, code: c_int, way: c_int) -> Result<Option<c_int>> {
    let is_ahead = |other: &c_int| way == PAPI_ENUM_FIRST || *other > code;
    if presets::is_preset(code) {
        let is_wanted = |&code: &c_int| match way {
            PAPI_PRESET_ENUM_AVAIL => events.is_available(code),
            PAPI_PRESET_ENUM_MSC..=PAPI_PRESET_ENUM_FP => presets::find(code)
                .is_some_and(|preset| presets::classes(preset.name) >> way & 1 == 1),
            _ => true,
        };
        return Ok(presets::codes().filter(is_ahead).find(is_wanted));
    }
    if code & PAPI_NATIVE_MASK == 0 {
        return Err(Failure::because(
            PAPI_EINVAL,
            "start from PAPI_PRESET_MASK or PAPI_NATIVE_MASK",
        ));
    }
    // There are no masks to list.
    if way >= PAPI_NTV_ENUM_UMASKS {
        return Ok(None);
    }
    let index = if way == PAPI_ENUM_FIRST { 0 } else { (code & PAPI_UE_AND_MASK) + 1 };
    if is_user_defined(code) {
        return Ok(events.user().get(index).is_ok().then_some(PAPI_UE_MASK | index));
    }
    Ok(((index as usize) < events.natives()?.listed).then_some(PAPI_NATIVE_MASK | index))
}
