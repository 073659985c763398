//! The branch predictor. Returns and direct jumps are taken to be always predicted.

use crate::arch::abi::PageAligned;
use crate::arch::log::INDIRECT;
use crate::work::Count;

const ENTRIES: usize = 1 << 16;
/// A counter holds the outcome that it predicts, with this bit if it is sure.
const SURE: u8 = 2;
const UNSEEN: u32 = 0;
const SEVERAL: u32 = 1;

/// Zeroed memory has seen no branch.
#[repr(C)]
pub struct Predictor {
    _own_pages: PageAligned,
    /// The latest outcomes of conditional jumps, the last in bit 0.
    history: u16,
    /// A hash of the latest targets.
    path: u16,
    counters: [u8; ENTRIES],
    only_target: [u32; ENTRIES],
    target_by_path: [u32; ENTRIES],
}

fn hash(address: u64) -> u16 {
    (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16
}

impl Predictor {
    /// Judges each branch of `log`, whose addresses are in `pcs`, with so many `counters`.
    #[inline(always)]
    pub fn replay(
        &mut self,
        log: &[u32],
        pcs: &[u64],
        counters: u32,
        missed: &mut impl FnMut(u64, Count),
    ) {
        let (mut log, mut history, mask) = (log.iter(), self.history, (counters - 1) as u16);
        while let Some(&entry) = log.next() {
            let (pc, outcome) = (pcs[entry as usize >> 8], entry as u8);
            if outcome == INDIRECT {
                if log.next().is_some_and(|&target| !self.predicts_target(pc, target)) {
                    missed(pc, Count::IndirectMisses);
                }
                continue;
            }
            let counter = &mut self.counters[usize::from((hash(pc) ^ history) & mask)];
            history = history << 1 | u16::from(outcome);
            if *counter == SURE | outcome {
                continue;
            }
            if *counter & 1 != outcome {
                // A sure counter becomes unsure, and an unsure one flips.
                *counter = outcome ^ *counter >> 1;
                missed(pc, Count::ConditionalMisses);
            } else {
                *counter |= SURE;
            }
        }
        self.history = history;
    }

    /// Whether `target` is the only one that the branch has had, or the one that it had after the
    /// same four targets of such branches as have several.
    #[inline(always)]
    fn predicts_target(&mut self, pc: u64, target: u32) -> bool {
        let (branch, tag) = (hash(pc), target | 1 << 31);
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
