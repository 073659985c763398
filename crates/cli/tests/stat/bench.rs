//! `hwtally bench`.

use std::fs;
use std::path::Path;
use std::process::Output;

use hwtally_report::{Caveat, Report, Suite};

use crate::programs::FLAG;
use crate::support::{hwtally, program_of_known_length, stderr, write_program};

crate::tests! {
    commands_take_turns_after_warming_up_and_each_run_is_prepared needs engine,
    times_are_native_and_counts_are_known needs instructions,
    the_peak_memory_is_the_commands_own,
    a_failing_command_stops_it_with_its_error,
    an_interruption_keeps_the_finished_rounds,
    what_it_saves_is_shown_and_compared,
    a_count_of_one_run_is_never_shown_as_a_mean needs engine,
    a_mistake_is_refused_before_any_run,
}

fn bench(folder: &Path, flags: &str, commands: &[&str]) -> Output {
    hwtally(&format!("bench -o out.json {flags}"))
        .args(commands)
        .current_dir(folder)
        .output()
        .unwrap()
}

fn reports(folder: &Path, flags: &str, commands: &[&str]) -> Vec<Report> {
    let output = bench(folder, flags, commands);
    assert!(output.status.success(), "{}", stderr(&output));
    Report::load(folder.join("out.json")).unwrap().into_benchmarks()
}

fn value(report: &Report, name: &str) -> f64 {
    report
        .get(name)
        .and_then(|record| record.value)
        .unwrap_or_else(|| panic!("{report:?}"))
        .as_f64()
}

fn commands_take_turns_after_warming_up_and_each_run_is_prepared() {
    let folder = tempfile::tempdir().unwrap();
    let words = ["--prepare", "printf . >>log", "printf a >>log", "printf b >>log"];
    reports(folder.path(), "--source emulated --warmup 2 -r 3", &words);
    // Two rounds to warm up, three to time, and one in the engine.
    assert_eq!(fs::read_to_string(folder.path().join("log")).unwrap(), ".a.b".repeat(6));
}

fn times_are_native_and_counts_are_known() {
    let folder = tempfile::tempdir().unwrap();
    write_program(&folder.path().join("short"), program_of_known_length(1000));
    write_program(&folder.path().join("long"), program_of_known_length(3000));
    let all =
        reports(folder.path(), "-r 3 -e instructions:u", &["./short", "./long", "sleep 0.05"]);
    let more = value(&all[1], "instructions:u") - value(&all[0], "instructions:u");
    assert!((3990.0..4010.0).contains(&more), "{more}");
    let time = all[2].get("wall-time").unwrap();
    assert_eq!((time.samples.len(), &time.caveats[..]), (3, &[][..]));
    assert!(value(&all[2], "wall-time") >= 5e7);
}

fn the_peak_memory_is_the_commands_own() {
    let folder = tempfile::tempdir().unwrap();
    write_program(&folder.path().join("tiny"), program_of_known_length(1));
    let touches = format!("'{}' {FLAG} touches", std::env::current_exe().unwrap().display());
    let all = reports(folder.path(), "-r 2 -w 0 -e wall-time", &[&touches, "./tiny"]);
    // SAFETY: it only asks.
    let touched = 25_000.0 * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as f64;
    assert!((touched..touched + 40e6).contains(&value(&all[0], "peak-memory")), "{all:?}");
    assert!(value(&all[1], "peak-memory") < 4e6, "{all:?}");
    let caveats = all.iter().map(|report| &report.get("peak-memory").unwrap().caveats[..]);
    assert_eq!(Vec::from_iter(caveats), [&[][..], &[Caveat::Approximate]]);
}

fn a_failing_command_stops_it_with_its_error() {
    let folder = tempfile::tempdir().unwrap();
    let late = "echo noise; [ -e once ] && { echo 'no space' >&2; exit 3; }; touch once";
    for (words, exit, errors) in [
        (&["true", late][..], 3, "no space\nerror: `echo noise;"),
        (&["--prepare", "exit 4", "true"], 4, "error: `--prepare exit 4` failed with status 4"),
        (&["no-such-program"], 127, "not found"),
        (&["sleep", "0.1"], 1, "one command, write 'sleep 0.1'"),
    ] {
        let output = bench(folder.path(), "-e wall-time", words);
        assert!(
            output.status.code() == Some(exit) && stderr(&output).contains(errors),
            "{}",
            stderr(&output)
        );
        assert!(output.stdout.is_empty() && !folder.path().join("out.json").exists());
    }
}

fn an_interruption_keeps_the_finished_rounds() {
    let folder = tempfile::tempdir().unwrap();
    let script = "echo >>log; [ $(wc -l <log) -lt 4 ] || { kill -TERM $PPID; exec sleep 20; }";
    let output = bench(folder.path(), "-w 0 -r 100 -e wall-time", &[script]);
    assert_eq!(output.status.code(), Some(143), "{}", stderr(&output));
    assert_eq!(Report::load(folder.path().join("out.json")).unwrap().runs, 3);
}

fn what_it_saves_is_shown_and_compared() {
    let folder = tempfile::tempdir().unwrap();
    let output = bench(folder.path(), "-r 2 -e wall-time -n plain", &["true", "sleep 0.01"]);
    let table = String::from_utf8(output.stdout).unwrap();
    assert!(table.contains("against the first") && table.contains("`sleep 0.01` "), "{table}");
    let mut again = hwtally("bench -r 2 -e wall-time -o new/ -n plain true");
    assert!(again.current_dir(&folder).output().unwrap().status.success());
    assert_eq!(Suite::load(folder.path().join("new")).unwrap().iter().len(), 1);
    for words in ["report out.json", "compare out.json new"] {
        let output = hwtally(words).current_dir(&folder).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(
            output.status.success() && text.contains("plain") && text.contains("sleep 0.01"),
            "{text}"
        );
    }
}

fn a_count_of_one_run_is_never_shown_as_a_mean() {
    let folder = tempfile::tempdir().unwrap();
    let report = |words| hwtally(words).current_dir(&folder).output().unwrap().stdout;
    for commands in [&["true"][..], &["true", "true; true"]] {
        let printed =
            bench(folder.path(), "-r 2 --source emulated -e instructions", commands).stdout;
        let shown = String::from_utf8(report("report out.json")).unwrap();
        let words = |text: &str| text.matches("user mode only, one run").count();
        assert_eq!([words(&shown), words(str::from_utf8(&printed).unwrap())], [commands.len(); 2]);
        report("report out.json --html page.html");
        let page = fs::read_to_string(folder.path().join("page.html")).unwrap();
        assert!(page.contains("instructions: exact, emulated, user mode only, one run"));
        assert!(page.contains(">benchmark</th>") && !page.contains(">region</th>"));
        let table = Suite::load(folder.path().join("out.json")).unwrap().to_string();
        assert!(words(&table) == 1 && !(table + &shown).contains("mean of"));
    }
}

fn a_mistake_is_refused_before_any_run() {
    let folder = tempfile::tempdir().unwrap();
    for flags in ["-e instrutcions", "-r 0", "-p a -p b", "-n a -n b", "--cache x"] {
        assert_eq!(bench(folder.path(), flags, &["touch ran"]).status.code(), Some(2), "{flags}");
    }
    let output =
        hwtally("bench -o no/such/file").arg("touch ran").current_dir(&folder).output().unwrap();
    assert!(output.status.code() == Some(2) && !folder.path().join("ran").exists());
}
