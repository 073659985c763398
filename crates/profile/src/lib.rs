//! From places in machine code to functions and source lines, and from there to other tools.
//!
//! [`Symbols`] reads the ELF files of any architecture, on any architecture. [`callgrind`] writes
//! the format that KCachegrind opens. Nothing here counts, and nothing but `Symbols` reads a file.

#![forbid(unsafe_code)]

pub mod callgrind;
mod demangle;
mod symbols;

pub use symbols::{Detail, Inlined, Location, STUBS, SymbolId, Symbols};
