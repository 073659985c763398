//! From the guest's code to a fragment. Pure: it reads bytes and writes bytes.
//!
//! A [`Trace`] chooses the instructions, and [`emit`] writes their copy. The copy depends on
//! nothing but the trace and its [`Placement`], so when a signal interrupts a fragment, emitting it again
//! tells the guest's exact state at that [`Point`]. No map of the cache has to be kept.

pub mod asm;
pub mod cost;
pub mod emit;
pub mod instrument;
#[cfg(test)]
mod listing;
pub mod point;
pub mod shadow_stack;
#[cfg(test)]
mod snapshots;
pub mod stubs;
pub mod trace;

pub use cost::Cost;
use cost::Costs;
pub use emit::{Exit, ExitKind, MAX_CODE, MAX_EXITS, Output, Placement, emit};
pub use instrument::plan::MAX_REFERENCES;
pub use point::Point;
pub use trace::{Decoding, Entry, Flow, Gate, MAX_SAVED, MAX_STEPS, Step, Stop, Trace};
