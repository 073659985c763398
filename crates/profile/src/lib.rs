//! From places in machine code to functions and source lines, and from there to other tools.
//!
//! [`Symbols`] reads the ELF files of any architecture, on any architecture. [`unwind()`] finds the
//! callers in a copy of a stack, and [`Export`] writes a profile for other tools. Nothing here counts,
//! and nothing but `Symbols` and [`UnwindTable`] reads a file.

#![forbid(unsafe_code)]

mod demangle;
mod export;
mod jit;
mod kernel;
mod symbols;
mod unwind;

pub use export::Export;
pub use jit::{JitFunction, JitLog, When};
pub use kernel::KernelSymbols;
pub use symbols::{Detail, Inlined, Location, NO_SYMBOL, STUBS, SourceLine, SymbolId, Symbols};
pub use unwind::{Architecture, Code, Ending, Registers, Rule, UnwindTable, Walk, unwind};
