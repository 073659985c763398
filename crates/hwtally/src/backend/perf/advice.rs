//! The cause and the remedy for each way in which the kernel refuses an event.

use std::io;

use hwtally_report::{Cause, Reason, reason};

use crate::event::Encoding;
use crate::machine::{Permissions, linux_only};
use crate::sys::{self, abi};
use crate::target::Target;

/// The command that lets user mode read the counter registers.
pub(crate) const USER_ACCESS: &str = if cfg!(target_arch = "aarch64") {
    "sudo sysctl kernel.perf_user_access=1"
} else {
    "echo 1 | sudo tee /sys/bus/event_source/devices/cpu/rdpmc"
};

/// Explains an error of `perf_event_open`.
pub(super) fn refusal(error: &io::Error, encoding: &Encoding, target: &Target) -> Reason {
    let unsupported = |what: &str, remedy| reason(Cause::Unsupported, what, remedy);
    let is_breakpoint = encoding.kind == abi::PERF_TYPE_BREAKPOINT;
    match error.raw_os_error().unwrap_or(0) {
        _ if !cfg!(target_os = "linux") => linux_only(),
        libc::EACCES | libc::EPERM => denial(error, target),
        libc::ENOSYS => unsupported(
            "this kernel or sandbox has no perf events",
            "use a kernel built with CONFIG_PERF_EVENTS, outside the sandbox",
        ),
        libc::EMFILE => reason(
            Cause::Limit,
            format!(
                "each event needs a descriptor for each thread or CPU, and the limit of {} open files is reached",
                sys::open_files_limit()
            ),
            "raise it with `ulimit -n`",
        ),
        libc::ENFILE => {
            reason(Cause::Limit, "the system has too many open files", "raise fs.file-max")
        }
        libc::ENOMEM => {
            reason(Cause::Limit, "the kernel has no memory for it", "count fewer events or threads")
        }
        libc::ENOSPC if is_breakpoint => reason(
            Cause::DoesNotFit,
            "every debug register is in use",
            "watch fewer addresses at once (most processors allow four)",
        ),
        libc::EBUSY | libc::ENOSPC => reason(
            Cause::DoesNotFit,
            "another program holds the counter that it needs",
            "stop that profiler",
        ),
        libc::EINVAL | libc::EOPNOTSUPP if is_breakpoint => unsupported(
            "the processor cannot watch this address in this way",
            "align it to its length, and on x86 use rw in place of r",
        ),
        libc::EINVAL if *target == Target::ThisProcess && encoding.pmu.is_none() => unsupported(
            "counting a whole process without its children needs Linux 5.13",
            "use Target::Processes with this process's id",
        ),
        libc::EBADF | libc::ENOENT
            if matches!(target, Target::Cgroup(_)) && encoding.pmu.is_none() =>
        {
            unsupported(
                "perf events do not follow this cgroup",
                "enable any controller in the root's cgroup.subtree_control, on a kernel with CONFIG_CGROUP_PERF",
            )
        }
        libc::ENOENT | libc::ENODEV | libc::ENXIO | libc::EOPNOTSUPP if encoding.pmu.is_some() => {
            unsupported(
                "this processor does not have the event",
                "`hwtally doctor` shows what it can count",
            )
        }
        libc::EINVAL if encoding.pmu.is_some() => unsupported(
            "the PMU's driver does not support this event, or not with these terms and modifiers",
            "try it without them; `hwtally doctor` shows what can be counted",
        ),
        libc::EINVAL if encoding.filter.is_some() => unsupported(
            "the kernel does not take its filter",
            "compare the fields in the tracepoint's file `format`, as in prev_pid == 1",
        ),
        libc::ENOENT | libc::EINVAL | libc::E2BIG => {
            unsupported("this kernel does not have the event", "use a newer kernel")
        }
        _ => {
            unsupported(&format!("the kernel refused it: {}", error.kind()), "`dmesg` may say more")
        }
    }
}

fn denial(error: &io::Error, target: &Target) -> Reason {
    let denied = |what: &str, remedy: &str| reason(Cause::NoPermission, what, remedy);
    let Permissions { paranoid, privileged, filtered } = Permissions::current();
    let forbids = |what: &str, level: i32, needed: i32| {
        let remedy = format!("run `sudo sysctl kernel.perf_event_paranoid={needed}`");
        denied(&format!("perf_event_paranoid is {level}, which forbids {what}"), &remedy)
    };
    let foreign = matches!(target, Target::Processes(_) | Target::Threads(_));
    let whole_cpus = matches!(target, Target::System | Target::Cgroup(_));
    match paranoid.filter(|_| !privileged) {
        _ if filtered && error.raw_os_error() == Some(libc::EPERM) => denied(
            "a seccomp filter, such as a container's, forbids perf events",
            "start the container with `--cap-add PERFMON`",
        ),
        Some(level @ 1..) if whole_cpus => forbids("counting whole CPUs", level, 0),
        Some(level @ 3..) => forbids("all counters", level, 2),
        Some(_) if foreign && !owns(target) => {
            denied("the process belongs to another user", "run as that user, or with sudo")
        }
        Some(level @ 2) => forbids("counting in the kernel", level, 1),
        Some(_) => {
            denied("the event or its target is reserved for privileged users", "run with sudo")
        }
        // Debian's patch asks for CAP_SYS_ADMIN, before any security module is asked.
        None if paranoid >= Some(3) => denied(
            "perf_event_paranoid is above 2, at which Debian's kernels refuse even CAP_PERFMON",
            "run `sudo sysctl kernel.perf_event_paranoid=2`",
        ),
        None => {
            denied("a security module or sandbox forbids it", "allow perf_event_open in its policy")
        }
    }
}

/// Whether this user may inspect the target's tasks, by the test that perf events apply too.
fn owns(target: &Target) -> bool {
    let (Target::Processes(ids) | Target::Threads(ids)) = target else { return true };
    let denied = |error: io::Error| error.kind() == io::ErrorKind::PermissionDenied;
    !ids.iter().any(|id| sys::read_text(format!("/proc/{id}/auxv")).is_err_and(denied))
}

pub(super) fn counts_nothing() -> Reason {
    reason(
        Cause::NoPmu,
        "this machine's PMU opens counters, but counts neither instructions nor cycles",
        "use bare metal, or a hypervisor that lets events through",
    )
}

pub(super) fn group_too_large() -> Reason {
    group_does_not_fit("its group needs more counters than are free")
}

pub(super) fn group_conflicts(conflict: &hwtally_pmu::Conflict) -> Reason {
    group_does_not_fit(&conflict.to_string().replace("\n  ", ": "))
}

fn group_does_not_fit(what: &str) -> Reason {
    reason(Cause::DoesNotFit, what, "split the group, or drop the braces to take turns")
}

pub(super) fn levels_are_joined() -> Reason {
    let what = "the kernel does not tell privilege levels apart for this event";
    reason(Cause::Unsupported, what, "drop the modifier; for times, use user-time and system-time")
}

pub(super) fn happens_in_the_kernel() -> Reason {
    reason(
        Cause::Unsupported,
        "it happens in the kernel, so user mode always reads 0",
        "drop the :u",
    )
}

pub(super) fn needs_whole_cpus() -> Reason {
    let what = "its PMU is shared by many cores and cannot follow a task";
    reason(Cause::Unsupported, what, "count the whole system (-a)")
}

pub(super) fn kept_to_cpus() -> Reason {
    reason(Cause::Unsupported, "`cpu=` chooses among whole CPUs", "count the whole system (-a)")
}

pub(super) fn not_on_these_cpus() -> Reason {
    let what = "its PMU serves none of the chosen CPUs, or the target has ended";
    reason(Cause::NotCounted, what, "choose others; `hwtally doctor` lists each PMU's CPUs")
}
