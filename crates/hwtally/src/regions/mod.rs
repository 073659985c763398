//! Named regions: which parts of a program the counts belong to.
//!
//! ```
//! hwtally::regions::count(["instructions", "wall-time"])?;
//! for line in ["3 1 2", "5 4"] {
//!     let _line = hwtally::region("line");
//!     let mut words: Vec<_> = line.split(' ').collect();
//!     let _sort = hwtally::region("sort");
//!     words.sort();
//! }
//! let so_far = hwtally::regions::snapshot();
//! assert_eq!(so_far.get(&["line", "sort"]).map(|sort| sort.calls()), Some(2));
//! # Ok::<(), hwtally::Error>(())
//! ```
//!
//! Regions nest and recurse on any number of threads, and are summed by path. When the program
//! ends, they are printed on stderr, saved where `HWTALLY_OUTPUT` says, or handed to the
//! `hwtally stat` that runs it. No misuse stops the program: it is named in the report.

mod call_counts;
pub(crate) mod channel;
mod destination;
mod output;
mod recorder;
mod registry;
mod settings;
mod snapshot;
mod this_thread;
mod totals;

use std::marker::PhantomData;

use hwtally_engine::thread::pause;

use crate::error::Error;
pub use channel::{Collector, Request};
pub use hwtally_report::Spread;
use recorder::Call;
pub use snapshot::{Region, Snapshot, Thread};

/// Counts this thread's work under `name`, until the guard is dropped.
///
/// ```
/// fn parse(text: &str) -> Vec<u32> {
///     let _region = hwtally::region("parse");
///     text.split(',').flat_map(str::parse).collect()
/// }
/// # assert_eq!(parse("1,2"), [1, 2]);
/// ```
///
/// The [`regions`](crate::regions) module tells what is counted, and where the results go.
#[inline(always)]
pub fn region(name: &str) -> Guard {
    Guard(this_thread::begin(name, &pause()), PhantomData)
}

/// An open region, which ends when this is dropped. Bind it to a name: `let _ =` drops it at once.
///
/// It stays on its thread:
///
/// ```compile_fail
/// let guard = hwtally::region("here");
/// std::thread::spawn(move || drop(guard));
/// ```
#[derive(Debug)]
#[must_use = "the region ends when its guard is dropped"]
pub struct Guard(Call, PhantomData<*const ()>);

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        this_thread::end_call(self.0, &pause());
    }
}

/// Opens a region that [`end`] closes, where a guard has no scope to live in.
///
/// ```
/// hwtally::regions::begin("load");
/// let text = std::fs::read_to_string("Cargo.toml");
/// hwtally::regions::end("load");
/// ```
#[inline(always)]
pub fn begin(name: &str) {
    this_thread::begin(name, &pause());
}

/// Ends this thread's innermost open region called `name`, and any that are open within it.
#[inline(always)]
pub fn end(name: &str) {
    this_thread::end(name, &pause());
}

/// Forgets this thread's calls of `name` so far, such as those of a warm-up. The regions around and
/// within it keep theirs. Tells whether it could: not while the region is open, nor in a suite.
///
/// ```
/// drop(hwtally::region("solve"));
/// assert!(hwtally::regions::reset("solve"));
/// drop(hwtally::region("solve"));
/// assert_eq!(hwtally::regions::snapshot().get(&["solve"]).unwrap().calls(), 1);
/// ```
pub fn reset(name: &str) -> bool {
    this_thread::reset(name, &pause())
}

/// Chooses the events and metrics of all regions, as [`Counter::new`](crate::Counter::new) takes
/// them. `HWTALLY_EVENTS` and `hwtally stat -e` overrule it.
///
/// This is for a program's `main`; a library should leave the choice to its users. If nobody
/// chooses, regions count time, page faults and what a PMU offers, and never start the engine.
///
/// # Errors
/// If an event is unknown, or other events have been chosen or counted already.
pub fn count(events: impl IntoIterator<Item: AsRef<str>>) -> Result<(), Error> {
    let _paused = pause();
    settings::choose(events.into_iter().map(|event| event.as_ref().to_owned()).collect())
}

/// Whether anyone waits for this program's regions: a [`Collector`], or the file of `HWTALLY_OUTPUT`.
/// It settles their events, as the first region does.
pub fn are_wanted() -> bool {
    let _paused = pause();
    let settings = settings::get();
    settings.stat.is_some() || settings.output.is_some()
}

/// The calls that have ended so far, on every thread. Counting goes on.
pub fn snapshot() -> Snapshot {
    let _paused = pause();
    Snapshot::new(this_thread::undisturbed(|| registry::current().report(false)))
}
