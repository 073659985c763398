//! Chooses the run of the guest's instructions that becomes one fragment.
//!
//! A trace has one entry. It goes on past conditional jumps, and into the targets of direct jumps
//! and calls. Each conditional jump ends a *block*, the unit that has a counter.

use iced_x86::{
    Code, Decoder, DecoderError, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind,
    Register,
};

use super::{Cost, Costs};
use crate::Count;
use crate::x86::memory::List;
use crate::x86::regions::Trust;

pub const MAX_STEPS: usize = 96;
/// The most bytes that [`Trace::saved`] can have.
pub const MAX_SAVED: usize = MAX_STEPS * 16;
/// Later blocks are ever less likely to run, and cost time and memory to translate.
const MAX_BLOCKS: usize = 6;
/// A trace that is already this long follows no jump or call.
const FOLLOW_BELOW: usize = 24;
/// A tight loop is repeated up to this length, so that no increment waits for the one before.
const UNROLL_TO: usize = 40;
const FOLLOWED: u8 = 0x80;

/// How a fragment is reached. An address may have a fragment of each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Direct,
    /// By a conditional jump that was not taken, which the first block counts.
    FallThrough,
    /// Through the jump table, so it starts by checking that it is the one meant.
    Indirect,
}

/// An instruction by which the library talks to the engine: `mov r11, GATE`. Natively R11 gets that
/// value; an engine that obeys it gives R11 zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    /// Is this thread counted as part of a command?
    Probe,
    /// Start adding to the `Totals` at RDI, and go on at RCX.
    Enter,
    /// Stop counting.
    Leave,
}

impl Gate {
    /// Arbitrary. Change it with the protocol, so that engines of other versions ignore the gates.
    pub const fn value(self) -> u64 {
        0x9d2c_68a1_7477_6800 + self as u64
    }
}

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
    pub instruction: Instruction,
    pub cost: Cost,
    pub flow: Flow,
    pub has_memory: bool,
    /// The trace goes on at the target of this branch.
    pub followed: bool,
    /// Where the instruction's bytes are in [`Trace::saved`].
    saved_at: u16,
    /// Where its displacement is in those bytes, if it is RIP-relative.
    pub displacement_at: u8,
}

/// Why no trace starts at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The instruction goes on past the bytes given.
    Truncated,
    Unsupported,
}

pub struct Trace {
    pub pc: u64,
    pub entry: Entry,
    pub trust: Trust,
    pub steps: List<Step, MAX_STEPS>,
    /// All it takes to rebuild the steps: for each, its length and [`FOLLOWED`], then its bytes.
    pub saved: List<u8, MAX_SAVED>,
}

impl Trace {
    /// Empties the trace, for one that starts at `pc`.
    pub fn start(&mut self, pc: u64, entry: Entry, trust: Trust) {
        (self.pc, self.entry, self.trust) = (pc, entry, trust);
        self.truncate(0);
    }

    pub fn truncate(&mut self, steps: usize) {
        if let Some(first_dropped) = self.steps.get(steps) {
            self.saved.truncate(usize::from(first_dropped.saved_at) - 1);
            self.steps.truncate(steps);
        }
    }

    pub fn bytes(&self, step: &Step) -> &[u8] {
        &self.saved[step.saved_at.into()..][..step.instruction.len()]
    }

    /// Fills the trace from `code`, which is the guest's memory from `base` on.
    pub fn scan(
        &mut self,
        code: &[u8],
        base: u64,
        amd: bool,
        costs: &mut Costs,
    ) -> Result<(), Stop> {
        let mut decoder = decoder(code, amd);
        let (mut pc, mut block, mut blocks, mut loop_length) = (self.pc, Cost::ZERO, 1, None);
        while self.steps.room() > 0 && !block.is_nearly_full() {
            let mut step = match decode(&mut decoder, pc.wrapping_sub(base) as usize, pc, costs) {
                Ok(step) => step,
                Err(stop) if self.steps.is_empty() => return Err(stop),
                Err(_) => break,
            };
            let (length, target) = (self.steps.len() + 1, step.instruction.near_branch64());
            let fixed = self.trust == Trust::Fixed;
            let goes_on = match step.flow {
                Flow::Plain | Flow::Repeat | Flow::PopFlags => {
                    let is_push = step.instruction.mnemonic() == Mnemonic::Push;
                    let stores = step.cost.0[Count::Stores as usize] > 0 && !is_push;
                    !(stores && self.trust == Trust::Writable)
                }
                Flow::Jump | Flow::Call => {
                    step.followed = fixed
                        && length < FOLLOW_BELOW
                        && target.wrapping_sub(base) < code.len() as u64
                        && target != pc
                        && self.steps.iter().all(|step| step.instruction.ip() != target);
                    step.followed
                }
                Flow::Conditional => {
                    step.followed = fixed
                        && target == self.pc
                        && self.entry == Entry::Direct
                        && blocks < MAX_BLOCKS - 2
                        && length + *loop_length.get_or_insert(length) <= UNROLL_TO;
                    (block, blocks) = (Cost::ZERO, blocks + 1);
                    fixed && blocks <= MAX_BLOCKS
                }
                _ => false,
            };
            block.add(&step.cost);
            pc = self.push(step, &code[(pc - base) as usize..]);
            if !goes_on {
                break;
            }
        }
        Ok(())
    }

    /// Fills the trace as it was when it had these [`Trace::saved`] bytes.
    pub fn restore(&mut self, saved: &[u8], amd: bool, costs: &mut Costs) {
        let mut decoder = decoder(saved, amd);
        let mut pc = self.pc;
        while let Some(&header) = saved.get(self.saved.len())
            && let Ok(mut step) = decode(&mut decoder, self.saved.len() + 1, pc, costs)
        {
            step.followed = header & FOLLOWED != 0;
            pc = self.push(step, &saved[self.saved.len() + 1..]);
        }
    }

    /// Appends a step, whose bytes start `code`, and returns where the trace goes on.
    #[inline]
    fn push(&mut self, mut step: Step, code: &[u8]) -> u64 {
        let length = step.instruction.len();
        self.saved.push(length as u8 | if step.followed { FOLLOWED } else { 0 });
        step.saved_at = self.saved.len() as u16;
        self.saved.extend(&code[..length]);
        self.steps.push(step);
        step.successor()
    }
}

impl Step {
    /// The address of the next instruction in the trace.
    pub fn successor(&self) -> u64 {
        match self.followed {
            true => self.instruction.near_branch64(),
            false => self.instruction.next_ip(),
        }
    }
}

fn decoder(code: &[u8], amd: bool) -> Decoder<'_> {
    // The vendors differ over branches with an operand-size prefix.
    Decoder::new(64, code, if amd { DecoderOptions::AMD } else { DecoderOptions::NONE })
}

#[inline]
fn decode(
    decoder: &mut Decoder,
    position: usize,
    pc: u64,
    costs: &mut Costs,
) -> Result<Step, Stop> {
    // A position past the end would make the decoder allocate its error.
    if position >= decoder.max_position() || decoder.set_position(position).is_err() {
        return Err(Stop::Truncated);
    }
    decoder.set_ip(pc);
    let instruction = decoder.decode();
    match decoder.last_error() {
        DecoderError::None => {}
        DecoderError::NoMoreBytes => return Err(Stop::Truncated),
        _ => return Err(Stop::Unsupported),
    }
    let flow = flow(&instruction).ok_or(Stop::Unsupported)?;
    let has_memory = (0..4).any(|operand| instruction.op_kind(operand) == OpKind::Memory);
    let displacement_at = match instruction.memory_base() {
        Register::RIP => decoder.get_constant_offsets(&instruction).displacement_offset() as u8,
        Register::EIP => return Err(Stop::Unsupported),
        _ => 0,
    };
    let cost = match flow {
        Flow::Gate(_) => Cost::ZERO,
        _ => costs.of(&instruction, has_memory),
    };
    Ok(Step { instruction, cost, flow, has_memory, followed: false, saved_at: 0, displacement_at })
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
        Code::Mov_r64_imm64 if instruction.op0_register() == Register::R11 => {
            [Gate::Probe, Gate::Enter, Gate::Leave]
                .into_iter()
                .find(|gate| gate.value() == instruction.immediate64())
                .map_or(Flow::Plain, Flow::Gate)
        }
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
