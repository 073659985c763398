//! The command runs as it would alone, and its end is reported whatever it is.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::harness::in_guest;
use crate::support::*;

crate::tests! {
    arguments_and_streams_pass_through,
    the_command_inherits_nothing_of_ours,
    counters_past_the_limit_of_files_do_not_keep_it_from_starting needs counters,
    exit_statuses_pass_through,
    a_command_that_cannot_start_gives_126_or_127,
    a_script_needs_no_first_line,
    bad_input_is_refused_before_the_command_starts,
    a_signal_still_gives_the_report,
    a_hangup_of_our_own_terminal_reaches_the_command needs terminals,
    repeats_give_the_mean_of_all_runs,
    intervals_add_up_to_the_total needs counters,
    a_program_of_known_length_gives_its_count needs pmu,
    descendants_are_counted needs pmu,
}

fn arguments_and_streams_pass_through() {
    let mut command = hwtally("stat sh -c");
    command.arg(r#"printf '%s|' "$@"; cat; echo oops >&2"#).args(["sh", "-e", "--", "", "a b"]);
    command.arg(OsStr::from_bytes(b"\xff")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"input").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.stdout, b"-e|--||a b|\xff|input");
    assert!(stderr(&output).starts_with("oops\n") && stderr(&output).contains("task-clock"));
}

fn the_command_inherits_nothing_of_ours() {
    let script = "ls /proc/self/fd; grep '^Sig[BI]' /proc/self/status; ulimit -n; env";
    let alone = Command::new("sh").args(["-c", script]).output().unwrap();
    let us = std::process::id();
    for flags in ["-e task-clock -o /dev/null".into(), format!("-e task-clock -p {us}")] {
        let counted = stat(&flags, script).stdout;
        assert_eq!(String::from_utf8_lossy(&counted), String::from_utf8_lossy(&alone.stdout));
    }
}

fn counters_past_the_limit_of_files_do_not_keep_it_from_starting() {
    let events = ["page-faults"; 30].join(",");
    // With a closed stream the command takes a fork, and that needs a pipe.
    for streams in ["", "<&-"] {
        let script = format!(
            r#"ulimit -Sn 16; exec "$0" stat -p $PPID -e {events} sh -c 'ulimit -n' {streams}"#
        );
        let output = Command::new("sh")
            .args(["-c", &script, env!("CARGO_BIN_EXE_hwtally")])
            .output()
            .unwrap();
        assert_eq!(output.stdout, b"16\n", "{}", stderr(&output));
    }
}

fn exit_statuses_pass_through() {
    for flags in ["", "-I 10", "-r 3"] {
        for (script, exit) in [("exit 0", 0), ("exit 42", 42), ("ulimit -c 0; kill -SEGV $$", 139)]
        {
            let output = stat(&format!("--format json {flags}"), script);
            assert_eq!(
                (output.status.code(), &json(&output)["exit"]),
                (Some(exit), &exit.into()),
                "{flags}"
            );
        }
    }
}

fn a_command_that_cannot_start_gives_126_or_127() {
    for (program, exit) in [("/no/such/program", 127), ("/etc/passwd", 126), ("/", 126)] {
        let output = hwtally("stat").arg(program).output().unwrap();
        let text = stderr(&output);
        assert_eq!(output.status.code(), Some(exit), "{text}");
        assert!(
            text.contains(program) && text.contains("help:") && !text.contains("os error"),
            "{text}"
        );
    }
}

fn a_script_needs_no_first_line() {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("script");
    write_program(&script, "exit 7\n");
    assert_eq!(hwtally("stat").arg(script).output().unwrap().status.code(), Some(7));
}

fn bad_input_is_refused_before_the_command_starts() {
    let folder = tempfile::tempdir().unwrap();
    let old_report = folder.path().join("report");
    fs::write(&old_report, "precious").unwrap();
    let cases = [
        (
            "-e faults,instrctions",
            "  faults,instrctions\n         ^^^^^^^^^^^ column 8\n  help: did you mean instructions",
        ),
        ("-e {faults", "not closed"),
        ("-e mem:here", "not an address"),
        ("-p 4194305", "no process 4194305"),
        ("-C 60000", "no CPU 60000"),
        ("-C 1-0", "such as 0,2-3"),
        ("-G no-such-cgroup", "cgroup"),
        ("-e faults -G a,b", "2 cgroups for 1 event"),
        ("-r x", "--repeat"),
        ("-r 2 -I 10", "do not go together"),
        ("-j -x,", "cannot be used with"),
    ];
    for (flags, words) in cases {
        let output = stat(&format!("-o {} {flags}", old_report.display()), "echo ran");
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(2), &b""[..]), "{flags}");
        assert!(stderr(&output).contains(words), "{}", stderr(&output));
    }
    assert_eq!(fs::read_to_string(old_report).unwrap(), "precious");
    let output = stat("-o /no/such/folder/report", "echo ran");
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(2), &b""[..]));
}

/// As under `ssh -t`, where the kernel tells only the leader of the session.
fn a_hangup_of_our_own_terminal_reaches_the_command() {
    let terminal = fs::File::open("/dev/ptmx").unwrap();
    let master = terminal.as_raw_fd();
    let take_terminal = move || {
        // SAFETY: these are plain system calls, and `unlocked` is valid for reading.
        unsafe {
            let unlocked: libc::c_int = 0;
            libc::signal(libc::SIGHUP, libc::SIG_DFL);
            libc::setsid();
            libc::ioctl(master, libc::TIOCSPTLCK, &unlocked);
            libc::ioctl(libc::ioctl(master, libc::TIOCGPTPEER, libc::O_RDWR), libc::TIOCSCTTY, 0);
        }
        Ok(())
    };
    let mut command = stat_command("-e wall-time", "echo up; exec sleep 60");
    // SAFETY: the hook allocates nothing.
    unsafe { command.pre_exec(take_terminal) };
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    drop(terminal);
    assert_eq!(child.wait().unwrap().code(), Some(128 + libc::SIGHUP));
}

/// Ctrl-C reaches the whole process group; `kill` may reach us alone.
fn a_signal_still_gives_the_report() {
    for (flags, signal, sign) in
        [("", libc::SIGINT, -1), ("-r 5", libc::SIGINT, 1), ("", libc::SIGTERM, 1)]
    {
        let mut command = stat_command(&format!("--format json {flags}"), "echo up; exec sleep 60");
        // SAFETY: `signal` may be called after a fork. A background job starts with SIGINT ignored.
        unsafe { command.pre_exec(|| Ok(_ = libc::signal(libc::SIGINT, libc::SIG_DFL))) };
        let mut child =
            command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(100));
        // SAFETY: kill takes no pointers.
        unsafe { libc::kill(sign * child.id() as i32, signal) };
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(128 + signal));
        assert!(first(&json(&output)) > 0);
    }
}

fn repeats_give_the_mean_of_all_runs() {
    let output = stat("--format json -r 4 -e wall-time", "echo ran");
    assert_eq!(output.stdout, b"ran\n".repeat(4));
    let event = &json(&output)["events"][0];
    let samples: Vec<_> =
        event["samples"].as_array().unwrap().iter().map(|s| s.as_f64().unwrap()).collect();
    assert_eq!(event["value"].as_f64(), Some(samples.iter().sum::<f64>() / 4.0));
    assert!(event["stddev"].is_number());
    assert!(stderr(&stat("-r 2", ":")).contains("(mean of 2 runs)"));
}

fn intervals_add_up_to_the_total() {
    let report = report("-I 20 -e page-faults", "sleep 0.05; sleep 0.05; :");
    let intervals = report["intervals"].as_array().unwrap();
    assert!(intervals.len() >= 2, "{report}");
    assert_eq!(intervals.iter().map(first).sum::<u64>(), first(&report));
}

fn instructions(command: &[&OsStr]) -> u64 {
    first(&json(
        &hwtally("stat --format json -e instructions:u --").args(command).output().unwrap(),
    ))
}

fn a_program_of_known_length_gives_its_count() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("loop");
    for turns in [1, 50_000] {
        write_program(&program, program_of_known_length(turns));
        let (counted, length) = (instructions(&[program.as_ref()]), 2 * u64::from(turns) + 3);
        // Silicon adds one for each interrupt and page fault.
        assert!(
            counted.abs_diff(length) <= if in_guest() { 0 } else { 20 },
            "{counted}, not {length}"
        );
    }
}

fn descendants_are_counted() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("loop");
    let script = r#""$0"; ("$0"; "$0"; :); :"#;
    let [short, long] = [1, 60_001].map(|turns| {
        write_program(&program, program_of_known_length(turns));
        instructions(&["sh".as_ref(), "-c".as_ref(), script.as_ref(), program.as_ref()])
    });
    assert!((long - short).abs_diff(3 * 120_000) < 3000, "{long} - {short}");
}
