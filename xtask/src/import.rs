//! Writes `crates/pmu/data/linux`. Only facts are taken, never a sentence.

use crate::task::{Result, pmu_crate};
use std::collections::BTreeMap;
use std::{fs, path::Path};

/// Replaces a folder of `data/` with these tables.
pub fn write(folder: &str, heading: &str, tables: Vec<(String, String)>) -> Result {
    let folder = pmu_crate().join("data").join(folder);
    fs::remove_dir_all(&folder)?;
    fs::create_dir(&folder)?;
    for (name, rows) in &tables {
        fs::write(folder.join(format!("{name}.tsv")), format!("# {heading}\n{rows}"))?;
    }
    println!("wrote {} files", tables.len());
    Ok(())
}

pub fn linux(tree: &Path, perfmon: &Path) -> Result {
    let makefile = fs::read_to_string(tree.join("Makefile"))
        .map_err(|why| format!("{}/Makefile: {why}", tree.display()))?;
    let part = |key| {
        makefile
            .lines()
            .find_map(|line| line.strip_prefix(key))
            .ok_or("the Makefile gives no version")
    };
    let heading = format!(
        "Facts from Linux {}.{} and intel/perfmon, written by `cargo xtask import-linux`.",
        part("VERSION = ")?,
        part("PATCHLEVEL = ")?
    );

    let (mut cpus, mut tables) = (String::new(), Vec::new());
    // Bonnell's list has errors, so a corrected one is kept in data/events.
    for model in hwtally_pmu::internal::import(&tree.join("tools/perf/pmu-events"))? {
        if model.name != "bonnell" {
            cpus += &model.cpus;
            tables.extend(model.tables);
        }
    }
    let intel = hwtally_pmu::internal::import(perfmon)?.into_iter().flat_map(|model| model.tables);
    let intel: BTreeMap<_, _> = intel.collect();
    for (name, table) in &mut tables {
        if let Some(original) = intel.get(name) {
            *table = corrected(name, table, original);
        }
    }
    tables.push(("cpus".into(), cpus));
    write("linux", &heading, tables)
}

/// Linux's table with the lines of Intel's, from which it was made. That conversion has lost fields:
/// an event whose first unit mask is 0 comes out without its second.
fn corrected(name: &str, linux: &str, intel: &str) -> String {
    let event = |line: &str| line.split('\t').next().unwrap_or(line).to_ascii_uppercase();
    let mut lines: BTreeMap<_, _> = linux.lines().map(|line| (event(line), line)).collect();
    // Linux leaves out the `_0` of these names, which in libpfm4 have other values.
    for line in intel.lines().filter(|line| !line.starts_with("OFFCORE_RESPONSE_0.")) {
        if lines.insert(event(line), line) != Some(line) {
            println!("{name}: from Intel: {line}");
        }
    }
    lines.values().map(|line| format!("{line}\n")).collect()
}
