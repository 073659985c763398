//! What the launcher has told a process of the files whose code it runs, and so where its tail calls are.

use std::ops::Range;

use crate::arch::{Entry, Flow};
use crate::fixed::List;
use crate::locator::Boundary;
use crate::loss::Loss;
use crate::runtime::{Context, Host, Process};

/// Zeroed memory is empty.
pub struct Outlines {
    /// The version of each file, and where its boundaries are.
    files: List<([u64; 3], u32, u32), { 8 << 10 }>,
    boundaries: List<Boundary, { 8 << 20 }>,
}

/// The outline of one mapping.
#[derive(Clone, Copy, Default)]
pub struct Outline<'a> {
    boundaries: &'a [Boundary],
    /// What to take from an address to get its offset in the file.
    bias: u64,
}

impl Outlines {
    fn find(&self, version: [u64; 3]) -> Option<Range<usize>> {
        let &(_, start, end) = self.files.iter().rfind(|file| file.0 == version)?;
        Some(start as usize..end as usize)
    }

    pub fn lacks(&self, version: [u64; 3]) -> bool {
        self.files.room() > 0 && self.find(version).is_none()
    }

    /// Returns whether there was room.
    pub fn add(&mut self, version: [u64; 3], boundaries: &[Boundary]) -> bool {
        let start = self.boundaries.len() as u32;
        self.boundaries.extend(boundaries);
        self.files.push((version, start, self.boundaries.len() as u32));
        self.boundaries.is_whole() && self.files.room() > 0
    }

    pub fn of(&self, version: [u64; 3], bias: u64) -> Outline<'_> {
        Outline {
            boundaries: self.find(version).map_or(&[], |range| &self.boundaries[range]),
            bias,
        }
    }
}

impl Outline<'_> {
    /// Nothing is known of its functions.
    pub fn is_blank(&self) -> bool {
        self.boundaries.is_empty()
    }

    /// The boundaries up to `address`, the nearest first.
    fn before(&self, address: u64) -> impl Iterator<Item = &Boundary> {
        let offset = address.wrapping_sub(self.bias);
        let end = self.boundaries.partition_point(|boundary| boundary.offset() <= offset);
        self.boundaries[..end].iter().rev()
    }

    pub fn starts_function(&self, address: u64) -> bool {
        let is_here = |boundary: &Boundary| boundary.offset() == address.wrapping_sub(self.bias);
        self.before(address)
            .next()
            .is_some_and(|boundary| is_here(boundary) && boundary.starts_function())
    }

    /// Where the function starts that holds `address`.
    pub fn function(&self, address: u64) -> Option<u64> {
        let start = self.before(address).find(|boundary| boundary.starts_function())?;
        Some(start.offset().wrapping_add(self.bias))
    }

    pub fn is_wanted(&self, address: u64) -> bool {
        self.before(address).next().is_some_and(Boundary::is_wanted)
    }
}

impl<H: Host> Context<H> {
    /// Ends the process's trace where the node may change, and notes whether it does.
    pub(in crate::runtime) fn fit_stacks(&mut self, process: &mut Process<H>) {
        let Some(stacks) = &mut self.stacks else { return };
        let (has_entered, pc) = (std::mem::take(&mut stacks.own.has_entered), process.trace.pc);
        process.trace.starts_function = process.trace.entry == Entry::Indirect
            && (has_entered || self.outline(process, pc).starts_function(pc));
        for index in 0..process.trace.steps.len() {
            let step = process.trace.steps[index];
            let [target, _] = step.ways_on();
            let is_tail_call = matches!(step.flow, Flow::Jump | Flow::Conditional)
                && self.outline(process, target).starts_function(target)
                && self.outline(process, step.pc()).function(step.pc()) != Some(target);
            if is_tail_call || step.flow == Flow::Call {
                process.trace.ends_in_tail_call = is_tail_call;
                return process.trace.truncate(index + 1);
            }
        }
    }

    /// The outline of the mapping that holds `address`.
    pub(super) fn outline<'a>(&mut self, process: &'a mut Process<H>, address: u64) -> Outline<'a> {
        let number = self.mapping_of(process, address);
        let mapped = self.table.origins.mappings.get(usize::from(number)).copied();
        let (Some(mapped), Some(shared)) = (mapped, &mut process.stacks) else {
            return Outline::default();
        };
        if !mapped.is_generated() && shared.outlines.lacks(mapped.version) {
            let is_answered = H::ask_for_outline(self, number);
            let answer =
                self.stacks.as_ref().filter(|_| is_answered).map(|stacks| &stacks.annex.outline);
            let has_room = shared.outlines.add(mapped.version, answer.map_or(&[], |answer| answer));
            if !has_room || answer.is_some_and(|answer| !answer.is_whole()) {
                self.host().on_loss(Loss::TooManyContexts);
            }
        }
        shared.outlines.of(mapped.version, mapped.bias)
    }
}
