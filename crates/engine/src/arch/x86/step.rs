//! What the engine must know of one instruction, as iced-x86 tells it.

use iced_x86::{Code, Decoder, DecoderError, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::cost::{Costs, is_tile_product};
use crate::arch::{Cost, Gate, Stop};
use crate::work::Count;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Plain,
    /// A string instruction with a `rep` prefix.
    Repeat,
    /// A floating-point product of AMX tiles.
    TileProduct,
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

impl Flow {
    /// Whether the instruction ends with the distance to its target.
    #[inline]
    pub(super) fn is_direct(self) -> bool {
        matches!(self, Flow::Conditional | Flow::ShortConditional | Flow::Jump | Flow::Call)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub(super) pc: u64,
    /// Where a direct branch leads, or where a RIP-relative operand is.
    pub(super) target: u64,
    pub cost: Cost,
    pub flow: Flow,
    pub(super) length: u8,
    /// Where its displacement is in its bytes, if it is RIP-relative.
    pub(super) displacement_at: u8,
    pub has_memory: bool,
    /// It sets all the flags that `inc` does, and reads none of them.
    pub(super) overwrites_flags: bool,
    pub(super) is_push: bool,
    /// It reads or writes the GS segment, or memory through it.
    pub(super) uses_gs: bool,
    /// The trace goes on at the target of this branch.
    pub followed: bool,
    /// Where its bytes are in [`Trace::saved`](super::trace::Trace::saved).
    pub(super) saved_at: u16,
}

impl Step {
    /// The instruction's address in the guest.
    #[inline]
    pub fn pc(&self) -> u64 {
        self.pc
    }

    /// The address just after it.
    #[inline]
    pub fn end(&self) -> u64 {
        self.pc.wrapping_add(self.length.into())
    }

    /// The address of the next instruction in the trace.
    #[inline]
    pub fn successor(&self) -> u64 {
        if self.followed { self.target } else { self.end() }
    }

    /// Where a direct branch may go on.
    #[inline]
    pub fn ways_on(&self) -> [u64; 2] {
        [self.target, self.end()]
    }

    /// Whether a part of its cost is known only as it runs, and so has a counter of its own.
    #[inline]
    pub fn has_counter(&self) -> bool {
        matches!(self.flow, Flow::Repeat | Flow::TileProduct)
    }

    /// What it adds to its block.
    #[inline]
    pub fn once(&self) -> Cost {
        if self.has_counter() { self.split().0 } else { self.cost }
    }

    /// What one count of its own counter stands for: a repetition, or an operation on tiles.
    pub(super) fn each(&self) -> Cost {
        self.split().1
    }

    fn split(&self) -> (Cost, Cost) {
        self.cost.split(match self.flow {
            Flow::Repeat => &[Count::Loads, Count::Stores, Count::BytesLoaded, Count::BytesStored],
            _ => &[Count::VectorFlops, Count::SingleFlops],
        })
    }

    /// The first instruction of `decoder`.
    pub(super) fn decode(mut decoder: Decoder, costs: &mut Costs) -> Result<Self, Stop> {
        let instruction = &decoder.decode();
        match decoder.last_error() {
            DecoderError::None => {}
            DecoderError::NoMoreBytes => return Err(Stop::Truncated),
            _ => return Err(Stop::Unsupported),
        }
        let flow = flow(instruction).ok_or(Stop::Unsupported)?;
        let has_memory = (0..4).any(|operand| instruction.op_kind(operand) == OpKind::Memory);
        let (target, displacement_at) = match instruction.memory_base() {
            Register::RIP => (
                instruction.memory_displacement64(),
                decoder.get_constant_offsets(instruction).displacement_offset() as u8,
            ),
            Register::EIP => return Err(Stop::Unsupported),
            _ => (instruction.near_branch_target(), 0),
        };
        Ok(Self {
            pc: instruction.ip(),
            target,
            cost: match flow {
                Flow::Gate(_) => Cost::ZERO,
                _ => costs.of(instruction, has_memory),
            },
            flow,
            length: instruction.len() as u8,
            displacement_at,
            has_memory,
            overwrites_flags: overwrites_flags(instruction),
            is_push: instruction.mnemonic() == Mnemonic::Push,
            uses_gs: uses_gs(instruction),
            followed: false,
            saved_at: 0,
        })
    }
}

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
            FlowControl::Next if is_tile_product(instruction) => Flow::TileProduct,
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

/// Instructions that leave a flag undefined are not trusted to, as some processors keep the old
/// value.
fn overwrites_flags(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(
        instruction.mnemonic(),
        Add | Sub | Cmp | Test | And | Or | Xor | Inc | Dec | Neg | Adc | Sbb | Popcnt
    ) || matches!(instruction.mnemonic(), Comiss | Comisd | Ucomiss | Ucomisd)
}

fn uses_gs(instruction: &Instruction) -> bool {
    [instruction.segment_prefix(), instruction.op0_register()].contains(&Register::GS)
        || matches!(instruction.mnemonic(), Mnemonic::Rdgsbase | Mnemonic::Wrgsbase | Mnemonic::Lgs)
}
