//! `hwtally list`: searches a processor's events.

use hwtally::Counter;
use hwtally_pmu::{Entry, Event};
use serde::Serialize;

use super::{Common, hex};
use crate::failure::{Failure, Outcome};
use crate::output::Format;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    /// Only the events that this counter can count: a number, fixedN or cycles
    #[arg(long, value_name = "N", value_parser = counter_number)]
    counter: Option<u8>,
    /// Only the events that can be counted on this machine
    #[arg(long, conflicts_with = "cpu")]
    available: bool,
    /// Add other libraries' names. A search looks among them anyway
    #[arg(long)]
    aliases: bool,
    /// Words that must all be in the name or the description
    words: Vec<String>,
}

pub fn counter_number(text: &str) -> Result<u8, &'static str> {
    let number = match text.strip_prefix("fixed") {
        Some(fixed) => fixed.trim().parse::<u8>().ok().and_then(|fixed| fixed.checked_add(32)),
        None if text == "cycles" => Some(31),
        None => text.parse().ok(),
    };
    number.ok_or("write a counter's number, fixedN or cycles")
}

#[derive(Serialize)]
struct Listed {
    name: &'static str,
    kind: &'static str,
    description: &'static str,
    cpu: &'static str,
    code: u32,
    umask: u32,
    counters: Vec<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    alias_of: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'static str>,
    /// Known only for this machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    available: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

pub fn run(args: &Args) -> Outcome {
    let models = args.common.models(&[])?;
    let cores: Vec<_> = models.iter().flat_map(|model| model.core_types()).collect();
    if let Some(counter) =
        args.counter.filter(|&counter| cores.iter().all(|core| !core.counters().contains(counter)))
    {
        let help = format!("its counters are {}", cores[0].counters());
        return Err(Failure::usage(format!("{} has no counter {counter}", models[0]), help));
    }
    let words: Vec<_> = args
        .words
        .iter()
        .flat_map(|words| words.split_whitespace())
        .map(str::to_lowercase)
        .collect();
    // An alias has its event's description, so only its name can make it worth a line.
    let is_sought =
        |alias: &Entry| words.iter().all(|word| alias.name().to_lowercase().contains(word));
    let aliases = models.iter().flat_map(|model| model.aliases());
    let aliases = aliases.filter(|alias| args.aliases || (!words.is_empty() && is_sought(alias)));
    let entries = models
        .iter()
        .flat_map(|model| model.events())
        .chain(aliases)
        .filter(|entry| entry.matches(&words));

    let (mut json, mut rows) = (Vec::new(), Vec::new());
    for entry in entries {
        let event = entry.cpu().encode(entry.name())?;
        if args.counter.is_some_and(|counter| !event.counters().contains(counter)) {
            continue;
        }
        let trial = args.common.cpu.is_none().then(|| try_out(&event));
        if args.available && !matches!(trial, Some(Ok(()))) {
            continue;
        }
        let listed = Listed {
            name: entry.name(),
            kind: "native",
            description: entry.description().unwrap_or_default(),
            cpu: entry.cpu().name(),
            code: event.code(),
            umask: event.umask(),
            counters: event.counters().iter().collect(),
            alias_of: entry.alias_of(),
            warning: event.warning(),
            available: trial.as_ref().map(Result::is_ok),
            reason: trial.and_then(Result::err),
        };
        let is_table = args.common.format == Format::Table;
        rows.push([
            listed.name.into(),
            if is_table && cores.len() == 1 { "" } else { listed.cpu }.into(),
            hex(listed.code),
            hex(listed.umask),
            event.counters().to_string(),
            listed.available.map_or("", |available| if available { "yes" } else { "no" }).into(),
            listed.alias_of.unwrap_or_default().into(),
            listed.description.into(),
            listed.warning.unwrap_or_default().into(),
        ]);
        json.push(listed);
    }
    let header = [
        "name",
        "cpu",
        "code",
        "umask",
        "counters",
        "available",
        "alias of",
        "description",
        "warning",
    ];
    super::print(args.common.format, &json, header, rows)?;
    if args.common.format == Format::Table {
        match json.first() {
            None => eprintln!("no event of {} matches", models[0]),
            Some(Listed { reason: Some(reason), .. })
                if json.iter().all(|listed| listed.reason.as_ref() == Some(reason)) =>
            {
                eprintln!("not available: {reason}");
            }
            Some(_) => {}
        }
    }
    Ok(0)
}

/// Opens the event on this machine. An error is the reason why it cannot be counted.
fn try_out(event: &Event) -> Result<(), String> {
    // Some aliases have commas or slashes, which a list of events cannot hold.
    let is_plain = !event.text().contains([',', '/']);
    let name = if is_plain { event.text() } else { event.name().unwrap_or_default() };
    let text = format!("{}::{name}", event.cpu().core_type().unwrap_or(event.cpu().name()));
    let (_, tally) = Counter::new([text])
        .and_then(|mut counter| counter.measure(|| ()))
        .map_err(|error| error.to_string())?;
    // An event of another core type opens, but does not run while we are on this one.
    let reason = tally
        .iter()
        .find_map(|value| value.reason())
        .filter(|reason| reason.cause() != hwtally::Cause::NotCounted);
    reason.map_or(Ok(()), |reason| Err(reason.to_string()))
}
