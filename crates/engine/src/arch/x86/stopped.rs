//! The registers of a thread that is stopped under `ptrace`.

use super::frame::Frame;

/// Where each register is, by its number; and then the others that the engine needs.
const SLOTS: [usize; 16] = [10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0];
const PC: usize = 16;
const FLAGS: usize = 18;
const GS_BASE: usize = 22;

/// The kernel's `user_regs_struct`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Stopped([u64; 27]);

impl Stopped {
    /// The request for them that not every processor has, and those for other registers.
    pub const REQUEST: u32 = libc::PTRACE_GETREGS as _;
    pub const OTHER_REQUESTS: &[u32] = &[libc::PTRACE_GETFPREGS as _];

    /// As a signal would have found the thread.
    pub fn frame(&self) -> Frame {
        // SAFETY: a frame is plain numbers.
        let mut frame: Frame = unsafe { std::mem::zeroed() };
        frame.set_registers(&SLOTS.map(|slot| self.0[slot]));
        (frame.pc, frame.flags) = (self.0[PC], self.0[FLAGS]);
        frame
    }

    /// Where its [segment](super::segment) starts.
    pub fn segment(&self) -> u64 {
        self.0[GS_BASE]
    }

    pub fn take_from(&mut self, frame: &Frame) {
        for (slot, value) in SLOTS.into_iter().zip(frame.all_registers()) {
            self.0[slot] = value;
        }
        (self.0[PC], self.0[FLAGS]) = (frame.pc, frame.flags);
    }
}
