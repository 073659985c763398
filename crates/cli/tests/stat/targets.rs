//! `-p`, `-t`, `-a`, `-C`, `-G` and `--per-thread`.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

use hwtally::workload::touch_pages;

use crate::support::*;

crate::tests! {
    a_privileged_command_gives_no_false_zero needs counters,
    threads_are_shown_one_by_one needs counters,
    watching_ends_with_the_process needs counters,
    cpus_are_counted_while_the_command_runs needs whole_cpus,
    every_thread_of_the_system_can_be_shown needs whole_cpus,
    each_event_goes_with_its_cgroup needs guest and whole_cpus,
}

fn threads_are_shown_one_by_one() {
    static STOP: AtomicBool = AtomicBool::new(false);
    let work = || {
        while !STOP.load(Relaxed) {
            touch_pages(100);
            thread::sleep(Duration::from_millis(2));
        }
    };
    let worker = thread::Builder::new().name("busy) bee".into()).spawn(work).unwrap();
    thread::sleep(Duration::from_millis(50));
    let whole = report(&format!("-e faults --per-thread -p {}", std::process::id()), "sleep 0.2");
    let threads = whole["threads"].as_array().unwrap();
    let busy = threads.iter().find(|thread| thread["name"] == "busy) bee").unwrap();
    let alone =
        stderr(&stat(&format!("-x, -e faults --per-thread -t {}", busy["tid"]), "sleep 0.1"));
    STOP.store(true, Relaxed);
    worker.join().unwrap();

    assert!(threads.len() == 2 && first(busy) >= 100, "{whole}");
    assert_eq!(threads.iter().map(first).sum::<u64>(), first(&whole));
    assert!(
        alone.starts_with(&format!("busy) bee-{},", busy["tid"])) && alone.lines().count() == 1,
        "{alone}"
    );
}

fn watching_ends_with_the_process() {
    let mut sleeper = Command::new("sh").args(["-c", "sleep 1; ls >/dev/null; :"]).spawn().unwrap();
    let output =
        hwtally(&format!("stat --format json -e faults -p {}", sleeper.id())).output().unwrap();
    assert!(sleeper.try_wait().unwrap().is_some());
    assert!(output.status.success() && first(&json(&output)) > 10);
    sleeper.wait().unwrap();
}

fn cpus_are_counted_while_the_command_runs() {
    // SAFETY: sysconf takes no pointers.
    let online = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
    for (flag, cpus) in [("-a", online as f64), ("-C 0", 1.0)] {
        let report = report(&format!("{flag} -e cpu-clock"), "sleep 0.3");
        let busy = first(&report) as f64 / report["elapsed"].as_f64().unwrap();
        assert!((0.8 * cpus..1.01 * cpus).contains(&busy), "{report}");
    }
}

fn every_thread_of_the_system_can_be_shown() {
    let report = report("-a --per-thread -e task-clock", ":");
    let has =
        |tid: u32| report["threads"].as_array().unwrap().iter().any(|thread| thread["tid"] == tid);
    assert!(has(1) && has(std::process::id()), "{report}");
}

fn each_event_goes_with_its_cgroup() {
    let folders = ["/sys/fs/cgroup/busy", "/sys/fs/cgroup/idle"];
    folders.iter().for_each(|folder| fs::create_dir(folder).unwrap());
    let script = "echo 0 >/sys/fs/cgroup/busy/cgroup.procs; sleep 0.01; ls >/dev/null; :";
    let report = report("-e faults,faults,faults -G busy,idle,", script);
    folders.iter().for_each(|folder| fs::remove_dir(folder).unwrap());
    let [busy, idle, all] =
        [0, 1, 2].map(|index| report["events"][index]["value"].as_u64().unwrap());
    assert!(idle == 0 && 10 < busy && busy < all, "{report}");
    assert_eq!(report["events"][1]["cgroup"], "idle");
}

fn a_privileged_command_gives_no_false_zero() {
    use std::os::unix::fs::{PermissionsExt, chown};

    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("program");
    write_program(&program, program_of_known_length(1));
    // Root gives it away. For anyone else, that it cannot be read has the same effect.
    let _ = chown(&program, Some(0xfffe), None);
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o4111)).unwrap();
    let mut command = hwtally("stat --format json -e page-faults:u,page-faults");
    let events = &json(&command.arg(program).output().unwrap())["events"];
    let is_explained = events[0]["reason"].as_str().is_some_and(|why| why.contains("setuid"));
    // On a file system that ignores the bit, it is counted.
    assert!(is_explained || events[0]["value"].as_u64() > Some(0), "{events}");
    assert!(events[1]["value"].as_u64() > Some(0), "{events}");
}
