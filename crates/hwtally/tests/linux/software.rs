//! The kernel's own events, and the scaling that they let us test with no PMU.

use std::hint::black_box;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use hwtally::workload::{spin, touch_pages};
use hwtally::{Cause, Counter, Source, Status, Target};

use super::support::*;

crate::tests! {
    a_task_clock_group_loses_no_counts needs counters,
    sleeps_are_context_switches,
    breakpoints_are_exact_until_they_run_out needs counters,
    tracepoints_count_system_calls needs tracefs,
    a_counter_bound_to_one_cpu_is_scaled needs counters and two_cpus,
    counters_that_cover_every_cpu_are_exact needs counters and two_cpus,
    counters_are_closed_on_exec needs counters,
}

fn a_task_clock_group_loses_no_counts() {
    touch_pages(1);
    for _ in 0..50 {
        let tally = measure(Target::ThisThread, "{task-clock,page-faults,minor-faults}", || {
            touch_pages(64)
        });
        assert_within(&tally["page-faults"], 64..=66);
        assert_eq!(tally["minor-faults"].count(), tally["page-faults"].count());
        assert_eq!(tally["page-faults"].source(), Source::Kernel);
    }
}

fn sleeps_are_context_switches() {
    let sleeps = || (0..10).for_each(|_| thread::sleep(Duration::from_millis(5)));
    assert_within(
        &measure(Target::ThisThread, "context-switches", sleeps)["context-switches"],
        9..100,
    );
}

fn breakpoints_are_exact_until_they_run_out() {
    static WATCHED: [AtomicU64; 20] = [const { AtomicU64::new(0) }; 20];
    let events: Vec<_> = WATCHED.iter().map(|word| format!("mem:{word:p}/8:w:u")).collect();
    let tally = measure(Target::ThisThread, &format!("task-clock,{}", events.join(",")), || {
        for (writes, word) in (10..).zip(&WATCHED) {
            (0..writes).for_each(|n| black_box(word).store(n, Relaxed));
        }
    });
    assert_eq!((tally[&events[0]].count(), tally[&events[1]].count()), (Some(10), Some(11)));
    assert_missing(&tally[&events[19]], Cause::DoesNotFit, "debug register");
}

fn tracepoints_count_system_calls() {
    let calls = || (0..25).for_each(|_| _ = std::os::unix::process::parent_id());
    let tally = measure(Target::ThisThread, "syscalls:sys_*_getppid", calls);
    assert_within(&tally["syscalls:sys_enter_getppid"], 25..=25);
    assert_within(&tally["syscalls:sys_exit_getppid"], 25..=25);
}

/// Counts on `cpus` while a thread takes 500 faults on CPU 0 and then spins on CPU 1.
fn migrating(cpus: &'static [u32]) -> hwtally::Tally {
    let work = || {
        pin_to(0);
        let mut counter =
            Counter::builder().cpus(cpus.to_vec()).build(["page-faults,task-clock"]).unwrap();
        let migrate = || {
            touch_pages(500);
            pin_to(1);
            spin(20_000_000);
        };
        counter.measure(migrate).unwrap().1
    };
    thread::spawn(work).join().unwrap()
}

fn a_counter_bound_to_one_cpu_is_scaled() {
    let tally = migrating(&[0]);
    let faults = &tally["page-faults"];
    let (raw, coverage) = (faults.raw().unwrap(), faults.coverage().unwrap());
    assert_eq!(faults.status(), Status::Scaled);
    assert!((500..510).contains(&raw) && coverage < 0.99, "{faults:?}");
    assert!((faults.as_f64().unwrap() - raw as f64 / coverage).abs() <= 1.0, "{faults:?}");
}

/// The real kernel's side of what happens on a hybrid CPU.
fn counters_that_cover_every_cpu_are_exact() {
    let tally = migrating(&[0, 1]);
    assert_eq!(tally["page-faults"].status(), Status::Exact, "{tally}");
    assert_within(&tally["page-faults"], 500..510);
}

fn counters_are_closed_on_exec() {
    let _counter = Counter::new(["task-clock,page-faults"]).unwrap();
    let list =
        |pid: &str| Command::new("ls").args(["-l", &format!("/proc/{pid}/fd/")]).output().unwrap();
    let has_counters =
        |pid: &str| String::from_utf8_lossy(&list(pid).stdout).contains("perf_event");
    assert!(has_counters(&std::process::id().to_string()));
    assert!(!has_counters("self"));
}
