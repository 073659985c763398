//! Judges the counting engine from outside, through `hwtally stat` alone: against native runs,
//! against single-stepping, and against counts known by construction.

use libtest_mimic::{Arguments, Trial};

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod judge;

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
use judge::trials;

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
fn trials() -> Vec<Trial> {
    vec![Trial::ignorable_test("engine", || {
        Ok(libtest_mimic::Completion::ignored_with("the engine needs x86-64 Linux"))
    })]
}

fn main() {
    let trials: Vec<Trial> = trials();
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
