//! Whether the cores' PMU counts at all.
//!
//! That an event opens proves nothing: a hypervisor may offer counters and then filter out some
//! events, or all.

use std::sync::Arc;

use super::evidence::Evidence;
use super::{ENDLESS, Pmu};
use crate::sys::{PerfEvent, Subject, abi};
use crate::workload;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Health {
    /// Instructions are counted, as far as this thread can see.
    Sound,
    /// There is no PMU, or the kernel refuses to count instructions with it.
    Refused,
    /// Cycles are counted, and instructions stay at 0.
    Filtered,
    /// Both stay at 0.
    Dead,
}

impl Health {
    pub(super) fn examine(pmus: &[Arc<Pmu>]) -> Self {
        // Whether a generic event that any work causes is counted. `None` if it cannot be opened.
        let counts = |event| {
            let stuck = pmus.iter().filter_map(|pmu| is_stuck(pmu, event, pmus.len() > 1));
            stuck.reduce(|a, b| a || b).map(|is_stuck| !is_stuck)
        };
        match counts(abi::PERF_COUNT_HW_INSTRUCTIONS) {
            None => Self::Refused,
            Some(true) => Self::Sound,
            Some(false) if counts(abi::PERF_COUNT_HW_CPU_CYCLES) == Some(true) => Self::Filtered,
            Some(false) => Self::Dead,
        }
    }
}

/// Whether the event stays at 0 while it runs. One that gets no turn, as on another core type, has
/// shown no fault. `None` if it cannot be opened.
fn is_stuck(pmu: &Pmu, event: u32, is_hybrid: bool) -> Option<bool> {
    let (type_, config) = pmu.generic(abi::PERF_TYPE_HARDWARE, event, is_hybrid);
    let mut attr = abi::perf_event_attr {
        type_,
        config,
        read_format: PerfEvent::GROUP_FORMAT,
        ..<_>::default()
    };
    attr.set_disabled(1);
    attr.set_exclude_kernel(1);
    attr.set_exclude_hv(1);
    if pmu.has_stale_start() {
        attr.__bindgen_anon_1.sample_period = ENDLESS;
    }
    let counter = PerfEvent::open_or_exclude_guests(attr, Subject::Thread(0), None, None).ok()?;
    let evidence = Evidence::of((type_, [config, 0, 0, 0, 0]));
    if evidence.exists() {
        return Some(false);
    }
    let read = || {
        let mut words = [0; 4];
        let [_, _, running, value] = counter.read(&mut words).map_or([0; _], |_| words);
        (running, value)
    };
    counter.set_enabled(true).ok()?;
    let (ran_before, value_before) = read();
    workload::spin(1000);
    let (ran, value) = read();
    if value != value_before {
        evidence.note();
    }
    Some(value == value_before && ran > ran_before)
}
