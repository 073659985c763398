//! What a cache remembers of a fragment: enough to find it, and to emit it again.

use std::ops::Range;

use super::Id;
use crate::arch::{Entry, Trace, Trust};
use crate::runtime::ranges::common;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct Fragment {
    pub pc: u64,
    /// The guest's code that it copies lies within these distances of `pc`.
    pub(super) reach: (i16, i16),
    /// From the start of the cache.
    pub(super) origin: u32,
    pub(super) saved: u32,
    /// The first of the links that lead here.
    pub(super) incoming: Id,
    pub(super) next_in_bucket: Id,
    pub(super) first_counter: u32,
    pub entry: Entry,
    pub trust: Trust,
    pub(super) flags: u16,
}

pub(super) const ALIVE: u16 = 1;
/// The fragment before runs straight into this one.
pub(super) const GLUED: u16 = 2;
pub(super) const MARKS_DIRTY: u16 = 4;
pub(super) const EXACT_FAULT_FLAGS: u16 = 8;
pub(super) const NEAR: u16 = 16;
pub(super) const PARKED: u16 = 32;
pub(super) const PREFETCHES: u16 = 64;
/// It ran often in a run that left an archive.
pub(super) const WAS_BUSY: u16 = 128;
pub(super) const STARTS_FUNCTION: u16 = 256;
pub(super) const ENDS_IN_TAIL_CALL: u16 = 512;

impl Fragment {
    pub(super) fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }

    /// Empties `trace`, for this fragment's steps.
    pub fn start(&self, trace: &mut Trace) {
        trace.start(self.pc, self.entry, self.trust);
        trace.starts_function = self.has(STARTS_FUNCTION);
        trace.ends_in_tail_call = self.has(ENDS_IN_TAIL_CALL);
    }

    /// Addresses that enclose the guest's code that it copies.
    pub(super) fn source(&self) -> Range<u64> {
        let at = |distance: i16| self.pc.wrapping_add(distance as u64);
        at(self.reach.0)..at(self.reach.1)
    }

    pub(super) fn copies(&self, range: &Range<u64>) -> bool {
        self.has(ALIVE) && !common(&self.source(), range).is_empty()
    }
}
