//! Which signals some code can raise, and the code by which a handler returns.

use std::arch::naked_asm;

use super::step::{Flow, Step};
use super::trace::Trace;
use crate::work::Count;

/// What every C library has a handler return to. Unwinders know a signal frame by these bytes.
pub type RestorerCode = [u8; 9];

/// The address of a copy of that code.
pub fn own_restorer() -> u64 {
    // An unwinder looks up the byte before a return address, which must be in no other function.
    #[unsafe(naked)]
    extern "C" fn padded() {
        naked_asm!("nop", ".byte 0x48, 0xc7, 0xc0, 15, 0, 0, 0", "syscall") // mov rax, 15
    }
    padded as *const () as u64 + 1
}

impl Trace {
    /// Whether it has arithmetic that can raise SIGFPE.
    pub fn has_arithmetic_faults(&self) -> bool {
        let kinds = [Count::Divides, Count::ScalarFlops, Count::VectorFlops];
        self.steps.iter().any(|step: &Step| kinds.iter().any(|&k| step.cost.0[k as usize] != 0))
    }

    /// Whether it has an instruction that is there to raise SIGILL or SIGTRAP.
    pub fn has_traps(&self) -> bool {
        self.steps.iter().any(|step| step.flow == Flow::Trap)
    }
}
