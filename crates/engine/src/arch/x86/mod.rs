//! x86-64.
//!
//! No register is set aside for the engine: emitted code reaches its data by RIP-relative
//! addresses, and spills a register when it needs one. These have roles:
//!
//! | Register | Role |
//! |---|---|
//! | RCX | the target of an indirect branch, on its way through the jump table |
//! | R11 | scratch; the number of a gate; with the models on, the fragments' own throughout |
//! | RAX | the arithmetic flags, where they must be saved |
//! | GS | the thread's data, where threads share a cache |
//! | R8 | the thunk that a signal entered |
//!
//! Emitted code never touches the guest's stack below its pointer, where the red zone is.

pub mod abi;
pub mod alternate_stack;
mod arrival;
mod asm;
pub mod bootstrap;
pub mod builtins;
mod call_number;
mod call_site;
mod cost;
pub mod cpu;
pub mod dataflow;
pub mod decoding;
pub mod departure;
pub mod emit;
pub mod faults;
pub mod frame;
pub mod gates;
pub mod instrument;
pub mod link;
#[cfg(any(test, feature = "dump"))]
pub mod listing;
pub mod parking;
pub mod point;
pub mod probe;
mod rseq;
pub mod segment;
pub mod shadow_stack;
pub mod simd;
#[cfg(test)]
mod snapshots;
pub mod state;
pub mod step;
pub mod stopped;
pub mod stubs;
pub mod switch;
pub mod thunk;
pub mod tlbs;
pub mod trace;
