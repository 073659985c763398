//! The part of the models that runs as emitted code: the first-level caches, and the logs of what
//! they miss and of the blocks.
//!
//! Nearly every reference hits, so a fragment sees to that inline: it finds the line's [`Entry`] by
//! its address, and notes the time there. Otherwise it jumps to that reference's *slow path*, which
//! puts a tag in [`FirstLevel::tag`] and an address in R11, and goes on to one of the routines in
//! `routines.s`. Those need no stack, and may destroy the flags and R11.
//!
//! Invariant: the routines and the slow paths lie right after the [`FirstLevel`], in executable
//! memory, so that they reach it by RIP-relative addresses.

use std::arch::naked_asm;
use std::mem::offset_of;

use crate::arch::log::{Logs, REFERENCES, Record, Stretch};
use crate::arch::x86::abi::{self, PAGE};
use crate::arch::x86::asm::{R8, RAX, RBX, RCX, RDI, RDX, RSI, Reg};
use crate::arch::x86::frame::Frame;
use crate::arch::x86::state::State;
use crate::arch::x86::trace::MAX_STEPS;
use crate::geometry::{Geometry, LARGEST_FIRST_LEVEL, Level};

/// A slow path's last four bytes are the distance from it to where its fragment goes on, and the
/// one before them is what its reference adds to the clock.
pub const SLOW_PATH_BYTES: u64 = 32;
/// A tag is the number of a reference, then this bit if it changes its operand, then its size less one.
pub const CHANGES: u32 = 1 << (Record::FLAG_BITS - 1);
/// Each block moves the clock on by so much, and its references count from there.
pub const BLOCK_TIME: u8 = 128;

/// The logs are full at these lengths. A fragment checks for room before it logs its first block.
const RECORDS: usize = 2048;
pub const BLOCKS: usize = 8192;
const SAVED: [Reg; 7] = [RAX, RCX, RDX, RBX, RSI, RDI, R8];
pub const ENTRIES: usize = 16 << 10;

/// A line that is in the cache, or 0.
#[repr(C)]
pub struct Entry {
    line: u64,
    pub used: u32,
    pub is_changed: u32,
}

#[repr(C)]
struct Way {
    /// Where the entry of its line is, from the start of the [`Side`].
    entry: u32,
    /// Holds that while another line of the cache has the same place among the entries.
    spare: Entry,
}

/// A first-level cache.
#[repr(C)]
pub struct Side {
    /// What an empty way has.
    none: Entry,
    /// Where fragments look for the entries. While hits are logged, they find no line there.
    pub table: u64,
    logs_hits: u32,
    /// The TLB is so large that the hits of this cache are taken to hit there too.
    pub is_shielded: bool,
    pub line: u64,
    line_mask: u64,
    pub shift: u32,
    set_mask: u32,
    set_bytes: u32,
    entries: [Entry; ENTRIES],
    ways: [Way; LARGEST_FIRST_LEVEL as usize / 16],
}

#[repr(C, align(4096))]
pub struct FirstLevel {
    /// Where the log of blocks starts, and where the next entry goes.
    blocks_start: u64,
    pub(super) blocks_end: u64,
    pub(super) clock: u32,
    pub(super) tag: u32,
    /// The flags of the next record, and whether the reference logs its hits.
    flags: u32,
    logs_hits: u32,
    pub(super) address: u64,
    last_address: u64,
    ways_end: u64,
    saved: [u64; SAVED.len()],
    /// Where the next record goes, and from where on the log must be drained.
    log_end: u64,
    log_full: u64,
    /// How a routine leaves for that, and where it goes on.
    exit: u64,
    leave: u64,
    pub after_drain: u64,
    /// Where the operands of a `rep` instruction began; or the indices of a gather.
    pub(super) scratch: [u64; 8],
    /// For data and for code.
    pub(super) sides: [Side; 2],
    no_entries: [Entry; ENTRIES],
    pub(super) blocks: [u32; BLOCKS + 2 * MAX_STEPS],
    log: [Record; RECORDS + 1],
}

/// In the order of the offsets at the start of [`routines`].
#[derive(Clone, Copy)]
pub enum Routine {
    Data,
    Code,
    /// From the address in [`FirstLevel::address`] to that in R11.
    Range,
}

impl FirstLevel {
    /// The room for it, a page of routines, and the slow paths. Only memory of this size, zeroed
    /// and executable, may be taken for a first level.
    pub const BYTES: u64 = size_of::<Self>() as u64 + PAGE + REFERENCES as u64 * SLOW_PATH_BYTES;

    /// Empties it. A routine whose log is full writes to `exit` and jumps to `leave`.
    pub fn reset(&mut self, geometry: &Geometry, exit: u64, leave: u64) {
        let start = std::ptr::from_mut(self) as u64;
        // SAFETY: zeroes are valid, and the page after the first level is for the routines.
        unsafe {
            let advice = [start, size_of::<Self>() as u64, libc::MADV_DONTNEED as u64];
            abi::syscall(libc::SYS_madvise as u64, &advice);
            (self.code() as *mut u8).copy_from(routines as *const u8, offset(4) as usize);
        }
        (self.log_end, self.log_full) =
            (self.log.as_ptr() as u64, &raw const self.log[RECORDS] as u64);
        (self.exit, self.leave) = (exit, leave);
        self.sides[0].set_up(&geometry.l1d, &geometry.dtlb);
        self.sides[1].set_up(&geometry.l1i, &geometry.itlb);
    }

    /// What the logs hold.
    pub fn logs(&self) -> Logs<'_> {
        fn part<T>(log: &[T], start: u64, end: u64) -> &[T] {
            let index = |address: u64| (address - log.as_ptr() as u64) as usize / size_of::<T>();
            &log[index(start)..index(end)]
        }
        let records = part(&self.log, self.log.as_ptr() as u64, self.log_end);
        Logs { records, blocks: part(&self.blocks, self.blocks_start, self.blocks_end) }
    }

    /// Empties the logs for the next `stretch`.
    pub fn begin(&mut self, stretch: Stretch) {
        self.blocks_start = &raw const self.blocks[BLOCKS.saturating_sub(stretch.blocks)] as u64;
        (self.blocks_end, self.log_end) = (self.blocks_start, self.log.as_ptr() as u64);
        for (side, has_hits) in self.sides.iter_mut().zip([stretch.has_hits, false]) {
            let logs_hits = has_hits || !side.is_shielded;
            side.logs_hits = logs_hits.into();
            side.table = if logs_hits { &self.no_entries } else { &side.entries }.as_ptr() as u64;
        }
        // The clock goes back before it can wrap. Only the order of lines that have long been idle is lost.
        const BACK: u32 = 1 << 30;
        if self.clock >= 2 * BACK {
            self.clock -= BACK;
            self.sides.iter_mut().for_each(|side| side.age(BACK));
        }
    }

    /// The addresses of the words that tell where the logs of blocks and of records end.
    pub(super) fn ends_at(&self) -> [u64; 2] {
        [&raw const self.blocks_end as u64, &raw const self.log_end as u64]
    }

    fn code(&self) -> u64 {
        std::ptr::from_ref(self).wrapping_add(1) as u64
    }

    pub(super) fn routine(&self, routine: Routine) -> u64 {
        self.code() + offset(routine as usize)
    }

    pub(super) fn slow_path(&self, reference: u32) -> u64 {
        self.code() + PAGE + u64::from(reference) * SLOW_PATH_BYTES
    }

    /// If `address` is in a slow path or a routine, undoes that in `frame`, and gives an address
    /// in the jump that led there.
    pub fn unwind(&self, address: u64, frame: &mut Frame) -> Option<u64> {
        let slow_path = if (self.code()..self.slow_path(0)).contains(&address) {
            let is_saving =
                |routine| address.wrapping_sub(self.code() + offset(routine)) < offset(3);
            if !(0..3).any(is_saving) {
                let mut registers = frame.all_registers();
                SAVED.into_iter().zip(self.saved).for_each(|(reg, saved)| registers[reg] = saved);
                frame.set_registers(&registers);
            }
            self.slow_path(self.tag >> Record::FLAG_BITS)
        } else {
            (self.slow_path(0)..self.slow_path(REFERENCES as u32))
                .contains(&address)
                .then_some(address & !(SLOW_PATH_BYTES - 1))?
        };
        // SAFETY: the slow path has been written, as the thread got there.
        let distance = unsafe { *((slow_path + SLOW_PATH_BYTES - 4) as *const i32) };
        Some(slow_path.wrapping_add(distance as u64) - 1)
    }
}

impl Side {
    fn set_up(&mut self, cache: &Level, tlb: &Level) {
        self.is_shielded = cache.shields(tlb);
        (self.line, self.line_mask) = (cache.line.into(), !u64::from(cache.line - 1));
        (self.shift, self.set_mask) = (cache.line.ilog2(), cache.sets - 1);
        self.set_bytes = cache.ways * size_of::<Way>() as u32;
    }

    /// Where the entry for `address` is among the others, in bytes, and the entry itself.
    pub fn entry(&self, address: u64) -> (u32, &Entry) {
        let index = (address >> self.shift) as usize % ENTRIES;
        ((index * size_of::<Entry>()) as u32, &self.entries[index])
    }

    fn age(&mut self, time: u32) {
        let ways = (self.set_mask as usize + 1) * self.set_bytes as usize / size_of::<Way>();
        let spares = self.ways[..ways].iter_mut().map(|way| &mut way.spare);
        for entry in spares.chain(&mut self.entries).filter(|entry| entry.used != 0) {
            entry.used = entry.used.saturating_sub(time);
        }
    }
}

/// Where each [`Routine`] starts, how long saving the registers is, and how long all of it.
fn offset(index: usize) -> u64 {
    // SAFETY: the table starts the function.
    unsafe { (routines as *const u32).add(index).read_unaligned().into() }
}

/// Never called here: it is copied to just after a [`FirstLevel`].
#[unsafe(naked)]
extern "C" fn routines() {
    naked_asm!(
        include_str!("routines.s"),
        first_level_bytes = const size_of::<FirstLevel>(),
        slow_paths = const PAGE,
        slow_path_bytes = const SLOW_PATH_BYTES,
        flag_bits = const Record::FLAG_BITS,
        changes = const CHANGES,
        missed = const Record::MISSED,
        further = const Record::FURTHER,
        drained = const State::DRAINING,
        entry_count = const ENTRIES,
        way_bytes = const size_of::<Way>(),
        record_bytes = const size_of::<Record>(),
        blocks_end = const offset_of!(FirstLevel, blocks_end),
        clock = const offset_of!(FirstLevel, clock),
        tag = const offset_of!(FirstLevel, tag),
        flags = const offset_of!(FirstLevel, flags),
        logs_hits = const offset_of!(FirstLevel, logs_hits),
        address = const offset_of!(FirstLevel, address),
        last_address = const offset_of!(FirstLevel, last_address),
        ways_end = const offset_of!(FirstLevel, ways_end),
        saved = const offset_of!(FirstLevel, saved),
        log_end = const offset_of!(FirstLevel, log_end),
        log_full = const offset_of!(FirstLevel, log_full),
        exit = const offset_of!(FirstLevel, exit),
        leave = const offset_of!(FirstLevel, leave),
        after_drain = const offset_of!(FirstLevel, after_drain),
        data = const offset_of!(FirstLevel, sides),
        code = const offset_of!(FirstLevel, sides) + size_of::<Side>(),
        side_logs_hits = const offset_of!(Side, logs_hits),
        line = const offset_of!(Side, line),
        line_mask = const offset_of!(Side, line_mask),
        shift = const offset_of!(Side, shift),
        set_mask = const offset_of!(Side, set_mask),
        set_bytes = const offset_of!(Side, set_bytes),
        entries = const offset_of!(Side, entries),
        ways = const offset_of!(Side, ways),
        used = const offset_of!(Entry, used),
        is_changed = const offset_of!(Entry, is_changed),
        spare = const offset_of!(Way, spare),
    )
}
