//! Frames that put a thread to sleep for good, so that a debugger finds the guest in it.

use super::abi::SYSCALL_BYTES;
use super::asm::{RAX, RCX, RSP};
use super::frame::Frame;

/// The system call that never returns while signals are blocked.
pub const CALL: u64 = libc::SYS_pause as u64;
pub const SYSCALL: [u8; 2] = [0x0f, 0x05];
/// `syscall`, and then the return from a signal handler, by whose bytes debuggers know that the
/// stack pointer is at a frame.
pub const STUB: &[u8] = &[0x0f, 0x05, 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];

impl Frame {
    /// Where the system call is that the signal seems to have interrupted.
    pub fn last_syscall(&self) -> Option<u64> {
        let address = self.all_registers()[RCX].wrapping_sub(SYSCALL_BYTES);
        [0, SYSCALL_BYTES].contains(&self.pc.wrapping_sub(address)).then_some(address)
    }

    /// The same state, but about to sleep in the system call at `address`.
    pub fn asleep_at(&self, address: u64) -> Frame {
        let (mut frame, mut registers) = (*self, self.all_registers());
        (registers[RAX], frame.pc) = (CALL, address);
        frame.set_registers(&registers);
        frame
    }

    /// A state that is about to sleep in a [`STUB`], as if in a handler for this frame.
    pub fn asleep_above(&self, stub: u64) -> Frame {
        let mut frame = self.asleep_at(stub);
        let mut registers = frame.all_registers();
        registers[RSP] = std::ptr::from_ref(self) as u64;
        frame.set_registers(&registers);
        frame
    }
}
