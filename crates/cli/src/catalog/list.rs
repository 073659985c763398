//! `hwtally list`: searches a processor's events, presets and metrics.

use std::collections::BTreeSet;

use hwtally::internal::portable_events;
use hwtally::internal::{Preset, engine_events};
use hwtally::{Builder, Cause, Counter};
use hwtally_pmu::{Cpu, Entry, Event, listing};
use serde::Serialize;

use super::{Common, Files, check_counter, hex, list_portable};
use crate::failure::{Failure, Outcome};
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    files: Files,
    /// Only names of this kind
    #[arg(long, value_enum)]
    kind: Option<Kind>,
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

#[derive(Clone, Copy, Default, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Native,
    Preset,
    Metric,
}

#[derive(Clone, Default, Serialize)]
pub struct Listed {
    pub name: String,
    pub kind: Kind,
    pub description: String,
    pub cpu: &'static str,
    #[serde(flatten)]
    pub native: Option<Native>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_names: Vec<&'static str>,
    /// A metric as it was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub formula: Option<String>,
    /// A preset or metric in terms of the events of `cpu`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub definition: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approximate: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// What is wrong with a user's metric.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Known only for this machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub available: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Serialize)]
pub struct Native {
    code: u32,
    umask: u32,
    counters: Vec<u8>,
    #[serde(skip)]
    counters_in_words: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    alias_of: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'static str>,
}

impl Listed {
    pub fn new(name: &str, kind: Kind, description: &str) -> Self {
        Self { name: name.into(), kind, description: description.into(), ..Self::default() }
    }

    /// With the outcome of a trial on this machine, if there was one.
    pub fn after(self, trial: Option<Result<(), String>>) -> Self {
        let available = trial.as_ref().map(Result::is_ok);
        Self { available, reason: trial.and_then(Result::err), ..self }
    }

    fn matches(&self, words: &[String]) -> bool {
        let group = self.group.as_deref().unwrap_or_default();
        let text = [&self.name, &self.description, group, &self.other_names.join(" ")].join(" ");
        let text = text.to_lowercase();
        words.iter().all(|word| text.contains(word))
    }

    fn row(&self, with_cpu: bool) -> [String; 12] {
        let native =
            |cell: fn(&Native) -> String| self.native.as_ref().map(cell).unwrap_or_default();
        let warning = self.native.as_ref().and_then(|native| native.warning);
        let approximate = (self.approximate == Some(true)).then_some("approximate");
        let kind = match self.kind {
            Kind::Native => "native",
            Kind::Preset => "preset",
            Kind::Metric => "metric",
        };
        [
            self.name.clone(),
            if with_cpu { self.cpu } else { "" }.into(),
            native(|native| hex(native.code)),
            native(|native| hex(native.umask)),
            native(|native| native.counters_in_words.clone()),
            self.available.map_or("", |available| if available { "yes" } else { "no" }).into(),
            native(|native| native.alias_of.unwrap_or_default().into()),
            self.description.clone(),
            warning.or(approximate).or(self.error.as_deref()).unwrap_or_default().into(),
            kind.into(),
            self.unit.clone().unwrap_or_default(),
            self.definition.clone().or(self.formula.clone()).unwrap_or_default(),
        ]
    }
}

const HEADER: [&str; 12] = [
    "name",
    "cpu",
    "code",
    "umask",
    "counters",
    "available",
    "alias of",
    "description",
    "warning",
    "kind",
    "unit",
    "definition",
];

pub fn run(args: &Args) -> Outcome {
    let models = args.common.models(&[])?;
    let cores: Vec<_> = models.iter().flat_map(|model| model.core_types()).collect();
    args.counter.map_or(Ok(()), |counter| check_counter(&models, counter))?;
    let words: Vec<_> = args
        .words
        .iter()
        .flat_map(|words| words.split_whitespace())
        .map(str::to_lowercase)
        .collect();
    let is_wanted = |kind| args.kind.is_none_or(|wanted| wanted == kind);
    let mut all =
        if is_wanted(Kind::Native) { natives(args, &models, &words)? } else { Vec::new() };
    if args.counter.is_none() {
        let is_sought = |listed: &Listed| is_wanted(listed.kind) && listed.matches(&words);
        all.extend(list_portable::entries(
            &args.files,
            &cores,
            args.common.cpu.is_none(),
            is_sought,
        )?);
    }
    all.retain(|listed| !args.available || listed.available == Some(true));

    if args.common.format != Format::Table {
        let rows = all.iter().map(|listed| listed.row(true)).collect();
        return super::print(args.common.format, &all, HEADER, rows).map(|()| 0);
    }
    // Each kind has columns of its own, and so a table of its own.
    for (number, part) in all.chunk_by(|a, b| a.kind == b.kind).enumerate() {
        let with_cpu = part.iter().any(|listed| ![cores[0].name(), ""].contains(&listed.cpu));
        let mut rows: Vec<_> = part.iter().map(|listed| listed.row(with_cpu)).collect();
        let mut header = HEADER;
        if part[0].kind != Kind::Native {
            header[0] = if part[0].kind == Kind::Preset { "preset" } else { "metric" };
        }
        rows.iter_mut().for_each(|row| row[9].clear());
        output::print(if number > 0 { "\n" } else { "" })?;
        super::print(Format::Table, &(), header, rows)?;
    }
    let natives = || all.iter().filter(|listed| listed.kind == Kind::Native);
    let is_open_search = args.kind.is_none() && args.counter.is_none() && !words.is_empty();
    let generic = if is_open_search { generic_names(&words) } else { Vec::new() };
    match natives().next().and_then(|listed| listed.reason.as_ref()) {
        _ if all.is_empty() => output::note(format_args!("no event of {} matches", models[0])),
        Some(reason) if natives().all(|listed| listed.reason.as_ref() == Some(reason)) => {
            output::note(format_args!("its own events are not available: {reason}"));
        }
        _ => {}
    }
    if !generic.is_empty() {
        output::note(format_args!("`hwtally stat` also knows {}", listing(generic, "and")));
    }
    Ok(0)
}

/// The clocks, and the events of the kernel and the engine, that have all the words in their names.
fn generic_names(words: &[String]) -> Vec<String> {
    let all: BTreeSet<_> = portable_events().chain(engine_events().map(String::from)).collect();
    let is_sought = |name: &String| words.iter().all(|word| name.to_lowercase().contains(word));
    all.into_iter().filter(|name| is_sought(name) && Preset::find(name).is_none()).collect()
}

fn natives(args: &Args, models: &[Cpu], words: &[String]) -> Result<Vec<Listed>, Failure> {
    // An alias has its event's description, so only its name can make it worth a line.
    let is_sought =
        |alias: &Entry| words.iter().all(|word| alias.name().to_lowercase().contains(word));
    let aliases = models.iter().flat_map(|model| model.aliases());
    let aliases = aliases.filter(|alias| args.aliases || (!words.is_empty() && is_sought(alias)));
    let entries = models.iter().flat_map(|model| model.events()).chain(aliases);

    let mut all = Vec::new();
    for entry in entries.filter(|entry| entry.matches(words)) {
        let event = entry.cpu().encode(entry.name())?;
        if args.counter.is_some_and(|counter| !event.counters().contains(counter)) {
            continue;
        }
        let native = Native {
            code: event.code(),
            umask: event.umask(),
            counters: event.counters().iter().collect(),
            counters_in_words: event.counters().to_string(),
            alias_of: entry.alias_of(),
            warning: event.warning(),
        };
        let blank =
            Listed::new(entry.name(), Kind::Native, entry.description().unwrap_or_default());
        let trial =
            args.common.cpu.is_none().then(|| try_out(Counter::builder(), &spelling(&event)));
        all.push(Listed { cpu: entry.cpu().name(), native: Some(native), ..blank }.after(trial));
    }
    Ok(all)
}

/// How to ask a counter for exactly this event.
fn spelling(event: &Event) -> String {
    // Some aliases have commas or slashes, which a list of events cannot hold.
    let is_plain = !event.text().contains([',', '/']);
    let name = if is_plain { event.text() } else { event.name().unwrap_or_default() };
    format!("{}::{name}", event.cpu().core_type().unwrap_or(event.cpu().name()))
}

/// Opens the event on this machine. An error is the reason why it cannot be counted.
pub fn try_out(builder: Builder, name: &str) -> Result<(), String> {
    let (_, tally) = builder
        .build([name])
        .and_then(|mut counter| counter.measure(|| ()))
        .map_err(|error| error.to_string())?;
    // An event of another core type opens, but does not run while we are on this one; and with
    // no work a ratio may divide by zero.
    let reason = tally.iter().find_map(|value| value.reason());
    let reason = reason.filter(|why| !matches!(why.cause(), Cause::NotCounted | Cause::Undefined));
    reason.map_or(Ok(()), |reason| Err(reason.to_string()))
}
