//! Users whom the kernel trusts less.

use hwtally::workload::touch_pages;
use hwtally::{Cause, Scope, Source, Target};

use super::support::*;

crate::tests! {
    user_mode_is_counted_where_the_kernel_may_not_be needs user_mode_only,
    hardware_falls_back_to_user_mode needs user_mode_only and pmu,
    other_users_and_whole_cpus_are_out_of_reach needs user_mode_only and guest,
    clocks_and_accounts_need_no_permission needs no_counters,
    a_refused_pmu_is_not_an_absent_one needs no_counters and guest,
    a_seccomp_filter_is_named,
}

fn user_mode_is_counted_where_the_kernel_may_not_be() {
    let tally =
        measure(Target::ThisThread, "faults,task-clock,faults:k,migrations", || touch_pages(100));
    assert_within(&tally["faults"], 100..110);
    assert_eq!((tally["faults"].scope(), tally["task-clock"].scope()), (Scope::User, Scope::All));
    assert_missing(&tally["faults:k"], Cause::NoPermission, "perf_event_paranoid=1");
    assert_missing(&tally["migrations"], Cause::NoPermission, "perf_event_paranoid=1");
}

fn hardware_falls_back_to_user_mode() {
    let tally = measure(Target::ThisThread, "instructions", || ());
    assert_eq!(
        (tally["instructions"].scope(), tally["instructions"].source()),
        (Scope::User, Source::Hardware)
    );
    assert_within(&tally["instructions"], 1..);
}

fn other_users_and_whole_cpus_are_out_of_reach() {
    let cycles = |target| measure(target, "cycles", || ())["cycles"].clone();
    assert_missing(&cycles(Target::Processes(vec![1])), Cause::NoPermission, "another user");
    assert_missing(&cycles(Target::System), Cause::NoPermission, "perf_event_paranoid=0");
}

fn clocks_and_accounts_need_no_permission() {
    let tally =
        measure(Target::ThisThread, "faults,task-clock,wall-time,faults:u", || touch_pages(100));
    assert_within(&tally["faults"], 100..110);
    assert_within(&tally["task-clock"], 1..);
    assert_within(&tally["wall-time"], 1..);
    assert!(tally["faults:u"].reason().is_some());
}

fn a_refused_pmu_is_not_an_absent_one() {
    let tally = measure(Target::ThisThread, "cycles", || ());
    assert_missing(&tally["cycles"], Cause::NoPermission, "perf_event_paranoid is 3");
}

/// A container's filter answers `perf_event_open` with EPERM.
fn a_seccomp_filter_is_named() {
    use libc::*;
    let step = |code: u32, skip, k| sock_filter { code: code as u16, jt: 0, jf: skip, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, SYS_perf_event_open as u32),
        step(BPF_RET | BPF_K, 0, SECCOMP_RET_ERRNO | EPERM as u32),
        step(BPF_RET | BPF_K, 0, SECCOMP_RET_ALLOW),
    ];
    in_child(|| {
        let filter = sock_fprog { len: 4, filter: steps.as_mut_ptr() };
        // SAFETY: the filter is whole, and binds this child only.
        unsafe {
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            assert_eq!(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
        }
        clocks_and_accounts_need_no_permission();
        let tally = measure(Target::ThisThread, "migrations", || ());
        assert_missing(&tally["migrations"], Cause::NoPermission, "seccomp");
    });
}
