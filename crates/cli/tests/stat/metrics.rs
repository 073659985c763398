//! `-M`, `--definitions` and `--rerun`.

use std::fs;
use std::path::Path;
use std::process::Output;

use serde_json::Value;

use super::support::*;
use crate::harness::in_guest;

crate::tests! {
    metrics_stand_apart_from_events_in_every_format,
    a_faulty_definition_gives_its_place_and_spoils_no_other,
    a_file_reads_the_same_however_it_was_saved,
    later_definitions_replace_earlier_ones,
    a_group_of_likwids_serves_as_definitions,
    definitions_that_nest_or_grow_too_far_are_refused,
    repeated_runs_give_a_metrics_spread,
    the_table_adds_the_ratios_that_its_events_allow needs engine,
    presets_and_metrics_of_a_known_program needs pmu and guest,
    rerun_counts_each_pass_in_a_run_of_its_own needs pmu,
}

fn with(arguments: &[&str]) -> Output {
    hwtally("stat").args(arguments).args(["--", "true"]).output().unwrap()
}

fn from_file(path: &Path, content: impl AsRef<[u8]>, metrics: &str) -> Output {
    fs::write(path, content).unwrap();
    with(&["--format=json", "--definitions", path.to_str().unwrap(), "-M", metrics])
}

fn values(list: &Value) -> Vec<Option<f64>> {
    list.as_array().unwrap().iter().map(|record| record["value"].as_f64()).collect()
}

#[track_caller]
fn assert_refused(output: &Output, words: &str) {
    let text = stderr(output);
    assert!(output.status.code() == Some(2) && text.contains(words), "{words} is not in {text}");
}

fn a_group_of_likwids_serves_as_definitions() {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("MINE.txt");
    let events = "SHORT A test\n\nEVENTSET\nX1  wall-time\nX10 tsc\n";
    let metrics = "METRICS\nRuntime (wall) [s] time\nSame [ms]  1.E-06*X1\nSame [s] X10*inverseClock\n\
        \nLONG\nAnything\n";
    let report = json(&from_file(path, [events, metrics].concat(), "MINE"));
    let names = [0, 1, 2].map(|index| &report["metrics"][index]["name"]);
    assert_eq!(names, ["Runtime_wall", "Same", "Same_3"]);
    assert_eq!(report["metrics"][1]["unit"], "ms");
    let [Some(seconds), Some(milliseconds), Some(again)] = values(&report["metrics"])[..] else {
        panic!("{report}")
    };
    assert!([milliseconds / 1e3, again].iter().all(|other| (other / seconds - 1.0).abs() < 1e-9));

    let other = folder.path().join("OTHER.txt");
    fs::write(&other, "EVENTSET\nMETRICS\nSame 7").unwrap();
    let [first, second] = [path, &other].map(|path| format!("--definitions={}", path.display()));
    let both = json(&with(&["--format=json", &first, &second, "-M", "MINE,OTHER"]));
    assert_eq!([&both["metrics"][1]["unit"], &both["metrics"][3]["name"]], ["ms", "OTHER_Same"]);

    assert_eq!(json(&from_file(path, events, "MINE"))["metrics"][0]["name"], "X1_wall_time");
    assert_refused(&from_file(path, "EVENTSET\nPMC0\n", "MINE"), "MINE.txt:2:1");
    assert_refused(
        &from_file(path, [events, "METRICS\nBad X2/X1"].concat(), "Bad"),
        "MINE.txt:7:5",
    );
}

fn metrics_stand_apart_from_events_in_every_format() {
    let ask =
        |format| with(&[format, "-e", "wall-time", "-M", "ms [=A1] = wall-time/1e6, q=3/4, z=1/0"]);
    let report = json(&ask("--format=json"));
    let time = first(&report) as f64;
    assert_eq!(values(&report["events"]), [Some(time)]);
    assert_eq!(values(&report["metrics"])[1..], [Some(0.75), None]);
    let [ms, _, zero] = [0, 1, 2].map(|index| &report["metrics"][index]);
    assert!((ms["value"].as_f64().unwrap() * 1e6 - time).abs() < 1e-3, "{ms}");
    assert_eq!((&ms["inputs"][0], &ms["unit"]), (&report["events"][0], &"=A1".into()));
    assert_eq!([&zero["status"], &zero["cause"]], ["missing", "undefined"]);
    for (format, row) in
        [("--format=csv", "q,0.75,"), ("-x,", "0.750000,,q,"), ("--format=table", "0.7500")]
    {
        assert!(stderr(&ask(format)).contains(row), "{}", stderr(&ask(format)));
    }
    assert_refused(&with(&["-M", "x = 2 * 0,5"]), "write decimals with a point");
    assert_refused(&with(&["-M", "x = 1", "-M", "x = 2"]), "`x` is defined twice");
    assert_refused(&with(&["-M", "ipcc"]), "did you mean ipc");
}

fn a_faulty_definition_gives_its_place_and_spoils_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.toml");
    let text = r##"[metrics]
A = "wall-time*0 + 2"
B = "A + 1"
C = "C + 1"
D = { unit = "é", formula = "\"wall-time\" / nope" }
E = '''
1 +
  * 2'''
F = "2 * G"
G = "3 + F"
H = "#num_cpu"
"##;
    assert_eq!(values(&json(&from_file(&path, text, "A,B"))["metrics"]), [Some(2.0), Some(3.0)]);
    let faults = [
        ("C", "m.toml:4:6: `C` is defined in terms of itself: C -> C"),
        ("D", "m.toml:5:46: unknown event `nope`"),
        ("E", "m.toml:8:3: expected a name or a number, found `*`"),
        ("F", "m.toml:10:10: `F` is defined in terms of itself: F -> G -> F"),
        ("H", "did you mean #num_cpus"),
    ];
    faults.iter().for_each(|(name, words)| assert_refused(&from_file(&path, text, name), words));
    let files = [
        ("[metrics]\nA = 1 +", "m.toml:2:7: this is not TOML"),
        ("[metrics]\nA = 2", "m.toml:2:5: this must be text"),
        ("[metrics]\nA = '1'\nA = '2'", "m.toml:3:1: "),
        ("A = '1'", "m.toml:1:1: `A` stands outside"),
        ("[metrics]\nA = { formula = '1', units = 's' }", "m.toml:2:22: unknown key `units`"),
    ];
    files.iter().for_each(|(text, words)| assert_refused(&from_file(&path, text, "A"), words));
    assert_refused(&with(&["--definitions", "/no/such.toml"]), "/no/such.toml: no such file");
}

fn a_file_reads_the_same_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.toml");
    let text = "\u{feff}[metrics]\r\n# µ\r\n[metrics.x]\r\nformula = '''\r\n2 *\r\n3'''\r\nunit = 'µs'\r\n";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for content in [text.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        let metric = &json(&from_file(&path, content, "x"))["metrics"][0];
        assert_eq!((metric["value"].as_f64(), metric["unit"].as_str()), (Some(6.0), Some("µs")));
    }
    assert_refused(&from_file(&path, b"[metrics]\n# \xb5\n", "x"), "line 2 is neither UTF-8");
}

fn later_definitions_replace_earlier_ones() {
    let folder = tempfile::tempdir().unwrap();
    let [listed, named] = ["listed", "named"].map(|name| folder.path().join(name));
    fs::write(&listed, "[metrics]\nipc = '1'\nb = '1'\nc = '1'\ncache = 'c * 2'").unwrap();
    fs::write(&named, "[metrics]\nb = '2'\nc = '2'").unwrap();
    let mut command = hwtally("stat --format json -M ipc,b,c=3,cache --definitions");
    let output =
        command.arg(named).arg("true").env("HWTALLY_DEFINITIONS", listed).output().unwrap();
    assert_eq!(values(&json(&output)["metrics"]), [1.0, 2.0, 3.0, 6.0].map(Some));
}

fn definitions_that_nest_or_grow_too_far_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let chain = |length: usize, formula: &str| {
        let line = |n: usize| {
            let formula = formula.replace('@', &(n + 1).to_string());
            format!("a{n} = '{formula}'\nb{n} = '{formula}'\n")
        };
        let lines: String = (0..length).map(line).collect();
        let text = format!("[metrics]\n{lines}a{length} = '1'\nb{length} = '1'");
        from_file(&folder.path().join("m.toml"), text, "a0")
    };
    assert_refused(&chain(1000, "a@"), "limit of 64 levels");
    assert_refused(&chain(60, "a@ + b@"), "limit of 16384 terms");
    assert_eq!(values(&json(&chain(60, "if(1, 5, a@ + b@)"))["metrics"]), [Some(5.0)]);
}

fn repeated_runs_give_a_metrics_spread() {
    let metric = &report("-r 3 -M twice=2*wall-time", "true")["metrics"][0];
    let times = metric["inputs"][0]["samples"].as_array().unwrap();
    let doubled: Vec<_> = times.iter().map(|time| 2.0 * time.as_f64().unwrap()).collect();
    assert_eq!((times.len(), &metric["samples"]), (3, &doubled.into()));
    assert!(metric["stddev"].is_number());
}

/// `hwtally stat FLAGS` of a program with 2,003 instructions, 1,000 of them branches.
fn of_known_program(flags: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("known");
    write_program(&program, program_of_known_length(1000));
    hwtally(&format!("stat {flags}")).arg(program).output().unwrap()
}

fn the_table_adds_the_ratios_that_its_events_allow() {
    let table = stderr(&of_known_program("--source emulated"));
    let row = table.lines().find(|line| line.contains("branch_fraction"));
    assert!(row.is_some_and(|row| row.contains("0.4993")) && !table.contains("ipc"), "{table}");
    let report =
        json(&of_known_program("--source emulated --format json -M branch_taken_ratio,flop_rate"));
    assert_eq!(values(&report["metrics"])[..2], [Some(0.999), Some(0.0)], "{report}");
    assert_eq!(report["metrics"][1]["caveats"][0], "perturbed", "its time includes the engine's");
    let report = json(&of_known_program("--source emulated --format json -M flops --rerun"));
    let rate = &report["metrics"][0];
    assert_eq!((rate["value"].as_f64(), &rate["caveats"][0]), (Some(0.0), &Value::Null), "{rate}");
}

fn presets_and_metrics_of_a_known_program() {
    let report = json(&of_known_program("--format json -e TOT_INS:u,TOT_CYC:u,L1_DCM -M ipc:u"));
    let [instructions, cycles, misses] = values(&report["events"])[..] else { panic!("{report}") };
    assert_eq!((instructions, misses), (Some(2003.0), None), "{report}");
    assert_eq!(values(&report["metrics"]), [Some(2003.0 / cycles.unwrap())]);
    assert!(stderr(&of_known_program("")).contains(" ipc "));
}

fn rerun_counts_each_pass_in_a_run_of_its_own() {
    let events = ["instructions:u"; 20].join(",");
    let report =
        json(&of_known_program(&format!("--rerun -r 2 --format json -e {events} -M ipc:u")));
    let passes = report["passes"].as_u64().unwrap();
    for record in report["events"].as_array().unwrap().iter().chain([&report["metrics"][0]]) {
        assert_eq!(record["status"], "exact", "{record}");
    }
    assert!(!in_guest() || values(&report["events"]) == [Some(2003.0); 20], "{report}");
    let output = stat(&format!("--rerun -e {events} -M ipc:u"), "echo; exit 3");
    assert_eq!((output.stdout.len() as u64, output.status.code()), (passes, Some(3)));
}
