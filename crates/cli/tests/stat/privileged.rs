//! Linux drops the counters of a task that gains privileges. No count may then be exact and short.

use std::ffi::CString;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::{Command, Stdio};

use hwtally::{Counter, Target};
use serde_json::Value;

use crate::harness::require;
use crate::support::*;

crate::tests! {
    a_privileged_descendant_is_taken_from_the_accounts needs counters and privileged_programs,
    the_shortest_privileged_descendant_is_seen_among_many needs counters and privileged_programs,
    one_that_nobody_waits_for_leaves_no_number needs counters and privileged_programs,
    a_running_process_is_watched_too needs counters and privileged_programs,
    only_the_intervals_that_it_ran_in_are_short needs counters and privileged_programs,
    ordinary_commands_raise_no_alarm needs counters,
}

const EVENTS: &str = "-e task-clock,page-faults:u,user-time,system-time";

/// A shell that is setuid to another user.
struct PrivilegedShell(tempfile::TempDir);

impl PrivilegedShell {
    fn new() -> Option<Self> {
        let shell = Self(tempfile::tempdir().unwrap());
        fs::copy("/bin/sh", shell.path()).unwrap();
        chown(shell.path(), Some(0xfffe), None).ok()?;
        fs::set_permissions(shell.path(), Permissions::from_mode(0o4755)).unwrap();
        let path = CString::new(shell.path()).unwrap();
        // SAFETY: the path ends in a zero, and `mount` is plain integers and valid for writing.
        let takes_effect = unsafe {
            let mut mount: libc::statvfs = std::mem::zeroed();
            libc::statvfs(path.as_ptr(), &mut mount);
            let is_barred =
                libc::prctl(libc::PR_GET_NO_NEW_PRIVS, 0_usize, 0_usize, 0_usize, 0_usize);
            mount.f_flag & libc::ST_NOSUID == 0 && is_barred == 0 && libc::geteuid() != 0xfffe
        };
        takes_effect.then_some(shell)
    }

    /// BusyBox too is a shell under this name.
    fn path(&self) -> String {
        format!("{}/ash", self.0.path().display())
    }
}

pub fn privileged_programs() -> Result<(), &'static str> {
    let are_dropped = fs::read("/proc/sys/fs/suid_dumpable").is_ok_and(|setting| setting != b"1\n");
    require(are_dropped && PrivilegedShell::new().is_some(), "no setuid program can be made here")
}

#[track_caller]
fn assert_dropped(event: &Value) {
    let why = event["reason"].as_str().unwrap_or_default();
    assert!(event["status"] == "missing" && why.contains("`ash`, which is setuid"), "{event}");
}

fn a_privileged_descendant_is_taken_from_the_accounts() {
    let shell = PrivilegedShell::new().unwrap();
    let script =
        format!("{} -c 'i=0; while [ $i -lt 5000 ]; do i=$((i+1)); done'; :", shell.path());
    let events = &report(EVENTS, &script)["events"];
    let [all, user, system] = [0, 2, 3].map(|index| events[index]["value"].as_u64().unwrap());
    assert_eq!((all, &events[0]["caveats"][0]), (user + system, &"approximate".into()));
    assert_dropped(&events[1]);
}

fn the_shortest_privileged_descendant_is_seen_among_many() {
    let shell = PrivilegedShell::new().unwrap();
    let many = "for i in $(seq 400); do env true; done";
    assert_dropped(&report(EVENTS, &format!("{many}; {} -c :; {many}", shell.path()))["events"][1]);
}

fn one_that_nobody_waits_for_leaves_no_number() {
    let shell = PrivilegedShell::new().unwrap();
    // It says that it runs, and then waits for the end of a pipe that outlives the command.
    let script = format!("exec 3<&0; ({} -c 'echo up; read x' <&3 2>&- &) | read x", shell.path());
    let (reader, _writer) = std::io::pipe().unwrap();
    let mut command = stat_command(&format!("--format json {EVENTS}"), &script);
    assert_dropped(&json(&command.stdin(reader).output().unwrap())["events"][0]);
}

fn a_running_process_is_watched_too() {
    let shell = PrivilegedShell::new().unwrap();
    for (program, is_dropped) in [(shell.path(), true), ("/bin/sh".into(), false)] {
        let mut target = Command::new("sh");
        target.args(["-c", &format!("read x; {program} -c :; echo done; read x")]);
        let mut target = target.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let script = format!("echo >/proc/{}/fd/0; read x", target.id());
        let mut command =
            stat_command(&format!("--format json {EVENTS} -p {}", target.id()), &script);
        let output = command.stdin(target.stdout.take().unwrap()).output().unwrap();
        target.stdin.take().unwrap().write_all(b"\n").unwrap();
        target.wait().unwrap();
        let event = &json(&output)["events"][0];
        if is_dropped { assert_dropped(event) } else { assert_exact(event) }
    }
}

fn only_the_intervals_that_it_ran_in_are_short() {
    let shell = PrivilegedShell::new().unwrap();
    let mut counter = Counter::builder().target(Target::Children).build(["page-faults:u"]).unwrap();
    let mut reading = counter.reading();
    for (program, is_counted) in [("sh", true), (&shell.path(), false), ("sh", true)] {
        counter.begin().unwrap();
        Command::new(program).args(["-c", ":"]).status().unwrap();
        counter.end_into(&mut reading).unwrap();
        let counts = [reading.count(0), reading.tally()["page-faults:u"].count()];
        assert_eq!(counts.map(|count| count.is_some()), [is_counted; 2], "{program}");
    }
}

#[track_caller]
fn assert_exact(event: &Value) {
    assert!(event["status"] == "exact" && event["caveats"] == Value::Array(Vec::new()), "{event}");
}

fn ordinary_commands_raise_no_alarm() {
    for script in [
        "for j in 1 2 3 4; do for i in $(seq 150); do env true; done & done; wait",
        "(sleep 1 >&- 2>&- &); /no/such/program 2>&-; exec true",
        "for i in $(seq 100); do sleep 9 & kill -9 $!; done",
        "echo renamed >/proc/self/comm",
    ] {
        assert_exact(&report(EVENTS, script)["events"][0]);
    }
}
