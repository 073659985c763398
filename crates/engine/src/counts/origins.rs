//! Where each count of a table comes from, for a command that is counted function by function.
//!
//! The running code does nothing more for this. Each translation leaves a record of its source, and
//! the launcher works the rest out ([`attribution`](super::attribution)).
//!
//! Invariant: the lists only grow, but for the charges, which may move to another table. The
//! fragments are in the order of their counters.

use std::ops::Range;

use super::descriptions::Description;
use super::lineage::Lineage;
use crate::arch::{Entry, MAX_SAVED, Step, Trace};
use crate::fixed::{List, Text};
use crate::locator::Moment;
use crate::os::sys::{self, PATH_MAX};
use crate::work::{Count, Counts};

const BUCKETS: usize = 32 << 10;
/// Addresses are hashed into so many lines of 32 bytes.
const LINES: usize = 4 << 10;
/// With so many charges, a table hands them over.
const MANY_CHARGES: usize = 128 << 10;
/// More than an interruption adds before the table is next looked at.
const SPARE_CHARGES: usize = 8 << 10;

/// Part of a table. Zeroed memory is empty.
#[repr(C)]
pub struct Origins {
    pub mappings: List<Mapped, { 8 << 10 }>,
    /// In the order of their counters.
    pub fragments: List<Source, { 192 << 10 }>,
    /// The paths of the mappings and the code of the fragments.
    pub bytes: List<u8, { 4 << 20 }>,
    pub charges: List<Charge, { MANY_CHARGES + SPARE_CHARGES }>,
    /// Each is 0, or 1 more than the index of the first charge of a chain.
    buckets: [u32; BUCKETS],
    /// By line: so many charges were there when generated code was last translated in it. Those may
    /// be another function's, so nothing is added to them.
    closed_charges: [u32; LINES],
    /// When generated code was last translated. It serves for any that has run since.
    pub latest: Moment,
    /// So many of the fragments came from another table.
    pub inherited: u32,
}

/// Where something is in [`Origins::bytes`].
#[derive(Clone, Copy)]
pub struct Stored {
    at: u32,
    length: u32,
}

impl Stored {
    pub fn range(self) -> Range<usize> {
        self.at as usize..self.at as usize + self.length as usize
    }
}

/// Memory that held code.
#[derive(Clone, Copy)]
pub struct Mapped {
    start: u64,
    end: u64,
    /// What to take from an address to get its offset in the file.
    pub bias: u64,
    /// What [`Object::version`](crate::Object::version) holds.
    pub version: [u64; 3],
    pub path: Stored,
    /// What [`Object::lineage`](crate::Object::lineage) holds.
    pub lineage: Lineage,
}

impl Mapped {
    pub fn holds(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }

    pub fn is_generated(&self) -> bool {
        self.lineage.id() != 0 && !self.is_jitdump()
    }

    /// It is no memory, and is listed only for the launcher to learn of the file.
    pub fn is_jitdump(&self) -> bool {
        self.start == self.end
    }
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
    pub moment: Moment,
}

/// Work that no counter has: a model's misses, or a correction, which may be negative.
#[derive(Clone, Copy)]
pub struct Charge {
    pub pc: u64,
    pub amount: u64,
    pub moment: Moment,
    /// The calling context, if those are kept.
    pub node: u32,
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
        (self.latest, self.inherited) = (before.latest, before.fragments.len() as u32);
    }

    pub fn is_full(&self) -> bool {
        /// A fragment's jumps, and the calls that lead to it, may name others than its own.
        const SPARE_MAPPINGS: usize = 64;
        self.mappings.room() < SPARE_MAPPINGS
            || self.fragments.room() == 0
            || self.bytes.room() < 4 * PATH_MAX + MAX_SAVED
    }

    /// Whether it is time to hand the charges over.
    #[inline]
    pub fn has_many_charges(&self) -> bool {
        self.charges.len() >= MANY_CHARGES
    }

    /// Moves the charges to the empty `other`, with the mappings that they name.
    pub fn move_charges(&mut self, other: &mut Origins) {
        for mapped in self.mappings.iter() {
            let path = other.store(&self.bytes[mapped.path.range()]);
            other.mappings.push(Mapped { path, ..*mapped });
        }
        other.charges.extend(&self.charges);
        self.drop_charges();
    }

    pub fn drop_charges(&mut self) {
        self.charges.clear();
        self.buckets.fill(0);
        self.closed_charges.fill(0);
    }

    fn store(&mut self, bytes: &[u8]) -> Stored {
        let at = self.bytes.len() as u32;
        self.bytes.extend(bytes);
        Stored { at, length: bytes.len() as u32 }
    }

    fn add_mapping(&mut self, description: &Description, lineage: &Lineage) -> Mapped {
        let Description { start, end, bias, version, ref path } = *description;
        let is_replaced =
            |old: &Mapped| old.start < end && start < old.end && old.version != version;
        if !self.charges.is_empty() && self.mappings.iter().any(is_replaced) {
            self.buckets.fill(0);
        }
        let (bias, lineage) =
            if description.is_generated() { (0, *lineage) } else { (bias, Lineage::default()) };
        let mapped = Mapped { start, end, bias, version, path: self.store(path.bytes()), lineage };
        self.mappings.push(mapped);
        mapped
    }

    /// The open `file` is about to be mapped as code.
    pub fn add_if_jitdump(&mut self, file: i32, lineage: &mut Lineage) {
        let link = Text::<48>::format(format_args!("/proc/thread-self/fd/{file}"));
        let Ok(path) = sys::read_link::<PATH_MAX>(libc::AT_FDCWD, link.c_str()) else { return };
        let name = path.bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        if name.starts_with(b"jit-") && name.ends_with(b".dump") && !self.is_full() {
            lineage.note_jitdump();
            let (path, lineage) = (self.store(path.bytes()), *lineage);
            self.mappings.push(Mapped {
                start: 0,
                end: 0,
                bias: 0,
                version: [0; 3],
                path,
                lineage,
            });
        }
    }

    /// Charges `amount` of the table's extra counts to the instruction at `pc`, in `node`.
    #[inline]
    pub fn charge(&mut self, node: u32, pc: u64, kind: usize, amount: u64) {
        let hash =
            ((pc << 6 | kind as u64) ^ u64::from(node) << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bucket = (hash >> (64 - BUCKETS.ilog2())) as usize;
        let (first, mut before) = (self.buckets[bucket], 0);
        let mut id = first;
        while let Some(charge) = self.charges.get_mut((id as usize).wrapping_sub(1)) {
            if charge.pc == pc
                && charge.node == node
                && usize::from(charge.kind) == kind
                && id > self.closed_charges[line_of(pc)]
            {
                charge.amount = charge.amount.wrapping_add(amount);
                // Few charges are busy, and each that is passed costs a cache miss.
                if id != first {
                    let after = std::mem::replace(&mut charge.next, first);
                    self.charges[before as usize - 1].next = after;
                    self.buckets[bucket] = id;
                }
                return;
            }
            (before, id) = (id, charge.next);
        }
        self.add_charge(bucket, node, pc, kind as u8, amount);
    }

    #[cold]
    fn add_charge(&mut self, bucket: usize, node: u32, pc: u64, kind: u8, amount: u64) {
        if let Some(mapping) = self.mappings.iter().rposition(|mapped| mapped.holds(pc))
            && self.charges.room() > 0
        {
            let (mapping, next) = (mapping as u16, self.buckets[bucket]);
            self.charges.push(Charge {
                pc,
                amount,
                moment: self.latest,
                node,
                next,
                mapping,
                kind,
            });
            self.buckets[bucket] = self.charges.len() as u32;
        }
    }

    fn charge_all(&mut self, node: u32, pc: u64, counts: &Counts) {
        for (kind, &amount) in counts.as_array().iter().enumerate().filter(|(_, n)| **n != 0) {
            self.charge(node, pc, kind, amount);
        }
    }
}

fn line_of(address: u64) -> usize {
    (address / 32) as usize % LINES
}

/// The mappings in a table's [`Origins`] that are still as they were recorded: the start, end and
/// number of each. Zeroed memory is empty.
pub struct LiveMappings(List<(u64, u64, u16), 256>);

impl LiveMappings {
    /// The memory in `range` is about to change.
    pub fn forget(&mut self, range: &Range<u64>) {
        while let Some(index) =
            self.0.iter().position(|&(start, end, _)| start < range.end && range.start < end)
        {
            self.0.remove(index..index + 1);
        }
    }
}

impl Origins {
    /// The number of the mapping that holds `address`. If that is new, `live` will be told of changes to
    /// all that `describe` gives.
    pub fn mapping_of(
        &mut self,
        address: u64,
        LiveMappings(live): &mut LiveMappings,
        lineage: &Lineage,
        describe: impl FnOnce() -> Description,
    ) -> u16 {
        // What a forked child translates is named by its own files first.
        let is_own = |mapped: &Mapped| [0, lineage.id()].contains(&mapped.lineage.id());
        let known = live.iter().find(|&&(start, end, number)| {
            (start..end).contains(&address)
                && self.mappings.get(usize::from(number)).is_some_and(is_own)
        });
        known.map(|known| known.2).unwrap_or_else(|| {
            let number = self.mappings.len() as u16;
            let Mapped { start, end, .. } = self.add_mapping(&describe(), lineage);
            if live.room() == 0 {
                live.clear();
            }
            live.push((start, end, number));
            number
        })
    }

    pub fn is_generated(&self, mapping: u16) -> bool {
        self.mappings.get(usize::from(mapping)).is_some_and(Mapped::is_generated)
    }

    /// Records that `trace`, which lies in `mapping`, gets the counters from `first_counter` on.
    pub fn add_fragment(
        &mut self,
        trace: &Trace,
        first_counter: usize,
        mapping: u16,
        lineage: &Lineage,
    ) {
        let (pc, mut reach) = (trace.pc, trace.extent());
        if trace.entry == Entry::FallThrough {
            reach.0 = reach.0.min(-1);
        }
        let (code, first_counter) = (self.store(&trace.saved), first_counter as u32);
        let mut moment = Moment::default();
        if self.is_generated(mapping) {
            moment = lineage.now();
            self.latest = moment;
            for step in trace.steps.iter() {
                self.closed_charges[line_of(step.pc())] = self.charges.len() as u32;
            }
        }
        self.fragments.push(Source { pc, code, first_counter, mapping, reach, moment });
    }

    /// A signal has stopped `trace` before `pc`, which leaves `pending` counts: less the rest of a
    /// block that was counted, or the start of one that was not. Each instruction gets its part.
    pub fn charge_interruption(&mut self, node: u32, trace: &Trace, pc: u64, pending: &Counts) {
        let mut rest = *pending;
        let instructions = pending[Count::Instructions].cast_signed();
        let length = instructions.unsigned_abs() as usize;
        // A loop may hold `pc` several times.
        let is_cut = |&at: &usize| match instructions < 0 {
            true => at + length <= trace.steps.len() && trace.steps[at].pc() == pc,
            false => at >= length && trace.steps.get(at).is_none_or(|step| step.pc() == pc),
        };
        let cut = (0..=trace.steps.len()).find(is_cut).filter(|_| length > 0);
        let steps: &[Step] = cut.map_or(&[], |at| match instructions < 0 {
            true => &trace.steps[at..at + length],
            false => &trace.steps[at - length..at],
        });
        for step in steps {
            let mut part = Counts::ZERO;
            step.once().add_to(&mut part, instructions.signum().cast_unsigned());
            self.charge_all(node, step.pc(), &part);
            rest -= &part;
        }
        let block = steps.first().filter(|_| instructions > 0).map_or(pc, Step::pc);
        match std::mem::take(&mut rest[Count::NotTaken]) {
            0 => {}
            times => self.charge(node, block - 1, Count::NotTaken as usize, times),
        }
        self.charge_all(node, pc, &rest);
    }
}
