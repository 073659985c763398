//! Records what libpfm4 makes of the native events in PAPI's table of presets.

use crate::libpfm4::Library;
use crate::task::{Result, pmu_crate};
use hwtally_pmu::Cpu;
use std::collections::BTreeSet;
use std::{fs, path::Path};

/// The copy of libpfm4 in a checkout of PAPI, built as `crates/pmu/data/README.md` says.
pub fn library(checkout: &Path) -> Result<Library> {
    Library::start(checkout.join("src/libpfm4/lib/libpfm.so"))
}

pub fn record(checkout: &Path, library: &Library) -> Result {
    let path = checkout.join("src/papi_events.csv");
    let table = fs::read_to_string(&path).map_err(|why| format!("{}: {why}", path.display()))?;
    let mut text = String::from(
        "# The events in PAPI's presets, with the registers that its libpfm4 gives them. Written by\n\
         # `cargo xtask import-libpfm4`. A dash marks those that libpfm4 encodes only on their own processor.\n",
    );
    for (pmu, event) in events(&table) {
        let registers = match library.answer(pmu, event.into()).outcome {
            Ok(encoding) => {
                Vec::from_iter(encoding.registers.iter().map(|value| format!("{value:x}")))
                    .join(",")
            }
            Err(_) if pmu == "itanium2" || event.starts_with("ix86arch::") => "-".into(),
            // PAPI passes over such a preset, or counts it without this PMU.
            Err(_) => continue,
        };
        text += &format!("{pmu}\t{event}\t{registers}\n");
    }
    Ok(fs::write(pmu_crate().join("tests/data/papi-events.tsv"), text)?)
}

/// The events that the table names for each processor that we know, by libpfm4's name for it.
fn events(table: &str) -> BTreeSet<(&str, &str)> {
    let (mut events, mut pmus, mut in_heading) = (BTreeSet::new(), Vec::new(), false);
    for line in table.lines() {
        match line.split(',').map(str::trim).collect::<Vec<_>>()[..] {
            ["CPU", name, ..] => {
                if !std::mem::replace(&mut in_heading, true) {
                    pmus.clear();
                }
                // The Pentium 4 has a section for each way to count floating-point operations.
                let name = if name.starts_with("Intel Pentium4 ") { "netburst_p" } else { name };
                pmus.extend(Cpu::named(name).is_ok().then_some(name));
            }
            ["PRESET" | "EVENT", _, kind, ref rest @ ..] => {
                in_heading = false;
                let has_formula = matches!(kind, "DERIVED_POSTFIX" | "DERIVED_INFIX");
                let names = rest.iter().skip(has_formula.into());
                for name in names.take_while(|name| !["NOTE", "LDESC", "SDESC"].contains(name)) {
                    let is_native = !name.is_empty() && !name.starts_with("PAPI_");
                    events.extend(pmus.iter().filter(|_| is_native).map(|&pmu| (pmu, *name)));
                }
            }
            _ => {}
        }
    }
    events
}
