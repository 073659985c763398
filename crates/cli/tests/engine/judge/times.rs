//! Times beside the engine: missing under the models, and native with `--rerun`.

use std::fs;
use std::process::{Command, Output};

use libtest_mimic::Trial;
use serde_json::Value;

use super::guest::event;
use super::{Verdict, trial};

pub fn trials() -> Vec<Trial> {
    vec![
        trial("times::are_missing_under_the_models", are_missing_under_the_models),
        trial("times::give_no_rates_under_the_models", give_no_rates_under_the_models),
        trial("times::come_from_a_native_run", come_from_a_native_run),
        trial("times::need_both_runs_to_end_alike", need_both_runs_to_end_alike),
        trial("times::need_the_same_phase_in_both_runs", need_the_same_phase_in_both_runs),
    ]
}

const TIMES: [&str; 5] = ["wall-time", "user-time", "system-time", "task-clock", "tsc"];
const RATE: &str = "rate = instructions / wall-time";

/// The output of `stat` on a script, and how many lines that has added to `$LOG`.
fn stat(flags: &str, script: &str) -> (Output, usize) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut stat = Command::new(env!("CARGO_BIN_EXE_hwtally"));
    stat.args(["stat", "--source=emulated", "-M", RATE]).args(flags.split(' '));
    let output = stat.args(["--", "sh", "-c", script]).env("LOG", log.path()).output().unwrap();
    (output, fs::read_to_string(&log).unwrap().lines().count())
}

fn report(flags: &str, script: &str) -> (Value, usize) {
    let (output, runs) = stat(&format!("--format=json -e {} {flags}", TIMES.join(",")), script);
    (serde_json::from_slice(&output.stderr).unwrap_or_else(|_| panic!("{output:?}")), runs)
}

fn are_missing_under_the_models() -> Verdict {
    let (report, _) = report("-e cache-misses,page-faults", "true");
    for time in TIMES.map(|name| event(&report, name)).into_iter().chain([&report["metrics"][0]]) {
        assert!(time["value"].is_null(), "{time}");
        assert!(time["reason"].as_str().unwrap().contains("--rerun"), "{time}");
    }
    assert_eq!(event(&report, "page-faults")["caveats"][0], "perturbed");
    assert_eq!(report["elapsed"], 0);
    Ok(())
}

fn give_no_rates_under_the_models() -> Verdict {
    let table = |flags| String::from_utf8(stat(flags, "sleep 0.05").0.stderr).unwrap();
    for table in ["-e cache-misses,instructions", "-e cache-misses -I 20"].map(table) {
        assert!(table.contains("modelled") && !table.contains("/s "), "{table}");
        assert!(!table.contains(" s)"), "{table}");
    }
    assert!(table("-e cache-misses --rerun").contains("/s "));
    Ok(())
}

fn come_from_a_native_run() -> Verdict {
    // Only a run in the engine has the engine's memory. That one takes much longer.
    let script = "echo >>$LOG; if grep -q hwtally /proc/$$/maps; then sleep 2; fi";
    for events in ["-e cache-misses --by function", "-e instructions"] {
        let (report, runs) = report(&format!("--rerun -e page-faults {events}"), script);
        assert_eq!((runs, &report["passes"]), (2, &2.into()), "{report}");
        let values = report["events"].as_array().unwrap().iter().chain([&report["metrics"][0]]);
        for value in values {
            assert!(value["value"].is_number() && value["caveats"][0].is_null(), "{value}");
        }
        let number = |value: &Value| value["value"].as_f64().unwrap();
        let (rate, wall) = (&report["metrics"][0], number(event(&report, "wall-time")));
        assert!((number(rate) * wall / number(&rate["inputs"][0]) - 1.0).abs() < 1e-9, "{rate}");
        assert!(wall < 2e9 && (1..2_000_000_000).contains(&report["elapsed"].as_u64().unwrap()));
        assert_eq!(report["functions"].is_array(), events.contains("--by"));
    }
    Ok(())
}

fn need_both_runs_to_end_alike() -> Verdict {
    let (report, _) = report("--rerun -e cache-misses", "test ! -s $LOG && echo >>$LOG");
    assert!(event(&report, "wall-time")["value"].is_null(), "{report}");
    assert!(report["problems"][0].as_str().unwrap().contains("ended otherwise"), "{report}");
    assert_eq!([&report["exit"], &report["elapsed"]], [1, 0]);
    Ok(())
}

fn need_the_same_phase_in_both_runs() -> Verdict {
    let (output, runs) = stat("--rerun -D 10", "echo >>$LOG");
    assert_eq!((output.status.code(), runs), (Some(2), 0), "{output:?}");
    Ok(())
}
