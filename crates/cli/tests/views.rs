//! What `report` and `compare` show of saved profiles whose answers are known.

use std::fs;
use std::process::Command;

use hwtally_report::profile::{Builder, Thread};
use hwtally_report::{Process, Record, Report, Scope, Source};
use serde_json::{Value, json};
use tempfile::TempDir;

const SOURCE: &str = "int main() {\n    valid(name);\n    fib(20);\n}\n  regex re(\"a+\");\n";
const COMPILE: &str =
    "std::regex::compile(std::basic_string<char, std::char_traits<char> > const&)";

struct Folder(TempDir);

impl Folder {
    /// It holds `base.json`, and the source of its program.
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::write(folder.0.path().join("app.cpp"), SOURCE).unwrap();
        folder.save("base.json", 0, 100);
        folder
    }

    /// Saves the profile of a rank in which `valid` makes `malloc` count so much.
    fn save(&self, file: &str, rank: u32, in_malloc: u64) {
        let start = "_start;__libc_start_main@libc.so.6";
        let compile = format!("{start};main:2;valid:5;+std::regex::regex;{COMPILE}");
        let rows = [
            (7, format!("{start};main:1"), 1, 10),
            (7, format!("{start};main:2;valid:5"), 30, 40),
            (7, compile.clone(), 30, 500),
            (7, format!("{compile};malloc@libc.so.6"), in_malloc / 10, in_malloc),
            (7, format!("{start};main:3;fib:9"), 1, 50),
            (7, format!("{start};main:3;fib:9;fib:9"), 2, 100),
            (8, "clone@libc.so.6;worker:20".into(), 1, 150),
            (8, "clone@libc.so.6;worker:20;malloc@libc.so.6".into(), 5, 50),
        ];
        let event =
            |count| Record::blank("instructions", Source::Emulated, Scope::User).exact(count);
        let mut builder = Builder::new(&[event(0)]);
        for (tid, frames, calls, count) in &rows {
            let name = if *tid == 7 { "app" } else { "pool" }.into();
            let thread = Thread { pid: 7, tid: *tid, name, program: "/b/app".into(), part: None };
            let thread = builder.thread(thread);
            let stack = frames.split(';').fold(None, |parent, frame| {
                let (frame, object) = frame.split_once('@').unwrap_or((frame, "/b/app"));
                let own =
                    frame.rsplit_once(':').and_then(|(name, at)| Some((name, at.parse().ok()?)));
                let name = own.map_or(frame, |(name, _)| name).trim_start_matches('+');
                let line = own.map(|(_, line)| ("app.cpp", line));
                let frame = builder.frame(name, object, line, frame.starts_with('+'));
                Some(builder.stack(parent, frame))
            });
            builder.add(thread, stack.unwrap(), &[*count]);
            builder.add_calls(thread, stack.unwrap(), *calls);
        }
        let report = Report {
            command: vec!["app".into()],
            processes: vec![Process { host: "node".into(), pid: 1, rank: Some(rank) }],
            events: vec![event(rows.iter().map(|row| row.3).sum())],
            profile: Some(builder.finish()),
            ..Report::default()
        };
        report.save(self.0.path().join(file)).unwrap();
    }

    /// The exit status, and all that was written.
    fn run(&self, words: &str) -> (i32, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hwtally"));
        let words = words.split(' ').map(|word| word.replace('~', " "));
        let output = command.args(words).current_dir(&self.0).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.code().unwrap(), text)
    }

    #[track_caller]
    fn text(&self, words: &str) -> String {
        let (status, text) = self.run(words);
        assert_eq!(status, 0, "{text}");
        text
    }

    /// Each of `parts` is in the output, however that is spaced.
    #[track_caller]
    fn shows(&self, words: &str, parts: &[&str]) {
        let text = self.text(words);
        let squeezed = text.split_whitespace().collect::<Vec<_>>().join(" ");
        parts.iter().for_each(|part| assert!(squeezed.contains(part), "no `{part}` in\n{text}"));
    }
}

#[test]
fn the_first_screen_leads_to_the_culprit() {
    Folder::new().shows(
        "report base.json",
        &[
            "1,000 instructions exact, emulated",
            "calls function \
             800 80.0% 1 main in app \
             640 64.0% 30 ├ valid \
             600 60.0% 30 │ └ … std::regex::compile(…) \
             100 10.0% 10 │ └ malloc in libc.so.6 \
             150 15.0% 3 └ fib \
             200 20.0% 1 worker in app",
            "line function 640 64.0% app.cpp:5 valid regex re(\"a+\"); 200 20.0% app.cpp:20 worker",
            "500 50.0% 600 60.0% 30 app std::regex::compile(…)",
            "150 15.0% 150 15.0% 3 app fib",
        ],
    );
}

#[test]
fn a_focus_has_its_callers_and_callees() {
    let folder = Folder::new();
    folder.shows(
        "report base.json --focus malloc",
        &["150 15.0% 15 inclusive", "100 10.0% 10 app std::regex::compile(…) 50 5.0% 5 app worker"],
    );
    folder.shows(
        "report base.json --focus compile",
        &[COMPILE, "500 50.0% own", "callees instructions calls object function 100 10.0% 10"],
    );
}

#[test]
fn filters_keep_a_part_and_say_so() {
    let folder = Folder::new();
    for (flags, selection, count) in [
        ("--function valid --function fib", "function valid or fib", 790),
        ("--object libc", "object libc", 150),
        ("--thread pool", "thread pool", 200),
        ("--thread 7 --object libc.so.6", "object libc.so.6, thread 7", 100),
    ] {
        let words = format!("only {selection}, of which the percentages below are: {count} instr");
        folder.shows(&format!("report base.json {flags}"), &[&words]);
    }
    folder.shows("report base.json --top 1", &["re(\"a+\"); 360 36.0% (3 more)"]);
    folder.shows(
        "report base.json --per-thread",
        &["800 80.0% 7 7 app app 200 20.0% 7 8 pool app", "200 100.0% 1 worker"],
    );
}

#[test]
fn a_name_that_matches_nothing_is_an_error_with_the_nearest() {
    let folder = Folder::new();
    for (words, expected) in [
        ("report base.json --focus vaild", "nearest names are `valid`"),
        ("report base.json --function compiel", "nearest names are `std::regex::compile`"),
        ("report base.json --object libm", "has app, libc.so.6"),
        ("report base.json --thread 9", "has 7 (app), 8 (pool)"),
        ("report base.json --process cc1", "has 7 (app)"),
        ("report base.json -e loads", "it has instructions"),
        ("report base.json --top 0", "invalid value"),
        ("stat --focus main true", "add --by function"),
    ] {
        let (status, text) = folder.run(words);
        assert!(status == 2 && text.contains(expected), "{words}: {text}");
    }
}

#[test]
fn files_have_whole_names() {
    let folder = Folder::new();
    let csv = folder.text("report base.json --format csv");
    let rows: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect();
    let row = rows.iter().find(|row| row["function"] == COMPILE).unwrap();
    assert_eq!(["value", "inclusive", "calls"].map(|column| &*row[column]), ["500", "600", "30"]);
    let row = rows.iter().find(|row| row["line"] == "2").unwrap();
    assert_eq!(
        ["value", "inclusive", "function"].map(|column| &*row[column]),
        ["0", "640", "main"]
    );

    folder.text("report base.json --html page.html");
    let page = fs::read_to_string(folder.0.path().join("page.html")).unwrap();
    assert!(page.contains(&maud::html! { (COMPILE) }.0));
}

#[test]
fn ranks_merge_and_can_be_told_apart() {
    let folder = Folder::new();
    folder.save("other.json", 1, 300);
    let ranks = "1,200 54.5% 7 app rank 1 on node 1,000 45.5% 7 app rank 0 on node";
    folder.shows("report base.json other.json", &["1,480 67.3% 60 ├ valid", ranks]);
    folder.shows("report base.json other.json --process rank~1", &["840 70.0% 30 ├ valid"]);
}

#[test]
fn a_comparison_names_the_path_that_grew() {
    let folder = Folder::new();
    folder.save("new.json", 0, 300);
    let compare = "compare base.json new.json";
    let row = "600 800 +200 +33.33% 100.0% 30 main → valid → std::regex::compile(…)";
    folder.shows(
        compare,
        &["instructions by call path", row, "+200 +133.33% 100.0% libc.so.6 malloc"],
    );
    folder.shows(
        &format!("{compare} --format markdown"),
        &["| `main → valid → std::regex::compile(…)` |"],
    );

    let path = ["_start", "__libc_start_main", "main", "valid", "std::regex::regex", COMPILE];
    let in_csv = format!("path,instructions,,\"{}\",/b/app,600,800,200,", path.join(";"));
    folder.shows(&format!("{compare} --format csv"), &[&in_csv]);
    let paths = |words| serde_json::from_str::<Value>(&folder.text(words)).unwrap()["paths"].take();
    let grown = paths("compare base.json new.json --format json");
    assert_eq!(
        (&grown[0]["path"], &grown[0]["difference"], &grown[1]),
        (&json!(path), &json!(200), &Value::Null)
    );
    assert_eq!(paths("compare base.json base.json --format json"), json!([]));
}

#[test]
fn a_list_of_an_earlier_release_takes_the_views_too() {
    let folder = Folder::new();
    fs::write(folder.0.path().join("old.json"), include_str!("samples/format-1/repeated.json"))
        .unwrap();
    folder.shows(
        "report old.json --function _start --top 1",
        &["1,390 99.6% 7 100.0% tiny tiny.c:3", "(2 more)"],
    );
    folder
        .shows("report old.json --focus _start", &["1,395 100.0% 7 100.0% own", "no call stacks"]);
    folder.shows("report old.json -e L1-dcache-load-misses", &["function 7 100.0% tiny tiny.c:3"]);
    folder.shows("compare old.json base.json", &["only base.json has call stacks"]);
}
