//! The `hwtally` program.

mod bench;
mod catalog;
mod compare;
mod cpu_list;
mod doctor;
mod failure;
mod launch;
mod manual;
mod metrics;
mod noise;
mod output;
mod report;
mod serve;
mod show;
mod startup;
mod stat;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  hwtally stat -- ./app                                       count
  hwtally profile -- ./app                                    find the cause
  hwtally compare base.json new.json --limit instructions=1%  gate a change";

/// Count what your code makes the processor do.
#[derive(Parser)]
#[command(name = "hwtally", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Count events for a command, a process, CPUs or a cgroup
    Stat(Box<stat::Args>),
    /// Find the call stacks and source lines in which a command does its work
    Profile(Box<stat::profile::Args>),
    /// Time and count several commands, and show them side by side
    Bench(Box<bench::Args>),
    /// Count each benchmark of Criterion, pytest or a program's regions, for compare
    Suite(Box<stat::suite::Args>),
    /// Show what can be counted here, and prove it with known answers
    Doctor(doctor::Args),
    /// List the processors that are known
    Cpus(catalog::cpus::Args),
    /// Search a processor's events
    List(catalog::list::Args),
    /// Turn event names into register values
    Encode(catalog::encode::Args),
    /// Turn register values into event names
    Decode(catalog::decode::Args),
    /// Show which counter each event gets, in how many passes, and why not in one
    Plan(catalog::plan::Args),
    /// Show or merge saved results, as tables or as a web page
    Report(report::Args),
    /// Show what changed between two reports or suites, and fail past a limit
    Compare(compare::Args),
    /// Export counters and metrics to Prometheus
    Serve(serve::Args),
    /// Print a shell's script for completing hwtally's commands
    Completions(manual::CompletionsArgs),
    /// Print the manual page
    Man,
}

fn main() -> ExitCode {
    startup::with_enough_stack(run)
}

fn run() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Stat(args) => args.settled().and_then(|args| stat::run(&args)),
        Command::Profile(args) => stat::profile::run(*args),
        Command::Bench(args) => bench::run(&args),
        Command::Suite(args) => stat::suite::run(&args),
        Command::Doctor(args) => doctor::run(&args),
        Command::Cpus(args) => catalog::cpus::run(&args),
        Command::List(args) => catalog::list::run(&args),
        Command::Encode(args) => catalog::encode::run(&args),
        Command::Decode(args) => catalog::decode::run(&args),
        Command::Plan(args) => catalog::plan::run(&args),
        Command::Report(args) => report::run(&args),
        Command::Compare(args) => compare::run(&args),
        Command::Serve(args) => serve::run(&args),
        Command::Completions(args) => manual::completions(&args, Cli::command()),
        Command::Man => manual::page(Cli::command()),
    };
    ExitCode::from(outcome.unwrap_or_else(|failure| {
        output::note(format_args!("error: {failure}"));
        failure.exit
    }))
}
