//! Recognises the start of a restartable sequence in the guest's code.

use super::abi::PAGE;
use super::trace::Trace;
use crate::loss::Loss;

impl Trace {
    /// Ends the trace before a restartable sequence, whose copy the kernel would not restart. One
    /// starts by taking the address of its descriptor, which points back to just after that.
    /// `read` fetches the start of what may be a descriptor.
    pub fn stop_before_rseq(&mut self, read: impl Fn(u64) -> Option<[u64; 3]>) -> Result<(), Loss> {
        let starts_sequence = |index: usize| {
            let step = &self.steps[index];
            let stores = |next| {
                matches!(
                    self.bytes(next),
                    [0x48..=0x4f, 0x89, ..0xc0, ..] | [0x64, 0x48..=0x4f, 0x89, ..0xc0, ..]
                )
            };
            let stored = self.steps.get(index + 1).is_none_or(stores);
            let immediate =
                self.bytes(step).last_chunk().map_or(0, |word| i32::from_le_bytes(*word));
            let descriptor = match self.bytes(step) {
                [0x48..=0x4f, 0x8d, ..] if stored && step.displacement_at != 0 => step.target, // lea
                [0xb8..=0xbf, ..] | [0x41, 0xb8..=0xbf, ..] if stored => immediate as u32 as u64, // mov
                [0x48..=0x4f, 0xc7, ..] | [0x64, 0x48..=0x4f, 0xc7, ..] => immediate as u64,
                _ => return false,
            };
            let points_back = |[version, start, length]: [u64; 3]| {
                version as u32 == 0
                    && start.wrapping_sub(step.end()) < 32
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
