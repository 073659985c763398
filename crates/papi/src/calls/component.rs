//! Asking about the component and the hardware.

use std::ffi::c_int;
use std::ptr;

use crate::abi::*;
use crate::boundary::{call, call_for_int, call_or};
use crate::component::{NAME, check_component, num_counters};
use crate::failure::{Failure, Result};
use crate::pointers::Text;
use crate::{hardware, library};

/// The processor, its topology and its caches; NULL before `PAPI_library_init`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_hardware_info() -> *const PAPI_hw_info_t {
    call_or(ptr::null(), |_| library::lock().session().map(|_| ptr::from_ref(hardware::info())))
}

/// The number of components, which is 1.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_num_components() -> c_int {
    1
}

/// What a component can do, or NULL if there is none with this index.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_component_info(component: c_int) -> *const PAPI_component_info_t {
    call_or(ptr::null(), |_| {
        check_component(component)?;
        Ok(library::lock().component_info()?.cast_const())
    })
}

fn index(name: Text) -> Result<c_int> {
    (name.get()?.to_bytes() == NAME.as_bytes()).then_some(0).ok_or(PAPI_ENOCMP.into())
}

/// The index of the component with this name.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_component_index(name: Text) -> c_int {
    call_for_int(|_| index(name))
}

fn disable(component: c_int) -> Result {
    check_component(component)?;
    let mut library = library::lock();
    if library.session().is_ok() {
        return Err(Failure::because(PAPI_ENOINIT, "disable components before PAPI_library_init"));
    }
    library.component.disable();
    Ok(())
}

/// Turns a component off, before `PAPI_library_init`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_disable_component(component: c_int) -> c_int {
    call(|_| disable(component))
}

/// Like `PAPI_disable_component`, by name.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_disable_component_by_name(name: Text) -> c_int {
    call(|_| disable(index(name)?))
}

/// The number of a component's general counters; with no PMU, of the engine's events.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_num_cmp_hwctrs(component: c_int) -> c_int {
    call_for_int(|_| check_component(component).and_then(|()| num_counters()))
}

/// `PAPI_num_cmp_hwctrs` of the first component.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_num_hwctrs() -> c_int {
    PAPI_num_cmp_hwctrs(0)
}
