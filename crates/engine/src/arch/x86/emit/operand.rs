//! Copies instructions whose memory operand depends on where they are.

use iced_x86::{Decoder, Register};

use super::Emitter;
use crate::arch::Fixup;
use crate::arch::x86::asm::{RBP, RCX, RDI, RSI, Reg};
use crate::arch::x86::link::NEAR_OPERAND;
use crate::arch::x86::step::Step;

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
            _ => self.relocate(step),
        };
        self.complete(&step.cost, step.end());
        if let Some(scratch) = scratch {
            self.unspill(scratch);
        }
    }

    /// Whether the copy of a RIP-relative instruction can be RIP-relative too.
    fn is_near(&self, step: &Step) -> bool {
        self.placement.is_near && step.target.abs_diff(step.pc) < NEAR_OPERAND
    }

    /// `mov reg, address`, for an address that moves with the guest's code.
    pub fn set_address(&mut self, reg: Reg, address: u64) {
        self.out.asm.set(reg, address);
        if address > u32::MAX.into() {
            self.fix_up(Fixup::Address, 8);
        }
    }

    /// Copies a RIP-relative instruction, and returns the register that it had to spill.
    fn relocate(&mut self, step: &Step) -> Option<Reg> {
        let (address, bytes) = (step.target, self.trace.bytes(step));
        let at = usize::from(step.displacement_at);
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
        if let [rex @ 0x48..=0x4f, 0x8d, modrm, ..] = *bytes {
            self.set_address(Reg::from((rex & 4) << 1 | modrm >> 3 & 7), address); // for lea
            return None;
        }
        if self.is_near(step) {
            let start = self.out.asm.here();
            self.trace.copy(step, &mut self.out.asm.code);
            let after = (bytes.len() - at - 4) as u64;
            self.out.asm.aim(start + at as u64 + 4, address.wrapping_sub(after));
            self.fix_up(Fixup::Distance, after + 4);
            return None;
        }
        // Prefix bits that RIP-relative addressing ignores may extend a base or an index, so a new
        // form is decoded to see what it says.
        let decode = |bytes: &[u8]| Decoder::new(64, bytes, 0).decode();
        if let Ok(address) = i32::try_from(address) {
            let absolute = with(&[0x04, 0x25], address);
            let may_extend = |&byte| byte & 0xf2 == 0x42 || matches!(byte, 0x62 | 0x8f | 0xc4);
            let is_absolute = |decoded: iced_x86::Instruction| {
                !decoded.is_invalid() && decoded.memory_index() == Register::None
            };
            if at <= 4 && !bytes[..at - 1].iter().any(may_extend) || is_absolute(decode(&absolute))
            {
                self.out.asm.bytes(&absolute);
                return None;
            }
        }
        let instruction = self.trace.instruction(step, self.decoding);
        // No instruction with a memory operand uses one of these three unless it names it, and
        // none names more than two.
        let (base, based) = [RSI, RDI, RBP].into_iter().find_map(|reg| {
            let based = with(&[0x80 | reg as u8], 0);
            let base = decode(&based).memory_base();
            let names = |operand| instruction.op_register(operand).full_register() == base;
            (!(0..4).any(names)).then_some((base.number(), based))
        })?;
        self.spill(base);
        self.set_address(base, address);
        self.out.asm.bytes(&based);
        Some(base)
    }

    /// Turns `jmp OPERAND` or `call OPERAND` into `mov rcx, OPERAND`.
    pub fn load_target(&mut self, step: &Step) {
        let bytes = self.trace.bytes(step);
        let opcode_at = bytes.iter().position(|&byte| byte == 0xff).unwrap_or(0);
        let rex = bytes[..opcode_at].last().filter(|&&byte| byte & 0xf0 == 0x40).unwrap_or(&0);
        let mut load = Bytes::new();
        // The last of the prefixes for FS and GS holds.
        bytes[..opcode_at]
            .iter()
            .rfind(|&&byte| byte | 1 == 0x65)
            .inspect(|&&byte| load.push(byte));
        if step.displacement_at != 0 {
            if self.is_near(step) {
                self.out.asm.bytes(&load);
                self.out.asm.bytes(&[0x48, 0x8b, 0x0d]); // mov rcx, [rip + ...]
                self.out.asm.distance(step.target, 0);
                return self.fix_up(Fixup::Distance, 4);
            }
            self.set_address(RCX, step.target);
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
