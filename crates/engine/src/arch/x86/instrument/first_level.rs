//! The part of the models that runs as emitted code: the first-level caches, and the logs of what
//! they miss and of the branches.
//!
//! A fragment checks inline that a reference changes nothing. Otherwise it jumps to that
//! reference's *slow path*, which puts a tag in [`FirstLevel::tag`] and an address in R11, and goes
//! on to one of the routines in `routines.s`. Those need no stack, and may destroy the flags and
//! R11.
//!
//! Invariant: the routines and the slow paths lie right after the [`FirstLevel`], in executable
//! memory, so that they reach it by RIP-relative addresses.

use std::arch::naked_asm;
use std::mem::offset_of;

use crate::arch::log::{Kind, Logs, REFERENCES, Record, SIZE_BITS};
use crate::arch::x86::abi::{self, PAGE};
use crate::arch::x86::asm::{RAX, RCX, RDX, Reg};
use crate::arch::x86::frame::Frame;
use crate::arch::x86::state::State;
use crate::arch::x86::trace::MAX_STEPS;
use crate::geometry::{Geometry, LARGEST_FIRST_LEVEL, Level};

/// A slow path's last four bytes are the distance from it to where its fragment goes on.
pub const SLOW_PATH_BYTES: u64 = 32;

/// The logs are full at these lengths. A fragment checks for room before its first branch.
const RECORDS: usize = 8192;
pub const BRANCHES: usize = 32768;
// A record may miss three levels.
const _: () =
    assert!(3 * (RECORDS + 1) + BRANCHES + 2 * MAX_STEPS <= crate::arch::log::MOST_MISSES);
const SAVED: [Reg; 3] = [RAX, RCX, RDX];

/// A first-level cache. Each set has its lines' negated addresses, the last used first, so that
/// adding one to an address gives an offset in the line just if the address is in it.
#[repr(C)]
pub struct Side {
    /// The set of an address is at `first_set + (address & set_mask) * stretch`.
    pub first_set: u64,
    pub set_mask: u32,
    pub stretch: u32,
    pub line: u64,
    line_mask: u64,
    /// The line, or 0 if the TLB is so small that it must see every access. Otherwise it does not
    /// see those to the two latest lines of a set.
    pub shortcut: u64,
    page_mask: u64,
    /// A set ends where these bits of its address are 0.
    stride_mask: u32,
    pages_mask: u32,
    /// The last page used in each set of the TLB, or in each group of them.
    pages: [u64; 256],
}

#[repr(C, align(4096))]
pub struct FirstLevel {
    ways: [[u8; LARGEST_FIRST_LEVEL as usize]; 2],
    /// Where the next branch goes.
    pub(super) branches_end: u64,
    pub(super) tag: u32,
    kind: u32,
    kind_again: u32,
    pub(super) address: u64,
    last_address: u64,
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
    pub(super) branches: [u32; BRANCHES + 2 * MAX_STEPS],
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
        self.branches_end = self.branches.as_ptr() as u64;
        (self.log_end, self.log_full) =
            (self.log.as_ptr() as u64, &raw const self.log[RECORDS] as u64);
        (self.exit, self.leave) = (exit, leave);
        self.sides[0].set_up(&geometry.l1d, &geometry.dtlb, self.ways[0].as_ptr() as u64);
        self.sides[1].set_up(&geometry.l1i, &geometry.itlb, self.ways[1].as_ptr() as u64);
    }

    /// Empties the logs, and returns what they held.
    pub fn take_logs(&mut self) -> Logs<'_> {
        fn take<'a, T>(log: &'a [T], end: &mut u64) -> &'a [T] {
            let start = log.as_ptr() as u64;
            &log[..(std::mem::replace(end, start) - start) as usize / size_of::<T>()]
        }
        let records = take(&self.log, &mut self.log_end);
        Logs { records, branches: take(&self.branches, &mut self.branches_end) }
    }

    /// The addresses of the words that tell where the logs of branches and of records end.
    pub(super) fn ends_at(&self) -> [u64; 2] {
        [&raw const self.branches_end as u64, &raw const self.log_end as u64]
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
            self.slow_path(self.tag >> SIZE_BITS)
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
    fn set_up(&mut self, cache: &Level, tlb: &Level, ways: u64) {
        let stride = (8 * cache.ways).next_power_of_two().max(cache.line);
        self.first_set = ways + u64::from(stride - 8 * cache.ways);
        (self.set_mask, self.stretch) = ((cache.sets - 1) * cache.line, stride / cache.line);
        (self.line, self.line_mask) = (cache.line.into(), !u64::from(cache.line - 1));
        self.shortcut = if tlb.entries() >= 4 * u64::from(cache.sets) { self.line } else { 0 };
        (self.page_mask, self.stride_mask) = (!u64::from(tlb.line - 1), stride - 1);
        let set_bits = (1_u64 << tlb.sets.trailing_zeros()) - 1;
        self.pages_mask = (set_bits * (u64::from(tlb.line) / PAGE)) as u8 as u32;
    }

    /// Where the latest line of the set of `address` is.
    pub fn set_of(&self, address: u64) -> u64 {
        self.first_set + u64::from((address as u32 & self.set_mask) * self.stretch)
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
        size_bits = const SIZE_BITS,
        drained = const State::DRAINING,
        miss = const Kind::Miss as u32,
        miss_again = const Kind::MissAgain as u32,
        page = const Kind::Page as u32,
        tag = const offset_of!(FirstLevel, tag),
        kind = const offset_of!(FirstLevel, kind),
        kind_again = const offset_of!(FirstLevel, kind_again),
        address = const offset_of!(FirstLevel, address),
        last_address = const offset_of!(FirstLevel, last_address),
        saved = const offset_of!(FirstLevel, saved),
        log_end = const offset_of!(FirstLevel, log_end),
        log_full = const offset_of!(FirstLevel, log_full),
        exit = const offset_of!(FirstLevel, exit),
        leave = const offset_of!(FirstLevel, leave),
        after_drain = const offset_of!(FirstLevel, after_drain),
        data = const offset_of!(FirstLevel, sides),
        code = const offset_of!(FirstLevel, sides) + size_of::<Side>(),
        first_set = const offset_of!(Side, first_set),
        set_mask = const offset_of!(Side, set_mask),
        stretch = const offset_of!(Side, stretch),
        line = const offset_of!(Side, line),
        line_mask = const offset_of!(Side, line_mask),
        shortcut = const offset_of!(Side, shortcut),
        page_mask = const offset_of!(Side, page_mask),
        stride_mask = const offset_of!(Side, stride_mask),
        pages_mask = const offset_of!(Side, pages_mask),
        pages = const offset_of!(Side, pages),
    )
}
