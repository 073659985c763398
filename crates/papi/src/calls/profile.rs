//! `PAPI_profil`: overflows that are counted in histograms, and call no handler.

use std::ffi::{c_int, c_uint, c_void};
use std::slice;

use super::overflow::set_threshold;
use crate::abi::*;
use crate::boundary::call;
use crate::pointers::{NULL, length};
use crate::sets::Profile;

/// After every `threshold` of `event`, adds 1 to the bucket `(address - offset) * scale / 131072`
/// of a buffer of `size` bytes. A threshold of 0 ends that.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_profil(
    buffer: *mut c_void,
    size: c_uint,
    offset: vptr_t,
    scale: c_uint,
    set: c_int,
    event: c_int,
    threshold: c_int,
    flags: c_int,
) -> c_int {
    let mut only =
        PAPI_sprofil_t { pr_base: buffer, pr_size: size, pr_off: offset, pr_scale: scale };
    PAPI_sprofil(&raw mut only, 1, set, event, threshold, flags)
}

/// Like `PAPI_profil`, with a buffer for each of `number` ranges of addresses.
/// One with the offset 0 and the scale 2 counts all other addresses in its first bucket.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_sprofil(
    buffers: *mut PAPI_sprofil_t,
    number: c_int,
    set: c_int,
    event: c_int,
    threshold: c_int,
    flags: c_int,
) -> c_int {
    call(|state| {
        set_threshold(state, set, event, threshold, |config, index| {
            if buffers.is_null() {
                return Err(NULL);
            }
            // SAFETY: `number` is the length of the array, and the caller vouches for its buffers.
            let profile =
                unsafe { Profile::new(slice::from_raw_parts(buffers, length(number)?), flags) }?;
            config.members[index].profile = Some(profile);
            Ok(())
        })
    })
}
