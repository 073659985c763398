//! Runs a guest's threads in their code caches.
//!
//! A fragment leaves through *exits*. An exit leads to `dispatch` until it is linked to the
//! fragment for its target. A thread that cannot be followed *detaches*: it goes on natively, and
//! its counts are lost. What differs between a command and the user's own process is up to the
//! [`Host`].
//!
//! # Who may touch what
//!
//! | Data | Belongs to | Reached by |
//! |---|---|---|
//! | [`Context`]: registers, counters, models | one thread | its one `Owned`, or the stubs |
//! | [`Process`]: regions, handlers, every code cache | the holder of the lock | a [`Guard`] |
//! | the pool of contexts | all threads | atomics |
//!
//! A code cache may serve one thread, yet it belongs to the process, because any thread may unmap the
//! code that it copies. While the engine runs, signals are blocked or deferred, so it is
//! never entered twice on one thread.

pub mod address_space;
mod arming;
mod audits;
mod cache;
mod census;
pub mod changes;
mod context;
pub mod crash;
pub mod deferral;
mod dispatch;
#[cfg(feature = "dump")]
mod dump;
pub mod handlers;
mod host;
mod kernel_writes;
mod lessons;
mod models;
mod native;
pub mod nudge;
mod patches;
mod pool;
pub mod pristine;
mod process;
pub mod protection;
mod ranges;
mod regions;
pub mod sandbox;
mod sharing;
mod signal;
pub mod spawn;
mod stacks;
pub mod syscall;
pub mod tracing;
mod translate;
mod write_faults;

pub use cache::ARCHIVE_PARTS;
pub use census::Peer;
pub use context::{Client, Context};
pub use host::Host;
pub use pool::MAX_THREADS;
pub use process::{Guard, Process, Runtime, Tools};
