//! PAPI's C interface, served by hwtally. `docs/guides/papi.md` is the manual.
//!
//! The exported functions are safe Rust: their parameters are references and the types of
//! `pointers`, for which the C caller vouches as the header asks.
#![cfg(target_os = "linux")]
#![allow(non_snake_case)]

pub mod abi;
mod bare;
mod boundary;
mod calls;
mod clocks;
mod component;
mod debug;
mod events;
mod failure;
mod hardware;
mod heatmap;
mod library;
mod meter;
/// cbindgen:ignore
mod pointers;
mod rates;
mod regions;
mod sets;
mod signal;
mod thread_state;
mod threads;
