//! `hwtally report`, on saved results whose sums are known.

use std::fs;
use std::process::Output;

use serde_json::{Value, json};

use crate::programs::awkward_names;
use crate::support::{hwtally, stderr};

crate::tests! {
    results_saved_in_format_1_open_whole,
    ranks_are_summed_with_their_imbalance,
    ranks_that_skip_a_region_count_as_idle_in_it,
    benchmarks_are_listed_and_not_summed,
    merging_in_two_steps_gives_the_same,
    a_sum_is_as_weak_as_its_parts,
    a_merged_ratio_is_of_the_summed_inputs,
    a_sum_among_its_parts_is_noticed,
    functions_keep_their_values_under_their_names,
    a_part_without_functions_is_named,
    a_ratio_ranks_functions_by_its_first_input,
    names_stay_text_in_every_format,
    a_file_saved_by_windows_reads_like_a_clean_one,
    bad_files_are_refused_with_their_name_and_fault,
    the_output_is_linear_in_parts_that_have_different_events,
}

/// Never edit these: every later release must open them as they are.
const FORMAT_1: [&str; 4] = [
    include_str!("../samples/format-1/stat.json"),
    include_str!("../samples/format-1/repeated.json"),
    include_str!("../samples/format-1/merged.json"),
    include_str!("../samples/format-1/heat-map.json"),
];

/// Runs `hwtally report FLAGS` on files with these contents, and gives what `--html` wrote too.
fn run(flags: &str, files: &[impl AsRef<[u8]>]) -> (Output, String) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = hwtally(&format!("report {flags}"));
    for (index, content) in files.iter().enumerate() {
        fs::write(folder.path().join(format!("{index}.json")), content).unwrap();
        command.arg(format!("{index}.json"));
    }
    let output = command.current_dir(&folder).output().unwrap();
    (output, fs::read_to_string(folder.path().join("page")).unwrap_or_default())
}

#[track_caller]
fn text(flags: &str, files: &[impl AsRef<[u8]>]) -> String {
    let (output, page) = run(flags, files);
    assert!(output.status.success(), "{}", stderr(&output));
    String::from_utf8(output.stdout).unwrap() + &page
}

fn merged(reports: &[Value]) -> Value {
    let files: Vec<_> = reports.iter().map(Value::to_string).collect();
    serde_json::from_str(&text("--format json", &files)).unwrap()
}

fn exact(name: &str, value: u64) -> Value {
    json!({"name": name, "value": value, "status": "exact", "source": "hardware", "scope": "user", "caveats": []})
}

fn with(mut record: Value, more: Value) -> Value {
    record.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    record
}

fn rank(rank: u32, region: &str, events: &[Value]) -> Value {
    json!({"format": 1, "command": ["solver"], "exit": null, "events": events,
        "processes": [{"host": format!("node{}", rank / 2), "pid": 7, "rank": rank}],
        "regions": [{"name": region, "calls": 2, "events": events, "exclusive": events, "children": []}]})
}

fn four_ranks() -> [Value; 4] {
    [(0, 100), (1, 100), (2, 500), (3, 100)]
        .map(|(number, work)| rank(number, "solve", &[exact("work", work)]))
}

fn results_saved_in_format_1_open_whole() {
    for sample in FORMAT_1 {
        let saved: Value = serde_json::from_str(sample).unwrap();
        assert_eq!(merged(std::slice::from_ref(&saved)), saved);
        for flags in ["--per-thread", "--format csv", "--html page"] {
            assert!(text(flags, &[sample]).contains("instructions"), "{flags}");
        }
    }
}

fn ranks_are_summed_with_their_imbalance() {
    let solve = &merged(&four_ranks())["regions"][0];
    let (work, spread) = (&solve["events"][0], &solve["events"][0]["per_process"]);
    assert_eq!([&solve["calls"], &work["value"]], [8, 800]);
    assert_eq!([&spread["min"], &spread["mean"], &spread["max"]], [100.0, 200.0, 500.0]);
    assert!((spread["stddev"].as_f64().unwrap() - 30_000_f64.sqrt()).abs() < 1e-9);
    for flags in ["", "--html page"] {
        let shown = text(flags, &four_ranks().map(|rank| rank.to_string()));
        for words in ["4 processes on 2 hosts", "150.0%", "rank 2 on node1"] {
            assert!(shown.contains(words), "{shown}");
        }
    }
}

fn ranks_that_skip_a_region_count_as_idle_in_it() {
    let ranks = [(0, "two"), (1, "one"), (2, "two"), (3, "other")]
        .map(|(number, region)| rank(number, region, &[exact("work", 60)]));
    let in_two_steps = merged(&[merged(&ranks[..2]), merged(&ranks[2..])]);
    for files in [ranks.map(|rank| rank.to_string()).to_vec(), vec![in_two_steps.to_string()]] {
        let table = text("", &files).split_whitespace().collect::<Vec<_>>().join(" ");
        for row in ["two 4 120 120 0 30 60 100.0% rank 0", "one 2 60 60 0 15 60 300.0% rank 1"] {
            assert!(table.contains(row), "{table}");
        }
    }
}

fn benchmarks_are_listed_and_not_summed() {
    let benchmark =
        |(name, work)| json!({"format": 1, "benchmark": name, "events": [exact("work", work)]});
    let apart = [("sort", 1100), ("parse", 2200)].map(benchmark);
    for files in [apart.clone().map(|it| it.to_string()).to_vec(), vec![merged(&apart).to_string()]]
    {
        for shown in [text("", &files), text("--html page", &files)] {
            assert!(["parse", "1,100", "2,200"].iter().all(|it| shown.contains(it)), "{shown}");
            assert!(!shown.contains("3,300"), "{shown}");
        }
    }
}

fn merging_in_two_steps_gives_the_same() {
    let ranks = four_ranks();
    assert_eq!(merged(&[merged(&ranks[..3]), ranks[3].clone()]), merged(&ranks));
}

fn a_sum_is_as_weak_as_its_parts() {
    let scaled = json!({"status": "scaled", "coverage": 0.25, "raw": 100, "running": 10, "caveats": ["approximate"]});
    let missing = json!({"value": null, "status": "missing", "cause": "no-pmu", "reason": "why"});
    let report = merged(&[
        rank(
            0,
            "solve",
            &[
                with(exact("a", 50), json!({"running": 40})),
                with(exact("b", 0), missing),
                exact("c", 1),
            ],
        ),
        rank(
            1,
            "solve",
            &[
                exact("b", 7),
                with(exact("a", 400), scaled),
                with(exact("c", 2), json!({"source": "emulated"})),
            ],
        ),
    ]);
    let pick = |index: usize, keys: &[&str]| {
        Value::from_iter(keys.iter().map(|key| report["events"][index][key].clone()))
    };
    assert_eq!(
        pick(0, &["value", "status", "coverage", "raw", "caveats"]),
        json!([450, "scaled", 0.625, 150, ["approximate"]])
    );
    assert_eq!(pick(1, &["value", "caveats"]), json!([7, ["partial"]]));
    assert_eq!(pick(2, &["value", "source"]), json!([3, "mixed"]));
}

fn a_merged_ratio_is_of_the_summed_inputs() {
    let ratio = |number, formula: &str, a: u64, b: u64| {
        let derived = json!({"value": a as f64 / b as f64, "formula": formula, "metric": true, "inputs": [exact("a", a), exact("b", b)]});
        rank(number, "solve", &[with(exact("ratio", 0), derived)])
    };
    assert_eq!(
        merged(&[ratio(0, "a / b", 1, 1), ratio(1, "a / b", 9, 3)])["events"][0]["value"],
        2.5
    );
    assert_eq!(
        merged(&[ratio(0, "a / b", 1, 1), ratio(1, "a / b / 2", 9, 3)])["events"][0]["status"],
        "missing"
    );
}

fn a_sum_among_its_parts_is_noticed() {
    let ranks = four_ranks();
    assert!(merged(&ranks)["problems"].is_null());
    let problems = &merged(&[merged(&ranks), ranks[2].clone()])["problems"];
    assert!(problems[0].as_str().unwrap().starts_with("rank 2 on node1 is in more"), "{problems}");
}

fn with_functions(functions: &[(&str, Value)]) -> String {
    let function =
        |(name, event): &(_, _)| json!({"name": name, "object": "app", "events": [event]});
    let functions: Vec<_> = functions.iter().map(function).collect();
    json!({"format": 1, "events": [], "functions": functions}).to_string()
}

fn functions_keep_their_values_under_their_names() {
    let files = [("f", exact("loads", 5)), ("g", exact("stores", 7))].map(|f| with_functions(&[f]));
    let table = text("", &files).split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        table.ends_with("loads stores object function 5 100.0% - app f - 7 100.0% app g"),
        "{table}"
    );
}

fn a_part_without_functions_is_named() {
    let divided = serde_json::from_str(&with_functions(&[("f", exact("work", 5))])).unwrap();
    let problems = &merged(&[divided, rank(0, "solve", &[exact("work", 1)])])["problems"];
    assert!(problems[0].as_str().unwrap().contains("node0: it has no counts by"), "{problems}");
}

fn a_ratio_ranks_functions_by_its_first_input() {
    let ratio = |a: u64, b: u64| {
        let inputs = [exact("a", a), exact("b", b)];
        with(
            exact("ratio", 0),
            json!({"value": a as f64 / b as f64, "metric": true, "formula": "a / b", "inputs": inputs}),
        )
    };
    let file = [with_functions(&[("a_trifle", ratio(1, 1)), ("a_hot_loop", ratio(500, 1000))])];
    for shown in [text("", &file), text("--html page", &file)] {
        assert!(shown.find("a_hot_loop").unwrap() < shown.find("a_trifle").unwrap(), "{shown}");
    }
}

fn names_stay_text_in_every_format() {
    for name in awkward_names() {
        let file = [rank(0, &name, &[exact(&name, 1)]).to_string()];
        let csv = text("--format csv", &file);
        let mut rows = csv::Reader::from_reader(csv.as_bytes());
        let column =
            rows.headers().unwrap().iter().position(|heading| heading == "region").unwrap();
        let row = rows.records().last().unwrap().unwrap();
        let expected = if name.starts_with('=') { format!("'{name}") } else { name.clone() };
        assert_eq!((&row[0], &row[column]), (&*expected, &*expected));

        let (table, page) = (text("", &file), text("--html page", &file));
        assert!(
            !table.contains('\u{1b}')
                && !page.contains('\u{1b}')
                && page.matches("<script").count() == 1
        );
        assert!(name.len() < 100 || table.contains(&name) && page.contains(&name));
    }
}

fn a_file_saved_by_windows_reads_like_a_clean_one() {
    let clean = serde_json::to_string_pretty(&rank(0, "計数", &[exact("work", 5)])).unwrap();
    let marked = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let utf16 = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect();
    for file in [marked.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(text("", &[file]), text("", &[&clean]));
    }
}

fn bad_files_are_refused_with_their_name_and_fault() {
    let sound = rank(0, "solve", &[exact("work", 5)]).to_string();
    let deep = format!(r#"{{"format": 1, "events": {}"#, "[".repeat(100_000));
    for (content, words) in [
        ("", "is empty"),
        ("name,value\n", "not a result in JSON"),
        (&sound[..sound.len() / 2], "cut short"),
        (&sound.replace(r#""format":1"#, r#""format":2"#), "newer hwtally"),
        (&sound.replace(r#""value":5"#, r#""value":null"#), "does not suit its status"),
        (&sound.repeat(2), "--append"),
        (&deep, "nests deeper"),
        (
            r#"{"format": 1, "width": 9, "height": 9, "layers": [{"name": "x", "status": "exact", "values": [1]}]}"#,
            "1 values for 9 x 9",
        ),
    ] {
        let (output, _) = run("", &[sound.as_str(), content]);
        let error = stderr(&output);
        assert!(
            output.status.code() == Some(2) && error.contains("`1.json`") && error.contains(words),
            "{error}"
        );
    }
    for (flags, words) in [
        ("absent.json", "no such file"),
        ("0.json", "twice"),
        ("--html 0.json", "one of the results"),
        ("--html absent/page", "cannot write"),
    ] {
        let (output, _) = run(flags, &[&sound]);
        assert!(
            output.status.code() == Some(2) && stderr(&output).contains(words),
            "{}",
            stderr(&output)
        );
    }
}

/// A report of `parts` regions, functions and threads, each of which has events of its own.
fn unlike_parts(parts: usize) -> String {
    let events = |part| {
        json!([
            {"name": format!("e{part}"), "value": 7, "status": "exact"},
            {"name": format!("m{part}"), "status": "missing", "reason": format!("no {part}; do")},
        ])
    };
    let all = |kind: &str| -> Vec<_> {
        let part = |part| {
            let (name, events) = (format!("{kind}{part}"), events(part));
            json!({"name": name, "events": events, "calls": 1, "object": "a", "tid": part})
        };
        (0..parts).map(part).collect()
    };
    let outer = json!({"name": "outer", "calls": 1, "events": [], "children": all("region")});
    let bare = json!({"name": "bare", "calls": 1, "events": []});
    json!({"format": 1, "events": [], "regions": [outer, bare],
        "functions": all("function"), "threads": all("thread")})
    .to_string()
}

fn the_output_is_linear_in_parts_that_have_different_events() {
    let show = |parts| ["", "--html page"].map(|flags| text(flags, &[unlike_parts(parts)]));
    let (small, large) = (show(100), show(400));
    for (small, large) in small.iter().zip(&large) {
        assert!(large.len() < 5 * small.len(), "{} and {} bytes", small.len(), large.len());
        for name in ["region99", "function99", "thread99", "no 99; do", "bare"] {
            assert!(small.contains(name), "{name} is left out");
        }
    }
    let table = small[0].split("\n\n").find(|table| table.starts_with("  e99: exact")).unwrap();
    let rows: Vec<Vec<_>> =
        table.lines().skip(2).map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows, [&["outer", "1"][..], &["region99", "1", "7"]]);
}
