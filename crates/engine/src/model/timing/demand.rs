//! How long a block takes if nothing makes it wait.

use super::parameters::{Class, Parameters, UNITS};
use crate::arch::log::{Branch, Instruction};

/// The ticks for which a block needs each part of the core. The busiest sets its time.
#[derive(Default)]
pub struct Demand {
    issue: u64,
    loads: u64,
    stores: u64,
    /// If a conditional jump is not taken, and if it is.
    jumps: [u64; 2],
    units: [u64; UNITS.len()],
}

impl Demand {
    /// Returns what the instruction needs of the part that it needs most.
    pub fn add(
        &mut self,
        instruction: &Instruction,
        class: Class,
        follows_flags: bool,
        parameters: &Parameters,
    ) -> u64 {
        let side = usize::from(instruction.is_vector);
        let loads = u64::from(instruction.loads) * parameters.load[side];
        let stores = u64::from(instruction.stores) * parameters.store[side];
        self.jumps = match instruction.branch {
            Branch::None => [0; 2],
            Branch::Conditional => [0, parameters.taken_branch],
            Branch::Direct => [parameters.taken_branch; 2],
            Branch::Indirect | Branch::Return => [parameters.indirect_branch; 2],
        };
        // A comparison and its jump are issued as one.
        let is_fused = follows_flags && instruction.branch == Branch::Conditional;
        let issue = if is_fused { 0 } else { parameters.issue };
        let busy = if is_fused { 0 } else { class.busy.into() };
        self.issue += issue;
        self.loads += loads;
        self.stores += stores;
        self.units[usize::from(class.unit)] += busy;
        issue.max(loads).max(stores).max(self.jumps[0]).max(busy)
    }

    pub fn ticks(&self) -> [u32; 2] {
        let [alone, units @ ..] = self.units;
        let busiest = units.into_iter().chain([self.issue, self.loads, self.stores]).max();
        self.jumps.map(|jumps| (alone + jumps.max(busiest.unwrap_or(0))) as u32)
    }
}
