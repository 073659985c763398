//! The release of PAPI that the program was compiled for, and what it changes.
//!
//! 7.1 has the constants and layouts of 7.0. 7.2 has two more fields in the middle of a component's
//! information, more at the end of an event's, and other numbers for the ways to enumerate.

use std::ffi::{c_char, c_int, c_uint};
use std::mem::offset_of;
use std::ptr;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use crate::abi::*;
use crate::failure::{Failure, Result};

const V7_1: c_int = 0x701_0000;
const V7_2: c_int = 0x702_0000;

/// 0 before the first `PAPI_library_init`.
static VERSION: AtomicI32 = AtomicI32::new(0);

/// Takes on the release of `version`, and returns its `PAPI_VER_CURRENT`.
pub fn choose(version: c_int) -> Result<c_int> {
    let version = version & !0xffff;
    if ![PAPI_VER_CURRENT, V7_1, V7_2].contains(&version) {
        let what = "the program was compiled for another release of PAPI than 7.0, 7.1 or 7.2; compile it with hwtally's papi.h";
        return Err(Failure::because(PAPI_EINVAL, what));
    }
    match VERSION.compare_exchange(0, version, Relaxed, Relaxed) {
        Err(first) if (first == V7_2) != (version == V7_2) => Err(Failure::because(
            PAPI_EINVAL,
            "only part of the program was compiled for PAPI 7.2, whose layouts differ; compile all of it with one papi.h",
        )),
        _ => Ok(version),
    }
}

pub fn version() -> c_int {
    VERSION.load(Relaxed).max(PAPI_VERSION)
}

pub fn is_7_2() -> bool {
    version() == V7_2
}

/// 7.0's number for the program's way to enumerate. `None` asks for the presets of other
/// components, of which there are none.
pub fn way_to_enumerate(way: c_int) -> Option<c_int> {
    if !is_7_2() {
        return Some(way);
    }
    match way {
        ..=1 => Some(way),
        2 => None,
        3..=15 => Some(way - 1),
        // The processor's presets, and those of them that are available.
        16 => Some(PAPI_ENUM_EVENTS),
        17 => Some(PAPI_PRESET_ENUM_AVAIL),
        _ => Some(way - 3),
    }
}

const HEAD: usize = offset_of!(PAPI_component_info_t, initialized);

/// 7.2's `PAPI_component_info_t`.
#[repr(C)]
struct ComponentInfo {
    head: [u8; HEAD],
    partially_disabled_reason: [c_char; PAPI_HUGE_STR_LEN],
    partially_disabled: c_int,
    /// From `initialized` to `component_type`.
    numbers: [c_int; 12],
    pmu_names: [*mut c_char; PAPI_PMU_MAX],
    reserved: [c_int; 8],
    feature_bits: c_uint,
}

/// A copy in 7.2's layout, which is never freed. Only its fields up to `disabled` are 7.0's.
pub fn component_info_of_7_2(info: &PAPI_component_info_t) -> *mut PAPI_component_info_t {
    let start = ptr::from_ref(info);
    // SAFETY: both runs of fields are within `info`, aligned, and without padding.
    let (head, numbers) = unsafe {
        (start.cast::<[u8; HEAD]>().read(), start.byte_add(HEAD).cast::<[c_int; 12]>().read())
    };
    Box::into_raw(Box::new(ComponentInfo {
        head,
        partially_disabled_reason: [0; PAPI_HUGE_STR_LEN],
        partially_disabled: 0,
        numbers,
        pmu_names: info.pmu_names,
        reserved: info.reserved,
        feature_bits: info.feature_bits,
    }))
    .cast()
}
