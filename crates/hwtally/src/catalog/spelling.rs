//! perf's spellings of a core event, put to the catalogue of any processor.
//!
//! When counting, sysfs says what terms and names mean. Here the processor may be another
//! machine's, so its catalogue does.

use hwtally_pmu::{Cpu, ErrorKind, Event, Family, Rule};

use crate::Scope;
use crate::event::parse::{Term, modifier};
use crate::event::parse_number;
use crate::event::terms::raw_code;

type Answer<T> = Result<T, hwtally_pmu::Error>;

/// The terms that set Intel's extra register.
const EXTRA: [&str; 5] = ["config1", "offcore_rsp", "snoop_rsp", "ldlat", "frontend"];
/// The terms that give the whole of `config` or a part of it, with their lowest bits.
const RAW: [(&str, u32); 4] = [("config", 0), ("cccr", 0), ("escr", 32), ("ht", 63)];
/// The terms that make up Arm's threshold control, likewise.
const THRESHOLD_CONTROL: [(&str, u32); 2] = [("threshold_count", 0), ("threshold_compare", 1)];

/// The answers of all the processors that have one, or else the most telling refusal.
pub(super) fn on_each(cpus: &[Cpu], ask: impl Fn(Cpu) -> Answer<Vec<Event>>) -> Answer<Vec<Event>> {
    let answers: Vec<_> = cpus.iter().map(|&cpu| ask(cpu)).collect();
    if answers.iter().any(Result::is_ok) {
        return Ok(answers.into_iter().flatten().flatten().collect());
    }
    let refusals = answers.into_iter().filter_map(Result::err);
    Err(refusals.min_by_key(|why| why.kind() == ErrorKind::UnknownEvent).expect("one was asked"))
}

/// The core types among `cpus` that Linux calls `pmu`. `None` if that is no name of a core's PMU.
pub(super) fn core_types(pmu: &str, cpus: &[Cpu]) -> Option<Vec<Cpu>> {
    let mut cores: Vec<_> = cpus.iter().flat_map(|model| model.core_types()).collect();
    if pmu.starts_with("cpu_") {
        cores.retain(|core| core.core_type() == Some(pmu));
    } else if pmu.starts_with("armv") {
        // `armv8_cortex_a55` picks a model, and `armv8_pmuv3_0` may be any.
        let is_named =
            |core: &Cpu| core.name().split('-').any(|part| pmu.ends_with(&format!("_{part}")));
        let picks = cores.iter().any(is_named);
        cores.retain(|core| core.family() == Family::Arm && (!picks || is_named(core)));
    } else if pmu != "cpu" {
        return None;
    }
    Some(cores)
}

/// The events of a name in the catalogue or in sysfs. `scope` holds unless `text` has its own.
pub(super) fn named(text: &str, scope: Option<Scope>, model: Cpu) -> Answer<Vec<Event>> {
    let in_sysfs = model.core_types().filter_map(|core| Some((core, in_sysfs(text, core)?)));
    let mut events = in_sysfs.map(|(core, text)| core.encode(&text)).collect::<Answer<Vec<_>>>()?;
    if events.is_empty() {
        events = model.encode_all(text)?;
    }
    events.into_iter().map(|event| narrowed(event, scope)).collect()
}

/// The catalogue's spelling of a name in sysfs.
pub(super) fn in_sysfs(name: &str, core: Cpu) -> Option<String> {
    let is_generic = crate::event::names::find(name).is_some();
    Rule::of_linux(name, core).filter(|_| !is_generic).map(|rule| rule.formula.into())
}

fn narrowed(event: Event, scope: Option<Scope>) -> Answer<Event> {
    let has_own = event.perf().is_some_and(|perf| perf.exclude_user || perf.exclude_kernel);
    if has_own || scope.is_none() {
        return Ok(event);
    }
    event.cpu().encode(&[event.text(), modifier(scope)].concat())
}

/// The event of `pmu/NAME,TERM=VALUE/`, where the catalogue has the name and the terms are modifiers.
pub(super) fn modified(
    name: &str,
    terms: &[&Term],
    scope: Option<Scope>,
    core: Cpu,
) -> Answer<Event> {
    let word = |term: &&Term| term.value.map_or(term.key.into(), |to| format!("{}={to}", term.key));
    let words: Vec<_> = [name.to_owned()].into_iter().chain(terms.iter().map(word)).collect();
    narrowed(core.encode(&words.join(":"))?, scope)
}

/// The same where, as in perf, a term replaces the name's unit mask or extra register.
pub(super) fn overridden(
    name: &str,
    terms: &[&Term],
    scope: Option<Scope>,
    core: Cpu,
) -> Option<Event> {
    terms.iter().find(|term| ["umask", "offcore_rsp"].contains(&term.key))?;
    let mut config = core.encode(name).ok()?.perf()?.config;
    let (masks, others): (Vec<&Term>, _) = terms.iter().partition(|term| term.key == "umask");
    for mask in masks {
        config = config & !0xff00 | parse_number(mask.value?).filter(|&mask| mask < 0x100)? << 8;
    }
    of_fields(Some(&format!("r{config:x}")), &others, scope, core).ok()
}

/// The event of `pmu/TERM=VALUE,.../`, where each term sets a field, perhaps of a `base` event.
pub(super) fn of_fields(
    base: Option<&str>,
    terms: &[&Term],
    scope: Option<Scope>,
    core: Cpu,
) -> Answer<Event> {
    let value = |key: &str| Some(terms.iter().rfind(|term| term.key == key)?.value.unwrap_or("1"));
    let number = |key: &str| parse_number(value(key)?);
    let join = |parts: &[(&str, u32)]| {
        parts.iter().filter_map(|&(key, low)| Some(number(key)? << low)).reduce(|a, b| a | b)
    };
    let raw = join(&RAW).or_else(|| terms.iter().find_map(|term| raw_code(term.key)));
    let extra = EXTRA.into_iter().filter(|_| core.family() == Family::Intel).find_map(number);

    let mut text = match (base, raw) {
        (Some(base), _) => base.to_owned(),
        (None, Some(raw)) => format!("r{raw:x}"),
        (None, None) => value("event").unwrap_or("0").to_owned(),
    };
    for &&Term { key, value } in terms {
        let is_number = number(key).is_some();
        let is_taken = match key {
            "event" => base.is_none() && raw.is_none(),
            // Arm's flags for a wide counter and for reading it directly select nothing.
            "long" | "rdpmc" => core.family() == Family::Arm,
            _ if THRESHOLD_CONTROL.iter().any(|part| part.0 == key) => is_number,
            "config1" | "config2" | "config3" | "config4" if number(key) == Some(0) => true,
            _ if EXTRA.contains(&key) => is_number && extra.is_some(),
            _ => raw_code(key).is_some() || is_number && RAW.iter().any(|raw| raw.0 == key),
        };
        if !is_taken {
            text += &format!(":{key}={}", value.unwrap_or("1"));
        }
    }
    if let Some(control) = join(&THRESHOLD_CONTROL) {
        text += &format!(":tc={control}");
    }
    let event = core.encode(&text)?;
    let Some(perf) = event.perf() else { return narrowed(event, scope) };
    // Under its name the event may take a fixed counter too, as it does in Linux.
    let event = match extra.unwrap_or(perf.config1) {
        _ if core.family() != Family::Intel => event,
        0 => core
            .decode(&[perf.config])?
            .into_iter()
            .find(|own| own.perf() == Some(perf))
            .unwrap_or(event),
        extra => core.decode(&[perf.config, extra])?.swap_remove(0),
    };
    narrowed(event, scope)
}
