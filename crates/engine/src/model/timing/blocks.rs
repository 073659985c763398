//! Works out once what can be known of a block's time: how long it takes if nothing makes it wait,
//! and the micro-operations by which its results depend on each other.

use super::parameters::{Class, Classes, Parameters, UNITS};
use super::prices::Discount;
use crate::arch::MAX_STEPS;
use crate::arch::log::{BLOCKS, Branch, Instruction, NOWHERE, Place, Reference};
use crate::fixed::List;

/// What an instruction has loaded, what it has worked out so far, and a result that is only flags.
const LOADED: Place = NOWHERE + 1;
const PARTIAL: Place = NOWHERE + 2;
const FLAGS: Place = NOWHERE + 3;
/// The micro-operations of an instruction: a load, three for its sources, and two results.
const MOST_SOURCES: usize = 5;
const MOST_UOPS: usize = 6;

/// Its result is ready so many ticks after both its sources.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct Uop {
    pub sources: [Place; 2],
    pub result: Place,
    pub latency: u32,
}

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

/// The ticks for which a block needs each part of the core. The busiest sets its time.
#[derive(Default)]
struct Demand {
    issue: u64,
    loads: u64,
    stores: u64,
    /// If a conditional jump is not taken, and if it is.
    jumps: [u64; 2],
    units: [u64; UNITS.len()],
}

impl Demand {
    /// Returns what the instruction needs of the part that it needs most.
    fn add(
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

    fn ticks(&self) -> [u32; 2] {
        let [alone, units @ ..] = self.units;
        let busiest = units.into_iter().chain([self.issue, self.loads, self.stores]).max();
        self.jumps.map(|jumps| (alone + jumps.max(busiest.unwrap_or(0))) as u32)
    }
}

/// The micro-operations of a block. Each costs time in every replay, so they are kept few.
struct Graph {
    uops: List<Uop, { MOST_UOPS * MAX_STEPS }>,
    /// For each place: the one that wrote it, if none has read it since.
    unread: [Option<u16>; FLAGS as usize + 1],
    /// The place whose value was ready when the flags were.
    flags: Place,
    condition: Place,
}

impl Graph {
    fn new() -> Self {
        Self { uops: List::new(), unread: [None; _], flags: FLAGS, condition: NOWHERE }
    }

    /// `load` is the latency of the instruction's load, if it has one. Returns where its result is.
    fn add(&mut self, instruction: &Instruction, class: Class, load: Option<u16>) -> Place {
        let mut results = places(instruction.results);
        let mut sources = List::<Place, MOST_SOURCES>::new();
        let mut result = results.next().or(instruction.sets_flags.then_some(FLAGS));
        if let Some(latency) = load {
            // A load into a register that depends on nothing else needs no second step.
            let is_whole = instruction.sources == 0 && !instruction.reads_flags;
            let into = result.filter(|_| is_whole).unwrap_or(LOADED);
            self.push(Uop { sources: instruction.address, result: into, latency: latency.into() });
            sources.push(into);
            result = result.or(Some(LOADED));
        }
        if instruction.reads_flags {
            sources.push(self.flags);
        }
        places(instruction.sources).for_each(|place| sources.push(place));
        let source = |index: usize| sources.get(index).copied().unwrap_or(NOWHERE);
        let Some(result) = result else {
            self.condition = source(0);
            return source(0);
        };
        let mut first = source(0);
        for index in 1..sources.len().saturating_sub(1) {
            self.push(Uop { sources: [first, source(index)], result: PARTIAL, latency: 0 });
            first = PARTIAL;
        }
        let sources = [first, source(sources.len().max(2) - 1)];
        self.merge(Uop { sources, result, latency: class.latency.into() });
        if let Some(second) = results.next() {
            self.push(Uop { sources: [result, NOWHERE], result: second, latency: 0 });
        }
        if instruction.sets_flags {
            self.flags = result;
        }
        self.condition = result;
        result
    }

    /// Adds `uop`, as part of an earlier one if that gives the same times.
    fn merge(&mut self, uop: Uop) {
        let Uop { sources, result, latency } = uop;
        let Some(writer) = self.unread[usize::from(result)].filter(|_| sources.contains(&result))
        else {
            return self.push(uop);
        };
        let is_latest = usize::from(writer) + 1 == self.uops.len();
        match &mut self.uops[usize::from(writer)] {
            earlier if sources[1] == NOWHERE => earlier.latency += latency,
            &mut Uop { sources: [copied, NOWHERE], latency: 0, .. } if is_latest => {
                self.uops.truncate(writer.into());
                let sources = sources.map(|place| if place == result { copied } else { place });
                self.push(Uop { sources, ..uop });
            }
            _ => self.push(uop),
        }
    }

    fn push(&mut self, uop: Uop) {
        uop.sources.into_iter().for_each(|place| _ = self.read(place));
        self.unread[usize::from(uop.result)] = Some(self.uops.len() as u16);
        self.uops.push(uop);
    }

    /// Notes that the value in `place` is used now, and returns the number of the next micro-operation.
    fn read(&mut self, place: Place) -> u16 {
        self.unread[usize::from(place)] = None;
        self.uops.len() as u16
    }

    /// For each micro-operation, the longest chain that starts with it.
    fn tails(&self) -> List<u32, { MOST_UOPS * MAX_STEPS }> {
        let (mut tails, mut after) = (List::new(), [0; FLAGS as usize + 1]);
        for uop in self.uops.iter().rev() {
            let tail = uop.latency + std::mem::take(&mut after[usize::from(uop.result)]);
            for place in uop.sources {
                after[usize::from(place)] = tail.max(after[usize::from(place)]);
            }
            tails.push(tail);
        }
        tails.reverse();
        tails
    }

    /// Returns what the branch depends on. A last comparison matters only if that is mispredicted.
    fn finish(&mut self, roles: &[Role]) -> [Place; 2] {
        let last = self.uops.len().wrapping_sub(1);
        let is_needed = |role: &Role| {
            role.load == Some(last as u16)
                || role.store.is_some_and(|(uop, _)| usize::from(uop) > last)
        };
        match self.uops.last() {
            Some(&Uop { sources, result: FLAGS, .. })
                if self.condition == FLAGS && !roles.iter().any(is_needed) =>
            {
                self.uops.truncate(last);
                sources
            }
            _ => [self.condition, NOWHERE],
        }
    }
}

fn places(mut set: u128) -> impl Iterator<Item = Place> {
    std::iter::from_fn(move || {
        let place = (set != 0).then(|| set.trailing_zeros() as Place);
        set &= set.wrapping_sub(1);
        place
    })
}
