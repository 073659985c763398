//! PAPI's C interface, served by hwtally. `docs/guides/papi.md` is the manual.
//!
//! The exported functions are safe Rust: their parameters are references and the types of
//! `pointers`, for which the C caller vouches as the header asks.
#![cfg(target_os = "linux")]
#![allow(non_snake_case)]

pub mod abi;
mod bare;
mod boundary;
mod component;
mod events;
mod failure;
mod hardware;
mod heatmap;
mod library;
mod meter;
mod options;
mod overflow;
/// cbindgen:ignore
mod pointers;
mod rates;
mod regions;
mod sets;
mod threads;
mod timers;
mod unsupported;
