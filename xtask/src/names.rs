//! Writes `crates/pmu/data/libpfm4`: what libpfm4 knows beyond the vendors' lists.

use crate::answers::{self, Answer};
use crate::import::write;
use crate::libpfm4::{self, Library};
use crate::papi;
use crate::task::{Result, pmu_crate};
use hwtally_pmu::{Cpu, Event, Family};
use std::collections::{BTreeMap, BTreeSet};
use std::{fs, path::Path};

/// For the processors that come from Linux: libpfm4's names and events, and which masks combine.
/// The copy of libpfm4 in a checkout of PAPI answers for the cores that the installed one lacks.
pub fn import(checkout: &Path) -> Result {
    let (installed, newest) = (Library::start(libpfm4::INSTALLED)?, papi::library(checkout)?);
    let answers_of = |library: &Library, known: &[(String, _)]| {
        let is_new = |name: &String| known.iter().all(|(known, _)| known != name);
        let pmus = library.pmus().filter(|pmu| Cpu::named(&pmu.name).is_ok() && is_new(&pmu.name));
        pmus.map(|pmu| (pmu.name.clone(), library.answers(&pmu, &[]))).collect::<Vec<_>>()
    };
    let mut pmus = answers_of(&installed, &[]);
    let newer = answers_of(&newest, &pmus);
    pmus.extend(answers::recorded(&pmu_crate()).into_iter().chain(newer));
    papi::record(checkout, &newest)?;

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

/// The value of each event and of each single mask, and the names on which versions of libpfm4 disagree.
fn singles(answers: &[&Answer]) -> (BTreeMap<String, Config>, BTreeSet<String>) {
    let (mut singles, mut disputed) = (BTreeMap::new(), BTreeSet::new());
    for answer in answers.iter().filter(|answer| answer.text.matches(':').count() < 2) {
        let Some(config) = answer.config().filter(|_| !answer.has_modifiers()) else { continue };
        let name = answer.text.replace(':', ".");
        if *singles.entry(name.clone()).or_insert(config) != config {
            disputed.insert(name);
        }
    }
    (singles, disputed)
}

/// The masks that go with others, each with the attribute that says how.
fn combining(answers: &[&Answer], singles: &BTreeMap<String, Config>) -> BTreeMap<String, String> {
    const COMBINES: &str = "combines";
    let (mut combining, mut clashes) = (BTreeSet::new(), BTreeSet::new());
    for answer in answers.iter().filter(|answer| !answer.has_modifiers()) {
        let [event, first, second] = answer.text.split(':').collect::<Vec<_>>()[..] else {
            continue;
        };
        let masks = [first, second].map(|mask| format!("{event}.{mask}"));
        let [Some(a), Some(b)] = masks.each_ref().map(|mask| singles.get(mask)) else { continue };
        // Thresholds and extra registers do not add up as unit masks do.
        if a == b || (a.0 | b.0) & 0xffff_0000 != 0 {
            continue;
        }
        if answer.config() == Some((a.0 | b.0, 0)) {
            combining.extend(masks);
        } else {
            clashes.insert(masks);
        }
    }
    clashes.retain(|masks| masks.iter().all(|mask| combining.contains(mask)));

    // Where a unit mask has two fields, a value of one goes with the other's, but not with its own.
    let mut attributes = BTreeMap::new();
    for mask in &combining {
        let rivals = clashes.iter().filter(|masks| masks.contains(mask)).flatten();
        let attribute = match rivals.fold(0, |field, rival| field | singles[rival].0 >> 8 & 0xff) {
            0 | 0xff => COMBINES.into(),
            field => format!("field={field:#04x}"),
        };
        attributes.insert(mask.clone(), attribute);
    }
    // Of the rest, those with the most clashes must stand alone.
    loop {
        let combines = |mask: &String| attributes.get(mask).is_some_and(|own| own == COMBINES);
        clashes.retain(|masks| masks.iter().all(combines));
        let count = |mask: &&String| clashes.iter().filter(|masks| masks.contains(mask)).count();
        let Some(worst) = clashes.iter().flatten().max_by_key(count) else { return attributes };
        attributes.remove(worst);
    }
}

fn additions(cpu: Cpu, events: &[Event], answers: &[&Answer]) -> String {
    let config_of = |event: &Event| event.perf().map(|perf| (perf.config, perf.config1));
    let (singles, disputed) = singles(answers);
    let combining = combining(answers, &singles);

    let architectural = |code| {
        Cpu::named("arm-architectural").ok()?.events().find(|entry| {
            entry.cpu().encode(entry.name()).is_ok_and(|event| u64::from(event.code()) == code)
        })
    };
    let (mut added, mut amended, mut aliases) = (BTreeSet::new(), BTreeSet::new(), String::new());
    for (name, &config) in &singles {
        let combines = combining.get(name).map_or("", String::as_str);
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
                    amended.insert(format!("{}\t+\t{combines}\n", target.text()));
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
            _ if config.1 != 0 => {
                let is_kin = |event: &&Event| {
                    config_of(event).is_some_and(|own| own.0 == config.0)
                        && event.registers().len() > 1
                };
                // libpfm4 leaves to a modifier the threshold that Linux spells out in several names.
                let is_threshold =
                    ["LATENCY", "THRESHOLD", "_BUBBLES"].iter().any(|end| name.ends_with(end));
                let target = events.iter().rev().filter(is_kin).max_by_key(likeness);
                if let Some(target) = target.filter(|_| is_threshold || !disputed.contains(name)) {
                    let note = if is_threshold { "" } else { " note=libpfm4-only" };
                    let (target, value) = (target.text(), config.1);
                    aliases += &format!("{name}\t=\t{target}\tvalue={value:#x} own-name{note}\n");
                }
            }
            _ if disputed.contains(name) => {}
            _ => {
                if let Some(columns) = own_event(cpu, events, config.0) {
                    aliases += &format!("{}\n", format!("{name}\t{columns} {combines}").trim_end());
                }
            }
        }
    }
    added.into_iter().chain(amended).chain([aliases]).collect()
}

/// The columns after the name for an event that the vendor's list lacks, if it needs only a select register.
fn own_event(cpu: Cpu, events: &[Event], config: u64) -> Option<String> {
    let code = config & 0xff | config >> 24 & 0xf00;
    let (code, umask) =
        if cpu.family() == Family::Arm { (config, 0) } else { (code, config >> 8 & 0xff) };
    let flags = [(18, "edge"), (21, "any"), (23, "inv")];
    let flags = flags.into_iter().filter(|(bit, _)| config >> bit & 1 != 0);
    let mut words: Vec<_> = flags.map(|(_, word)| word.to_owned()).collect();
    let cmask = config >> 24 & 0xff;
    words.extend((cmask != 0).then(|| format!("cmask={cmask}")));

    // Code 0 is a pseudo-code, which libpfm4 gives to some events in error.
    let plain = cpu.encode(&format!("{code}:umask={umask}")).ok().filter(|_| code != 0)?;
    if plain.registers().len() > 1 || config >> 36 != 0 {
        return None;
    }
    let errata = plain.warning().and_then(|warning| warning.split_once("errat")?.1.split_once(' '));
    words.extend(errata.map(|(_, ids)| format!("errata={}", ids.replace(' ', ""))));
    // The vendor vouches for a sum of its own events.
    let parts = events.iter().filter(|event| event.code() == plain.code()).map(Event::umask);
    if parts.filter(|part| part & !plain.umask() == 0).reduce(|a, b| a | b) != Some(plain.umask()) {
        words.push("note=libpfm4-only".into());
    }
    words.push("unlisted".into());
    let counters = plain.counters().to_string().replace(' ', "");
    Some(format!("{code:#04x}\t{umask:#04x}\t{counters}\t{}", words.join(" ")))
}
