//! What vendors' files have besides the events of cores.

use alloc::{collections::BTreeMap, string::String, vec::Vec};

/// The uncore events and the metrics of one processor.
///
/// ```
/// assert!(hwtally_pmu::Extras::default().uncore_event("UNC_M_CAS_COUNT.RD").is_none());
/// ```
#[derive(Clone, Debug, Default)]
pub struct Extras {
    /// Of two with one name, the first counts.
    pub uncore: Vec<UncoreEvent>,
    /// No two have the same name and core type.
    pub metrics: Vec<VendorMetric>,
    /// The mean cycles for which events hold up retirement, by their names in upper case.
    pub retirement_latencies: BTreeMap<String, f64>,
    /// Why some files could not be read.
    pub faults: Vec<String>,
}

impl Extras {
    /// The event of this name, in any case.
    pub fn uncore_event(&self, name: &str) -> Option<&UncoreEvent> {
        self.uncore.iter().find(|event| event.name.eq_ignore_ascii_case(name))
    }
}

/// An event of a unit that cores share.
#[derive(Clone, Debug, PartialEq)]
pub struct UncoreEvent {
    /// As the vendor spells it.
    pub name: String,
    /// The vendor's line about it, or else empty.
    pub description: String,
    /// Linux's name for its units without their numbers, such as `uncore_imc`.
    pub pmu: String,
    /// Its fields, as `event=0x5,umask=0xcf`, or why they are not known.
    pub terms: Result<String, String>,
    /// What turns a count into `unit`.
    pub scale: f64,
    /// `None` for a plain count.
    pub unit: Option<String>,
}

/// A metric in perf's language, in which times are in seconds.
#[derive(Clone, Debug, PartialEq)]
pub struct VendorMetric {
    /// As the vendor spells it.
    pub name: String,
    /// The vendor's line about it, or else empty.
    pub description: String,
    /// Other metrics that it names stand for their values before scaling.
    pub formula: String,
    /// The formula that tells whether it is worth a closer look.
    pub threshold: Option<String>,
    /// The groups that it is in, such as `TopdownL2`.
    pub groups: Vec<String>,
    /// On a hybrid, the core type that it is for.
    pub core_type: Option<String>,
    /// What turns the formula's value into `unit`.
    pub scale: f64,
    /// `None` for a plain number.
    pub unit: Option<String>,
}
