//! The two ways into the engine. Each has a [`Host`](crate::runtime::Host), and neither knows the
//! other: where a command's program uses the library, they meet only at the gates.

pub mod command;
pub mod in_process;
