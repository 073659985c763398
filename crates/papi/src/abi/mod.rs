//! PAPI 7.0's constants and layouts, which programs have compiled in. `include/papi.h` is
//! generated from this crate, and a test compares each value and offset with PAPI's own header.
#![allow(missing_docs, non_camel_case_types)]

mod constants;
mod descriptions;
mod types;

pub use constants::*;
pub use descriptions::*;
pub use types::*;
