//! All that depends on the instruction set: decoding, costs, emitting, stubs, signal frames and the
//! roles of registers. No other module names a register, an opcode or the size of a page.
//!
//! A [`Trace`] chooses instructions, and [`emit`] writes their copy, a *fragment*. The copy depends
//! on nothing but the trace, its [`Placement`] and its [`Instruments`]. So when a signal interrupts
//! a fragment, emitting it again tells the guest's exact state there, and no map is kept.
//!
//! The files here are common to all instruction sets. Each set has a folder, chosen by `cfg`, that
//! must provide the names in the list below. Nothing here knows of threads, locks or hosts.

mod cost;
mod fragment;
mod gate;
pub mod log;
pub mod stacks;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use cost::Cost;
pub use fragment::{Entry, Exit, ExitKind, Fixup, Stop, Trust};
pub use gate::{Census, Gate};
#[cfg(target_arch = "x86_64")]
use x86 as native;

#[cfg(feature = "dump")]
pub use native::listing::Disassembler;
pub use native::{
    abi, bootstrap, builtins, cpu, departure, faults, gates, link, parking, probe, segment,
    shadow_stack, simd, switch, tlbs,
};
pub use native::{
    alternate_stack::AlternateStack,
    dataflow::{CORE, OPCODES, mnemonic},
    decoding::Decoding,
    emit::{MAX_CODE, MAX_EXITS, MAX_FIXUPS, Output, Placement, emit},
    frame::{Action, Frame},
    instrument::{Counters, FirstLevel, Instruments, MAX_REFERENCES, Modelling, Stacking},
    point::Point,
    state::{Absence, State},
    step::{Flow, Step},
    stopped::Stopped,
    stubs::{Passage, Stubs},
    thunk::{Thunk, Thunks},
    trace::{MAX_INSTRUCTION, MAX_SAVED, MAX_STEPS, Trace},
};

/// Counters per dirty mark. A reading folds only the marked groups.
pub const GROUP: usize = 16;
