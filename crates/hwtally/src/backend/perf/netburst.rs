//! Ways around two faults of Linux's driver for the Pentium 4, each of which gives false counts.
//!
//! **A stale counter.** `p4_pmu_schedule_events` gives an event the counter that it had last,
//! without asking whether that is free. Groups that should take turns then all run at once, on the
//! same registers. An exclusive group never meets another.
//!
//! **A stale start.** A counter starts at minus its period. Since Linux 6.1 `p4_pmu_set_period`
//! writes it a second time, with the period of that counter's *previous* start, and the difference
//! is added to the count: 2^39 - 1 at the first start after boot. With a period beyond the
//! counter's reach every start has the same value, so only each counter's first can be wrong, and
//! [`prime`] uses that one up. Linux takes a period only where counters can interrupt.

use hwtally_report::{Cause, Reason, reason};

use super::member::Member;
use super::trial::Trial;
use crate::machine::online_cpus;
use crate::sys;

/// Starts each of the Pentium 4's groups once on every CPU, and throws the counts away.
pub(super) fn prime(members: &mut [Member], plan: &[Vec<usize>]) {
    for group in plan {
        if members[group[0]].has_stale_start() {
            sys::on_each_cpu(online_cpus().unwrap_or_default(), || {
                let mut trial = Trial::default();
                let _ = trial.admit(members, group) && trial.runs();
            });
        }
    }
}

/// Whether even a lone group is to be exclusive, which keeps it from those of other counters.
/// Before Linux 5.10 such a group would wait for the NMI watchdog's counter for ever.
pub(super) fn is_always_exclusive() -> bool {
    sys::linux_version() >= (5, 10)
}

/// For a counter that is to interrupt, and so has a short period.
pub(super) fn miscounts_with_interrupts() -> Reason {
    let what = "since Linux 6.1 the Pentium 4's driver miscounts an event that interrupts";
    reason(Cause::Unsupported, what, "count it without overflows, or use an older kernel")
}

/// For a counter that was refused its endless period.
pub(super) fn miscounts_without_apic() -> Reason {
    let what =
        "since Linux 6.1 the Pentium 4's driver miscounts every event unless the local APIC is on";
    reason(
        Cause::Unsupported,
        what,
        "boot with `lapic` and without `acpi=off`, or use an older kernel",
    )
}
