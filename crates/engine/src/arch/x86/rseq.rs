//! Recognises the start of a restartable sequence in the guest's code.

use super::abi::PAGE;
use super::trace::Trace;
use crate::loss::Loss;

impl Trace {
    /// Ends the trace before a restartable sequence, whose copy the kernel would not restart. One
    /// starts by taking the address of its descriptor, which points back to just after that.
    /// `read` fetches the start of what may be a descriptor.
    pub fn stop_before_rseq(&mut self, read: impl Fn(u64) -> Option<[u64; 3]>) -> Result<(), Loss> {
        use iced_x86::Code::{Lea_r64_m, Mov_r32_imm32, Mov_rm64_imm32, Mov_rm64_r64};
        let starts_sequence = |index: usize| {
            let instruction = &self.steps[index].instruction;
            let stored = self
                .steps
                .get(index + 1)
                .is_none_or(|next| next.has_memory && next.instruction.code() == Mov_rm64_r64);
            let descriptor = match instruction.code() {
                Lea_r64_m if stored && instruction.is_ip_rel_memory_operand() => {
                    instruction.memory_displacement64()
                }
                Mov_r32_imm32 if stored => instruction.immediate32().into(),
                Mov_rm64_imm32 => instruction.immediate32to64() as u64,
                _ => return false,
            };
            let points_back = |[version, start, length]: [u64; 3]| {
                version as u32 == 0
                    && start.wrapping_sub(instruction.next_ip()) < 32
                    && (1..4096).contains(&length)
            };
            descriptor >= PAGE
                && descriptor.is_multiple_of(32)
                && read(descriptor).is_some_and(points_back)
        };
        match (0..self.steps.len()).find(|&index| starts_sequence(index)) {
            Some(0) => return Err(Loss::RestartableSequence),
            Some(index) => self.truncate(index),
            None => {}
        }
        Ok(())
    }
}
