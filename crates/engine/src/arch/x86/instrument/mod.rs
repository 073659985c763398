//! The seam between the emitter and what a fragment does besides the guest's work.
//!
//! The emitter calls the `on_` hooks below and nothing else in this folder. A new instrument is a
//! file beside [`count`], [`models`] and [`stacks`], a field of [`Instruments`], and a line in the hooks that
//! it needs. A hook must leave the guest's registers and flags as they were, but for those that it
//! is told are [`Free`], and must note every passing change, since a signal can come at any point.

mod checks;
mod count;
mod first_level;
mod models;
mod plan;
mod stacks;
mod tiles;

pub use count::Counters;
pub use first_level::FirstLevel;
pub use models::Modelling;
pub use plan::MAX_REFERENCES;
pub use stacks::Stacking;

use super::asm::{Asm, R11, Reg};
use super::emit::{Emitter, Free};
use super::step::{Flow, Step};
use super::trace::MAX_STEPS;
use crate::arch::log::{Described, INDIRECT};
use crate::arch::stacks::Site;
use crate::arch::{Cost, Entry};
use crate::fixed::List;

/// Which instruments a fragment gets, and where their data is.
#[derive(Clone, Copy)]
pub struct Instruments<'a> {
    pub counters: Counters,
    pub models: Option<Modelling<'a>>,
    pub stacks: Option<Stacking>,
}

impl Instruments<'_> {
    /// Whether the guest's R11 stays in its spill slot, so that the register is always free.
    pub(super) fn reserve_r11(&self) -> bool {
        self.models.is_some()
    }
}

/// What the instruments make besides the fragment's code. Zeroed memory is valid.
pub struct Products {
    /// What one count of each new counter stands for.
    pub weights: List<Cost, { 2 * MAX_STEPS }>,
    pub described: Described,
    /// The new sites, with their numbers.
    pub sites: List<(u32, Site), 2>,
    pub(super) slow_paths: Asm,
    plan: plan::Plan,
}

impl Products {
    pub(super) fn clear(&mut self) {
        self.weights.clear();
        self.described.clear();
        self.sites.clear();
        self.slow_paths.code.clear();
        self.plan.checks.clear();
    }

    pub(super) fn are_whole(&self) -> bool {
        self.weights.is_whole()
            && self.described.is_whole()
            && self.sites.is_whole()
            && self.slow_paths.code.is_whole()
            && self.plan.checks.is_whole()
    }

    /// # Safety
    /// The numbers of the new references must not be in use.
    pub(super) unsafe fn install(&self) {
        if !self.slow_paths.code.is_empty() {
            // SAFETY: the caller's promise; each reference has a slow path of its own.
            unsafe { self.slow_paths.install() };
        }
    }
}

/// What each instrument remembers while one fragment is written.
pub(super) struct Progress {
    counting: count::Progress,
    models: models::Progress,
    stacks: stacks::Progress,
}

impl Progress {
    pub fn new() -> Self {
        Self {
            counting: count::Progress::new(),
            models: models::Progress::new(),
            stacks: stacks::Progress::new(),
        }
    }
}

impl Emitter<'_> {
    /// Whether an instrument has the guest's value of `reg` in its spill slot, and sees to it.
    pub fn keeps_spilled(&self, reg: Reg) -> bool {
        reg == R11 && self.instruments.reserve_r11() || self.progress.stacks.borrows(reg)
    }

    /// The fragment starts, with the guest's registers in place.
    pub fn on_fragment(&mut self) {
        if let Some(models) = &self.instruments.models {
            self.start_fetching(models.first_level);
        }
    }

    /// A block starts, reached by `edge`. This writes no code, as the source is not verified yet.
    pub fn on_block(&mut self, block: &[Step], edge: Entry) {
        self.weigh(block, edge);
        if let Some(models) = &self.instruments.models {
            self.plan_checks(models, block);
        }
    }

    /// The source of the fragment is known to be as it was.
    #[inline]
    pub fn on_verified(&mut self) {
        if let Some(stacking) =
            self.instruments.stacks.filter(|_| self.trace.entry == Entry::Indirect)
        {
            self.land(&stacking);
        }
    }

    /// From `index` up to the step that this returns, plain ones need no hooks.
    #[inline]
    pub fn next_instrumented(&self, index: usize, block: &[Step]) -> usize {
        match self.instruments.models {
            Some(_) => index,
            None => self.counting_place().filter(|&place| place >= index).unwrap_or(block.len()),
        }
    }

    /// The step at `index` comes next.
    #[inline]
    pub fn on_step(&mut self, block: &[Step], index: usize) {
        let (step, models) = (&block[index], &self.instruments.models);
        if let Some(models) = models {
            self.checks_before(models, block, index);
        }
        self.count_before(block, index);
        if let Some(stacking) = self.instruments.stacks {
            self.before_step(&stacking, step);
        }
        if let Some(models) = models {
            self.prepare_step(models, step, index);
        }
        match step.flow {
            Flow::Repeat => self.start_repeat(step),
            Flow::TileProduct => self.count_product(step),
            _ => {}
        }
    }

    #[inline]
    pub fn on_step_done(&mut self, step: &Step, index: usize) {
        match step.flow {
            Flow::Repeat => self.finish_repeat(step),
            Flow::TileProduct => self.note(|point| point.multiplying = None),
            _ => {}
        }
        if self.instruments.models.is_some() {
            self.finish_step(step, index);
        }
    }

    pub fn on_block_done(&mut self, block: &[Step]) {
        if let Some(models) = &self.instruments.models {
            self.checks_before(models, block, block.len());
        }
    }

    /// The emitter has something `free` here, on the one way through the block.
    pub fn on_scratch(&mut self, free: Free) {
        if self.instruments.stacks.is_none() {
            self.count(free);
        }
    }

    /// The guest has made a direct call or tail call, and is about to go to its target.
    #[inline]
    pub fn on_call(&mut self, step: &Step) {
        if let Some(stacking) = self.instruments.stacks {
            self.enter_directly(&stacking, step);
        }
    }

    /// Where an indirect branch is to go in place of the jump table.
    #[inline]
    pub fn on_lookup(&self, step: &Step) -> Option<u64> {
        self.detour(step)
    }

    /// A conditional jump that has only a short form has gone one way.
    pub fn on_short_branch(&mut self, is_taken: bool) {
        self.log_block(is_taken.into(), |_| {});
    }

    /// The target of an indirect jump or call is in RCX, and R11 is free.
    pub fn on_indirect_target(&mut self) {
        self.log_block(INDIRECT, |asm| asm.bytes(&[0x41, 0x89, 0x4b, 4])); // mov [r11 + 4], ecx
    }

    /// The very next instruction makes a system call.
    pub fn on_syscall(&mut self) {
        self.set_computing(false);
    }

    /// That call has returned, with a new value in R11.
    pub fn on_syscall_done(&mut self) {
        self.spill_new_r11();
        self.set_computing(true);
    }
}
