//! Count what your code makes the processor do.
//!
//! A [`Counter`] is built from event names and measures a stretch of code. The result is a
//! [`Tally`], in which every [`Value`] says how it was obtained, or why it is missing.
//!
//! ```
//! use hwtally::Counter;
//!
//! let data = vec![1; 1000];
//! let mut counter = Counter::new(["instructions", "page-faults", "wall-time"])?;
//! let (sum, tally) = counter.measure(|| data.iter().sum::<u64>())?;
//! println!("{tally}");
//! let instructions: Option<u64> = tally["instructions"].count();
//! # assert_eq!(sum, 1000);
//! # Ok::<(), hwtally::Error>(())
//! ```
//!
//! Events have the names that `perf stat` gives them. [`Counter::builder`] counts other
//! [`Target`]s than the calling thread, and [`Reading`] serves hot loops. On operating systems
//! other than Linux the clocks work and every other event is missing.
//!
//! [`region`] tells which parts of a program the counts belong to, and [`HeatMap`] which parts of
//! a picture.

mod backend;
pub mod catalog;
pub mod command;
mod counter;
#[cfg(feature = "criterion")]
pub mod criterion;
#[doc(hidden)]
pub mod embed;
mod error;
mod event;
#[cfg(feature = "heat-map")]
mod heatmap;
mod layout;
pub mod machine;
#[cfg(feature = "report")]
pub mod regions;
#[cfg(target_os = "linux")]
pub mod sampling;
#[cfg(all(test, target_os = "linux"))]
mod scripted;
mod settings;
#[cfg(feature = "report")]
pub mod suite;
mod sys;
mod target;
pub mod workload;

pub use counter::{Builder, Counter, Reading, ThreadTally};
pub use error::{Error, ErrorKind};
#[cfg(feature = "heat-map")]
pub use heatmap::{HeatMap, Layer, OpenTile, Picture, PictureParts, Tile};
pub use hwtally_report::{Cause, Caveat, Reason, Scope, Source, Status, Tally, Value};
pub use machine::Machine;
#[cfg(feature = "report")]
pub use regions::region;
pub use settings::SourceChoice;
pub use target::Target;

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/guides/library.md")]
#[doc = include_str!("../../../docs/guides/regions.md")]
#[doc = include_str!("../../../docs/guides/heat-maps.md")]
#[doc = include_str!("../../../docs/guides/planning.md")]
#[doc = include_str!("../../../docs/reference/crates.md")]
#[doc = include_str!("../../../docs/reference/metrics.md")]
struct ManualExamples;
