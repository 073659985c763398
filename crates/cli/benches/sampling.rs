//! `hwtally profile` at 1 kHz, beside `perf record --call-graph dwarf` and `perf report`. Needs perf, GNU
//! time, gzip, Python and a C++ compiler.

mod usage;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{SystemTime, UNIX_EPOCH};

use usage::cpu_time_of_children;

const ROUNDS: usize = 9;
const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/engine/jobs/job.py");
const KNOWN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stat/sampled.c");
const OURS: &str =
    concat!(env!("CARGO_BIN_EXE_hwtally"), " profile -e cpu-clock -F 1000 -o ours --");
const RECORD: &str = "perf record -q -e cpu-clock -F 1000 --call-graph dwarf -o theirs --";
/// Finding inlined functions, as hwtally does, would take perf many times as long.
const REPORT: &str = "perf report -i theirs --stdio --no-inline";

fn run(line: &str) {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    let status = command.args(words).stdout(Stdio::null()).stderr(Stdio::null()).status();
    assert!(status.is_ok_and(|status| status.success()), "`{line}` fails");
}

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
}

/// As the command of a profiler: runs the job, and notes its CPU time and when it ended.
fn time_job(job: &str) {
    run(job);
    fs::write("times", format!("{} {}", cpu_time_of_children(), now())).unwrap();
}

/// In seconds.
struct Times {
    /// The CPU time of the job, and that of all else.
    job: f64,
    profiler: f64,
    /// From the job's end to the first screen.
    wait: f64,
}

/// Runs the job under a `profiler`, and then what comes `after`.
fn times(profiler: &str, job: &str, after: Option<&str>) -> Times {
    let before = cpu_time_of_children();
    run(&format!("{profiler} {} job {job}", std::env::current_exe().unwrap().display()));
    after.into_iter().for_each(run);
    let (end, noted) = (now(), fs::read_to_string("times").unwrap());
    let [job, ended] =
        <[_; 2]>::from(noted.split_once(' ').unwrap()).map(|it| it.parse::<f64>().unwrap());
    Times { job, profiler: cpu_time_of_children() - before - job, wait: end - ended }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "" } else { ", missed" }
}

fn row(name: &str, job: &str) {
    let round =
        |_| [times("", job, None), times(OURS, job, None), times(RECORD, job, Some(REPORT))];
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    let of = |figure: &dyn Fn(&[Times; 3]) -> f64| median(rounds.iter().map(figure).collect());
    let slowed = [1, 2].map(|tool| 100.0 * (of(&|round| round[tool].job / round[0].job) - 1.0));
    let own = [1, 2].map(|tool| of(&|round| round[tool].profiler));
    let wait = [1, 2].map(|tool| 1e3 * of(&|round| round[tool].wait));
    let size = ["ours", "theirs"].map(|file| fs::metadata(file).unwrap().len() as f64 / 1e3);
    println!(
        "| {name} | {:.1} s | {:+.1}%{} | {:+.1}% | {:.2} s | {:.2} s | {:.0} ms | {:.0} ms | 1/{:.0}{} | {:.0} kB | {:.0} kB | 1/{:.0}{} |",
        of(&|round| round[0].job),
        slowed[0],
        verdict(slowed[0] <= 3.0),
        slowed[1],
        own[0],
        own[1],
        wait[0],
        wait[1],
        wait[1] / wait[0],
        verdict(5.0 * wait[0] <= wait[1]),
        size[0],
        size[1],
        size[1] / size[0],
        verdict(50.0 * size[0] <= size[1]),
    );
}

fn megabytes(job: &str) -> f64 {
    run(&format!("time -f %M -o peak {OURS} {job}"));
    fs::read_to_string("peak").unwrap().trim().parse::<f64>().unwrap() / 1024.0
}

fn main() {
    let words: Vec<_> = std::env::args().skip(1).collect();
    if words.first().is_some_and(|first| first == "job") {
        return time_job(&words[1..].join(" "));
    }
    let folder = tempfile::tempdir_in(Path::new(env!("CARGO_TARGET_TMPDIR"))).unwrap();
    std::env::set_current_dir(&folder).unwrap();
    let random = &mut fastrand::Rng::with_seed(1);
    let mut text = |lines| {
        (0..lines).map(|_| format!("w{} w{}\n", random.u16(..), random.u8(..))).collect::<String>()
    };
    fs::write("words", text(1_000_000)).unwrap();
    fs::write("more-words", text(3_000_000)).unwrap();
    fs::write(
        "regex.cpp",
        "#include <regex>\nbool f(char *s) { return std::regex_match(s, std::regex(s)); }",
    )
    .unwrap();
    run(&format!("cc -O2 -g -pthread -o sampled {KNOWN}"));

    println!(
        "| Workload | Takes | Slowed by | perf | Own CPU time | perf | To the first screen | perf | Ratio | File | perf | Ratio |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
    row("A loop", "./sampled split 1000000000");
    row("gzip", "gzip -c words");
    row("Python", &format!("/usr/bin/python3 {PYTHON} more-words"));
    row("g++", "c++ -O2 -c regex.cpp");
    row("g++, only parsing", "c++ -fsyntax-only regex.cpp");
    let [short, long] =
        [1, 10].map(|times| megabytes(&format!("./sampled split {times}000000000")));
    println!(
        "\nPeak memory is {short:.0} MB for the loop, and {long:.0} MB if that runs ten times as long."
    );
}
