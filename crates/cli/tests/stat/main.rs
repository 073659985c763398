//! `hwtally stat` and `hwtally doctor`, run as a user would.

mod command;
mod doctor;
mod exporter;
mod formats;
#[path = "../../../hwtally/tests/linux/harness.rs"]
mod harness;
mod metrics;
mod programs;
mod regions;
mod report;
mod serve;
mod support;
mod targets;

/// What a test may need.
mod needs {
    pub use crate::harness::*;

    pub fn terminals() -> Result<(), &'static str> {
        require(std::fs::File::open("/dev/ptmx").is_ok(), "there are no pseudo-terminals")
    }
}

fn main() -> std::process::ExitCode {
    programs::divert();
    harness::run([
        regions::tests(),
        report::tests(),
        command::tests(),
        formats::tests(),
        metrics::tests(),
        targets::tests(),
        doctor::tests(),
        serve::tests(),
    ])
}
