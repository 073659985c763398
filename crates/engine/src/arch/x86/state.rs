//! The guest's registers while the engine runs, and the words that emitted code shares with it.
//!
//! The [`Stubs`](super::stubs::Stubs) write this on the way into the engine and read it on the way
//! out. So it is the guest's state only while the engine runs, and only its own thread touches it.

use std::arch::asm;
use std::ffi::c_long;
use std::sync::atomic::AtomicU64;

use super::asm::{R8, R9, R10, R11, RAX, RCX, RDI, RDX, RSI, RSP};
use super::point::Point;

/// The floating-point and vector registers, in XSAVE's layout.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct Vectors([u8; 2688]);

impl Vectors {
    /// All that compiled code may change: the x87, SSE, AVX and AVX-512 components.
    pub const COMPONENTS: u64 = 0xe7;

    /// Where the sixteen SSE registers are.
    pub const SSE_AT: u64 = 160;

    /// Puts them as a new program or a signal handler finds them.
    pub fn reset(&mut self) {
        const DEFAULT_MXCSR: u32 = 0x1f80;
        self.0[24..28].copy_from_slice(&DEFAULT_MXCSR.to_le_bytes());
        self.0[512..576].fill(0);
    }
}

/// Zeroed memory is valid.
#[repr(C)]
pub struct State {
    pub(super) vectors: Vectors,
    /// Not 0 if only the SSE registers are there. The processor then still holds the rest.
    pub(super) has_only_sse: u64,
    pub(super) registers: [u64; 16],
    pub(super) flags: u64,
    /// The guest's signal mask, if `masking` is not 0: signals are blocked until it resumes.
    pub mask: u64,
    pub masking: u64,
    /// The number of the exit just taken, or [`State::MISSED`], or [`State::DRAINING`].
    pub exit: u32,
    /// The address that the jump table did not know.
    pub missed: u64,
    /// Where to resume: in the code cache or, for a thread that detaches, in the guest's own code.
    pub next: u64,
    /// Where fragments keep a register of the guest's while they use it.
    pub(super) spills: [u64; 16],
    /// RCX at the start of the `rep` instruction that is running, or the operations of a tile product.
    pub(super) repeat_from: u64,
    /// Its own address, for code that reaches it through a segment.
    pub(super) address: u64,
    /// Not 0 if every system call must come to the engine.
    pub intercept_all: u64,
    /// Each block of sampled code takes one from this, and comes to the engine if it is negative.
    pub countdown: i32,
    /// Where a fragment stores the configuration of the AMX tiles, to read their shapes.
    pub(super) tiles: [u64; 8],
    pub absence: Absence,
}

/// For a thread that leaves its cache at a gate, to do the library's work natively. A signal that
/// finds it there may change these.
pub struct Absence {
    /// An address in the code that it has left for, until it is back; otherwise 0.
    pub at: AtomicU64,
    /// A bit for each signal that is blocked until then. With any, it comes back through the engine.
    pub postponed: AtomicU64,
}

impl State {
    /// The jump table had no fragment for the target of an indirect branch.
    pub const MISSED: u32 = u32::MAX;
    /// One of the models' routines has filled its log.
    pub const DRAINING: u32 = u32::MAX - 1;

    /// For a new state, which stays where it is.
    pub fn init(&mut self) {
        self.address = std::ptr::from_mut(self) as u64;
    }

    /// Saves all the vector registers, for work that reads them or may change more than SSE's.
    #[inline]
    pub fn save_all_vectors(&mut self) {
        if std::mem::take(&mut self.has_only_sse) != 0 {
            // SAFETY: it writes the vectors, and changes only registers that a call may.
            unsafe {
                asm!(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15", "movaps xmm\\n, [rdi + {} + 16 * \\n]", ".endr",
                    "xsave64 [rdi]", const Vectors::SSE_AT, in("rdi") &raw mut self.vectors,
                    in("rax") Vectors::COMPONENTS, in("rdx") 0, clobber_abi("C"), options(nostack));
            }
        }
    }

    /// With the models on, fragments keep a register of the guest's spilled. This fetches it.
    pub fn unspill_for_models(&mut self) {
        self.registers[R11] = self.spills[R11];
    }

    /// Undoes what a fragment for `pc` did before it found that its source has changed.
    pub fn undo_verification(&mut self, pc: u64, is_near: bool) {
        Point::in_verification(pc, is_near).undo(
            0,
            &mut self.registers,
            &mut self.flags,
            &self.spills,
            0,
        );
    }

    /// Prepares to resume in a fragment that expects an indirect branch to `pc`.
    pub fn branch_indirectly(&mut self, pc: u64) {
        self.registers[RCX] = pc;
    }

    /// The number and arguments of the system call that the guest is about to make.
    pub fn syscall(&self) -> (c_long, [u64; 6]) {
        let arguments = [RDI, RSI, RDX, R10, R8, R9].map(|reg| self.registers[reg]);
        ((self.registers[RAX] as i32).into(), arguments)
    }

    /// Has the fragment make that call itself, from `address` on.
    pub fn proceed_with_syscall(&mut self, address: u64) {
        (self.registers[RCX], self.next) = (0, address);
    }

    /// Sets the registers as a system call leaves them, if `next` is the instruction after it.
    pub fn return_from_syscall(&mut self, answer: u64, next: u64) {
        (self.registers[RAX], self.registers[RCX], self.registers[R11]) =
            (answer, next, self.flags);
    }

    /// Finishes a fragment's own system call, after which it took an [`ExitKind::Notice`].
    ///
    /// [`ExitKind::Notice`]: crate::arch::ExitKind::Notice
    pub fn finish_syscall(&mut self, next: u64) {
        self.registers[RCX] = next;
    }

    /// At a [`Need::Return`](crate::arch::stacks::Need::Return).
    pub fn return_address(&self) -> u64 {
        self.registers[RCX]
    }

    pub fn stack_pointer(&self) -> u64 {
        self.registers[RSP]
    }

    pub fn set_stack_pointer(&mut self, stack: u64) {
        self.registers[RSP] = stack;
    }

    /// Makes a new state that of a program at its first instruction.
    pub fn start_program(&mut self, stack: u64) {
        /// Interrupts on, and the bit that is always set.
        const INITIAL_FLAGS: u64 = 0x202;
        (self.registers[RSP], self.flags) = (stack, INITIAL_FLAGS);
        self.vectors.reset();
    }

    /// Takes the registers and signal mask of the thread that starts this one.
    pub fn inherit(&mut self, parent: &State) {
        (self.vectors, self.registers, self.flags) =
            (parent.vectors, parent.registers, parent.flags);
        (self.mask, self.masking) = (parent.mask, 1);
    }
}
