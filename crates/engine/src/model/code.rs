//! What the models keep of the code that has been translated.

use super::timing::{Discount, Mean, Role, Timings};
use crate::arch::log::{Access, BLOCKS, Instruction, REFERENCES, Reference, Repetition};
use crate::arch::{MAX_REFERENCES, MAX_STEPS};
use crate::fixed::List;

/// What every replay of a block needs.
#[derive(Clone, Copy)]
pub struct Block {
    /// A hash of the address of its branch.
    pub key: u32,
    /// For the core: what it takes if its conditional jump is not taken and if it is, and what it waits.
    pub ticks: [u32; 2],
    pub chains: Mean,
}

/// A reference, at its place in the code.
#[derive(Clone, Copy)]
pub struct Site {
    pub pc: u64,
    pub access: Access,
    pub repetition: Option<Repetition>,
    /// For the core.
    pub role: Role,
    pub misses: Discount,
}

/// Zeroed memory is empty.
pub struct Code {
    pub blocks: List<Block, BLOCKS>,
    /// The address of each block's last instruction.
    pub branches: List<u64, BLOCKS>,
    pub sites: List<Site, REFERENCES>,
    pub timings: Timings,
}

impl Code {
    pub fn is_full(&self) -> bool {
        self.blocks.room() < MAX_STEPS
            || self.sites.room() < MAX_REFERENCES
            || self.timings.is_full()
    }

    pub fn clear(&mut self) {
        self.blocks.clear();
        self.branches.clear();
        self.sites.clear();
        self.timings.clear();
    }

    /// Adds a block that ends at `last`. It has `instructions` only if there is a core.
    pub fn add(&mut self, last: u64, instructions: &[Instruction], references: &[Reference]) {
        let first = self.sites.len();
        for &Reference { pc, access, repetition, .. } in references {
            self.sites.push(Site {
                pc,
                access,
                repetition,
                role: Role::default(),
                misses: Discount::default(),
            });
        }
        let roles = self.sites[first..].iter_mut().map(|site| &mut site.role);
        let ticks = match instructions {
            [] => [0; 2],
            _ => self.timings.add(instructions, references.iter().zip(roles)),
        };
        let key = (last.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32;
        self.blocks.push(Block { key, ticks, chains: Mean::default() });
        self.branches.push(last);
    }
}
