//! Asking about the program, its libraries and its memory.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr;

use crate::abi::*;
use crate::boundary::{call, call_or};
use crate::pointers::put;
use crate::{library, process};

/// The program's path, and the addresses of its code and data.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_executable_info() -> *const PAPI_exe_info_t {
    call_or(ptr::null(), |_| Ok(process::executable().cast_const()))
}

/// The same for each shared library. The list lasts until a call finds that they have changed.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_shared_lib_info() -> *const PAPI_shlib_info_t {
    call_or(ptr::null(), |_| Ok(library::lock().shared_libraries.refresh().cast_const()))
}

/// The memory of the process in KiB, and the size of a page in bytes.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_get_dmem_info(info: Option<&mut MaybeUninit<PAPI_dmem_info_t>>) -> c_int {
    call(|_| put(info, process::memory()?))
}
