//! What Linux's x86 drivers would take, and then count as something else.
//!
//! They drop the bits of an event that they do not know, with no error. And a kernel that is older
//! than the processor knows only the architecture: not the model's core types, extra registers or
//! rules for counters.

use hwtally_pmu::{Event, Family};
use hwtally_report::{Cause, Reason, reason};

use super::Encoding;
use crate::machine::Pmu;

/// The `config` of Intel's issue slots, of which the top-down metrics are fractions.
pub(crate) const SLOTS: u64 = 0x400;

/// The names in sysfs of the top-down metrics, whose unit masks run from 0x80.
const TOP_DOWN_METRICS: [&str; 8] = [
    "retiring",
    "bad-spec",
    "fe-bound",
    "be-bound",
    "heavy-ops",
    "br-mispredict",
    "fetch-lat",
    "mem-bound",
];

/// The bits of `config` that every driver passes on or sets itself: the low word, less AnyThread.
const ALWAYS_KNOWN: u64 = 0xffdf_ffff;

impl Pmu {
    /// Whether it is a core's, under one of Linux's x86 drivers.
    fn is_x86(&self) -> bool {
        self.is_core && self.name.starts_with("cpu")
    }

    /// For a kernel that does not know the processor, the version of Intel's architecture that
    /// its driver follows: 1, 2 for 2 to 4, or 5 for later ones.
    pub(super) fn generic_version(&self) -> Option<u8> {
        let version = self.driver_name()?.strip_prefix("generic_arch_v")?;
        version.trim_end_matches('+').parse().ok()
    }
}

impl Encoding {
    /// The PMU, if this is an x86 core's event by its code and not by a generic name.
    fn x86_code(&self) -> Option<&Pmu> {
        self.core().filter(|pmu| pmu.is_x86() && self.kind == pmu.kind)
    }

    pub(crate) fn is_slots(&self) -> bool {
        self.x86_code().is_some() && self.config[0] & 0xffff == SLOTS
    }

    /// Whether it is a top-down metric that the driver offers.
    pub(crate) fn is_top_down_metric(&self) -> bool {
        let [0, umask @ 0x80..0x88, ..] = self.config[0].to_le_bytes() else { return false };
        let name = format!("events/topdown-{}", TOP_DOWN_METRICS[usize::from(umask - 0x80)]);
        self.x86_code().is_some_and(|pmu| pmu.file(&name).is_some())
    }

    /// Why Linux's x86 driver would count something else than this, if it would.
    pub(crate) fn x86_obstacle(&self) -> Option<Reason> {
        let pmu = self.x86_code()?;
        let known = |word: usize| pmu.known_bits()[word];
        let [config, config1, ..] = self.config;
        let beyond = config & !ALWAYS_KNOWN;
        if beyond != 0 && beyond & !known(0) != 0 {
            return Some(too_old(&format!("would drop its bits {:#x}", beyond & !known(0))));
        }
        if config1 != 0 && config1 & !known(1) != 0 {
            return Some(ignores_extra_register());
        }
        let event = self.native.as_deref().filter(|own| own.cpu().family() == Family::Intel)?;
        if event.leader().is_some() && !self.is_top_down_metric() {
            let what = "this kernel or hypervisor does not offer the top-down metric";
            return Some(reason(Cause::Unsupported, what, "use a newer kernel, on bare metal"));
        }
        let is_placed_blindly = pmu.generic_version().is_some_and(|own| !is_plain(event, own));
        is_placed_blindly.then(|| too_old("does not know which counters can count it"))
    }
}

/// Whether a driver that follows only this `version` of the architecture gives the event a counter
/// that can count it.
fn is_plain(event: &Event, version: u8) -> bool {
    match (event.code(), event.umask()) {
        // The code 0 stands for the fixed counter before the unit mask's number.
        (0, 3) => version >= 2,
        (0, umask) => umask >= 4 && version >= 5,
        _ => event.counters().general() == event.cpu().counters().general(),
    }
}

pub(crate) fn ignores_extra_register() -> Reason {
    too_old("would ignore its extra register")
}

pub(super) fn mixes_core_types() -> Reason {
    too_old("cannot tell the core types apart, on which the event differs")
}

fn too_old(what: &str) -> Reason {
    let remedy = "use a kernel that knows this processor, on a machine that shows it whole";
    reason(Cause::Unsupported, format!("Linux's driver {what}"), remedy)
}
