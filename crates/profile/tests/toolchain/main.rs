//! Reads what compilers and binutils write, and compares it with what binutils read in it.

mod damage;
mod debug_files;
mod frames;
mod functions;
mod program;

use libtest_mimic::{Arguments, Completion, Trial};

/// Why a trial cannot run on this machine. Failures are panics.
struct Skip(String);
type Verdict = Result<(), Skip>;

fn trial(name: impl Into<String>, run: impl FnOnce() -> Verdict + Send + 'static) -> Trial {
    Trial::ignorable_test(name, || {
        Ok(run().map_or_else(|Skip(why)| Completion::ignored_with(why), |()| Completion::Completed))
    })
}

fn main() -> std::process::ExitCode {
    let all = [frames::trials, debug_files::trials, functions::trials, damage::trials];
    let trials = all.iter().flat_map(|trials| trials()).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
