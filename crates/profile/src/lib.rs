//! From places in machine code to functions and source lines, and from there to other tools.
//!
//! [`Symbols`] reads the ELF files of any architecture, on any architecture. [`Export`] writes
//! a profile for other tools. Nothing here counts, and nothing but `Symbols` reads a file.

#![forbid(unsafe_code)]

mod demangle;
mod export;
mod jit;
mod symbols;

pub use export::Export;
pub use jit::{JitFunction, JitLog, When};
pub use symbols::{Detail, Inlined, Location, NO_SYMBOL, STUBS, SourceLine, SymbolId, Symbols};
