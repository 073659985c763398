//! Runs the rows under the engine's models.

use std::sync::Mutex;
use std::{fs, thread};

use crate::measure::Result;
use crate::native::Times;
use crate::programs::{self, Row};

const AT_A_TIME: usize = 2;
const EVENTS: [&str; 8] = [
    "instructions",
    "estimated-cycles",
    "estimated-execution-cycles",
    "estimated-chain-cycles",
    "estimated-speculation-cycles",
    "estimated-fetch-cycles",
    "estimated-memory-cycles",
    "branch-misses",
];

/// What is known of one command.
pub struct Cost {
    /// Native user time.
    pub milliseconds: f64,
    pub instructions: f64,
    pub cycles: f64,
    /// The cycles of execution, chains, speculation, fetch and memory.
    pub parts: [f64; 5],
    pub branch_misses: f64,
}

pub struct Outcome<'a> {
    pub row: &'a Row,
    /// One for each command.
    pub costs: Vec<Cost>,
}

pub fn estimate<'a>(rows: &'a [Row], times: &[Times]) -> Result<Vec<Outcome<'a>>> {
    eprintln!("estimating {} rows", rows.len());
    let waiting = Mutex::new(0..rows.len());
    let done = Mutex::new(Vec::new());
    let next = || waiting.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..AT_A_TIME {
            scope.spawn(|| {
                while let Some(index) = next() {
                    let outcome = outcome(&rows[index], &times[index]);
                    if outcome.is_err() {
                        *waiting.lock().unwrap() = 0..0;
                    }
                    let name = &rows[index].name;
                    let outcome = outcome.map_err(|error| format!("{name}: {error}"));
                    done.lock().unwrap().push((index, outcome));
                }
            });
        }
    });
    let mut done = done.into_inner().unwrap();
    done.sort_by_key(|&(index, _)| index);
    done.into_iter().map(|(_, outcome)| Ok(outcome?)).collect()
}

fn outcome<'a>(row: &'a Row, times: &Times) -> Result<Outcome<'a>> {
    let cost = |(command, &milliseconds): (&Vec<String>, &f64)| {
        let [instructions, cycles, parts @ .., branch_misses] = count(command, times.output)?;
        Ok(Cost { milliseconds, instructions, cycles, parts, branch_misses })
    };
    let costs = row.commands.iter().zip(&times.milliseconds).map(cost).collect::<Result<_>>()?;
    Ok(Outcome { row, costs })
}

fn count(command: &[String], native_output: u64) -> Result<[f64; EVENTS.len()]> {
    let scratch = tempfile::tempdir()?;
    let report = scratch.path().join("report.json");
    let mut words = vec![env!("CARGO_BIN_EXE_hwtally").to_owned()];
    words.extend("stat --source emulated --repeatable --format json -o".split(' ').map(Into::into));
    words.extend([report.display().to_string(), "-e".into(), EVENTS.join(","), "--".into()]);
    words.extend_from_slice(command);
    if programs::run(&words)?.output != native_output {
        let remedy = "if the program has changed, delete its line in the file of times";
        return Err(format!("it prints something else than it did natively; {remedy}").into());
    }

    let report: serde_json::Value = serde_json::from_slice(&fs::read(report)?)?;
    let events = report["events"].as_array().ok_or("the report has no events")?;
    let mut values = [0.0; EVENTS.len()];
    for (value, name) in values.iter_mut().zip(EVENTS) {
        let event = events.iter().find(|event| event["name"] == name);
        let event = event.ok_or_else(|| format!("the report lacks {name}"))?;
        *value = event["value"].as_f64().ok_or_else(|| format!("not counted: {event}"))?;
    }
    Ok(values)
}
