//! A kernel that says no, or talks nonsense.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::sys::Subject;
use crate::sys::script::boot;
use crate::workload::touch_pages;
use crate::{Scope, Target};

/// `perf_event_paranoid=2` for a plain user, on a processor that lacks event 0x99.
fn user_mode_only(kernel: &mut Kernel) {
    x86(kernel);
    kernel.refuse(|attr, _| match attr.exclude_kernel() {
        0 => Some(libc::EACCES),
        _ => (attr.config == 0x99).then_some(libc::ENOENT),
    });
}

fn refusing_all(errno: i32, events: &str, prepare: fn(&mut Kernel)) -> Tally {
    boot(|k| {
        x86(k);
        k.refuse(move |_, _| Some(errno));
        prepare(k);
    });
    Counter::new([events]).unwrap().measure(|| touch_pages(100)).unwrap().1
}

#[test]
fn falling_back_to_user_mode_keeps_the_name_and_changes_the_scope() {
    boot(user_mode_only);
    let tally =
        interval(&mut Counter::new(["task-clock,cycles"]).unwrap(), &[[9, 9, 9], [5, 9, 9]]);
    assert_eq!((tally["cycles"].count(), tally["cycles"].scope()), (Some(5), Scope::User));
    assert_eq!(tally["task-clock"].scope(), Scope::All);
}

#[test]
fn a_second_try_tells_no_such_event_from_no_permission() {
    boot(user_mode_only);
    let tally = interval(&mut Counter::new(["r99,r99:k,cycles:k,cycles:uk"]).unwrap(), &[]);
    assert_missing(&tally["r99"], Cause::Unsupported, "does not have");
    assert_missing(&tally["r99:k"], Cause::Unsupported, "does not have");
    assert_missing(&tally["cycles:k"], Cause::NoPermission, "perf_event_paranoid=1");
    assert_missing(&tally["cycles:uk"], Cause::NoPermission, "perf_event_paranoid=1");
}

#[test]
fn events_of_the_kernel_never_read_a_false_zero() {
    boot(user_mode_only);
    let mut counter = Counter::new(["cs,cs:u,migrations,task-clock:u"]).unwrap();
    let sleep = || std::thread::sleep(std::time::Duration::from_millis(5));
    let ((), tally) = counter.measure(sleep).unwrap();
    assert!(tally["cs"].count() >= Some(1), "{tally}");
    assert_missing(&tally["cs:u"], Cause::Unsupported, "always reads 0");
    assert_missing(&tally["migrations"], Cause::NoPermission, "counting in the kernel");
    assert_missing(&tally["task-clock:u"], Cause::Unsupported, "user-time");
}

#[test]
fn where_every_event_is_refused_clocks_and_accounts_still_work() {
    let debian = |k: &mut Kernel| k.file("/proc/sys/kernel/perf_event_paranoid", "3");
    let tally = refusing_all(libc::EACCES, "cycles,page-faults,wall-time", debian);
    assert_missing(&tally["cycles"], Cause::NoPermission, "perf_event_paranoid=2");
    assert!(matches!(tally["page-faults"].count(), Some(100..120)), "{tally}");
    assert!(tally["wall-time"].count() > Some(0));

    let docker = |k: &mut Kernel| k.file("/proc/thread-self/status", "Seccomp:\t2");
    assert_missing(
        &refusing_all(libc::EPERM, "cycles", docker)["cycles"],
        Cause::NoPermission,
        "PERFMON",
    );
}

#[test]
fn every_errno_gets_a_cause_and_a_remedy() {
    for errno in (1..140).filter(|&errno| errno != libc::ESRCH) {
        for value in &refusing_all(errno, "cycles,migrations,mem:0x1000", |_| {}) {
            let reason = value.reason().unwrap().to_string();
            assert!(reason.contains("; ") && !reason.contains("os error"), "{errno}: {reason}");
        }
    }
}

fn three_threads(refuse: fn(u64, Subject) -> Option<i32>) -> Counter {
    boot(|k| {
        (7..10).for_each(|tid| k.file(format!("/proc/7/task/{tid}/comm"), "job"));
        k.refuse(move |attr, subject| refuse(attr.config, subject));
    });
    Counter::builder().target(Target::Processes(vec![7])).build(["task-clock,faults"]).unwrap()
}

#[test]
fn a_thread_that_ends_while_it_is_attached_to_is_skipped() {
    let mut counter =
        three_threads(|_, thread| (thread == Subject::Thread(8)).then_some(libc::ESRCH));
    assert_eq!(interval(&mut counter, &[[1, 9, 9]; 4])["faults"].count(), Some(2));
}

#[test]
fn an_event_that_cannot_follow_every_thread_gives_no_partial_total() {
    let mut counter = three_threads(|config, thread| {
        (config == 2 && thread == Subject::Thread(9)).then_some(libc::EMFILE)
    });
    let threads: Vec<_> = kernel(|k| k.open_counters().iter().map(|c| c.subject).collect());
    assert_eq!(threads, [7, 8, 9].map(Subject::Thread));
    let tally = interval(&mut counter, &[[1, 9, 9]; 3]);
    assert_missing(&tally["faults"], Cause::Limit, "ulimit -n");
    assert_eq!(tally["task-clock"].count(), Some(3));
}

#[test]
fn a_read_that_races_with_a_new_thread_is_tried_again() {
    boot(|_| {});
    let mut counter = Counter::new(["faults"]).unwrap();
    counter.begin().unwrap();
    kernel(|k| {
        k.set(&[[5, 9, 9]]);
        k.bad_reads.extend([Err(libc::ECHILD), Err(libc::ECHILD)]);
    });
    assert_eq!(counter.end().unwrap()["faults"].count(), Some(5));
}

#[test]
fn a_failed_short_or_backward_reading_is_missing_and_costs_no_other() {
    for bad in [Err(libc::EIO), Ok(vec![]), Ok(vec![1, 9, 9]), Ok(vec![1, 9, 9, 4])] {
        boot(x86);
        let mut counter = Counter::new(["faults,cycles"]).unwrap();
        kernel(|k| k.set(&[[5, 1, 1]; 2]));
        counter.begin().unwrap();
        kernel(|k| k.bad_reads.push_back(bad));
        let tally = counter.end().unwrap();
        assert_missing(&tally["cycles"], Cause::NotCounted, "no sound reading");
        assert_eq!(tally["faults"].count(), Some(0));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..<_>::default() })]

    #[test]
    fn whatever_the_kernel_returns_a_value_has_a_number_or_a_reason(
        reads in prop::collection::vec(
            prop::collection::vec(prop_oneof![0..3_u64, any::<u64>(), u64::MAX - 1..=u64::MAX], 3..6),
            8,
        ),
    ) {
        boot(x86);
        let mut counter = Counter::builder().target(Target::System).build(["cycles"]).unwrap();
        kernel(|k| k.bad_reads.extend(reads.into_iter().map(Ok)));
        let ((), tally) = counter.measure(|| ()).unwrap();
        prop_assert_ne!(tally["cycles"].count().is_some(), tally["cycles"].reason().is_some());
        prop_assert!(!tally.to_string().contains("NaN"));
    }
}

#[test]
fn before_linux_5_13_a_process_is_counted_with_its_children_and_says_so() {
    boot(|k| {
        x86(k);
        k.file("/proc/self/task/7/comm", "main");
        k.refuse(|attr, _| (attr.inherit_thread() == 1).then_some(libc::EINVAL));
    });
    let builder = Counter::builder().target(Target::ThisProcess);
    let tally = interval(&mut builder.build(["branches,page-faults"]).unwrap(), &[[5, 9, 9]]);
    assert_eq!(tally["branches"].count(), Some(5));
    assert_eq!(tally["branches"].caveats(), [crate::Caveat::Approximate]);
    assert!(tally["page-faults"].count().is_some() && tally["page-faults"].caveats().is_empty());
}
