//! What a test may need: all that the program's tests share, and what only the library's ask for.

use std::fs;

pub use crate::harness::*;

pub fn no_counters() -> Result<(), &'static str> {
    require(counters().is_err(), "the kernel allows perf events")
}

pub fn user_mode_only() -> Result<(), &'static str> {
    counters()?;
    require(!opens(1, 2, true, 0, -1), "this user may count in the kernel")
}

pub fn two_cpus() -> Result<(), &'static str> {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let has_both = status.lines().any(|line| line.starts_with("Cpus_allowed_list:\t0-"));
    require(has_both, "this process may not use CPUs 0 and 1")
}
