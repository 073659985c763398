//! Copies instructions whose memory operand depends on where they are.

use iced_x86::{Code, Decoder, Instruction, Register};

use super::Emitter;
use crate::arch::x86::asm::{RBP, RCX, RDI, RSI, Reg};
use crate::arch::x86::trace::Step;

/// An instruction's bytes, with room to grow.
type Bytes = crate::fixed::List<u8, 20>;

impl Emitter<'_> {
    /// Copies an instruction that is no branch.
    #[inline]
    pub fn copy(&mut self, step: &Step) {
        let scratch = match step.displacement_at {
            0 => {
                self.trace.copy(step, &mut self.out.asm.code);
                None
            }
            at => self.relocate(&step.instruction, self.trace.bytes(step), at.into()),
        };
        self.complete(&step.cost, step.instruction.next_ip());
        if let Some(scratch) = scratch {
            self.unspill(scratch);
        }
    }

    /// The distance to `address` from an instruction of `length` bytes put here, if it fits.
    fn distance(&self, address: u64, length: usize) -> Option<i32> {
        i32::try_from(address.wrapping_sub(self.out.asm.here() + length as u64) as i64).ok()
    }

    /// Copies a RIP-relative instruction, and returns the register that it had to spill.
    fn relocate(&mut self, instruction: &Instruction, bytes: &[u8], at: usize) -> Option<Reg> {
        let address = instruction.memory_displacement64();
        // The same instruction with other addressing bytes and another displacement.
        let with = |addressing: &[u8], displacement: i32| {
            let mut changed = Bytes::new();
            changed.extend(&bytes[..at - 1]);
            changed.extend(addressing);
            changed[at - 1] |= bytes[at - 1] & 0x38;
            changed.extend(&displacement.to_le_bytes());
            changed.extend(&bytes[at + 4..]);
            changed
        };
        if instruction.code() == Code::Lea_r64_m {
            self.out.asm.set(instruction.op0_register().number(), address);
            return None;
        }
        if let Some(distance) = self.distance(address, bytes.len()) {
            self.out.asm.bytes(&with(&[0x05], distance));
            return None;
        }
        // Prefix bits that RIP-relative addressing ignores may extend a base or an index, so each
        // new form is decoded to see what it says.
        let decode = |bytes: &[u8]| Decoder::new(64, bytes, 0).decode();
        if let Ok(address) = i32::try_from(address) {
            let absolute = with(&[0x04, 0x25], address);
            let decoded = decode(&absolute);
            if !decoded.is_invalid() && decoded.memory_index() == Register::None {
                self.out.asm.bytes(&absolute);
                return None;
            }
        }
        // No instruction with a memory operand uses one of these three unless it names it, and
        // none names more than two.
        let (base, based) = [RSI, RDI, RBP].into_iter().find_map(|reg| {
            let based = with(&[0x80 | reg as u8], 0);
            let base = decode(&based).memory_base();
            let names = |operand| instruction.op_register(operand).full_register() == base;
            (!(0..4).any(names)).then_some((base.number(), based))
        })?;
        self.spill(base);
        self.out.asm.set(base, address);
        self.out.asm.bytes(&based);
        Some(base)
    }

    /// Turns `jmp OPERAND` or `call OPERAND` into `mov rcx, OPERAND`.
    pub fn load_target(&mut self, step: &Step) {
        let bytes = self.trace.bytes(step);
        let opcode_at = bytes.iter().position(|&byte| byte == 0xff).unwrap_or(0);
        let rex = bytes[..opcode_at].last().filter(|&&byte| byte & 0xf0 == 0x40).unwrap_or(&0);
        let mut load = Bytes::new();
        match step.instruction.segment_prefix() {
            Register::FS => load.push(0x64),
            Register::GS => load.push(0x65),
            _ => {}
        }
        if step.displacement_at != 0 {
            let address = step.instruction.memory_displacement64();
            if self.distance(address, load.len() + 7).is_some() {
                self.out.asm.bytes(&load);
                return self.out.asm.load(RCX, address);
            }
            self.out.asm.set(RCX, address);
            load.extend(&[0x48, 0x8b, 0x09]); // mov rcx, [rcx]
        } else {
            if bytes[..opcode_at].contains(&0x67) {
                load.push(0x67);
            }
            load.extend(&[0x48 | (rex & 3), 0x8b, (bytes[opcode_at + 1] & 0xc7) | 0x08]);
            load.extend(&bytes[opcode_at + 2..]);
        }
        self.out.asm.bytes(&load);
    }
}
