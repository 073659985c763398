//! The forms of the report, and where it goes.

use std::fs;

use serde_json::{Value, json};

use crate::support::{self, *};

crate::tests! {
    a_files_extension_chooses_the_format_unless_a_flag_does,
    json_has_the_promised_keys,
    the_table_explains_what_is_missing,
    detail_adds_cache_events,
    separated_values_have_perfs_fields needs counters,
    json_lines_have_perfs_keys needs counters,
    names_stay_text_in_every_format needs counters,
    the_locale_changes_nothing,
    a_file_is_replaced_or_appended_to,
    a_report_that_cannot_be_written_goes_to_stderr,
}

/// Missing on every machine.
const ABSENT: &str = "context-switches:u";

fn json_has_the_promised_keys() {
    let report = report(&format!("-e wall-time -e {ABSENT}"), "exit 3");
    for (key, value) in
        [("format", json!(1)), ("exit", json!(3)), ("metrics", json!([])), ("regions", json!([]))]
    {
        assert_eq!(report[key], value);
    }
    assert_eq!(report["command"], json!(["sh", "-c", "exit 3"]));
    let [time, absent] = [0, 1].map(|index| &report["events"][index]);
    let pedigree = ["name", "status", "source", "scope", "caveats"].map(|key| &time[key]);
    assert_eq!(json!(pedigree), json!(["wall-time", "exact", "clock", "all", []]));
    assert!(time["value"].is_u64() && time.get("reason").is_none());
    assert_eq!((absent.get("value"), &absent["status"]), (Some(&Value::Null), &json!("missing")));
    assert!(absent["reason"].as_str().unwrap().contains("drop the :u"));
}

fn the_table_explains_what_is_missing() {
    let table = stderr(&stat(&format!("-e task-clock,{ABSENT}"), "exit 3"));
    assert!(table.contains("sh -c 'exit 3'") && table.contains("exit status 3"), "{table}");
    assert!(
        table.contains(" CPUs ") && table.contains(&format!("\n  {ABSENT}: it happens")),
        "{table}"
    );
}

fn detail_adds_cache_events() {
    let events =
        |flags| report(&format!("-e faults {flags}"), ":")["events"].as_array().unwrap().len();
    assert_eq!(["", "-d", "-dd", "-ddd"].map(events), [1, 5, 11, 13]);
}

fn separated_values_have_perfs_fields() {
    let rows = |flags: &str| {
        let text = stderr(&stat(&format!("-x; -e task-clock,faults,{ABSENT} {flags}"), ":"));
        text.lines()
            .map(|line| line.split(';').map(String::from).collect())
            .collect::<Vec<Vec<_>>>()
    };
    let plain = rows("");
    assert_eq!(
        [1, 2, 4, 6].map(|field| &plain[0][field]),
        ["msec", "task-clock", "100.00", "CPUs utilized"]
    );
    assert!(plain[1][0].parse::<u64>().unwrap() > 10);
    assert_eq!(plain[2], ["<not supported>", "", ABSENT, "0", "100.00", "", ""]);
    assert!(rows("-r 2")[1][3].ends_with('%'));
    assert_eq!(rows("-I 1000")[1][3], "faults");
}

fn json_lines_have_perfs_keys() {
    let row = support::json(&stat("-j -e faults", ":"));
    assert!(row["counter-value"].as_str().unwrap().ends_with(".000000"), "{row}");
    assert_eq!(
        json!([row["event"], row["unit"], row["pcnt-running"]]),
        json!(["faults", "", 100.0])
    );
    assert!(
        row["event-runtime"].is_u64()
            && row["metric-value"].is_number()
            && row["status"] == "exact"
    );
}

fn names_stay_text_in_every_format() {
    let long = "é".repeat(10_000);
    for name in [&long, "a,\"b\"\n<script>\x1b[2J", "=1+1"] {
        let output = |flags: &str| {
            let event = format!("software/config=2,name='{name}'/");
            hwtally(&format!("stat {flags} -e")).args([&event, "true"]).output().unwrap()
        };
        assert_eq!(support::json(&output("--format json"))["events"][0]["name"], name);
        assert_eq!(support::json(&output("-j"))["event"], name);
        let inert = if name == "=1+1" { "'=1+1" } else { name };
        for (flags, field) in [("--format csv", 0), ("-x,", 2)] {
            let text = output(flags).stderr;
            let mut reader =
                csv::ReaderBuilder::new().has_headers(field == 0).from_reader(&text[..]);
            assert_eq!(&reader.records().next().unwrap().unwrap()[field], inert);
        }
        let table = stderr(&output(""));
        assert!(table.contains(&name.replace('\n', r"\n").replace('\x1b', r"\u{1b}")), "{table}");
    }
}

fn the_locale_changes_nothing() {
    let output =
        stat_command("--format csv -r 3 -e wall-time", ":").env("LC_ALL", "de_DE.UTF-8").output();
    let text = stderr(&output.unwrap());
    let rows: Vec<Vec<_>> = text.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!(rows[0].len(), rows[1].len(), "{text}");
    assert!(rows[1][1].parse::<f64>().is_ok() && rows[1][9].parse::<f64>().is_ok(), "{text}");
}

fn a_file_is_replaced_or_appended_to() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "old\n".repeat(100)).unwrap();
    for (flags, lines) in [("", 1), ("--append", 2), ("", 1)] {
        let output = stat(&format!("-x, -e wall-time -o {} {flags}", file.path().display()), ":");
        assert_eq!(stderr(&output), "");
        assert_eq!(fs::read_to_string(&file).unwrap().lines().count(), lines);
    }
}

fn a_report_that_cannot_be_written_goes_to_stderr() {
    let output = stat("-o /dev/full -e wall-time", ":");
    let text = stderr(&output);
    assert_eq!(output.status.code(), Some(125));
    assert!(text.contains("exact, clock") && text.contains("no space left"), "{text}");
}

fn a_files_extension_chooses_the_format_unless_a_flag_does() {
    let folder = tempfile::tempdir().unwrap();
    for (file, flags, start) in [
        ("out.json", "", "{"),
        ("out.csv", "", "name,value,"),
        ("out.txt", "", "\nsh -c :"),
        ("out.json", "--format table", "\nsh -c :"),
        ("out.csv", "-j", "{\"counter-value"),
    ] {
        let file = folder.path().join(file);
        assert!(stat(&format!("-e wall-time {flags} -o {}", file.display()), ":").status.success());
        let text = std::fs::read_to_string(&file).unwrap();
        assert!(text.starts_with(start), "{file:?} {flags}: {text}");
    }
}
