//! `-D` and `--control`, with the kernel's events and the PMU's.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use hwtally::workload::{spin, touch_pages};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::*;

crate::tests! {
    a_running_process_is_counted_while_enabled needs counters,
    the_pmu_counts_the_phases_of_a_process needs pmu,
    the_pmu_counts_the_phases_of_a_command needs pmu,
    whole_cpus_are_counted_while_enabled needs whole_cpus,
    descriptors_serve_as_well_and_counting_starts_enabled needs counters,
    a_delay_leaves_out_the_start needs counters,
    what_was_never_enabled_is_missing,
    an_event_that_is_switched_alone_is_missing,
    acknowledgements_that_nobody_reads_hold_nothing_up,
    a_bad_channel_is_refused_before_the_run,
}

const CONTROL: &str = "-D -1 --control fifo:ctl,ack";

fn with_fifos() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for name in ["ctl", "ack"] {
        let path = folder.path().join(name).into_os_string().into_encoded_bytes();
        // SAFETY: the path is a C string.
        assert_eq!(unsafe { libc::mkfifo([&path[..], b"\0"].concat().as_ptr().cast(), 0o600) }, 0);
    }
    folder
}

/// The report of a `script` that may `say` commands.
fn report_of(flags: &str, script: &str) -> Value {
    let folder = with_fifos();
    write_program(&folder.path().join("loop"), program_of_known_length(50_000));
    let script = format!("say() {{ echo \"$*\" >ctl; read -r answer <ack; }}; {script}");
    let mut command = stat_command(&format!("--format json {flags}"), &script);
    json(&command.current_dir(&folder).output().unwrap())
}

/// Counts while this process does `work(1)` in each of three phases, and `work(5)` around them. Also
/// gives the most time that those can have taken.
fn three_phases(flags: &str, work: impl Fn(usize)) -> (Value, u64) {
    let folder = with_fifos();
    let mut stat = hwtally(&format!("stat --format json {CONTROL} {flags} cat"));
    let stat = stat.current_dir(&folder).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut commands = File::create(folder.path().join("ctl")).unwrap();
    let mut acks = File::open(folder.path().join("ack")).unwrap();
    let mut say = |command: &str| {
        let mut ack = [0; 5];
        commands.write_all(command.as_bytes()).and_then(|()| acks.read_exact(&mut ack)).unwrap();
        assert_eq!(&ack, b"ack\n\0");
    };
    let mut time = 0;
    say("ping\n");
    for _ in 0..3 {
        work(5);
        let start = Instant::now();
        say("enable\n");
        work(1);
        say("enable");
        say("disable\0");
        time += start.elapsed().as_nanos() as u64;
    }
    work(5);
    (json(&stat.unwrap().wait_with_output().unwrap()), time)
}

fn a_running_process_is_counted_while_enabled() {
    let flags = format!("-e page-faults,wall-time --per-thread -p {}", std::process::id());
    let (report, time) = three_phases(&flags, |times| touch_pages(300 * times));
    assert!((900..1000).contains(&first(&report)), "{report}");
    let threads = report["threads"].as_array().unwrap();
    assert_eq!(threads.iter().map(first).sum::<u64>(), first(&report));
    let [wall, elapsed] = [&report["events"][1]["value"], &report["elapsed"]].map(Value::as_u64);
    assert!(Some(0) < wall && wall <= elapsed && elapsed <= Some(time), "{time}: {report}");
}

fn the_pmu_counts_the_phases_of_a_process() {
    let flags = format!("--source hardware -e instructions:u -p {}", std::process::id());
    let count = |turns| first(&three_phases(&flags, |times| spin(turns * times)).0);
    assert!((count(2_000_000) - count(1_000_000)).abs_diff(3 * 2_000_000) < 20_000);
}

fn the_pmu_counts_the_phases_of_a_command() {
    let flags = format!("--source hardware -e instructions:u {CONTROL}");
    let others = "for i in 1 2 3 4 5 6 7 8; do ./loop; done";
    let script = format!("{others}; say enable; ./loop; ./loop; say disable; {others}");
    let count = first(&report_of(&flags, &script));
    assert!((200_006..300_000).contains(&count), "{count}");
}

fn whole_cpus_are_counted_while_enabled() {
    let nap = |times| std::thread::sleep(std::time::Duration::from_millis(10 * times as u64));
    let (report, time) = three_phases("-C 0 -e cpu-clock", nap);
    assert!((29_000_000..time + time / 100).contains(&first(&report)), "{time}: {report}");
}

fn descriptors_serve_as_well_and_counting_starts_enabled() {
    let folder = with_fifos();
    let count = |script: &str| {
        let stat = r#""$0" stat --format json -e faults --control fd:3,4 sh -c "$1" 3<>ctl 4<>ack"#;
        let mut shell = Command::new("sh");
        shell.args(["-c", stat, env!("CARGO_BIN_EXE_hwtally"), script]).current_dir(&folder);
        first(&json(&shell.output().unwrap()))
    };
    let work = "for i in 1 2 3 4 5 6 7 8 9; do /bin/sh -c :; done";
    let (start, all) = (count(&format!("echo disable >&3; read -r _ <&4; {work}")), count(work));
    assert!(0 < start && 3 * start < all, "{start} of {all}");
}

fn a_delay_leaves_out_the_start() {
    // The command goes on once an interval shows that the delay is over.
    let script = "until grep -q '^ *[0-9.]*,[0-9]' rows 2>/dev/null; do sleep 0.05; done";
    let folder = tempfile::tempdir().unwrap();
    let mut command = stat_command("-D 200 -I 50 -x, -e task-clock -o rows", script);
    assert!(command.current_dir(&folder).status().unwrap().success());
    for row in fs::read_to_string(folder.path().join("rows")).unwrap().lines() {
        let time: f64 = row.split(',').next().unwrap().trim().parse().unwrap();
        assert!(time > 0.2 || row.contains("<not counted>"), "{row}");
    }
    assert!(stderr(&stat("-D 1500 -e task-clock", ":")).contains("only after the first 1,500 ms"));
}

fn what_was_never_enabled_is_missing() {
    for flags in ["-D -1", "--delay=3600000", CONTROL] {
        let report = report_of(&format!("-e wall-time -M x=2*tsc {flags}"), "exit 3");
        let reason = report["events"][0]["reason"].as_str().unwrap();
        assert!(reason.starts_with("counting was never enabled"), "{report}");
        assert!(report["metrics"][0]["value"].is_null() && report["exit"] == 3, "{report}");
        assert_eq!(report["elapsed"], 0);
    }
}

fn an_event_that_is_switched_alone_is_missing() {
    let flags = format!("-e wall-time {CONTROL}");
    assert!(first(&report_of(&flags, "say enable wall-time")) > 0);
    let script = "echo nonsense >ctl; say enable; say disable twice";
    let report = report_of(&format!("{flags} -M twice=2*tsc"), script);
    assert!(first(&report) > 0 && report["metrics"][0]["value"].is_null(), "{report}");
    assert!(report["problems"][0].as_str().unwrap().contains("ignored `nonsense`"), "{report}");
}

fn acknowledgements_that_nobody_reads_hold_nothing_up() {
    let script = "yes ping | head -n 40000 >ctl; exit 3";
    assert_eq!(report_of(&format!("-e wall-time {CONTROL}"), script)["exit"], 3);
}

fn a_bad_channel_is_refused_before_the_run() {
    let folder = with_fifos();
    fs::write(folder.path().join("file"), "kept").unwrap();
    let refusals = [
        ("--control ctl", "expected fifo:CTL"),
        ("--control fd:x", "expected fifo:CTL"),
        ("--control fifo:absent", "make it with mkfifo"),
        ("--control fifo:ctl,file", "not a FIFO"),
        ("--control fifo:ctl,./ctl", "one FIFO for both"),
        ("--control fd:93", "descriptor 93, which is not open"),
        ("--control fd:1", "not open for reading"),
        ("-D -2", "invalid value"),
    ];
    for (flags, expected) in refusals {
        let output = stat_command(flags, "echo ran").current_dir(&folder).output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(2), &b""[..]), "{flags}");
        assert!(stderr(&output).contains(expected), "{flags}: {}", stderr(&output));
    }
    assert_eq!(fs::read(folder.path().join("file")).unwrap(), b"kept");
}
