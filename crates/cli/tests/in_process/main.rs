//! The engine inside a program: each clause of its contract in `docs/reference/engine.md`, and
//! counts against single-stepping. CI also runs the cases from a crate outside the workspace.

use libtest_mimic::{Arguments, Completion, Trial};

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod cases;

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn trials() -> Vec<Trial> {
    cases::serve();
    let trial = |case: cases::Case| {
        Trial::ignorable_test(case.name(), move || {
            Ok(case.judge().map_or_else(Completion::ignored_with, |()| Completion::Completed))
        })
    };
    cases::all().map(trial).collect()
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
fn trials() -> Vec<Trial> {
    vec![Trial::ignorable_test("in_process", || {
        Ok(Completion::ignored_with("the engine needs x86-64 Linux"))
    })]
}

fn main() {
    let trials = trials();
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
