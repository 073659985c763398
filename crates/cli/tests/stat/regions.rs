//! Regions, from a program's first to the report at its end.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::programs::{FLAG, awkward_names};
use crate::support::{hwtally, json, stderr};

crate::tests! {
    regions_nest_in_order_of_first_appearance,
    instructions_are_those_of_the_work needs instructions,
    recursion_is_counted_once,
    a_path_too_long_counts_in_the_region_around_it,
    eight_threads_on_one_cpu_make_eight_calls,
    thousands_of_short_threads_fit_256_descriptors,
    misuse_is_named_and_later_regions_count,
    a_fork_inside_a_region_gives_two_reports,
    names_stay_whole,
    the_variable_overrules_the_program,
    the_engine_stays_off_unless_asked_for,
    a_snapshot_is_never_torn,
    a_file_is_replaced_by_a_later_run_but_not_by_a_rank,
    another_programs_file_is_kept,
    an_output_that_fails_goes_to_stderr,
    stat_collects_the_regions_of_all_processes,
    stat_and_regions_both_count_instructions needs instructions,
    stat_gives_the_mean_of_regions_over_runs,
    regions_under_the_models_have_times_only_from_a_native_run needs engine,
    regions_with_models_of_their_own_leave_stat_no_times needs engine,
}

pub fn program(name: &str, events: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg(FLAG).args(name.split(' ')).env("HWTALLY_EVENTS", events);
    command
}

/// Runs `command`, which must print nothing, and gives the reports in `folder` by file name.
pub fn save(command: &mut Command, output: &Path, folder: &Path) -> Vec<(String, Value)> {
    let output = command.env("HWTALLY_OUTPUT", output).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{}", stderr(&output));
    let mut files: Vec<_> =
        fs::read_dir(folder).unwrap().map(|file| file.unwrap().file_name()).collect();
    files.sort();
    let read = |name: &str| {
        serde_json::from_slice(&fs::read(folder.join(name)).unwrap()).unwrap_or_default()
    };
    files.iter().map(|name| name.to_str().unwrap()).map(|name| (name.into(), read(name))).collect()
}

fn reports(name: &str, events: &str) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    let saved = save(&mut program(name, events), folder.path(), folder.path());
    saved.into_iter().map(|(_, report)| report).collect()
}

fn report(name: &str, events: &str) -> Value {
    let [report] = reports(name, events).try_into().unwrap();
    report
}

fn under_stat(flags: &str, name: &str) -> Command {
    let mut command = hwtally(&format!("stat {flags} --"));
    command.arg(std::env::current_exe().unwrap()).args([FLAG, name]);
    command
}

fn names(regions: &Value) -> Vec<&str> {
    regions.as_array().unwrap().iter().map(|region| region["name"].as_str().unwrap()).collect()
}

/// Code and memory that are used for the first time add a few faults.
#[track_caller]
pub fn assert_faults(value: &Value, expected: u32) {
    let expected = f64::from(expected);
    assert!(
        value.as_f64().is_some_and(|found| (expected..expected + 45.0).contains(&found)),
        "{value} for {expected}"
    );
}

#[track_caller]
fn assert_region(region: &Value, calls: u64, inclusive: u32, exclusive: u32) {
    assert_eq!(region["calls"], calls, "{region}");
    assert_faults(&region["events"][0]["value"], inclusive);
    assert_faults(&region["exclusive"][0]["value"], exclusive);
}

fn regions_nest_in_order_of_first_appearance() {
    let report = report("nested", r#"page-faults,wall-time,cost = "wall-time" / "page-faults""#);
    let outer = &report["regions"][0];
    assert_eq!(
        (names(&report["regions"]), names(&outer["children"])),
        (vec!["outer"], vec!["zebra", "apple"])
    );
    assert_region(outer, 3, 4050, 3000);
    assert_region(&outer["children"][0], 3, 900, 900);
    assert_region(&outer["children"][1], 3, 150, 0);
    assert_region(&outer["children"][1]["children"][0], 3, 150, 150);

    let spread = &outer["children"][0]["events"][0]["per_call"];
    for (key, expected) in [("min", 100), ("mean", 300), ("max", 600), ("stddev", 205)] {
        assert_faults(&spread[key], expected);
    }
    for kind in ["events", "exclusive"] {
        let [faults, time, cost] =
            [0, 1, 2].map(|index| outer[kind][index]["value"].as_f64().unwrap());
        assert!((cost / (time / faults) - 1.0).abs() < 1e-12);
    }
    assert!(report["problems"].is_null() && report["exit"].is_null(), "{report}");
}

#[track_caller]
fn assert_spins(all: &Value) {
    let [short, long] = [1, 2].map(|child| &all["children"][child]["events"][0]);
    let count = |record: &Value| record["value"].as_i64().unwrap();
    // The PMU also counts the reads, which are longer after an interrupt.
    let slack = if short["source"] == "emulated" { 0 } else { 2000 };
    assert!((count(long) - count(short) - 400_000).abs() <= slack, "{all}");
    let children: i64 = (0..3).map(|child| count(&all["children"][child]["events"][0])).sum();
    assert_eq!(count(&all["events"][0]) - count(&all["exclusive"][0]), children);
}

fn instructions_are_those_of_the_work() {
    assert_spins(&report("spins", "instructions:u")["regions"][0]);
}

fn recursion_is_counted_once() {
    let level = &report("recursive", "page-faults")["regions"][0];
    assert_region(level, 10, 1000, 1000);
    assert_eq!(
        (names(&level["children"]).len(), &level["events"][0]["per_call"]["count"]),
        (0, &1.into())
    );

    let even = &report("mutual", "page-faults")["regions"][0];
    assert_region(even, 5, 1000, 500);
    assert_region(&even["children"][0], 5, 900, 500);
}

fn a_path_too_long_counts_in_the_region_around_it() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("deep.json");
    save(&mut program("deep", "page-faults"), &file, folder.path());
    let report = hwtally_report::Report::load(&file).unwrap();
    let path: Vec<_> =
        std::iter::successors(report.regions.first(), |at| at.children.first()).collect();
    assert_eq!((path.len(), &*report.regions[1].name), (200, "after"));
    assert!(path[199].exclusive[0].value.unwrap().count() >= Some(100));
    assert!(matches!(&report.problems[..], [only] if only.contains("`200` is nested too deeply")));
}

fn eight_threads_on_one_cpu_make_eight_calls() {
    let report = report("eight-threads", "page-faults");
    assert_region(&report["regions"][0], 8, 3600, 3600);
    let threads = report["threads"].as_array().unwrap();
    let mut hundreds: Vec<_> = threads
        .iter()
        .map(|t| t["regions"][0]["events"][0]["value"].as_u64().unwrap() / 100)
        .collect();
    hundreds.sort();
    assert_eq!(hundreds, [1, 2, 3, 4, 5, 6, 7, 8]);
    let spread = &report["regions"][0]["events"][0]["per_call"];
    assert_faults(&spread["max"], 800);
    assert_faults(&spread["stddev"], 220);
}

fn thousands_of_short_threads_fit_256_descriptors() {
    // The emulated machine takes too long over more.
    let threads = if crate::harness::in_guest() { 400 } else { 5000 };
    let report = report(&format!("short-threads {threads}"), "page-faults,task-clock");
    let (work, faults) = (&report["regions"][0], &report["regions"][0]["events"][0]);
    assert_eq!((&work["calls"], &faults["per_call"]["min"]), (&threads.into(), &2.0.into()));
    assert_eq!((&faults["status"], &faults["caveats"]), (&"exact".into(), &Value::Array(vec![])));
    assert_eq!(report["threads"][256]["regions"][0]["calls"], threads - 256);
}

fn misuse_is_named_and_later_regions_count() {
    let report = report("misuse", "page-faults");
    assert_eq!(names(&report["regions"]), ["a", "later", "elsewhere", "leaked"]);
    assert_region(&report["regions"][0]["children"][0], 1, 100, 100);
    assert_region(&report["regions"][1], 1, 100, 100);
    assert_eq!(report["regions"][2]["events"][0]["status"], "missing");
    assert_region(&report["regions"][3], 1, 100, 100);
    let expected = [
        "`never begun` was ended",
        "`b` was still open when `a`",
        "`leaked` was still",
        "`elsewhere` was still",
    ];
    assert_eq!(report["problems"].as_array().unwrap().len(), expected.len());
    for (index, words) in expected.into_iter().enumerate() {
        assert!(
            report["problems"][index].as_str().unwrap().starts_with(words),
            "{}",
            report["problems"]
        );
    }
}

fn a_fork_inside_a_region_gives_two_reports() {
    let folder = tempfile::tempdir().unwrap();
    let saved =
        save(&mut program("forks", "page-faults"), &folder.path().join("z.json"), folder.path());
    let (parent, child): (Vec<_>, Vec<_>) =
        saved.into_iter().partition(|(name, _)| name == "z.json");
    let ([(_, parent)], [(_, child)]) = (&parent[..], &child[..]) else {
        panic!("{parent:?} {child:?}")
    };
    assert_eq!(
        (names(&parent["regions"]), names(&child["regions"])),
        (vec!["before", "around"], vec!["around"])
    );
    assert_eq!(names(&parent["regions"][1]["children"]), ["parent"]);
    assert_region(&parent["regions"][1]["children"][0], 1, 300, 300);
    assert_region(&child["regions"][0]["children"][0], 1, 300, 300);
    assert!(
        child["regions"][0]["events"][0]["reason"]
            .as_str()
            .unwrap()
            .contains("began in the parent")
    );
    assert!(parent["problems"].is_null() && child["problems"].is_null());
}

fn names_stay_whole() {
    assert_eq!(names(&report("names", "page-faults")["regions"]), awkward_names());
    let table = stderr(&program("names", "page-faults").output().unwrap());
    assert!(
        table.contains(&awkward_names()[0])
            && table.contains(r"a comma\nand a line")
            && !table.contains('\u{1b}')
    );
}

fn the_variable_overrules_the_program() {
    let counted = |events| report("chooses", events)["regions"][0]["events"][0]["name"].clone();
    assert_eq!((counted(""), counted("tsc")), ("minor-faults".into(), "tsc".into()));
    let mistyped = report("chooses", "page-falts");
    assert_eq!(mistyped["regions"][0]["events"][0]["name"], "minor-faults");
    assert!(mistyped["problems"][0].as_str().unwrap().contains("page-faults"), "{mistyped}");
}

fn the_engine_stays_off_unless_asked_for() {
    let output = program("nested", "").env("HWTALLY_SOURCE", "emulated").output().unwrap();
    let table = stderr(&output);
    assert!(
        table.contains("page-faults: exact, kernel") && table.contains("      zebra"),
        "{table}"
    );
    assert!(!table.contains("emulated") && !table.contains("perturbed"), "{table}");
}

fn a_snapshot_is_never_torn() {
    assert!(report("watched", "")["regions"][0]["calls"].as_u64() > Some(0));
}

fn a_file_is_replaced_by_a_later_run_but_not_by_a_rank() {
    let folder = tempfile::tempdir().unwrap();
    let run = |command: &mut Command| {
        save(command.current_dir(&folder), Path::new("out.json"), folder.path())
    };
    run(&mut program("nested", "page-faults"));
    let saved = run(&mut program("chooses", ""));
    assert_eq!((saved.len(), names(&saved[0].1["regions"])), (1, vec!["work"]));
    let saved = run(program("rank", "page-faults").env("OMPI_COMM_WORLD_RANK", "3"));
    assert!(saved[0].0 == "out.json" && saved[1].0.starts_with("out.rank3."), "{saved:?}");
}

fn another_programs_file_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let run = |name, program_name| {
        let mut command = program(name, "page-faults");
        std::os::unix::process::CommandExt::arg0(&mut command, program_name);
        save(&mut command, &folder.path().join("out.json"), folder.path())
    };
    let first = run("nested", "first").remove(0).1;
    let (latest, kept): (Vec<_>, Vec<_>) =
        run("chooses", "second").into_iter().partition(|(name, _)| name == "out.json");
    assert_eq!(latest[0].1["command"][0], "second");
    assert!(kept.len() == 1 && kept[0].1 == first, "{kept:?}");
}

fn an_output_that_fails_goes_to_stderr() {
    for output in ["/dev/full", "/proc/none/out.json"] {
        let output =
            program("nested", "page-faults").env("HWTALLY_OUTPUT", output).output().unwrap();
        let text = stderr(&output);
        assert!(
            output.status.success() && text.contains("cannot write") && text.contains("zebra"),
            "{text}"
        );
    }
}

fn stat_collects_the_regions_of_all_processes() {
    let report = json(&under_stat("--format json -e page-faults", "forks").output().unwrap());
    let around = &report["regions"][1];
    assert_eq!(names(&around["children"]), ["parent", "child"]);
    assert_eq!(
        (&around["calls"], &around["events"][0]["caveats"]),
        (&1.into(), &Value::Array(vec![]))
    );
    assert_region(&around["children"][1], 1, 300, 300);

    let in_engine = stderr(&under_stat("", "chooses").output().unwrap());
    assert_eq!(
        in_engine.contains("minor-faults: exact, kernel, perturbed"),
        in_engine.contains("emulated")
    );

    // -e overrules the program, which overrules the defaults.
    for (flags, counted) in [("-e tsc", "tsc"), ("", "minor-faults")] {
        let table = stderr(&under_stat(flags, "chooses").output().unwrap());
        assert_eq!(table.matches(&format!("{counted}: exact")).count(), 1, "{table}");
    }
}

fn stat_and_regions_both_count_instructions() {
    let report = json(&under_stat("--format json -e instructions:u", "spins").output().unwrap());
    assert_spins(&report["regions"][0]);
    assert!(
        report["events"][0]["value"].as_u64() > report["regions"][0]["events"][0]["value"].as_u64()
    );
}

fn stat_gives_the_mean_of_regions_over_runs() {
    let report = json(&under_stat("--format json -r 3 -e page-faults", "nested").output().unwrap());
    let zebra = &report["regions"][0]["children"][0];
    assert_region(zebra, 3, 900, 900);
    assert_eq!(zebra["events"][0]["samples"].as_array().unwrap().len(), 3);
}

fn regions_under_the_models_have_times_only_from_a_native_run() {
    let time = |flags: &str| {
        let flags = format!("--source emulated --format json -d {flags}");
        let report = json(&under_stat(&flags, "spins").output().unwrap());
        let values = report["regions"][0]["events"].as_array().unwrap();
        assert!(values[0]["value"].as_u64() > Some(0), "{report}");
        values[1].clone()
    };
    let (slowed, native) = (time(""), time("--rerun"));
    assert!(slowed["reason"].as_str().unwrap().contains("--rerun"), "{slowed}");
    assert!(native["value"].as_u64() > Some(0) && native["caveats"][0].is_null(), "{native}");
}

fn regions_with_models_of_their_own_leave_stat_no_times() {
    let mut stat = under_stat("--source emulated --format json", "spins");
    let report = json(&stat.env("HWTALLY_EVENTS", "cache-misses").output().unwrap());
    let time = &report["events"][0];
    assert!(time["name"] == "task-clock" && time["value"].is_null(), "{report}");
    assert_eq!(report["elapsed"], 0);
}
