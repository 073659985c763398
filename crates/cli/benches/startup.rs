//! The cost of counting a command that does nothing, beside `perf stat`. Needs perf and GNU time.

use std::process::{Command, Stdio};
use std::time::Instant;

const ARGUMENTS: [&str; 4] = ["stat", "-e", "task-clock,page-faults", "true"];

fn milliseconds(program: &str) -> f64 {
    let start = Instant::now();
    let status = Command::new(program).args(ARGUMENTS).stderr(Stdio::null()).status();
    assert!(status.is_ok_and(|status| status.success()), "{program} does not run");
    start.elapsed().as_secs_f64() * 1e3
}

/// A child's peak includes its parent's size at the fork, so the small `time` must be the parent.
fn megabytes(program: &str) -> f64 {
    let output = Command::new("time").args(["-f", "%M", program]).args(ARGUMENTS).output();
    let text = String::from_utf8(output.expect("GNU time is needed").stderr).unwrap();
    text.lines().last().unwrap().parse::<f64>().unwrap() / 1024.0
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn row(what: &str, unit: &str, measure: fn(&str) -> f64) {
    // Taking turns keeps the kernel's perf hooks warm for both.
    let turn = |_| (measure(env!("CARGO_BIN_EXE_hwtally")), measure("perf"));
    let (ours, perf): (Vec<_>, Vec<_>) = (0..101).map(turn).unzip();
    let (ours, perf) = (median(ours), median(perf));
    let verdict = if ours * 3.0 <= perf { "met" } else { "missed" };
    println!("| {what} | {ours:.2} {unit} | {perf:.2} {unit} | {:.2} | {verdict} |", ours / perf);
}

fn main() {
    println!(
        "| `{}` | hwtally | perf | Ratio | Target 1/3 |\n|---|---|---|---|---|",
        ARGUMENTS.join(" ")
    );
    row("Wall time", "ms", milliseconds);
    row("Peak memory", "MB", megabytes);
}
