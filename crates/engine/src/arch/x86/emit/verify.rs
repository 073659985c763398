//! The start of a fragment whose source may change unseen: it compares that source, every time.

use super::{Emitter, Free};
use crate::arch::x86::asm::{JNE, R11, RAX, RCX, Reg};
use crate::arch::x86::point::Point;
use crate::arch::{ExitKind, Trust};

/// Only a source that is far from the cache needs a register for its address.
fn used(is_near: bool) -> &'static [Reg] {
    if is_near { &[RAX, RCX] } else { &[RAX, RCX, R11] }
}

impl Point {
    /// At an [`ExitKind::Stale`].
    pub fn in_verification(pc: u64, is_near: bool) -> Self {
        let spilled = used(is_near).iter().fold(0, |all, reg| all | 1 << reg);
        Self { pc, flags_in_rax: true, spilled, ..Self::default() }
    }
}

impl Emitter<'_> {
    pub fn verify(&mut self) {
        let (trace, is_near) = (self.trace, self.placement.is_near);
        used(is_near).iter().for_each(|&reg| self.spill(reg));
        self.out.asm.bytes(&[0x9f, 0x0f, 0x90, 0xc0]); // lahf; seto al
        self.note(|point| point.flags_in_rax = true);
        // Whole aligned words, as the guest may have alignment checks on.
        let first_word = trace.pc & !7;
        if !is_near {
            self.out.asm.set(R11, first_word);
        }
        let (mut rest, mut skip, mut stale) =
            (&trace.saved[..], (trace.pc - first_word) as usize, None);
        for offset in (0..).step_by(8) {
            let Some(piece @ [_, ..]) = rest.split_off(..rest.len().min(8 - skip)) else { break };
            self.compare(offset, std::mem::take(&mut skip), piece);
            match stale {
                Some(stub) => self.out.asm.jump(JNE, stub),
                None => stale = Some(self.exit(JNE, ExitKind::Stale, trace.pc)),
            }
        }
        if let Some(stub) = stale.filter(|_| trace.trust == Trust::Sampled) {
            self.out.asm.relative(&[0xff, 0x0d], self.placement.countdown, &[]); // dec dword
            self.out.asm.jump(&[0x0f, 0x88], stub); // js
        }
        self.on_scratch(Free::Flags);
        // Adding 0x7f overflows just if AL is 1.
        self.out.asm.bytes(&[0x88, 0xc1, 0x80, 0xc1, 0x7f, 0x9e]); // mov cl, al; add cl, 0x7f; sahf
        self.note(|point| point.flags_in_rax = false);
        used(is_near).iter().for_each(|&reg| self.unspill(reg));
    }

    /// Sets the zero flag if the source's word at `offset` holds `expected` from its byte `skip` on.
    fn compare(&mut self, offset: u32, skip: usize, expected: &[u8]) {
        let asm = &mut self.out.asm;
        let mut word = [0; 8];
        word[skip..][..expected.len()].copy_from_slice(expected);
        asm.set(RCX, u64::from_le_bytes(word));
        if self.placement.is_near {
            asm.bytes(&[0x48, 0x33, 0x0d]); // xor rcx, [rip + ...]
            asm.distance((self.trace.pc & !7) + u64::from(offset), 0);
        } else if offset < 0x80 {
            asm.bytes(&[0x49, 0x33, 0x4b, offset as u8]); // xor rcx, [r11 + offset]
        } else {
            asm.bytes(&[0x49, 0x33, 0x8b]);
            asm.word(offset);
        }
        let after = 8 - skip - expected.len();
        if after > 0 {
            asm.bytes(&[0x48, 0xc1, 0xe1, 8 * after as u8]); // shl rcx
        }
        if skip > 0 {
            asm.bytes(&[0x48, 0xc1, 0xe9, 8 * (skip + after) as u8]); // shr rcx
        }
    }
}
