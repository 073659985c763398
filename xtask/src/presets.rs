//! The table of presets by processor, and of how they differ from PAPI's.

mod papi;

use std::fmt::Write;
use std::fs;

use hwtally_pmu::Cpu;
use hwtally_pmu::internal::{Platform, Preset};

use crate::{Result, pmu_crate};

const PAPI_TABLE: &str = "/usr/share/papi/7.0/papi_events.csv";

/// The most columns that a table has room for.
const COLUMNS: usize = 12;

const INTRODUCTION: &str = "\
# Presets by processor

`cargo xtask presets` writes this page. [Presets](presets.md) explains it, and
`hwtally list --cpu NAME --kind preset` gives the definitions.

● it is defined; ≈ it is defined, and marked `approximate`. Processors with the same presets share a
column.
";

/// Rewrites the page or, if `check`, fails unless it is up to date.
pub fn page(check: bool) -> Result {
    let (path, text) = (pmu_crate().join("../../docs/presets-by-cpu.md"), text()?);
    match check {
        true if fs::read_to_string(&path)? != text => Err("run `cargo xtask presets`".into()),
        true => Ok(()),
        false => Ok(fs::write(path, text)?),
    }
}

fn text() -> Result<String> {
    let mut text = String::from(INTRODUCTION);
    let mut columns: Vec<(Vec<&str>, Vec<&str>)> = Vec::new();
    let cores = Cpu::all().flat_map(Cpu::core_types).map(|cpu| (cpu.name(), Platform::Cpu(cpu)));
    for (name, platform) in [("engine", Platform::Engine)].into_iter().chain(cores) {
        let mark = |preset: Preset| match preset.on(platform) {
            Some(mapping) if mapping.is_approximate => "≈",
            Some(_) => "●",
            None => "",
        };
        let marks: Vec<_> = Preset::all().map(mark).collect();
        match columns.iter_mut().find(|column| column.1 == marks) {
            Some((names, _)) => names.push(name),
            None => columns.push((vec![name], marks)),
        }
    }
    for part in columns.chunks(COLUMNS) {
        writeln!(text, "\n## {} to {}\n", part[0].0[0], part[part.len() - 1].0[0])?;
        let heads: Vec<_> = part.iter().map(|(names, _)| names.join(", ")).collect();
        writeln!(text, "| Preset | {} |\n|---|{}", heads.join(" | "), ":-:|".repeat(part.len()))?;
        for (row, preset) in Preset::all().enumerate() {
            let cells: Vec<_> = part.iter().map(|(_, marks)| marks[row]).collect();
            if cells.iter().any(|cell| !cell.is_empty()) {
                writeln!(text, "| `{}` |{}|", preset.name, cells.join("|"))?;
            }
        }
    }

    let comparison = papi::compare(PAPI_TABLE)?;
    let sections = [
        (
            "Left out on purpose",
            "PAPI 7.0 defines these, and hwtally does not.",
            comparison.left_out,
        ),
        (
            "Defined otherwise",
            "Every other preset of PAPI 7.0 has the same events and weights here.",
            comparison.unlike,
        ),
    ];
    for (title, sentence, reasons) in sections {
        writeln!(
            text,
            "\n## {title}\n\n{sentence}\n\n| Processors | Presets | Why |\n|---|---|---|"
        )?;
        for (why, [cpus, presets]) in reasons {
            let [cpus, presets] = [cpus, presets].map(|names| Vec::from_iter(names).join(", "));
            writeln!(text, "| {cpus} | {presets} | {why} |")?;
        }
    }
    Ok(text)
}

/// Compares the presets with another version's `papi_events.csv`.
pub fn compare(table: &str) -> Result {
    papi::compare(table).map(drop)
}
