use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Output};
use std::sync::LazyLock;

use libtest_mimic::{Arguments, Completion, Trial};
use serde_json::Value;
use tempfile::TempDir;

const SKIPPED: i32 = 77;
const REGIONS: &str = "regions_nest_on_threads_and_in_children";

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let libraries = std::env::current_exe().unwrap().with_file_name("");
    let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let files =
        fs::read_dir(root.join("tests/interface")).unwrap().map(|file| file.unwrap().path());
    let compiled = Command::new("cc")
        .args(["-O1", "-Wall", "-Wextra", "-Werror", "-pthread", "-o"])
        .arg(folder.path().join("interface"))
        .arg(format!("-I{}/include", root.display()))
        .args(files.filter(|file| file.extension().is_some_and(|ending| ending == "c")))
        .args([format!("-L{}", libraries.display()), format!("-Wl,-rpath,{}", libraries.display())])
        .arg("-lhwtally_papi")
        .status();
    assert!(compiled.expect("these tests need a C compiler").success());
    // Another run of these tests may be using the program that was there.
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("papi-interface");
    fs::rename(folder.path().join("interface"), &program).unwrap();
    program
});

/// A C test that has passed in a folder of its own.
struct Run {
    folder: TempDir,
    stdout: String,
    stderr: String,
}

/// Why the machine cannot run a test.
type Skip = String;

fn run_in(folder: TempDir, test: &str, environment: &[(&str, &str)]) -> Result<Run, Skip> {
    let mut command = Command::new(&*PROGRAM);
    command.arg(test).current_dir(&folder).env_clear().envs(environment.iter().copied());
    let Output { status, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|text| String::from_utf8(text).unwrap());
    if status.code() == Some(SKIPPED) {
        return Err(stdout.trim().to_owned());
    }
    assert!(status.success(), "{status}: {stderr}");
    Ok(Run { folder, stdout, stderr })
}

fn run(test: &str, environment: &[(&str, &str)]) -> Result<Run, Skip> {
    run_in(TempDir::new().unwrap(), test, environment)
}

impl Run {
    /// The reports in a folder, by file name.
    fn reports(&self, folder: &str) -> Vec<(String, Value)> {
        let files = fs::read_dir(self.folder.path().join(folder)).unwrap().map(Result::unwrap);
        let read = |file: fs::DirEntry| {
            let report = serde_json::from_slice(&fs::read(file.path()).unwrap()).unwrap();
            (file.file_name().into_string().unwrap(), report)
        };
        files.map(read).collect()
    }
}

#[track_caller]
fn assert_faults(value: &Value, pages: u64) {
    let count: u64 = value.as_str().unwrap().parse().unwrap();
    assert!((pages..pages + 100).contains(&count), "{count} is not about {pages}");
}

fn emulation_is_announced_once() -> Result<(), Skip> {
    let stderr = run("the_library_stays_out_of_emulated_counts", &[])?.stderr;
    assert!(stderr.lines().count() == 1 && stderr.contains("emulation"), "{stderr}");
    assert_eq!(run("read_accum_reset_and_stop_follow_known_page_faults", &[])?.stderr, "");
    Ok(())
}

fn regions_are_saved_in_papis_layout() -> Result<(), Skip> {
    let events = " mem:x/8,perf::FAULTS, page-falts,software/config=5,name=minor/=instant,";
    let environment =
        [("PAPI_EVENTS", events), ("PAPI_OUTPUT_DIRECTORY", "a/b"), ("PMI_RANK", "3")];
    let run = run(REGIONS, &environment)?;
    assert!(
        run.stderr.contains("leaving out page-falts")
            && run.stderr.contains("`unfinished` never ended")
    );
    let reports = run.reports("a/b/papi_hl_output");
    // The child ends first, and so takes the rank's name.
    let (child, parent): (Vec<_>, Vec<_>) =
        reports.iter().partition(|(name, _)| name == "rank_000003.json");
    let ([(_, child)], [(_, parent)]) = (&child[..], &parent[..]) else { panic!("{reports:?}") };
    assert_eq!(child["threads"].as_object().unwrap().len(), 1);
    assert_eq!(child["threads"]["0"]["regions"]["0"]["parent_region_id"], "-1");

    assert_eq!(parent["event_definitions"]["perf::FAULTS"]["type"], "delta");
    let regions = &parent["threads"]["0"]["regions"];
    assert_eq!(regions.as_object().unwrap().len(), 3);
    assert_eq!([&regions["2"]["name"], &regions["2"]["parent_region_id"]], ["inner", "0"]);
    assert_faults(&regions["0"]["perf::FAULTS"], 3000);
    assert_faults(&regions["1"]["perf::FAULTS"], 1000);
    assert_faults(&regions["2"]["perf::FAULTS"]["read_1"], 1000);
    assert_faults(&regions["2"]["perf::FAULTS"]["region_value"], 2000);
    assert_faults(&regions["2"]["software/config=5,name=minor/"]["region_value"], 3000);
    let worker = &parent["threads"]["1"]["regions"]["0"];
    assert_eq!(worker["name"], "<\"worker\">\n");
    assert_faults(&worker["perf::FAULTS"], 700);
    Ok(())
}

fn regions_say_which_events_are_perturbed() -> Result<(), Skip> {
    let environment = [("PAPI_EVENTS", "perf::TASK-CLOCK,PAPI_TOT_INS")];
    let (_, report) = &run(REGIONS, &environment)?.reports("papi_hl_output")[0];
    let definitions = &report["event_definitions"];
    if definitions["PAPI_TOT_INS"]["source"] != "emulated" {
        return Err("the engine does not count here".into());
    }
    let caveats = ["perf::TASK-CLOCK", "PAPI_TOT_INS"].map(|name| &definitions[name]["caveats"]);
    assert_eq!(caveats, ["perturbed", ""]);
    Ok(())
}

fn regions_have_times_or_the_estimate() -> Result<(), Skip> {
    if !cfg!(target_arch = "x86_64") {
        return Err("the engine needs x86-64".into());
    }
    let keys = |events| -> Result<_, Skip> {
        let environment = [("HWTALLY_SOURCE", "emulated"), ("PAPI_EVENTS", events)];
        let (_, report) = &run(REGIONS, &environment)?.reports("papi_hl_output")[0];
        let region = &report["threads"]["0"]["regions"]["0"];
        Ok(["real_time_nsec", "cycles", "PAPI_TOT_CYC"].map(|key| region.get(key).is_some()))
    };
    assert_eq!([keys("")?, keys("PAPI_TOT_CYC")?], [[true, true, false], [false, false, true]]);
    Ok(())
}

fn regions_that_cannot_be_saved_go_to_stderr() -> Result<(), Skip> {
    let environment = [("PAPI_OUTPUT_DIRECTORY", "/dev/null/x"), ("PAPI_REPORT", "1")];
    let Run { stdout, stderr, .. } = run(REGIONS, &environment)?;
    assert!(
        stderr.contains("cannot write to /dev/null/x") && stderr.contains("\"inner\""),
        "{stderr}"
    );
    assert!(stdout.contains("\"perf::TASK-CLOCK\""), "{stdout}");
    Ok(())
}

fn an_earlier_runs_regions_are_set_aside() -> Result<(), Skip> {
    let Run { folder, .. } = run(REGIONS, &[("PAPI_EVENTS", "NONE")])?;
    let output = fs::File::open(folder.path().join("papi_hl_output")).unwrap();
    output.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1000)).unwrap();
    let run = run_in(folder, REGIONS, &[("PAPI_EVENTS", "faults")])?;
    for (folder, events) in [("papi_hl_output-1000", 0), ("papi_hl_output", 1)] {
        let defined =
            |(_, report): &(_, Value)| report["event_definitions"].as_object().unwrap().len();
        assert_eq!(run.reports(folder).iter().map(defined).collect::<Vec<_>>(), [events; 2]);
    }
    Ok(())
}

fn both_kinds_of_region_reach_a_report() -> Result<(), Skip> {
    let environment = [("HWTALLY_OUTPUT", "out/"), ("PAPI_EVENTS", "NONE")];
    let (_, report) = &run("native_and_high_level_regions_nest", &environment)?.reports("out")[0];
    let (outer, inner) = (&report["regions"][0], &report["regions"][0]["children"][0]);
    assert_eq!([&outer["name"], &inner["name"]], ["native", "high-level"]);
    assert_eq!([&outer["calls"], &inner["calls"]], [2, 2]);
    assert_faults(&inner["events"][0]["value"].to_string().into(), 2000);
    assert_faults(&outer["exclusive"][0]["value"].to_string().into(), 1000);
    Ok(())
}

fn a_heat_maps_cells_hold_their_tiles_work() -> Result<(), Skip> {
    let Run { folder, .. } = run("a_heat_map_takes_tiles_from_two_threads", &[])?;
    let map: Value =
        serde_json::from_slice(&fs::read(folder.path().join("map.json")).unwrap()).unwrap();
    let cells = map["layers"][0]["values"].as_array().unwrap().iter();
    let rounded: Vec<_> = cells.map(|cell| Some(cell.as_f64()? as u64 / 100_000)).collect();
    assert_eq!(rounded, [Some(2), Some(4), None, Some(4)]);
    assert!(fs::read(folder.path().join("map.png")).unwrap().starts_with(b"\x89PNG"));
    Ok(())
}

fn trial(name: &str, test: impl FnOnce() -> Result<(), Skip> + Send + 'static) -> Trial {
    Trial::ignorable_test(name, || {
        Ok(test().map_or_else(Completion::ignored_with, |()| Completion::Completed))
    })
}

pub fn main() -> ExitCode {
    macro_rules! trials {
        ($($test:ident),*) => { [$(trial(stringify!($test), $test)),*] };
    }
    let own = trials![
        emulation_is_announced_once,
        a_heat_maps_cells_hold_their_tiles_work,
        regions_are_saved_in_papis_layout,
        both_kinds_of_region_reach_a_report,
        regions_say_which_events_are_perturbed,
        regions_have_times_or_the_estimate,
        regions_that_cannot_be_saved_go_to_stderr,
        an_earlier_runs_regions_are_set_aside
    ];
    let list = run("--list", &[]).unwrap().stdout;
    let in_c = list
        .lines()
        .map(String::from)
        .map(|name| trial(&name.clone(), move || run(&name, &[]).map(drop)));
    libtest_mimic::run(&Arguments::from_args(), in_c.chain(own).collect()).exit_code()
}
