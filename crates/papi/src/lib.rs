//! PAPI's C interface, served by hwtally. `docs/guides/papi.md` is the manual.
//!
//! A module imports only those of its own layer or an earlier one, and never in a circle:
//!
//! 1. C's side: `abi`, `failure`, `pointers`, `debug`, `release`.
//! 2. Counting: `clocks`, `signal`, `hardware`, `options`, `integers`, `counter`.
//! 3. Data by topic: `events`, `sets`, `component`, `threads`, `rates`, `regions`, `heatmap`,
//!    `process`.
//! 4. Where that data is kept: `library` for what threads share, `thread_state` for the rest.
//! 5. `boundary`, which lends a call its thread's state.
//! 6. `calls`, the exported functions.
//!
//! The exported functions are safe Rust: their parameters are references and the types of
//! `pointers`, for which the C caller vouches as the header asks.
#![cfg(target_os = "linux")]
#![allow(non_snake_case)]

pub mod abi;
mod boundary;
mod calls;
mod clocks;
mod component;
mod counter;
mod debug;
mod events;
mod failure;
mod hardware;
mod heatmap;
mod integers;
mod library;
mod options;
/// cbindgen:ignore
mod pointers;
mod process;
mod rates;
mod regions;
/// cbindgen:ignore
mod release;
mod sets;
mod signal;
mod thread_state;
mod threads;
