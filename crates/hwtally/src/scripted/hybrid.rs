//! Processors with two core types. The counters open in order of PMU type: performance first.

use super::*;
use crate::sys::script::boot;
use crate::{Caveat, Status, Target};

#[test]
fn a_generic_event_is_the_exact_sum_of_the_core_types() {
    boot(hybrid);
    let mut counter = Counter::new(["instructions"]).unwrap();
    let configs: Vec<_> = kernel(|k| k.open_counters().iter().map(|c| c.attr.config).collect());
    assert_eq!(configs, [4 << 32 | 1, 10 << 32 | 1]);
    let value = &interval(&mut counter, &[[900, 100, 90], [50, 100, 10]])["instructions"];
    assert_eq!(
        (value.count(), value.status(), value.caveats()),
        (Some(950), Status::Exact, &[][..])
    );
}

#[test]
fn the_time_between_reading_the_core_types_is_not_multiplexing() {
    boot(hybrid);
    let tally = interval(&mut Counter::new(["cycles"]).unwrap(), &[[900, 100, 100], [0, 102, 0]]);
    assert_eq!((tally["cycles"].count(), tally["cycles"].status()), (Some(900), Status::Exact));
}

#[test]
fn time_on_neither_core_type_is_multiplexing() {
    boot(hybrid);
    let tally = interval(&mut Counter::new(["cycles"]).unwrap(), &[[400, 100, 40], [100, 100, 10]]);
    assert_eq!((tally["cycles"].count(), tally["cycles"].coverage()), (Some(1000), Some(0.5)));
}

#[test]
fn an_event_of_one_core_type_is_partial_and_not_extrapolated() {
    for name in ["mem-stores", "cpu/mem-stores/", "cpu_core/event=1/"] {
        boot(hybrid);
        let value = &interval(&mut Counter::new([name]).unwrap(), &[[900, 100, 90]])[name];
        assert_eq!((value.count(), value.caveats()), (Some(900), &[Caveat::Partial][..]), "{name}");
    }
    let tally = interval(&mut Counter::new(["mem-stores"]).unwrap(), &[[0, 100, 0]]);
    assert_missing(&tally["mem-stores"], Cause::NotCounted, "taskset");
}

#[test]
fn a_generic_event_that_one_core_type_refuses_is_partial() {
    boot(|k| {
        hybrid(k);
        k.refuse(|attr, _| (attr.config >> 32 == 10).then_some(libc::ENOENT));
    });
    let value =
        &interval(&mut Counter::new(["LLC-loads"]).unwrap(), &[[900, 100, 90]])["LLC-loads"];
    assert_eq!((value.count(), value.caveats()), (Some(900), &[Caveat::Partial][..]));
}

#[test]
fn each_cpu_gets_the_event_of_its_own_type() {
    boot(hybrid);
    let mut counter = Counter::builder().target(Target::System).build(["r1c0"]).unwrap();
    let opened: Vec<_> =
        kernel(|k| k.open_counters().iter().map(|c| (c.cpu, c.attr.type_)).collect());
    assert_eq!(opened, [(Some(0), 4), (Some(1), 4), (Some(2), 10), (Some(3), 10)]);
    let tally = interval(&mut counter, &[[1, 9, 9], [2, 9, 9], [3, 10, 5], [4, 9, 9]]);
    assert_eq!((tally["r1c0"].count(), tally["r1c0"].raw()), (Some(13), Some(10)));
}

#[test]
fn registers_are_not_read_where_a_migration_could_fault() {
    boot(hybrid);
    let _counter = Counter::new(["cycles"]).unwrap();
    assert_eq!(kernel(|k| k.pages_left), 100);
}
