//! `hwtally profile`: a run of `stat`, with the counts divided among call stacks.

use std::ffi::OsString;
use std::path::PathBuf;

use hwtally::command::records_of;
use hwtally::{Reading, SourceChoice};
use hwtally_engine::Counts;
use hwtally_report::Report;

use super::args::source_parser;
use super::functions::By;
use super::method::Rate;
use super::output_file::{Mode, OutputFile};
use super::phases;
use crate::failure::{Failure, Outcome, cannot_write};
use crate::launch::Conditions;
use crate::metrics::Metrics;
use crate::show::View;

const EVENTS_HELP: &str = "\
Events that are sampled:
  cpu-clock                                       time on a CPU; needs no PMU
  cycles, instructions, l2_rqsts.miss, ...        the PMU's: hwtally list
  page-faults, syscalls:sys_enter_read, ...       the kernel's

Events of the counting engine, with no PMU or with --source emulated:
  instructions, branches, loads, flops, ...       counted exactly
  estimated-cycles, L1-dcache-load-misses, ...    modelled

Metrics, such as ipc or l1d_mpki, are worked out from either kind.

Examples:
  hwtally profile --html page.html -- ./app
  hwtally profile -e cpu-clock -- python3 -X perf app.py
  hwtally profile -e cpu-clock -- node --perf-basic-prof --interpreted-frames-native-stack app.js
  hwtally profile -p 1234 -o server.json -- sleep 10";

#[derive(clap::Args)]
#[command(after_help = EVENTS_HELP)]
#[command(mut_group("conditions", |group| group.requires("command")))]
pub struct Args {
    /// Events, with commas between [default: cycles on a PMU, else the engine's instructions, else cpu-clock]
    #[arg(short, long, value_name = "EVENTS")]
    event: Vec<String>,
    #[command(flatten)]
    metrics: Metrics,
    /// Who counts: the PMU by samples (hardware), hwtally's engine exactly (emulated), or the PMU where it works (auto)
    #[arg(long, value_name = "SOURCE", value_parser = source_parser())]
    source: Option<SourceChoice>,
    /// Change the modelled caches: l1d=32K/8/64,llc=8M/16/64 (size, ways, line); also l1i, l2, itlb, dtlb, branch
    #[arg(long, value_name = "GEOMETRY")]
    cache: Option<String>,
    #[command(flatten)]
    conditions: Conditions,

    #[command(flatten)]
    rate: Rate,
    /// Sample running processes, until they or COMMAND end, or until Ctrl-C
    #[arg(short, long, value_name = "PIDS", value_delimiter = ',', help_heading = "Sampling")]
    pid: Vec<u32>,

    /// Count only inside this function, and in what it calls
    #[arg(long, value_name = "FUNCTION", help_heading = "Only a phase", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    only: Vec<String>,
    #[command(flatten)]
    phases: phases::Args,
    #[command(flatten)]
    files: Paths,
    #[command(flatten)]
    view: View,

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
    super::run(&super::Args {
        event: args.event,
        metrics: args.metrics,
        source: args.source,
        rate: args.rate,
        pid: args.pid,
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

/// Refuses the values of `reading` that the engine cannot divide among functions. A group of metrics may
/// have some of those, which then have only their totals.
pub fn check_events(reading: &Reading) -> Result<(), Failure> {
    let divisible = records_of(reading, &Counts::ZERO);
    let has_metrics = divisible.iter().any(|record| record.is_metric);
    let mut others = reading.tally().into_records();
    others.retain(|other| {
        !(other.is_metric && has_metrics || divisible.iter().any(|own| own.name == other.name))
    });
    let Some(other) = others.first() else { return Ok(()) };
    Err(Failure::usage(
        format!("`{}` cannot be profiled together with the counting engine's events", other.name),
        "the engine alone cannot give it, and its work would be in any samples; sample it in a run \
         of its own, or take its total with hwtally stat",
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
        if let Some(path) = output.as_ref().filter(|it| it.extension() == Some("html".as_ref())) {
            let message = format!("-o saves JSON, and `{}` is the name of a page", path.display());
            return Err(Failure::usage(message, "write a page with --html"));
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
