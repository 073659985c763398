//! LIKWID's performance groups, as definitions.
//!
//! Under `EVENTSET`, each line gives a counter its event. Under `METRICS`, each is a title, perhaps
//! a `[unit]`, and a formula over the counters. `SHORT` and `LONG` describe the group.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Definition, Origin};
use crate::error::{Error, ErrorKind, error};
use crate::event::likwid::UnitEvent;

/// What every processor has, and the engine too, under names of LIKWID's for one maker.
const PORTABLE: [(&str, &str); 5] = [
    ("INSTR_RETIRED_ANY", "instructions"),
    ("RETIRED_INSTRUCTIONS", "instructions"),
    ("CPU_CLK_UNHALTED_CORE", "cycles"),
    ("CPU_CLOCKS_UNHALTED", "cycles"),
    ("CPU_CLK_UNHALTED_REF", "ref-cycles"),
];

/// The clock registers that LIKWID reads itself, which count in every mode.
const REGISTERS: [(&str, &str); 4] = [
    ("ACTUAL_CPU_CLOCK", "cycles"),
    ("APERF", "cycles"),
    ("MAX_CPU_CLOCK", "ref-cycles"),
    ("MPERF", "ref-cycles"),
];

/// The shares of the slots that the counters `TMA0` and on give, and Linux's names for them.
const TOP_DOWN: [(&str, &str); 8] = [
    ("RETIRING", "retiring"),
    ("BAD_SPECULATION", "bad-spec"),
    ("FRONTEND_BOUND", "fe-bound"),
    ("BACKEND_BOUND", "be-bound"),
    ("HEAVY_OPS", "heavy-ops"),
    ("BR_MISPREDICT", "br-mispredict"),
    ("FETCH_LATENCY", "fetch-lat"),
    ("MEM_BOUND", "mem-bound"),
];

/// The seconds of the run, those of one tick at the nominal clock rate, and the machine's parts. A
/// group may use the fixed counters without listing them.
const VARIABLES: [(&str, &str); 7] = [
    ("time", r#"("wall-time" / 1e9)"#),
    ("inverseClock", r#"("wall-time" / 1e9 / tsc)"#),
    ("num_sockets", "#num_packages"),
    ("num_numadomains", "#num_nodes"),
    ("FIXC0", r#""instructions:u""#),
    ("FIXC1", r#""cycles:u""#),
    ("FIXC2", r#""ref-cycles:u""#),
];

pub(super) fn is_group(text: &str) -> bool {
    text.lines().any(|line| line.trim() == "EVENTSET")
}

impl Origin {
    /// The metrics of the group, or its events if it has none.
    pub(super) fn likwid_group(self: Arc<Self>, group: &str) -> Result<Vec<Definition>, Error> {
        let start = |part: &str| part.as_ptr().addr() - self.text.as_ptr().addr();
        let fault = |line: &str, help: &str| {
            let fault =
                error(ErrorKind::InvalidDefinition, "this line has only one word").help(help);
            self.locate(fault, start(line)..start(line) + line.len())
        };
        let mut words = BTreeMap::from(VARIABLES.map(|(name, ours)| (name, ours.to_owned())));
        let (mut section, mut events, mut metrics) = ("", Vec::new(), Vec::new());
        for line in self.text.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
            match (line.split_whitespace().next(), section) {
                (None, _) => {}
                (Some("LONG"), _) => break,
                (Some(heading @ ("SHORT" | "EVENTSET" | "METRICS" | "REQUIRE_NOHT")), _) => {
                    section = heading
                }
                (_, "EVENTSET") => {
                    let halves = line.split_once(char::is_whitespace);
                    let (counter, event) =
                        halves.ok_or_else(|| fault(line, "write a counter, and then its event"))?;
                    let name = counter.split(':').next().unwrap_or(counter);
                    // A formula may name the counter with its options, or without.
                    words.extend([counter, name].map(|word| (word, input(counter, event.trim()))));
                    // Linux itself gives a wide event the counter beside its own.
                    events.extend((event.trim() != "MERGE").then_some((line, counter)));
                }
                (_, "METRICS") => {
                    let halves = line.rsplit_once(char::is_whitespace);
                    metrics.push(halves.ok_or_else(|| {
                        fault(line, "write a title, and then a formula without spaces")
                    })?);
                }
                _ => {}
            }
        }
        let are_events = metrics.is_empty();
        let mut taken = BTreeSet::new();
        let define = |(title, written): (&str, &str)| {
            let (label, unit) = title.split_once('[').unwrap_or((title, ""));
            let (unit, after) = unit.split_once(']').unwrap_or((unit, ""));
            let mut name = identifier(&format!("{label} {after}"));
            if !taken.insert(name.clone()) {
                name = format!("{name}_{}", taken.len() + 1);
                taken.insert(name.clone());
            }
            let formula = translate(written, &words);
            Definition {
                name,
                formula: if are_events { format!("count({formula})") } else { formula },
                unit: Some(unit.to_owned()).filter(|unit| !unit.is_empty()),
                description: Some(title.trim().into()),
                likwid_group: Some(group.into()),
                origin: Arc::clone(&self),
                start: start(written),
                is_escaped: false,
            }
        };
        Ok(if are_events { events } else { metrics }.into_iter().map(define).collect())
    }
}

/// An event as a formula's input. LIKWID counts user mode unless an option says otherwise.
fn input(counter: &str, event: &str) -> String {
    if let Some((_, register)) = REGISTERS.iter().find(|(theirs, _)| *theirs == event) {
        return format!("\"{register}\"");
    }
    if let Some((_, share)) =
        TOP_DOWN.iter().find(|row| row.0 == event && counter.starts_with("TMA"))
    {
        return format!(r#"("topdown-{share}:u" / "slots:u")"#);
    }
    let whole = format!("{event}:{counter}");
    match UnitEvent::parse(&whole) {
        // A group names as many like units as the largest model has.
        Some(own) if own.number > Some(0) => {
            let first = own.on_first_unit();
            return format!(r#"if(has_event("{first}") > has_event("{whole}"), 0, "{whole}")"#);
        }
        Some(_) => return format!("\"{whole}\""),
        None => {}
    }
    let is_of_a_core = counter.starts_with("PMC") || counter.starts_with("FIXC");
    let portable =
        PORTABLE.iter().find(|(theirs, _)| *theirs == event).map_or(event, |pair| pair.1);
    match counter.split_once(':') {
        Some((_, "KERNEL")) => format!("\"{portable}\""),
        Some(_) => format!("\"{whole}\""),
        None if is_of_a_core => format!("\"{portable}:u\""),
        None => format!("\"{event}\""),
    }
}

/// Puts its meaning in the place of each word that has one.
fn translate(formula: &str, words: &BTreeMap<&str, String>) -> String {
    let is_sign = |c| "+-*/(),".contains(c);
    let piece = |piece: &str| {
        let word = piece.trim_end_matches(is_sign);
        [words.get(word).map_or(word, String::as_str), &piece[word.len()..]].concat()
    };
    formula.split_inclusive(is_sign).map(piece).collect()
}

/// The words of a title, joined into a metric's name.
pub(super) fn identifier(title: &str) -> String {
    let words: Vec<_> =
        title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name = words.join("_");
    if name.starts_with(char::is_alphabetic) { name } else { format!("_{name}") }
}
