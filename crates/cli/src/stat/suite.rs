//! `hwtally suite`: runs a program's benchmarks, and saves a report for each.
//!
//! The benchmarks count themselves and send their reports. The command runs in the engine all the
//! same, which makes it repeatable and keeps the call stacks.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hwtally::command::{Launch, Session, fix_layout};
use hwtally::regions::{Collector, Request};
use hwtally::{Counter, Reading, SourceChoice, Target};
use hwtally_engine::Stacks;
use hwtally_report::{Merger, Region, Report, Suite};

use super::args::source_parser;
use super::functions::BenchmarkStacks;
use crate::failure::{Failure, Outcome, cannot_write};
use crate::launch::conditions::{Variable, variable_parser};
use crate::launch::{Conditions, Running, Signals};
use crate::metrics::Metrics;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  hwtally suite -o base -- cargo bench     Criterion's benchmarks, with hwtally's measurement
  hwtally suite -o base -- pytest          tests that use the fixture `benchmark`
  hwtally suite -o base -- ./bench         each outermost region of a program
  hwtally compare base new --limit estimated-cycles=1%";

const RANDOM_LAYOUT: &str =
    "addresses were random, so modelled values may vary; have the sandbox allow personality(2)";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Save a report for each benchmark in FOLDER, in the place of those of an earlier run
    #[arg(short, long, value_name = "FOLDER")]
    output: PathBuf,
    /// Events to count beside instructions, with commas between [default: estimated-cycles]
    #[arg(short, long, value_name = "EVENTS")]
    event: Vec<String>,
    #[command(flatten)]
    metrics: Metrics,
    /// Save each benchmark's call stacks too, so that compare names the path behind a change
    #[arg(long)]
    stacks: bool,
    /// Who counts: the PMU (hardware), or hwtally's engine (emulated) [default: the engine, where there is one]
    #[arg(long, value_name = "SOURCE", value_parser = source_parser())]
    source: Option<SourceChoice>,
    /// Change the modelled caches: l1d=32K/8/64,llc=8M/16/64 (size, ways, line); also l1i, l2, itlb, dtlb, branch
    #[arg(long, value_name = "GEOMETRY")]
    cache: Option<String>,
    /// Set a variable for the command; with no VALUE, have compare warn if it differs
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = variable_parser())]
    env: Vec<Variable>,

    /// The command that runs the benchmarks
    #[arg(trailing_var_arg = true, required = true)]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> Outcome {
    let signals = Signals::catch()?;
    let request = args.request();
    let mut engine = args.engine(&request)?;
    Suite::check(&args.output).map_err(|why| {
        Failure::usage(cannot_write(&args.output, &why), "give -o a folder that you may write to")
    })?;
    let env = args.env.clone();
    let conditions =
        Conditions { repeatable: true, env, keeps_all: true, accepts_any_layout: true };
    let execute = |words: &[OsString], session| {
        Running::start(words, &conditions, None, session, &signals)?.finish(&signals)
    };
    if let Some(build) = build_command(&args.command)
        && let exit @ 1.. = execute(&build, None)?.exit
    {
        return Ok(exit);
    }

    let collector = Collector::open(&request).ok_or_else(|| {
        let message = "the benchmarks cannot send their reports, as memfd_create(2) fails";
        Failure::own(message, "run this on Linux, and have the sandbox allow that call")
    })?;
    let watched = engine.as_ref().filter(|_| args.stacks);
    let stacks = watched.map(|it| BenchmarkStacks::watch(&it.session, &it.reading));
    engine.iter_mut().try_for_each(|engine| engine.counter.begin())?;
    let exit = execute(&args.command, engine.as_ref().map(|it| it.session.clone()))?.exit;
    engine.iter_mut().try_for_each(|it| it.counter.end_into(&mut it.reading))?;

    let mut suite = gather(collector.close().collect::<Result<_, _>>()?);
    if suite.iter().len() == 0 {
        let help =
            "use hwtally's measurement in Criterion, the fixture `benchmark` in pytest, or regions";
        let failure = Failure::usage("the command ran no benchmark", help);
        return if exit == 0 { Err(failure) } else { Ok(exit) };
    }
    let mut problems = Vec::from_iter((!fix_layout()).then(|| RANDOM_LAYOUT.to_owned()));
    if let Some((stacks, Engine { session, reading, .. })) = stacks.zip(engine.as_ref()) {
        match session.read() {
            Ok(_) => stacks.add_to(suite.reports_mut(), session, reading)?,
            Err(_) => problems.push(format!("there are no call stacks: {}", why_lost(reading))),
        }
    }
    for report in suite.reports_mut() {
        report.exit = report.exit.or(Some(exit));
        report.environment = conditions.digests();
        report.problems.extend(problems.iter().cloned());
    }
    output::note(&suite);
    let help = "make room there, and run the command again";
    suite.save(&args.output).map_err(|why| Failure::own(cannot_write(&args.output, &why), help))?;
    Ok(exit)
}

/// The engine that the command runs in. Its own counts are not shown.
struct Engine {
    counter: Counter,
    session: Arc<Session>,
    reading: Reading,
}

impl Args {
    fn source(&self) -> SourceChoice {
        let chosen = self.source.or_else(|| SourceChoice::from_environment().ok());
        let usual =
            if hwtally_engine::PRESENT { SourceChoice::Emulated } else { SourceChoice::Hardware };
        chosen.filter(|&source| source != SourceChoice::Auto).unwrap_or(usual)
    }

    fn request(&self) -> Request {
        let mut request = Request::default();
        (request.events, request.metrics) = (self.event.clone(), self.metrics.lists.clone());
        request.events = request.events_of_a_benchmark().into_iter().map(Into::into).collect();
        request.definitions =
            self.metrics.definitions.iter().flat_map(std::path::absolute).collect();
        let is_emulated = self.source() == SourceChoice::Emulated;
        request.source = Some(if is_emulated { "emulated" } else { "hardware" }.into());
        (request.cache, request.overrules_program, request.is_suite) =
            (self.cache.clone(), true, true);
        request.wants_stacks = self.stacks;
        request
    }

    /// Tries the events of `request`. `None` if the command is to run natively.
    fn engine(&self, request: &Request) -> Result<Option<Engine>, Failure> {
        let mut launch = Launch::default();
        (launch.repeatable, launch.leaves_models_off) = (true, true);
        launch.stacks = if self.stacks { Stacks::Benchmarks } else { Stacks::None };
        let builder = request.builder()?.metrics(&request.metrics);
        let counter = builder.target(Target::Children).launch(launch).build(&request.events)?;
        let reading = counter.reading();
        let engine = counter.session().map(|session| Engine { counter, session, reading });
        if engine.is_none() && self.stacks {
            let message =
                "--stacks takes the counting engine, which is not in use or cannot start here";
            return Err(Failure::usage(
                message,
                "drop --source or --stacks; hwtally doctor tells more",
            ));
        }
        Ok(engine)
    }
}

fn why_lost(reading: &Reading) -> String {
    let records = reading.tally().into_records();
    let instructions = records.into_iter().find(|record| record.name == "instructions");
    instructions.and_then(|record| Some(record.reason?.to_string())).unwrap_or_default()
}

/// For `cargo bench`, the same command with `--no-run`, so that the compiler runs natively.
fn build_command(command: &[OsString]) -> Option<Vec<OsString>> {
    let own: Vec<_> = command.iter().take_while(|&word| word != "--").cloned().collect();
    let is_cargo = Path::new(own.first()?).file_name()? == "cargo";
    let has = |wanted: &str| own.iter().any(|word| word == wanted);
    (is_cargo && has("bench") && !has("run") && !has("--no-run"))
        .then(|| [&own[..], &["--no-run".into()]].concat())
}

/// The benchmarks among the `reports` of the command's processes. Where a program has sent none of
/// its own, each outermost region is one, summed over all processes.
fn gather(reports: Vec<Report>) -> Suite {
    let (named, mut others): (Vec<_>, Vec<_>) =
        reports.into_iter().partition(|report| report.benchmark.is_some());
    let harnesses: HashSet<_> = named.iter().map(|report| report.command.first()).collect();
    others.retain(|report| !harnesses.contains(&report.command.first()));
    // They arrive as they end, and a parent ends last.
    others.sort_by_key(|report| report.processes.first().map(|process| process.pid));
    let mut merger = Merger::default();
    others.into_iter().for_each(|report| merger.add(report, "a process"));
    let mut whole = Report { threads: Vec::new(), elapsed: 0, ..merger.finish() };
    let regions = std::mem::take(&mut whole.regions);
    let benchmark = |Region { name, mut events, children, .. }| Report {
        benchmark: Some(name),
        metrics: events.extract_if(.., |record| record.is_metric).collect(),
        events,
        regions: children,
        ..whole.clone()
    };
    Suite::new(named.into_iter().chain(regions.into_iter().map(benchmark)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_cargo_bench_is_built_first() {
        let build = |text: &str| {
            let words: Vec<OsString> = text.split(' ').map(Into::into).collect();
            Some(build_command(&words)?.join(" ".as_ref()).into_string().unwrap())
        };
        let expected = "/bin/cargo +stable bench -p a --no-run";
        assert_eq!(build("/bin/cargo +stable bench -p a -- sort").as_deref(), Some(expected));
        for other in ["make bench", "cargo run --bin bench", "cargo test -- bench", "--"] {
            assert_eq!(build(other), None);
        }
    }
}
