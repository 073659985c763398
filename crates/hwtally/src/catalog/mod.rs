//! What any processor can count, whether or not it is this machine's.
//!
//! [`hwtally_pmu`] knows each processor's own events. This module adds all else that a
//! [`Counter`](crate::Counter) takes: perf's spellings, groups, presets and metrics. It is what
//! `hwtally list`, `encode`, `decode` and `plan` answer from.
//!
//! ```
//! use hwtally::catalog::{Catalog, Cpu, Plan, Search};
//!
//! let cpu = Cpu::named("pentium3")?;
//! let mut catalog = Catalog::new(&[])?;
//! let found = catalog.search(&Search::new("multiplies"), &[cpu])?;
//! assert!(found.iter().any(|entry| entry.name == "MUL"));
//!
//! let encoded = catalog.encode("ipc,MUL,DIV", &[cpu])?;
//! assert_eq!(Plan::new(cpu, &encoded, &[])?.passes().len(), 3);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Questions take a list of processors, as a machine with Arm's big and little cores has one of
//! each. [`Machine::cores`](crate::Machine::cores) gives this machine's.

mod encode;
mod error;
mod event_set;
mod expand;
mod plan;
mod search;
mod spelling;

use std::path::PathBuf;

pub use encode::Encoded;
pub use error::Error;
pub use event_set::Conflict;
pub use hwtally_pmu::{Cpu, Event, Platform, UncoreEvent};
pub use plan::{Pass, Placement, Plan};
pub use search::{Entry, Kind, Search, generic_names};

use crate::event;
use crate::event::definitions::Definitions;
pub use crate::event::definitions::Expansion;
pub use crate::event::split_list;
use crate::machine::extras_of;
use crate::{Builder, Machine};

/// The names that can be asked about: every processor's events, the presets, the built-in metrics,
/// the user's own, and what `HWTALLY_EVENT_PATH` adds. The [module](self) has an example.
#[derive(Debug)]
pub struct Catalog {
    definitions: Definitions,
}

impl Catalog {
    /// With the metrics in the files that `HWTALLY_DEFINITIONS` names, and then in `files`.
    ///
    /// # Errors
    /// If one cannot be read, or is no file of definitions.
    pub fn new(files: &[PathBuf]) -> Result<Self, crate::Error> {
        Ok(Self { definitions: Definitions::load(files)? })
    }

    /// Takes in each `name = formula` of a list of events, so that any list may use it. A list
    /// that is ill-formed is left for [`encode`](Self::encode) to refuse.
    ///
    /// # Errors
    /// If it gives a second formula to a name that a list has defined.
    pub fn define(&mut self, list: &str) -> Result<(), crate::Error> {
        if list.contains('=') && split_list(list).is_ok() {
            self.definitions.add_inline(list)?;
        }
        Ok(())
    }

    /// The events of `cpus` that each member of `list` stands for. The list is as a
    /// [`Counter`](crate::Counter) takes it, and the metrics that it [defines](Self::define) stay known.
    ///
    /// # Errors
    /// If it is ill-formed, or has a name that none of `cpus` can count.
    pub fn encode(&mut self, list: &str, cpus: &[Cpu]) -> Result<Vec<Encoded>, Error> {
        self.define(list)?;
        encode::list(&self.definitions_for(at_least_one(cpus)?), list, cpus)
    }

    /// The events of `cpus` and their uncore units, then the presets and the metrics, that `search` asks for. Each
    /// comes once for each core type that can count it.
    ///
    /// # Errors
    /// If a processor's list has an event that it cannot encode.
    pub fn search(&self, search: &Search, cpus: &[Cpu]) -> Result<Vec<Entry>, Error> {
        search.run(&self.definitions_for(cpus), cpus)
    }

    /// With the uncore events and metrics that `HWTALLY_EVENT_PATH` has for `cpus`.
    fn definitions_for(&self, cpus: &[Cpu]) -> Definitions {
        let mut definitions = self.definitions.clone();
        definitions.extras = cpus.first().and_then(|&cpu| extras_of(cpu, &Machine::new()));
        definitions
    }
}

/// The events that the registers of one counter select, on each of `cpus` that takes those values.
///
/// ```
/// use hwtally::catalog::{Cpu, decode};
///
/// assert_eq!(decode(&[0x4100c0], &[Cpu::named("pentium3")?])?[0].text(), "INST_RETIRED:u");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// If none does.
pub fn decode(values: &[u64], cpus: &[Cpu]) -> Result<Vec<Event>, Error> {
    Ok(spelling::on_each(at_least_one(cpus)?, |cpu| cpu.decode(values))?)
}

/// A preset or metric as a counter from `builder` would compute it, or `None` if this machine
/// cannot count its inputs.
///
/// ```
/// let builder = hwtally::Counter::builder().define("seconds = wall-time / 1e9");
/// let seconds = hwtally::catalog::expand_here("seconds", &builder)?.unwrap();
/// assert_eq!(seconds.formula.inputs()[0].name, "wall-time");
/// # Ok::<(), hwtally::Error>(())
/// ```
///
/// # Errors
/// If the name is unknown, or its definition is faulty.
pub fn expand_here(name: &str, builder: &Builder) -> Result<Option<Expansion>, crate::Error> {
    event::expand_here(name, &builder.settings)
}

fn at_least_one(cpus: &[Cpu]) -> Result<&[Cpu], crate::Error> {
    if cpus.is_empty() {
        let none = crate::error::error(crate::ErrorKind::InvalidSetting, "no processor was given");
        return Err(none.help("name one with Cpu::named"));
    }
    Ok(cpus)
}
