//! The functions that C calls, by topic. Their doc comments go into `include/papi.h`.

mod component;
mod counting;
mod errors;
mod events;
mod heatmap;
mod init;
mod native_regions;
mod options;
mod overflow;
mod rates;
mod regions;
mod sets;
mod threads;
mod timers;
mod unsupported;
