//! The rest of PAPI's header, so that every program links.

use std::ffi::{c_int, c_longlong, c_uint, c_void};
use std::ptr;

use crate::abi::*;
use crate::boundary::call_for_int;
use crate::failure::Failure;

fn refuse(function: &str) -> c_int {
    call_for_int(|_| Err(Failure::new(PAPI_ENOSUPP, format!("{function} is not supported"))))
}

/// Returns `PAPI_ENOSUPP`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_write(_set: c_int, _values: *mut c_longlong) -> c_int {
    refuse("PAPI_write")
}

/// Returns `PAPI_ENOSUPP`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_profil(
    _buffer: *mut c_void,
    _size: c_uint,
    _offset: vptr_t,
    _scale: c_uint,
    _set: c_int,
    _event: c_int,
    _threshold: c_int,
    _flags: c_int,
) -> c_int {
    refuse("PAPI_profil")
}

/// Returns `PAPI_ENOSUPP`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_sprofil(
    _profiles: *mut PAPI_sprofil_t,
    _number: c_int,
    _set: c_int,
    _event: c_int,
    _threshold: c_int,
    _flags: c_int,
) -> c_int {
    refuse("PAPI_sprofil")
}

/// Returns `PAPI_ENOSUPP`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_dmem_info(_info: *mut PAPI_dmem_info_t) -> c_int {
    refuse("PAPI_get_dmem_info")
}

/// Returns `PAPI_ENOSUPP`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_enum_dev_type(_modifier: c_int, _handle: *mut *mut c_void) -> c_int {
    refuse("PAPI_enum_dev_type")
}

/// Returns `PAPI_ENOSUPP`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_dev_type_attr(
    _handle: *mut c_void,
    _attribute: PAPI_dev_type_attr_e,
    _value: *mut c_void,
) -> c_int {
    refuse("PAPI_get_dev_type_attr")
}

/// Returns `PAPI_ENOSUPP`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_dev_attr(
    _handle: *mut c_void,
    _id: c_int,
    _attribute: PAPI_dev_attr_e,
    _value: *mut c_void,
) -> c_int {
    refuse("PAPI_get_dev_attr")
}

/// Returns NULL.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_executable_info() -> *const PAPI_exe_info_t {
    refuse("PAPI_get_executable_info");
    ptr::null()
}

/// Returns NULL.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_shared_lib_info() -> *const PAPI_shlib_info_t {
    refuse("PAPI_get_shared_lib_info");
    ptr::null()
}
