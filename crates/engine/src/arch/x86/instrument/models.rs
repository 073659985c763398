//! Writes the checks by which a fragment works the models' [`FirstLevel`], and logs its branches.
//!
//! Invariant: with the models on, the guest's R11 lives in its spill slot, and the register is the
//! fragments'. It is loaded only for an instruction that uses it.

use iced_x86::Register;

use super::first_level::{BRANCHES, FirstLevel, Routine, SLOW_PATH_BYTES, Side};
use super::plan::{Address, Check, Shape};
use crate::arch::log::{Access, INDIRECT, Reference, SIZE_BITS};
use crate::arch::x86::asm::{Asm, JMP, JNE, R11, RAX, RDI, RSI, Reg};
use crate::arch::x86::emit::Emitter;
use crate::arch::x86::step::{Flow, Step};
use crate::arch::{Entry, ExitKind};
use crate::fixed::List;

const JA: &[u8] = &[0x0f, 0x87];
const JNS: &[u8] = &[0x0f, 0x89];

/// Where a thread's models are.
#[derive(Clone, Copy)]
pub struct Modelling<'a> {
    pub first_level: &'a FirstLevel,
    /// The first free numbers.
    pub first_reference: u32,
    pub first_branch: u32,
    /// Drain the logs before each system call, after which the thread may never run again.
    pub drains_at_syscalls: bool,
}

/// What the checks of a fragment so far have left behind.
pub struct Progress {
    /// Lines of code that are known to be the latest of their sets.
    fetched: List<u64, 8>,
    next_check: usize,
    saved_flags: bool,
}

impl Progress {
    pub fn new() -> Self {
        Self { fetched: List::new(), next_check: 0, saved_flags: false }
    }
}

fn at<T>(field: &T) -> u64 {
    std::ptr::from_ref(field) as u64
}

impl Emitter<'_> {
    /// A fragment that is reached by falling through a jump has just fetched that jump's line.
    pub(super) fn start_fetching(&mut self, first_level: &FirstLevel) {
        if self.trace.entry == Entry::FallThrough {
            self.progress
                .models
                .fetched
                .push((self.trace.pc - 1) & !(first_level.sides[1].line - 1));
        }
    }

    pub(super) fn plan_checks(&mut self, models: &Modelling, block: &[Step]) {
        self.out.products.plan.block(
            self.trace,
            block,
            models.first_level.sides[0].line,
            self.decoding,
        );
        self.out.products.slow_paths.origin = models.first_level.slow_path(models.first_reference);
        self.progress.models.next_check = 0;
    }

    /// Writes the checks that the plan puts before the step at `index`.
    pub(super) fn checks_before(&mut self, first_level: &FirstLevel, block: &[Step], index: usize) {
        if index == self.out.products.plan.anchor {
            block.iter().for_each(|step| self.fetch(first_level, step, index));
            let is_logged = |step: &Step| {
                use Flow::*;
                matches!(step.flow, Conditional | ShortConditional | IndirectJump | IndirectCall)
            };
            if self.out.products.branches.is_empty() && block.last().is_some_and(is_logged) {
                self.make_room_for_branches(first_level, index);
            }
        }
        while let Some(&check) = self
            .out
            .products
            .plan
            .checks
            .get(self.progress.models.next_check)
            .filter(|check| check.at == index)
        {
            self.free_flags(index);
            self.check(first_level, &check);
            self.progress.models.next_check += 1;
        }
        if std::mem::take(&mut self.progress.models.saved_flags) {
            // Adding 0x7f overflows just if AL is 1.
            self.out.asm.bytes(&[0x41, 0x89, 0xc3, 0x41, 0x80, 0xc3, 0x7f, 0x9e]); // mov r11d, eax; add r11b, 0x7f; sahf
            self.note(|point| point.flags_in_rax = false);
            self.unspill(RAX);
        }
    }

    fn free_flags(&mut self, index: usize) {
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
                self.log_branch(step, 0, |asm| asm.bytes(&[0x41, 0x0f, 0x90 | condition, 0x03])); // setcc [r11]
            }
            Flow::Repeat => [RSI, RDI]
                .into_iter()
                .for_each(|reg| self.out.asm.store(at(&first_level.scratch[reg]), reg)),
            Flow::Syscall if models.drains_at_syscalls => _ = self.exit(JMP, ExitKind::Drain, 0),
            Flow::Syscall | Flow::Gate(_) => {}
            _ if before.reads_r11 => {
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
            && self.out.products.plan.before[index].writes_r11
    }

    /// For when the guest has a new value in R11.
    pub(super) fn spill_new_r11(&mut self) {
        if self.instruments.models.is_some() {
            self.out.asm.store(self.placement.spills + 8 * R11 as u64, R11);
            self.note(|point| point.spilled |= 1 << R11);
        }
    }

    /// Logs a branch, keeping the flags. With R11 at its entry, `finish` may change the `outcome`.
    pub(super) fn log_branch(&mut self, step: &Step, outcome: u8, finish: impl FnOnce(&mut Asm)) {
        let Some(Modelling { first_level, first_branch, .. }) = self.instruments.models else {
            return;
        };
        let number = first_branch + self.out.products.branches.len() as u32;
        self.out.products.branches.push(step.pc);
        let asm = &mut self.out.asm;
        asm.load(R11, at(&first_level.branches_end));
        asm.bytes(&[0x41, 0xc7, 0x03]); // mov dword [r11]
        asm.word(number << 8 | u32::from(outcome));
        finish(asm);
        asm.sum(R11, Some(R11), None, if outcome == INDIRECT { 8 } else { 4 });
        asm.store(at(&first_level.branches_end), R11);
    }

    /// Jumps to a new slow path, which `prepare`s R11 for `routine`.
    fn slow_path(
        &mut self,
        first_level: &FirstLevel,
        jump: &[u8],
        (reference, size): (Reference, u32),
        routine: Routine,
        prepare: impl FnOnce(&mut Asm),
    ) {
        let first = self.instruments.models.map_or(0, |models| models.first_reference);
        let tag = (first + self.out.products.references.len() as u32) << SIZE_BITS | (size - 1);
        self.out.products.references.push(reference);
        let (asm, slow_paths) = (&mut self.out.asm, &mut self.out.products.slow_paths);
        let start = slow_paths.here();
        asm.jump(jump, start);
        prepare(slow_paths);
        slow_paths.store_word(at(&first_level.tag), tag);
        slow_paths.jump(JMP, first_level.routine(routine));
        slow_paths.bytes(
            &[0xcc; SLOW_PATH_BYTES as usize]
                [..(start + SLOW_PATH_BYTES - 4 - slow_paths.here()) as usize],
        );
        slow_paths.word(asm.here().wrapping_sub(start) as u32);
    }

    fn fetch(&mut self, first_level: &FirstLevel, step: &Step, index: usize) {
        let (pc, side) = (step.pc, &first_level.sides[1]);
        for line in [pc, step.end() - 1].map(|address| address & !(side.line - 1)) {
            let same_set =
                |other: &&mut u64| side.shortcut == 0 || side.set_of(**other) == side.set_of(line);
            match self.progress.models.fetched.iter_mut().find(same_set) {
                Some(other) if *other == line => continue,
                Some(other) => *other = line,
                None => self.progress.models.fetched.push(line),
            }
            self.free_flags(index);
            self.known_address(
                first_level,
                side,
                line,
                (Reference { pc, access: Access::Fetch }, 1),
                Routine::Code,
            );
        }
    }

    fn known_address(
        &mut self,
        first_level: &FirstLevel,
        side: &Side,
        address: u64,
        (reference, size): (Reference, u32),
        routine: Routine,
    ) {
        let line = address & !(side.line - 1);
        let is_simple = address - line + u64::from(size) <= side.shortcut;
        if is_simple {
            // Lines that are a multiple of 4 GB apart are too rare to pay for the upper half.
            let negated = (line as u32).wrapping_neg().to_le_bytes();
            self.out.asm.relative(&[0x81, 0x3d], side.set_of(address), &negated); // cmp dword
        }
        self.slow_path(
            first_level,
            if is_simple { JNE } else { JMP },
            (reference, size),
            routine,
            |asm| asm.set(R11, address),
        );
    }

    fn make_room_for_branches(&mut self, first_level: &FirstLevel, index: usize) {
        self.free_flags(index);
        let full = (at(&first_level.branches[BRANCHES]) as u32).to_le_bytes();
        self.out.asm.relative(&[0x81, 0x3d], at(&first_level.branches_end), &full); // cmp dword
        self.exit(JNS, ExitKind::Drain, 0);
    }

    fn check(
        &mut self,
        first_level: &FirstLevel,
        &Check { address, shape, reference, .. }: &Check,
    ) {
        let (side, [base, index]) =
            (&first_level.sides[0], [address.base, address.index].map(number));
        let (size, lane) = match shape {
            Shape::Operand { size } if (base, index) == (None, None) => {
                return self.known_address(
                    first_level,
                    side,
                    address.offset,
                    (reference, size),
                    Routine::Data,
                );
            }
            Shape::Operand { size } => (size, None),
            Shape::Lane { size, lane, wide } => (size, Some((lane, wide))),
            Shape::Range => {
                let moved = base.unwrap_or(RDI);
                self.out.asm.load(R11, at(&first_level.scratch[moved]));
                self.out.asm.store(at(&first_level.address), R11);
                self.slow_path(first_level, JMP, (reference, 1), Routine::Range, |asm| {
                    asm.sum(R11, Some(moved), None, 0)
                });
                return;
            }
        };
        let offset = address.offset as u32;
        let index = index.map(|index| (index, address.scale));
        let registers = [base, index.map(|index| index.0)];
        let is_plain = lane.is_none()
            && registers.iter().all(|&reg| reg.and_then(|reg| self.slot_of(reg)).is_none());
        if is_plain {
            self.out.asm.sum(R11, base, index, offset);
        } else {
            self.compute(first_level, &address, lane);
            self.out.asm.store(at(&first_level.address), R11);
        }
        let room = side.shortcut.checked_sub(size.into());
        if let Some(room) = room {
            let asm = &mut self.out.asm;
            asm.mask_r11(side.set_mask);
            if side.stretch > 1 {
                asm.bytes(&[0x41, 0xc1, 0xe3, side.stretch.ilog2() as u8]); // shl r11d
            }
            asm.relative(&[0x4c, 0x03, 0x1d], at(&side.first_set), &[]); // add r11
            asm.bytes(&[0x4d, 0x8b, 0x1b]); // mov r11, [r11]
            if !is_plain {
                asm.relative(&[0x4c, 0x03, 0x1d], at(&first_level.address), &[]); // add r11
            } else if let (Some(base), Some(_)) = (base, index) {
                asm.sum(R11, Some(base), Some((R11, 1)), 0);
                asm.sum(R11, Some(R11), index, offset);
            } else {
                asm.sum(R11, base.or(Some(R11)), index.or(Some((R11, 1))), offset);
            }
            asm.compare_r11(room as u32);
        }
        self.slow_path(
            first_level,
            if room.is_some() { JA } else { JMP },
            (reference, size),
            Routine::Data,
            |asm| match is_plain {
                true => asm.sum(R11, base, index, offset),
                false => asm.load(R11, at(&first_level.address)),
            },
        );
    }

    /// Where the guest's value of `reg` is, if not in the register.
    fn slot_of(&self, reg: Reg) -> Option<u64> {
        (reg == R11 || reg == RAX && self.progress.models.saved_flags)
            .then_some(self.placement.spills + 8 * reg as u64)
    }

    /// Puts in R11 an address whose parts are not all in registers.
    fn compute(&mut self, first_level: &FirstLevel, address: &Address, lane: Option<(u8, bool)>) {
        let [base, index] = [address.base, address.index].map(number);
        let [base_slot, index_slot] = [base, index].map(|reg| self.slot_of(reg?));
        let (asm, lanes) = (&mut self.out.asm, at(&first_level.scratch));
        match (lane, index_slot, index) {
            (Some((lane, wide)), ..) => {
                if lane == 0 {
                    asm.address(R11, lanes);
                    asm.store_vector(R11, address.index);
                }
                let (opcode, width) = if wide { (0x8b, 8) } else { (0x63, 4) }; // mov or movsxd
                asm.relative(&[0x4c, opcode, 0x1d], lanes + width * u64::from(lane), &[]);
            }
            (_, Some(slot), _) => asm.load(R11, slot),
            (_, _, Some(index)) => asm.sum(R11, Some(index), None, 0),
            _ => asm.set(R11, 0),
        }
        asm.sum(
            R11,
            base.filter(|_| base_slot.is_none()),
            Some((R11, address.scale)),
            address.offset as u32,
        );
        base_slot.inspect(|&slot| asm.relative(&[0x4c, 0x03, 0x1d], slot, &[])); // add r11
    }
}

fn number(register: Register) -> Option<Reg> {
    register.is_gpr().then(|| register.number())
}
