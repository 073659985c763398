//! The terms that any event takes, and the choice of a core type.

use super::native::{ALDER_LAKE, boot_intel, opened};
use super::*;
use crate::sys::script::boot;
use crate::{Caveat, ErrorKind, Target};

#[test]
fn a_tracepoints_filters_reach_the_kernel_and_not_its_name() {
    boot(|k| k.file("/sys/kernel/tracing/events/sched/wake/id", "7"));
    let list =
        crate::command::with_filter("sched:w*/filter='a > 1'/,sched:wake/name=w/", "b").unwrap();
    let mut counter = Counter::new([&*list, "sched:wake:k"]).unwrap();
    let filters: Vec<_> =
        kernel(|k| k.open_counters().iter().map(|own| own.filter.clone()).collect());
    assert_eq!(filters, ["(b) && (a > 1)", "(b)", ""]);
    let tally = interval(&mut counter, &[[1, 9, 9]; 3]);
    assert_eq!(
        tally.iter().map(Value::name).collect::<Vec<_>>(),
        ["sched:wake", "w", "sched:wake:k"]
    );
    assert!(crate::command::with_filter("cycles", "b").is_err());
}

#[test]
fn an_event_keeps_to_its_cpus_and_never_follows_a_task_to_them() {
    boot(|k| {
        hybrid(k);
        k.pmu("msr", 20, &[("format/event", "config:0-63"), ("events/tsc", "event=0")]);
    });
    let list = "faults/cpu=0,cpu=2/,msr/tsc,cpu=cpu_atom/";
    let whole = Counter::builder().target(Target::System).build([list]).unwrap();
    let mut places: Vec<_> =
        kernel(|k| k.open_counters().iter().map(|c| (c.attr.type_, c.cpu.unwrap())).collect());
    places.sort_unstable();
    assert_eq!(places, [(1, 0), (1, 2), (20, 2), (20, 3)]);
    drop(whole);
    let tally = interval(&mut Counter::new([list]).unwrap(), &[]);
    tally.iter().for_each(|value| assert_missing(value, Cause::Unsupported, "-a"));
}

#[test]
fn perf_stats_terms_are_taken_and_perf_records_are_refused() {
    boot(x86);
    let _counter = Counter::new(["cpu/event=1,metric-id=a,percore/X,r2/name=b/"]).unwrap();
    assert_eq!(opened(), [(4, 1, 0), (4, 2, 0)]);
    for list in ["cycles/no-inherit/", "faults/cpu=none/", "cpu/event=1,freq=99/"] {
        assert_eq!(Counter::new([list]).unwrap_err().kind(), ErrorKind::InvalidEvent, "{list}");
    }
}

#[test]
fn a_chosen_core_type_alone_is_counted() {
    boot_intel(ALDER_LAKE, hybrid);
    let list = "instructions,mem-stores,PAPI_BR_MSP";
    let mut counter = Counter::builder().pmu("atom").build([list]).unwrap();
    assert!(opened().iter().all(|&(kind, config, _)| kind == 10 || config >> 32 == 10));
    let tally = interval(&mut counter, &vec![[50, 100, 10]; opened().len()]);
    for name in ["instructions", "PAPI_BR_MSP"] {
        assert!(
            tally[name].count() == Some(50) && tally[name].caveats().contains(&Caveat::Partial),
            "{tally}"
        );
    }
    assert_missing(&tally["mem-stores"], Cause::NotCounted, "chosen PMU");
    assert_eq!(
        Counter::builder().pmu("huge").build([list]).unwrap_err().kind(),
        ErrorKind::InvalidSetting
    );
}
