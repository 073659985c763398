//! Compares each preset with PAPI's definition, by the codes of its events and their weights.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};

use hwtally_pmu::Cpu;
use hwtally_pmu::formula::Formula;
use hwtally_pmu::{Platform, Preset};

use crate::task::Result;

/// Lines of processors, presets and the reason why those differ from PAPI's.
const DIFFERENCES: &str = include_str!("presets/differences.tsv");

/// The table of Debian's PAPI.
pub const INSTALLED: &str = "/usr/share/papi/7.0/papi_events.csv";

/// By reason, the processors and the presets that it holds for.
type Reasons = BTreeMap<&'static str, [BTreeSet<&'static str>; 2]>;

/// Prints the differences from the table at `path`, and fails if one has no reason.
pub fn compare(path: &str) -> Result {
    let table = fs::read_to_string(path)
        .map_err(|why| format!("{path}: {why}; Debian's libpapi7.0 has PAPI's table"))?;
    let (mut left_out, mut unlike) = (Reasons::new(), Reasons::new());
    let (mut faults, mut same) = (Vec::new(), 0);
    // For each listed difference that the table speaks of, whether it is one.
    let mut listed = BTreeMap::<_, bool>::new();
    let definitions = definitions(&table);
    for (&(cpu, name), theirs) in &definitions {
        let cpu = Cpu::named(cpu)?;
        let preset = Preset::find(name).ok_or(format!("PAPI's {name} is unknown"))?;
        let note = |reasons: &mut Reasons, why| {
            let [cpus, presets] = reasons.entry(why).or_default();
            cpus.insert(cpu.name());
            presets.insert(preset.name);
        };
        let Some(ours) = preset.on(Platform::Cpu(cpu)) else {
            match preset.rule(Platform::Cpu(cpu)) {
                Some(rule) => note(&mut left_out, rule.note),
                None => faults.push(format!("{cpu} {name} is missing; PAPI has {theirs:?}")),
            }
            continue;
        };
        let ours = ours.formula.uncounted();
        let is_same = value(cpu, &ours).is_some_and(|ours| Some(ours) == their_value(cpu, theirs));
        let why = difference(cpu, preset);
        if let Some(why) = why {
            *listed.entry((why, preset.name)).or_default() |= !is_same;
        }
        match why {
            _ if is_same => same += 1,
            Some(why) => note(&mut unlike, why),
            None => faults.push(format!("{cpu} {name} is {ours}; PAPI has {theirs:?}")),
        }
    }
    let stale = listed.into_iter().filter(|(_, differs)| !differs);
    faults.extend(stale.map(|((why, name), _)| format!("{name} is PAPI's, though listed: {why}")));
    for (kind, reasons) in [("left out", left_out), ("defined otherwise", unlike)] {
        for (why, names) in reasons {
            let [cpus, presets] = names.map(|names| Vec::from_iter(names).join(", "));
            println!("{presets} on {cpus}\n  {kind}: {why}");
        }
    }
    println!("{same} of {} presets in {path} are the same here", definitions.len());
    if !faults.is_empty() || definitions.len() < 1000 {
        let help = "mend each, or give its reason in xtask/src/presets/differences.tsv";
        faults.iter().for_each(|fault| eprintln!("{fault}"));
        return Err(format!("{} presets differ from PAPI's: {help}", faults.len()).into());
    }
    Ok(())
}

/// By processor and preset, the rest of the line that PAPI reads last.
fn definitions(table: &str) -> BTreeMap<(&'static str, &str), Vec<&str>> {
    let (mut definitions, mut cpus, mut in_heading) = (BTreeMap::new(), Vec::new(), false);
    for line in table.lines() {
        match line.split(',').map(str::trim).collect::<Vec<_>>()[..] {
            ["CPU", name, ..] => {
                if !std::mem::replace(&mut in_heading, true) {
                    cpus.clear();
                }
                // PAPI goes by libpfm4's names, of which one may cover several of our models.
                let is_meant = |cpu: &Cpu| {
                    Cpu::named(name) == Ok(*cpu)
                        || name != "ix86arch" && cpu.encode(&format!("{name}::0x3c")).is_ok()
                };
                cpus.extend(Cpu::all().flat_map(Cpu::core_types).filter(is_meant));
            }
            // The presets of a graphics card follow its own heading.
            ["cuda", ..] => cpus.clear(),
            ["PRESET", name, ref rest @ ..] => {
                in_heading = false;
                let is_formula = |word: &&&str| !["NOTE", "LDESC", "SDESC", ""].contains(word);
                let formula: Vec<_> = rest.iter().take_while(is_formula).copied().collect();
                definitions.extend(cpus.iter().map(|cpu| ((cpu.name(), name), formula.clone())));
            }
            _ => {}
        }
    }
    definitions
}

/// The listed reason for which `preset` is not PAPI's on `cpu`. A `*` ends the start of a name.
fn difference(cpu: Cpu, preset: Preset) -> Option<&'static str> {
    let is_cpu = |pattern: &str| match pattern.strip_suffix('*') {
        Some(start) => cpu.name().starts_with(start),
        None => cpu.name() == pattern,
    };
    DIFFERENCES.lines().find_map(|line| {
        let [cpus, presets, why] = line.split('\t').collect::<Vec<_>>()[..] else { return None };
        let is_preset = |name| Preset::find(name) == Some(preset);
        (cpus.split(' ').any(is_cpu) && presets.split(' ').any(is_preset)).then_some(why)
    })
}

/// A count that stands for the event, and is the same under any of its names.
fn count(cpu: Cpu, event: &str) -> Option<f64> {
    let event = cpu.encode(event).ok()?;
    let mut hasher = DefaultHasher::new();
    match event.perf() {
        Some(perf) => perf.hash(&mut hasher),
        None => event.registers().hash(&mut hasher),
    }
    Some(f64::from(hasher.finish() as u32))
}

fn value(cpu: Cpu, formula: &Formula) -> Option<f64> {
    let counts = formula.inputs().iter().map(|input| count(cpu, &input.name));
    let counts: Vec<_> = counts.collect::<Option<_>>()?;
    formula.evaluate(|index| counts[index])
}

/// `None` if an event is not in our catalogue, or the formula is of no kind known here.
fn their_value(cpu: Cpu, definition: &[&str]) -> Option<f64> {
    let counts = |events: &[&str]| -> Option<Vec<_>> {
        events.iter().map(|event| count(cpu, event)).collect()
    };
    match definition {
        ["NOT_DERIVED", event, ..] => count(cpu, event),
        ["DERIVED_ADD", events @ ..] => Some(counts(events)?.iter().sum()),
        ["DERIVED_SUB", events @ ..] => {
            counts(events)?.into_iter().reduce(|rest, next| rest - next)
        }
        ["DERIVED_POSTFIX", postfix, events @ ..] => {
            let (counts, mut stack) = (counts(events)?, Vec::<f64>::new());
            for word in postfix.split('|').filter(|word| !word.is_empty()) {
                let value = match (word, word.strip_prefix('N')) {
                    (_, Some(index)) => *counts.get(index.parse::<usize>().ok()?)?,
                    ("+", _) => stack.pop()? + stack.pop()?,
                    ("-", _) => -stack.pop()? + stack.pop()?,
                    ("*", _) => stack.pop()? * stack.pop()?,
                    ("/", _) => stack.pop()?.recip() * stack.pop()?,
                    _ => word.parse().ok()?,
                };
                stack.push(value);
            }
            stack.pop()
        }
        _ => None,
    }
}
