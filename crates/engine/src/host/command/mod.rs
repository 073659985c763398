//! Counts a whole command, with every thread and process that it starts.
//!
//! The launcher makes a [`Session`], and its child calls [`Session::exec`]. That, and every later
//! `exec` of the command, starts an *image* of the launcher's own executable, which [`take_over`]
//! has made. It loads the program that was meant, as the kernel would, and runs it in the engine
//! from its first instruction. The counts go to shared memory, the *ledger*.
//!
//! Invariant: whatever runs natively has left a loss in the ledger first, so a short count is never
//! read.

mod all_threads;
mod annexes;
mod archives;
mod boot;
mod census;
mod charges;
mod crash_stack;
mod description;
mod exec;
mod hand_over;
mod hooks;
mod image;
mod launcher;
mod limits;
mod maker;
mod mappings;
mod notices;
mod outsiders;
mod own_file;
mod phases;
mod random;
mod reliance;
mod remote_writes;
mod rings;
mod room;
mod sandbox;
mod script;
mod session;
mod sleepers;
mod spawn;
mod stack;
mod writes;

pub use maker::take_over;
pub use session::Session;

pub use crate::os::elf::try_loading;
