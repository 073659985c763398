//! The logs that emitted code writes and the models replay: of first-level misses, and of branches.
//!
//! An entry names its instruction by a number, which the emitter gives out in order. The numbers
//! hold until the code cache is flushed, so the logs are drained before that.

use super::stacks::Mark;

/// The most references, and the most branches, that one code cache can have.
pub const REFERENCES: usize = 1 << 19;
/// No drain of the logs finds more misses.
pub const MOST_MISSES: usize = 64 << 10;
/// A tag is the number of a reference, and in so many bits below that its size less one.
pub const SIZE_BITS: u32 = 12;
/// An entry of the log of branches is the number of the branch, and below that a byte: 0 or 1 for
/// whether it was taken, or this for an indirect one, whose target's low half is the next entry.
pub const INDIRECT: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Load,
    Store,
    Fetch,
}

/// A memory reference: one load, store or fetch of an instruction, which the models check.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub struct Reference {
    pub pc: u64,
    pub access: Access,
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u32)]
pub enum Kind {
    Miss,
    /// A further line of an operand that has just missed.
    MissAgain,
    /// A page that is not the last used of its set in the TLB.
    Page,
}

/// A reference that the first level could not settle.
#[repr(C)]
pub struct Record {
    pub address: u64,
    pub tag: u32,
    pub kind: Kind,
}

pub struct Logs<'a> {
    pub records: &'a [Record],
    pub branches: &'a [u32],
}

impl<'a> Logs<'a> {
    /// Takes what had been logged at `mark`.
    #[inline]
    pub fn take_until(&mut self, mark: &Mark) -> Logs<'a> {
        fn take<'a, T>(log: &mut &'a [T], end: u32) -> &'a [T] {
            let length = end.wrapping_sub(log.as_ptr() as u32) as usize / size_of::<T>();
            log.split_off(..length).unwrap_or_default()
        }
        let records = take(&mut self.records, mark.records_end);
        Logs { records, branches: take(&mut self.branches, mark.branches_end) }
    }
}
