//! Write-protects the busy pages of a command's writable code, so that their copies need not be
//! compared with them.
//!
//! Writable code starts out compared, and every so often such a fragment comes to the engine as a
//! *sample*. A page that gets enough samples is *protected*: the kernel no longer lets it be written,
//! and it is trusted like any other code. A write faults, and the page is *released*: its copies are
//! forgotten, and it needs twice as many samples the next time. One that is written all the time
//! stays compared.
//!
//! Invariants, while any page is protected:
//! - A thread runs the guest only when it is [armed](super::arming).
//! - No system call under way [may write](super::kernel_writes) to the page, and it is no stack.

use std::ops::Range;

use libc::{PROT_EXEC, PROT_READ};

use super::address_space::{Area, EVERYWHERE};
use super::ranges::{Ranges, common};
use super::{Context, Host, Process};
use crate::arch::{Trust, cpu};
use crate::fixed::List;
use crate::os::sys::{self, syscall};

/// The compared blocks from one sample to the next. A prime, so that no loop keeps step with it.
const SAMPLE_PERIOD: i32 = 2039;
/// The samples that a page needs at first, and how often that is doubled at most.
const FIRST_SAMPLES: u16 = 4;
const MAX_DOUBLINGS: u8 = 9;
/// A page that is written within so many cycles, so often in a row, gives no more samples.
const SOON: u64 = 3_000_000;
const MAX_STRIKES: u8 = 7;
/// Each run of protected pages costs the process two of its mappings.
const MAX_RUNS: usize = 1024;

pub type Runs = Ranges<(), MAX_RUNS>;

#[derive(Clone, Copy, Default, PartialEq)]
struct Heat {
    samples: u16,
    doublings: u8,
    /// How often in a row it was written as soon as it was protected, and the time of its last sample.
    strikes: u8,
    sampled_at: u64,
}

/// How far the process has come towards protecting pages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Idle,
    /// Threads arm themselves as they come to the engine.
    Arming,
    /// Each has, or will before it runs the guest again.
    Ready,
    /// For good.
    Stopped,
}

/// Zeroed memory is idle.
pub struct Protection {
    pub stage: Stage,
    pub protected: Runs,
    /// Memory that stays compared for as long as it is mapped.
    excluded: Ranges<(), 16384>,
    heat: Ranges<Heat, 16384>,
    /// What system calls under way may write: the thread, and the start and end of the memory.
    lent: List<(u32, u64, u64), 32768>,
    /// How often pages have been released.
    pub(super) releases: u64,
    /// How often a page could have been protected, had the threads been ready.
    attempts: u64,
}

impl Protection {
    pub fn wants_arming(&self) -> bool {
        matches!(self.stage, Stage::Arming | Stage::Ready)
    }

    /// The trust of writable code at `address`, and how far around that holds.
    pub(super) fn trust_at(&self, address: u64) -> (Range<u64>, Trust) {
        match (self.protected.around(address), self.excluded.around(address)) {
            ((run, Some(())), _) => (run, Trust::Fixed),
            ((gap, _), _) if self.stage == Stage::Stopped => (gap, Trust::Writable),
            ((gap, _), (range, Some(()))) => (common(&gap, &range), Trust::Writable),
            ((gap, _), (range, None)) => (common(&gap, &range), Trust::Sampled),
        }
    }

    /// The memory in `range` has gone.
    pub fn forget_history(&mut self, range: &Range<u64>) {
        self.excluded.set(range, None);
        self.heat.set(range, None);
    }

    /// The system call of `thread` has returned. With none, that of every thread.
    pub fn take_back(&mut self, thread: Option<u32>) {
        while let Some(index) =
            self.lent.iter().rposition(|lent| thread.is_none_or(|own| lent.0 == own))
        {
            self.lent.remove(index..index + 1);
        }
    }

    /// Counts a sample, and says whether the page has had enough.
    fn warm(&mut self, page: &Range<u64>) -> bool {
        let mut heat = self.heat.around(page.start).1.unwrap_or_default();
        heat.samples = (heat.samples + 1) % (FIRST_SAMPLES << heat.doublings);
        heat.sampled_at = cpu::ticks_if_open();
        self.heat.set(page, Some(heat));
        if heat.strikes >= MAX_STRIKES {
            self.excluded.set(page, Some(()));
        }
        heat.samples == 0
    }
}

impl Heat {
    fn after_write(self) -> Self {
        let is_soon = cpu::ticks_if_open().wrapping_sub(self.sampled_at) < SOON;
        let strikes = if is_soon { self.strikes.saturating_add(1) } else { 0 };
        Self { samples: 0, doublings: (self.doublings + 1).min(MAX_DOUBLINGS), strikes, ..self }
    }
}

/// The whole pages that hold `range`.
fn pages_of(range: &Range<u64>) -> Range<u64> {
    if range.is_empty() { 0..0 } else { sys::page_down(range.start)..sys::page_up(range.end) }
}

fn set_protection(range: &Range<u64>, protection: i32) -> bool {
    // SAFETY: it is the guest's memory, and the engine writes there only after the kernel has.
    unsafe { syscall!(SYS_mprotect, range.start, range.end - range.start, protection) }.is_ok()
}

impl<H: Host> Process<H> {
    /// Gives the pages that hold `range` the protection that the guest gave them.
    pub fn release(&mut self, range: &Range<u64>) {
        let range = pages_of(range);
        while let Some((run, ())) = { self.regions.protection.protected.within(&range).next() } {
            self.forget(run.clone());
            let (space, protection) = (&self.regions.space, &mut self.regions.protection);
            let restore = |(part, area): (_, Area)| set_protection(&part, area.protection);
            let has_room = protection.protected.room() > 0;
            // To split a run takes more mappings, which a whole one never does.
            if !(has_room && space.areas.within(&run).all(restore)) {
                let whole = protection.protected.around(run.start).0;
                space.areas.within(&whole).for_each(|part| _ = restore(part));
                protection.protected.set(&whole, None);
                self.forget(whole);
            }
            self.regions.protection.protected.set(&run, None);
            self.regions.protection.releases += 1;
        }
    }

    /// The same, because they are about to be written.
    pub fn release_for_writing(&mut self, range: &Range<u64>) {
        let Protection { protected, heat, .. } = &mut self.regions.protection;
        for (run, ()) in protected.within(&pages_of(range)) {
            heat.change(&run, |old| Some(old.unwrap_or_default().after_write()));
        }
        self.release(range);
    }

    /// The kernel may write to `range` until it is [taken back](Protection::take_back).
    pub fn lend(&mut self, thread: u32, range: Range<u64>) {
        self.release_for_writing(&range);
        self.regions.protection.lent.push((thread, range.start, range.end));
        if !self.regions.protection.lent.is_whole() {
            self.stop_protecting();
        }
    }

    /// The kernel may write to `range` at any time.
    pub fn exclude(&mut self, range: &Range<u64>) {
        self.release(range);
        self.regions.protection.excluded.set(&pages_of(range), Some(()));
        if !self.regions.protection.excluded.is_whole() {
            self.stop_protecting();
        }
    }

    /// A thread's stack is at `address`, where the kernel puts the frames of its signals.
    pub fn note_stack(&mut self, address: u64) {
        if let (range, Some(area)) = self.regions.space.areas.around(address)
            && area.protection & PROT_EXEC != 0
        {
            self.exclude(&range);
        }
    }

    /// Stops, unless the process has not begun. Then what is in the way may be gone in time.
    pub(super) fn stop_if_protecting(&mut self) {
        if self.regions.protection.wants_arming() {
            self.stop_protecting();
        }
    }

    /// From now on all writable code is compared.
    pub fn stop_protecting(&mut self) {
        self.release(&EVERYWHERE);
        self.regions.protection.stage = Stage::Stopped;
    }
}

impl<H: Host> Context<H> {
    /// A fragment for `pc` has taken its exit for a changed source. Returns whether that was only
    /// to give a sample.
    pub(super) fn take_sample(&mut self, process: &mut Process<H>, pc: u64) -> bool {
        if self.state.countdown >= 0 {
            return false;
        }
        self.state.countdown = SAMPLE_PERIOD;
        let page = pages_of(&(pc..pc + 1));
        process.note_stack(self.state.stack_pointer());
        let is_sampled =
            process.regions.find(pc).is_some_and(|found| found.trust == Trust::Sampled);
        if process.regions.protection.trust_at(pc).1 == Trust::Writable {
            // Its fragments need give no more samples.
            process.forget(page);
        } else if is_sampled && process.regions.protection.warm(&page) && self.get_ready(process) {
            protect(process, page);
        }
        true
    }

    /// Returns whether pages may be protected.
    fn get_ready(&mut self, process: &mut Process<H>) -> bool {
        /// By then a thread that has not come to the engine may never, unless it is made to.
        const PATIENT_ATTEMPTS: u64 = 32;
        let protection = &mut process.regions.protection;
        if protection.stage == Stage::Idle {
            (protection.stage, protection.attempts) = (Stage::Arming, 0);
        }
        protection.attempts += 1;
        let attempts = protection.attempts;
        if protection.stage == Stage::Arming && attempts.is_power_of_two() {
            let are_ready = H::call_to_arms(self, process, attempts == 1);
            self.follow_stage(process);
            if are_ready && process.regions.protection.stage == Stage::Arming {
                process.regions.protection.stage = Stage::Ready;
            } else if attempts == PATIENT_ATTEMPTS {
                process.peers().for_each(|peer| peer.recall(process));
            }
        }
        process.regions.protection.stage == Stage::Ready
    }
}

fn protect<H: Host>(process: &mut Process<H>, page: Range<u64>) {
    let protection = &mut process.regions.protection;
    let is_lent =
        protection.lent.iter().any(|&(_, start, end)| start < page.end && page.start < end);
    if is_lent || protection.excluded.overlaps(&page) || protection.protected.room() < MAX_RUNS / 4
    {
        return;
    }
    if set_protection(&page, PROT_READ | PROT_EXEC) {
        protection.protected.set(&page, Some(()));
        process.forget(page);
    } else {
        process.exclude(&page);
    }
}
