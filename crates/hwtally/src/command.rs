//! Counting a whole command with the engine, for programs that launch commands.
//!
//! The engine runs a command inside an image of the launching program. So that program calls
//! [`take_over`] at its start, builds a counter of [`Target::Children`](crate::Target::Children)
//! with a [`Launch`], and starts the command with [`Session::exec`] of the counter's
//! [`session`](crate::Counter::session). Where there is no session, a plain exec is counted.
//!
//! ```
//! use hwtally::command::Launch;
//! use hwtally::{Counter, Target};
//!
//! let builder = Counter::builder().target(Target::Children).launch(Launch::default());
//! let counter = builder.build(["page-faults"])?;
//! assert!(counter.session().is_none(), "the kernel counts this event");
//! # Ok::<(), hwtally::Error>(())
//! ```

pub use crate::event::definitions::PAST_THRESHOLD;
pub use crate::event::qualifiers::{per_core, with_filter};
pub use hwtally_engine::command::{Session, take_over};
use hwtally_engine::{Count, Counts};
use hwtally_report::Record;

use crate::counter::Reading;
use crate::event::emulated::Sum;
use crate::layout::times;
pub use crate::settings::Launch;

/// Whether the engine kept control of the command up to `reading`, and counted something.
#[must_use]
pub fn was_counted(reading: &Reading) -> bool {
    reading.threads.as_ref().is_some_and(|threads| !threads.is_empty())
}

/// Whether the command left a process running, whose further work `reading` lacks.
#[must_use]
pub fn was_outlived(reading: &Reading) -> bool {
    reading.is_outlived()
}

/// The reading of the `earlier` phases, with what was counted between two later readings added.
/// A command's [`Session`] must have been [switched](Session::switch) at the same times.
///
/// # Panics
/// If they are of different counters.
#[must_use]
pub fn followed_by(earlier: &Reading, from: &Reading, to: &Reading) -> Reading {
    earlier.followed_by(from, to)
}

/// The engine's events of `reading`, with their values for a part of the command's counts, such as
/// a function's.
#[must_use]
pub fn records_of(reading: &Reading, part: &Counts) -> Vec<Record> {
    // What was left running may go on to any function.
    let mut part = *part;
    part[Count::LeftRunning] = was_outlived(reading).into();
    reading.layout.records_of_counts(&part)
}

/// Makes missing the times among `records`, and what is computed from them. It is for a command
/// that has turned on the models by itself, as for its regions.
pub fn withhold_times(records: &mut [Record]) {
    for record in records {
        withhold_times(&mut record.inputs);
        if record.formula.is_some() {
            record.recompute();
        } else if record.value.is_some() && times::is_time(record) {
            *record = record.clone().missing(times::slowed());
        }
    }
}

/// Some of the engine's events. It works out their values far more quickly than [`records_of`].
#[derive(Clone, Debug)]
pub struct Events(Vec<Sum>);

impl Events {
    /// All those of `reading`.
    #[must_use]
    pub fn of(reading: &Reading) -> Self {
        Self(reading.layout.sums().map(|(_, sum)| sum).collect())
    }

    /// Those with these `names`, in their order, or `None` if `reading` lacks one.
    pub fn named<'a>(reading: &Reading, names: impl Iterator<Item = &'a str>) -> Option<Self> {
        let find = |name| Some(reading.layout.sums().find(|&(own, _)| own == name)?.1);
        names.map(find).collect::<Option<_>>().map(Self)
    }

    /// The counts that they depend on, each once.
    #[must_use]
    pub fn counts(&self) -> Vec<Count> {
        let mut counts: Vec<_> = self.0.iter().flat_map(Sum::counts).collect();
        counts.sort_by_key(|&count| count as usize);
        counts.dedup();
        counts
    }

    /// The value of each for a `part` of the command's counts.
    pub fn values(&self, part: &Counts) -> impl Iterator<Item = u64> {
        self.0.iter().map(|sum| sum.value(|count| part[count]))
    }
}

/// Has the programs that this process starts from now on run at the same addresses each time.
/// Returns whether the system allows that. It is safe between `fork` and `exec`.
pub fn fix_layout() -> bool {
    #[cfg(target_os = "linux")]
    {
        const QUERY: libc::c_ulong = 0xffff_ffff;
        // SAFETY: it takes no pointers.
        unsafe {
            libc::personality((libc::personality(QUERY) | libc::ADDR_NO_RANDOMIZE) as _) != -1
        }
    }
    #[cfg(not(target_os = "linux"))]
    false
}
