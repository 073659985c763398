//! `--by function`, `--by line` and `--callgrind`.

use std::collections::BTreeMap;
use std::fs;
use std::process::{Command, Output};

use libtest_mimic::Trial;
use serde_json::Value;

use super::guest::{self, Counted, Guest, exact};
use super::{Verdict, known, trial};

/// Cases in which signals cut blocks short, and whose counts do not depend on timing.
const STEPPED: &[(&str, &str)] = &[
    ("faults", "load"),
    ("faults", "rep_is_resumed"),
    ("faults", "call_without_a_stack"),
    ("faults", "jump_to_null"),
    ("faults", "crash"),
    ("signals", "nested_handlers"),
    ("signals", "read_is_restarted"),
    ("processes", "tree_of_forks"),
    ("processes", "named_threads"),
];

pub fn trials() -> Vec<Trial> {
    let plain: [(_, fn()); _] = [
        ("known_by_construction", known_by_construction),
        ("threads_forks_execs_and_libraries", threads_forks_execs_and_libraries),
        ("stripped", stripped),
        ("deleted_or_replaced", deleted_or_replaced),
        ("with_a_process_left_running", with_a_process_left_running),
        ("with_signals_that_land_anywhere", with_signals_that_land_anywhere),
        ("misses_go_to_the_column_major_walk", misses_go_to_the_column_major_walk),
        ("more_misses_than_a_table_holds", more_misses_than_a_table_holds),
        ("through_a_flush_of_the_cache", through_a_flush_of_the_cache),
        ("a_planted_regression_is_caught_and_pinned", a_planted_regression_is_caught_and_pinned),
        ("tables_csv_and_means", tables_csv_and_means),
        ("bad_requests", bad_requests),
    ];
    let plain = plain.map(|(name, run)| {
        trial(format!("functions::{name}"), move || {
            run();
            Ok(())
        })
    });
    let stepped = |&(file, case)| {
        trial(format!("functions::stepped::{case}"), move || equals_stepping(file, case))
    };
    plain.into_iter().chain(STEPPED.iter().map(stepped)).collect()
}

/// The functions by name, which must add up to the totals. A name that recurs keeps its last.
fn functions(counted: &Counted) -> BTreeMap<&str, &Value> {
    let all =
        counted.report["functions"].as_array().unwrap_or_else(|| panic!("{}", counted.report));
    for name in known::EVENTS {
        let sum: u64 = all.iter().map(|function| exact(function, name)).sum();
        assert_eq!(
            guest::event(&counted.report, name)["value"],
            sum,
            "{name}, summed over functions"
        );
    }
    all.iter().map(|function| (function["name"].as_str().unwrap(), function)).collect()
}

/// Those that name the program.
fn problems(counted: &Counted) -> String {
    let all = counted.report["problems"].as_array().unwrap().iter().map(Value::to_string);
    all.filter(|problem| problem.contains("/program`")).collect()
}

fn program(flags: &str) -> Guest {
    Guest::build(
        &guest::source("functions.c"),
        &format!("-pthread -ldl -fcf-protection=none {flags}"),
    )
    .unwrap()
}

/// Runs a command in the guest's folder; `hwtally` is the one under test.
fn run(guest: &Guest, line: &str) -> Output {
    let mut words = line.split(' ');
    let program = words.next().unwrap().replace("hwtally", env!("CARGO_BIN_EXE_hwtally"));
    Command::new(program).args(words).current_dir(guest.path("")).output().unwrap()
}

/// All that a command which must succeed writes.
fn output(guest: &Guest, line: &str) -> String {
    let output = run(guest, line);
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

fn known_program() -> Guest {
    Guest::build(&guest::source("places.S"), "-nostdlib -static").unwrap()
}

fn known_by_construction() {
    let counted = known_program().counted(&["--by", "line"]);
    let counts =
        |holder| ["instructions", "stores", "taken-branches"].map(|name| exact(holder, name));
    let (mut by_function, mut by_line) = (Vec::new(), BTreeMap::new());
    for (name, function) in functions(&counted) {
        by_function.push((name, counts(function)));
        for line in function["lines"].as_array().unwrap() {
            let is_inlined = line["file"].as_str().unwrap().ends_with("inlined.h");
            by_line.insert((is_inlined, line["line"].as_u64().unwrap()), counts(line));
        }
    }
    let expected = [
        ("_start", [404, 200, 99]),
        ("falls_through", [200, 0, 0]),
        ("leaf", [300, 100, 0]),
        ("repeats", [200, 5000, 0]),
        ("shape::area(int, double)", [1600, 0, 600]),
    ];
    assert_eq!(by_function, expected);
    let lines = [1, 2, 3, 4, 10, 11, 20, 30, 31, 40, 41, 42].map(|line| by_line[&(false, line)][0]);
    assert_eq!(lines, [1, 200, 200, 3, 100, 100, 200, 100, 100, 100, 1400, 100]);
    let others = [(true, 7), (false, 3), (false, 30), (false, 41)].map(|line| by_line[&line]);
    assert_eq!(others, [[100, 0, 0], [200, 0, 99], [100, 5000, 0], [1400, 0, 600]]);
}

/// The stepper tells the address of each instruction, and `nm` whose it is.
fn equals_stepping(file: &str, case: &str) -> Verdict {
    let guest = Guest::case(file, case);
    let table = output(&guest, &format!("nm -n {}", guest::freestanding(file).display()));
    let symbols: BTreeMap<_, _> = (table.lines().map(|line| line.split(' ').collect::<Vec<_>>()))
        .filter_map(|words| Some((u64::from_str_radix(words[0], 16).ok()?, words[2])))
        .collect();
    let mut stepped = BTreeMap::new();
    for (address, times) in guest.stepped()?.1.addresses {
        *stepped.entry(*symbols.range(..=address).next_back().unwrap().1).or_insert(0) += times;
    }
    let counted = guest.counted(&["--by", "function"]);
    let counts =
        functions(&counted).into_iter().map(|(name, all)| (name, exact(all, "instructions")));
    assert_eq!(counts.filter(|&(_, count)| count > 0).collect::<BTreeMap<_, _>>(), stepped);
    Ok(())
}

fn threads_forks_execs_and_libraries() {
    let guest = program("-DEXTRA=0").arg("family");
    fs::copy(guest::source("functions.c"), guest.path("plugin.c")).unwrap();
    for name in ["one", "two"] {
        output(
            &guest,
            &format!("cc -shared -fPIC -fcf-protection=none -DPLUGIN={name} -o {name}.so plugin.c"),
        );
    }
    let counted = guest.counted(&["--by", "function", "--per-thread", "-I", "10"]);
    let functions = functions(&counted);
    // The two libraries take turns at one address.
    for (name, object, instructions) in
        [("everywhere", "/program", 7 * 2001), ("one", "/one.so", 82), ("two", "/two.so", 41)]
    {
        assert_eq!(exact(functions[name], "instructions"), instructions, "{name}");
        assert!(functions[name]["object"].as_str().unwrap().ends_with(object));
    }
    assert!(functions["malloc"]["object"].as_str().unwrap().contains(".so"));
    let all = counted.report["functions"].as_array().unwrap();
    let generated = all.iter().find(|function| function["object"] == "[generated code]").unwrap();
    assert_eq!(exact(generated, "instructions"), 3);
    assert!(
        functions.contains_key("(PLT)")
            && all.iter().all(|function| function["object"] != "[unknown]")
    );
}

fn stripped() {
    let guest = program("-DEXTRA=0 -g -Wl,--build-id");
    output(&guest, "objcopy --only-keep-debug --compress-debug-sections=zlib program symbols");
    output(&guest, "objcopy --strip-all --add-gnu-debuglink=symbols program");
    let beside = guest.counted(&["--by", "line"]);
    assert_eq!(exact(&functions(&beside)["steady"]["lines"][0], "instructions"), 18_000_001);

    fs::remove_file(guest.path("symbols")).unwrap();
    let bare = guest.counted(&["--by", "function"]);
    assert!(!functions(&bare).contains_key("steady") && bare.count("instructions") > 20_000_000);
    assert!(problems(&bare).contains("stripped, so 9"), "{}", problems(&bare));

    let without_lines = program("-DEXTRA=0").counted(&["--by", "line"]);
    assert_eq!(exact(functions(&without_lines)["steady"], "instructions"), 18_000_001);
    assert!(problems(&without_lines).contains("no readable debug information"));
}

fn deleted_or_replaced() {
    for job in ["delete", "replace"] {
        let guest = program("-DEXTRA=0").arg(job);
        fs::copy("/bin/sh", guest.path("other")).unwrap();
        let counted = guest.counted(&["--by", "function"]);
        assert!(
            !functions(&counted).contains_key("steady")
                && counted.count("instructions") > 20_000_000
        );
        assert!(
            problems(&counted).contains("/program`: deleted or replaced"),
            "{}",
            problems(&counted)
        );
    }
}

fn with_a_process_left_running() {
    let counted = program("-DEXTRA=0").arg("daemon").counted(&["--by", "function"]);
    let all = counted.report["functions"].as_array().unwrap();
    let value = |holder| guest::event(holder, "instructions")["value"].as_u64().unwrap();
    assert_eq!(all.iter().map(value).sum::<u64>(), value(&counted.report));
    assert!(all.iter().any(|function| function["name"] == "main"));
}

fn with_signals_that_land_anywhere() {
    let counted = Guest::case("signals", "timer_lands_anywhere").counted(&["--by", "function"]);
    assert!(functions(&counted).values().all(|function| function["object"] != "[unknown]"));
}

fn misses_go_to_the_column_major_walk() {
    let guest = program("-DEXTRA=0 -g").arg("walks");
    let options =
        ["--by", "line", "-e", "L1-dcache-load-misses,branch-misses", "--cache", "l1d=32K/8/64"];
    let counted = guest.counted(&options);
    let misses = |holder: &Value, name: &str| {
        let event = holder["events"]
            .as_array()
            .unwrap()
            .iter()
            .find(|event| event["name"] == name)
            .unwrap();
        assert_eq!(event["status"], "modelled");
        event["value"].as_u64().unwrap()
    };
    // Eight numbers fit a line, and a column's lines all fall in one set. `ret` may miss too.
    let functions = functions(&counted);
    for (name, expected) in [("by_rows", 512 * 512 / 8), ("by_columns", 512 * 512)] {
        let lines = functions[name]["lines"].as_array().unwrap();
        assert_eq!(
            lines.iter().map(|line| misses(line, "L1-dcache-load-misses")).max(),
            Some(expected)
        );
    }
    for name in ["L1-dcache-load-misses", "branch-misses"] {
        let all = counted.report["functions"].as_array().unwrap().iter();
        let placed = all.filter(|function| function["object"] != "[unknown]");
        assert_eq!(
            placed.map(|function| misses(function, name)).sum::<u64>(),
            misses(&counted.report, name)
        );
    }
}

fn more_misses_than_a_table_holds() {
    const MISSES: &str = "L1-dcache-load-misses";
    let guest = Guest::build(&guest::source("misses.S"), "-nostdlib -static").unwrap();
    let counted = guest.counted(&["--by", "function", "-e", MISSES]);
    let misses = |(name, all)| (name, guest::event(all, MISSES)["value"].as_u64().unwrap());
    let by_function: Vec<_> = functions(&counted).into_iter().map(misses).collect();
    let each = 3 * 100_000;
    assert_eq!(by_function, [("_start", 0), ("first", each), ("second", each), ("third", each)]);
}

fn through_a_flush_of_the_cache() {
    let guest = Guest::case("code", "more_code_than_a_cache_holds").arg("long");
    let counted = guest.counted(&["--by", "function"]);
    assert!(functions(&counted).values().all(|function| function["object"] != "[unknown]"));
}

/// The slower build does 1.05% more of all its work, in a function that does a tenth of it.
fn a_planted_regression_is_caught_and_pinned() {
    let (guest, slower) = (program("-DEXTRA=0"), program("-DEXTRA=106000"));
    let stat = |name| {
        let options = "--repeatable --by function -e instructions --format json";
        output(&guest, &format!("hwtally stat {options} -o {name}.json ./program"))
    };
    stat("base");
    stat("same");
    fs::rename(slower.path("program"), guest.path("program")).unwrap();
    stat("slower");

    let compare = |new| {
        run(
            &guest,
            &format!("hwtally compare base.json {new}.json --limit instructions=1% --format json"),
        )
    };
    assert_eq!(compare("same").status.code(), Some(0));
    let caught = compare("slower");
    assert_eq!(caught.status.code(), Some(1), "{caught:?}");
    let verdict: Value = serde_json::from_slice(&caught.stdout).unwrap();
    let culprit = &verdict["functions"][0];
    assert_eq!(
        (&culprit["name"], culprit["difference"].as_f64()),
        (&"changing".into(), Some(212_000.0))
    );
}

fn tables_csv_and_means() {
    let guest = known_program();
    let stat = |options| {
        output(&guest, &format!("hwtally stat -e instructions,stores {options} ./program"))
    };
    let squeezed = |text: String| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let table = squeezed(stat("--by function"));
    assert!(
        table.contains("function 1,600 59.2% 0 0.0% program shape::area(int, double) 404"),
        "{table}"
    );
    let table = squeezed(stat("--by line"));
    assert!(
        table.contains("100 3.7% 5,000 94.3% program known.c:30 repeats")
            && table.contains("(2 more)"),
        "{table}"
    );

    let csv = stat("--by line --format csv");
    let rows: Vec<BTreeMap<String, String>> =
        csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect();
    let of_area = rows.iter().filter(|row| {
        row["function"] == "shape::area(int, double)" && row["name"] == "instructions"
    });
    let values: Vec<_> = of_area.map(|row| (&*row["line"], &*row["value"])).collect();
    assert_eq!(values, [("", "1600"), ("40", "100"), ("41", "1400"), ("42", "100")]);

    let counted =
        guest.counted(&["--by", "function", "-r", "3", "-e", "share = stores / instructions"]);
    let repeats = functions(&counted)["repeats"]["events"].as_array().unwrap();
    assert_eq!(repeats[0]["samples"], serde_json::json!([200, 200, 200]));
    assert_eq!(repeats.last().unwrap()["value"], 25.0);
}

fn bad_requests() {
    let guest = known_program();
    for (options, words) in [
        ("--by function -e wall-time", "`wall-time` cannot be sampled"),
        ("--by function -a", "cannot be used with"),
        ("--by file", "function, line"),
        ("--callgrind no/such/folder", "cannot write to `no/such/folder`"),
    ] {
        let output = run(&guest, &format!("hwtally stat {options} touch ran"));
        assert_eq!(output.status.code(), Some(2), "{options}: {output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(words), "{options}: {output:?}");
        assert!(!guest.path("ran").exists());
    }

    // A command that does not start leaves an older file as it was.
    fs::write(guest.path("older"), "kept").unwrap();
    assert_eq!(run(&guest, "hwtally stat --callgrind older ./absent").status.code(), Some(127));
    assert_eq!(fs::read(guest.path("older")).unwrap(), b"kept");
}
