//! What an `exec` tells the engine that it starts, in one more variable at the end of the
//! environment: a [`HandOver`] spelled in letters, then the name by which the program was started.

use super::limits::{Kept, Raised};
use crate::arch::bootstrap::FIRST_LETTER;
use crate::fixed::bytes_of;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct HandOver {
    /// The descriptors for two files of the image, the ledger and the program.
    pub code: i32,
    pub data: i32,
    pub ledger: i32,
    pub program: i32,
    /// The identity of the program's file.
    pub identity: [u64; 2],
    /// The guest's signal mask. Signals are blocked meanwhile.
    pub mask: u64,
    /// How many arguments `#!` lines have put before the name.
    pub inserted: u16,
    /// Not 0 if it was started by a descriptor alone.
    pub has_no_path: u16,
    /// The id of this process or its parent, if the launcher can see that.
    pub keeper: u32,
    /// The [chain](crate::os::seccomp::Chain) of its seccomp filters.
    pub filters: u64,
    pub raised: Raised,
    pub limits: Kept,
}

impl HandOver {
    pub const LETTERS: usize = 2 * size_of::<Self>();

    pub fn spell(&self, letters: &mut [u8]) {
        // SAFETY: it has no padding.
        let bytes = unsafe { bytes_of(self) };
        for (pair, byte) in letters.as_chunks_mut().0.iter_mut().zip(bytes) {
            *pair = [FIRST_LETTER + (byte >> 4), FIRST_LETTER + (byte & 15)];
        }
    }
}
