//! Writes the checks by which a fragment works the models' [`FirstLevel`], and their slow paths.

use std::mem::offset_of;

use iced_x86::Register;

use super::first_level::{
    self, BLOCK_TIME, CHANGES, ENTRIES, FirstLevel, Routine, SLOW_PATH_BYTES, Side,
};
use super::models::at;
use super::plan::{Address, Check, Shape};
use crate::arch::log::{Access, Record, Reference};
use crate::arch::x86::asm::{Asm, JMP, JNE, R11, RAX, RDI, Reg};
use crate::arch::x86::emit::Emitter;
use crate::arch::x86::step::Step;

const JA: &[u8] = &[0x0f, 0x87];
/// Operations, for [`Asm::operate`].
const ADD: Reg = 0;
const AND: Reg = 4;
const CMP: Reg = 7;
/// The registers that may hold an address while it is checked. No other instrument borrows them.
const SCRATCH: [Reg; 11] = [3, 5, 6, 7, 8, 9, 10, 12, 13, 14, 15];

impl Emitter<'_> {
    /// Gets ready for a check before the step at `index`.
    pub(super) fn start_check(&mut self, first_level: &FirstLevel, index: usize) {
        self.free_flags(index);
        if !std::mem::replace(&mut self.progress.models.has_moved_clock, true) {
            let time = [BLOCK_TIME.wrapping_neg()];
            self.out.asm.relative(&[0x83, 0x2d], at(&first_level.clock), &time); // sub dword
        }
    }

    /// Jumps to a new slow path, which `prepare`s R11 for `routine`. It comes back after the code
    /// that `on_hit` writes, given what the reference adds to the clock.
    fn slow_path(
        &mut self,
        first_level: &FirstLevel,
        jump: &[u8],
        operand: Operand,
        routine: Routine,
        prepare: impl FnOnce(&mut Asm),
        on_hit: impl FnOnce(&mut Asm, u8),
    ) {
        let references = &mut self.out.products.described.references;
        let first = self.instruments.models.map_or(0, |models| models.first_reference);
        let number = first + references.len() as u32;
        let tag = number << Record::FLAG_BITS
            | (u32::from(operand.changes) * CHANGES)
            | (operand.size - 1);
        references.push(operand.reference);
        let next =
            &mut self.progress.models.times[usize::from(operand.reference.access != Access::Fetch)];
        let time = std::mem::replace(next, (*next + 1).min(BLOCK_TIME - 1));

        let (asm, slow_paths) = (&mut self.out.asm, &mut self.out.products.slow_paths);
        let start = slow_paths.here();
        asm.jump(jump, start);
        if jump != JMP {
            on_hit(asm, time);
        }
        prepare(slow_paths);
        slow_paths.store_word(at(&first_level.tag), tag);
        slow_paths.jump(JMP, first_level.routine(routine));
        let unused = (start + SLOW_PATH_BYTES - 5 - slow_paths.here()) as usize;
        slow_paths.bytes(&[0xcc; SLOW_PATH_BYTES as usize][..unused]);
        slow_paths.bytes(&[time]);
        slow_paths.word(asm.here().wrapping_sub(start) as u32);
    }

    pub(super) fn fetch(&mut self, first_level: &FirstLevel, step: &Step, index: usize) {
        let side = &first_level.sides[1];
        for line in [step.pc, step.end() - 1].map(|address| address & !(side.line - 1)) {
            if self.progress.models.fetched.replace(line) != Some(line) {
                let (pc, access) = (step.pc, Access::Fetch);
                let reference =
                    Reference { pc, access, loaded_by: None, stored_by: None, repetition: None };
                self.start_check(first_level, index);
                self.check_known(
                    first_level,
                    side,
                    line,
                    Operand { reference, size: 1, changes: false },
                );
            }
        }
    }

    /// Checks an operand whose `address` is the same in every run.
    fn check_known(
        &mut self,
        first_level: &FirstLevel,
        side: &Side,
        address: u64,
        operand: Operand,
    ) {
        let (line, (place, entry)) = (address & !(side.line - 1), side.entry(address));
        let is_code = operand.reference.access == Access::Fetch;
        let may_hit = side.is_shielded && address - line + u64::from(operand.size) <= side.line;
        // Lines that are a multiple of 4 GB apart are too rare to pay for the upper half.
        let (asm, low) = (&mut self.out.asm, (line as u32).to_le_bytes());
        if may_hit && is_code {
            asm.relative(&[0x81, 0x3d], at(entry), &low); // cmp dword
        } else if may_hit {
            asm.load(R11, at(&side.table));
            asm.based(&[0x41, 0x81], CMP, R11, place); // dword
            asm.bytes(&low);
        }
        let note_use = |asm: &mut Asm, time| {
            read_clock(asm, first_level, R11, time);
            asm.relative(&[0x44, 0x89, 0x1d], at(&entry.used), &[]); // mov [...], r11d
            if operand.changes {
                asm.store_word(at(&entry.is_changed), 1);
            }
        };
        let routine = if is_code { Routine::Code } else { Routine::Data };
        let jump = if may_hit { JNE } else { JMP };
        self.slow_path(first_level, jump, operand, routine, |asm| asm.set(R11, address), note_use);
    }

    pub(super) fn check(&mut self, first_level: &FirstLevel, check: &Check) {
        let Check { address, shape, reference, changes, .. } = *check;
        let (side, registers) = (&first_level.sides[0], [address.base, address.index].map(number));
        let operand = |size| Operand { reference, size, changes };
        let (size, lane) = match shape {
            Shape::Operand { size } if registers == [None; 2] => {
                return self.check_known(first_level, side, address.offset, operand(size));
            }
            Shape::Operand { size } => (size, None),
            Shape::Lane { size, lane, wide } => (size, Some((lane, wide))),
            Shape::Range => {
                let moved = registers[0].unwrap_or(RDI);
                self.out.asm.load(R11, at(&first_level.scratch[moved]));
                self.out.asm.store(at(&first_level.address), R11);
                let prepare = |asm: &mut Asm| asm.sum(R11, Some(moved), None, 0);
                return self.slow_path(
                    first_level,
                    JMP,
                    operand(1),
                    Routine::Range,
                    prepare,
                    |_, _| {},
                );
            }
        };
        let scratch = self.borrow_scratch(check.at, registers);
        self.compute(first_level, scratch, &address, lane);
        let asm = &mut self.out.asm;
        asm.between(0x8b, R11, scratch); // mov
        asm.between(0xc1, 5, R11); // shr
        asm.bytes(&[(side.shift - size_of::<first_level::Entry>().ilog2()) as u8]);
        asm.operate(AND, R11, ((ENTRIES - 1) * size_of::<first_level::Entry>()) as u32);
        asm.relative(&[0x4c, 0x03, 0x1d], at(&side.table), &[]); // add r11
        asm.with_r11(0x2b, scratch); // sub
        let room = side.line.checked_sub(size.into());
        room.inspect(|&room| asm.operate(CMP, scratch, room as u32));
        let prepare = |asm: &mut Asm| {
            asm.with_r11(0x03, scratch); // add
            asm.between(0x8b, R11, scratch); // mov
        };
        let note_use = |asm: &mut Asm, time| {
            read_clock(asm, first_level, scratch, time);
            let store = [0x41 | (scratch as u8 >> 3) << 2, 0x89]; // mov
            asm.based(&store, scratch, R11, offset_of!(first_level::Entry, used) as u32);
            if changes {
                asm.based(&[0x41, 0xc6], 0, R11, offset_of!(first_level::Entry, is_changed) as u32); // mov byte
                asm.bytes(&[1]);
            }
        };
        let jump = if room.is_some() { JA } else { JMP };
        self.slow_path(first_level, jump, operand(size), Routine::Data, prepare, note_use);
    }

    /// Borrows the register that the guest does without for longest from `step` on, but for those `excepted`.
    fn borrow_scratch(&mut self, step: usize, excepted: [Option<Reg>; 2]) -> Reg {
        let is_free = |reg: &Reg| !excepted.contains(&Some(*reg));
        if let Some(taken) = self.progress.models.scratch.take_if(|reg| !is_free(reg)) {
            self.unspill(taken);
        }
        self.progress.models.scratch.unwrap_or_else(|| {
            let later = &self.out.products.plan.before[step..];
            let idle = |&reg: &Reg| later.iter().take_while(|it| it.used >> reg & 1 == 0).count();
            let scratch = SCRATCH.into_iter().filter(is_free).max_by_key(idle).unwrap_or_default();
            self.spill(scratch);
            *self.progress.models.scratch.insert(scratch)
        })
    }

    /// Puts `address` in `scratch`, with the help of R11.
    fn compute(
        &mut self,
        first_level: &FirstLevel,
        scratch: Reg,
        address: &Address,
        lane: Option<(u8, bool)>,
    ) {
        let mut fetch = |register, into: Reg| {
            let reg = number(register)?;
            if reg != R11 && (reg != RAX || !self.progress.models.saved_flags) {
                return Some(reg);
            }
            self.out.asm.load(into, self.placement.spills + 8 * reg as u64);
            Some(into)
        };
        let (base, mut index) = (fetch(address.base, scratch), fetch(address.index, R11));
        let (asm, lanes) = (&mut self.out.asm, at(&first_level.scratch));
        if let Some((lane, wide)) = lane {
            if lane == 0 {
                asm.address(R11, lanes);
                asm.store_vector(R11, address.index);
            }
            let (opcode, width) = if wide { (0x8b, 8) } else { (0x63, 4) }; // mov or movsxd
            asm.relative(&[0x4c, opcode, 0x1d], lanes + width * u64::from(lane), &[]);
            index = Some(R11);
        }
        asm.sum(scratch, base, index.map(|index| (index, address.scale)), address.offset as u32);
    }
}

/// A reference, with what its slow path must know.
#[derive(Clone, Copy)]
struct Operand {
    reference: Reference,
    size: u32,
    changes: bool,
}

/// Puts in the low half of `reg` the clock, and so much more `time`.
fn read_clock(asm: &mut Asm, first_level: &FirstLevel, reg: Reg, time: u8) {
    let load = [0x40 | (reg as u8 >> 3) << 2, 0x8b, (reg as u8 & 7) << 3 | 5]; // mov
    asm.relative(&load, at(&first_level.clock), &[]);
    if time > 0 {
        asm.operate(ADD, reg, time.into());
    }
}

fn number(register: Register) -> Option<Reg> {
    register.is_gpr().then(|| register.number())
}
