//! `hwtally compare`: what changed between two reports or two suites, and whether it is past a limit.

mod change;
mod comparison;
mod functions;
mod html;
mod limit;
mod markdown;
mod parts;
mod paths;
mod render;
mod suite;
mod table;

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use hwtally_report::text::printable;
use hwtally_report::{Report, Suite};

use crate::failure::{Failure, Outcome};
use crate::output;
use change::Verdict;
use comparison::{Comparison, Rules, Run};
use limit::Limit;
use suite::SuiteComparison;

const EXAMPLES: &str = "\
Limits:
  estimated-cycles=2%           the estimate of cycles may rise by 2%
  instructions=1%               the total may rise by 1%
  ipc=-5%                       the total may fall by 5%
  instructions@parse/lex=2%     in the region lex within parse
  instructions@*=2%             in every region

In suites, a limit holds for each benchmark, unless it names some:
  instructions@sort/1000=2%     in the benchmark sort/1000
  instructions@sort/*=2%        in those whose names start so

Exit status:
  0  no limit is exceeded
  1  a limit is exceeded
  2  the reports cannot be judged, or a flag or file is bad";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The report from before the change, or the folder of a suite
    base: PathBuf,
    /// The same from after it
    new: PathBuf,
    /// Fail if this event or metric changes by more; give the flag once for each
    #[arg(short, long, value_name = "EVENT=PERCENT%")]
    limit: Vec<Limit>,
    /// Pass over a benchmark or region under a limit that NEW no longer has
    #[arg(long)]
    allow_removed: bool,
    /// How many functions and call paths to show for each event
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// The form of the output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Also write one self-contained web page to FILE, with differential flame graphs
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Format {
    #[default]
    Table,
    Json,
    Csv,
    Markdown,
}

/// Lists the functions of a report that has a profile.
fn list_functions(report: &mut Report) {
    if report.functions.is_empty() {
        report.functions = report.function_list().into_owned();
    }
}

/// `None` if it is a suite.
fn load_one(path: &Path) -> Result<Option<Report>, Failure> {
    let report = (!path.is_dir()).then(|| Report::load(path)).transpose()?;
    Ok(report.filter(|report| report.benchmarks.is_empty()))
}

pub fn run(args: &Args) -> Outcome {
    let rules = Rules { limits: &args.limit, top: args.top, allows_removed: args.allow_removed };
    match (load_one(&args.base)?, load_one(&args.new)?) {
        (Some(base), Some(new)) => of_reports(args, [base, new], rules),
        _ => of_suites(args, [Suite::load(&args.base)?, Suite::load(&args.new)?], rules),
    }
}

fn of_reports(args: &Args, mut reports: [Report; 2], rules: Rules) -> Outcome {
    reports.iter_mut().for_each(list_functions);
    let runs = [Run::new(&args.base, &reports[0]), Run::new(&args.new, &reports[1])];
    let comparison = Comparison::new(runs, rules);
    output::print(&match args.format {
        Format::Table => render::table(&comparison),
        Format::Json => output::json(&comparison),
        Format::Csv => render::csv(&comparison),
        Format::Markdown => markdown::page(&comparison),
    })?;
    save_page(args, || html::of_reports(&comparison))?;
    Ok(conclude(
        args,
        comparison.verdict,
        table::notes(&comparison),
        table::conclusion(&comparison),
    ))
}

fn of_suites(args: &Args, mut suites: [Suite; 2], rules: Rules) -> Outcome {
    use suite::render;
    suites.iter_mut().flat_map(Suite::reports_mut).for_each(list_functions);
    let comparison = SuiteComparison::new([&args.base, &args.new], suites.each_ref(), rules);
    output::print(&match args.format {
        Format::Table => render::table(&comparison),
        Format::Json => output::json(&comparison),
        Format::Csv => render::csv(&comparison),
        Format::Markdown => render::markdown(&comparison),
    })?;
    save_page(args, || html::of_suites(&comparison))?;
    Ok(conclude(
        args,
        comparison.verdict,
        render::notes(&comparison),
        render::conclusion(&comparison),
    ))
}

fn save_page(args: &Args, html: impl FnOnce() -> String) -> Result<(), Failure> {
    let inputs = [args.base.clone(), args.new.clone()];
    args.html.as_ref().map_or(Ok(()), |page| crate::report::save_page(page, &inputs, &html()))
}

/// Gives the exit status. The log of a job must say why it failed, wherever the answer was sent.
fn conclude(args: &Args, verdict: Verdict, mut notes: Vec<String>, conclusion: String) -> u8 {
    if args.format != Format::Table && verdict.exit() != 0 {
        notes.push(conclusion);
    }
    notes.iter().for_each(|note| output::note(printable(note)));
    verdict.exit()
}
