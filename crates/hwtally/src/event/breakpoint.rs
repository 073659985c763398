//! `mem:ADDRESS[/LENGTH][:ACCESS]`: accesses to one address, caught by a debug register.

use super::{Encoding, Perf, parse_number};
use crate::error::{Error, ErrorKind, error};
use crate::sys::abi::{HW_BREAKPOINT_R, HW_BREAKPOINT_W, HW_BREAKPOINT_X, PERF_TYPE_BREAKPOINT};

/// The length that the kernel demands of a breakpoint on an instruction.
const CODE_LENGTH: u64 = if cfg!(target_arch = "aarch64") { 4 } else { size_of::<usize>() as u64 };

/// Resolves `body`, the slice of `list` that follows `mem:`.
pub(super) fn resolve(list: &str, body: &str) -> Result<Perf, Error> {
    let fault = |part: &str, message: String, help: &str| {
        error(ErrorKind::InvalidEvent, message).help(help).at(list, part)
    };
    let (place, letters) = body.split_once(':').unwrap_or((body, "rw"));
    let access = match letters {
        "r" => HW_BREAKPOINT_R,
        "w" => HW_BREAKPOINT_W,
        "rw" | "wr" => HW_BREAKPOINT_R | HW_BREAKPOINT_W,
        "x" => HW_BREAKPOINT_X,
        _ => {
            return Err(fault(letters, format!("unknown access `{letters}`"), "use r, w, rw or x"));
        }
    };
    let (address, length) = place.split_once('/').map_or((place, None), |(a, l)| (a, Some(l)));
    let address = parse_number(address).ok_or_else(|| {
        fault(address, format!("`{address}` is not an address"), "write one such as mem:0x1000")
    })?;
    let length = match length {
        None if access == HW_BREAKPOINT_X => CODE_LENGTH,
        None => 4,
        Some(text) => {
            parse_number(text).filter(|length| (1..=8).contains(length)).ok_or_else(|| {
                fault(text, format!("a breakpoint cannot cover `{text}` bytes"), "use 1, 2, 4 or 8")
            })?
        }
    };
    Ok(Perf::new([Encoding {
        kind: PERF_TYPE_BREAKPOINT,
        config: [0, address, length, 0, 0],
        breakpoint_access: access,
        ..Encoding::default()
    }]))
}
