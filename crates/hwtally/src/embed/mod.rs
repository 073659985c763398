//! What the C and Python interfaces need beyond the public calls. No promise of stability covers it.

mod partial;

pub use hwtally_engine::thread::{claim_signal, modelled_visits, pause};
use hwtally_report::Status;
pub use partial::{cpus_of_partial, is_short};

use crate::backend::perf::LiveRegister;
use crate::counter::{Builder, Counter, Reading};
pub use crate::event::emulated::all as engine_events;
pub use crate::event::names::of_the_kernel as generic_events;
use crate::layout::Recipe;
pub use crate::settings::PapiSettings;
pub use crate::sys::fork::watch as watch_forks;
pub use crate::sys::register::timestamp;

/// Whether the value at `index` is that of a formula which is not a count.
pub fn is_fraction(counter: &Counter, index: usize) -> bool {
    let recipe = counter.layout.entries.get(index).map(|entry| &entry.recipe);
    matches!(recipe, Some(Recipe::Formula(derived)) if !derived.formula.is_count())
}

impl PapiSettings {
    /// Gives these settings to a builder.
    pub fn apply(self, mut builder: Builder) -> Builder {
        builder.settings.papi = self;
        builder
    }
}

/// Whether the events need more counters than a core has, and so take turns on them.
pub fn takes_turns(counter: &Counter) -> bool {
    counter.layout.takes_turns
}

/// Lets the open interval count from `reading`, which was just taken of it. Unlike an `end` and a
/// `begin`, this misses nothing that the target does meanwhile.
pub fn restart(counter: &mut Counter, reading: &Reading) {
    if reading.interval == counter.interval.in_this_process() {
        counter.start.copy_from_slice(&reading.end);
        counter.interval.advance();
    }
}

/// Runs or halts the kernel counters of the open interval, if it was tuned for interrupts.
pub fn set_running(counter: &mut Counter, running: bool) {
    match (counter.is_counting(), running) {
        (true, true) => counter.readers.resume(),
        (true, false) => counter.readers.stop(),
        (false, _) => {}
    }
}

/// The descriptors of the kernel counters whose sum is the value at `index`. There are none for a
/// formula, a clock or an emulated event.
#[cfg(target_os = "linux")]
pub fn descriptors(counter: &mut Counter, index: usize) -> Vec<std::os::fd::RawFd> {
    // A parent's descriptors are not a forked child's to change.
    if counter.reopen_after_fork().is_err() {
        return Vec::new();
    }
    let layout = counter.layout.clone();
    let slots = layout.entries[index].slots();
    slots
        .filter_map(|slot| counter.readers.groups().find_map(|g| g.descriptor(slot.value)))
        .collect()
}

/// Reads plain counts straight from their registers, for as long as the kernel leaves them there.
///
/// It reads no clock: a group that has lost no time loses none while its pages stay the same.
#[derive(Default)]
pub struct DirectReader {
    /// The interval that `registers` belong to; 0 for none.
    interval: u64,
    registers: Vec<LiveRegister>,
}

impl DirectReader {
    /// Room for this many values, so that renewing allocates nothing.
    pub fn with_room(values: usize) -> Self {
        Self { interval: 0, registers: Vec::with_capacity(values) }
    }

    /// Follows on from the latest reading of `counter`, if all its values are exact and plain.
    pub fn renew(&mut self, counter: &mut Counter, latest: &Reading, values: usize) {
        self.interval = 0;
        self.registers.clear();
        if latest.interval != counter.interval.in_this_process()
            || (0..values).any(|index| is_short(latest, index))
        {
            return;
        }
        for (index, entry) in latest.layout.entries.iter().enumerate().take(values) {
            let Recipe::Counted(counted) = &entry.recipe else { return };
            let (Some(slot), Status::Exact) = (counted.plain_slot(), latest.status(index)) else {
                return;
            };
            let from = latest.start[slot.value];
            match counter.readers.groups().find_map(|group| group.live_register(slot.value, from)) {
                Some(register) => self.registers.push(register),
                None => return,
            }
        }
        self.interval = latest.interval;
    }

    /// Fills `counts`, which has the length that `renew` was given. If this gives `None` they are
    /// void, and a full reading must be taken.
    #[inline(always)]
    pub fn read(&self, counter: &Counter, counts: &mut [i64]) -> Option<()> {
        (self.interval == counter.interval.in_this_process()).then_some(())?;
        for (register, count) in self.registers.iter().zip(counts) {
            // SAFETY: the interval's id shows that the register's counter is alive, in this process.
            // It is not `Send`, so this is its thread.
            *count = unsafe { register.read() }?.cast_signed();
        }
        Some(())
    }
}
