//! `hwtally serve`. Prometheus itself judges the format, in `.ci/checks`.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, process, thread};

use hwtally::workload::{spin, touch_pages};

use crate::exporter::{Exporter, Owned};
use crate::support::*;

crate::tests! {
    bad_flags_stop_it_at_once,
    slow_and_malformed_requests_block_nobody,
    what_is_missing_is_left_out_and_explained,
    totals_are_exact_however_often_it_is_scraped needs counters,
    a_process_is_followed_to_its_end needs counters,
    each_cpu_has_its_series needs whole_cpus,
    multiplexed_totals_only_grow_and_show_their_coverage needs guest and pmu,
    cgroups_are_followed_as_they_come_and_go needs guest and whole_cpus,
    it_serves_on_when_cgroups_take_every_descriptor needs guest and whole_cpus,
    the_units_capability_is_needed_and_enough needs guest and whole_cpus,
}

fn serve(flags: &str) -> Exporter {
    Exporter::start(&mut hwtally(&format!("serve {flags}")))
}

/// The values of the series whose lines hold all these words.
fn values(page: &str, words: &[&str]) -> Vec<f64> {
    let has_all = |line: &&str| !line.starts_with('#') && words.iter().all(|w| line.contains(w));
    page.lines()
        .filter(has_all)
        .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
        .collect()
}

#[track_caller]
fn value(page: &str, words: &[&str]) -> f64 {
    let [value] = values(page, words)[..] else { panic!("not one series of {words:?} in\n{page}") };
    value
}

fn bad_flags_stop_it_at_once() {
    let other = serve("-e wall-time");
    for (flags, words) in [
        ("--listen 0 -e page-falts", "page-faults"),
        ("--listen 0 -M x=1+", "column"),
        ("--listen 0 -p 4194305", "there is no process 4194305"),
        ("--listen 0 -C 9999", "there is no CPU 9999"),
        ("--listen 127.0.0.1", "write a port"),
        (&format!("-e wall-time --listen {}", other.address), "already in use"),
    ] {
        let output = hwtally(&format!("serve {flags}")).output().unwrap();
        assert!(output.status.code() == Some(2) && stderr(&output).contains(words), "{output:?}");
    }
}

fn slow_and_malformed_requests_block_nobody() {
    let exporter = serve("-e wall-time -C 0");
    let mut in_pieces = exporter.send(b"GET /met");
    let endless = format!("GET /metrics HTTP/1.1\r\nX: {}", "x".repeat(20_000));
    for (request, status) in [
        (&b"\x16\x03\x01\x02\x00\xff\xfe"[..], "400"),
        (b"GET /metrics\r\n\r\n", "400"),
        (b"GET /../etc/passwd HTTP/1.1\r\n\r\n", "404"),
        (b"POST /metrics HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\nx", "405"),
        (endless.as_bytes(), "431"),
        (b"GET /metrics?x=1 HTTP/1.0\n\n", "200"),
    ] {
        let response = exporter.ask(request);
        assert!(response.starts_with(&format!("HTTP/1.1 {status} ")), "{response}");
    }
    assert!(exporter.ask(b"HEAD /metrics HTTP/1.1\r\n\r\n").ends_with("\r\n\r\n"));
    in_pieces.write_all(b"rics HTTP/1.1\r\n\r\n").unwrap();
    assert!(std::io::read_to_string(in_pieces).unwrap().contains("hwtally_cpu_seconds_total{"));

    // More than it keeps: some silent, some that stop halfway, some that never read or close.
    let starts = [&b""[..], b"GET /metrics HTTP/1.1\r\nHo", b"GET /metrics HTTP/1.1\r\n\r\n"];
    let mut stalled: Vec<_> = (0..100).map(|index| exporter.send(starts[index % 3])).collect();
    assert!(value(&exporter.get("/metrics"), &["seconds_total"]) > 0.0);
    assert_eq!(stalled[0].read(&mut [0]).unwrap(), 0, "the oldest has been closed");
    drop(stalled);
    exporter.get("/metrics");
}

fn what_is_missing_is_left_out_and_explained() {
    let mut command = hwtally(&format!("serve -e loads,wall-time,wall-time -p {}", process::id()));
    let exporter = Exporter::start(command.env("HWTALLY_SOURCE", "emulated"));
    let page = exporter.get("/metrics");
    assert!(!page.contains("emulated") && !page.contains("perturbed"), "{page}");
    assert_eq!(value(&page, &["coverage_ratio", "wall-time"]), 1.0);
    // A PMU may have loads of its own. Without one, only the engine could count them.
    let is_left_out = !page.contains("loads");
    assert!(is_left_out || crate::harness::pmu().is_ok());
    for text in [&exporter.warnings, &exporter.get("/")] {
        assert_eq!(text.contains("loads is left out: "), is_left_out, "{text}");
    }
}

fn totals_are_exact_however_often_it_is_scraped() {
    static WATCHED: AtomicU64 = AtomicU64::new(0);
    let event = format!("mem:{:p}/8:w:u", &WATCHED);
    let mut command = hwtally(&format!("serve -e {event} -p {} -M", process::id()));
    let exporter = Exporter::start(command.arg(format!("twice [w] = 2 * \"{event}\"")));
    let mut writes = 0.0;
    // A window is closed only once it is a second long.
    for (pause, window) in
        [(0, None), (0, None), (1100, None), (0, None), (1100, None), (1100, Some(200.0))]
    {
        thread::sleep(Duration::from_millis(pause));
        (0..100).for_each(|index| WATCHED.store(index, Relaxed));
        writes += 100.0;
        let page = exporter.get("/metrics");
        // Nothing watches for privileged programs, whose work would be left out.
        let series = ["hwtally_process_events_total{", "scope=\"user\"", "caveats=\"approximate\""];
        assert_eq!(value(&page, &series), writes);
        let twice = value(&page, &["hwtally_process_metric{", "metric=\"twice\"", "unit=\"w\""]);
        assert!(window.map_or(twice >= 200.0, |window| twice == window), "{page}");
    }
}

fn a_process_is_followed_to_its_end() {
    let script = "printf 'a\") b\\\\\\n\\377' >/proc/$$/comm; echo; read line";
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).stdin(process::Stdio::piped()).stdout(process::Stdio::piped());
    let mut shell = Owned(shell.spawn().unwrap());
    shell.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let exporter = serve(&format!("-e task-clock -p {},{}", shell.0.id(), process::id()));
    let labels = format!(r#"{{pid="{}",comm="a\") b\\\n//ff",event="task-clock","#, shell.0.id());
    value(&exporter.get("/metrics"), &["hwtally_process_seconds_total", &labels]);
    drop(shell);
    assert!(value(&exporter.get("/metrics"), &["hwtally_process_seconds_total"]) > 0.0);
}

fn each_cpu_has_its_series() {
    let start = Instant::now();
    let exporter = serve("");
    thread::sleep(Duration::from_millis(200));
    let seconds =
        values(&exporter.get("/metrics"), &["hwtally_cpu_seconds_total{cpu=", "cpu-clock"]);
    // SAFETY: sysconf takes no pointers.
    assert_eq!(seconds.len(), unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } as usize);
    let possible = 0.15..1.05 * start.elapsed().as_secs_f64();
    assert!(seconds.iter().all(|seconds| possible.contains(seconds)), "{seconds:?}");
}

fn multiplexed_totals_only_grow_and_show_their_coverage() {
    let names: Vec<_> = (0..10).map(|n| format!("armv8_pmuv3/event=8,name=i{n}/u")).collect();
    let exporter = serve(&format!("-e {} -p {}", names.join(","), process::id()));
    let mut before = 0.0;
    for _ in 0..10 {
        spin(5_000_000);
        let now = values(&exporter.get("/metrics"), &["events_total", "\"i0\""]);
        assert!(now.iter().all(|&now| now >= std::mem::replace(&mut before, now)));
    }
    let page = exporter.get("/metrics");
    let (totals, coverages) = (values(&page, &["events_total"]), values(&page, &["coverage"]));
    assert!(totals.len() == 10 && totals.iter().all(|n| (0.9e8..1.1e8).contains(n)), "{page}");
    assert!(coverages.iter().all(|coverage| (0.2..0.9).contains(coverage)), "{page}");
}

/// A cgroup of the guest, which goes when this is dropped.
struct Cgroup(PathBuf);

impl Cgroup {
    fn new(name: impl AsRef<Path>) -> Self {
        let folder = Path::new("/sys/fs/cgroup").join(name);
        fs::create_dir(&folder).unwrap();
        Self(folder)
    }

    fn run(&self, work: impl FnOnce()) {
        fs::write(self.0.join("cgroup.procs"), "0").unwrap();
        // The kernel changes a task's counters over when it next runs.
        thread::sleep(Duration::from_millis(1));
        work();
        fs::write("/sys/fs/cgroup/cgroup.procs", "0").unwrap();
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        fs::remove_dir(&self.0).unwrap();
    }
}

fn cgroups_are_followed_as_they_come_and_go() {
    let exporter = serve("-e faults,instructions:u -M ipc -G job*");
    assert!(exporter.warnings.contains("matches `job*` yet"), "{}", exporter.warnings);
    assert_eq!(exporter.get("/metrics"), "");
    let descriptors =
        || fs::read_dir(format!("/proc/{}/fd", exporter.process.0.id())).unwrap().count();
    let at_first = descriptors();

    let (job, other) = (Cgroup::new("job"), Cgroup::new("other"));
    let odd = [b"job\"\\\xfe", b"job\"\\\xff"].map(|name| Cgroup::new(OsStr::from_bytes(name)));
    // It looks for new ones even if nobody scrapes.
    thread::sleep(Duration::from_millis(1500));
    job.run(|| (touch_pages(1000), spin(1_000_000)).1);
    let page = exporter.get("/metrics");
    let total = |page: &str, cgroup: &str, event: &str| {
        value(
            page,
            &[&format!("hwtally_cgroup_events_total{{cgroup=\"{cgroup}\",event=\"{event}\"")],
        )
    };
    assert!((1000.0..1020.0).contains(&total(&page, "/job", "faults")), "{page}");
    assert!((2e6..2.1e6).contains(&total(&page, "/job", "instructions:u")), "{page}");
    assert!((0.99..1.01).contains(&value(&page, &["hwtally_cgroup_metric{", "ipc"])), "{page}");
    assert_eq!(
        total(&page, r#"/job\"\\//fe"#, "faults") + total(&page, r#"/job\"\\//ff"#, "faults"),
        0.0
    );
    assert!(!page.contains("other"));

    // One that is made again between two scrapes is another cgroup.
    drop((job, other, odd));
    let job = Cgroup::new("job");
    assert_eq!(value(&exporter.get("/metrics"), &["events_total", "faults"]), 0.0);
    job.run(|| touch_pages(100));
    assert!((100.0..120.0).contains(&total(&exporter.get("/metrics"), "/job", "faults")));
    drop(job);
    assert_eq!(exporter.get("/metrics"), "");
    assert!(descriptors() <= at_first + 1);
}

fn it_serves_on_when_cgroups_take_every_descriptor() {
    let mut cgroups: Vec<_> = (0..30).map(|n| Cgroup::new(format!("many{n:02}"))).collect();
    let script = "ulimit -n 64; exec \"$0\" serve -e faults,cs -G 'many*' \"$@\"";
    let exporter =
        Exporter::start(Command::new("sh").args(["-c", script, env!("CARGO_BIN_EXE_hwtally")]));
    assert!(exporter.warnings.contains("ulimit -n"), "{}", exporter.warnings);
    let idle: Vec<_> = (0..10).map(|_| exporter.send(b"")).collect();
    assert!((10..60).contains(&values(&exporter.get("/metrics"), &["events_total"]).len()));
    assert!(exporter.get("/").contains("ulimit -n"));
    drop(idle);
    // As the first go, the others get their turn.
    cgroups.drain(..25);
    assert_eq!(values(&exporter.get("/metrics"), &["events_total"]).len(), 10);
}

fn the_units_capability_is_needed_and_enough() {
    const CAP_PERFMON: libc::c_ulong = 38;
    let unit = include_str!("../../systemd/hwtally.service");
    assert!(unit.contains("\nAmbientCapabilities=CAP_PERFMON\n"));
    let _cgroup = Cgroup::new("unit");
    let start = |is_capable: bool| {
        let mut command = hwtally("serve -e instructions -a -G unit -p 1");
        // What systemd does: another user, who keeps just this capability through the exec.
        let become_nobody = move || {
            let bit = u32::from(is_capable) << (CAP_PERFMON - 32);
            let (version_3, sets) = ([0x2008_0522_u32, 0], [0, 0, 0, bit, bit, bit]);
            // SAFETY: these are plain system calls, and capset gets the two structures it reads.
            unsafe {
                libc::prctl(libc::PR_SET_KEEPCAPS, 1);
                libc::setuid(65534);
                libc::syscall(libc::SYS_capset, &version_3, &sets);
                libc::prctl(libc::PR_CAP_AMBIENT, libc::PR_CAP_AMBIENT_RAISE, CAP_PERFMON, 0, 0);
            }
            Ok(())
        };
        // SAFETY: the closure neither allocates nor locks.
        Exporter::start(unsafe { command.pre_exec(become_nobody) })
    };
    let series = |of: Exporter| values(&of.get("/metrics"), &["events_total", "\"all\""]).len();
    let setting = "/proc/sys/kernel/perf_event_paranoid";
    let before = fs::read(setting).unwrap();
    fs::write(setting, "2").unwrap();
    let (plain, capable) = (start(false), start(true));
    fs::write(setting, "3").unwrap();
    let on_debians_default = start(true);
    fs::write(setting, before).unwrap();
    assert_eq!((series(plain), series(capable)), (0, 3));
    assert!(on_debians_default.warnings.contains("sysctl kernel.perf_event_paranoid=2"));
}
