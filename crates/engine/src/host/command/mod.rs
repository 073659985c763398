//! Counts a whole command, with every thread and process that it starts.
//!
//! The launcher makes a [`Session`], and its child calls [`Session::exec`]. That, and every later
//! `exec` of the command, starts the launcher's own executable again. There [`take_over`] loads the
//! program that was meant, as the kernel would, and runs it in the engine from its first
//! instruction. The counts go to shared memory, the *ledger*.

mod boot;
pub(crate) mod exec;
pub(crate) mod own_file;
mod session;
pub(crate) mod spawn;

pub use crate::os::elf::try_loading;
pub use boot::take_over;
pub use session::Session;
