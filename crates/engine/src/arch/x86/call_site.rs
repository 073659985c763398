//! A thread at a system call, as a signal frame or the engine's state shows it; and the way from a
//! frame into the engine that does not pass through `rt_sigreturn`.

use std::arch::asm;

use super::abi::SYSCALL_BYTES;
use super::asm::{R8, R9, R10, RAX, RCX, RDI, RDX, RSI, Reg};
use super::frame::Frame;
use super::state::{State, Vectors};

const ARGUMENTS: [Reg; 6] = [RDI, RSI, RDX, R10, R8, R9];

fn set_call(registers: &mut [u64; 16], word: u64, arguments: [u64; 6]) {
    registers[RAX] = word;
    ARGUMENTS.into_iter().zip(arguments).for_each(|(reg, value)| registers[reg] = value);
}

impl Frame {
    /// The number of the call that is to come or the answer of the last, and the arguments.
    pub fn call(&self) -> (u64, [u64; 6]) {
        let registers = self.all_registers();
        (registers[RAX], ARGUMENTS.map(|reg| registers[reg]))
    }

    pub fn set_call(&mut self, word: u64, arguments: [u64; 6]) {
        let mut registers = self.all_registers();
        set_call(&mut registers, word, arguments);
        self.set_registers(&registers);
    }

    /// Whether the signal came as a system call returned.
    pub fn is_after_call(&self) -> bool {
        self.all_registers()[RCX] == self.pc
    }

    /// Whether the kernel has stepped back, to make an interrupted call again.
    pub fn restarts_call(&self) -> bool {
        self.all_registers()[RCX] == self.pc + SYSCALL_BYTES
    }
}

impl State {
    /// The answer of the system call that has just returned.
    pub fn answer(&self) -> u64 {
        self.registers[RAX]
    }

    /// As [`Frame::set_call`].
    pub fn set_call(&mut self, word: u64, arguments: [u64; 6]) {
        set_call(&mut self.registers, word, arguments);
    }

    /// Takes the registers and the mask of `frame`. Those that no state holds, such as the
    /// protection keys, are loaded at once. Signals must be blocked.
    ///
    /// # Safety
    /// The kernel must have built the frame for this thread.
    pub unsafe fn load(&mut self, frame: &Frame) {
        /// Where a frame's vector registers list their components.
        const COMPONENTS: usize = 472;
        (self.registers, self.flags) = (frame.all_registers(), frame.flags);
        (self.mask, self.masking) = (frame.mask, 1);
        // SAFETY: the caller's promise.
        unsafe {
            let saved = frame.vectors as *const u64;
            let components = saved.byte_add(COMPONENTS).read();
            asm!("xrstor64 [rsi]", "mov eax, {}", "xor edx, edx", "xsave64 [rdi]", "fninit",
                const Vectors::COMPONENTS, in("rsi") saved, in("rdi") &raw mut self.vectors,
                in("rax") components, in("rdx") components >> 32, clobber_abi("C"));
        }
    }
}
