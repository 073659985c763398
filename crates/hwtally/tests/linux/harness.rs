//! Runs tests one at a time, and shows those that this machine cannot run as skipped.
//!
//! What the machine allows is asked of the kernel directly, never of the code under test.

use std::fs;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Completion, Trial};

/// Whether a test can run here, or why not.
pub type Need = fn() -> Result<(), &'static str>;

/// Lists test functions, each with what it needs.
#[macro_export]
macro_rules! tests {
    ($($test:ident $(needs $($need:ident)and+)?,)*) => {
        pub fn tests() -> Vec<libtest_mimic::Trial> {
            let module = module_path!().rsplit("::").next().unwrap();
            vec![$($crate::harness::trial(
                format!("{module}::{}", stringify!($test)),
                &[$($($crate::needs::$need),+)?],
                $test,
            )),*]
        }
    };
}

pub fn trial(name: String, needs: &'static [Need], test: fn()) -> Trial {
    Trial::ignorable_test(name, move || {
        if let Err(reason) = needs.iter().try_for_each(|need| need()) {
            return Ok(Completion::ignored_with(reason));
        }
        test();
        Ok(Completion::Completed)
    })
}

pub fn run(tests: impl IntoIterator<Item = Vec<Trial>>) -> ExitCode {
    // Some tests fork, or count the whole process.
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    libtest_mimic::run(&arguments, tests.into_iter().flatten().collect()).exit_code()
}

/// Whether this is the emulated machine, whose instruction counts are exact.
pub fn in_guest() -> bool {
    std::env::var_os("PMU_GUEST").is_some()
}

pub fn require(holds: bool, reason: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(reason) }
}

pub fn opens(kind: u64, config: u64, with_kernel: bool, pid: i32, cpu: i32) -> bool {
    // The first version of perf_event_attr, with exclude_kernel in its sixth word.
    let attr = [kind | 64 << 32, config, 0, 0, 0, if with_kernel { 0 } else { 1 << 5 }, 0, 0];
    // SAFETY: `attr` is as long as it says, and the descriptor is ours to close.
    unsafe {
        let descriptor = libc::syscall(libc::SYS_perf_event_open, &attr, pid, cpu, -1, 0);
        descriptor >= 0 && libc::close(descriptor as i32) == 0
    }
}

pub fn counters() -> Result<(), &'static str> {
    require(opens(1, 2, false, 0, -1), "the kernel refuses all perf events")
}

pub fn whole_cpus() -> Result<(), &'static str> {
    require(opens(1, 0, true, -1, 0), "this user may not count whole CPUs")
}

pub fn pmu() -> Result<(), &'static str> {
    counters()?;
    let has_pmu = opens(0, 1, false, 0, -1);
    assert!(has_pmu || !in_guest(), "the guest must have a PMU");
    require(has_pmu, "this machine has no PMU")
}

pub fn instructions() -> Result<(), &'static str> {
    if cfg!(target_arch = "x86_64") { Ok(()) } else { pmu() }
}

pub fn tracefs() -> Result<(), &'static str> {
    require(fs::read_dir("/sys/kernel/tracing/events/syscalls").is_ok(), "tracefs is not readable")
}

pub fn guest() -> Result<(), &'static str> {
    require(in_guest(), "it needs the emulated machine of scripts/pmu-guest")
}

pub fn engine() -> Result<(), &'static str> {
    require(cfg!(target_arch = "x86_64"), "the counting engine needs x86-64")
}
