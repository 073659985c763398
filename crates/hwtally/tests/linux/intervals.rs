//! `begin`, `read`, `end` and `measure`, with events that work for any user.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread::sleep;
use std::time::{Duration, Instant};

use hwtally::workload::{spin, touch_pages};
use hwtally::{Cause, Counter, ErrorKind, Scope, Source, Status, Target};

use super::support::*;

crate::tests! {
    each_begin_starts_afresh,
    calls_out_of_order_are_errors,
    a_panic_ends_the_interval,
    reading_allocates_nothing,
    a_region_allocates_nothing_after_its_first_call,
    a_reading_serves_any_interval_or_counter,
    clocks_tell_work_from_sleep,
    a_forked_child_gets_counters_of_its_own,
}

fn each_begin_starts_afresh() {
    let mut counter = Counter::new(["page-faults"]).unwrap();
    for pages in [300, 100] {
        touch_pages(50);
        counter.begin().unwrap();
        touch_pages(pages as usize);
        assert_within(&counter.read().unwrap()["page-faults"], pages..pages + 5);
        touch_pages(20);
        assert_within(&counter.end().unwrap()["page-faults"], pages + 20..pages + 30);
    }
}

fn calls_out_of_order_are_errors() {
    let mut counter = Counter::new(["wall-time"]).unwrap();
    assert_eq!(counter.end().unwrap_err().kind(), ErrorKind::OutOfOrder);
    assert_eq!(counter.read().unwrap_err().kind(), ErrorKind::OutOfOrder);
    counter.begin().unwrap();
    assert_eq!(counter.begin().unwrap_err().kind(), ErrorKind::OutOfOrder);
    assert_eq!(counter.measure(|| ()).unwrap_err().kind(), ErrorKind::OutOfOrder);
    counter.end().expect("the first interval is still open");
}

fn a_panic_ends_the_interval() {
    let mut counter = Counter::new(["wall-time"]).unwrap();
    let panicking = AssertUnwindSafe(|| counter.measure(|| resume_unwind(Box::new(()))));
    assert!(catch_unwind(panicking).is_err());
    assert_eq!(counter.measure(|| 7).unwrap().0, 7);
}

fn reading_allocates_nothing() {
    let mut counter = Counter::new(["task-clock,page-faults,cycles,wall-time,user-time"]).unwrap();
    let mut reading = counter.reading();
    let cycle = || {
        counter.begin().unwrap();
        counter.read_into(&mut reading).unwrap();
        counter.end_into(&mut reading).unwrap();
        assert!(reading.count(1).is_some() && reading.as_f64(3).is_some());
    };
    assert_eq!(allocations(cycle), 0);
    assert_ne!(allocations(|| drop(reading.tally())), 0);
}

fn a_region_allocates_nothing_after_its_first_call() {
    // A child, since regions are reported when the process exits in the ordinary way.
    #[cfg(feature = "report")]
    in_child(|| {
        hwtally::regions::count(["instructions", "page-faults", "wall-time", "ipc"]).unwrap();
        let call = || {
            let _outer = hwtally::region("outer");
            ["a", "b", "outer"].into_iter().for_each(|name| drop(hwtally::region(name)));
        };
        call();
        assert_eq!(allocations(|| (0..100).for_each(|_| call())), 0);
        assert_eq!(hwtally::regions::snapshot().get(&["outer", "b"]).unwrap().calls(), 101);
    });
}

fn a_reading_serves_any_interval_or_counter() {
    let mut faults = Counter::new(["page-faults"]).unwrap();
    let mut reading = Counter::new(["wall-time,tsc"]).unwrap().reading();
    assert_eq!((reading.count(0), reading.status(0)), (None, Status::Missing));
    for pages in [200, 100] {
        faults.begin().unwrap();
        touch_pages(pages as usize);
        faults.read_into(&mut reading).unwrap();
        faults.end().unwrap();
        assert_within(&reading.tally()["page-faults"], pages..pages + 5);
    }
    assert_eq!((reading.status(0), reading.count(1)), (Status::Exact, None));
}

fn clocks_tell_work_from_sleep() {
    let events = "wall-time,user-time,system-time,task-clock,tsc";
    let start = Instant::now();
    let asleep = measure(Target::ThisThread, events, || sleep(Duration::from_millis(50)));
    assert_within(&asleep["wall-time"], 50_000_000..=start.elapsed().as_nanos() as u64);
    assert_within(&asleep["user-time"], ..10_000_000);
    assert_within(&asleep["tsc"], 500_000..);
    assert_eq!((asleep["tsc"].source(), asleep["user-time"].scope()), (Source::Clock, Scope::User));

    let busy = measure(Target::ThisThread, events, || spin(100_000_000));
    assert_within(&busy["user-time"], 5_000_000..=busy["wall-time"].count().unwrap() + 1_000_000);
    assert_eq!(busy["task-clock"].unit(), Some("ns"));
}

fn a_forked_child_gets_counters_of_its_own() {
    let mut counter = Counter::new(["page-faults,cycles"]).unwrap();
    counter.begin().unwrap();
    in_child(|| {
        assert_missing(&counter.read().unwrap()["page-faults"], Cause::NotCounted, "forked");
        assert_missing(&counter.end().unwrap()["cycles"], Cause::NotCounted, "forked");
        let ((), tally) = counter.measure(|| touch_pages(2000)).unwrap();
        assert_within(&tally["page-faults"], 2000..2050);
    });
    touch_pages(500);
    assert_within(&counter.end().unwrap()["page-faults"], 500..700);
}
