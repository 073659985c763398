//! The scripted kernel's rules for hardware events. Each names the function of Linux 6.12 that it
//! follows, in `arch/x86/events` or `kernel/events/core.c`.

use super::{Counter, Kernel};
use crate::sys::abi::{self, perf_event_attr};

/// The `type` of the PMU that serves an event, unless the kernel itself does: `perf_init_event`.
fn pmu_of(attr: &perf_event_attr) -> Option<u32> {
    match (attr.type_, (attr.config >> 32) as u32) {
        (abi::PERF_TYPE_HARDWARE | abi::PERF_TYPE_HW_CACHE, 0) => Some(abi::PERF_TYPE_RAW),
        (abi::PERF_TYPE_HARDWARE | abi::PERF_TYPE_HW_CACHE, extended) => Some(extended),
        (abi::PERF_TYPE_SOFTWARE | abi::PERF_TYPE_TRACEPOINT | abi::PERF_TYPE_BREAKPOINT, _) => {
            None
        }
        (own, _) => Some(own),
    }
}

/// Intel's code and unit mask for the event, if they matter here: `intel_perfmon_event_map`.
fn code_of(attr: &perf_event_attr) -> u64 {
    match (attr.type_, attr.config as u32) {
        (abi::PERF_TYPE_HARDWARE, abi::PERF_COUNT_HW_CPU_CYCLES) => CYCLES,
        (abi::PERF_TYPE_HARDWARE, abi::PERF_COUNT_HW_INSTRUCTIONS) => INSTRUCTIONS,
        (abi::PERF_TYPE_HARDWARE | abi::PERF_TYPE_HW_CACHE, _) => u64::MAX,
        _ => attr.config,
    }
}

const CYCLES: u64 = 0x3c;
const INSTRUCTIONS: u64 = 0xc0;
const SLOTS: u64 = 0x400;

fn is_metric(code: u64) -> bool {
    code & !0x700 == 0x8000
}

/// A turn on the PMU lasts this long.
const TICK: u64 = 1000;

impl Kernel {
    /// The error with which the driver refuses an event under `leader`.
    pub(super) fn validate(&self, attr: &perf_event_attr, leader: usize) -> Option<i32> {
        let group: Vec<_> = self.group(leader).map(|counter| &counter.attr).collect();
        let pmu = pmu_of(attr)?;
        // SAFETY: every member of the union is a u64.
        let config1 = unsafe { attr.__bindgen_anon_3.config1 };
        let codes = group.iter().copied().chain([attr]).map(code_of);
        let is_invalid =
            // `perf_event_open`: these are for leaders.
            !group.is_empty() && attr.pinned() + attr.exclusive() > 0
            // `x86_pmu_extra_regs`: only the register of an event that it knows is checked.
            || self.extra_registers.contains(&(attr.config & 0xffff)) && config1 >> 38 != 0
            // `intel_pmu_hw_config`: the modes of the leader are not compared.
            || self.is_intel && is_metric(attr.config) && group.first().is_none_or(|first| first.config != SLOTS)
            // `validate_group`: one core type, and an empty PMU with no watchdog.
            || group.iter().any(|other| pmu_of(other).is_some_and(|theirs| theirs != pmu))
            || !self.fit(codes, self.counters_of(pmu, self.counters_accepted));
        is_invalid.then_some(libc::EINVAL)
    }

    fn counters_of(&self, pmu: u32, usual: usize) -> usize {
        self.core_types.get(&pmu).map_or(usual, |core| core.counters)
    }

    /// `x86_schedule_events`, with the constraints of the fixed counters and metrics only.
    fn fit(&self, codes: impl Iterator<Item = u64>, counters: usize) -> bool {
        let (mut special, mut general) = (Vec::new(), 0);
        for code in codes {
            let is_bound = self.is_intel && (code == SLOTS || is_metric(code));
            let has_own = is_bound || self.is_intel && [CYCLES, INSTRUCTIONS].contains(&code);
            match (has_own && !special.contains(&code), is_bound) {
                (true, _) => special.push(code),
                (false, true) => return false,
                (false, false) => general += 1,
            }
        }
        general <= counters
    }

    /// Whether the groups of these leaders fit on `pmu` beside those of the whole CPU.
    fn fit_now(&self, pmu: u32, leaders: &[usize]) -> bool {
        let watchdog = self.read_text("/proc/sys/kernel/nmi_watchdog".as_ref());
        let watchdog = watchdog.is_ok_and(|setting| setting == "1").then_some(CYCLES);
        let members = leaders.iter().flat_map(|&leader| self.group(leader));
        let codes = members.map(|counter| code_of(&counter.attr)).chain(watchdog);
        let held = self.core_types.get(&pmu).map_or(0, |core| core.held);
        self.fit(codes, self.counters_of(pmu, self.counters_free) - held)
    }

    /// `merge_sched_in`: a pinned group that does not fit is in error. But `visit_groups_merge`
    /// passes over the groups of other core types than the thread's.
    pub(super) fn is_in_error(&self, leader: usize) -> bool {
        let attr = &self.counters[leader].attr;
        attr.pinned() == 1
            && pmu_of(attr) == Some(self.core_type)
            && !self.fit_now(self.core_type, &[leader])
    }

    /// Lets the thread work for so many nanoseconds on the core type whose PMU has this `type`.
    pub fn work(&mut self, pmu: u32, time: u64) {
        let rate = self.core_types.get(&pmu).map_or(1, |core| core.rate);
        let is_on =
            |(index, own): &(usize, &Counter)| own.is_open && own.is_on && own.leader == *index;
        let leaders: Vec<_> =
            self.counters.iter().enumerate().filter(is_on).map(|(i, _)| i).collect();
        let mut waiting = leaders.clone();
        waiting.retain(|&leader| pmu_of(&self.counters[leader].attr) == Some(pmu));
        for _ in 0..time / TICK {
            // `perf_rotate_context`
            let first = self.ticks.checked_rem(waiting.len()).unwrap_or(0);
            self.ticks += 1;
            // `group_can_go_on`
            let mut running: Vec<usize> = Vec::new();
            for &leader in waiting[first..].iter().chain(&waiting[..first]) {
                let joined = [&running[..], &[leader]].concat();
                let is_exclusive = |&leader: &usize| self.counters[leader].attr.exclusive() == 1;
                if self.fit_now(pmu, &joined)
                    && (joined.len() == 1 || !joined.iter().any(is_exclusive))
                {
                    running = joined;
                }
            }
            // `__perf_update_times`: the time enabled runs on every core type.
            for counter in self.counters.iter_mut().filter(|own| leaders.contains(&own.leader)) {
                let time = if running.contains(&counter.leader) { TICK } else { 0 };
                // KVM's `reprogram_counter` leaves a filtered event's counter as it is.
                let is_filtered = self.filter.is_some_and(|filters| filters(&counter.attr));
                let gain = [if is_filtered { 0 } else { rate * time }, TICK, time];
                counter.state.iter_mut().zip(gain).for_each(|(total, gain)| *total += gain);
            }
        }
    }
}
