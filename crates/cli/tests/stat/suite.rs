//! `hwtally suite`, on benchmarks whose counts are known.

use std::hint::black_box;
use std::path::Path;
use std::process::Output;
use std::sync::mpsc;
use std::thread;

use hwtally::region;
use hwtally::suite::{Benchmark, Launcher};
use hwtally::workload::spin;
use hwtally_report::{Report, Suite};

use crate::programs::FLAG;
use crate::support::{hwtally, stderr};

crate::tests! {
    each_outermost_region_is_a_benchmark_with_its_own_stacks needs engine,
    a_harness_has_all_threads_counted_and_none_of_its_set_up needs engine,
    a_failing_command_leaves_reports_that_cannot_be_judged needs engine,
    a_mistake_is_refused_and_loses_no_report needs engine,
}

#[inline(never)]
fn set_up() {
    spin(black_box(700_000));
}

#[inline(never)]
fn light() {
    spin(black_box(100_000));
}

#[inline(never)]
fn heavy() {
    spin(black_box(300_000));
}

pub fn region_benchmarks() {
    for _ in 0..2 {
        set_up();
        let first = region("first");
        light();
        let inner = region("inner");
        heavy();
        drop(inner);
        light();
        drop(first);
        let _second = region("a/b: second");
        heavy();
    }
    thread::spawn(|| drop((region("first"), light()))).join().unwrap();
}

/// Its pool of threads is older than the benchmarks.
pub fn harness() {
    let (jobs, waiting) = mpsc::channel::<fn()>();
    let (tell, done) = mpsc::channel();
    thread::spawn(move || waiting.iter().map(|job| job()).try_for_each(|()| tell.send(())));
    let in_pool = |job| jobs.send(job).map(|()| done.recv().unwrap()).unwrap();
    in_pool(set_up);
    // Its thread leaves a table behind that has never had the models.
    std::process::Command::new("true").status().unwrap();

    let launcher = Launcher::find().unwrap();
    let in_new_thread = || thread::spawn(light).join().unwrap();
    let all: [(_, &dyn Fn()); 3] =
        [("new", &in_new_thread), ("pool", &|| in_pool(heavy)), ("plain", &light)];
    for (name, work) in all {
        let mut benchmark = Benchmark::new(name, launcher.request()).unwrap();
        benchmark.start_run(Some(4));
        for _ in 0..4 {
            in_pool(set_up);
            benchmark.begin().unwrap();
            work();
            benchmark.end().unwrap();
        }
        launcher.send(&benchmark.report().unwrap()).unwrap();
    }
}

fn run(folder: &Path, flags: &str, script: &str) -> Output {
    let mut command = hwtally(&format!("suite -o out {flags} -- sh -c"));
    command.arg(script).arg(std::env::current_exe().unwrap()).arg(FLAG);
    command.current_dir(folder).output().unwrap()
}

fn suite(flags: &str, program: &str) -> Suite {
    let folder = tempfile::tempdir().unwrap();
    let output = run(folder.path(), flags, &format!("\"$0\" $1 {program}"));
    assert!(output.status.success(), "{}", stderr(&output));
    Suite::load(folder.path().join("out")).unwrap()
}

fn find<'a>(suite: &'a Suite, name: &str) -> &'a Report {
    suite.iter().find(|benchmark| benchmark.0 == name).unwrap().1
}

/// Each turn of `spin` is two instructions, and whatever surrounds it takes a few thousand at most.
#[track_caller]
fn assert_turns(instructions: f64, turns: u32) {
    let least = 2.0 * f64::from(turns);
    assert!((least..least + 30_000.0).contains(&instructions), "{instructions} for {turns} turns");
}

fn total(report: &Report, event: &str) -> f64 {
    report
        .get(event)
        .and_then(|record| record.value)
        .unwrap_or_else(|| panic!("{report:?}"))
        .as_f64()
}

/// The count of the stacks that have a function whose name ends so.
fn under(report: &Report, event: &str, ending: &str) -> f64 {
    let profile = report.profile.as_ref().unwrap();
    let (measure, tree) = (profile.measure(event).unwrap(), profile.tree());
    let is_it = |at: usize| profile.name(tree.nodes[at].function).ends_with(ending);
    let is_outermost = |&at: &usize| {
        is_it(at)
            && !std::iter::successors(tree.nodes[at].parent, |&at| tree.nodes[at].parent).any(is_it)
    };
    let value = |at: usize| measure.value(&tree.nodes[at].inclusive).unwrap().as_f64();
    (0..tree.nodes.len()).filter(is_outermost).map(value).sum()
}

#[track_caller]
fn assert_stacks_add_up(report: &Report, tolerance: f64) {
    for event in ["instructions", "estimated-cycles"] {
        let (stacks, total) = (under(report, event, ""), total(report, event));
        assert!((stacks - total).abs() <= tolerance * total, "{event}: {stacks} of {total}");
    }
}

fn each_outermost_region_is_a_benchmark_with_its_own_stacks() {
    let suite = suite("--stacks", "region-benchmarks");
    let (first, second) = (find(&suite, "first"), find(&suite, "a/b: second"));
    assert_eq!((suite.iter().len(), &first.regions[0].name[..]), (2, "inner"));
    assert_turns(total(first, "instructions"), 1_100_000);
    assert_turns(under(first, "instructions", "::light"), 500_000);
    assert_turns(under(first, "instructions", "::heavy"), 600_000);
    assert_turns(under(second, "instructions", "::heavy"), 600_000);
    for report in [first, second] {
        assert_eq!(under(report, "instructions", "::set_up"), 0.0);
        assert_stacks_add_up(report, 1e-9);
    }
}

fn a_harness_has_all_threads_counted_and_none_of_its_set_up() {
    let (plain, with_stacks) = (suite("", "harness"), suite("--stacks", "harness"));
    for (name, function, turns) in
        [("new", "::light", 100_000), ("pool", "::heavy", 300_000), ("plain", "::light", 100_000)]
    {
        for report in [find(&plain, name), find(&with_stacks, name)] {
            assert_turns(total(report, "instructions"), turns);
            assert!(total(report, "estimated-cycles") >= f64::from(turns) / 2.0);
            assert_eq!((report.runs, report.exit), (4, Some(0)));
        }
        assert!(find(&plain, name).profile.is_none());
        assert_turns(under(find(&with_stacks, name), "instructions", function), turns);
        // A thread of the pool may be on its way to sleep as an interval starts or ends.
        assert_stacks_add_up(find(&with_stacks, name), 0.1);
    }
}

fn a_failing_command_leaves_reports_that_cannot_be_judged() {
    let folder = tempfile::tempdir().unwrap();
    let output = run(folder.path(), "-e loads", "\"$0\" $1 region-benchmarks; exit 3");
    assert_eq!(output.status.code(), Some(3));
    let output = hwtally("compare out out -l loads=1%").current_dir(&folder).output().unwrap();
    assert!(output.status.code() == Some(2) && stderr(&output).contains("failed with status 3"));
}

fn a_mistake_is_refused_and_loses_no_report() {
    let folder = tempfile::tempdir().unwrap();
    assert!(run(folder.path(), "-e loads", "\"$0\" $1 region-benchmarks").status.success());
    for (flags, script, exit, words) in [
        ("", ":", 2, "ran no benchmark"),
        ("", "exit 7", 7, ""),
        ("-e instrutcions", "touch ran", 2, "instrutcions"),
        ("--stacks --source hardware", "touch ran", 2, "--stacks takes the counting engine"),
    ] {
        let output = run(folder.path(), flags, script);
        assert!(
            output.status.code() == Some(exit) && stderr(&output).contains(words),
            "{}",
            stderr(&output)
        );
        assert_eq!(Suite::load(folder.path().join("out")).unwrap().iter().len(), 2);
    }
    assert!(!folder.path().join("ran").exists());
}
