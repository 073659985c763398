//! The two logs that emitted code writes and the models replay: of blocks, and of lines that the
//! first level has missed.
//!
//! An entry names its block or reference by a number, which the emitter gives out in order. All
//! else about them is [`Described`] once. The numbers hold until the code cache is flushed, so the
//! logs are drained before that.

use super::stacks::Mark;
use super::{MAX_REFERENCES, MAX_STEPS};
use crate::fixed::List;

/// The most references, and the most blocks, that one code cache can have.
pub const REFERENCES: usize = 1 << 19;
pub const BLOCKS: usize = 1 << 18;

/// An entry of the log of blocks is the number of the block, and below that a byte: 0 or 1 for
/// whether its conditional jump was taken, or one of these. After an indirect branch, the next entry
/// is the low half of its target. Blocks that end otherwise are logged only for the core.
pub const INDIRECT: u8 = 2;
pub const OTHER: u8 = 3;

/// A line that a reference has missed, or any that it has used if hits are logged too.
#[repr(C)]
pub struct Record {
    pub address: u64,
    /// The line that has made room, if that was changed; or else 0.
    pub changed: u64,
    /// The number of the reference, and below that the flags here.
    pub tag: u32,
    /// The low half of the address at which the log of blocks then ended.
    pub position: u32,
}

impl Record {
    pub const FLAG_BITS: u32 = 13;
    pub const MISSED: u32 = 1;
    /// The record before it is of the same reference, and another line.
    pub const FURTHER: u32 = 2;
}

pub struct Logs<'a> {
    pub records: &'a [Record],
    pub blocks: &'a [u32],
}

/// What is to be logged before the next drain.
#[derive(Clone, Copy)]
pub struct Stretch {
    /// About so many entries, or as many as fit.
    pub blocks: usize,
    pub has_hits: bool,
}

/// The number of the items of `log` that come before the address whose low half is `end`.
#[inline]
pub fn length_until<T>(log: &[T], end: u32) -> usize {
    end.wrapping_sub(log.as_ptr() as u32) as usize / size_of::<T>()
}

impl<'a> Logs<'a> {
    /// Takes what had been logged at `mark`.
    #[inline]
    pub fn take_until(&mut self, mark: &Mark) -> Logs<'a> {
        fn take<'a, T>(log: &mut &'a [T], end: u32) -> &'a [T] {
            log.split_off(..length_until(log, end)).unwrap_or_default()
        }
        let records = take(&mut self.records, mark.records_end);
        Logs { records, blocks: take(&mut self.blocks, mark.blocks_end) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Load,
    Store,
    Fetch,
}

/// A load, store or fetch that the models check. What changes an operand is one, which misses as a load.
#[derive(Clone, Copy)]
pub struct Reference {
    pub pc: u64,
    pub access: Access,
    /// The places in its block of the instruction that loads its data, and of the one that stores it.
    /// A call, a return and the saving of a register have neither.
    pub loaded_by: Option<u8>,
    pub stored_by: Option<u8>,
    pub repetition: Option<Repetition>,
}

/// How a repeated instruction goes over its operand.
#[derive(Clone, Copy, PartialEq)]
pub enum Repetition {
    Moves,
    Compares { element: u8 },
}

/// Where a value can be: a register, or the stack slot that it is saved in. The numbers from
/// [`PLACES`] on are not the instruction set's.
pub type Place = u8;
pub const PLACES: Place = 96;
pub const NOWHERE: Place = PLACES;

#[derive(Clone, Copy, PartialEq)]
pub enum Branch {
    None,
    Conditional,
    /// A jump or call to a fixed address.
    Direct,
    /// One through a register or memory.
    Indirect,
    Return,
}

#[derive(Clone, Copy)]
pub struct Instruction {
    pub pc: u64,
    /// What [`mnemonic`](super::mnemonic) tells the name of.
    pub opcode: u16,
    pub branch: Branch,
    /// A bit for each [`Place`] that it reads, other than for an address, and for each that it writes.
    pub sources: u128,
    pub results: u128,
    /// What its address is made of.
    pub address: [Place; 2],
    pub loads: u8,
    pub stores: u8,
    /// It loads an operand, other than from the top of the stack.
    pub has_load: bool,
    pub reads_flags: bool,
    pub sets_flags: bool,
    pub is_vector: bool,
}

/// What a fragment adds, in the order of the numbers. Zeroed memory is empty.
pub struct Described {
    /// For each block: the address of its last instruction, and where its instructions and references start.
    pub blocks: List<(u64, usize, usize), MAX_STEPS>,
    /// Only for the core.
    pub instructions: List<Instruction, MAX_STEPS>,
    pub references: List<Reference, MAX_REFERENCES>,
}

impl Described {
    pub fn clear(&mut self) {
        self.blocks.clear();
        self.instructions.clear();
        self.references.clear();
    }

    pub fn is_whole(&self) -> bool {
        self.blocks.is_whole() && self.instructions.is_whole() && self.references.is_whole()
    }

    pub fn each_block(&self) -> impl Iterator<Item = (u64, &[Instruction], &[Reference])> {
        let end = (0, self.instructions.len(), self.references.len());
        let ends = self.blocks.iter().skip(1).copied().chain([end]);
        self.blocks.iter().zip(ends).map(|(start, end)| {
            (start.0, &self.instructions[start.1..end.1], &self.references[start.2..end.2])
        })
    }
}
