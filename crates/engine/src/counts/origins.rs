//! Where each count of a table comes from, for a command that is counted function by function.
//!
//! The running code does nothing more for this. Each translation leaves a note of its source, and
//! the launcher works the rest out (`command/attribution.rs`).

use std::ops::Range;

use crate::arch::x86::{Entry, MAX_SAVED, Step, Trace};
use crate::os::maps;
use crate::os::memory::List;
use crate::os::sys::{self, PATH_MAX, Text};
use crate::runtime::context::Context;
use crate::runtime::process::Process;
use crate::{Count, Counts};

const BUCKETS: usize = 32 << 10;

/// Part of a table. Zeroed memory is empty.
#[repr(C)]
pub struct Origins {
    pub mappings: List<Mapped, { 8 << 10 }>,
    /// In the order of their counters.
    pub fragments: List<Source, { 192 << 10 }>,
    /// The paths of the mappings and the code of the fragments.
    pub bytes: List<u8, { 4 << 20 }>,
    pub charges: List<Charge, { 128 << 10 }>,
    /// Each is 0, or 1 more than the index of the first charge of a chain.
    buckets: [u32; BUCKETS],
}

/// Where something is in [`Origins::bytes`].
#[derive(Clone, Copy)]
pub struct Stored {
    at: u32,
    length: u32,
}

/// Memory that held code.
#[derive(Clone, Copy)]
pub struct Mapped {
    start: u64,
    end: u64,
    /// What to take from an address to get its offset in the file.
    pub bias: u64,
    /// What [`crate::Object::version`] holds.
    pub version: [u64; 3],
    pub path: Stored,
}

/// What a fragment was made from.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct Source {
    pub pc: u64,
    pub code: Stored,
    pub first_counter: u32,
    pub mapping: u16,
    /// Its counts belong to code within these distances of `pc`.
    pub reach: (i16, i16),
}

/// Work that no counter has: a model's misses, or a correction, which may be negative.
#[derive(Clone, Copy)]
pub struct Charge {
    pub pc: u64,
    pub amount: u64,
    next: u32,
    pub mapping: u16,
    pub kind: u8,
}

impl Origins {
    /// Starts where `before` is, but with nothing counted.
    pub fn inherit(&mut self, before: &Origins) {
        self.mappings.extend(&before.mappings);
        self.fragments.extend(&before.fragments);
        self.bytes.extend(&before.bytes);
    }

    /// Whether another process can read it.
    pub fn is_sound(&self) -> bool {
        self.mappings.is_sound()
            && self.fragments.is_sound()
            && self.bytes.is_sound()
            && self.charges.is_sound()
    }

    fn is_full(&self) -> bool {
        self.mappings.room() == 0
            || self.fragments.room() == 0
            || self.bytes.room() < PATH_MAX + MAX_SAVED
    }

    fn store(&mut self, bytes: &[u8]) -> Stored {
        let at = self.bytes.len() as u32;
        self.bytes.extend(bytes);
        Stored { at, length: bytes.len() as u32 }
    }

    pub fn stored(&self, Stored { at, length }: Stored) -> Option<&[u8]> {
        self.bytes.get(at as usize..)?.get(..length as usize)
    }

    /// Notes the mapping that holds `pc`, as far as it lies `within`.
    fn add_mapping(&mut self, pc: u64, within: Range<u64>) -> Mapped {
        let mut path = Text::<PATH_MAX>::new();
        let (range, bias) = maps::describe(pc, &mut path).unwrap_or_else(|| {
            path.push(crate::Object::UNKNOWN.as_bytes());
            (within.clone(), 0)
        });
        let file = sys::status(libc::AT_FDCWD, path.c_str(), 0).ok();
        let version = file.filter(|_| path.bytes().starts_with(b"/")).map_or([0; 3], |file| {
            crate::Object::version_of(
                file.st_ino,
                file.st_size as u64,
                file.st_mtime,
                file.st_mtime_nsec,
            )
        });
        let (start, end) = (range.start.max(within.start), range.end.min(within.end));
        let is_replaced =
            |old: &Mapped| old.start < end && start < old.end && old.version != version;
        if !self.charges.is_empty() && self.mappings.iter().any(is_replaced) {
            self.buckets.fill(0);
        }
        let mapped = Mapped { start, end, bias, version, path: self.store(path.bytes()) };
        self.mappings.push(mapped);
        mapped
    }

    /// Puts `amount` of the table's extra counts down to the instruction at `pc`. What finds no room
    /// is left to no place.
    #[inline]
    pub fn charge(&mut self, pc: u64, kind: usize, amount: u64) {
        let hash = (pc << 5 | kind as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bucket = (hash >> (64 - BUCKETS.ilog2())) as usize;
        let mut id = self.buckets[bucket];
        while let Some(charge) = self.charges.get_mut((id as usize).wrapping_sub(1)) {
            if charge.pc == pc && usize::from(charge.kind) == kind {
                charge.amount = charge.amount.wrapping_add(amount);
                return;
            }
            id = charge.next;
        }
        self.add_charge(bucket, pc, kind as u8, amount);
    }

    #[cold]
    fn add_charge(&mut self, bucket: usize, pc: u64, kind: u8, amount: u64) {
        let holds = |mapped: &Mapped| (mapped.start..mapped.end).contains(&pc);
        if let Some(mapping) = self.mappings.iter().rposition(holds)
            && self.charges.room() > 0
        {
            let (mapping, next) = (mapping as u16, self.buckets[bucket]);
            self.charges.push(Charge { pc, amount, next, mapping, kind });
            self.buckets[bucket] = self.charges.len() as u32;
        }
    }

    fn charge_all(&mut self, pc: u64, counts: &Counts) {
        for (kind, &amount) in counts.as_array().iter().enumerate().filter(|(_, n)| **n != 0) {
            self.charge(pc, kind, amount);
        }
    }
}

/// A context's own part. Zeroed memory is off.
pub struct Notes {
    pub are_on: bool,
    /// The start, end and number of each mapping of the table's that is still as it was noted.
    current: List<(u64, u64, u16), 256>,
}

impl Notes {
    /// The memory in `range` is about to change.
    pub fn forget(&mut self, range: &Range<u64>) {
        while let Some(index) =
            self.current.iter().position(|&(start, end, _)| start < range.end && range.start < end)
        {
            self.current.remove(index..index + 1);
        }
    }
}

impl Context {
    pub fn has_no_room_for_notes(&self) -> bool {
        self.notes.are_on && self.table.origins.is_full()
    }

    /// The trace of `process` is about to get the next counters.
    #[inline]
    pub fn note_origin(&mut self, process: &mut Process) {
        if !self.notes.are_on {
            return;
        }
        let (origins, current) = (&mut self.table.origins, &mut self.notes.current);
        let (pc, mut reach) = (process.trace.pc, process.trace.extent());
        let known = current.iter().find(|(start, end, _)| (*start..*end).contains(&pc));
        let mapping = known.map(|known| known.2).unwrap_or_else(|| {
            // Only a change to a region that the engine knows is passed on to `forget`.
            let region = process.regions.find(pc).map_or(pc..pc + 1, |r| r.start..r.end);
            let number = origins.mappings.len() as u16;
            let Mapped { start, end, .. } = origins.add_mapping(pc, region);
            if current.room() == 0 {
                current.truncate(0);
            }
            current.push((start, end, number));
            number
        });
        if process.trace.entry == Entry::FallThrough {
            reach.0 = reach.0.min(-1);
        }
        let (code, first_counter) =
            (origins.store(&process.trace.saved), self.table.weights.len() as u32);
        origins.fragments.push(Source { pc, code, first_counter, mapping, reach });
    }

    /// One of the table's extra counts belongs to the instruction that holds `address`.
    #[inline]
    pub fn note_one(&mut self, address: u64, count: Count) {
        if self.notes.are_on {
            self.table.origins.charge(address, count as usize, 1);
        }
    }

    /// A signal has stopped `trace` before `pc`, which leaves `pending`: the rest of a block that was
    /// counted, or the start of one that was not. Each instruction gets its own part of that.
    pub fn note_cut(&mut self, trace: &Trace, pc: u64, pending: &Counts) {
        if !self.notes.are_on || *pending == Counts::ZERO {
            return;
        }
        let (origins, mut rest) = (&mut self.table.origins, *pending);
        let instructions = pending[Count::Instructions].cast_signed();
        let length = instructions.unsigned_abs() as usize;
        // A loop may hold `pc` several times.
        let is_cut = |&at: &usize| match instructions < 0 {
            true => at + length <= trace.steps.len() && trace.steps[at].instruction.ip() == pc,
            false => at >= length && trace.steps.get(at).is_none_or(|s| s.instruction.ip() == pc),
        };
        let cut = (0..=trace.steps.len()).find(is_cut).filter(|_| length > 0);
        let steps: &[Step] = cut.map_or(&[], |at| match instructions < 0 {
            true => &trace.steps[at..at + length],
            false => &trace.steps[at - length..at],
        });
        for step in steps {
            let mut part = Counts::ZERO;
            step.once().add_to(&mut part, instructions.signum().cast_unsigned());
            origins.charge_all(step.instruction.ip(), &part);
            rest -= &part;
        }
        let block = steps.first().filter(|_| instructions > 0).map_or(pc, |s| s.instruction.ip());
        match std::mem::take(&mut rest[Count::NotTaken]) {
            0 => {}
            times => origins.charge(block - 1, Count::NotTaken as usize, times),
        }
        origins.charge_all(pc, &rest);
    }
}
