//! The few instructions that the engine writes itself.

use iced_x86::Register;

use super::segment::Segment;
use crate::fixed::List;

/// A general register, by its number in the encoding.
pub type Reg = usize;
pub const RAX: Reg = 0;
pub const RCX: Reg = 1;
pub const RDX: Reg = 2;
pub const RBX: Reg = 3;
pub const RSP: Reg = 4;
pub const RBP: Reg = 5;
pub const RSI: Reg = 6;
pub const RDI: Reg = 7;
pub const R8: Reg = 8;
pub const R9: Reg = 9;
pub const R10: Reg = 10;
pub const R11: Reg = 11;

pub const JMP: &[u8] = &[0xe9];
pub const JNE: &[u8] = &[0x0f, 0x85];
pub const JRCXZ: u8 = 0xe3;
pub const SYSCALL: &[u8] = &[0x0f, 0x05];

/// Code that will run at `origin`. Nothing here changes the flags unless it says so.
pub struct Asm<const N: usize = { super::emit::MAX_CODE }> {
    pub origin: u64,
    pub segment: Segment,
    pub code: List<u8, N>,
}

/// A short jump whose target is not known yet.
pub struct Forward(usize);

impl<const N: usize> Asm<N> {
    pub const fn new(origin: u64) -> Self {
        Self { origin, segment: Segment::NONE, code: List::new() }
    }

    /// Empties it, for code that will run at `origin`.
    pub fn restart(&mut self, origin: u64) {
        self.origin = origin;
        self.code.clear();
    }

    #[inline]
    pub fn here(&self) -> u64 {
        self.origin + self.code.len() as u64
    }

    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.code.extend(bytes);
    }

    #[inline]
    pub fn word(&mut self, word: u32) {
        self.bytes(&word.to_le_bytes());
    }

    /// The distance to `target` from the end of an instruction that has `tail` more bytes.
    #[inline]
    pub fn distance(&mut self, target: u64, tail: u64) {
        self.word(target.wrapping_sub(self.here() + 4 + tail) as u32);
    }

    /// Makes the distance that ends at `end` lead to `target`.
    pub fn aim(&mut self, end: u64, target: u64) {
        let at = (end - self.origin) as usize - 4;
        if let Some(field) = self.code.get_mut(at..at + 4) {
            field.copy_from_slice(&(target.wrapping_sub(end) as u32).to_le_bytes());
        }
    }

    /// `opcode` (with its ModRM byte) and a RIP-relative `address`, then `immediate`. An address in
    /// the segment is reached through that instead.
    #[inline(always)]
    pub fn relative(&mut self, opcode: &[u8], address: u64, immediate: &[u8]) {
        if let Some(offset) = self.segment.offset(address) {
            return self.through_segment(opcode, offset, immediate);
        }
        self.bytes(opcode);
        self.distance(address, immediate.len() as u64);
        self.bytes(immediate);
    }

    fn through_segment(&mut self, opcode: &[u8], offset: u32, immediate: &[u8]) {
        let [opcode @ .., modrm] = opcode else { return };
        self.bytes(&[0x65]);
        self.bytes(opcode);
        self.bytes(&[modrm & 0x38 | 4, 0x25]);
        self.word(offset);
        self.bytes(immediate);
    }

    #[inline]
    fn wide(&mut self, opcode: u8, reg: Reg, address: u64) {
        self.relative(&[0x48 | high(reg) << 2, opcode, low(reg) << 3 | 5], address, &[]);
    }

    /// `mov reg, [address]`
    pub fn load(&mut self, reg: Reg, address: u64) {
        self.wide(0x8b, reg, address);
    }

    /// `mov [address], reg`
    pub fn store(&mut self, address: u64, reg: Reg) {
        self.wide(0x89, reg, address);
    }

    /// `lea reg, [address]`, which knows no segment.
    pub fn address(&mut self, reg: Reg, address: u64) {
        self.bytes(&[0x48 | high(reg) << 2, 0x8d, low(reg) << 3 | 5]);
        self.distance(address, 0);
    }

    /// `mov dword [address], value`
    pub fn store_word(&mut self, address: u64, value: u32) {
        self.relative(&[0xc7, 0x05], address, &value.to_le_bytes());
    }

    /// `lea reg, [base + index * scale + offset]`
    pub fn sum(&mut self, reg: Reg, base: Option<Reg>, index: Option<(Reg, u8)>, offset: u32) {
        let [base_bit, index_bit] =
            [base, index.map(|index| index.0)].map(|reg| reg.map_or(0, high));
        self.bytes(&[0x48 | high(reg) << 2 | index_bit << 1 | base_bit, 0x8d]);
        self.operands(reg, base, index, offset);
    }

    /// `opcode`, with its prefix, for `reg` or the bits in its place, and `[base + offset]`.
    pub fn based(&mut self, opcode: &[u8], reg: Reg, base: Reg, offset: u32) {
        self.bytes(opcode);
        self.operands(reg, Some(base), None, offset);
    }

    /// The bytes that name `reg` and `[base + index * scale + offset]`.
    fn operands(&mut self, reg: Reg, base: Option<Reg>, index: Option<(Reg, u8)>, offset: u32) {
        let is_short = base.is_some() && i8::try_from(offset as i32).is_ok();
        let mode = base.map_or(0, |_| if is_short { 0x40 } else { 0x80 }) | low(reg) << 3;
        match (base, index.unwrap_or((RSP, 1))) {
            (Some(base), (RSP, _)) if low(base) != low(RSP) => self.bytes(&[mode | low(base)]),
            (_, (index, scale)) => {
                let scaled = (scale.ilog2() as u8) << 6 | low(index) << 3;
                self.bytes(&[mode | low(RSP), scaled | low(base.unwrap_or(RBP))]);
            }
        }
        self.bytes(&offset.to_le_bytes()[..if is_short { 1 } else { 4 }]);
    }

    /// `opcode` on whole registers: `reg`, or the bits in its place, and `other`.
    pub fn between(&mut self, opcode: u8, reg: Reg, other: Reg) {
        self.bytes(&[
            0x48 | high(reg) << 2 | high(other),
            opcode,
            0xc0 | low(reg) << 3 | low(other),
        ]);
    }

    /// `opcode` on a whole register and `[r11]`.
    pub fn with_r11(&mut self, opcode: u8, reg: Reg) {
        self.based(&[0x49 | high(reg) << 2, opcode], reg, R11, 0);
    }

    /// The arithmetic `operation`, as the ModRM byte numbers it, on `reg` and `value`. It changes the flags.
    pub fn operate(&mut self, operation: Reg, reg: Reg, value: u32) {
        let (opcode, length) = if value < 0x80 { (0x83, 1) } else { (0x81, 4) };
        self.between(opcode, operation, reg);
        self.bytes(&value.to_le_bytes()[..length]);
    }

    /// Stores a vector register, as its YMM if it is narrower, at `[base]`.
    pub fn store_vector(&mut self, base: Reg, vector: Register) {
        let number = vector.number();
        let extensions = !(high(number & 15) << 7 | high(base) << 5) & 0xe0;
        if vector.is_zmm() || number >= 16 {
            let width = if vector.is_zmm() { 0x48 } else { 0x28 };
            self.bytes(&[0x62, extensions | u8::from(number < 16) << 4 | 1, 0xfe, width, 0x7f]); // vmovdqu64
        } else {
            self.bytes(&[0xc4, extensions | 1, 0x7e, 0x7f]); // vmovdqu
        }
        self.operands(number, Some(base), None, 0);
    }

    /// `mov reg, value`
    pub fn set(&mut self, reg: Reg, value: u64) {
        if let Ok(value) = u32::try_from(value) {
            if high(reg) == 1 {
                self.bytes(&[0x41]);
            }
            self.bytes(&[0xb8 | low(reg)]);
            self.word(value);
        } else {
            self.bytes(&[0x48 | high(reg), 0xb8 | low(reg)]);
            self.bytes(&value.to_le_bytes());
        }
    }

    /// `lea reg, [reg + 1]`, for any register but RSP and R12.
    pub fn add_one(&mut self, reg: Reg) {
        self.bytes(&[0x48 | (high(reg) * 5), 0x8d, 0x40 | (low(reg) * 9), 1]);
    }

    /// `lea rcx, [rcx + r11 + offset]`
    pub fn add_r11_to_rcx(&mut self, offset: u8) {
        match offset {
            0 => self.bytes(&[0x4a, 0x8d, 0x0c, 0x19]),
            _ => self.bytes(&[0x4a, 0x8d, 0x4c, 0x19, offset]),
        }
    }

    /// A jump with a 32-bit distance.
    #[inline]
    pub fn jump(&mut self, opcode: &[u8], target: u64) {
        self.bytes(opcode);
        self.distance(target, 0);
    }

    /// Pads so that the distance of a jump with this opcode lies in one cache line, where another
    /// thread can change it while this one runs.
    pub fn pad_for_patching(&mut self, opcode: &[u8]) {
        match (self.here() + opcode.len() as u64) % 64 {
            61 => self.bytes(&[0x0f, 0x1f, 0x00]),
            62 => self.bytes(&[0x66, 0x90]),
            63 => self.bytes(&[0x90]),
            _ => {}
        }
    }

    pub fn short_jump(&mut self, opcode: u8) -> Forward {
        self.bytes(&[opcode, 0]);
        Forward(self.code.len())
    }

    pub fn land(&mut self, Forward(end): Forward) {
        self.code[end - 1] = (self.code.len() - end) as u8;
    }

    /// Jumps through a table by the low 15 bits of RCX, using R11. The table is aligned to its
    /// size, so the index can be written into the low half-word of a `quarter` of its address.
    pub fn jump_through(&mut self, quarter: u64) {
        self.load(R11, quarter);
        self.bytes(&[0x66, 0x44, 0x8d, 0x1c, 0x09]); // lea r11w, [rcx + rcx]
        self.bytes(&[0x42, 0xff, 0x24, 0x9d, 0, 0, 0, 0]); // jmp [r11 * 4]
    }

    /// `rt_sigprocmask(SIG_SETMASK, rsi, rdx, 8)`
    pub fn set_signal_mask(&mut self) {
        self.set(RAX, libc::SYS_rt_sigprocmask as u64);
        self.set(RDI, libc::SIG_SETMASK as u64);
        self.set(R10, 8);
        self.bytes(SYSCALL);
    }

    /// Calls a function anywhere, through RAX.
    pub fn call(&mut self, function: *const ()) {
        self.set(RAX, function as u64);
        self.bytes(&[0xff, 0xd0]);
    }

    /// Copies the code to its origin.
    ///
    /// # Safety
    /// The engine must own that memory, and nothing may be running there.
    pub unsafe fn install(&self) {
        // A fragment was checked as it was emitted, and all other code has a fixed length.
        debug_assert!(self.code.is_whole());
        // SAFETY: the caller's promise.
        unsafe { (self.origin as *mut u8).copy_from(self.code.as_ptr(), self.code.len()) }
    }
}

fn low(reg: Reg) -> u8 {
    reg as u8 & 7
}

fn high(reg: Reg) -> u8 {
    reg as u8 >> 3
}

#[cfg(test)]
mod tests {
    use iced_x86::Decoder;

    use super::*;

    /// Few machines can run the forms for AVX-512, so a decoder judges them.
    #[test]
    fn vector_stores_decode_as_meant() {
        let vectors =
            (0..32).flat_map(|n| [Register::XMM0 + n, Register::YMM0 + n, Register::ZMM0 + n]);
        for (vector, base) in
            vectors.flat_map(|vector: Register| (0..16).map(move |base| (vector, base)))
        {
            let mut asm = Asm::<16>::new(0);
            asm.store_vector(base, vector);
            let store = Decoder::new(64, &asm.code, 0).decode();
            let (stored, place) = (store.op1_register(), store.memory_base());
            assert_eq!(
                (store.len(), place.number(), store.memory_displacement64()),
                (asm.code.len(), base, 0)
            );
            assert_eq!((stored.number(), stored.size()), (vector.number(), vector.size().max(32)));
        }
    }
}
