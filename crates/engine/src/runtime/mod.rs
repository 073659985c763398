//! The engine for x86-64 Linux.
//!
//! Each thread of the counted program, the *guest*, has a `Context`: a code cache of *fragments*,
//! their counters, and a stack for the engine. A fragment leaves through *exits*; an exit leads to
//! `dispatch` until it is linked to the fragment for its target.
//!
//! The engine may interrupt the guest anywhere, even inside `malloc` and with the guest's thread
//! pointer loaded. So all that runs below `dispatch` or a signal allocates nothing, touches no
//! thread-local, makes raw system calls and never panics. It runs with signals blocked and holds
//! the one lock of the process.

pub mod cache;
pub mod context;
pub mod dispatch;
pub mod handlers;
pub mod pool;
pub mod process;
pub mod regions;
pub mod signal;
pub mod syscall;
