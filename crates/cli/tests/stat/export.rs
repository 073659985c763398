//! `hwtally report --format folded`, `callgrind`, `pprof` and `firefox`.

use std::fs::{self, File};
use std::process::Output;

use serde_json::{Value, json};

use crate::support::{hwtally, stderr};

crate::tests! {
    a_list_of_functions_is_written_too,
    folded_stacks_hide_no_label,
    what_cannot_be_written_is_refused,
    binary_output_goes_to_no_terminal needs terminals,
}

fn event(name: &str, value: u64, status: &str, caveats: &[&str]) -> Value {
    json!({"name": name, "value": value, "status": status, "source": "emulated", "scope": "user",
           "caveats": caveats})
}

/// Shows a report in the first release's form, with these `caveats` on its instructions.
fn report(flags: &str, caveats: &[&str], to: Option<File>) -> Output {
    let events = |count| {
        [event("instructions", count, "exact", caveats), event("cache-misses", 2, "modelled", &[])]
    };
    let line = json!({"file": "a.c", "line": 4, "events": events(60)});
    let functions = json!([
        {"name": "parse", "object": "/bin/a", "events": events(70), "lines": [line]},
        {"name": "main", "object": "/bin/a", "events": events(30)},
    ]);
    let saved =
        json!({"format": 1, "command": ["a"], "events": events(100), "functions": functions});
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, saved.to_string()).unwrap();
    let mut command = hwtally(&format!("report {flags}"));
    to.into_iter().for_each(|to| _ = command.stdout(to));
    command.arg(file.path()).output().unwrap()
}

fn printed(flags: &str) -> String {
    let output = report(flags, &[], None);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_refused(output: &Output, words: &str) {
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(2), &b""[..]), "{output:?}");
    assert!(stderr(output).contains(words), "{}", stderr(output));
}

fn a_list_of_functions_is_written_too() {
    assert_eq!(printed("--format folded"), "main 30\nparse 70\n");
    assert_eq!(printed("--format folded --function parse"), "parse 70\n");
    assert!(printed("--format callgrind").contains(" parse\n0 10 0\n4 60 2\n"));
    assert!(printed("--format callgrind -e cache-misses").contains("\nevents: cache_misses\n"));
    assert!(printed("--format firefox -e cache-misses").contains("cache-misses (modelled)"));
    assert!(report("--format pprof", &[], None).stdout.starts_with(b"\x1f\x8b"));
}

fn folded_stacks_hide_no_label() {
    assert_eq!(stderr(&report("--format folded", &[], None)), "");
    assert_refused(
        &report("--format folded", &["partial"], None),
        "accept that with -e instructions",
    );
    for (name, label) in [("instructions", "(exact, partial)"), ("cache-misses", "(modelled)")] {
        let output = report(&format!("--format folded -e {name}"), &["partial"], None);
        assert!(
            output.stdout.starts_with(b"main ") && stderr(&output).contains(label),
            "{output:?}"
        );
    }
}

fn what_cannot_be_written_is_refused() {
    let refusals = [
        ("--format pprof -e cycles", "give -e one of instructions, cache-misses"),
        ("--format folded -e instructions,cache-misses", "room for one event"),
    ];
    for (flags, words) in refusals {
        assert_refused(&report(flags, &[], None), words);
    }
    let totals = tempfile::NamedTempFile::new().unwrap();
    fs::write(&totals, r#"{"format": 1, "events": []}"#).unwrap();
    let output = hwtally("report --format folded").arg(totals.path()).output().unwrap();
    assert_refused(&output, "no counts by function");
    let full = File::create("/dev/full").ok();
    assert_eq!(report("--format pprof", &[], full).status.code(), Some(125));
}

fn binary_output_goes_to_no_terminal() {
    let terminal = File::options().read(true).write(true).open("/dev/ptmx").ok();
    assert_refused(&report("--format pprof", &[], terminal), "send it to a file");
}
