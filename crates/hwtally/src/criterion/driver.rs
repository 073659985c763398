//! Under `hwtally suite`, runs each of a program's benchmarks in a process of its own.
//!
//! Criterion tells a measurement neither a benchmark's name nor its number of iterations, and
//! chooses that by the clock. But it can list the names, and run one of them in its quick mode,
//! whose samples have 1, 2, 4, … iterations. A process of its own also keeps a benchmark's heap
//! clear of the others'.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::{Command, Output, Stdio, exit};

/// Has the name of the benchmark that a process is to count. It is empty in the one that lists them.
pub const NAME_VARIABLE: &str = "HWTALLY_BENCHMARK";
/// What a process prints once it has handed its report over.
pub const COUNTED: &str = "hwtally has counted it";

const LIST: [&str; 2] = ["--bench", "--list"];
const RUN: [&str; 8] = [
    "--bench",
    "--quick",
    "--measurement-time",
    "1e6",
    "--discard-baseline",
    "--noplot",
    "--exact",
    "--",
];

/// Counts the benchmarks that this program's arguments choose, and ends it.
pub fn run_all() -> ! {
    let own = std::env::args_os().skip(1).filter(|word| !LIST.iter().any(|flag| word == flag));
    let list = rerun("", LIST.map(OsString::from).into_iter().chain(own));
    if !list.status.success() {
        fail("cannot list the benchmarks", &list);
        exit(1);
    }
    let mut status = 0;
    for line in String::from_utf8_lossy(&list.stdout).lines() {
        let Some(name) = line.strip_suffix(": benchmark") else { continue };
        let run = rerun(name, RUN.into_iter().chain([name]).map(Into::into));
        if String::from_utf8_lossy(&run.stdout).contains(COUNTED) {
            eprintln!("counted {name}");
        } else if run.status.success() {
            eprintln!(
                "passed over {name}: it has another measurement than Count, or uses iter_custom"
            );
        } else {
            fail(&format!("the benchmark {name} failed"), &run);
            status = 1;
        }
    }
    exit(status)
}

fn rerun(name: &str, arguments: impl Iterator<Item = OsString>) -> Output {
    let output = std::env::current_exe().and_then(|program| {
        let mut command = Command::new(program);
        // With CARGO set, Criterion would ask cargo in each process for a folder that it never uses.
        let home = std::env::var_os("CRITERION_HOME").unwrap_or("target/criterion".into());
        command.env(NAME_VARIABLE, name).env("CRITERION_HOME", home);
        command.args(arguments).stdin(Stdio::null()).output()
    });
    output.unwrap_or_else(|error| panic!("cannot run this program again for `{name}`: {error}"))
}

fn fail(what: &str, Output { status, stdout, stderr }: &Output) {
    // There is no other place to say it.
    let _ = io::stderr().write_all(&[&stdout[..], stderr].concat());
    eprintln!("error: {what} ({status})");
}
