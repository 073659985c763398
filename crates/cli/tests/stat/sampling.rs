//! Sampled profiles of `sampled.c`, which is built with no frame pointers.
//!
//! Stacks are judged on page faults, each of which is sampled, so that every count is known. Time and
//! cycles are judged by their own bounds, in rounds far longer than a period, which leaves little to chance.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;

use hwtally_report::profile::{CUT, KERNEL, LOST, THROTTLED};
use hwtally_report::{Caveat, Profile, Record, Report, Scope, Status};
use tempfile::TempDir;

use crate::harness::{in_guest, opens, require};
use crate::support::{hwtally, stderr, write_program};

crate::tests! {
    time_is_split_within_its_bounds needs program_to_sample,
    time_is_split_so_for_a_plain_user needs program_to_sample and root,
    cycles_are_the_default_and_are_split_within_their_bounds needs program_to_sample and pmu,
    each_fault_has_its_stack_in_threads_children_and_programs needs program_to_sample,
    stacks_pass_signals_libraries_and_realigned_frames needs program_to_sample,
    a_period_is_kept_and_a_frequency_is_weighed needs program_to_sample,
    a_deep_stack_is_cut_and_says_so needs program_to_sample,
    lost_samples_are_shown needs program_to_sample,
    throttled_samples_are_shown needs program_to_sample and guest and root,
    generated_code_has_the_name_of_its_time needs program_to_sample,
    generated_code_in_a_container_has_its_names needs program_to_sample and mounts,
    too_little_work_for_a_sample_is_said needs program_to_sample,
    a_program_that_is_replaced_lends_no_names_to_the_next needs program_to_sample,
    a_running_process_is_sampled_until_a_signal_or_its_end needs program_to_sample,
    a_killed_command_leaves_its_profile needs program_to_sample,
    only_a_phase_or_a_function_is_sampled needs program_to_sample,
    the_kernels_functions_are_named needs program_to_sample and root,
    each_hit_of_a_tracepoint_is_a_sample needs program_to_sample and tracefs,
    stat_divides_the_kernels_events_by_sampling needs program_to_sample,
    every_view_and_export_has_the_samples needs program_to_sample,
    what_cannot_be_sampled_is_refused_before_the_run needs counters,
}

/// A machine with no compiler is given the program in `HWTALLY_TEST_SAMPLED`.
fn program() -> Option<&'static Path> {
    static BUILT: OnceLock<Option<PathBuf>> = OnceLock::new();
    let build = || {
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("sampled");
        let (mut cc, new) =
            (Command::new("cc"), program.with_extension(std::process::id().to_string()));
        cc.args(["-O2", "-g", "-fomit-frame-pointer", "-pthread", "-o"]).arg(&new);
        let status =
            cc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stat/sampled.c")).status().ok()?;
        assert!(status.success() && fs::rename(new, &program).is_ok());
        Some(program)
    };
    BUILT
        .get_or_init(|| std::env::var_os("HWTALLY_TEST_SAMPLED").map(Into::into).or_else(build))
        .as_deref()
}

pub fn program_to_sample() -> Result<(), &'static str> {
    crate::harness::counters()?;
    require(program().is_some(), "it needs a C compiler")
}

/// A folder that anybody may use, with the program.
struct Place(TempDir);

impl Place {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
        fs::copy(program().unwrap(), folder.path().join("sampled")).unwrap();
        Self(folder)
    }

    fn hwtally(&self, words: &str) -> Command {
        let mut command = hwtally(words);
        command.current_dir(&self.0);
        command
    }

    #[track_caller]
    fn run(&self, words: &str) -> Output {
        let output = self.hwtally(words).output().unwrap();
        assert!(output.status.success(), "{words}: {}", stderr(&output));
        output
    }

    fn saved(&self) -> Report {
        Report::load(self.0.path().join("saved")).unwrap()
    }

    #[track_caller]
    fn profile(&self, words: &str) -> Report {
        self.run(&format!("profile -o saved {words}"));
        self.saved()
    }
}

fn profile_of(report: &Report) -> &Profile {
    report.profile.as_ref().expect("it has a profile")
}

/// The first event's count for each stack, written as the names from the outermost on.
fn stacks(report: &Report) -> BTreeMap<String, u64> {
    let (profile, mut all) = (profile_of(report), BTreeMap::new());
    for row in profile.rows() {
        let mut names: Vec<_> =
            profile.frames_of(row.stack).map(|own| profile.name(own.function)).collect();
        names.reverse();
        *all.entry(names.join(";")).or_default() +=
            profile.measures()[0].weight(&profile.cost(row)) as u64;
    }
    all
}

/// Asserts that the whole stacks which end so have this count, and perhaps some faults of their own pages.
#[track_caller]
fn assert_faults(report: &Report, end: &str, known: u64) {
    let all = stacks(report);
    let found = all.iter().filter(|(stack, _)| stack.ends_with(end) && !stack.starts_with(CUT));
    let found: u64 = found.map(|(_, count)| count).sum();
    assert!((known..known + 4).contains(&found), "{end} has {found}, not {known}: {all:#?}");
}

#[track_caller]
fn inclusive(report: &Report, name: &str) -> Record {
    let profile = profile_of(report);
    let part = profile.by_function().into_iter().find(|part| profile.name(part.key) == name);
    profile.measures()[0]
        .record(&part.unwrap_or_else(|| panic!("no {name}: {:#?}", stacks(report))).inclusive)
}

fn number(record: &Record) -> f64 {
    record.value.unwrap().as_f64()
}

/// Each function has its share of `whole` to within its own bound, which is narrow enough to matter.
#[track_caller]
fn assert_split(report: &Report, whole: f64, widest: f64) {
    for (name, share) in [("sixty", 0.6), ("thirty", 0.3), ("ten", 0.1)] {
        let record = inclusive(report, name);
        let error = record.sampling.unwrap().error;
        assert_eq!(record.status, Status::Sampled);
        assert!((number(&record) - share * whole).abs() <= error, "{record:?} of {whole}");
        assert!(error < widest * whole, "{record:?} of {whole}");
    }
}

/// Flags and a command for some hundreds of samples.
fn spinning() -> &'static str {
    if in_guest() { "-F 4000 ./sampled split 30000000" } else { "./sampled split 400000000" }
}

#[track_caller]
fn assert_split_of_time(report: &Report, event: &str) {
    let (whole, counted) = (number(&inclusive(report, "split")), report.get(event).unwrap());
    assert_split(report, whole, 0.12);
    // A hypervisor's time is counted, and cannot be sampled.
    assert!((0.5..1.05).contains(&(whole / number(counted))), "{whole} of {counted:?}");
    assert_eq!(counted.status, Status::Exact);
    let all = stacks(report);
    assert!(
        all.keys().any(|stack| stack.starts_with("_start;")
            && stack.ends_with("main;split;thirty;inlined;spin")),
        "{all:#?}"
    );
}

fn time_is_split_within_its_bounds() {
    assert_split_of_time(
        &Place::new().profile(&format!("-e cpu-clock {}", spinning())),
        "cpu-clock",
    );
}

fn time_is_split_so_for_a_plain_user() {
    let place = Place::new();
    // That user may not reach the build's folder.
    fs::copy(env!("CARGO_BIN_EXE_hwtally"), place.0.path().join("hwtally")).unwrap();
    let mut command = Command::new(place.0.path().join("hwtally"));
    command.args(format!("profile -o saved -e cpu-clock {}", spinning()).split(' '));
    let output = command.current_dir(&place.0).uid(65534).gid(65534).output().unwrap();
    let paranoid = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    let paranoid: i32 = paranoid.trim().parse().unwrap();
    if paranoid > 2 && !output.status.success() {
        return assert!(stderr(&output).contains("perf_event_paranoid=2"), "{output:?}");
    }
    assert_split_of_time(&place.saved(), "cpu-clock");
    let scope = if paranoid >= 2 { Scope::User } else { Scope::All };
    assert_eq!(inclusive(&place.saved(), "main").scope, scope);
}

fn cycles_are_the_default_and_are_split_within_their_bounds() {
    assert_split_of_time(&Place::new().profile(spinning()), "cycles");
}

fn each_fault_has_its_stack_in_threads_children_and_programs() {
    let report = Place::new().profile("-e page-faults -c 1 ./sampled family 100 touch");
    assert_faults(&report, "in_thread;thirty;inlined;touch", 30);
    assert_faults(&report, "main;sixty;touch", 60);
    assert_faults(&report, "main;ten;touch", 10);
    assert_eq!(inclusive(&report, "thirty").sampling.unwrap().error, 0.0);
    let profile = profile_of(&report);
    let sampled = profile.measures()[0].weight(&profile.total());
    assert_eq!(sampled, number(&report.events[0]));

    let threads = profile.threads().iter().filter(|thread| thread.tid != 0);
    let threads: Vec<_> =
        threads.inspect(|own| assert!(own.program.ends_with("/sampled"), "{own:?}")).collect();
    let names: Vec<_> =
        threads.iter().map(|thread| (&*thread.name, thread.pid == threads[0].pid)).collect();
    assert_eq!(names, [("sampled", true), ("helper", true), ("sampled", false)]);
}

fn stacks_pass_signals_libraries_and_realigned_frames() {
    let report = Place::new().profile("-e page-faults -c 1 ./sampled awkward 20 touch");
    for end in ["handler;touch", "order;touch", "main;realigned;touch"] {
        assert_faults(&report, end, 20);
    }
    for (end, caller) in [("handler;touch", ";main;interrupted;"), ("order;touch", ";main;")] {
        let all = stacks(&report);
        assert!(
            all.keys().all(|stack| !stack.ends_with(end) || stack.contains(caller)),
            "{all:#?}"
        );
    }
}

fn a_period_is_kept_and_a_frequency_is_weighed() {
    let place = Place::new();
    let report = place.profile("-e page-faults -c 37 ./sampled split 10000 touch");
    assert_split(&report, 10_000.0, 0.12);
    let sixty = inclusive(&report, "sixty");
    assert_eq!(number(&sixty), 37.0 * sixty.sampling.unwrap().samples as f64);

    let report = place.profile("-e page-faults -F 2000 ./sampled split 40000 touch");
    let main = inclusive(&report, "main");
    let sampling = main.sampling.unwrap();
    assert!(
        sampling.samples < 20_000 && (number(&main) - 40_000.0).abs() <= sampling.error,
        "{main:?}"
    );
}

fn a_deep_stack_is_cut_and_says_so() {
    let report = Place::new().profile("-e page-faults -c 1 ./sampled deep 20 touch");
    assert_faults(&report, &format!("main;{}touch", "descend;".repeat(21)), 20);
    let all = stacks(&report);
    let cut =
        all.iter().filter(|(stack, _)| stack.starts_with(CUT) && stack.ends_with("descend;touch"));
    assert_eq!(cut.map(|(_, count)| count).sum::<u64>(), 20, "{all:#?}");
    assert!(report.problems.iter().any(|what| what.contains("KiB that a sample copies")));
    assert_eq!(inclusive(&report, "main").caveats, [Caveat::Partial]);
}

fn lost_samples_are_shown() {
    let place = Place::new();
    let output = place.run("profile -o saved -e page-faults -c 1 ./sampled unheard 10000 touch");
    assert!(
        stderr(&output).contains("% lost") && stderr(&output).contains("found no room"),
        "{output:?}"
    );
    let report = place.saved();
    let all = stacks(&report);
    assert!(all[LOST] > 2000, "{all:#?}");
    assert_eq!(all.values().sum::<u64>() as f64, number(&report.events[0]));
    assert_eq!(inclusive(&report, "sixty").caveats, [Caveat::Partial]);
}

fn throttled_samples_are_shown() {
    const LIMIT: &str = "/proc/sys/kernel/perf_event_max_sample_rate";
    let before = fs::read(LIMIT).unwrap();
    fs::write(LIMIT, "1000").unwrap();
    let report = Place::new().profile("-e cycles -c 100000 ./sampled split 20000000");
    fs::write(LIMIT, before).unwrap();
    let (all, total) = (stacks(&report), number(&report.events[0]));
    assert!(
        all[THROTTLED] as f64 > 0.7 * total && all.values().sum::<u64>() as f64 == total,
        "{all:#?}"
    );
    assert!(report.problems.iter().any(|what| what.contains("throttled")));
}

fn generated_code_has_the_name_of_its_time() {
    let place = Place::new();
    let output = place.run("profile -o saved -e page-faults -c 1 ./sampled jit 20 touch");
    fs::remove_file(String::from_utf8(output.stdout).unwrap().trim()).unwrap();
    assert_faults(&place.saved(), "main;jit;version_1;touch", 20);
    assert_faults(&place.saved(), "main;jit;version_2;touch", 20);
}

fn generated_code_in_a_container_has_its_names() {
    let place = Place::new();
    let mut contained = place.hwtally("profile -o saved -e page-faults -c 1 unshare -rmpf sh -c");
    let output =
        contained.arg("mount -t tmpfs none /tmp; exec ./sampled jit 20 touch").output().unwrap();
    assert_eq!(output.stdout, b"/tmp/perf-1.map\n", "{output:?}");
    assert_faults(&place.saved(), "main;jit;version_1;touch", 20);
    assert_faults(&place.saved(), "main;jit;version_2;touch", 20);
}

fn too_little_work_for_a_sample_is_said() {
    let problems = Place::new().profile("-e page-faults -c 1000000 true").problems;
    assert!(problems[0].contains("too little of it for a sample"), "{problems:?}");
}

fn a_program_that_is_replaced_lends_no_names_to_the_next() {
    let place = Place::new();
    let mut other = fs::read(program().unwrap()).unwrap();
    while let Some(at) = other.windows(6).position(|word| word == b"sixty\0") {
        other[at..at + 5].copy_from_slice(b"other");
    }
    write_program(&place.0.path().join("other"), other);
    let script = "./sampled split 100 touch; sleep 1; mv other sampled; ./sampled split 200 touch; sleep 1; rm sampled";
    let output =
        place.hwtally("profile -o saved -e page-faults -c 1 sh -c").arg(script).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_faults(&place.saved(), "split;sixty;touch", 60);
    assert_faults(&place.saved(), "split;other;touch", 120);
}

fn a_running_process_is_sampled_until_a_signal_or_its_end() {
    for is_interrupted in [true, false] {
        let place = Place::new();
        let mut server = Command::new(place.0.path().join("sampled"));
        server.args(["serve", "100", "touch"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = server.spawn().unwrap();
        let (mut requests, mut answers) =
            (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
        assert_eq!(answers.next().unwrap().unwrap(), "ready");
        fs::remove_file(place.0.path().join("sampled")).unwrap();

        // The answer to a ping shows that sampling has begun.
        let mut sampler = place.hwtally(&format!(
            "profile -o saved -e page-faults -c 1 --control fd:0,1 -p {}",
            server.id()
        ));
        // SAFETY: `signal` may be called after a fork. A background job starts with SIGINT ignored.
        unsafe { sampler.pre_exec(|| Ok(_ = libc::signal(libc::SIGINT, libc::SIG_DFL))) };
        let mut sampler = sampler
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        sampler.stdin.as_mut().unwrap().write_all(b"ping\n").unwrap();
        BufReader::new(sampler.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        requests.write_all(b"go\n").unwrap();
        assert_eq!(answers.next().unwrap().unwrap(), "done");
        match is_interrupted {
            // SAFETY: it takes no pointers, and the process is our child.
            true => _ = unsafe { libc::kill(sampler.id().cast_signed(), libc::SIGINT) },
            false => server.kill().unwrap(),
        }
        assert!(sampler.wait().unwrap().success());
        drop(requests);
        server.wait().unwrap();
        assert_faults(&place.saved(), "waiting;split;sixty;touch", 60);
    }
}

fn a_killed_command_leaves_its_profile() {
    let place = Place::new();
    let output =
        place.hwtally("profile -o saved -e page-faults -c 1 ./sampled crash 100 touch").output();
    assert_eq!(output.unwrap().status.code(), Some(137));
    assert_faults(&place.saved(), "split;ten;touch", 10);
}

fn only_a_phase_or_a_function_is_sampled() {
    let place = Place::new();
    let script = "mkfifo ctl ack; $0 profile -o saved -e page-faults -c 1 -D -1 --control fifo:ctl,ack \
                  ./sampled phase 100 touch 3<>ctl 4<>ack";
    let mut shell = Command::new("sh");
    let output =
        shell.args(["-c", script, env!("CARGO_BIN_EXE_hwtally")]).current_dir(&place.0).output();
    assert!(output.unwrap().status.success());
    let only = place.saved();
    for report in
        [only, place.profile("-e page-faults -c 1 --only thirty ./sampled split 100 touch")]
    {
        assert_faults(&report, "thirty;inlined;touch", 30);
        assert_faults(&report, "touch", 30);
        assert!((30.0..40.0).contains(&number(&report.events[0])), "{:?}", report.events);
    }
    let output = place
        .hwtally("profile -e page-faults --only thirsty ./sampled split 100 touch")
        .output()
        .unwrap();
    assert!(output.status.code() == Some(2) && stderr(&output).contains("thirty"), "{output:?}");
}

fn the_kernels_functions_are_named() {
    let calls = if in_guest() { 100_000 } else { 1_000_000 };
    let event = if in_guest() { "cycles" } else { "cpu-clock" };
    let report = Place::new().profile(&format!("-e {event} -F 4000 ./sampled split {calls} ask"));
    let profile = profile_of(&report);
    let is_named = |function| {
        profile.object(function) == KERNEL
            && ["sys", "svc"].iter().any(|word| profile.name(function).contains(word))
    };
    let is_under_its_caller = |stack| {
        let mut outwards = profile.frames_of(stack).map(|frame| frame.function);
        outwards.any(is_named) && outwards.any(|function| profile.name(function) == "sixty")
    };
    assert!(profile.stacks().any(is_under_its_caller), "{:#?}", stacks(&report));
}

fn each_hit_of_a_tracepoint_is_a_sample() {
    let report = Place::new().profile("-e syscalls:sys_enter_getppid ./sampled split 100 ask");
    let counts = ["sixty", "thirty", "ten"].map(|name| number(&inclusive(&report, name)));
    assert_eq!(counts, [60.0, 30.0, 10.0]);
}

fn stat_divides_the_kernels_events_by_sampling() {
    let place = Place::new();
    place.run("stat --by line -r 2 -e page-faults,wall-time --format json -o saved ./sampled split 20000 touch");
    let report = place.saved();
    let (touch, faults) = (&report.functions[0], &report.functions[0].events[0]);
    assert_eq!((&*touch.name, faults.status, touch.events.len()), ("touch", Status::Sampled, 1));
    assert!((number(faults) - 20_000.0).abs() <= faults.sampling.unwrap().error, "{faults:?}");
    assert!(touch.lines.iter().any(|line| line.file.ends_with("sampled.c")));
    assert!(report.get("wall-time").unwrap().value.is_some() && report.runs == 2);
    let table = stderr(&place.run("stat --by function -e page-faults ./sampled split 2000 touch"));
    assert!(table.contains("±  samples") && table.contains("  touch\n"), "{table}");
}

fn every_view_and_export_has_the_samples() {
    let place = Place::new();
    let metric = "twice=\"page-faults\"*2";
    place.profile(&format!(
        "-e page-faults,minor-faults -M {metric} -c 1 --html page ./sampled split 100 touch"
    ));
    fs::copy(place.0.path().join("saved"), place.0.path().join("copy")).unwrap();
    let text = |flags: &str| {
        String::from_utf8_lossy(&place.run(&format!("report saved {flags}")).stdout).into_owned()
    };
    for (flags, expected) in [
        ("", "samples for"),
        ("--focus thirty", "callees"),
        ("--function ten --per-thread", "threads"),
        ("-e twice", "60.000"),
        ("copy --format folded", "split;sixty;touch 120\n"),
        ("--format folded -e minor-faults", "split;thirty;inlined;touch 30\n"),
        ("--format callgrind", "page-faults (sampled)"),
        ("--format firefox", "page-faults (sampled)"),
        ("--format csv", "sixty,"),
    ] {
        assert!(
            text(flags).contains(expected) && !text(flags).contains("  calls  "),
            "{flags}: {}",
            text(flags)
        );
    }
    let rows = text("--format csv");
    let mut rows = rows.lines().map(|row| row.split(',').collect::<Vec<_>>());
    let (header, ten) = (rows.next().unwrap(), rows.find(|row| row.contains(&"ten")).unwrap());
    let cell = |name| ten[header.iter().position(|&own| own == name).unwrap()];
    let names = ["status", "calls", "inclusive", "inclusive_samples", "inclusive_error"];
    assert_eq!(names.map(cell), ["sampled", "", "10", "10", "0"]);
    assert!(place.run("report saved --format pprof").stdout.starts_with(&[0x1f, 0x8b]));
    assert!(fs::read_to_string(place.0.path().join("page")).unwrap().contains("page-faults"));
}

fn what_cannot_be_sampled_is_refused_before_the_run() {
    let folder = tempfile::tempdir().unwrap();
    let mut refusals = vec![
        ("-e wall-time", "`wall-time` cannot be sampled"),
        ("-e cpu-clock,tsc", "`tsc` cannot be sampled"),
        ("-e cpu-clock -c 1000", "at least 10000"),
        ("-e cpu-clock -F 1000000000", "perf_event_max_sample_rate"),
        ("-e page-faults -c 18446744073709551615", "from 1 to 2^63"),
        ("-F 0", "invalid value"),
        ("-F 9 -c 9", "cannot be used with"),
        ("-F 99 --source emulated", "takes no samples"),
        ("-p 4194304", "there is no process"),
    ];
    if crate::needs::no_pmu().is_ok() {
        refusals.push(("-e cycles", "-e cpu-clock"));
    }
    if !opens(1, 2, true, 0, -1) {
        refusals.push(("-e context-switches", "perf_event_paranoid"));
    }
    fs::write(folder.path().join("old"), "kept").unwrap();
    for (flags, expected) in refusals {
        let output = hwtally(&format!("profile -o old {flags} echo ran"))
            .current_dir(&folder)
            .output()
            .unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(2), &b""[..]), "{flags}");
        assert!(stderr(&output).contains(expected), "{flags}: {}", stderr(&output));
        assert_eq!(fs::read(folder.path().join("old")).unwrap(), b"kept");
    }
}
