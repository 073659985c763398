//! The PMU: exact in the guest, and within a small margin on silicon, where interrupts add a few.

use std::{fs, thread};

use hwtally::workload::spin;
use hwtally::{Cause, Counter, Source, Status, Target};

use super::support::*;
use crate::harness::in_guest;

crate::tests! {
    a_loop_has_its_known_length needs pmu,
    an_empty_interval_counts_little needs pmu,
    a_group_counts_the_same_stretch needs pmu,
    a_group_too_large_keeps_what_fits needs pmu,
    too_many_events_take_turns needs pmu,
    idle_counters_leave_the_pmu_to_others needs pmu,
    registers_are_read_where_the_kernel_allows needs pmu and guest,
    register_reads_hold_across_wraps_and_switches needs pmu,
    every_register_can_be_read needs pmu and guest,
    new_threads_inherit needs pmu,
    a_forked_child_neither_crashes_nor_stops_its_parent needs pmu,
    raw_codes_terms_and_sysfs_names_agree needs pmu and guest,
    native_names_count_what_the_core_implements needs pmu and guest,
    kernel_and_user_mode_add_up needs pmu and whole_cpus,
}

const INSTRUCTIONS: &str = "instructions:u";

/// Room for the library's own instructions, in a debug build too.
const OVERHEAD: u64 = 20_000;

fn a_loop_has_its_known_length() {
    let mut counter = Counter::new([INSTRUCTIONS]).unwrap();
    let mut count = |turns| counter.measure(|| spin(turns)).unwrap().1[INSTRUCTIONS].clone();
    count(1);
    let (short, long) = (count(1000), count(1_001_000));
    let added = long.count().unwrap() - short.count().unwrap();
    assert!(added.abs_diff(2_000_000) <= if in_guest() { 0 } else { 100 }, "{added}");
    assert_eq!((long.status(), long.source()), (Status::Exact, Source::Hardware));
}

/// The emulated core has its model's identity, but none of its cache events.
fn native_names_count_what_the_core_implements() {
    let list = "libpfm4::INST_RETIRED:u,0x08:u,cpu_cycles:u,L1D_CACHE_REFILL:u";
    let tally = measure(Target::ThisThread, list, || spin(1_000_000));
    let values: Vec<_> = tally.iter().collect();
    values[..3].iter().for_each(|value| assert_within(value, 2_000_000..2_000_000 + OVERHEAD));
    assert_eq!(values[3].reason().map(|reason| reason.cause()), Some(Cause::Unsupported));
}

fn an_empty_interval_counts_little() {
    let tally =
        measure(Target::ThisThread, "instructions:u,page-faults,wall-time,user-time", || ());
    assert_within(&tally[INSTRUCTIONS], 1..if cfg!(debug_assertions) { OVERHEAD } else { 300 });
}

fn a_group_counts_the_same_stretch() {
    let tally =
        measure(Target::ThisThread, "{instructions,cycles,instructions}:u", || spin(1_000_000));
    let values: Vec<_> = tally.iter().collect();
    assert_within(values[0], 2_000_000..2_000_000 + OVERHEAD);
    assert_within(values[1], 125_000..);
    assert_within(values[2], 2_000_000..2_000_000 + OVERHEAD);
}

fn a_group_too_large_keeps_what_fits() {
    let group = format!("{{{}}}", [INSTRUCTIONS; 40].join(","));
    let tally = measure(Target::ThisThread, &group, || spin(1_000_000));
    let (fit, rest): (Vec<_>, Vec<_>) = tally.iter().partition(|value| value.count().is_some());
    assert!(if in_guest() { fit.len() == 6 } else { fit.len() >= 2 }, "{tally}");
    fit.iter().for_each(|value| assert_within(value, 2_000_000..2_000_000 + OVERHEAD));
    rest.iter().for_each(|value| assert_missing(value, Cause::DoesNotFit, "split the group"));
}

/// Seven is one more than the guest has, and a group that Arm's driver opens but never runs.
fn too_many_events_take_turns() {
    for events in if in_guest() { &[7, 20][..] } else { &[30] } {
        let list = vec![INSTRUCTIONS; *events].join(",");
        let turns = if in_guest() { 100_000_000 } else { 1_000_000_000 };
        for value in &measure(Target::ThisThread, &list, || spin(turns as usize)) {
            assert_eq!(value.status(), Status::Scaled, "{value:?}");
            let margin = if in_guest() { turns / 50 } else { turns / 2 };
            assert_within(value, 2 * turns - margin..2 * turns + margin);
        }
    }
}

fn idle_counters_leave_the_pmu_to_others() {
    let mut counters: Vec<_> = (0..20).map(|_| Counter::new([INSTRUCTIONS; 2]).unwrap()).collect();
    for counter in &mut counters {
        let ((), tally) = counter.measure(|| spin(5_000_000)).unwrap();
        assert_eq!(tally[INSTRUCTIONS].status(), Status::Exact);
    }
}

fn registers_are_read_where_the_kernel_allows() {
    let allowed = fs::read_to_string("/proc/sys/kernel/perf_user_access").unwrap() == "1\n";
    let mut counter = Counter::new(["instructions:u,cycles:u"]).unwrap();
    counter.begin().unwrap();
    assert_eq!(counter.reads_registers().is_ok(), allowed);
}

/// Arm's counters have 32 bits and start halfway, so this passes at least one overflow.
fn register_reads_hold_across_wraps_and_switches() {
    let mut counter = Counter::new([INSTRUCTIONS]).unwrap();
    let mut reading = counter.reading();
    counter.begin().unwrap();
    for round in 1..=24 {
        spin(50_000_000);
        if round == 1 || round == 24 {
            thread::sleep(std::time::Duration::from_millis(1));
        }
        counter.read_into(&mut reading).unwrap();
        let excess = reading.count(0).unwrap().checked_sub(round * 100_000_000);
        assert!(excess.is_some_and(|excess| excess < round * OVERHEAD), "{round}: {excess:?}");
    }
}

fn every_register_can_be_read() {
    // The guest's cycles equal its instructions.
    let events = format!("cycles:u,{}", [INSTRUCTIONS; 6].join(","));
    for value in &measure(Target::ThisThread, &events, || spin(1_000_000)) {
        assert_eq!(value.status(), Status::Exact);
        assert_within(value, 2_000_000..2_000_000 + OVERHEAD);
    }
}

fn new_threads_inherit() {
    let threads =
        || thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| spin(5_000_000))));
    let tally = measure(Target::ThisProcess, INSTRUCTIONS, threads);
    assert_within(&tally[INSTRUCTIONS], 30_000_000..30_300_000);
}

fn a_forked_child_neither_crashes_nor_stops_its_parent() {
    let mut counter = Some(Counter::new([INSTRUCTIONS]).unwrap());
    counter.as_mut().unwrap().begin().unwrap();
    in_child(|| drop(counter.take()));
    let mut counter = counter.unwrap();
    in_child(|| {
        assert_missing(&counter.end().unwrap()[INSTRUCTIONS], Cause::NotCounted, "forked");
        let ((), tally) = counter.measure(|| spin(5_000_000)).unwrap();
        assert_within(&tally[INSTRUCTIONS], 10_000_000..10_000_000 + OVERHEAD);
    });
    spin(1_000_000);
    assert_within(&counter.end().unwrap()[INSTRUCTIONS], 2_000_000..2_000_000 + OVERHEAD);
}

fn raw_codes_terms_and_sysfs_names_agree() {
    let events =
        "r8:u,cpu/event=0x8/u,cpu/inst_retired/u,inst_retired:u,armv8_pmuv3/config=8,name=mine/u";
    let tally = measure(Target::ThisThread, events, || spin(1_000_000));
    tally.iter().for_each(|value| assert_within(value, 2_000_000..2_000_000 + OVERHEAD));
    assert!(tally.get("mine").is_some());
}

fn kernel_and_user_mode_add_up() {
    let work = || hwtally::workload::touch_pages(1000);
    let tally = measure(Target::ThisThread, "instructions:u,instructions:k,instructions", work);
    let [user, kernel] = [INSTRUCTIONS, "instructions:k"].map(|name| tally[name].count().unwrap());
    assert!(kernel > 100_000, "{tally}");
    assert_within(&tally["instructions"], (user + kernel) * 99 / 100..(user + kernel) * 101 / 100);
}
