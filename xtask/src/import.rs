//! Writes the generated tables under `crates/pmu/data`. Only facts are taken, never a sentence.

use crate::answers::{self, Answer};
use crate::libpfm4::Library;
use crate::{Result, pmu_crate};
use hwtally_pmu::{Cpu, Event, Family};
use std::collections::{BTreeMap, BTreeSet};
use std::{fs, path::Path};

/// Replaces a folder of `data/` with these tables.
fn write(folder: &str, heading: &str, tables: Vec<(String, String)>) -> Result {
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

/// For the processors that come from Linux: libpfm4's names for their events, and which masks combine.
pub fn libpfm4() -> Result {
    let library = Library::start()?;
    let live = library
        .pmus()
        .filter(|pmu| Cpu::named(&pmu.name).is_ok())
        .map(|pmu| (pmu.name.clone(), library.answers(&pmu, &[])));
    let pmus: Vec<_> = live.chain(answers::recorded(&pmu_crate())).collect();

    let mut tables = Vec::new();
    for cpu in Cpu::all().flat_map(Cpu::core_types) {
        let table = cpu.name().replace('/', "-");
        let Ok(from_linux) =
            fs::read_to_string(pmu_crate().join(format!("data/linux/{table}.tsv")))
        else {
            continue;
        };
        let names = from_linux.lines().skip(1).filter_map(|line| line.split('\t').next());
        let events =
            names.map(|name| cpu.encode(name)).collect::<std::result::Result<Vec<_>, _>>()?;
        let is_its = |pmu: &str| pmu != "ix86arch" && cpu.encode(&format!("{pmu}::0")).is_ok();
        let answers: Vec<_> =
            pmus.iter().filter(|(pmu, _)| is_its(pmu)).flat_map(|(_, answers)| answers).collect();
        if !answers.is_empty() {
            tables.push((table, additions(cpu, &events, &answers)));
        }
    }
    write("libpfm4", "Facts from libpfm4, written by `cargo xtask import-libpfm4`.", tables)
}

/// `config` and `config1`.
type Config = (u64, u64);

fn additions(cpu: Cpu, events: &[Event], answers: &[&Answer]) -> String {
    let config_of = |event: &Event| event.perf().map(|perf| (perf.config, perf.config1));
    let (mut singles, mut combining) = (BTreeMap::<String, Config>::new(), BTreeSet::new());
    for answer in answers {
        let words: Vec<_> = answer.text.split(':').collect();
        // Before Ice Lake, libpfm4 builds offcore values from parts that mean little alone.
        let is_part = words[0].starts_with("OFFCORE_RESPONSE")
            && !events.iter().any(|event| event.text().starts_with("OCR."));
        let Some(config) = answer.config().filter(|_| !is_part && !answer.has_modifiers()) else {
            continue;
        };
        match words[..] {
            [event, first, second] => {
                let masks = [first, second].map(|mask| format!("{event}.{mask}"));
                let [Some(a), Some(b)] = masks.each_ref().map(|mask| singles.get(mask)) else {
                    continue;
                };
                // Thresholds and extra registers do not add up as unit masks do.
                if a != b && config == (a.0 | b.0, 0) && config.0 & 0xffff_0000 == 0 {
                    combining.extend(masks);
                }
            }
            _ => _ = singles.entry(words.join(".")).or_insert(config),
        }
    }

    let architectural = |code| {
        Cpu::named("arm-architectural").ok()?.events().find(|entry| {
            entry.cpu().encode(entry.name()).is_ok_and(|event| u64::from(event.code()) == code)
        })
    };
    let (mut added, mut amended, mut aliases) = (BTreeSet::new(), BTreeSet::new(), String::new());
    for (name, &config) in &singles {
        let combines = if combining.contains(name) { "combines" } else { "" };
        let namesake = events.iter().find(|event| event.text().eq_ignore_ascii_case(name));
        let equal = events.iter().filter(|event| config_of(event) == Some(config));
        let likeness = |event: &&Event| {
            let common = event
                .text()
                .bytes()
                .zip(name.bytes())
                .take_while(|(a, b)| a.eq_ignore_ascii_case(b))
                .count();
            (
                namesake.is_some_and(|namesake| namesake.text() == event.text()),
                common,
                event.counters().iter().count(),
            )
        };
        match (namesake, equal.rev().max_by_key(likeness)) {
            (Some(namesake), _) if config_of(namesake) != Some(config) => {}
            (_, Some(target)) => {
                if !combines.is_empty() && target.text().contains('.') {
                    amended.insert(format!("{}\t+\tcombines\n", target.text()));
                }
                if namesake.is_none() {
                    aliases += &format!(
                        "{}\n",
                        format!("{name}\t=\t{}\t{combines}", target.text()).trim_end()
                    );
                }
            }
            // Linux leaves an Arm core's common events to sysfs, where libpfm4 lists them.
            _ if cpu.family() == Family::Arm && config.0 < 0x40 => {
                let Some(standard) = architectural(config.0) else { continue };
                added.insert(format!("{}\t{:#04x}\t0\tany\n", standard.name(), config.0));
                if standard.name() != name {
                    aliases += &format!("{name}\t=\t{}\n", standard.name());
                }
            }
            // libpfm4 leaves to a modifier the threshold that Linux spells out in several names.
            _ if config.1 != 0
                && (name.ends_with("LATENCY")
                    || name.ends_with("THRESHOLD")
                    || name.ends_with("_BUBBLES")) =>
            {
                let is_kin = |event: &&Event| {
                    config_of(event).is_some_and(|own| own.0 == config.0 && own.1 != 0)
                };
                if let Some(target) = events.iter().rev().filter(is_kin).max_by_key(likeness) {
                    aliases +=
                        &format!("{name}\t=\t{}\tvalue={:#x} own-name\n", target.text(), config.1);
                }
            }
            _ => {}
        }
    }
    added.into_iter().chain(amended).chain([aliases]).collect()
}
