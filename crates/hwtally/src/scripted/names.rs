//! What names and terms ask the kernel for.

use super::*;
use crate::sys::script::boot;
use crate::{ErrorKind, Target};

/// The type, config and config1 of each counter that `events` opens.
fn opened(events: &str) -> Vec<(u32, u64, u64)> {
    let _counter = Counter::new([events]).unwrap();
    // SAFETY: every member of the union is a u64.
    let fields = |attr: &crate::sys::abi::perf_event_attr| unsafe {
        (attr.type_, attr.config, attr.__bindgen_anon_3.config1)
    };
    kernel(|k| k.open_counters().iter().map(|counter| fields(&counter.attr)).collect())
}

fn refused(events: &str) -> (ErrorKind, String) {
    let error = Counter::new([events]).unwrap_err();
    (error.kind(), error.to_string())
}

#[test]
fn terms_reach_their_bits() {
    boot(x86);
    assert_eq!(opened("cpu/event=0x1c0/"), [(4, 0x1_0000_00c0, 0)]);
    assert_eq!(
        opened("cpu/event=0xb7,umask=1,inv,offcore_rsp=0x10001/"),
        [(4, 0x80_01b7, 0x10001)]
    );
    assert_eq!(opened("cpu/config=0x1234,config1=5,period=1000/"), [(4, 0x1234, 5)]);
    assert_eq!(opened("r1c0,cpu/r0x2c0/"), [(4, 0x1c0, 0), (4, 0x2c0, 0)]);
}

#[test]
fn a_value_too_wide_for_its_field_is_refused() {
    boot(x86);
    let error = Counter::new(["cycles,cpu/event=0x1000/"]).unwrap_err();
    assert_eq!((error.kind(), error.span()), (ErrorKind::InvalidEvent, Some(17..23)));
    assert!(error.to_string().contains("the largest value is 0xfff"), "{error}");
}

#[test]
fn unknown_terms_pmus_and_modifiers_get_the_nearest_names() {
    boot(x86);
    assert!(refused("cpu/evnt=1/").1.contains("did you mean event?"));
    assert!(refused("cpv/event=1/").1.contains("did you mean cpu?"));
    assert!(refused("cycles:z").1.contains("unknown modifier `z`"));
    assert!(refused("cpu/event=ten/").1.contains("`ten` is not a number"));
}

#[test]
fn a_named_event_takes_its_terms_from_sysfs_and_the_user() {
    boot(|k| {
        x86(k);
        k.pmu("cpu", 4, &[("events/far", "event=0xb7,offcore_rsp=?"), ("events/bad", "nope=1")]);
    });
    assert_eq!(opened("cpu/offcore_rsp=3,FAR,umask=1/"), [(4, 0x1b7, 3)]);
    assert!(refused("far").1.contains("write cpu/far,offcore_rsp=VALUE/"));
    assert_eq!(refused("bad").0, ErrorKind::InvalidEvent);
}

#[test]
fn name_renames_and_equal_events_stay_apart() {
    boot(x86);
    let mut counter = Counter::new(["cpu/event=1,name='a, b'/", "cycles", "cycles"]).unwrap();
    let tally = interval(&mut counter, &[[1, 9, 9], [2, 9, 9], [3, 9, 9]]);
    let values: Vec<_> = tally.iter().map(|value| (value.name(), value.count())).collect();
    assert_eq!(values, [("a, b", Some(1)), ("cycles", Some(2)), ("cycles", Some(3))]);
    assert_eq!(tally["cycles"].count(), Some(2));
}

#[test]
fn one_name_on_two_pmus_is_an_error_that_lists_both() {
    boot(|k| {
        k.pmu("left", 20, &[("events/ticks", "config=1")]);
        k.pmu("right", 21, &[("events/ticks", "config=2")]);
    });
    let (kind, text) = refused("ticks");
    assert_eq!(kind, ErrorKind::AmbiguousEvent);
    assert!(text.contains("left/ticks/ or right/ticks/"), "{text}");
}

#[test]
fn like_uncore_units_add_up_in_their_unit_and_need_whole_cpus() {
    boot(|k| {
        let files = [
            ("cpumask", "2"),
            ("events/reads", "config=4"),
            ("events/reads.scale", "0.5"),
            ("events/reads.unit", "MiB"),
        ];
        k.pmu("uncore_imc_0", 20, &files);
        k.pmu("uncore_imc_1", 21, &files);
    });
    let mut counter = Counter::builder().target(Target::System).build(["imc/reads/"]).unwrap();
    assert!(kernel(|k| k.open_counters().iter().all(|counter| counter.cpu == Some(2))));
    let value = &interval(&mut counter, &[[3, 9, 9], [4, 9, 9]])["imc/reads/"];
    assert_eq!((value.as_f64(), value.unit(), value.count()), (Some(3.5), Some("MiB"), None));

    let ((), tally) = Counter::new(["reads"]).unwrap().measure(|| ()).unwrap();
    assert_missing(&tally["reads"], Cause::Unsupported, "(-a)");
}

#[test]
fn tracepoints_are_found_by_name_and_pattern() {
    boot(|k| {
        for (file, id) in
            [("sched/sched_switch/id", "7"), ("sched/sched_wakeup/id", "8"), ("sched/enable", "0")]
        {
            k.file(format!("/sys/kernel/tracing/events/{file}"), id);
        }
    });
    assert_eq!(opened("sched:*"), [(2, 7, 0), (2, 8, 0)]);
    assert!(refused("sched:sched_swich").1.contains("did you mean sched:sched_switch"));
}

#[test]
fn without_a_pmu_or_tracefs_sound_names_are_missing_not_errors() {
    boot(|_| {});
    let mut counter = Counter::new(["cycles,r1c0,cpu/event=1/,sched:sched_switch,faults"]).unwrap();
    let tally = interval(&mut counter, &[[5, 9, 9]]);
    tally.iter().take(3).for_each(|value| assert_missing(value, Cause::NoPmu, "no PMU"));
    assert_missing(&tally["sched:sched_switch"], Cause::Unsupported, "mount -t tracefs");
    assert_eq!(tally["faults"].count(), Some(5));
}
