//! Counts what x86-64 code does, exactly and without a PMU.
//!
//! The engine copies the running code, the *guest*, to a cache, adds one counter increment to each
//! basic block, and runs the copy. A total is the sum over blocks of executions times the block's
//! own counts. [`command`] does that to a whole command and [`thread`] to the caller's threads. Off
//! x86-64 Linux both exist and answer [`Loss::Absent`].
//!
//! This crate is internal to hwtally and promises no API. `docs/reference/engine.md` says what is
//! counted.
//!
//! # Layers
//!
//! A module imports only those below it.
//!
//! | Module | Holds |
//! |---|---|
//! | `host` | the two ways in: a command, and the user's own process |
//! | `runtime` | threads, code caches, dispatch, signals and system calls |
//! | `counts`, `model` | counter tables and the ledger; the cache and branch models |
//! | `os` | raw system calls, mappings, the lock, ELF files |
//! | `arch` | all that depends on the instruction set |
//! | `work`, `loss`, `reach`, `geometry`, `locator`, `recorder`, `fixed` | plain data |
//!
//! # In the guest's stead
//!
//! The engine may interrupt the guest anywhere, even inside `malloc` and with the guest's thread
//! pointer loaded. So all that runs below dispatch or a signal allocates nothing, touches no
//! thread-local, makes raw system calls and never panics.
//!
//! # Debugging
//!
//! Debug builds check the runtime's invariants, and abort with a line on standard error. With the
//! feature `dump`, each fragment is disassembled into the file that `HWTALLY_ENGINE_DUMP` names.
//! The folder `snapshots` has the emitted code of typical blocks.

mod geometry;
mod locator;
mod loss;
mod reach;
mod recorder;
mod work;

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
mod absent;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod arch;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod counts;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod fixed;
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
pub use locator::{Boundary, Locator, Moment, Object, OldMap, Process, SharedLocator};
pub use loss::Loss;
pub use reach::Reach;
pub use recorder::{Call, Recorder, SharedRecorder, Stacks, Way};
pub use work::{Count, Counts, ThreadCounts, Totals};

/// Whether this build has an engine.
pub const PRESENT: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));
