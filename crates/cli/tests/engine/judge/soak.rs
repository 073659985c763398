//! Many threads, signals and patches, and real JITs: a little of each, or for `scripts/soak` much
//! and often.

use std::env;

use libtest_mimic::Trial;

use super::guest::{self, Guest};
use super::{Skip, Verdict, WITH_CORE, WITH_MODELS, trial};

const JITS: [(&str, &str); 3] =
    [("node", "shapes.js"), ("java", "Shapes.java"), ("luajit", "shapes.lua")];

pub fn trials() -> Vec<Trial> {
    let cases = ["threads", "signals", "patches"];
    let cases = cases.map(|case| trial(format!("soak::{case}"), move || soak(case)));
    let jits = JITS.map(|(jit, file)| trial(format!("soak::{jit}"), move || soak_jit(jit, file)));
    cases.into_iter().chain(jits).collect()
}

fn times_and_size() -> (usize, u64) {
    let times = env::var("SOAK_TIMES").map(|times| times.parse().expect("a number"));
    times.map_or((2, 30), |times| (times, 1000))
}

/// A JIT never does the same twice, so only its output is known.
fn soak_jit(jit: &str, file: &str) -> Verdict {
    let folders = env::var_os("PATH").unwrap_or_default();
    let program = env::split_paths(&folders).map(|folder| folder.join(jit)).find(|it| it.exists());
    let program = program.ok_or_else(|| Skip(format!("{jit} is not installed")))?;
    let (times, size) = times_and_size();
    let guest = Guest::new(program).arg(guest::source("jits").join(file)).arg(size.to_string());
    let native = guest.native();
    assert_eq!(native.status, 0, "{native:?}");
    for time in 0..times.div_ceil(5) {
        let counted = guest.counted(&[]);
        counted.outcome.assert_same_as(&native);
        assert!(!counted.gave_up(), "in run {time}: {}", counted.report);
    }
    Ok(())
}

/// Single-stepping the two least sizes tells the count for any.
fn soak(case: &str) -> Verdict {
    let (times, size) = times_and_size();
    let guest = |size: u64| Guest::case("soak", case).arg(format!("{size:04}"));
    let stepped = |size| {
        guest(size).stepped().map(|(outcome, steps)| steps.total["instructions"] - outcome.variable)
    };
    let (one, two) = (stepped(1)?, stepped(2)?);
    for time in 0..times {
        let counted = guest(size).counted([&[], WITH_MODELS, WITH_CORE][time % 3]);
        assert_eq!(counted.outcome.status, 0, "{:?}", counted.outcome);
        let count = counted.count("instructions") - counted.outcome.variable;
        assert_eq!(count, one + (size - 1) * (two - one), "in run {time}");
    }
    Ok(())
}
