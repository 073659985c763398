//! Counts what x86-64 code does, exactly and without a PMU.
//!
//! The engine copies the running code to a cache, adds one counter increment to each basic block,
//! and runs the copy. A total is the sum over blocks of executions times the block's own counts.
//! [`command`] does that to a whole command and [`thread`] to the calling thread. Off x86-64 Linux
//! both exist and answer [`Loss::Absent`].
//!
//! This crate is internal to hwtally and promises no API. `docs/reference/engine.md` says what is
//! counted.

mod geometry;
mod locator;
mod loss;
mod work;

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
mod absent;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod arch;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod counts;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod host;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod model;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod os;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod runtime;

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
pub use absent::*;
pub use geometry::Geometry;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub use host::{command, in_process as thread};
pub use locator::{Locator, Object, SharedLocator};
pub use loss::Loss;
pub use work::{Count, Counts, ThreadCounts, Totals};

/// Whether this build has an engine.
pub const PRESENT: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));
