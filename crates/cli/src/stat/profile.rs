//! `hwtally profile`: a run of `stat` in the engine, with the counts divided among call stacks.

use std::ffi::OsString;
use std::path::PathBuf;

use hwtally::command::records_of;
use hwtally::{Reading, SourceChoice};
use hwtally_engine::Counts;
use hwtally_report::Report;

use super::args::source_parser;
use super::functions::By;
use super::output_file::{Mode, OutputFile};
use super::phases;
use crate::failure::{Failure, Outcome, cannot_write};
use crate::launch::Conditions;
use crate::show::View;

const EVENTS_HELP: &str = "\
Events:
  instructions, branches, loads, stores, calls, flops, syscalls, ...   counted exactly
  estimated-cycles, branch-misses, L1-dcache-load-misses, ...          modelled
  l1d_mpki, branch_miss_ratio, ...                                     metrics of those";

#[derive(clap::Args)]
#[command(after_help = EVENTS_HELP)]
pub struct Args {
    /// The engine's events to count, with commas between [default: instructions]
    #[arg(short, long, value_name = "EVENTS")]
    event: Vec<String>,
    /// Metrics, groups (cache, tlb, branch, flops, traffic, topdown) or 'name = formula', with commas between
    #[arg(short = 'M', long, value_name = "METRICS")]
    metrics: Vec<String>,
    /// Take metrics of your own from a TOML file, after those of HWTALLY_DEFINITIONS
    #[arg(long, value_name = "FILE")]
    definitions: Vec<PathBuf>,
    /// Who counts; only hwtally's engine (emulated or auto) can make a profile
    #[arg(long, value_name = "SOURCE", value_parser = source_parser())]
    source: Option<SourceChoice>,
    /// Change the modelled caches: l1d=32K/8/64,llc=8M/16/64 (size, ways, line); also l1i, l2, itlb, dtlb, branch
    #[arg(long, value_name = "GEOMETRY")]
    cache: Option<String>,
    #[command(flatten)]
    conditions: Conditions,

    /// Count only inside this function, and in what it calls
    #[arg(long, value_name = "FUNCTION", help_heading = "Only a phase", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    only: Vec<String>,
    #[command(flatten)]
    phases: phases::Args,
    #[command(flatten)]
    files: Paths,
    #[command(flatten)]
    view: View,

    /// The flags of `perf record` that ask for samples, which are refused in our own words.
    #[arg(short = 'F', long = "freq", short_alias = 'c', alias = "count", hide = true)]
    sampling: Option<String>,
    #[arg(short, long, hide = true)]
    pid: Option<String>,

    /// The command to profile
    #[arg(trailing_var_arg = true, required_unless_present = "pid")]
    command: Vec<OsString>,
}

/// Where a profile is saved, besides being shown.
#[derive(clap::Args, Clone)]
pub struct Paths {
    /// Save the profile in FILE, for `hwtally report` and `hwtally compare`
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
    /// Write one self-contained web page to FILE
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    html: Option<PathBuf>,
    /// Leave the text of your source files out of the page
    #[arg(long, requires = "html", help_heading = "Output")]
    no_source: bool,
}

pub fn run(args: Args) -> Outcome {
    if args.pid.is_some() {
        return Err(Failure::usage(
            "a profile is made in the counting engine, which cannot enter a running process",
            "have hwtally profile start the program, or sample it with perf record",
        ));
    }
    if args.sampling.is_some() || args.source == Some(SourceChoice::Hardware) {
        return Err(Failure::usage(
            "a profile is counted exactly, by the engine, and takes no samples",
            "drop -F, -c and --source, or sample the PMU with perf record",
        ));
    }
    super::run(&super::Args {
        event: args.event,
        metrics: args.metrics,
        definitions: args.definitions,
        source: Some(SourceChoice::Emulated),
        cache: args.cache,
        conditions: args.conditions,
        phases: args.phases,
        only: args.only,
        repeat: 1,
        by: Some(By::Line),
        profile: Some(args.files),
        view: args.view,
        command: args.command,
        ..Default::default()
    })
}

/// Refuses the values of `reading` that cannot be divided among functions. A group of metrics may
/// have some of those, which then have only their totals.
pub fn check_events(reading: &Reading) -> Result<(), Failure> {
    if !hwtally_engine::PRESENT {
        let message = "a profile is made by the counting engine, which exists only on x86-64 Linux";
        return Err(Failure::usage(message, "sample the command with perf record"));
    }
    let divisible = records_of(reading, &Counts::ZERO);
    let has_metrics = divisible.iter().any(|record| record.is_metric);
    let mut others = reading.tally().into_records();
    others.retain(|other| {
        !(other.is_metric && has_metrics || divisible.iter().any(|own| own.name == other.name))
    });
    let Some(other) = others.first() else { return Ok(()) };
    Err(Failure::usage(
        format!("`{}` cannot be profiled, as the counting engine alone cannot give it", other.name),
        "profile one of its events, such as instructions or cache-misses; take this one's total \
         with hwtally stat, or sample it with perf record",
    ))
}

/// The files of [`Paths`], which were tried before the run.
pub struct Files {
    saved: Option<OutputFile>,
    page: Option<OutputFile>,
    with_source: bool,
}

impl Files {
    pub fn open(Paths { output, html, no_source }: &Paths) -> Result<Self, Failure> {
        let open = |flag, path: &Option<PathBuf>| {
            path.as_ref().map(|path| OutputFile::open(flag, path, Mode::Replace)).transpose()
        };
        if let Some(path) = output.as_ref().filter(|_| output == html) {
            let message = format!("-o and --html both name `{}`", path.display());
            return Err(Failure::usage(message, "give each a file of its own"));
        }
        Ok(Self {
            saved: open("-o", output)?,
            page: open("--html", html)?,
            with_source: !no_source,
        })
    }

    /// Writes each of them, even if another fails.
    pub fn write(self, report: Report) -> Result<(), Failure> {
        let write = |mut file: OutputFile, text: String| {
            let help = "make room there, and run the command again";
            file.write(&text).map_err(|error| Failure::own(cannot_write(&file.path, &error), help))
        };
        let saved = self.saved.map_or(Ok(()), |file| write(file, report.to_json()));
        saved.and(
            self.page
                .map_or(Ok(()), |file| write(file, crate::report::page(report, self.with_source)?)),
        )
    }
}
