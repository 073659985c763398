//! Fits the models' [checks](super::checks) into a fragment, and logs its blocks.
//!
//! Invariant: with the models on, the guest's R11 lives in its spill slot, and the register is the
//! fragments'. It is loaded only for an instruction that uses it.

use super::Products;
use super::first_level::{BLOCKS, FirstLevel};
use crate::arch::log::{INDIRECT, OTHER};
use crate::arch::x86::asm::{Asm, JMP, R11, RAX, RDI, RSI, Reg};
use crate::arch::x86::emit::Emitter;
use crate::arch::x86::step::{Flow, Step};
use crate::arch::{Entry, ExitKind};

const JNS: &[u8] = &[0x0f, 0x89];

/// Where a thread's models are.
#[derive(Clone, Copy)]
pub struct Modelling<'a> {
    pub first_level: &'a FirstLevel,
    /// The first free numbers.
    pub first_reference: u32,
    pub first_block: u32,
    /// Cycles are estimated.
    pub has_core: bool,
    /// Drain the logs before each system call, after which the thread may never run again.
    pub drains_at_syscalls: bool,
}

/// What the checks of a fragment so far have left behind.
pub struct Progress {
    /// The line of code that was fetched last.
    pub fetched: Option<u64>,
    next_check: usize,
    /// What the block's next fetch, and its next check of data, adds to the clock.
    pub times: [u8; 2],
    pub has_moved_clock: bool,
    pub saved_flags: bool,
    pub scratch: Option<Reg>,
}

impl Progress {
    pub fn new() -> Self {
        Self {
            fetched: None,
            next_check: 0,
            times: [0; 2],
            has_moved_clock: false,
            saved_flags: false,
            scratch: None,
        }
    }
}

pub fn at<T>(field: &T) -> u64 {
    std::ptr::from_ref(field) as u64
}

impl Emitter<'_> {
    /// A fragment that is reached by falling through a jump has just fetched that jump's line.
    pub(super) fn start_fetching(&mut self, first_level: &FirstLevel) {
        if self.trace.entry == Entry::FallThrough {
            self.progress.models.fetched =
                Some((self.trace.pc - 1) & !(first_level.sides[1].line - 1));
        }
    }

    pub(super) fn plan_checks(&mut self, models: &Modelling, block: &[Step]) {
        let Products { plan, described, slow_paths, .. } = &mut self.out.products;
        let last = block.last().map_or(0, Step::pc);
        described.blocks.push((last, described.instructions.len(), described.references.len()));
        plan.block(self.trace, block, models, self.decoding, &mut described.instructions);
        slow_paths.origin = models.first_level.slow_path(models.first_reference);
        let progress = &mut self.progress.models;
        (progress.next_check, progress.times, progress.has_moved_clock) = (0, [0; 2], false);
    }

    /// Writes the checks that the plan puts before the step at `index`.
    pub(super) fn checks_before(&mut self, models: &Modelling, block: &[Step], index: usize) {
        use Flow::*;
        let first_level = models.first_level;
        let branches = |step: &Step| {
            matches!(step.flow, Conditional | ShortConditional | IndirectJump | IndirectCall)
        };
        if index == self.out.products.plan.anchor {
            block.iter().for_each(|step| self.fetch(first_level, step, index));
            let is_logged = models.has_core || block.last().is_some_and(branches);
            if self.out.products.described.blocks.len() == 1 && is_logged {
                self.make_room_for_blocks(first_level, index);
            }
        }
        while let Some(&check) = self.out.products.plan.checks.get(self.progress.models.next_check)
            && check.at == index
        {
            self.start_check(first_level, index);
            self.check(first_level, &check);
            self.progress.models.next_check += 1;
        }
        let (step, is_last) = (block.get(index), index + 1 == block.len());
        // The copy of a RIP-relative instruction may spill a register itself.
        let is_simple = step.is_some_and(|step| step.flow == Plain && step.displacement_at == 0);
        let used = self.out.products.plan.before[index].used;
        let is_needed = |reg: &mut Reg| is_last || !is_simple || used >> *reg & 1 != 0;
        if let Some(scratch) = self.progress.models.scratch.take_if(is_needed) {
            self.unspill(scratch);
        }
        if models.has_core && is_last && !step.is_some_and(branches) {
            self.log_block(OTHER, |_| {});
        }
        if std::mem::take(&mut self.progress.models.saved_flags) {
            // Adding 0x7f overflows just if AL is 1.
            self.out.asm.bytes(&[0x41, 0x89, 0xc3, 0x41, 0x80, 0xc3, 0x7f, 0x9e]); // mov r11d, eax; add r11b, 0x7f; sahf
            self.note(|point| point.flags_in_rax = false);
            self.unspill(RAX);
        }
    }

    pub(super) fn free_flags(&mut self, index: usize) {
        if self.out.products.plan.before[index].flags_are_live
            && !std::mem::replace(&mut self.progress.models.saved_flags, true)
        {
            self.spill(RAX);
            self.out.asm.bytes(&[0x9f, 0x0f, 0x90, 0xc0]); // lahf; seto al
            self.note(|point| point.flags_in_rax = true);
        }
    }

    /// Writes what must come right before a step.
    pub(super) fn prepare_step(&mut self, models: &Modelling, step: &Step, index: usize) {
        let (before, first_level) = (self.out.products.plan.before[index], models.first_level);
        match step.flow {
            Flow::Conditional => {
                let condition = self.condition(step);
                self.log_block(0, |asm| asm.bytes(&[0x41, 0x0f, 0x90 | condition, 0x03])); // setcc [r11]
            }
            Flow::Repeat => [RSI, RDI]
                .into_iter()
                .for_each(|reg| self.out.asm.store(at(&first_level.scratch[reg]), reg)),
            Flow::Syscall if models.drains_at_syscalls => _ = self.exit(JMP, ExitKind::Drain, 0),
            Flow::Syscall | Flow::Gate(_) => {}
            _ if before.used >> R11 & 1 != 0 => {
                self.out.asm.load(R11, self.placement.spills + 8 * R11 as u64);
                let changes_r11 = self.changes_r11(step, index);
                self.note(|point| point.spilled &= !(u16::from(changes_r11) << R11));
            }
            _ => {}
        }
    }

    /// Writes what must come right after it.
    pub(super) fn finish_step(&mut self, step: &Step, index: usize) {
        if self.changes_r11(step, index) {
            self.spill_new_r11();
        }
    }

    fn changes_r11(&self, step: &Step, index: usize) -> bool {
        matches!(step.flow, Flow::Plain | Flow::Trap)
            && self.out.products.plan.before[index].written >> R11 & 1 != 0
    }

    /// For when the guest has a new value in R11.
    pub(super) fn spill_new_r11(&mut self) {
        if self.instruments.models.is_some() {
            self.out.asm.store(self.placement.spills + 8 * R11 as u64, R11);
            self.note(|point| point.spilled |= 1 << R11);
        }
    }

    /// Logs the block, keeping the flags. With R11 at its entry, `finish` may change the `outcome`.
    pub(super) fn log_block(&mut self, outcome: u8, finish: impl FnOnce(&mut Asm)) {
        let Some(Modelling { first_level, first_block, .. }) = self.instruments.models else {
            return;
        };
        let number = first_block + self.out.products.described.blocks.len() as u32 - 1;
        let asm = &mut self.out.asm;
        asm.load(R11, at(&first_level.blocks_end));
        asm.bytes(&[0x41, 0xc7, 0x03]); // mov dword [r11]
        asm.word(number << 8 | u32::from(outcome));
        finish(asm);
        asm.sum(R11, Some(R11), None, if outcome == INDIRECT { 8 } else { 4 });
        asm.store(at(&first_level.blocks_end), R11);
    }

    fn make_room_for_blocks(&mut self, first_level: &FirstLevel, index: usize) {
        self.free_flags(index);
        let full = (at(&first_level.blocks[BLOCKS]) as u32).to_le_bytes();
        self.out.asm.relative(&[0x81, 0x3d], at(&first_level.blocks_end), &full); // cmp dword
        self.exit(JNS, ExitKind::Drain, 0);
    }
}
