//! PMUs that open every event, and count only some or none.

use super::*;
use crate::sys::abi::{PERF_COUNT_HW_INSTRUCTIONS, PERF_TYPE_HARDWARE};
use crate::sys::script::boot;
use crate::{SourceChoice, Status};

fn dead(kernel: &mut Kernel) {
    x86(kernel);
    kernel.filter = Some(|_| true);
}

/// A virtual machine whose hypervisor filters out the event 0x99.
fn partly_virtual(kernel: &mut Kernel) {
    x86(kernel);
    kernel.has_hypervisor = true;
    kernel.filter = Some(|attr| attr.config == 0x99);
}

fn on_hardware(events: &str) -> Counter {
    Counter::builder().source(SourceChoice::Hardware).build([events]).unwrap()
}

#[test]
fn a_pmu_that_counts_nothing_gives_no_value() {
    boot(dead);
    let tally = after_work(&mut on_hardware("instructions,cycles,r1c0,ipc"), &[(4, 5000)]);
    tally.iter().for_each(|value| assert_missing(value, Cause::NoPmu, "counts neither"));
}

#[test]
fn the_engine_stands_in_unless_instructions_are_seen_to_count() {
    let chooses_engine = |prepare: fn(&mut Kernel)| {
        boot(prepare);
        Counter::builder().source(SourceChoice::Auto).build(["instructions"]).unwrap().uses_engine()
    };
    assert_eq!([dead, partly_virtual].map(chooses_engine), [hwtally_engine::PRESENT, false]);
}

#[test]
fn a_filter_that_hides_its_hypervisor_is_found_by_the_instructions() {
    boot(|k| {
        x86(k);
        k.filter = Some(|attr| {
            (attr.type_, attr.config) != (PERF_TYPE_HARDWARE, 0) && attr.config != 0x77
        });
    });
    let tally = after_work(&mut on_hardware("instructions,cycles,r77,r99"), &[(4, 5000)]);
    assert_eq!([tally["cycles"].count(), tally["r77"].count()], [Some(5000); 2]);
    assert_missing(&tally["instructions"], Cause::NotCounted, "filters");
    assert_missing(&tally["r99"], Cause::NotCounted, "filters");
}

#[test]
fn under_a_hypervisor_a_0_is_believed_only_of_an_event_that_has_counted() {
    boot(partly_virtual);
    let mut counter = Counter::new(["r99,r77,x = r99 + r77"]).unwrap();
    let tally = after_work(&mut counter, &[(4, 5000)]);
    assert_missing(&tally["r99"], Cause::NotCounted, "HWTALLY_TRUST_ZEROS");
    assert_missing(&tally["x"], Cause::NotCounted, "needs r99");
    assert_eq!(tally["r77"].count(), Some(5000));

    // The quick ways to a value agree.
    let mut reading = counter.reading();
    counter.begin().unwrap();
    kernel(|k| k.set(&[[0, 9000, 9000], [5000, 9000, 9000]]));
    counter.end_into(&mut reading).unwrap();
    assert_eq!([0, 1].map(|index| reading.count(index)), [None, Some(0)]);
    drop(counter);

    let value = &interval(&mut Counter::new(["r77:k"]).unwrap(), &[[0, 9, 9]])["r77:k"];
    assert_eq!((value.count(), value.status()), (Some(0), Status::Exact));
}

#[test]
fn a_0_is_exact_on_silicon_and_for_a_thread_that_slept() {
    boot(x86);
    assert_eq!(interval(&mut Counter::new(["r99"]).unwrap(), &[[0, 9, 9]])["r99"].count(), Some(0));
    boot(partly_virtual);
    assert_eq!(interval(&mut Counter::new(["r99"]).unwrap(), &[[0, 0, 0]])["r99"].count(), Some(0));
}

#[test]
fn a_pmu_that_is_busy_has_shown_no_fault() {
    boot(|k| {
        x86(k);
        k.counters_free = 0;
    });
    let mut counter =
        Counter::builder().source(SourceChoice::Auto).build(["instructions"]).unwrap();
    let config = kernel(|k| k.open_counters()[0].attr.config);
    assert_eq!(config, u64::from(PERF_COUNT_HW_INSTRUCTIONS));
    let tally = after_work(&mut counter, &[(4, 5000)]);
    assert_missing(&tally["instructions"], Cause::NotCounted, "never got a turn");
}
