//! How well `estimated-cycles` follows native user time, beside plain instructions.
//!
//!     cargo bench -p hwtally-cli --bench estimate -- [OPTION]... [WORD]...
//!
//! - `--half tuning|held-out` keeps one half. The model is tuned on the first and judged on the
//!   second.
//! - `--times FILE` keeps the native times, and takes only those that the file lacks.
//! - `--native-only` stops after the native times.
//!
//! Words pick the rows that have one of them in their name or kind.

mod inputs;
#[allow(dead_code, reason = "the engine's benchmark uses the rest")]
#[path = "../engine/measure.rs"]
mod measure;
mod model;
mod native;
mod programs;
mod tables;

use std::path::PathBuf;
use std::process::ExitCode;

use measure::Result;
use programs::{Half, Row};

#[derive(Default)]
struct Options {
    half: Option<Half>,
    times: Option<PathBuf>,
    native_only: bool,
    words: Vec<String>,
}

impl Options {
    fn parse(mut arguments: impl Iterator<Item = String>) -> Result<Self> {
        let mut options = Self::default();
        while let Some(argument) = arguments.next() {
            match argument.as_str() {
                "--half" => {
                    let name = arguments.next().unwrap_or_default();
                    let half = Half::BOTH.into_iter().find(|half| half.name() == name);
                    options.half = Some(half.ok_or("--half takes tuning or held-out")?);
                }
                "--times" => {
                    options.times = Some(arguments.next().ok_or("--times takes a file")?.into());
                }
                "--native-only" => options.native_only = true,
                _ if argument.starts_with('-') => {
                    let known = "--half, --times and --native-only";
                    return Err(format!("{argument}: the options are {known}").into());
                }
                _ => options.words.push(argument),
            }
        }
        Ok(options)
    }

    fn wants(&self, row: &Row) -> bool {
        let named = |word: &String| row.name.contains(word) || row.kind.contains(word);
        self.half.is_none_or(|half| half == row.half)
            && (self.words.is_empty() || self.words.iter().any(named))
    }
}

fn main() -> ExitCode {
    // `cargo test --all-targets` runs this too, without `--bench`.
    if !std::env::args().any(|argument| argument == "--bench") {
        return ExitCode::SUCCESS;
    }
    let arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    match Options::parse(arguments).and_then(|options| benchmark(&options)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn benchmark(options: &Options) -> Result<()> {
    let mut rows = programs::all()?;
    if !rows.iter().any(|row| options.wants(row)) {
        let names: Vec<_> = rows.iter().map(|row| row.name.as_str()).collect();
        return Err(format!("no row is picked; there are {}", names.join(", ")).into());
    }
    // The scale factor is the same whichever stock programs are shown.
    let scaled =
        !options.native_only && rows.iter().any(|row| row.is_stock() && options.wants(row));
    rows.retain(|row| options.wants(row) || scaled && row.sets_scale());
    programs::prepare(&rows)?;

    let times = native::times(&rows, options.times.as_deref())?;
    if options.native_only {
        tables::print_times(&rows, &times);
        return Ok(());
    }
    let results = model::estimate(&rows, &times)?;
    tables::print(&results, |row| options.wants(row));
    Ok(())
}
