//! How the CPU time of `hwtally compare` grows with the reports, beside `jq`, which only parses them.

mod usage;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;
use usage::cpu_time_of_children;

/// A report with `size` functions and a tenth as many regions.
fn write_report(file: &Path, size: u64, extra: u64) {
    let events = |count: u64| {
        json!([{"name": "instructions", "value": count, "status": "exact", "source": "emulated",
                "scope": "user", "caveats": []}])
    };
    let part = |n| events(1000 + extra * (n % 7));
    let function = |n| json!({"name": format!("module::f{n}"), "object": "app", "events": part(n)});
    let region = |n| json!({"name": format!("region {n}"), "calls": 1, "events": part(n)});
    let report = json!({
        "format": 1, "exit": 0, "events": events(size * (1000 + 3 * extra)),
        "functions": (0..size).map(function).collect::<Vec<_>>(),
        "regions": (0..size / 10).map(region).collect::<Vec<_>>(),
    });
    fs::write(file, report.to_string()).unwrap();
}

fn milliseconds(command: &mut Command) -> f64 {
    let before = cpu_time_of_children();
    let status = command.stdout(Stdio::null()).status();
    assert!(status.is_ok_and(|status| status.success()), "{command:?} does not run");
    1e3 * (cpu_time_of_children() - before)
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let files = ["base.json", "new.json"].map(|name| folder.path().join(name));
    let mut ours = Command::new(env!("CARGO_BIN_EXE_hwtally"));
    ours.arg("compare").args(&files).args(["-l", "instructions=1%", "-l", "instructions@*=1%"]);
    let mut jq = Command::new("jq");
    jq.arg("empty").args(&files);

    println!("| Functions | `compare` | `jq empty` | Ratio | Target 1 |\n|---|---|---|---|---|");
    for size in [10_000, 100_000] {
        files.iter().zip(0..).for_each(|(file, extra)| write_report(file, size, extra));
        let turns = (0..3).map(|_| (milliseconds(&mut ours), milliseconds(&mut jq)));
        let (ours, jq) = turns.reduce(|a, b| (a.0.min(b.0), a.1.min(b.1))).unwrap();
        let verdict = if ours <= jq { "met" } else { "missed" };
        println!("| {size} | {ours:.0} ms | {jq:.0} ms | {:.2} | {verdict} |", ours / jq);
    }
}
