//! The memory of `hwtally serve` with 200 targets, over 10,000 scrapes and under stalled clients.
//!
//! In the guest the targets are cgroups, and since it is slow it makes a twentieth of the scrapes.
//! Elsewhere they are processes, so that the machine's own cgroups are left alone.

#[path = "../tests/stat/exporter.rs"]
mod exporter;

use std::fs;
use std::process::Command;
use std::time::Instant;

use exporter::{Exporter, Owned};

const TARGETS: usize = 200;

fn megabytes(exporter: &Exporter, key: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", exporter.process.0.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

fn median_scrape(exporter: &Exporter, scrapes: usize, mut between: impl FnMut(usize)) -> f64 {
    let time = |index| {
        between(index);
        let start = Instant::now();
        exporter.get("/metrics");
        start.elapsed().as_secs_f64() * 1e3
    };
    let mut times: Vec<_> = (0..scrapes).map(time).collect();
    times.sort_by(f64::total_cmp);
    times[scrapes / 2]
}

fn row(what: &str, found: f64, unit: &str, at_most: f64) {
    let verdict = if found <= at_most { "met" } else { "missed" };
    println!("| {what} | {found:.2}{unit} | {at_most}{unit}, {verdict} |");
}

fn main() {
    let in_guest = std::env::var_os("PMU_GUEST").is_some();
    let scrapes = if in_guest { 500 } else { 10_000 };
    let cgroup = |index: usize| format!("/sys/fs/cgroup/job-{index:05}.service");
    let mut command = Command::new(env!("CARGO_BIN_EXE_hwtally"));
    command.arg("serve");
    let mut sleepers = Vec::new();
    if in_guest {
        (0..TARGETS).for_each(|index| fs::create_dir(cgroup(index)).unwrap());
        command.args(["--cgroup", "*.service"]);
    } else {
        sleepers.resize_with(TARGETS, || Owned(Command::new("sleep").arg("1h").spawn().unwrap()));
        command.args(sleepers.iter().map(|sleeper| format!("--pid={}", sleeper.0.id())));
    }
    let exporter = Exporter::start(&mut command);
    eprint!("{}", exporter.warnings);
    let series = exporter.get("/metrics").lines().filter(|line| !line.starts_with('#')).count();
    assert!(series >= 2 * TARGETS, "nothing can be counted here");

    median_scrape(&exporter, 20, |_| {});
    let early = megabytes(&exporter, "VmRSS:");
    // Each scrape finds the oldest cgroup gone and a new one there.
    let alone = median_scrape(&exporter, scrapes, |index| {
        if in_guest {
            fs::remove_dir(cgroup(index)).unwrap();
            fs::create_dir(cgroup(index + TARGETS)).unwrap();
        }
    });
    let (late, peak) = (megabytes(&exporter, "VmRSS:"), megabytes(&exporter, "VmHWM:"));
    let starts =
        [&b""[..], b"GET /metrics HTTP/1.1\r\nHo", b"\xff\xfe", b"GET /metrics HTTP/1.1\r\n\r\n"];
    let mut stalled = Vec::new();
    let crowded = median_scrape(&exporter, 50, |_| {
        stalled.extend(starts.map(|start| exporter.send(start)));
        // The scrape that is timed should not include making the stalled client's answer.
        exporter.get("/metrics");
    });

    let targets = if in_guest { "cgroups" } else { "processes" };
    println!("| {TARGETS} {targets}, {series} series | Measured | Target |\n|---|---|---|");
    row("Peak memory", peak, " MB", 20.0);
    row(&format!("Growth over {scrapes} scrapes"), late - early, " MB", 0.5);
    row(
        "Peak memory after 200 stalled or malformed requests",
        megabytes(&exporter, "VmHWM:"),
        " MB",
        20.0,
    );
    row("A scrape among those, against one alone", crowded / alone, "x", 2.0);
    println!("| A scrape alone | {alone:.2} ms | |");
}
