//! The micro-operations by which the results of a block depend on each other.

use super::blocks::Role;
use super::parameters::Class;
use crate::arch::MAX_STEPS;
use crate::arch::log::{Instruction, NOWHERE, Place};
use crate::fixed::List;

/// What an instruction has loaded, what it has worked out so far, and a result that is only flags.
const LOADED: Place = NOWHERE + 1;
const PARTIAL: Place = NOWHERE + 2;
const FLAGS: Place = NOWHERE + 3;
/// The micro-operations of an instruction: a load, three for its sources, and two results.
const MOST_SOURCES: usize = 5;
pub const MOST_UOPS: usize = 6;

/// Its result is ready so many ticks after both its sources.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct Uop {
    pub sources: [Place; 2],
    pub result: Place,
    pub latency: u32,
}

/// The micro-operations of a block. Each costs time in every replay, so they are kept few.
pub struct Graph {
    pub uops: List<Uop, { MOST_UOPS * MAX_STEPS }>,
    /// For each place: the one that wrote it, if none has read it since.
    unread: [Option<u16>; FLAGS as usize + 1],
    /// The place whose value was ready when the flags were.
    flags: Place,
    condition: Place,
}

impl Graph {
    pub fn new() -> Self {
        Self { uops: List::new(), unread: [None; _], flags: FLAGS, condition: NOWHERE }
    }

    /// `load` is the latency of the instruction's load, if it has one. Returns where its result is.
    pub fn add(&mut self, instruction: &Instruction, class: Class, load: Option<u16>) -> Place {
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
    pub fn read(&mut self, place: Place) -> u16 {
        self.unread[usize::from(place)] = None;
        self.uops.len() as u16
    }

    /// For each micro-operation, the longest chain that starts with it.
    pub fn tails(&self) -> List<u32, { MOST_UOPS * MAX_STEPS }> {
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
    pub fn finish(&mut self, roles: &[Role]) -> [Place; 2] {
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
