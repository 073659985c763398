//! Chooses the run of the guest's instructions that becomes one fragment.
//!
//! A trace has one entry, and is mostly one *block*, the unit that has a counter: it goes on into
//! the targets of direct jumps and calls, up to a conditional jump. Only a tight loop has several.
//!
//! Invariants: only [`Trust::Fixed`] code is followed or unrolled, and the saved bytes alone give
//! the same steps again ([`Trace::restore`]).

use iced_x86::{
    Code, Decoder, DecoderError, DecoderOptions, FlowControl, Instruction, InstructionInfo,
    Mnemonic, OpKind, Register,
};

use super::cost::Costs;
use super::cpu;
use crate::arch::{Cost, Entry, Gate, Stop, Trust};
use crate::fixed::List;
use crate::work::Count;

/// The most bytes in an instruction.
pub const MAX_INSTRUCTION: u64 = 15;
/// The most instructions in a trace.
pub const MAX_STEPS: usize = 96;
/// The most bytes that [`Trace::saved`] can have.
pub const MAX_SAVED: usize = MAX_STEPS * 16 + 16;
/// A trace that is already this long follows no jump or call.
const FOLLOW_BELOW: usize = 24;
/// A tight loop is repeated up to this length, and this often, so that an increment need not wait
/// for the one before.
const UNROLL_TO: usize = 40;
const UNROLL_TIMES: usize = 4;
/// A trace follows no jump or call that leads further than this from its start, so that its extent
/// fits in 16 bits.
const FOLLOW_WITHIN: u64 = 30_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Plain,
    /// A string instruction with a `rep` prefix.
    Repeat,
    /// `popf`, which may turn single-stepping on.
    PopFlags,
    /// Raises a signal; what follows may not be code.
    Trap,
    Conditional,
    /// `loop` and `jrcxz`, which have only a short form.
    ShortConditional,
    Jump,
    Call,
    IndirectJump,
    IndirectCall,
    Return,
    Syscall,
    Gate(Gate),
}

#[derive(Clone, Copy)]
pub struct Step {
    pub(super) instruction: Instruction,
    pub cost: Cost,
    pub flow: Flow,
    pub has_memory: bool,
    /// The trace goes on at the target of this branch.
    pub followed: bool,
    /// Where the instruction's bytes are in [`Trace::saved`].
    saved_at: u16,
    /// Where its displacement is in those bytes, if it is RIP-relative.
    pub(super) displacement_at: u8,
}

pub struct Trace {
    pub pc: u64,
    pub entry: Entry,
    pub trust: Trust,
    pub steps: List<Step, MAX_STEPS>,
    /// All it takes to rebuild the steps: their bytes.
    pub saved: List<u8, MAX_SAVED>,
}

impl Trace {
    pub const fn new() -> Self {
        Self {
            pc: 0,
            entry: Entry::Direct,
            trust: Trust::Fixed,
            steps: List::new(),
            saved: List::new(),
        }
    }

    /// Empties the trace, for one that starts at `pc`.
    pub fn start(&mut self, pc: u64, entry: Entry, trust: Trust) {
        (self.pc, self.entry, self.trust) = (pc, entry, trust);
        self.truncate(0);
    }

    pub fn truncate(&mut self, steps: usize) {
        if let Some(first_dropped) = self.steps.get(steps) {
            self.saved.truncate(first_dropped.saved_at.into());
            self.steps.truncate(steps);
        }
        // So that the bytes alone tell which branches were followed.
        self.steps.last_mut().into_iter().for_each(|last| last.followed = false);
    }

    /// The guest's code that it copies lies within these distances of `pc`.
    pub fn extent(&self) -> (i16, i16) {
        let distance = |pc: u64| pc.wrapping_sub(self.pc) as i16;
        self.steps.iter().fold((0, 0), |(low, high), Step { instruction, .. }| {
            (distance(instruction.ip()).min(low), distance(instruction.next_ip()).max(high))
        })
    }

    pub fn bytes(&self, step: &Step) -> &[u8] {
        &self.saved[step.saved_at.into()..][..step.instruction.len()]
    }

    /// Appends a step's own bytes to `code`.
    #[inline]
    pub fn copy<const N: usize>(&self, step: &Step, code: &mut List<u8, N>) {
        code.extend_short(&self.saved[step.saved_at.into()..], step.instruction.len());
    }

    /// Fills the trace from `code`, which is the guest's memory from `base` on. With `may_loop`, it
    /// looks past conditional jumps for one that leads back; that takes an [`Entry::Direct`].
    pub fn scan(
        &mut self,
        code: &[u8],
        base: u64,
        may_loop: bool,
        decoding: &mut Decoding,
    ) -> Result<(), Stop> {
        let mut decoder = decoding.decoder(code);
        let fixed = self.trust == Trust::Fixed;
        let (mut pc, mut block) = (self.pc, Cost::ZERO);
        let (mut first_block, mut loop_length, mut calls) = (None, None, false);
        while self.steps.room() > 0 && !block.is_nearly_full() {
            let (position, length) = (pc.wrapping_sub(base) as usize, self.steps.len() + 1);
            let step = self.steps.spare(Step::blank);
            match step.decode(&mut decoder, position, pc, &mut decoding.costs) {
                Ok(()) => block.add(&step.cost),
                Err(stop) if length == 1 => return Err(stop),
                Err(_) => break,
            }
            let target = step.instruction.near_branch64();
            let goes_on = match step.flow {
                Flow::Plain | Flow::Repeat | Flow::PopFlags => {
                    self.trust != Trust::Writable
                        || step.cost.0[Count::Stores as usize] == 0
                        || step.instruction.mnemonic() == Mnemonic::Push
                }
                Flow::Jump | Flow::Call => {
                    step.followed = fixed
                        && length < FOLLOW_BELOW
                        && target.wrapping_sub(base) < code.len() as u64
                        && target.abs_diff(self.pc) < FOLLOW_WITHIN
                        && target != self.pc
                        && target != pc;
                    calls |= step.flow == Flow::Call;
                    step.followed
                }
                Flow::Conditional if fixed && target == self.pc && self.entry == Entry::Direct => {
                    let each = *loop_length.get_or_insert(length);
                    step.followed = !calls && length + each <= UNROLL_TO.min(UNROLL_TIMES * each);
                    block = Cost::ZERO;
                    step.followed
                }
                Flow::Conditional => {
                    first_block.get_or_insert(length);
                    block = Cost::ZERO;
                    fixed && may_loop && (loop_length.is_some() || length < UNROLL_TO / 2)
                }
                _ => false,
            };
            pc = self.keep_spare(&code[position..]);
            if !goes_on {
                break;
            }
        }
        self.truncate(first_block.filter(|_| loop_length.is_none()).unwrap_or(MAX_STEPS));
        Ok(())
    }

    /// Fills the trace as it was when it had these [`Trace::saved`] bytes.
    pub fn restore(&mut self, saved: &[u8], decoding: &mut Decoding) {
        let mut decoder = decoding.decoder(saved);
        let mut pc = self.pc;
        while self.saved.len() < saved.len() {
            let (step, position) = (self.steps.spare(Step::blank), self.saved.len());
            if step.decode(&mut decoder, position, pc, &mut decoding.costs).is_err() {
                break;
            }
            let loops = step.instruction.near_branch64() == self.pc;
            step.followed = position + step.instruction.len() < saved.len()
                && (matches!(step.flow, Flow::Jump | Flow::Call)
                    || step.flow == Flow::Conditional && loops);
            pc = self.keep_spare(&saved[position..]);
        }
    }

    /// Appends the step just decoded, whose bytes start `code`, and returns where the trace goes
    /// on.
    #[inline(always)]
    fn keep_spare(&mut self, code: &[u8]) -> u64 {
        // SAFETY: the step was written by `spare`.
        let step = unsafe { self.steps.keep_spare() };
        let length = step.instruction.len();
        step.saved_at = self.saved.len() as u16;
        self.saved.extend_short(code, length);
        step.successor()
    }
}

/// The decoder's settings, and the costs that it has worked out.
pub struct Decoding {
    /// The vendors differ over branches with an operand-size prefix.
    pub(super) amd: bool,
    costs: Costs,
}

impl Decoding {
    /// For this processor. It allocates now all that decoding will ever need.
    pub fn new() -> Self {
        Self::for_vendor(cpu::is_amd())
    }

    pub(super) fn for_vendor(amd: bool) -> Self {
        Self { amd, costs: Costs::new() }
    }

    pub(super) fn info(&mut self, instruction: &Instruction) -> &InstructionInfo {
        self.costs.factory.info(instruction)
    }

    fn decoder<'a>(&self, code: &'a [u8]) -> Decoder<'a> {
        Decoder::new(64, code, if self.amd { DecoderOptions::AMD } else { DecoderOptions::NONE })
    }
}

impl Step {
    /// The instruction's address in the guest.
    #[inline]
    pub fn pc(&self) -> u64 {
        self.instruction.ip()
    }

    /// What it adds to its block; a `rep` instruction's repetitions are counted apart.
    #[inline]
    pub fn once(&self) -> Cost {
        if self.flow == Flow::Repeat { self.cost.split_repetition().0 } else { self.cost }
    }

    /// The address of the next instruction in the trace.
    pub fn successor(&self) -> u64 {
        match self.followed {
            true => self.instruction.near_branch64(),
            false => self.instruction.next_ip(),
        }
    }

    fn blank() -> Self {
        let (instruction, cost, flow) = (Instruction::default(), Cost::ZERO, Flow::Plain);
        let (has_memory, followed) = (false, false);
        Self { instruction, cost, flow, has_memory, followed, saved_at: 0, displacement_at: 0 }
    }

    /// In place, as copying a step just after its fields were written stalls the processor.
    #[inline(always)]
    fn decode(
        &mut self,
        decoder: &mut Decoder,
        position: usize,
        pc: u64,
        costs: &mut Costs,
    ) -> Result<(), Stop> {
        // A position past the end would make the decoder allocate its error.
        if position >= decoder.max_position() || decoder.set_position(position).is_err() {
            return Err(Stop::Truncated);
        }
        decoder.set_ip(pc);
        decoder.decode_out(&mut self.instruction);
        match decoder.last_error() {
            DecoderError::None => {}
            DecoderError::NoMoreBytes => return Err(Stop::Truncated),
            _ => return Err(Stop::Unsupported),
        }
        let instruction = &self.instruction;
        self.flow = flow(instruction).ok_or(Stop::Unsupported)?;
        self.has_memory = (0..4)
            .fold(false, |any, operand| any | (instruction.op_kind(operand) == OpKind::Memory));
        match instruction.memory_base() {
            Register::RIP => {
                self.displacement_at =
                    decoder.get_constant_offsets(instruction).displacement_offset() as u8;
            }
            Register::EIP => return Err(Stop::Unsupported),
            _ => {}
        }
        if !matches!(self.flow, Flow::Gate(_)) {
            self.cost = costs.of(instruction, self.has_memory);
        }
        Ok(())
    }
}

#[inline]
fn flow(instruction: &Instruction) -> Option<Flow> {
    let near = instruction.op0_kind() == OpKind::NearBranch64;
    Some(match instruction.code() {
        Code::Jmp_rel8_64 | Code::Jmp_rel32_64 => Flow::Jump,
        Code::Call_rel32_64 => Flow::Call,
        Code::Jmp_rm64 => Flow::IndirectJump,
        Code::Call_rm64 => Flow::IndirectCall,
        Code::Retnq | Code::Retnq_imm16 => Flow::Return,
        Code::Syscall => Flow::Syscall,
        Code::Popfq | Code::Popfw => Flow::PopFlags,
        Code::Int3 | Code::Int1 | Code::Hlt => Flow::Trap,
        Code::Int_imm8 if instruction.immediate8() != 0x80 => Flow::Trap,
        Code::Mov_r64_imm64 if instruction.op0_register() == Register::R11 => Gate::ALL
            .into_iter()
            .find(|gate| gate.number() == instruction.immediate64())
            .map_or(Flow::Plain, Flow::Gate),
        code => match instruction.flow_control() {
            FlowControl::Next
                if code.is_string_instruction()
                    && (instruction.has_rep_prefix() || instruction.has_repne_prefix()) =>
            {
                Flow::Repeat
            }
            FlowControl::Next => Flow::Plain,
            FlowControl::Exception => Flow::Trap,
            FlowControl::ConditionalBranch if near && code.is_jcc_short_or_near() => {
                Flow::Conditional
            }
            FlowControl::ConditionalBranch if near => Flow::ShortConditional,
            _ => return None,
        },
    })
}
