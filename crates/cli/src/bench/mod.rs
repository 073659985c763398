//! `hwtally bench`: times commands in turns, counts them, and shows each against the first.

mod job;
mod runner;

use std::path::{PathBuf, is_separator};
use std::time::{Duration, Instant};

use clap::builder::NonEmptyStringValueParser;
use clap::value_parser;
use hwtally::SourceChoice;
use hwtally_report::{Suite, whole_file};
use indicatif::{ProgressBar, ProgressStyle};

use crate::failure::{Failure, Outcome, cannot_write};
use crate::launch::Conditions;
use crate::metrics::Metrics;
use crate::output::{self, Format};
use crate::show::bench::side_by_side;
use crate::show::csv;
use crate::stat::source_parser;
use job::Job;
use runner::{Runner, Stop};

/// With no `-r`: so many rounds, and more until each command has had this long on average.
const ROUNDS: std::ops::RangeInclusive<u32> = 10..=1000;
const TIME_EACH: Duration = Duration::from_secs(3);

const EXAMPLES: &str = "\
Examples:
  hwtally bench 'gzip -1 -c data' 'zstd -1 -c data'
  hwtally bench -r 20 --prepare 'make clean' -o times.json 'make -j1' 'make -j4'

A command is split into words and run as it is. If one needs a shell, all get `sh -c`.
They read no input, and their output is dropped.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Events to count beside the times and the peak memory, with commas between
    #[arg(short, long, value_name = "EVENTS")]
    event: Vec<String>,
    #[command(flatten)]
    metrics: Metrics,
    /// Time each command N times [default: at least 10, and for about 3 s]
    #[arg(short, long, alias = "repeat", value_name = "N", value_parser = value_parser!(u32).range(1..))]
    runs: Option<u32>,
    /// First run each command N times untimed
    #[arg(short, long, value_name = "N", default_value_t = 1)]
    warmup: u32,
    /// Run this in a shell before every run; give it once, or once for each command
    #[arg(short, long, value_name = "COMMAND")]
    prepare: Vec<String>,
    /// A name for the next command, by which compare pairs it
    #[arg(short = 'n', long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    command_name: Vec<String>,
    /// Who counts: the PMU (hardware), hwtally's engine (emulated), or the PMU where it works (auto)
    #[arg(long, value_name = "SOURCE", value_parser = source_parser())]
    source: Option<SourceChoice>,
    /// Change the modelled caches: l1d=32K/8/64,llc=8M/16/64 (size, ways, line); also l1i, l2, itlb, dtlb, branch
    #[arg(long, value_name = "GEOMETRY")]
    cache: Option<String>,
    #[command(flatten)]
    conditions: Conditions,
    /// Save the results in FILE, or a file for each in FOLDER/, for `hwtally report` and `hwtally compare`
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The form of what is printed
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    /// The commands, each in quotes
    #[arg(required = true, value_name = "COMMAND")]
    commands: Vec<String>,
}

pub fn run(args: &Args) -> Outcome {
    let jobs = Job::all(args)?;
    let mut runner = Runner::new(args, &jobs)?;
    if let Some(path) = &args.output {
        let tried = if args.saves_folder() { Suite::check(path) } else { whole_file::check(path) };
        tried.map_err(|why| Failure::unwritable("-o", path, &why))?;
    }
    let style = ProgressStyle::with_template("{bar:30} {elapsed:>3}  {wide_msg}");
    let progress = ProgressBar::no_length().with_style(style.expect("a sound template"));
    let measured = measure(args, &jobs, &mut runner, &progress);
    progress.finish_and_clear();
    let exit = match measured {
        Ok(()) => 0,
        Err(Stop::Interrupted(exit)) => exit,
        Err(Stop::Failed(failure)) => return Err(failure),
    };
    let Some(suite) = runner.finish()? else { return Ok(exit) };
    let printed = output::print(&match args.format {
        Format::Table => side_by_side(&suite),
        Format::Json => suite.clone().into_report().to_json(),
        Format::Csv => csv::header() + &csv::report(&suite.as_regions()),
    });
    if let Some(path) = &args.output {
        let saved =
            if args.saves_folder() { suite.save(path) } else { suite.into_report().save(path) };
        saved.map_err(|why| {
            Failure::own(cannot_write(path, &why), "make room there, and run it again")
        })?;
    }
    printed.map(|()| exit)
}

/// The commands take turns, so that whatever else the machine does falls on all alike.
fn measure(
    args: &Args,
    jobs: &[Job],
    runner: &mut Runner,
    progress: &ProgressBar,
) -> Result<(), Stop> {
    let tell = |what: &str, job: &Job| progress.set_message(format!("{what}: {}", job.title()));
    for job in (0..args.warmup).flat_map(|_| jobs) {
        tell("warming up", job);
        runner.warm_up(job)?;
    }
    let (start, mut rounds) = (Instant::now(), 0);
    let mut wanted = args.runs.unwrap_or(*ROUNDS.start());
    while rounds < wanted {
        progress.set_length(wanted.into());
        runner.time_all(|job| tell(&format!("run {} of {wanted}", rounds + 1), job))?;
        rounds += 1;
        progress.inc(1);
        let fitting = (TIME_EACH * jobs.len() as u32).div_duration_f64(start.elapsed() / rounds);
        wanted = args.runs.unwrap_or((fitting as u32).clamp(*ROUNDS.start(), *ROUNDS.end()));
    }
    runner.count_all(|job| tell("counting", job))
}

impl Args {
    fn saves_folder(&self) -> bool {
        self.output
            .as_ref()
            .is_some_and(|it| it.is_dir() || it.to_string_lossy().ends_with(is_separator))
    }
}
