//! From places in machine code to functions and source lines, and from there to other tools.
//!
//! [`Symbols`] reads the ELF files of any architecture, on any architecture. [`Export`] writes
//! a profile for other tools. Nothing here counts, and nothing but `Symbols` reads a file.

#![forbid(unsafe_code)]

mod demangle;
mod export;
mod symbols;

pub use export::Export;
pub use symbols::{Detail, Inlined, Location, STUBS, SymbolId, Symbols};
