//! The command gets the signals that it would alone, and none ends hwtally before it.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use libc::{SIG_DFL, SIG_IGN, c_int};

use crate::support::*;

crate::tests! {
    ignored_and_blocked_signals_are_inherited,
    every_fatal_signal_is_passed_on,
    a_signal_that_the_command_survives_does_not_end_a_series,
    an_inherited_alarm_is_the_commands,
    a_signal_to_its_own_group_reaches_the_command_once,
}

/// With the engine where there is one, and without.
const WAYS: [&str; 2] = ["--source emulated -e wall-time,instructions", "-e wall-time"];

/// Has `command` start with just these signals ignored and blocked, each a bit from the lowest on.
fn starting_with(command: &mut Command, ignored: u64, blocked: u64) -> &mut Command {
    // The C library would refuse the signals that it uses itself.
    let set_up = move || {
        // SAFETY: plain system calls, whose structures are valid.
        unsafe {
            for signal in 1..=64 {
                let handler = if ignored >> (signal - 1) & 1 != 0 { SIG_IGN } else { SIG_DFL };
                libc::syscall(libc::SYS_rt_sigaction, signal, &[handler, 0, 0, 0, 0], 0usize, 8);
            }
            libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &blocked, 0usize, 8);
        }
        Ok(())
    };
    // SAFETY: the hook allocates nothing.
    unsafe { command.pre_exec(set_up) }
}

fn ignored_and_blocked_signals_are_inherited() {
    let grep = ["grep", "^Sig[BI]", "/proc/self/status"];
    let child = 1 << (libc::SIGCHLD - 1);
    // The C library keeps two signals unblocked for itself.
    let blockable = !(3 << 31);
    for (ignored, blocked) in [(0, 0), (child, 0), (0, child), (u64::MAX, blockable)] {
        let seen = |command: &mut Command| {
            let output = starting_with(command, ignored, blocked).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        let alone = seen(Command::new(grep[0]).args(&grep[1..]));
        for way in WAYS {
            let counted = seen(hwtally(&format!("stat -r 2 {way}")).args(grep));
            assert_eq!(counted, alone.repeat(2), "{way}");
        }
    }
}

/// Starts a script, and waits for its first line.
fn started(flags: &str, script: &str) -> Child {
    let mut command = stat_command(&format!("--format json {flags}"), script);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = starting_with(&mut command, 0, 0).process_group(0).spawn().unwrap();
    next_line(&mut child);
    child
}

fn next_line(child: &mut Child) -> String {
    let mut line = String::new();
    BufReader::with_capacity(1, child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    line
}

fn tell(child: &Child, signal: c_int) {
    // SAFETY: kill takes no pointers.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

fn every_fatal_signal_is_passed_on() {
    use libc::*;
    let plain = [SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGIO, SIGPWR, SIGXCPU, SIGXFSZ];
    let faults = [SIGABRT, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS];
    let signals = plain.into_iter().chain(faults).chain([SIGRTMIN(), SIGRTMAX()]);
    for (signal, way) in signals.flat_map(|signal| WAYS.map(|way| (signal, way))) {
        let child = started(way, "ulimit -c 0; echo up; exec sleep 60");
        tell(&child, signal);
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(128 + signal), "{way}");
        assert_eq!(json(&output)["exit"], 128 + signal, "{way}");
    }
}

fn a_signal_that_the_command_survives_does_not_end_a_series() {
    let script = "trap 'exit 0' USR1; echo up; while :; do sleep 0.01; done";
    let mut child = started("-r 2 -e wall-time", script);
    tell(&child, libc::SIGUSR1);
    assert_eq!(next_line(&mut child), "up\n");
    tell(&child, libc::SIGUSR1);
    assert_eq!(json(&child.wait_with_output().unwrap())["runs"], 2);
}

fn an_inherited_alarm_is_the_commands() {
    let mut command = hwtally("stat --format json -e wall-time sleep 60");
    starting_with(&mut command, 0, 0);
    // SAFETY: `alarm` may be called after a fork.
    unsafe { command.pre_exec(|| Ok(_ = libc::alarm(5))) };
    assert_eq!(json(&command.output().unwrap())["exit"], 128 + libc::SIGALRM);
}

fn a_signal_to_its_own_group_reaches_the_command_once() {
    // hwtally passes signals on in order, so a second SIGUSR1 would come before the SIGUSR2.
    let script =
        "trap 'echo one' USR1; trap 'exit 0' USR2; kill -USR1 0; while :; do sleep 0.01; done";
    let child = started("-e wall-time", script);
    tell(&child, libc::SIGUSR2);
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(0), &b""[..]));
}
