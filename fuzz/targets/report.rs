//! Saved reports and heat maps, through everything that the program does with them.
#![no_main]
#![expect(dead_code, reason = "the rest of these modules serves other sub-commands")]

#[path = "../../crates/cli/src/compare/mod.rs"]
mod compare;
#[path = "../../crates/cli/src/failure.rs"]
mod failure;
#[path = "../../crates/cli/src/noise.rs"]
mod noise;
#[path = "../../crates/cli/src/output.rs"]
mod output;
#[path = "../../crates/cli/src/report/mod.rs"]
mod report;
#[path = "../../crates/cli/src/show/mod.rs"]
mod show;

use clap::Parser;

#[derive(Parser)]
enum Command {
    Report(report::Args),
    Compare(compare::Args),
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let sound = include_bytes!("../../crates/cli/tests/samples/format-1/repeated.json");
    let files = [("A", bytes), ("B", bytes), ("S", &sound[..])];
    let files = files.map(|(name, content)| (name, hwtally_fuzz::file(name, content)));
    let run = |line: &str| {
        let path = |word: &str| {
            files.iter().find(|file| file.0 == word).map_or(word.into(), |file| file.1.clone())
        };
        match Command::parse_from(line.split(' ').map(path)) {
            Command::Report(args) => report::run(&args),
            Command::Compare(args) => compare::run(&args),
        }
    };
    if run("hwtally report A --per-thread").is_ok() {
        for line in [
            "hwtally report A --format csv",
            "hwtally report A B S",
            "hwtally report A --focus main --thread 7",
            "hwtally report A B --html /dev/null",
            "hwtally compare A B --limit instructions=1% --format json",
            "hwtally compare S A --limit instructions=1%",
        ] {
            drop(run(line));
        }
    }
});
