//! The table of presets by processor, and the comparison with PAPI's.

use std::collections::{BTreeMap, BTreeSet};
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

    text += "\n## Left out on purpose\n\nPAPI 7.0 defines these, and hwtally does not.\n\n";
    text += "| Processors | Presets | Why |\n|---|---|---|\n";
    for (why, (cpus, presets)) in left_out()? {
        let join = |names: BTreeSet<&str>| Vec::from_iter(names).join(", ");
        writeln!(text, "| {} | {} | {why} |", join(cpus), join(presets))?;
    }
    Ok(text)
}

type Names = BTreeSet<&'static str>;

/// By reason, the processors and presets that PAPI has and we do not. Each must have a reason.
fn left_out() -> Result<BTreeMap<&'static str, (Names, Names)>> {
    let table = fs::read_to_string(PAPI_TABLE)
        .map_err(|why| format!("{PAPI_TABLE}: {why}; install Debian's libpapi7.0"))?;
    let (mut reasons, mut gaps) = (BTreeMap::<_, (Names, Names)>::new(), BTreeSet::new());
    let (mut cpus, mut in_heading, mut compared) = (Vec::new(), false, 0);
    for line in table.lines() {
        match line.split(',').map(str::trim).collect::<Vec<_>>()[..] {
            ["CPU", name, ..] => {
                if !std::mem::replace(&mut in_heading, true) {
                    cpus.clear();
                }
                // PAPI goes by libpfm4's names, of which one may cover several of our models.
                let is_meant = |cpu: &Cpu| {
                    Cpu::named(name) == Ok(*cpu) || cpu.encode(&format!("{name}::0x3c")).is_ok()
                };
                cpus.extend(Cpu::all().filter(|cpu| !cpu.is_hybrid()).filter(is_meant));
            }
            ["PRESET", name, ..] => {
                in_heading = false;
                let preset = Preset::find(name).ok_or(format!("PAPI's {name} is unknown"))?;
                for &cpu in &cpus {
                    compared += 1;
                    let platform = Platform::Cpu(cpu);
                    match preset.rule(platform) {
                        Some(rule) if rule.formula == "-" => {
                            let (cpus, presets) = reasons.entry(rule.note).or_default();
                            cpus.insert(cpu.name());
                            presets.insert(preset.name);
                        }
                        Some(_) => {}
                        None => _ = gaps.insert(format!("{cpu} {name}")),
                    }
                }
            }
            _ => {}
        }
    }
    if !gaps.is_empty() || compared < 1000 {
        return Err(format!("of {compared} presets of PAPI's, no rule decides {gaps:#?}").into());
    }
    println!("{compared} presets of PAPI's are defined, or left out with a reason");
    Ok(reasons)
}
