//! What an Arm core says that it counts.
//!
//! Its PMU takes any event number, and reads 0 for one that it lacks. But it has a register that
//! tells which of the common events it implements, and Linux lists those in sysfs.

use hwtally_report::{Cause, Reason, reason};

use super::{Pmu, parse_number};
use crate::sys::abi::*;

/// Every real core has a data cache or a branch predictor, and must then count its use.
const SIGNS_OF_SILICON: [&str; 2] = ["l1d_cache", "br_pred"];

/// The events that Linux takes for its generic ones, the preferred first.
const GENERIC: [(u32, &str); 10] = [
    (PERF_COUNT_HW_CPU_CYCLES, "cpu_cycles"),
    (PERF_COUNT_HW_INSTRUCTIONS, "inst_retired"),
    (PERF_COUNT_HW_CACHE_REFERENCES, "l1d_cache"),
    (PERF_COUNT_HW_CACHE_MISSES, "l1d_cache_refill"),
    (PERF_COUNT_HW_BRANCH_INSTRUCTIONS, "br_retired"),
    (PERF_COUNT_HW_BRANCH_INSTRUCTIONS, "pc_write_retired"),
    (PERF_COUNT_HW_BRANCH_MISSES, "br_mis_pred"),
    (PERF_COUNT_HW_BUS_CYCLES, "bus_cycles"),
    (PERF_COUNT_HW_STALLED_CYCLES_FRONTEND, "stall_frontend"),
    (PERF_COUNT_HW_STALLED_CYCLES_BACKEND, "stall_backend"),
];

impl Pmu {
    /// Whether it is a core's, and follows Arm's architecture.
    pub(crate) fn is_arm(&self) -> bool {
        self.is_core && self.name.starts_with("armv")
    }

    fn listed(&self, name: &str) -> Option<u64> {
        parse_number(self.file(&format!("events/{name}"))?.strip_prefix("event=")?)
    }

    /// The number of the event that stands for one of `PERF_TYPE_HARDWARE` on an Arm core.
    pub(super) fn arm_generic(&self, config: u32) -> Option<u64> {
        let mut choices = GENERIC.iter().filter(|(own, _)| *own == config && self.is_arm());
        choices.find_map(|(_, name)| self.listed(name))
    }

    /// Why this Arm core would read a false 0 for the event numbered `code`, if it would. The
    /// event's `name` only spares a search.
    pub(crate) fn arm_lacks(&self, code: u64, name: Option<&str>) -> Option<Reason> {
        let is_it = |name: &str| self.listed(name) == Some(code);
        // Older kernels have no names for the last few of the second range.
        let (seems_present, what) = if matches!(code, ..0x40 | 0x4000..=0x400b) {
            let is_listed = name.is_some_and(|name| is_it(&name.to_lowercase()));
            (is_listed, "this core does not implement the event, and would count 0")
        } else {
            (
                SIGNS_OF_SILICON.iter().any(|name| self.listed(name).is_some()),
                "this PMU lacks events that every real core has, as an emulator's does, and would count 0 for this one",
            )
        };
        let is_left_out = || {
            let listed = self.events();
            !listed.is_empty() && !listed.iter().any(|name| is_it(name))
        };
        let remedy = "`hwtally doctor` shows what it can count";
        (!seems_present && is_left_out()).then(|| reason(Cause::Unsupported, what, remedy))
    }
}
