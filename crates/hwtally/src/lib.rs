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

pub mod catalog;
mod counter;
#[cfg(feature = "criterion")]
pub mod criterion;
mod error;
mod event;
#[cfg(feature = "heat-map")]
mod heatmap;
mod layout;
#[cfg(feature = "report")]
mod meter;
mod reading;
#[cfg(feature = "report")]
pub mod regions;
mod scale;
#[cfg(all(test, target_os = "linux"))]
mod scripted;
mod source;
mod stamp;
mod sys;
mod target;
mod workload;

pub use counter::{Builder, Counter};
pub use error::{Error, ErrorKind};
#[cfg(feature = "heat-map")]
pub use heatmap::{HeatMap, Layer, OpenTile, Picture, Tile};
pub use hwtally_report::{Cause, Caveat, Reason, Scope, Source, Status, Tally, Value};
pub use reading::Reading;
#[cfg(feature = "report")]
pub use regions::region;
pub use source::emulated::SourceChoice;
pub use target::Target;

/// What the other hwtally crates need of this one. No promise of stability covers it.
#[doc(hidden)]
pub mod internal {
    pub use hwtally_pmu::{Metric, Preset};

    pub use crate::counter::{
        check_events, geometry, passes, reads_registers, uses_engine, with_metrics, with_pass,
        with_refusal, with_unlabelled, without_exec_watch,
    };
    pub use crate::error::error;
    pub use crate::event::definitions::Meaning;
    pub use crate::event::native::{Core, cores};
    pub use crate::event::sysfs::{Pmu, Pmus};
    pub use crate::event::tracepoint::tracefs;
    pub use crate::event::{items, meaning_here, modifier};
    pub use crate::reading::{since, thread_records};
    pub use crate::source::emulated::names::all as engine_events;
    pub use crate::source::emulated::{
        Feed, is_chosen as engine_is_chosen, is_named as source_is_named, thread_share, with_feed,
    };
    pub use crate::source::perf::advice::Permissions;
    pub use crate::source::perf::places::cgroup_root;
    pub use crate::source::perf::why_reads_are_calls;
    pub use crate::target::parse_cpu_list;

    /// For the C interface.
    pub mod embed {
        pub use hwtally_engine::thread::pause;

        pub use crate::counter::embed::*;
        pub use crate::event::names::{all as portable_events, of_the_kernel as generic_events};
        pub use crate::sys::fork::watch as watch_forks;
        pub use crate::sys::register::timestamp;
    }

    /// Work whose counts are known by construction.
    pub mod workload {
        pub use crate::workload::*;
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/guides/library.md")]
#[doc = include_str!("../../../docs/guides/regions.md")]
#[doc = include_str!("../../../docs/guides/heat-maps.md")]
#[doc = include_str!("../../../docs/guides/planning.md")]
#[doc = include_str!("../../../docs/reference/metrics.md")]
struct ManualExamples;
