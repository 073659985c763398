//! The few instructions that the engine writes itself.

use crate::x86::memory::List;

/// A general register, by its number in the encoding.
pub type Reg = usize;
pub const RAX: Reg = 0;
pub const RCX: Reg = 1;
pub const RDX: Reg = 2;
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
pub struct Asm {
    pub origin: u64,
    pub code: List<u8, { super::MAX_CODE }>,
}

/// A short jump whose target is not known yet.
pub struct Forward(usize);

impl Asm {
    pub const fn new(origin: u64) -> Self {
        Self { origin, code: List::new() }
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
    fn distance(&mut self, target: u64, tail: u64) {
        self.word(target.wrapping_sub(self.here() + 4 + tail) as u32);
    }

    /// Makes the distance that ends at `end` lead to `target`.
    pub fn aim(&mut self, end: u64, target: u64) {
        let at = (end - self.origin) as usize - 4;
        if let Some(field) = self.code.get_mut(at..at + 4) {
            field.copy_from_slice(&(target.wrapping_sub(end) as u32).to_le_bytes());
        }
    }

    /// `opcode` (with its ModRM byte) and a RIP-relative `address`, then `immediate`.
    #[inline]
    pub fn relative(&mut self, opcode: &[u8], address: u64, immediate: &[u8]) {
        self.bytes(opcode);
        self.distance(address, immediate.len() as u64);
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

    /// `lea reg, [address]`
    pub fn address(&mut self, reg: Reg, address: u64) {
        self.wide(0x8d, reg, address);
    }

    /// `mov dword [address], value`
    pub fn store_word(&mut self, address: u64, value: u32) {
        self.relative(&[0xc7, 0x05], address, &value.to_le_bytes());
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
        self.relative(opcode, target, &[]);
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

    /// Jumps through `table` by the low 15 bits of RCX, using R11. The table is aligned to its
    /// size, so the index can be written into the low half-word of a quarter of its address.
    pub fn jump_through(&mut self, table: u64) {
        self.set(R11, table / 4);
        self.bytes(&[0x66, 0x44, 0x8d, 0x1c, 0x09]); // lea r11w, [rcx + rcx]
        self.bytes(&[0x42, 0xff, 0x24, 0x9d, 0, 0, 0, 0]); // jmp [r11 * 4]
    }

    /// Blocks every signal; `all` holds a full set and RDX points to room for the old one.
    pub fn block_signals(&mut self, all: u64) {
        self.address(RSI, all);
        self.set_signal_mask();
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
