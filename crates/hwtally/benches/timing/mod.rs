//! Timing that holds up on a busy machine.

use std::time::Instant;

/// The median nanoseconds of a call of each. They take short turns, so both meet the same machine.
pub fn side_by_side(mut one: impl FnMut(), mut other: impl FnMut()) -> (f64, f64) {
    // An emulated machine is slow, and has no noise.
    let turns = if std::env::var_os("PMU_GUEST").is_some() { 11 } else { 2001 };
    let (ones, others) =
        (0..turns).map(|_| (nanoseconds(&mut one), nanoseconds(&mut other))).unzip();
    (median(ones), median(others))
}

fn nanoseconds(mut work: impl FnMut()) -> f64 {
    let start = Instant::now();
    (0..200).for_each(|_| work());
    start.elapsed().as_nanos() as f64 / 200.0
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "missed" }
}
