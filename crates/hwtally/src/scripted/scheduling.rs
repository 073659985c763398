//! Groups and multiplexing.

use super::*;
use crate::Status;
use crate::sys::script::boot;

#[test]
fn only_leaders_open_disabled_and_hardware_runs_only_in_intervals() {
    boot(x86);
    let mut counter = Counter::new(["task-clock,cycles,page-faults,instructions"]).unwrap();
    let disabled: Vec<_> =
        kernel(|k| k.open_counters().iter().map(|c| c.attr.disabled()).collect());
    assert_eq!(disabled, [1, 0, 1, 0]);
    let leaders_on = || kernel(|k| [0, 2].map(|leader| k.open_counters()[leader].is_on));
    assert_eq!(leaders_on(), [true, false]);
    assert_eq!(counter.measure(leaders_on).unwrap().0, [true, true]);
    assert_eq!(leaders_on(), [true, false]);
}

#[test]
fn readings_are_subtracted_before_they_are_scaled() {
    boot(x86);
    let mut counter = Counter::new(["cycles"]).unwrap();
    kernel(|k| k.set(&[[100, 100, 100]]));
    let value = &interval(&mut counter, &[[150, 300, 150]])["cycles"];
    assert_eq!((value.count(), value.status()), (Some(200), Status::Scaled));
    assert_eq!((value.raw(), value.coverage()), (Some(50), Some(0.25)));
}

#[test]
fn each_group_is_scaled_by_its_own_times() {
    boot(|k| {
        x86(k);
        k.counters_accepted = 1;
    });
    let mut counter = Counter::new(["{cycles},{instructions},{branches}"]).unwrap();
    let tally = interval(&mut counter, &[[300, 100, 25], [300, 100, 75], [0, 100, 0]]);
    assert_eq!((tally["cycles"].count(), tally["instructions"].count()), (Some(1200), Some(400)));
    assert_missing(&tally["branches"], Cause::NotCounted, "never got a turn");
}

/// As on Arm with a disabled leader, or with the NMI watchdog holding a counter.
#[test]
fn a_group_that_opens_but_would_never_run_is_planned_again() {
    boot(|k| {
        x86(k);
        k.counters_free = 3;
    });
    let _counter = Counter::new(["r1,r2,r3,r4,r5,r6,r7"]).unwrap();
    assert_eq!(kernel(|k| k.group_sizes()), [3, 3, 1]);
}

#[test]
fn braces_are_never_split() {
    boot(x86);
    let mut counter = Counter::new(["{r1,r2,r3,r4,r5},r6"]).unwrap();
    assert_eq!(kernel(|k| k.group_sizes()), [4, 1]);
    let tally = interval(&mut counter, &[[1, 9, 9]; 5]);
    assert_missing(&tally["r5"], Cause::DoesNotFit, "split the group");
    assert_eq!(tally.iter().filter_map(Value::count).count(), 5);
}

#[test]
fn an_unsupported_leader_does_not_cost_its_group() {
    boot(|k| {
        x86(k);
        k.refuse(|attr, _| (attr.config == 1).then_some(libc::ENOENT));
    });
    let tally = interval(&mut Counter::new(["{r1,r2,r3}"]).unwrap(), &[[2, 9, 9], [3, 9, 9]]);
    assert_missing(&tally["r1"], Cause::Unsupported, "does not have the event");
    assert_eq!((tally["r2"].count(), tally["r3"].count()), (Some(2), Some(3)));
}
