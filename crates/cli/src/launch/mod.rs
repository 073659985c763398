//! Runs a command as if hwtally were not there, for every sub-command that measures one.
//!
//! The command gets the signals, limits and input that it would have got from the shell.

mod child;
pub mod conditions;
mod exec;
mod held;
mod inherited;
mod input;
#[cfg(target_os = "linux")]
pub mod memory;
pub mod open_files;
#[cfg(target_os = "linux")]
pub mod privileged;
mod running;
mod signals;

pub use conditions::Conditions;
pub use exec::exists;
pub use input::Input;
pub use running::{Ending, Running, Start};
pub use signals::Signals;
