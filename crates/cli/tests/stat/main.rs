//! `hwtally stat` and `hwtally doctor`, run as a user would.

mod command;
mod doctor;
mod exporter;
mod formats;
#[allow(dead_code, reason = "the library's tests use the rest")]
#[path = "../../../hwtally/tests/linux/harness.rs"]
mod harness;
mod metrics;
mod programs;
mod regions;
mod report;
mod serve;
mod support;
mod targets;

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
