//! Many threads and many signals: a little of each, or for `scripts/soak` much and often.

use libtest_mimic::Trial;

use super::guest::Guest;
use super::{Verdict, WITH_MODELS, trial};

pub fn trials() -> Vec<Trial> {
    ["threads", "signals"].map(|case| trial(format!("soak::{case}"), move || soak(case))).into()
}

/// Single-stepping the two least sizes tells the count for any.
fn soak(case: &str) -> Verdict {
    let times = std::env::var("SOAK_TIMES").map(|times| times.parse().expect("a number"));
    let (times, size) = times.map_or((2, 30), |times| (times, 1000));
    let guest = |size: u64| Guest::case("soak", case).arg(format!("{size:04}"));
    let stepped = |size| {
        guest(size).stepped().map(|(outcome, steps)| steps.total["instructions"] - outcome.variable)
    };
    let (one, two) = (stepped(1)?, stepped(2)?);
    for time in 0..times {
        let counted = guest(size).counted([&[], WITH_MODELS][time % 2]);
        assert_eq!(counted.outcome.status, 0, "{:?}", counted.outcome);
        let count = counted.count("instructions") - counted.outcome.variable;
        assert_eq!(count, one + (size - 1) * (two - one), "in run {time}");
    }
    Ok(())
}
