//! A gate on `estimated-cycles`, against slowdowns that add no instructions.

use std::process::{Command, Output};

use libtest_mimic::Trial;
use serde_json::Value;

use super::guest::{self, Guest};
use super::{Verdict, trial};

/// A function of `guests/slowdowns.c`, the kind of cost that its slow way adds, and that kind's
/// top-down metric.
const JOBS: [(&str, &str, &str); 5] = [
    ("walk", "data memory", "backend_bound_memory"),
    ("hash", "execution", "retiring"),
    ("chase", "data memory", "backend_bound_memory"),
    ("clear", "data memory", "backend_bound_memory"),
    ("choose", "bad speculation", "bad_speculation"),
];

pub fn trials() -> Vec<Trial> {
    let gate = |(job, cost, metric)| {
        trial(format!("slowdowns::{job}"), move || fails_the_gate(job, cost, metric))
    };
    JOBS.map(gate).into()
}

fn hwtally(guest: &Guest, words: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hwtally"));
    command.current_dir(guest.path("")).args(words.split(' ')).output().unwrap()
}

fn fails_the_gate(job: &str, cost: &str, metric: &str) -> Verdict {
    let guest = Guest::build(&guest::source("slowdowns.c"), "").unwrap();
    let measure = |how: &str, file, is_slow| {
        let flags = format!("--repeatable -e estimated-cycles,instructions -M topdown -o {file}");
        let output = hwtally(&guest, &format!("{how} {flags} ./program {job} {is_slow}"));
        assert!(output.status.success(), "{output:?}");
    };
    let compare = |files: &str, limit: &str| {
        let output = hwtally(&guest, &format!("compare {files} --limit {limit} --format json"));
        let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
        (output.status.code().unwrap(), answer, String::from_utf8(output.stderr).unwrap())
    };
    measure("profile", "fast.json", 0);
    measure("profile", "slow.json", 1);
    assert_eq!(compare("fast.json slow.json", "instructions=1%").0, 0);
    let (status, answer, said) = compare("fast.json slow.json", "estimated-cycles=2%");
    assert!(status == 1 && said.contains(&format!("({cost} in {job})")), "{said}{answer:#}");
    let path = &answer["paths"][0];
    assert!(
        path["cost"] == cost && path["path"].as_array().unwrap().contains(&job.into()),
        "{path}"
    );

    let share = |name: &str| {
        let mut changes = answer["changes"].as_array().unwrap().iter();
        changes.find(|change| change["name"] == name).unwrap()["new"]["value"].as_f64().unwrap()
    };
    let first = share("retiring") + share("bad_speculation") + share("frontend_bound");
    let parts = share("backend_bound_chains") + share("backend_bound_memory");
    for backend in [share("backend_bound"), parts] {
        assert!((first + backend - 100.0).abs() < 1e-6, "{answer:#}");
    }
    assert!(share(metric) > 40.0, "{answer:#}");

    for file in ["base.json", "again.json"] {
        measure("stat --by function --format json", file, 0);
    }
    let (status, answer, _) = compare("base.json again.json", "estimated-cycles=1%");
    assert!(status == 0 && answer["changes"][0]["difference"] == 0, "{answer:#}");
    let (_, answer, _) = compare("base.json fast.json", "estimated-cycles=1%");
    let [by_function, by_stack] =
        ["base", "new"].map(|side| answer["changes"][0][side]["value"].as_f64().unwrap());
    assert!((by_stack / by_function - 1.0).abs() < 0.002, "{answer:#}");
    Ok(())
}
