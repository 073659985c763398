//! `hwtally stat` and `hwtally doctor`, run as a user would.

mod bench;
mod command;
mod doctor;
mod export;
mod exporter;
mod files;
mod formats;
#[path = "../../../hwtally/tests/linux/harness.rs"]
mod harness;
mod input;
mod metrics;
mod page;
mod perf_flags;
mod phases;
mod privileged;
mod profile;
mod programs;
mod regions;
mod repeatable;
mod report;
mod sampling;
mod serve;
mod signals;
mod suite;
mod support;
mod targets;
mod unlabelled;

/// What a test may need.
mod needs {
    pub use crate::harness::*;
    pub use crate::privileged::privileged_programs;
    pub use crate::sampling::program_to_sample;

    pub fn root() -> Result<(), &'static str> {
        // SAFETY: it has no preconditions.
        require(unsafe { libc::geteuid() } == 0 && whole_cpus().is_ok(), "it needs root")
    }

    pub fn no_pmu() -> Result<(), &'static str> {
        require(pmu().is_err(), "this machine has a PMU")
    }

    pub fn mounts() -> Result<(), &'static str> {
        let mut unshare = std::process::Command::new("unshare");
        let tried = unshare.args(["-rm", "mount", "-t", "tmpfs", "none", "/tmp"]).output();
        require(tried.is_ok_and(|own| own.status.success()), "this user cannot mount a file system")
    }

    pub fn fixed_addresses() -> Result<(), &'static str> {
        let tried = std::process::Command::new("setarch").args(["-R", "true"]).output();
        require(tried.is_ok_and(|own| own.status.success()), "`setarch -R` fails")
    }

    pub fn terminals() -> Result<(), &'static str> {
        require(std::fs::File::open("/dev/ptmx").is_ok(), "there are no pseudo-terminals")
    }
}

fn main() -> std::process::ExitCode {
    programs::divert();
    harness::run([
        regions::tests(),
        report::tests(),
        page::tests(),
        export::tests(),
        command::tests(),
        signals::tests(),
        formats::tests(),
        unlabelled::tests(),
        files::tests(),
        input::tests(),
        metrics::tests(),
        targets::tests(),
        privileged::tests(),
        perf_flags::tests(),
        phases::tests(),
        profile::tests(),
        sampling::tests(),
        repeatable::tests(),
        suite::tests(),
        bench::tests(),
        doctor::tests(),
        serve::tests(),
    ])
}
