//! Native user times, and the file that keeps them.
//!
//! The kernel knows a process's CPU time exactly, but may divide it between user and system only
//! by what it finds at each tick, a few milliseconds apart. So the least user time of several runs
//! would be too low. The time here is the exact CPU time, times the mean share of user time.
//!
//! A busy machine adds time, and a spell of faster clock takes some away, so the CPU time is the
//! lower quartile of the rounds. A pair's variants run back to back, at much the same clock, so
//! their ratio is the median of the rounds' ratios.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use crate::measure::Result;
use crate::programs::{self, Row, Run};

const ROUNDS: usize = 11;
/// A row has further rounds, up to this many, until the standard error of its shares is small.
const MOST_ROUNDS: usize = 41;
const SHARE_ERROR: f64 = 0.007;

#[derive(Clone)]
pub struct Times {
    /// Of each of the row's commands.
    pub milliseconds: Vec<f64>,
    /// A digest of what each of them prints.
    pub output: u64,
    version: u64,
}

/// The times of each row, from `file` where it has them. Any others are taken and added to it.
pub fn times(rows: &[Row], file: Option<&Path>) -> Result<Vec<Times>> {
    let mut known = file.map(read).transpose()?.unwrap_or_default();
    let is_known = |row: &Row| {
        known.get(&row.name).is_some_and(|times| {
            times.version == row.version && times.milliseconds.len() == row.commands.len()
        })
    };
    let lacking: Vec<&Row> = rows.iter().filter(|row| !is_known(row)).collect();
    if !lacking.is_empty() {
        // A file that cannot be written should fail now, not after minutes of timing.
        file.map(|file| write(file, &known)).transpose()?;
        eprintln!("timing {} rows natively", lacking.len());
        known.extend(lacking.iter().map(|row| row.name.clone()).zip(measure(&lacking)?));
        file.map(|file| write(file, &known)).transpose()?;
    }
    Ok(rows.iter().map(|row| known[&row.name].clone()).collect())
}

fn measure(rows: &[&Row]) -> Result<Vec<Times>> {
    let mut runs: Vec<Vec<Vec<Run>>> =
        rows.iter().map(|row| row.commands.iter().map(|_| Vec::new()).collect()).collect();
    for round in 0..MOST_ROUNDS {
        for (row, runs) in rows.iter().zip(&mut runs) {
            if round >= ROUNDS && runs.iter().all(|runs| user_share(runs).1 <= SHARE_ERROR) {
                continue;
            }
            for (index, command) in row.commands.iter().enumerate() {
                let run = programs::run(command)?;
                if runs[0].first().is_some_and(|first| first.output != run.output) {
                    return Err(format!("the runs of {} print different things", row.name).into());
                }
                runs[index].push(run);
            }
        }
    }
    let times = rows.iter().zip(&runs).map(|(row, runs)| Times {
        milliseconds: runs.iter().map(|own| milliseconds(own, &runs[0])).collect(),
        output: runs[0][0].output,
        version: row.version,
    });
    Ok(times.collect())
}

/// The user time of a command, from its runs and those of its row's first command.
fn milliseconds(runs: &[Run], first: &[Run]) -> f64 {
    let total = |run: &Run| run.user + run.system;
    let sorted = |mut values: Vec<f64>| {
        values.sort_by(f64::total_cmp);
        values
    };
    let times = sorted(first.iter().map(total).collect());
    let ratios = sorted(runs.iter().zip(first).map(|(a, b)| total(a) / total(b)).collect());
    let seconds = times[times.len() / 4] * ratios[ratios.len() / 2] * user_share(runs).0;
    (seconds * 1e5).round() / 100.0
}

/// The mean share of user time, and its standard error.
fn user_share(runs: &[Run]) -> (f64, f64) {
    let count = runs.len() as f64;
    let shares = runs.iter().map(|run| run.user / (run.user + run.system));
    let mean = shares.clone().sum::<f64>() / count;
    let variance = shares.map(|share| (share - mean).powi(2)).sum::<f64>() / (count - 1.0);
    (mean, (variance / count).sqrt())
}

/// Each line has a row's name, its version, the digest of its output, and its times.
fn read(file: &Path) -> Result<BTreeMap<String, Times>> {
    let text = match fs::read_to_string(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        text => text.map_err(|error| format!("cannot read {}: {error}", file.display()))?,
    };
    let parse = |line: &str| {
        let mut fields = line.split('\t');
        let name = fields.next()?.to_owned();
        let mut digest = || u64::from_str_radix(fields.next()?, 16).ok();
        let (version, output) = (digest()?, digest()?);
        let milliseconds = fields.map(|field| field.parse().ok()).collect::<Option<_>>()?;
        Some((name, Times { milliseconds, output, version }))
    };
    let bad = |line| format!("{}: {line:?} is not a row of times; delete it", file.display());
    text.lines().map(|line| parse(line).ok_or_else(|| bad(line).into())).collect()
}

fn write(file: &Path, known: &BTreeMap<String, Times>) -> Result<()> {
    let line = |(name, Times { milliseconds, output, version }): (&String, &Times)| {
        let times: Vec<_> = milliseconds.iter().map(f64::to_string).collect();
        format!("{name}\t{version:016x}\t{output:016x}\t{}\n", times.join("\t"))
    };
    fs::write(file, known.iter().map(line).collect::<String>())
        .map_err(|error| format!("cannot write {}: {error}", file.display()).into())
}
