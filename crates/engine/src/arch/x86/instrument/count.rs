//! Counts: one increment for each block, placed where it disturbs least.
//!
//! Invariants: each block takes one counter, and each step that [has one](Step::has_counter)
//! another, in the order of their code. A group's dirty mark is set before any of its counters
//! changes.

use crate::arch::x86::asm::{R11, RCX, RSP, Reg};
use crate::arch::x86::emit::{Emitter, Free};
use crate::arch::x86::point::Point;
use crate::arch::x86::step::{Flow, Step};
use crate::arch::{Cost, Entry, GROUP};
use crate::work::Count;

/// Where a thread's counters are.
#[derive(Clone, Copy)]
pub struct Counters {
    /// The address of counter 0, and the index of the first free one.
    pub base: u64,
    pub first: usize,
    /// Where to mark the groups of counters that ran, if anyone will read them in this process.
    pub dirty: Option<u64>,
    /// A flag that is 0 during a system call, when the counts are exact even if the thread dies.
    pub is_computing: u64,
    /// A flag that is not 0 if the thread must come to the engine after a system call.
    pub has_notice: u64,
}

pub struct Progress {
    /// The weight of the block, until it has its increment; and the best place for that.
    uncounted: Option<Cost>,
    place: (usize, Free),
    marked_group: Option<usize>,
    /// The counter of the `rep` instruction that is being written.
    repeat_counter: u64,
}

impl Progress {
    pub fn new() -> Self {
        Self { uncounted: None, place: (0, Free::Nothing), marked_group: None, repeat_counter: 0 }
    }
}

impl Emitter<'_> {
    pub(super) fn weigh(&mut self, block: &[Step], edge: Entry) {
        let mut weight = Cost::ZERO;
        weight.set(Count::NotTaken, edge == Entry::FallThrough);
        block.iter().for_each(|step| weight.add(&step.once()));
        self.progress.counting.uncounted = Some(weight);
        self.progress.counting.place = match self.instruments.stacks {
            Some(_) => self.plan_stacks(block),
            None => self.cheapest_place(block),
        };
    }

    /// The step before which the block is counted, unless it has been.
    #[inline]
    pub(super) fn counting_place(&self) -> Option<usize> {
        self.progress.counting.uncounted.as_ref().map(|_| self.progress.counting.place.0)
    }

    /// Counts the block if the best place is before the step at `index`.
    #[inline]
    pub(super) fn count_before(&mut self, block: &[Step], index: usize) {
        let (place, free) = self.progress.counting.place;
        if index != place {
            return;
        }
        match (self.instruments.stacks, self.progress.counting.uncounted) {
            (Some(stacking), Some(weight)) => {
                self.progress.counting.uncounted = None;
                self.count_in_node(&stacking, block, &weight, free);
            }
            _ => self.count(free),
        }
    }

    /// The step before which an increment is cheapest, or one past the last if that step has
    /// a scratch register.
    ///
    /// Where an instruction can fault, a handler would see what was destroyed before it.
    fn cheapest_place(&self, block: &[Step]) -> (usize, Free) {
        let flags = |memory: bool| {
            let sets_flags = |step: &Step| step.has_memory == memory && step.overwrites_flags;
            Some((block.iter().position(sets_flags)?, Free::Flags))
        };
        let register = || {
            let dead =
                |(index, step): (_, &Step)| Some((index, overwrites(self.trace.bytes(step))?));
            let (index, reg) = block.iter().enumerate().find_map(dead)?;
            Some((index, Free::Register(reg)))
        };
        let last_has_scratch = matches!(
            block.last().map(|step| step.flow),
            Some(Flow::Return | Flow::IndirectJump | Flow::IndirectCall | Flow::Syscall)
        );
        flags(false)
            .or_else(|| flags(true).filter(|_| !self.placement.exact_fault_flags))
            .or_else(register)
            .unwrap_or((if last_has_scratch { block.len() } else { 0 }, Free::Nothing))
    }

    pub(super) fn next_counter(&self) -> usize {
        self.instruments.counters.first + self.out.products.weights.len()
    }

    /// Takes a new counter and returns its address.
    pub(super) fn counter(&mut self, weight: &Cost) -> u64 {
        let index = self.next_counter();
        self.out.products.weights.push(*weight);
        // A fragment has one entry, so the first of its counters in a group marks for the others.
        if let Some(dirty) = self.instruments.counters.dirty
            && self.progress.counting.marked_group.replace(index / GROUP) != Some(index / GROUP)
        {
            self.out.asm.relative(&[0xc6, 0x05], dirty + (index / GROUP) as u64, &[1]);
        }
        self.instruments.counters.base + 8 * index as u64
    }

    /// Counts the block, unless that has been done.
    #[inline]
    pub(super) fn count(&mut self, free: Free) {
        if let Some(weight) = self.progress.counting.uncounted.take() {
            self.increment(&weight, free);
        }
    }

    pub(super) fn increment(&mut self, weight: &Cost, free: Free) {
        match free {
            Free::Flags => {
                let counter = self.counter(weight);
                self.out.asm.relative(&[0x48, 0xff, 0x05], counter, &[]); // inc qword [counter]
            }
            Free::Register(reg) => {
                let counter = self.counter(weight);
                self.out.asm.load(reg, counter);
                self.out.asm.add_one(reg);
                self.out.asm.store(counter, reg);
            }
            Free::Nothing => {
                self.spill(R11);
                self.increment(weight, Free::Register(R11));
                return self.unspill(R11);
            }
        }
        self.note(|point| weight.add_to(&mut point.pending, u64::MAX));
    }

    pub(super) fn set_computing(&mut self, is_computing: bool) {
        self.out.asm.store_word(self.instruments.counters.is_computing, is_computing.into());
    }

    /// A `rep` instruction has a counter of its own, which grows by the change in RCX.
    pub(super) fn start_repeat(&mut self, step: &Step) {
        let each = step.each();
        self.progress.counting.repeat_counter = self.counter(&each);
        self.out.asm.store(self.placement.repeat_from, RCX);
        let bits = u64::MAX >> (32 * u32::from(self.counts_in_ecx(step)));
        self.note(|point| point.repeating = Some((each, bits)));
    }

    pub(super) fn finish_repeat(&mut self, step: &Step) {
        let (counter, counts_in_ecx) =
            (self.progress.counting.repeat_counter, self.counts_in_ecx(step));
        self.spill(RCX);
        self.spill(R11);
        let asm = &mut self.out.asm;
        asm.load(R11, self.placement.repeat_from);
        asm.bytes(&[0x48, 0xf7, 0xd1]); // not rcx
        asm.add_r11_to_rcx(1);
        if counts_in_ecx {
            asm.bytes(&[0x89, 0xc9]); // mov ecx, ecx
        }
        self.add_rcx(counter, |point| point.repeating = None);
    }

    /// Adds RCX to a step's own `counter`, notes that it `has_counted`, and unspills RCX and R11.
    pub(super) fn add_rcx(&mut self, counter: u64, has_counted: impl FnOnce(&mut Point)) {
        let count = |emitter: &mut Self| {
            emitter.out.asm.load(R11, counter);
            emitter.out.asm.add_r11_to_rcx(0);
            emitter.out.asm.store(counter, RCX);
            emitter.note(has_counted);
        };
        match self.instruments.stacks {
            Some(stacking) => self.add_repetitions(
                &stacking,
                (counter - self.instruments.counters.base) as u32 / 8,
                count,
            ),
            None => count(self),
        }
        self.unspill(RCX);
        self.unspill(R11);
    }

    /// Whether a string instruction has the prefix for 32-bit addresses.
    fn counts_in_ecx(&self, step: &Step) -> bool {
        self.trace.bytes(step).contains(&0x67)
    }
}

/// A register that the instruction sets without reading it, and with no way to fault.
fn overwrites(bytes: &[u8]) -> Option<Reg> {
    let (rex, bytes) = match bytes {
        [rex @ 0x40..=0x4f, rest @ ..] => (*rex, rest),
        _ => (0, bytes),
    };
    // A field of three bits, with the bit of the prefix that extends it.
    let reg = |field: u8, bit: u8| Reg::from(field & 7 | (rex >> bit & 1) << 3);
    let (written, read) = match *bytes {
        [opcode @ 0xb8..=0xbf, ..] => (reg(opcode, 0), [RSP; 2]), // mov
        [0xc7, modrm @ 0xc0..=0xc7, ..] => (reg(modrm, 0), [RSP; 2]),
        [0x89, modrm @ 0xc0..=0xff] => (reg(modrm, 0), [reg(modrm >> 3, 2); 2]),
        [0x8b | 0x63, modrm @ 0xc0..=0xff] => (reg(modrm >> 3, 2), [reg(modrm, 0); 2]),
        [0x8d, modrm, ..] if modrm & 0xc7 == 5 => (reg(modrm >> 3, 2), [RSP; 2]), // lea
        [0x8d, modrm, sib, ..] if modrm & 7 == 4 => {
            (reg(modrm >> 3, 2), [reg(sib, 0), reg(sib >> 3, 1)])
        }
        [0x8d, modrm, ..] => (reg(modrm >> 3, 2), [reg(modrm, 0); 2]),
        _ => return None,
    };
    (written % 8 != RSP && !read.contains(&written)).then_some(written)
}
