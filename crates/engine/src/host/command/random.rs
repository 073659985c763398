//! `getrandom` in a repeatable run.
//!
//! Hash tables, such as Rust's, ask for their seeds with `GRND_INSECURE`, which promises nothing.
//! Only those bytes are fixed. Keys are asked for without it, and stay random.

use libc::{EINVAL, GRND_INSECURE, SYS_getrandom};

use super::hooks::Context;
use crate::runtime::syscall::{Call, Outcome};

/// The kind of mapping in which the vDSO makes random bytes with no system call, since Linux 6.11.
const MAP_DROPPABLE: i32 = 8;

/// How many words a thread has been given. They differ, as a caller may ask until they do.
#[derive(Default)]
pub struct Sequence(u64);

impl Sequence {
    /// SplitMix64.
    fn next(&mut self) -> u64 {
        self.0 += 1;
        let mix = |word: u64, shift: u32, factor: u64| (word ^ word >> shift).wrapping_mul(factor);
        let word = self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        mix(mix(mix(word, 30, 0xbf58_476d_1ce4_e5b9), 27, 0x94d0_49bb_1331_11eb), 31, 1)
    }
}

/// Whether a `getrandom` or an `mmap` is one to [answer].
pub fn is_fixed(context: &Context, call: &Call) -> bool {
    let [_, _, random_flags, map_flags, ..] = call.arguments;
    context.host().ledger.repeatable
        && match call.number == SYS_getrandom {
            true => random_flags as u32 & GRND_INSECURE != 0,
            false => map_flags as i32 & libc::MAP_TYPE == MAP_DROPPABLE,
        }
}

pub fn answer(context: &mut Context, call: &Call) -> Outcome {
    // Older kernels say the same, and the C library then makes the system call.
    if call.number != SYS_getrandom {
        return Outcome::Done(Err(EINVAL));
    }
    // SAFETY: with this flag it never blocks.
    let outcome = unsafe { call.make() };
    if let Outcome::Done(Ok(length @ 1..)) = outcome {
        // SAFETY: the kernel has just written these bytes.
        let bytes = unsafe {
            std::slice::from_raw_parts_mut(call.arguments[0] as *mut u8, length as usize)
        };
        for part in bytes.chunks_mut(8) {
            part.copy_from_slice(&context.hosted.random.next().to_le_bytes()[..part.len()]);
        }
    }
    outcome
}
