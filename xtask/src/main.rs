//! Maintenance tasks. `crates/pmu/data/README.md` says when to run those for the event tables.

#[path = "../../crates/pmu/tests/libpfm4/answers.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod answers;
mod bench;
mod import;
mod layers;
mod libpfm4;
mod names;
mod papi;
mod perfmon;
mod presets;
mod task;

use std::path::Path;
use std::process::ExitCode;

use task::Result;

const USAGE: &str = "usage: cargo xtask TASK
  layers [FOLDER]...          check that no top-level modules, or none in these folders, import each other
  import-linux LINUX PERFMON  rewrite data/linux from a Linux source tree and a checkout of intel/perfmon
  compare-perfmon PERFMON     check every Intel catalogue against that checkout, and load each of its lists
  import-libpfm4 PAPI         rewrite data/libpfm4 from the installed libpfm4 and that in a checkout of PAPI
  compare-libpfm4             check every encoding against the installed libpfm4
  compare-papi [TABLE]        compare the presets with the installed PAPI's, or another papi_events.csv
  bench                       measure beside the installed libpfm4 (build it with --release)";

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let outcome = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["layers", ref folders @ ..] => layers::check(folders),
        ["import-linux", linux, perfmon] => import::linux(Path::new(linux), Path::new(perfmon)),
        ["compare-perfmon", perfmon] => perfmon::compare(Path::new(perfmon)),
        ["import-libpfm4", papi] => names::import(Path::new(papi)),
        ["compare-libpfm4"] => compare(),
        ["compare-papi"] => presets::compare(presets::INSTALLED),
        ["compare-papi", table] => presets::compare(table),
        ["bench"] => bench::run(),
        ["bench-cold", library] => bench::cold(library),
        _ => Err(USAGE.into()),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn compare() -> Result {
    let library = libpfm4::Library::start(libpfm4::INSTALLED)?;
    let mut comparison = answers::Comparison::default();
    for pmu in library.pmus() {
        if hwtally_pmu::Cpu::named(&pmu.name).is_ok() {
            comparison.add(&pmu.name, &library.answers(&pmu, libpfm4::MODIFIERS));
        }
    }
    Ok(comparison.finish(50_000)?)
}
