//! Keeps what can be known of each block's time before it runs.

use super::demand::Demand;
use super::graph::{Graph, MOST_UOPS, Uop};
use super::parameters::{Classes, Parameters};
use super::prices::Discount;
use crate::arch::MAX_STEPS;
use crate::arch::log::{BLOCKS, Instruction, Place, Reference};
use crate::fixed::List;

/// What it takes to simulate a block.
#[derive(Clone, Copy)]
pub struct Timing {
    pub first_uop: u32,
    /// Where its shares end.
    shares: u32,
    pub uops: u16,
    pub instructions: u8,
    /// What the outcome of its branch depends on.
    pub condition: [Place; 2],
    pub mispredictions: Discount,
}

/// What a reference has to do with the micro-operations of its block, which are counted from its start.
#[derive(Clone, Copy, Default)]
pub struct Role {
    pub block: u32,
    /// The one that loads its data.
    pub load: Option<u16>,
    /// By how much the chains from that one outlast the block's execution. If it misses, they are
    /// late for that reason.
    pub overhang: u32,
    /// The one before which it stores, and where the data then is.
    pub store: Option<(u16, Place)>,
}

/// An instruction's weights when its block's cycles of execution, and of chains, are shared out.
#[derive(Clone, Copy)]
pub struct Share {
    pub pc: u64,
    pub weights: [u32; 2],
}

/// Zeroed memory is empty.
pub struct Timings {
    pub parameters: Parameters,
    classes: Classes,
    pub uops: List<Uop, { 1 << 20 }>,
    shares: List<Share, { 1 << 20 }>,
    pub blocks: List<Timing, BLOCKS>,
}

impl Timings {
    pub fn set_up(&mut self) {
        self.parameters = Parameters::read();
    }

    pub fn is_full(&self) -> bool {
        self.uops.room().min(self.shares.room()) < MOST_UOPS * MAX_STEPS
    }

    pub fn clear(&mut self) {
        self.uops.clear();
        self.shares.clear();
        self.blocks.clear();
    }

    #[inline(always)]
    pub fn of(&self, block: usize) -> &Timing {
        &self.blocks[block]
    }

    pub fn shares(&self, block: usize) -> &[Share] {
        let start = block.checked_sub(1).map_or(0, |before| self.blocks[before].shares);
        &self.shares[start as usize..self.blocks[block].shares as usize]
    }

    /// Adds the next block, and fills in the `roles` of its references. Returns the ticks that it takes
    /// if nothing makes it wait, with its branch not taken and taken.
    pub fn add<'a>(
        &mut self,
        instructions: &[Instruction],
        references: impl Iterator<Item = (&'a Reference, &'a mut Role)>,
    ) -> [u32; 2] {
        let (parameters, mut graph) = (&self.parameters, Graph::new());
        let (mut demand, mut roles) = (Demand::default(), List::<Role, MAX_STEPS>::new());
        for (index, instruction) in instructions.iter().enumerate() {
            let class = self.classes.of(instruction.opcode);
            let follows_flags = instructions[..index].last().is_some_and(|it| it.sets_flags);
            let work = demand.add(instruction, class, follows_flags, parameters);
            let wait = parameters.load_latency[usize::from(instruction.is_vector)] as u16;
            let (wait, first) = (instruction.has_load.then_some(wait), graph.uops.len() as u16);
            let data = graph.add(instruction, class, wait);
            let store = (instruction.stores > 0).then(|| (graph.read(data), data));
            roles.push(Role {
                block: self.blocks.len() as u32,
                load: wait.map(|_| first),
                overhang: 0,
                store,
            });
            let latency = class.latency + wait.unwrap_or(0);
            self.shares.push(Share { pc: instruction.pc, weights: [work as u32, latency.into()] });
        }
        let (first_uop, condition) = (self.uops.len() as u32, graph.finish(&roles));
        let (ticks, tails) = (demand.ticks(), graph.tails());
        for (reference, role) in references {
            let of = |instruction: Option<u8>| roles.get(usize::from(instruction?));
            role.block = self.blocks.len() as u32;
            role.load = of(reference.loaded_by).and_then(|role| role.load);
            let tail = role.load.and_then(|uop| tails.get(usize::from(uop)));
            role.overhang = tail.map_or(0, |tail| tail.saturating_sub(ticks[1]));
            role.store = of(reference.stored_by).and_then(|role| role.store);
        }
        self.uops.extend(&graph.uops);
        self.blocks.push(Timing {
            first_uop,
            shares: self.shares.len() as u32,
            uops: graph.uops.len() as u16,
            instructions: instructions.len() as u8,
            condition,
            mispredictions: Discount::default(),
        });
        ticks
    }
}
