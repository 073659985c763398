//! What an instruction waits for and what it produces, for the estimate of cycles.

use iced_x86::{InstructionInfo, Mnemonic, OpAccess, OpKind, Register};

use super::step::{Flow, Step};
use crate::arch::log::{Branch, Instruction, NOWHERE, Place};
use crate::fixed::Text;
use crate::work::Count;

/// The parameters of the modelled core.
pub const CORE: &str = include_str!("generic-core.txt");

/// No opcode is as large.
pub const OPCODES: usize = 4096;
/// Stand for any instruction with that prefix.
const LOCKED: u16 = OPCODES as u16 - 1;
const REPEATED: u16 = OPCODES as u16 - 2;

/// The general registers come first among the places.
const VECTORS: Place = 16;
const MASKS: Place = 48;
/// The whole stack of the x87 is one place.
const X87: Place = 56;
/// Where each general register was last pushed.
const SAVED: Place = 64;

/// The name of an opcode in [`CORE`]. The forms for AVX go by that of SSE's.
pub fn mnemonic(opcode: u16) -> Text<32> {
    let written = match opcode {
        LOCKED => Text::format(format_args!("lock")),
        REPEATED => Text::format(format_args!("rep")),
        _ => Text::<32>::format(format_args!(
            "{:?}",
            Mnemonic::values().nth(opcode.into()).unwrap_or_default()
        )),
    };
    let (written, mut name) = (written.bytes(), Text::new());
    let letters = written.strip_prefix(b"V").unwrap_or(written);
    letters.iter().for_each(|letter| name.push(&[letter.to_ascii_lowercase()]));
    name
}

/// The stack pointer has none, as a core works out its value ahead of time.
fn place(register: Register) -> Place {
    let whole = register.full_register();
    match whole.number() as Place {
        _ if whole == Register::RSP => NOWHERE,
        number if whole.is_gpr() => number,
        number if whole.is_vector_register() => VECTORS + number,
        number if whole.is_k() => MASKS + number,
        _ if whole.is_st() => X87,
        _ => NOWHERE,
    }
}

fn bit(place: Place) -> u128 {
    u128::from(place != NOWHERE) << place
}

pub fn describe(
    step: &Step,
    decoded: &iced_x86::Instruction,
    info: &InstructionInfo,
) -> Instruction {
    let (mut sources, mut results) = (0, 0);
    for used in info.used_registers() {
        let bit = bit(place(used.register()));
        if used.access() != OpAccess::Write {
            sources |= bit;
        }
        if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
            results |= bit;
        }
    }
    let mut address = [NOWHERE; 2];
    if let Some(memory) = info.used_memory().first() {
        address = [memory.base(), memory.index()].map(place);
        let is_read = |&operand: &u32| {
            decoded.op_kind(operand) == OpKind::Register
                && info.op_access(operand) != OpAccess::Write
        };
        let named =
            (0..decoded.op_count()).filter(is_read).map(|at| place(decoded.op_register(at)));
        let data = named.fold(0, |all, place| all | bit(place));
        sources &= data | !(bit(address[0]) | bit(address[1]));
    }
    let register = place(decoded.op0_register());
    match decoded.mnemonic() {
        Mnemonic::Push if register < VECTORS => results = bit(SAVED + register),
        Mnemonic::Pop if register < VECTORS => sources = bit(SAVED + register),
        // It names every vector register, and changes no value that a program goes on with.
        Mnemonic::Vzeroupper => (sources, results) = (0, 0),
        _ => {}
    }
    let is_locked =
        decoded.has_lock_prefix() || decoded.mnemonic() == Mnemonic::Xchg && step.has_memory;
    Instruction {
        pc: step.pc,
        opcode: match step.flow {
            Flow::Repeat => REPEATED,
            _ if is_locked => LOCKED,
            _ => decoded.mnemonic() as u16,
        },
        branch: match step.flow {
            Flow::Conditional | Flow::ShortConditional => Branch::Conditional,
            Flow::Jump | Flow::Call => Branch::Direct,
            Flow::IndirectJump | Flow::IndirectCall => Branch::Indirect,
            Flow::Return => Branch::Return,
            _ => Branch::None,
        },
        sources,
        results,
        address,
        loads: step.cost.0[Count::Loads as usize],
        stores: step.cost.0[Count::Stores as usize],
        has_load: step.cost.0[Count::Loads as usize] > 0
            && step.flow != Flow::Repeat
            && !matches!(decoded.mnemonic(), Mnemonic::Pop | Mnemonic::Ret),
        reads_flags: decoded.rflags_read() != 0,
        sets_flags: decoded.rflags_modified() != 0,
        is_vector: (sources | results) & (bit(SAVED) - bit(VECTORS)) != 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn opcodes_have_the_names_of_the_table() {
        assert!(Mnemonic::values().len() < usize::from(REPEATED));
        for (opcode, name) in [(Mnemonic::Vaddsd, "addsd"), (Mnemonic::Idiv, "idiv")] {
            assert_eq!(mnemonic(opcode as u16).bytes(), name.as_bytes());
        }
    }
}
