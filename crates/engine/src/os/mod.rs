//! The engine's way to Linux.
//!
//! Invariant: nothing here allocates, or touches `errno` or another thread-local, so all of it may
//! run in the guest's stead. An address that the guest supplied is tested before it is read.

pub mod apart;
pub mod bpf;
pub mod elf;
pub mod executable;
pub mod files;
pub mod invariant;
pub mod lock;
pub mod locking;
pub mod maps;
pub mod memory;
pub mod seccomp;
pub mod signal;
pub mod sys;
pub mod task;
