//! Compares the Intel catalogues with a checkout of intel/perfmon, field by field.
//!
//! It shares no code with the importer: it reads the JSON itself, and looks only at what an event
//! makes the planner write to the registers.

use crate::task::Result;
use hwtally_pmu::{Cpu, CpuId, Event, EventPath, Planner};
use serde_json::Value;
use std::collections::BTreeSet;
use std::{fs, path::Path};

/// The page that lists each deliberate difference with its reason. An unlisted one is a failure.
const DIFFERENCES: &str = include_str!("../../docs/reference/differences.md");

/// The fields of a select register, each with its lowest bit and its width.
const SELECT: [(&str, u32, u32); 8] = [
    ("EventCode", 0, 8),
    ("UMask", 8, 8),
    ("EdgeDetect", 18, 1),
    ("AnyThread", 21, 1),
    ("Invert", 23, 1),
    ("CounterMask", 24, 8),
    ("Equal", 36, 1),
    ("UMaskExt", 40, 8),
];

pub fn compare(checkout: &Path) -> Result {
    let map = checkout.join("mapfile.csv");
    let map = fs::read_to_string(&map).map_err(|why| format!("{}: {why}", map.display()))?;
    let (mut lists, mut events, mut listed) = (BTreeSet::new(), 0, 0);
    let mut faults = Vec::new();
    for line in map.lines() {
        let [id, _, file, "core" | "hybridcore", _, _, role] =
            line.split(',').collect::<Vec<_>>()[..]
        else {
            continue;
        };
        let id = cpu_id(id).ok_or(format!("cannot read the id in `{line}`"))?;
        let cpu = core_type(Cpu::identify(&id), role)
            .ok_or(format!("nothing is built in for `{line}`"))?;
        if !lists.insert((cpu.name(), file)) {
            continue;
        }
        let file = checkout.join(file.trim_start_matches('/'));
        let json: Value = serde_json::from_slice(&fs::read(&file)?)?;
        let list: Vec<_> = json["Events"].as_array().into_iter().flatten().map(Listed).collect();
        events += list.len();
        for theirs in &list {
            for (field, detail) in differences(cpu, theirs, &list) {
                match is_documented(cpu, theirs.name(), field) {
                    true => listed += 1,
                    false => faults.push(format!("{cpu} {} {field}: {detail}", theirs.name())),
                }
            }
        }
        // The file, its two folders and the checkout must each bring every event and its description.
        for path in file.ancestors().take(4) {
            let loaded = core_type(EventPath::new([path])?.identify(&id)?, role).unwrap_or(cpu);
            let is_loaded = |theirs: &&Listed| {
                let start = theirs.text("BriefDescription").split_whitespace().next().unwrap_or("");
                let event = loaded.encode(theirs.name());
                event.is_ok_and(|event| event.description().unwrap_or("").starts_with(start))
            };
            let lost = list.iter().find(|theirs| !is_loaded(theirs));
            faults.extend(
                lost.map(|lost| format!("{cpu} {}: not loaded from {path:?}", lost.name())),
            );
        }
    }
    println!("compared {events} events of {} lists; {listed} fields differ as listed", lists.len());
    match faults.len() {
        0 if events > 0 => Ok(()),
        0 => Err("the map lists no core events".into()),
        count => {
            let page = "docs/reference/differences.md";
            Err(format!("{}\n{count} differences are not in {page}", faults.join("\n")).into())
        }
    }
}

/// A processor that a pattern such as `GenuineIntel-6-55-[01234]` matches.
fn cpu_id(pattern: &str) -> Option<CpuId> {
    let mut parts = pattern.split('-');
    let (vendor, family) = (parts.next()?, parts.next()?.parse::<u32>().ok()?);
    let model = u32::from_str_radix(parts.next()?, 16).ok()?;
    let stepping = parts.next().and_then(|set| set.chars().find_map(|c| c.to_digit(16)));
    let family = family.saturating_sub(15) << 20 | family.min(15) << 8;
    Some(CpuId::x86(
        vendor,
        family | model >> 4 << 16 | (model & 15) << 4 | stepping.unwrap_or(0),
        0,
    ))
}

fn core_type(model: Option<Cpu>, role: &str) -> Option<Cpu> {
    let pmu = match role {
        "" => None,
        "Core" => Some("cpu_core"),
        "Atom" => Some("cpu_atom"),
        "LowPower_Atom" => Some("cpu_lowpower"),
        _ => return None,
    };
    model?.core_types().find(|cpu| cpu.core_type() == pmu)
}

/// An event as Intel lists it.
struct Listed<'a>(&'a Value);

impl Listed<'_> {
    fn text(&self, key: &str) -> &str {
        self.0[key].as_str().unwrap_or("0").trim()
    }

    fn name(&self) -> &str {
        self.text("EventName")
    }

    fn numbers(&self, key: &str) -> Vec<u64> {
        let key = if key == "UMaskExt" && self.0["UMask2"].is_string() { "UMask2" } else { key };
        let number = |text: &str| match text.trim().to_lowercase().strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => text.trim().parse(),
        };
        let fault = |why| panic!("{key} of {}: {why}", self.name());
        self.text(key).split(',').map(|text| number(text).unwrap_or_else(fault)).collect()
    }

    /// The fields of `select` that differ from those for the `nth` of its extra registers.
    fn select_differences(&self, select: u64, nth: usize) -> Vec<Difference> {
        let differs = |(key, shift, width): (&'static str, u32, u32)| {
            let (ours, all) = (select >> shift & ((1 << width) - 1), self.numbers(key));
            let theirs = *all.get(nth).unwrap_or(&all[0]);
            (ours != theirs).then(|| (key, format!("ours {ours:#x}, Intel's {theirs:#x}")))
        };
        SELECT.into_iter().filter_map(differs).collect()
    }
}

/// A field's name, and how it differs.
type Difference = (&'static str, String);

fn differences(cpu: Cpu, theirs: &Listed, list: &[Listed]) -> Vec<Difference> {
    let (mut found, name) = (Vec::new(), theirs.name());
    // Nehalem's offcore events are compared under Linux's names.
    let ours = match cpu.encode(&name.replace("OFFCORE_RESPONSE_0.", "OFFCORE_RESPONSE.")) {
        Ok(event) => event,
        Err(error) => return vec![("EventName", error.message().into())],
    };
    let counters: Vec<_> = ours.counters().iter().map(u64::from).collect();
    let wrong_counters =
        ("Counter", format!("ours {counters:?}, Intel's {}", theirs.text("Counter")));
    if let Some(fixed) = theirs.text("Counter").strip_prefix("Fixed counter ") {
        // The lists that have no fixed counter 0 count from 1.
        let from_zero = list.iter().any(|other| other.text("Counter") == "Fixed counter 0");
        let fixed = fixed.parse().unwrap_or(u64::MAX) - u64::from(!from_zero);
        found.extend((counters.last() != Some(&(32 + fixed))).then_some(wrong_counters));
        found.extend(fixed_differences(&ours, theirs, fixed, list));
    } else {
        found.extend((counters != theirs.numbers("Counter")).then_some(wrong_counters));
        found.extend(register_differences(&ours, theirs));
    }

    let warning = ours.warning();
    // An event that is never counted has a warning that says so.
    let errata = theirs.text("Errata").split(',').map(str::trim);
    for id in errata.filter(|id| !["0", "null"].contains(id) && ours.obstacle().is_none()) {
        if !warning.is_some_and(|warning| warning.contains(id)) {
            found.push(("Errata", format!("the warning lacks {id}")));
        }
    }
    // The planner keeps apart the events that need one of these registers.
    if theirs.text("TakenAlone") == "1"
        && !matches!(theirs.numbers("MSRIndex")[..], [0x3f6 | 0x3f7])
    {
        found.push(("TakenAlone", "it is planned like any other event".into()));
    }
    found
}

/// An event of a fixed counter has the code of its twin on the general counters, or else a pseudo-code.
fn fixed_differences(
    ours: &Event,
    theirs: &Listed,
    fixed: u64,
    list: &[Listed],
) -> Vec<Difference> {
    let config = ours.perf().map_or(0, |perf| perf.config);
    if ours.counters().general().iter().next().is_none() {
        let wrong = config != (fixed + 1) << 8;
        return Vec::from_iter(wrong.then(|| ("UMask", format!("ours is {config:#x}"))));
    }
    let twin = match theirs.name().strip_suffix("_ANY") {
        Some(name) => format!("{name}_P_ANY"),
        None => format!("{}_P", theirs.name()),
    };
    match list.iter().find(|other| other.name() == twin) {
        // The architectural code, which Linux puts on the fixed counter. Nehalem's twin has a unit mask.
        _ if fixed == 0 && config == 0xc0 => Vec::new(),
        Some(twin) => twin.select_differences(config, 0),
        None => vec![("Counter", format!("it has no twin {twin}"))],
    }
}

/// Plans the event beside rivals for its extra registers, so as to see it use each of them.
fn register_differences(ours: &Event, theirs: &Listed) -> Vec<Difference> {
    let perf = ours.perf().expect("Linux can be asked for every event of Intel's");
    let (registers, value) = (theirs.numbers("MSRIndex"), theirs.numbers("MSRValue")[0]);
    // An event that only the second offcore register can serve lists the unit masks of both.
    let first = usize::from(registers == [0x1a7]);
    let mut found = theirs.select_differences(perf.config, first);
    if perf.config1 != value {
        found.push(("MSRValue", format!("ours {:#x}, Intel's {value:#x}", perf.config1)));
    }
    if value == 0 {
        return found;
    }
    let (code, umask) = (ours.code(), ours.umask());
    let rival = |bits| ours.cpu().encode(&format!("{code}:umask={umask}:offcore_rsp={bits}"));
    let rivals = (1..=4).filter(|&bits| bits != value).take(registers.len() - 1);
    let rivals: Vec<_> = rivals.filter_map(|bits| rival(bits).ok()).collect();
    let mut used = BTreeSet::new();
    for position in 0..=rivals.len() {
        let mut events = rivals.clone();
        events.insert(position, ours.clone());
        let Ok(pass) = Planner::new(&events).single_pass() else { continue };
        let placed = pass.placements().iter().find(|placed| placed.event() == position);
        let counter = u32::from(placed.expect("a pass places every event").counter());
        let written = |address: u64| {
            let mut writes = pass.start_writes().iter().rev();
            writes.find(|write| u64::from(write.0.address()) == address).map(|write| write.1)
        };
        let select =
            written(if counter < 8 { 0x186 + counter } else { 0x1901 + 4 * counter }.into());
        if let Some(nth) = registers.iter().position(|&register| written(register) == Some(value)) {
            used.insert(nth);
            found.extend(theirs.select_differences(select.unwrap_or(0), first + nth));
        }
    }
    if used.len() != registers.len() {
        found.push(("MSRIndex", format!("it uses {} of {}", used.len(), theirs.text("MSRIndex"))));
    }
    found
}

/// Whether a row of the page's section on Intel has the processor, the event and the field.
fn is_documented(cpu: Cpu, event: &str, field: &str) -> bool {
    let sections = DIFFERENCES.split("\n## ").filter(|section| section.starts_with("Intel"));
    sections.flat_map(str::lines).any(|line| {
        let cells: Vec<_> = line.split('|').skip(1).collect();
        let has = |cell: usize, word: &str| {
            let words = cells.get(cell).unwrap_or(&"").split([' ', ',', '`']);
            words.into_iter().any(|own| own == word || own == "all")
        };
        has(0, cpu.name()) && has(1, event) && has(2, field)
    })
}
