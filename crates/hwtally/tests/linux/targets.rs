//! Threads, processes, children, CPUs and cgroups.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Barrier, mpsc};
use std::time::{Duration, Instant};
use std::{fs, thread};

use hwtally::workload::touch_pages;
use hwtally::{Cause, Counter, ErrorKind, Target};

use super::support::*;

crate::tests! {
    this_thread_leaves_out_the_others,
    this_process_has_old_and_new_threads_but_no_children,
    a_pid_has_its_existing_threads needs counters,
    a_tid_is_one_thread needs counters,
    every_child_is_counted_and_the_parent_is_not needs counters,
    the_times_of_children_are_known_at_the_end,
    reads_survive_thread_churn needs counters,
    the_limit_on_open_files_is_named needs counters,
    a_cpu_is_counted_whatever_runs_on_it needs whole_cpus,
    a_cgroup_has_its_members_only needs guest and whole_cpus,
    absent_targets_are_errors,
}

/// Runs `test` beside three waiting threads. The closure that it gets lets each touch 1,000 pages.
fn with_workers(test: impl FnOnce(&[u32], &dyn Fn())) {
    let (barrier, (sender, tids)) = (Barrier::new(4), mpsc::channel());
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                // SAFETY: gettid takes no arguments.
                sender.send(unsafe { libc::gettid() } as u32).unwrap();
                barrier.wait();
                touch_pages(1000);
                barrier.wait();
            });
        }
        test(&tids.iter().take(3).collect::<Vec<_>>(), &|| (0..2).for_each(|_| _ = barrier.wait()));
    });
}

fn this_thread_leaves_out_the_others() {
    with_workers(|_, work| {
        assert_within(&measure(Target::ThisThread, "faults", work)["faults"], ..50)
    });
}

fn this_process_has_old_and_new_threads_but_no_children() {
    with_workers(|_, work| {
        let tally = measure(Target::ThisProcess, "faults", || {
            work();
            thread::spawn(|| touch_pages(1000)).join().unwrap();
            in_child(|| touch_pages(5000));
        });
        assert_within(&tally["faults"], 4000..4300);
    });
}

fn a_pid_has_its_existing_threads() {
    let twice = Target::Processes(vec![std::process::id(); 2]);
    with_workers(|_, work| assert_within(&measure(twice, "faults", work)["faults"], 3000..3100));
}

fn a_tid_is_one_thread() {
    with_workers(|tids, work| {
        assert_within(
            &measure(Target::Threads(vec![tids[1]]), "faults", work)["faults"],
            1000..1050,
        );
    });
}

fn shell(script: &str) {
    assert!(Command::new("sh").args(["-c", script]).status().unwrap().success());
}

fn every_child_is_counted_and_the_parent_is_not() {
    // On one CPU the kernel switches straight from parent to child, and may swap their counters.
    let test = || {
        // SAFETY: sched_getcpu takes no arguments.
        pin_to(unsafe { libc::sched_getcpu() } as usize);
        let mut counter = Counter::builder().target(Target::Children).build(["faults"]).unwrap();
        let mut faults =
            |work: &dyn Fn()| counter.measure(work).unwrap().1["faults"].count().unwrap();
        let one = faults(&|| shell(":"));
        assert!(one > 10, "{one}");
        for _ in 0..20 {
            let again = faults(&|| shell(":"));
            assert!(again.abs_diff(one) < one / 2, "{again} against {one}");
        }
        assert!(faults(&|| shell("sh -c :; sh -c :; :")) > one * 5 / 2);
        assert_eq!(faults(&|| touch_pages(100)), 0);
    };
    thread::spawn(test).join().unwrap();
}

fn the_times_of_children_are_known_at_the_end() {
    let mut counter = Counter::builder().target(Target::Children).build(["user-time"]).unwrap();
    counter.begin().unwrap();
    shell("i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done");
    assert_missing(&counter.read().unwrap()["user-time"], Cause::NotCounted, "once it has ended");
    assert_within(&counter.end().unwrap()["user-time"], 1_000_000..);
}

fn reads_survive_thread_churn() {
    let stop = AtomicBool::new(false);
    let events = ["task-clock,faults,minor-faults,major-faults"];
    let unread = thread::scope(|scope| {
        scope.spawn(|| {
            while !stop.load(Relaxed) {
                thread::spawn(|| ()).join().unwrap();
            }
        });
        let mut counter = Counter::builder().target(Target::ThisProcess).build(events).unwrap();
        let mut reading = counter.reading();
        counter.begin().unwrap();
        let is_unread =
            |_: &u32| counter.read_into(&mut reading).is_err() || reading.count(1).is_none();
        let unread = (0..20_000).filter(is_unread).count();
        stop.store(true, Relaxed);
        unread
    });
    assert_eq!(unread, 0);
}

fn the_limit_on_open_files_is_named() {
    in_child(|| {
        (0..40).for_each(|_| _ = thread::spawn(|| thread::sleep(Duration::from_secs(600))));
        // SAFETY: the limit is valid for reading.
        unsafe {
            libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: 64, rlim_max: 64 })
        };
        let target = Target::Processes(vec![std::process::id()]);
        let tally = measure(target, "faults,minor-faults,major-faults", || touch_pages(100));
        let (counted, missing): (Vec<_>, Vec<_>) = tally.iter().partition(|v| v.count().is_some());
        assert_eq!(counted.len(), 1, "{tally}");
        missing
            .iter()
            .for_each(|value| assert_missing(value, Cause::Limit, "limit of 64 open files"));
    });
}

fn a_cpu_is_counted_whatever_runs_on_it() {
    let mut counter =
        Counter::builder().target(Target::System).cpus([0]).build(["cpu-clock"]).unwrap();
    let start = Instant::now();
    let ((), tally) = counter.measure(|| thread::sleep(Duration::from_millis(30))).unwrap();
    assert_within(&tally["cpu-clock"], 29_000_000..start.elapsed().as_nanos() as u64 + 1_000_000);
}

fn a_cgroup_has_its_members_only() {
    fs::create_dir("/sys/fs/cgroup/job").unwrap();
    let tally = measure(Target::Cgroup("job".into()), "faults,instructions:u", || {
        touch_pages(5000);
        in_child(|| {
            fs::write("/sys/fs/cgroup/job/cgroup.procs", "0").unwrap();
            thread::sleep(Duration::from_millis(1));
            touch_pages(1000);
        });
    });
    fs::remove_dir("/sys/fs/cgroup/job").unwrap();
    assert_within(&tally["faults"], 1000..1100);
    assert_within(&tally["instructions:u"], 1000..1_000_000);
}

fn absent_targets_are_errors() {
    let builders = [
        Counter::builder().target(Target::Processes(vec![u32::MAX])),
        Counter::builder().target(Target::Processes(vec![])),
        Counter::builder().target(Target::Threads(vec![0])),
        Counter::builder().target(Target::Cgroup("no such cgroup".into())),
        Counter::builder().target(Target::System).cpus([60_000]),
    ];
    for builder in builders {
        assert_eq!(builder.build(["faults"]).unwrap_err().kind(), ErrorKind::NoSuchTarget);
    }
}
