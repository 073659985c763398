//! `hwtally compare`: what changed between two reports, and whether it is past a limit.

mod change;
mod comparison;
mod functions;
mod limit;
mod markdown;
mod noise;
mod parts;
mod paths;
mod render;
mod table;

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use hwtally_report::Report;
use hwtally_report::text::printable;

use crate::failure::{Failure, Outcome};
use crate::output;
use comparison::{Comparison, Run};
use limit::Limit;

const EXAMPLES: &str = "\
Limits:
  estimated-cycles=2%           the estimate of cycles may rise by 2%
  instructions=1%               the total may rise by 1%
  ipc=-5%                       the total may fall by 5%
  instructions@parse/lex=2%     in the region lex within parse
  instructions@*=2%             in every region

Exit status:
  0  no limit is exceeded
  1  a limit is exceeded
  2  the reports cannot be judged, or a flag or file is bad";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The report from before the change, as `hwtally stat --format json` or `hwtally profile -o` writes it
    base: PathBuf,
    /// The report from after it
    new: PathBuf,
    /// Fail if this event or metric changes by more; give the flag once for each
    #[arg(short, long, value_name = "EVENT=PERCENT%")]
    limit: Vec<Limit>,
    /// How many functions and call paths to show for each event
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// The form of the output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Format {
    #[default]
    Table,
    Json,
    Csv,
    Markdown,
}

/// A report, with its functions listed if it has a profile.
fn load(file: &Path) -> Result<Report, Failure> {
    let mut report = Report::load(file)?;
    if report.functions.is_empty() {
        report.functions = report.function_list().into_owned();
    }
    Ok(report)
}

pub fn run(args: &Args) -> Outcome {
    let (base, new) = (load(&args.base)?, load(&args.new)?);
    let runs = [Run::new(&args.base, &base), Run::new(&args.new, &new)];
    let comparison = Comparison::new(runs, &args.limit, args.top);
    output::print(&match args.format {
        Format::Table => render::table(&comparison),
        Format::Json => output::json(&comparison),
        Format::Csv => render::csv(&comparison),
        Format::Markdown => markdown::page(&comparison),
    })?;
    // The log of a job must say why it failed, wherever the answer was sent.
    let mut notes = table::notes(&comparison);
    if args.format != Format::Table && comparison.verdict.exit() != 0 {
        notes.push(table::conclusion(&comparison));
    }
    notes.iter().for_each(|note| output::note(printable(note)));
    Ok(comparison.verdict.exit())
}
