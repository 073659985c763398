//! Writes the counted copy of a trace.

mod operand;
mod transfer;
mod verify;

use std::ptr::NonNull;

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use super::asm::{Asm, JMP, JNE, R11, RCX, Reg};
use super::instrument::models::ModelState;
use super::instrument::plan::Plan;
use super::trace::{Flow, Step};
use super::{Cost, Decoding, Entry, Gate, MAX_REFERENCES, MAX_STEPS, Point, Trace};
use crate::Count;
use crate::arch::x86::instrument::first_level::FirstLevel;
use crate::counts::table::GROUP;
use crate::model::Reference;
use crate::os::memory::List;
use crate::runtime::regions::Trust;

/// More than the copy of any trace needs.
pub const MAX_CODE: usize = MAX_STEPS * 448;
pub const MAX_EXITS: usize = MAX_STEPS + 5;

/// All that the copy of a trace depends on, besides the trace.
#[derive(Clone, Copy, Default)]
pub struct Placement {
    pub origin: u64,
    /// The index of the first free counter, and the address of counter 0.
    pub first_counter: usize,
    pub counters: u64,
    /// Where to mark the groups of counters that ran, if anyone will read them in this process.
    pub dirty: Option<u64>,
    /// The stub of the first exit; the others follow, [`Exit::STUB_SIZE`] apart.
    pub first_stub: u64,
    /// Where the first constant will be.
    pub first_constant: u64,
    /// The table's flag, which is off during a system call.
    pub is_computing: u64,
    pub spills: u64,
    pub repeat_from: u64,
    pub jump_table: u64,
    /// A byte for each system call, and a word for all, that are not 0 if the engine must see it.
    pub syscall_filter: u64,
    pub intercept_all: u64,
    /// [`Gate::Leave`] leaves the cache, as it does in the user's own process.
    pub leaves: bool,
    /// `loop` is as fast as any branch, as it is on AMD's processors.
    pub fast_loop: bool,
    /// A handler may look at the flags after a fault.
    pub exact_fault_flags: bool,
    /// With the models on; and the numbers of the first free reference and branch.
    pub first_level: Option<NonNull<FirstLevel>>,
    pub first_reference: u32,
    pub first_branch: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitKind {
    /// To the fragment for `pc`; the only kind that gets linked.
    To(Entry),
    /// Before a system call, after which the guest goes on at `pc`.
    Syscall,
    /// The fragment's source has changed.
    Stale,
    SingleStepping,
    /// The models' log is due. The fragment goes on after the jump.
    Drain,
    /// `pc` is the instruction after it.
    Gate(Gate),
}

#[derive(Clone, Copy)]
pub struct Exit {
    pub kind: ExitKind,
    pub pc: u64,
    /// The end of the jump that takes this exit.
    pub jump_end: u64,
}

impl Exit {
    pub const STUB_SIZE: u64 = 16;
}

pub struct Output {
    pub asm: Asm,
    pub entry: u64,
    /// With [`Entry::Indirect`], the end of the jump taken when another address was meant.
    pub miss_end: u64,
    pub exits: List<Exit, MAX_EXITS>,
    /// What one count of each new counter stands for.
    pub weights: List<Cost, { 2 * MAX_STEPS }>,
    /// Addresses that the code reads.
    pub constants: List<u64, MAX_STEPS>,
    /// The guest's state at the address to describe.
    pub point: Point,
    /// For the models.
    pub references: List<Reference, MAX_REFERENCES>,
    pub branches: List<u64, { MAX_STEPS + 1 }>,
    pub slow_paths: Asm,
    pub(super) plan: Plan,
}

/// Fills `out`. `describe_at` is an address in the copy to describe, or 0.
pub fn emit(
    trace: &Trace,
    placement: &Placement,
    describe_at: u64,
    decoding: &mut Decoding,
    out: &mut Output,
) {
    out.asm.origin = placement.origin;
    out.asm.code.truncate(0);
    out.exits.truncate(0);
    out.weights.truncate(0);
    out.constants.truncate(0);
    out.references.truncate(0);
    out.branches.truncate(0);
    out.slow_paths.code.truncate(0);
    out.entry = placement.origin;
    let mut emitter = Emitter {
        trace,
        placement,
        describe_at,
        decoding,
        out,
        dirty_group: None,
        model_state: ModelState::new(),
    };
    let spilled = u16::from(placement.first_level.is_some()) << R11;
    emitter.note(|point| *point = Point { spilled, ..Point::at(trace.pc) });
    emitter.fragment();
}

pub(super) struct Emitter<'a> {
    pub trace: &'a Trace,
    pub placement: &'a Placement,
    describe_at: u64,
    pub decoding: &'a mut Decoding,
    pub out: &'a mut Output,
    dirty_group: Option<usize>,
    pub model_state: ModelState,
}

/// What an increment may destroy.
#[derive(Clone, Copy)]
pub(super) enum Free {
    /// The arithmetic flags but carry.
    Flags,
    Register(Reg),
    Nothing,
}

impl Emitter<'_> {
    /// Records how the state differs from here on.
    #[inline]
    pub fn note(&mut self, change: impl FnOnce(&mut Point)) {
        if self.out.asm.here() <= self.describe_at {
            change(&mut self.out.point);
        }
    }

    /// Records that an instruction is done, and where the guest goes on.
    #[inline]
    pub fn complete(&mut self, cost: &Cost, pc: u64) {
        self.note(|point| {
            cost.add_to(&mut point.pending, 1);
            point.pc = pc;
        });
    }

    /// With the models on, R11 is spilled all the time.
    fn stays_spilled(&self, reg: Reg) -> bool {
        reg == R11 && self.placement.first_level.is_some()
    }

    pub fn spill(&mut self, reg: Reg) {
        if self.stays_spilled(reg) {
            return;
        }
        self.out.asm.store(self.placement.spills + 8 * reg as u64, reg);
        self.note(|point| point.spilled |= 1 << reg);
    }

    pub fn unspill(&mut self, reg: Reg) {
        if self.stays_spilled(reg) {
            return;
        }
        self.out.asm.load(reg, self.placement.spills + 8 * reg as u64);
        self.note(|point| point.spilled &= !(1 << reg));
    }

    /// Jumps to a new exit, and returns the address of its stub.
    #[inline(always)]
    pub fn exit(&mut self, opcode: &[u8], kind: ExitKind, pc: u64) -> u64 {
        let stub = self.placement.first_stub + self.out.exits.len() as u64 * Exit::STUB_SIZE;
        self.out.asm.pad_for_patching(opcode);
        self.out.asm.jump(opcode, stub);
        self.out.exits.push(Exit { kind, pc, jump_end: self.out.asm.here() });
        stub
    }

    /// `opcode`, with a constant as its memory operand.
    pub fn with_constant(&mut self, opcode: &[u8], constant: u64) {
        let address = self.placement.first_constant + 8 * self.out.constants.len() as u64;
        self.out.constants.push(constant);
        self.out.asm.relative(opcode, address, &[]);
    }

    fn fragment(&mut self) {
        let trace = self.trace;
        let mut edge = trace.entry;
        match edge {
            Entry::Direct => {}
            Entry::FallThrough => {
                self.note(|point| point.pending[Count::NotTaken] = 1);
                self.after_fall_through();
            }
            Entry::Indirect => self.landing(),
        }
        let mut open = true;
        for block in trace.steps.split_inclusive(|step| step.flow == Flow::Conditional) {
            let mut weight = Cost::ZERO;
            weight.0[Count::NotTaken as usize] = u8::from(edge == Entry::FallThrough);
            block.iter().for_each(|step| weight.add(&step.once()));
            open = self.block(block, &weight);
            edge = match block.last() {
                Some(last) if last.flow == Flow::Conditional && !last.followed => {
                    Entry::FallThrough
                }
                _ => Entry::Direct,
            };
        }
        if open && let Some(last) = trace.steps.last() {
            self.exit(JMP, ExitKind::To(edge), last.successor());
        }
    }

    /// Returns whether control can run off the end.
    fn block(&mut self, block: &[Step], weight: &Cost) -> bool {
        let mut uncounted = Some(weight);
        // Only fixed code has more than one block in a trace.
        if self.trace.trust != Trust::Fixed {
            self.verify(uncounted.take());
        }
        let (place, free) = self.cheapest_place(block);
        if let Some(first_level) = self.first_level() {
            return self.modelled_block(first_level, block, |this, index| {
                if index == place {
                    this.count(uncounted.take(), free);
                }
                this.modelled_step(first_level, &block[index], index, |this| {
                    this.step(&block[index], uncounted)
                })
            });
        }
        let mut open = true;
        for (index, step) in block.iter().enumerate() {
            if index == place {
                self.count(uncounted.take(), free);
            }
            open = self.step(step, uncounted);
        }
        open
    }

    /// The step before which an increment is cheapest, or one past the last if that step is to
    /// do it. Where an instruction can fault, a handler would see what was destroyed before it.
    fn cheapest_place(&self, block: &[Step]) -> (usize, Free) {
        let flags = |memory: bool| {
            let sets_flags = |step: &Step| step.has_memory == memory && overwrites_flags(step);
            Some((block.iter().position(sets_flags)?, Free::Flags))
        };
        let register = || {
            let dead = |(index, step): (_, &Step)| Some((index, overwrites(&step.instruction)?));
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

    /// Takes a new counter and returns its address.
    fn counter(&mut self, weight: &Cost) -> u64 {
        let index = self.placement.first_counter + self.out.weights.len();
        self.out.weights.push(*weight);
        // A fragment has one entry, so the first of its counters in a group marks for the others.
        if let Some(dirty) = self.placement.dirty
            && self.dirty_group.replace(index / GROUP) != Some(index / GROUP)
        {
            self.out.asm.relative(&[0xc6, 0x05], dirty + (index / GROUP) as u64, &[1]);
        }
        self.placement.counters + 8 * index as u64
    }

    /// Counts a block of this weight, unless there is none left to count.
    pub fn count(&mut self, weight: Option<&Cost>, free: Free) {
        let Some(weight) = weight else { return };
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
                self.count(Some(weight), Free::Register(R11));
                return self.unspill(R11);
            }
        }
        self.note(|point| weight.add_to(&mut point.pending, u64::MAX));
    }

    /// Returns whether control can run off the end.
    #[inline]
    fn step(&mut self, step: &Step, uncounted: Option<&Cost>) -> bool {
        let instruction = &step.instruction;
        match step.flow {
            Flow::Plain | Flow::Trap => self.copy(step),
            Flow::PopFlags => {
                self.out.asm.bytes(&[0xf6, 0x44, 0x24, 0x01, 0x01]); // test byte [rsp + 1], 1
                self.exit(JNE, ExitKind::SingleStepping, instruction.ip());
                self.copy(step);
            }
            Flow::Repeat => self.repeat(step),
            _ => return self.transfer(step, uncounted),
        }
        true
    }

    /// A `rep` instruction, with a counter of its own that grows by the change in RCX.
    fn repeat(&mut self, step: &Step) {
        let (once, each) = step.cost.split_repetition();
        let narrow = [0, 1].into_iter().any(|operand| {
            matches!(step.instruction.op_kind(operand), OpKind::MemoryESEDI | OpKind::MemorySegESI)
        });
        let counter = self.counter(&each);
        self.out.asm.store(self.placement.repeat_from, RCX);
        self.note(|point| point.repeating = Some((each, u64::MAX >> (32 * u32::from(narrow)))));
        self.out.asm.bytes(self.trace.bytes(step));
        self.complete(&once, step.instruction.next_ip());
        self.spill(RCX);
        self.spill(R11);
        let asm = &mut self.out.asm;
        asm.load(R11, self.placement.repeat_from);
        asm.bytes(&[0x48, 0xf7, 0xd1]); // not rcx
        asm.add_r11_to_rcx(1);
        if narrow {
            asm.bytes(&[0x89, 0xc9]); // mov ecx, ecx
        }
        asm.load(R11, counter);
        asm.add_r11_to_rcx(0);
        asm.store(counter, RCX);
        self.note(|point| point.repeating = None);
        self.unspill(RCX);
        self.unspill(R11);
    }
}

/// Whether the step sets all that `inc` does and reads none of it. Instructions that leave a flag
/// undefined are not trusted to, as some processors keep the old value.
pub(super) fn overwrites_flags(step: &Step) -> bool {
    use Mnemonic::*;
    matches!(
        step.instruction.mnemonic(),
        Add | Sub | Cmp | Test | And | Or | Xor | Inc | Dec | Neg | Adc | Sbb | Popcnt
    ) || matches!(step.instruction.mnemonic(), Comiss | Comisd | Ucomiss | Ucomisd)
}

/// A register that the instruction sets without reading it, and with no way to fault.
fn overwrites(instruction: &Instruction) -> Option<Reg> {
    let reads = match instruction.mnemonic() {
        Mnemonic::Lea => [instruction.memory_base(), instruction.memory_index()],
        Mnemonic::Mov | Mnemonic::Movzx | Mnemonic::Movsx | Mnemonic::Movsxd
            if instruction.op1_kind() != OpKind::Memory =>
        {
            [instruction.op1_register(), Register::None]
        }
        _ => return None,
    };
    let written = instruction.op0_register();
    let whole = written.full_register();
    let is_free = (written.is_gpr32() || written.is_gpr64())
        && !matches!(whole, Register::RSP | Register::R12)
        && !reads.iter().any(|read| read.full_register() == whole || read.is_cr() || read.is_dr());
    is_free.then(|| whole.number())
}
