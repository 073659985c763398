//! `hwtally list`: searches a processor's events, presets and metrics.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use hwtally::catalog::{Entry, Kind, Search, generic_names};
use hwtally::{Builder, Cause, Counter, Machine, Target};
use hwtally_pmu::{Cpu, Event, listing};
use serde::Serialize;

use super::{Common, Files, check_counter, hex, spelled_out};
use crate::failure::{Failure, Outcome};
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    files: Files,
    /// Only names of this kind
    #[arg(long, value_parser = kind_parser())]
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

fn kind_parser() -> impl TypedValueParser<Value = Kind> {
    const KINDS: [Kind; 4] = [Kind::Native, Kind::Uncore, Kind::Preset, Kind::Metric];
    let find =
        |name: String| KINDS.into_iter().find(|kind| kind.name() == name).ok_or("no such kind");
    PossibleValuesParser::new(KINDS.map(Kind::name)).try_map(find)
}

#[derive(Serialize)]
struct Listed {
    name: String,
    kind: &'static str,
    description: String,
    cpu: &'static str,
    #[serde(flatten)]
    native: Option<Native>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    other_names: Vec<&'static str>,
    /// A metric as it was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    formula: Option<String>,
    /// A preset or metric in terms of the events of `cpu`.
    #[serde(skip_serializing_if = "Option::is_none")]
    definition: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approximate: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<&'static str>,
    #[serde(skip)]
    is_vendors: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    vendor_groups: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    threshold: Option<String>,
    /// What is wrong with a user's or a vendor's metric, or with an uncore event.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    /// Known only for this machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    available: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

#[derive(Serialize)]
struct Native {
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
    /// `trial` is the outcome of opening it on this machine, if that was tried.
    fn new(entry: Entry, trial: Option<Result<(), String>>) -> Self {
        let native = entry.event.as_ref().map(|event| Native {
            code: event.code(),
            umask: event.umask(),
            counters: event.counters().iter().collect(),
            counters_in_words: event.counters().to_string(),
            alias_of: entry.alias_of,
            warning: event.warning(),
        });
        let error = entry.error.as_ref().and_then(|it| Some(it.to_string().lines().next()?.into()));
        let (terms, fault) = match entry.uncore.as_ref().map(spelled_out) {
            Some(terms) => (terms.clone().ok(), terms.err()),
            None => (None, None),
        };
        let error = error.or(fault);
        Self {
            cpu: entry.platform_name(),
            name: entry.name,
            kind: entry.kind.name(),
            description: entry.description,
            native,
            other_names: entry.other_names,
            formula: entry.formula,
            definition: entry.expansion.as_ref().map(|it| it.formula.to_string()).or(terms),
            approximate: entry.expansion.map(|it| it.is_approximate),
            unit: entry.unit,
            group: entry.group,
            is_vendors: entry.is_vendors,
            vendor_groups: entry.vendor_groups,
            threshold: entry.threshold,
            available: trial.as_ref().map(Result::is_ok),
            reason: trial.and_then(Result::err).filter(|_| error.is_none()),
            error,
        }
    }

    fn row(&self, with_cpu: bool) -> [String; 12] {
        let native =
            |cell: fn(&Native) -> String| self.native.as_ref().map(cell).unwrap_or_default();
        let warning = self.native.as_ref().and_then(|native| native.warning);
        let approximate = (self.approximate == Some(true)).then_some("approximate");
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
            self.kind.into(),
            self.unit.clone().unwrap_or_default(),
            // Written out, one of the vendor's can fill pages.
            self.definition
                .clone()
                .filter(|_| !self.is_vendors)
                .or(self.formula.clone())
                .unwrap_or_default(),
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
    let words = args.words.join(" ");
    let search = Search::new(&words);
    let mut all = find(args, search.clone(), &models)?;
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
        if part[0].native.is_none() {
            header[0] = part[0].kind;
        }
        rows.iter_mut().for_each(|row| row[9].clear());
        output::print(if number > 0 { "\n" } else { "" })?;
        super::print(Format::Table, &(), header, rows)?;
    }
    let natives = || all.iter().filter(|listed| listed.native.is_some());
    let is_open_search = args.kind.is_none() && args.counter.is_none() && !words.trim().is_empty();
    let mut generic = if is_open_search { generic_names(&search) } else { Vec::new() };
    generic.retain(|name| all.iter().all(|listed| listed.name != *name));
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

/// What `search` finds, narrowed by the flags. Without `--cpu`, each is tried on this machine.
fn find(args: &Args, mut search: Search, models: &[Cpu]) -> Result<Vec<Listed>, Failure> {
    let builder = args
        .files
        .definitions
        .iter()
        .fold(Counter::builder().machine(&Machine::new()), Builder::definitions);
    let is_here = args.common.cpu.is_none();
    if let Some(kind) = args.kind.or(args.counter.map(|_| Kind::Native)) {
        search = search.kind(kind);
    }
    if args.aliases {
        search = search.with_aliases();
    }
    if is_here && builder.chooses_engine()? {
        search = search.in_engine(builder.clone());
    }
    let mut entries = args.files.catalog(&[])?.search(&search, models)?;
    if let Some(counter) = args.counter {
        entries
            .retain(|entry| entry.event.as_ref().is_some_and(|it| it.counters().contains(counter)));
    }
    let whole_cpus = builder.clone().target(Target::System);
    let listed = |entry: Entry| {
        let trial = is_here.then(|| match &entry.event {
            Some(event) => try_out(Counter::builder(), &spelling(event)),
            None if entry.uncore.is_some() => try_out(whole_cpus.clone(), &entry.name),
            // The vendor's may need uncore events, and are each for one core type.
            None if entry.is_vendors => {
                let core_type = entry.platform_name().split_once('/').map(|(_, own)| own);
                let on = |all: &Builder| core_type.into_iter().fold(all.clone(), Builder::pmu);
                try_out(on(&builder), &entry.name)
                    .or_else(|why| try_out(on(&whole_cpus), &entry.name).or(Err(why)))
            }
            None => try_out(builder.clone(), &entry.name),
        });
        Listed::new(entry, trial)
    };
    Ok(entries.into_iter().map(listed).collect())
}

/// How to ask a counter for exactly this event.
fn spelling(event: &Event) -> String {
    // Some aliases have commas or slashes, which a list of events cannot hold.
    let is_plain = !event.text().contains([',', '/']);
    let name = if is_plain { event.text() } else { event.name().unwrap_or_default() };
    format!("{}::{name}", event.cpu().core_type().unwrap_or(event.cpu().name()))
}

/// Opens the event on this machine. An error is the reason why it cannot be counted.
fn try_out(builder: Builder, name: &str) -> Result<(), String> {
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
