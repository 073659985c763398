//! The kernel's signal frames and actions.
//!
//! The runtime edits a frame until it shows the guest and not the code cache, so that a handler
//! sees just what it would natively.

use std::arch::asm;
use std::mem::offset_of;
use std::ops::Range;

use super::abi::SYSCALL_BYTES;
use super::alternate_stack::AlternateStack;
use super::asm::{R8, R11, RAX, RCX, RDI, RDX, RSI, RSP};
use super::shadow_stack;
use super::state::State;
use super::stubs::Stubs;
use super::thunk::Thunk;
use crate::loss::Loss;

const TRAP_FLAG: u64 = 1 << 8;
const DIRECTION_FLAG: u64 = 1 << 10;
const RESUME_FLAG: u64 = 1 << 16;
/// The code segment of 64-bit programs.
const USER_CS: u16 = 0x33;
/// Where the kernel keeps each register, by its number.
const SLOTS: [usize; 16] = [13, 14, 12, 11, 15, 10, 9, 8, 0, 1, 2, 3, 4, 5, 6, 7];

/// The kernel's `ucontext`. In a frame, the return address is before it and `siginfo` after.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Frame {
    _header: [u64; 2],
    pub alternate_stack: AlternateStack,
    registers: [u64; 16],
    pub pc: u64,
    pub(super) flags: u64,
    code_segment: u16,
    _segments: [u16; 3],
    /// What the processor said of the last fault.
    pub(super) error: u64,
    _fault: [u64; 3],
    /// The address of the vector registers, which lie above the rest of the frame.
    pub(super) vectors: u64,
    /// The kernel leaves these alone.
    reserved: [u64; 8],
    pub mask: u64,
}

const _: () = assert!(size_of::<Frame>() == 0x130);

/// The start of the kernel's `siginfo`, for a fault.
#[repr(C)]
pub struct Info {
    pub signal: i32,
    _errno: i32,
    pub code: i32,
    pub address: u64,
}

impl Frame {
    pub(super) const ALTERNATE_STACK: usize = offset_of!(Self, alternate_stack);
    /// Where a thunk keeps the mask with which the handler is to run.
    pub(super) const HANDLER_MASK: usize = offset_of!(Self, reserved);

    fn register(&self, reg: usize) -> u64 {
        self.registers[SLOTS[reg]]
    }

    pub(super) fn all_registers(&self) -> [u64; 16] {
        SLOTS.map(|slot| self.registers[slot])
    }

    pub(super) fn set_registers(&mut self, registers: &[u64; 16]) {
        for (slot, value) in SLOTS.into_iter().zip(registers) {
            self.registers[slot] = *value;
        }
    }

    pub fn stack_pointer(&self) -> u64 {
        self.register(RSP)
    }

    /// The stack pointer once the handler for a frame that the kernel built has returned.
    pub fn stack_after_handler(&self) -> u64 {
        std::ptr::from_ref(self) as u64
    }

    /// For a frame that the kernel built.
    pub fn is_on_alternate_stack(&self) -> bool {
        self.alternate_stack.range().contains(&(std::ptr::from_ref(self) as u64))
    }

    /// The `siginfo` of a frame that the kernel built. It is filled only with `SA_SIGINFO`.
    pub fn info(&self) -> *mut Info {
        (std::ptr::from_ref(self) as usize + size_of::<Self>()) as *mut Info
    }

    /// The address, if this is the fault of a write to a page that may not be written.
    pub fn refused_write(&self) -> Option<u64> {
        const SEGV_ACCERR: i32 = 2;
        const WRITE: u64 = 2;
        // SAFETY: the frame has room for the information even where the kernel leaves it out.
        let info = unsafe { &*self.info() };
        (info.code == SEGV_ACCERR && self.error & WRITE != 0).then_some(info.address)
    }

    /// The places in `memory` that look like a frame which the kernel has built there.
    ///
    /// # Safety
    /// The memory must stay readable.
    pub unsafe fn all_within(memory: Range<u64>) -> impl Iterator<Item = *mut Frame> {
        /// A frame, its `siginfo` and some padding come just before its vector registers.
        const EXTENT: u64 = 512;
        let places = memory.start.next_multiple_of(16)..memory.end.saturating_sub(EXTENT);
        places.step_by(16).map(|place| place as *mut Frame).filter(|&frame| {
            // SAFETY: the caller's promise; these are plain words.
            let (segment, vectors) = unsafe { ((*frame).code_segment, (*frame).vectors) };
            segment == USER_CS && vectors.wrapping_sub(frame as u64) <= EXTENT
        })
    }

    /// With several signals pending, the kernel stacks their frames before any handler runs. This
    /// is the frame that was built just before this one, and its thunk.
    pub fn below(&self) -> Option<(*mut Frame, &'static Thunk)> {
        let [rsp, rdx, r8] = [RSP, RDX, R8].map(|reg| self.register(reg));
        Some((rsp.wrapping_add(8) as *mut Frame, Thunk::entered(self.pc, rsp, rdx, r8)?))
    }

    /// Changes `registers` to those with which this frame's handler starts.
    fn handler_registers(&self, signal: i32, registers: &mut [u64; 16]) {
        let frame = std::ptr::from_ref(self) as u64;
        (registers[RDI], registers[RSI], registers[RDX]) =
            (signal as u64, self.info() as u64, frame);
        (registers[RAX], registers[RSP]) = (0, frame - 8);
    }

    /// Makes it show the first instruction of the handler for the frame `below`.
    pub fn show_handler(&mut self, below: &Frame, thunk: &Thunk) {
        let mut registers = self.all_registers();
        below.handler_registers(thunk.signal, &mut registers);
        self.set_registers(&registers);
        self.pc = thunk.action.handler;
    }

    /// Whether the thread has done nothing since it resumed from `state`.
    pub fn shows(&self, state: &State) -> bool {
        self.pc == state.next && self.all_registers() == state.registers
    }

    /// If its signal has made a fragment's system call fail, has restoring it make that call again.
    /// Only a call that came to the engine first has left its number in `state`.
    pub fn restart_interrupted_call(&mut self, state: &State) {
        let has_failed = self.register(RAX).cast_signed() == (-libc::EINTR).into();
        if state.intercept_all != 0 && has_failed && self.register(RCX) == self.pc {
            self.registers[SLOTS[RAX]] = state.registers[RAX];
            self.pc -= SYSCALL_BYTES;
        }
    }

    /// Why the code that it shows cannot go on in a cache.
    pub fn obstacle(&self) -> Option<Loss> {
        let single_stepping = (self.flags & TRAP_FLAG != 0).then_some(Loss::SingleStepping);
        single_stepping.or((self.code_segment != USER_CS).then_some(Loss::Instruction))
    }

    /// Makes restoring it lead into the code cache. That goes as by an indirect jump, since the
    /// code may be readable only with the frame's protection keys.
    pub fn lead_into_cache(&mut self, state: &mut State, stubs: &Stubs) -> Result<(), Loss> {
        let mut registers = self.all_registers();
        state.registers = registers;
        self.obstacle().map_or(Ok(()), Err)?;
        [RCX, R11].into_iter().for_each(|reg| state.spills[reg] = registers[reg]);
        registers[RCX] = std::mem::replace(&mut self.pc, stubs.lookup);
        self.set_registers(&registers);
        Ok(())
    }

    /// `rt_sigreturn`: restores the registers and the mask at one stroke.
    ///
    /// # Safety
    /// What is on the stack now is abandoned.
    pub unsafe fn restore(&self) -> ! {
        // SAFETY: the caller's promise.
        unsafe {
            shadow_stack::unwind_to_signal();
            asm!("mov rsp, {}", "syscall", "ud2", in(reg) self, in("rax") libc::SYS_rt_sigreturn,
                options(noreturn));
        }
    }
}

impl State {
    /// Sets the registers with which the handler for `frame` starts.
    pub fn start_handler(&mut self, frame: &Frame, signal: i32) {
        self.registers = frame.all_registers();
        frame.handler_registers(signal, &mut self.registers);
        self.flags = frame.flags & !(TRAP_FLAG | DIRECTION_FLAG | RESUME_FLAG);
        self.vectors.reset();
    }

    /// Where the frame is, when the guest calls `rt_sigreturn`.
    pub fn returning_frame(&self) -> u64 {
        self.registers[RSP]
    }
}

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Action {
    pub handler: u64,
    pub flags: u64,
    pub restorer: u64,
    pub mask: u64,
}

impl Action {
    /// The flag that says that there is a `restorer`.
    pub const HAS_RESTORER: u64 = 0x0400_0000;
}
