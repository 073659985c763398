//! What processors can count, from the Pentium to today.
//!
//! For any [`Cpu`], on any machine, this crate answers three questions: what can it count
//! ([`Cpu::events`]), what goes into its registers ([`Cpu::encode`], [`Cpu::decode`]), and do
//! these events fit together ([`Planner`])? It is `no_std`, makes no system call and parses
//! nothing at start-up, so a kernel or hypervisor can use it: see [`Registers`].
//!
//! ```
//! use hwtally_pmu::{Cpu, Planner};
//!
//! let cpu = Cpu::named("pentium3")?;
//! assert_eq!(cpu.encode("inst_retired:u")?.registers(), [("EVTSEL", 0x4100c0)]);
//!
//! let events = [cpu.encode("MUL")?, cpu.encode("DIV")?];
//! let planner = Planner::new(&events);
//! assert_eq!(planner.plan()?.passes().len(), 2);
//! assert_eq!(planner.conflict().unwrap().reason(), "both can only use counter 1");
//! # Ok::<(), hwtally_pmu::Error>(())
//! ```
//!
//! A [`Preset`] or a [`Metric`] has one name on every processor, and is a [`formula`] over the
//! events of each.
//!
//! The `vendor` feature adds `EventPath`, which reads vendors' JSON files and needs `std`.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(feature = "vendor")]
extern crate std;

mod catalog;
mod counters;
mod cpu;
mod decode;
mod entry;
mod error;
mod event;
mod extras;
pub mod formula;
mod id;
mod layout;
mod plan;
mod portable;
mod program;
mod record;
mod spec;
mod table;
#[cfg(feature = "vendor")]
mod vendor;

pub use counters::Counters;
pub use cpu::{Cpu, Family};
pub use entry::Entry;
pub use error::{Error, ErrorKind, listing};
pub use event::{Event, Perf};
pub use extras::{Extras, UncoreEvent, VendorMetric};
pub use id::CpuId;
pub use plan::{Conflict, Pass, Placement, Plan, Planner};
pub use portable::{Mapping, Metric, Platform, Preset, Rule};
pub use program::{Register, Registers, Running, Space};
#[cfg(feature = "vendor")]
pub use vendor::EventPath;

/// What only the importer and the benchmark in hwtally's repository need. It may change in any release.
#[doc(hidden)]
pub mod internal {
    #[cfg(feature = "vendor")]
    pub use crate::vendor::{Imported, import};

    /// The size of the built-in catalogues.
    pub fn catalog_bytes() -> usize {
        let pool = &crate::catalog::POOL;
        pool.strings.len() + pool.records.len() + pool.index.len()
    }
}
