//! The rest of PAPI's header, so that every program links.

use std::ffi::{c_int, c_void};

use crate::abi::*;
use crate::boundary::call_for_int;
use crate::failure::Failure;

pub(super) fn refuse(function: &str) -> c_int {
    call_for_int(|_| Err(Failure::new(PAPI_ENOSUPP, format!("{function} is not supported"))))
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
