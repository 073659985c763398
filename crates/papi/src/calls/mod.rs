//! The functions that C calls, by topic. Their doc comments go into `include/papi.h`.

mod component;
mod counting;
mod errors;
mod events;
/// cbindgen:ignore
mod fortran;
mod heatmap;
mod init;
/// cbindgen:ignore
mod likwid;
mod native_regions;
mod options;
mod overflow;
mod process;
mod profile;
mod rates;
mod regions;
mod sets;
mod threads;
mod timers;
mod unsupported;
