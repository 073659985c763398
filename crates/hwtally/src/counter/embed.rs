//! What the C interface needs of a counter beyond the public calls.

pub use super::partial::{cpus_of_partial, is_short};
use hwtally_report::{Scope, Status};

use super::{Builder, Counter};
use crate::Reading;
use crate::event::{Event, Kind, Modes};
use crate::layout::Recipe;
use crate::source::perf::Tap;

/// Settings that follow PAPI's rules where those differ from ours.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tuning {
    /// The scope of the events that name none and can tell the levels apart.
    pub scope: Option<Scope>,
    /// Leaves out what the target's threads start later.
    pub without_descendants: bool,
    /// Opens the kernel's counters so that each can be given a period at which to interrupt.
    pub interrupts: bool,
}

impl Tuning {
    /// Gives these settings to a builder.
    pub fn apply(self, builder: Builder) -> Builder {
        Builder { tuning: self, ..builder }
    }

    pub(crate) fn narrow(&self, events: &mut [Event]) {
        for event in events {
            let has_levels = match &event.kind {
                Kind::Clock(_) => false,
                Kind::Perf(perf) => {
                    let mut pmus = perf.encodings.iter().filter_map(|own| own.pmu.as_ref());
                    perf.modes == Modes::Separate && pmus.all(|pmu| pmu.is_core)
                }
                _ => true,
            };
            event.scope = event.scope.or(self.scope.filter(|_| has_levels));
        }
    }
}

/// Whether the events need more counters than a core has, and so take turns on them.
pub fn takes_turns(counter: &Counter) -> bool {
    counter.layout.takes_turns
}

/// Lets the open interval count from `reading`, which was just taken of it. Unlike an `end` and a
/// `begin`, this misses nothing that the target does meanwhile.
pub fn restart(counter: &mut Counter, reading: &Reading) {
    if reading.stamp == counter.stamp.in_this_process() {
        counter.start.copy_from_slice(&reading.end);
        counter.stamp.advance();
    }
}

/// Runs or halts the kernel counters of the open interval, if it was tuned for interrupts.
pub fn set_running(counter: &mut Counter, running: bool) {
    match (counter.is_counting(), running) {
        (true, true) => counter.probes.resume(),
        (true, false) => counter.probes.stop(),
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
        .filter_map(|slot| counter.probes.groups().find_map(|g| g.descriptor(slot.value)))
        .collect()
}

/// Reads plain counts straight from their registers, for as long as the kernel leaves them there.
///
/// It reads no clock: a group that has lost no time loses none while its pages stay the same.
#[derive(Default)]
pub struct Shortcut {
    /// The interval that `taps` belong to; 0 for none.
    stamp: u64,
    taps: Vec<Tap>,
}

impl Shortcut {
    /// Room for this many values, so that renewing allocates nothing.
    pub fn with_room(values: usize) -> Self {
        Self { stamp: 0, taps: Vec::with_capacity(values) }
    }

    /// Follows on from the latest reading of `counter`, if all its values are exact and plain.
    pub fn renew(&mut self, counter: &mut Counter, latest: &Reading, values: usize) {
        self.stamp = 0;
        self.taps.clear();
        if latest.stamp != counter.stamp.in_this_process()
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
            match counter.probes.groups().find_map(|group| group.tap(slot.value, from)) {
                Some(tap) => self.taps.push(tap),
                None => return,
            }
        }
        self.stamp = latest.stamp;
    }

    /// Fills `counts`, which has the length that `renew` was given. If this gives `None` they are
    /// void, and a full reading must be taken.
    #[inline(always)]
    pub fn read(&self, counter: &Counter, counts: &mut [i64]) -> Option<()> {
        (self.stamp == counter.stamp.in_this_process()).then_some(())?;
        for (tap, count) in self.taps.iter().zip(counts) {
            // SAFETY: the stamp shows that the tap's counter is alive, in this process. It is not
            // `Send`, so this is its thread.
            *count = unsafe { tap.read() }?.cast_signed();
        }
        Some(())
    }
}
