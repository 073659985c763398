//! The settings that decide what this process may count.

use crate::sys;

/// What decides whether this process may count.
///
/// ```
/// let permissions = hwtally::machine::Permissions::current();
/// let counts_whole_cpus = permissions.privileged || permissions.paranoid.is_some_and(|level| level <= 0);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Permissions {
    /// `kernel.perf_event_paranoid`, if the kernel has perf events.
    pub paranoid: Option<i32>,
    /// Whether it has `CAP_PERFMON` or `CAP_SYS_ADMIN`, which lift that setting.
    pub privileged: bool,
    /// Whether a seccomp filter vets its system calls.
    pub filtered: bool,
}

impl Permissions {
    /// Those of this process.
    pub fn current() -> Self {
        const CAP_SYS_ADMIN: u64 = 1 << 21;
        const CAP_PERFMON: u64 = 1 << 38;
        let status = sys::read_text("/proc/thread-self/status").unwrap_or_default();
        let number = |key: &str| {
            let value = status.lines().find_map(|line| line.strip_prefix(key));
            value.and_then(|value| u64::from_str_radix(value.trim(), 16).ok()).unwrap_or(0)
        };
        // Capabilities held in a user namespace mean nothing to perf events.
        let map = sys::read_text("/proc/self/uid_map");
        let in_namespace = map.is_ok_and(|map| !map.ends_with("4294967295"));
        let paranoid = sys::read_text("/proc/sys/kernel/perf_event_paranoid");
        Self {
            paranoid: paranoid.ok().and_then(|level| level.parse().ok()),
            privileged: !in_namespace && number("CapEff:") & (CAP_SYS_ADMIN | CAP_PERFMON) != 0,
            filtered: number("Seccomp:") == 2,
        }
    }
}
