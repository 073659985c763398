//! Chooses which accesses of a block the models check, and where.
//!
//! One that is sure to repeat the line of the one before changes nothing, and is left out. A check
//! destroys the flags, so it moves up to where they are dead, if its address is known there.

use iced_x86::{
    CodeSize, Instruction, InstructionInfo, Mnemonic, OpAccess, OpKind, Register, RflagsBits,
    UsedMemory,
};

use super::Modelling;
use crate::arch::log::{Access, Instruction as Described, Reference, Repetition};
use crate::arch::x86::asm::RSP;
use crate::arch::x86::dataflow;
use crate::arch::x86::decoding::Decoding;
use crate::arch::x86::step::{Flow, Step};
use crate::arch::x86::trace::{MAX_STEPS, Trace};
use crate::fixed::List;
use crate::work::Count;

/// With the models on, a trace ends before it has more loads and stores.
const MAX_ACCESSES: usize = 128;
/// Each step may also fetch two lines.
pub const MAX_REFERENCES: usize = MAX_ACCESSES + 2 * MAX_STEPS;
/// Stands for the base of FS and GS, which not every system lets a program read.
const SEGMENT_BASE: u64 = 0x7ff0_0000;
const ARITHMETIC_FLAGS: u32 = RflagsBits::OF
    | RflagsBits::SF
    | RflagsBits::ZF
    | RflagsBits::AF
    | RflagsBits::CF
    | RflagsBits::PF;

/// `base + index * scale + offset`, in which either register may be none.
#[derive(Clone, Copy, PartialEq)]
pub struct Address {
    pub base: Register,
    pub index: Register,
    pub scale: u8,
    pub offset: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Operand {
        size: u32,
    },
    /// The index is this lane of a vector register.
    Lane {
        size: u32,
        lane: u8,
        wide: bool,
    },
    /// All that a `rep` instruction has just moved the base over.
    Range,
}

#[derive(Clone, Copy)]
pub struct Check {
    /// It is made just before this step.
    pub at: usize,
    /// The first step before which the address is known.
    earliest: usize,
    pub address: Address,
    pub shape: Shape,
    pub reference: Reference,
    pub changes: bool,
}

/// Consecutive accesses through the same unchanged registers, all within a line's length.
#[derive(Clone, Copy)]
struct Run {
    low: i64,
    high: i64,
    /// The end that the last check has moved, if that check can give way to one further out.
    open_end: Option<i64>,
    /// All its lines have been changed.
    changes: bool,
}

/// What is known just before a step.
#[derive(Clone, Copy)]
pub struct Before {
    pub flags_are_live: bool,
    /// A bit for each general register that the step uses, and for each that it may write.
    pub used: u16,
    pub written: u16,
    /// The arithmetic flags that the step reads, and that it is sure to set.
    flags_read: u32,
    flags_set: u32,
    /// How far the stack pointer has moved in the block.
    stack: i64,
}

/// After the last step.
const END: Before = Before {
    flags_are_live: true,
    used: 0,
    written: 0,
    flags_read: ARITHMETIC_FLAGS,
    flags_set: 0,
    stack: 0,
};

/// Zeroed memory is valid.
pub struct Plan {
    pub checks: List<Check, MAX_ACCESSES>,
    /// For each step, and for the end.
    pub before: List<Before, { MAX_STEPS + 1 }>,
    /// Where to do what needs no address. No check comes before it.
    pub anchor: usize,
}

impl Trace {
    /// Cuts it short before it has more loads and stores than the models can check in one fragment.
    /// For the core each jump and call ends a block, so that its time does not depend on which are followed.
    pub fn fit_models(&mut self, has_core: bool) {
        let jumps = |step: &Step| has_core && matches!(step.flow, Flow::Jump | Flow::Call);
        self.truncate(self.steps.iter().position(jumps).map_or(MAX_STEPS, |last| last + 1));
        let mut total = 0;
        let is_over = |step: &Step| {
            total += accesses(step);
            total > MAX_ACCESSES
        };
        self.truncate(self.steps.iter().position(is_over).unwrap_or(MAX_STEPS));
    }
}

fn accesses(step: &Step) -> usize {
    [Count::Loads, Count::Stores]
        .iter()
        .map(|&count| usize::from(step.cost.0[count as usize]))
        .sum()
}

impl Plan {
    pub fn block(
        &mut self,
        trace: &Trace,
        block: &[Step],
        models: &Modelling,
        decoding: &mut Decoding,
        described: &mut List<Described, MAX_STEPS>,
    ) {
        self.checks.truncate(0);
        self.before.truncate(0);
        let (mut run, mut stack) = (None, 0);
        // For each register, the step from which it has had its value.
        let mut since = [0; 16];
        for (index, step) in block.iter().enumerate() {
            let instruction = &trace.instruction(step, decoding);
            let info = decoding.info(instruction);
            let (used, written) = registers(info);
            if models.has_core {
                described.push(dataflow::describe(step, instruction, info));
            }
            let flags_read = instruction.rflags_read() & ARITHMETIC_FLAGS;
            let flags_set = if step.overwrites_flags { instruction.rflags_modified() } else { 0 };
            self.before.push(Before { used, written, flags_read, flags_set, stack, ..END });
            // A hint, such as a prefetch, has an operand and no access.
            for memory in info.used_memory().iter().take(accesses(step)) {
                let Some(mut check) = check(index, step, instruction, memory) else { continue };
                let registers =
                    [check.address.base, check.address.index].into_iter().filter(|r| r.is_gpr());
                check.earliest =
                    registers.map(|register| since[register.number()]).max().unwrap_or(0);
                match (step.flow, instruction.vsib()) {
                    // With 32-bit addresses, the registers do not tell how far it went.
                    (Flow::Repeat, _) if memory.address_size() != CodeSize::Code64 => {}
                    (Flow::Repeat, _) => self.checks.push(Check {
                        at: index + 1,
                        earliest: index + 1,
                        shape: Shape::Range,
                        ..check
                    }),
                    (_, Some(wide)) => (0..accesses(step) as u8).for_each(|lane| {
                        let shape = Shape::Lane {
                            size: instruction.memory_size().size() as u32,
                            lane,
                            wide,
                        };
                        self.checks.push(Check { earliest: index, shape, ..check });
                    }),
                    _ => run = self.operand(check, run, models),
                }
            }
            let moved = stack_movement(instruction);
            stack += moved;
            let changed =
                (0..16).filter(|&reg| written >> reg & 1 != 0 && (reg != RSP || moved == 0));
            changed.for_each(|reg| since[reg] = index + 1);
        }
        self.before.push(Before { stack, ..END });
        self.find_dead_flags();
        self.move_checks_up();
    }

    /// Where a check's operand is, if its base is taken as it was at the start of the block.
    fn position(&self, check: &Check) -> i64 {
        let stack =
            if check.address.base == Register::RSP { self.before[check.at].stack } else { 0 };
        (check.address.offset as i64).wrapping_add(stack)
    }

    fn operand(&mut self, check: Check, run: Option<Run>, models: &Modelling) -> Option<Run> {
        let (line, changes) = (models.first_level.sides[0].line, check.changes);
        let Shape::Operand { size } = check.shape else { return None };
        let first = self.position(&check);
        let last = first.wrapping_add(i64::from(size) - 1);
        let previous = self.checks.last().copied().filter(|previous| {
            matches!(previous.shape, Shape::Operand { .. })
                && previous.earliest == check.earliest
                && Address { offset: check.address.offset, ..previous.address } == check.address
        });
        if let Some((previous, last)) = previous.zip(self.checks.len().checked_sub(1))
            && (self.position(&previous), previous.shape) == (first, check.shape)
            && check.reference.access == Access::Store
        {
            let update = &mut self.checks[last];
            (update.changes, update.reference.stored_by) = (true, check.reference.stored_by);
            return run.map(|run| Run { open_end: None, ..run });
        }
        // The core must know when each load has its data.
        let is_optional = |check: &Check| !models.has_core || check.reference.loaded_by.is_none();
        let joined = run.zip(previous).filter(|(run, _)| {
            run.high.max(last).abs_diff(run.low.min(first)) < line
                && is_optional(&check)
                && (run.changes || !changes)
        });
        let Some((run, previous)) = joined else {
            self.checks.push(check);
            return Some(Run { low: first, high: last, open_end: None, changes });
        };
        let (passed, end) = match (first < run.low, last > run.high) {
            (false, false) => return Some(run),
            (true, false) => (Some(run.low), Some(first)),
            (false, true) => (Some(run.high), Some(last)),
            (true, true) => (None, None),
        };
        // Whichever line the last check was for, the run's first or this one is for too.
        if passed.is_some()
            && passed == run.open_end
            && (previous.reference.access, previous.changes) == (check.reference.access, changes)
        {
            self.checks.truncate(self.checks.len() - 1);
        }
        self.checks.push(check);
        Some(Run {
            low: run.low.min(first),
            high: run.high.max(last),
            open_end: end.filter(|_| size <= 8),
            changes,
        })
    }

    fn find_dead_flags(&mut self) {
        let mut live = 0;
        for before in self.before.iter_mut().rev() {
            live = live & !before.flags_set | before.flags_read;
            before.flags_are_live = live != 0;
        }
    }

    /// Moves each check up to where the flags are dead or already saved, if it can. They keep their
    /// order.
    fn move_checks_up(&mut self) {
        let mut floor = None;
        for index in 0..self.checks.len() {
            let check = self.checks[index];
            let mut window = check.earliest.max(floor.unwrap_or(0))..=check.at;
            let shared = floor.filter(|floor| window.contains(floor));
            let at =
                window.find(|&at| !self.before[at].flags_are_live).or(shared).unwrap_or(check.at);
            let moved = self.position(&check).wrapping_sub(self.position(&Check { at, ..check }));
            self.checks[index].address.offset = check.address.offset.wrapping_add(moved as u64);
            (self.checks[index].at, floor) = (at, Some(at));
        }
        let dead = self.before.iter().position(|before| !before.flags_are_live);
        let first = self.checks.first().map(|check| check.at);
        let last = self.before.len().saturating_sub(2);
        self.anchor = dead.into_iter().chain(first).min().unwrap_or(0).min(last);
    }
}

/// A bit for each general register that is used, and for each that may be written.
fn registers(info: &InstructionInfo) -> (u16, u16) {
    let general = info.used_registers().iter().filter(|used| used.register().is_gpr());
    general.fold((0, 0), |(all, written), used| {
        let bit = 1 << used.register().full_register().number();
        let only_reads = matches!(used.access(), OpAccess::Read | OpAccess::CondRead);
        (all | bit, if only_reads { written } else { written | bit })
    })
}

/// What the instruction adds to the stack pointer, or 0 if that is not all it does to it.
fn stack_movement(instruction: &Instruction) -> i64 {
    let is_constant =
        matches!(instruction.op1_kind(), OpKind::Immediate8to64 | OpKind::Immediate32to64);
    match (instruction.op0_register().full_register() == Register::RSP, instruction.mnemonic()) {
        (true, Mnemonic::Add) if is_constant => instruction.immediate(1) as i64,
        (true, Mnemonic::Sub) if is_constant => -(instruction.immediate(1) as i64),
        (true, _) => 0,
        (false, _) => instruction.stack_pointer_increment().into(),
    }
}

fn check(at: usize, step: &Step, instruction: &Instruction, memory: &UsedMemory) -> Option<Check> {
    /// The start of the area, which is all that is sure to be used.
    const SAVED_STATE: u32 = 512;
    let (loads, changes) = match memory.access() {
        OpAccess::Read | OpAccess::CondRead => (true, false),
        OpAccess::Write | OpAccess::CondWrite => (false, true),
        OpAccess::ReadWrite | OpAccess::ReadCondWrite => (true, true),
        _ => return None,
    };
    let size = match memory.memory_size().size() {
        0 if instruction.is_save_restore_instruction() => SAVED_STATE,
        size => size.max(1) as u32,
    };
    let has_base = matches!(memory.segment(), Register::FS | Register::GS);
    let whole =
        |register: Register| if register.is_gpr() { register.full_register() } else { register };
    let address = Address {
        base: whole(memory.base()),
        index: whole(memory.index()),
        scale: memory.scale() as u8,
        offset: memory.displacement().wrapping_add(if has_base { SEGMENT_BASE } else { 0 }),
    };
    let repetition = (step.flow == Flow::Repeat).then(|| match instruction.rflags_modified() {
        0 => Repetition::Moves,
        _ => Repetition::Compares { element: instruction.memory_size().size() as u8 },
    });
    let is_top = instruction.is_stack_instruction() && memory.base() == Register::RSP;
    let by = |does: bool| (does && !is_top && repetition.is_none()).then_some(at as u8);
    let reference = Reference {
        pc: instruction.ip(),
        access: if loads { Access::Load } else { Access::Store },
        loaded_by: by(loads),
        stored_by: by(changes),
        repetition,
    };
    Some(Check { at, earliest: 0, address, shape: Shape::Operand { size }, reference, changes })
}
