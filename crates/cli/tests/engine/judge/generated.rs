//! The names of generated code, from perf maps and jitdump files.

use std::collections::BTreeMap;
use std::fs;

use libtest_mimic::Trial;

use super::guest::{self, Counted, Guest, exact};
use super::trial;

/// The instructions of one call of each of the guest's functions.
const ONE: u64 = 3001;
const TWO: u64 = 4001;
const THREE: u64 = 5001;

/// The name and the instructions of each.
type Functions = &'static [(&'static str, u64)];

const ALL: Functions = &[("one", ONE), ("two", TWO), ("three", THREE)];
const ONLY_TWO: Functions = &[("(no symbol)", ONE), ("two", TWO)];

/// The guest's arguments, its functions, and a part of the problem with their names.
const CASES: &[(&str, Functions, Option<&str>)] = &[
    ("before", ALL, None),
    ("after", ALL, None),
    ("at_exit", ALL, None),
    ("same_loop", &[("one", 24), ("two", 44), ("three", 64)], None),
    ("threads", ALL, None),
    ("fork", ALL, None),
    ("jitdump", &[("one", 2 * ONE), ("two", TWO)], None),
    ("stale silent", &[("(no symbol)", ONE + TWO)], Some("named by no perf map or jitdump file")),
    ("stale appends", ONLY_TWO, None),
    ("stale truncates", ONLY_TWO, None),
    ("damaged", ONLY_TWO, Some(".map`: line 1 is damaged")),
];

pub fn trials() -> Vec<Trial> {
    let named = |&(job, functions, problem): &'static (&str, _, _)| {
        trial(format!("generated::{}", job.replace(' ', "_")), move || {
            is_named(job, functions, problem);
            Ok(())
        })
    };
    let others = [("lines", lines as fn()), ("misses", misses)].map(|(name, run)| {
        trial(format!("generated::{name}"), move || {
            run();
            Ok(())
        })
    });
    CASES.iter().map(named).chain(others).collect()
}

fn counted(job: &str, options: &[&str]) -> Counted {
    let guest = Guest::build(&guest::source("generated.c"), "-pthread -w").unwrap();
    let counted = job.split(' ').fold(guest, Guest::arg).counted(options);
    for id in counted.outcome.output.lines() {
        _ = fs::remove_file(format!("/tmp/perf-{id}.map"));
    }
    assert_eq!(counted.outcome.status, 0);
    counted
}

fn generated(counted: &Counted) -> impl Iterator<Item = (&str, &serde_json::Value)> {
    let all = counted.report["functions"].as_array().unwrap().iter();
    let generated = all.filter(|function| function["object"] == "[generated code]");
    generated.map(|function| (function["name"].as_str().unwrap(), function))
}

fn is_named(job: &str, functions: Functions, problem: Option<&str>) {
    let counted = counted(job, &["--by", "function"]);
    let found = generated(&counted).map(|(name, function)| (name, exact(function, "instructions")));
    assert_eq!(BTreeMap::from_iter(found), functions.iter().copied().collect());
    let problems = counted.report["problems"].to_string();
    match problem {
        Some(problem) => assert!(problems.contains(problem), "{problems}"),
        None => assert!(!problems.contains("JIT"), "{problems}"),
    }
}

fn lines() {
    let counted = counted("jitdump", &["--by", "line"]);
    let (_, one) = generated(&counted).find(|&(name, _)| name == "one").unwrap();
    let lines = one["lines"].as_array().unwrap().iter().map(|line| {
        (
            line["file"].as_str().unwrap(),
            line["line"].as_u64().unwrap(),
            exact(line, "instructions"),
        )
    });
    assert_eq!(Vec::from_iter(lines), [("one.src", 7, 2000), ("one.src", 8, 4002)]);
}

/// Three loops end at one address, each after more rounds than the last, so no end is foreseen.
fn misses() {
    let counted = counted("same_loop", &["--by", "function", "-e", "branch-misses"]);
    let misses = |function| guest::event(function, "branch-misses")["value"].as_u64().unwrap();
    let misses = Vec::from_iter(generated(&counted).map(|(_, function)| misses(function)));
    assert!(misses.len() == 3 && !misses.contains(&0), "{misses:?}");
}
