//! The branch predictor of the models without the core. Returns and direct jumps are taken to be always predicted.

const ENTRIES: usize = 1 << 16;
/// A counter holds the outcome that it predicts, with this bit if it is sure.
const SURE: u8 = 2;
const UNSEEN: u32 = 0;
const SEVERAL: u32 = 1;

/// Zeroed memory has seen no branch.
pub struct Gshare {
    /// The latest outcomes of conditional jumps, the last in bit 0. A replay keeps it in a register.
    pub history: u16,
    /// A hash of the latest targets.
    path: u16,
    counters: [u8; ENTRIES],
    only_target: [u32; ENTRIES],
    target_by_path: [u32; ENTRIES],
}

fn hash(address: u64) -> u16 {
    (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16
}

impl Gshare {
    /// Whether the branch with `key` was expected to go this way, by the counters under `mask`.
    #[inline(always)]
    pub fn predicts_direction(
        &mut self,
        key: u32,
        outcome: u8,
        history: &mut u16,
        mask: u16,
    ) -> bool {
        let counter = &mut self.counters[usize::from(((key >> 16) as u16 ^ *history) & mask)];
        *history = *history << 1 | u16::from(outcome);
        if *counter == SURE | outcome {
            return true;
        }
        let is_right = *counter & 1 == outcome;
        // If wrong, a sure counter becomes unsure, and an unsure one flips.
        *counter = if is_right { *counter | SURE } else { outcome ^ *counter >> 1 };
        is_right
    }

    /// Whether `target` is the only one that the branch has had, or the one that it had after the
    /// same four targets of such branches as have several.
    #[inline(always)]
    pub fn predicts_target(&mut self, key: u32, target: u32) -> bool {
        let (branch, tag) = ((key >> 16) as u16, target | 1 << 31);
        let only = &mut self.only_target[usize::from(branch)];
        if *only == tag || *only == UNSEEN {
            return std::mem::replace(only, tag) == tag;
        }
        *only = SEVERAL;
        let predicted = &mut self.target_by_path[usize::from(branch ^ self.path)];
        self.path = self.path << 4 ^ hash(target.into());
        std::mem::replace(predicted, tag) == tag
    }
}
