//! The `hwtally` program.

mod doctor;
mod failure;
mod output;
mod startup;
mod stat;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Count what your code makes the processor do.
#[derive(Parser)]
#[command(name = "hwtally", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Count events for a command, a process, CPUs or a cgroup
    Stat(Box<stat::Args>),
    /// Show what can be counted here, and prove it with known answers
    Doctor(doctor::Args),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Stat(args) => stat::run(&args),
        Command::Doctor(args) => doctor::run(&args),
    };
    ExitCode::from(outcome.unwrap_or_else(|failure| {
        // With no stderr, the exit status is all that can be said.
        let _ = writeln!(io::stderr(), "error: {failure}");
        failure.exit
    }))
}
