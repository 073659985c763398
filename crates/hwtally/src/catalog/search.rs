//! Finds events, presets and metrics by the words in their names and descriptions.

use std::collections::BTreeSet;

use hwtally_pmu::{Cpu, Event, Metric, Platform, Preset, UncoreEvent, VendorMetric};

use super::error::Error;
use super::expand::{expand, expand_vendors, is_for};
use crate::Builder;
use crate::error::{ErrorKind, error};
use crate::event::definitions::{Definitions, Expansion};
use crate::event::{emulated, expand_here, names};

/// What to look for with [`Catalog::search`](super::Catalog::search).
///
/// ```
/// use hwtally::catalog::{Catalog, Cpu, Kind, Search};
///
/// let search = Search::new("L2 miss").kind(Kind::Preset);
/// let found = Catalog::new(&[])?.search(&search, &[Cpu::named("skylake")?])?;
/// assert!(found.iter().any(|entry| entry.name == "PAPI_L2_TCM"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Search {
    /// In lower case.
    words: Vec<String>,
    kind: Option<Kind>,
    with_aliases: bool,
    engine: Option<Builder>,
}

/// What sort of name an [`Entry`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// One of a processor's own events.
    Native,
    /// A count with one name on every processor.
    Preset,
    /// A formula: built in, the user's or the vendor's.
    Metric,
    /// An event of a unit that cores share, from the vendor's files.
    Uncore,
}

impl Kind {
    /// `native`, `preset`, `metric` or `uncore`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Preset => "preset",
            Self::Metric => "metric",
            Self::Uncore => "uncore",
        }
    }
}

/// A name that was found, and what it is on one core type.
///
/// ```
/// use hwtally::catalog::{Catalog, Cpu, Search};
///
/// let found = Catalog::new(&[])?.search(&Search::new("PAPI_TOT_INS"), &[Cpu::named("pentium3")?])?;
/// assert_eq!(found[0].expansion.as_ref().unwrap().formula.to_string(), "INST_RETIRED");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// What it is asked for by.
    pub name: String,
    /// What sort of name that is.
    pub kind: Kind,
    /// What it counts, in one line, or else empty.
    pub description: String,
    /// What counts it. `None` for a metric of the user's that is faulty or lacks an event.
    pub platform: Option<Platform>,
    /// A native event, encoded.
    pub event: Option<Event>,
    /// The native event that this is another library's name for.
    pub alias_of: Option<&'static str>,
    /// A preset's names in other tools.
    pub other_names: Vec<&'static str>,
    /// A metric as it was written.
    pub formula: Option<String>,
    /// A metric's unit.
    pub unit: Option<String>,
    /// The group that a built-in metric is in.
    pub group: Option<&'static str>,
    /// Whether it is a metric from the vendor's files.
    pub is_vendors: bool,
    /// The groups that a vendor's metric is in.
    pub vendor_groups: Vec<String>,
    /// The condition under which the vendor would look closer at it.
    pub threshold: Option<String>,
    /// An uncore event's unit and terms.
    pub uncore: Option<UncoreEvent>,
    /// A preset or metric in terms of the platform's events.
    pub expansion: Option<Expansion>,
    /// What is wrong with a metric's definition.
    pub error: Option<crate::Error>,
}

impl Entry {
    fn new(name: &str, kind: Kind, description: &str) -> Self {
        Self {
            name: name.into(),
            kind,
            description: description.into(),
            platform: None,
            event: None,
            alias_of: None,
            other_names: Vec::new(),
            formula: None,
            unit: None,
            group: None,
            is_vendors: false,
            vendor_groups: Vec::new(),
            threshold: None,
            uncore: None,
            expansion: None,
            error: None,
        }
    }

    /// The name of its core type, or `engine`, or with no platform nothing.
    pub fn platform_name(&self) -> &'static str {
        match self.platform {
            Some(Platform::Cpu(cpu)) => cpu.name(),
            Some(Platform::Engine) => "engine",
            None => "",
        }
    }
}

impl Search {
    /// For all these words, in any case, in the name, the description or the name of the group.
    pub fn new(words: &str) -> Self {
        Self { words: words.split_whitespace().map(str::to_lowercase).collect(), ..Self::default() }
    }

    /// Only for names of this kind.
    pub fn kind(self, kind: Kind) -> Self {
        Self { kind: Some(kind), ..self }
    }

    /// Also for other libraries' names by their descriptions. By name they are found anyway.
    pub fn with_aliases(self) -> Self {
        Self { with_aliases: true, ..self }
    }

    /// Gives the presets and metrics that the engine can count as a counter from `builder` would
    /// compute them, in place of the processor's. `builder` should choose the engine.
    pub fn in_engine(self, builder: Builder) -> Self {
        Self { engine: Some(builder), ..self }
    }

    pub(super) fn run(&self, definitions: &Definitions, cpus: &[Cpu]) -> Result<Vec<Entry>, Error> {
        let mut found = if self.wants(Kind::Native) { self.natives(cpus)? } else { Vec::new() };
        let uncore = definitions.extras.iter().flat_map(|extras| &extras.uncore);
        for event in uncore.filter(|_| self.wants(Kind::Uncore)) {
            if self.matches(&[&*event.name, &event.description, &event.pmu].join(" ")) {
                found.push(Entry {
                    platform: cpus.first().copied().map(Platform::Cpu),
                    unit: event.unit.clone(),
                    uncore: Some(event.clone()),
                    ..Entry::new(&event.name, Kind::Uncore, &event.description)
                });
            }
        }
        for entry in presets_and_metrics(definitions) {
            let (group, others) = (entry.group.unwrap_or_default(), entry.other_names.join(" "));
            let text = [&entry.name, &entry.description, group, &others].join(" ");
            if self.wants(entry.kind) && self.matches(&text) {
                found.extend(self.on_platforms(entry, definitions, cpus));
            }
        }
        for metric in definitions.of_vendor().filter(|_| self.wants(Kind::Metric)) {
            if self
                .matches(&[&*metric.name, &metric.description, &metric.groups.join(" ")].join(" "))
            {
                let cores = cpus.iter().flat_map(|cpu| cpu.core_types());
                let cores = cores.filter(|&core| is_for(metric, core));
                found.extend(cores.map(|core| of_vendor(metric, definitions, core)));
            }
        }
        Ok(found)
    }

    fn wants(&self, kind: Kind) -> bool {
        self.kind.is_none_or(|wanted| wanted == kind)
    }

    fn matches(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        self.words.iter().all(|word| text.contains(word))
    }

    fn natives(&self, cpus: &[Cpu]) -> Result<Vec<Entry>, hwtally_pmu::Error> {
        // An alias has its event's description, so only its name can make it worth a line.
        let is_named = |name| !self.words.is_empty() && self.matches(name);
        let aliases = cpus.iter().flat_map(|cpu| cpu.aliases());
        let aliases = aliases.filter(|alias| self.with_aliases || is_named(alias.name()));
        let all = cpus.iter().flat_map(|cpu| cpu.events()).chain(aliases);
        let entry = |native: hwtally_pmu::Entry| {
            Ok(Entry {
                platform: Some(Platform::Cpu(native.cpu())),
                event: Some(native.cpu().encode(native.name())?),
                alias_of: native.alias_of(),
                ..Entry::new(native.name(), Kind::Native, native.description().unwrap_or_default())
            })
        };
        all.filter(|native| native.matches(&self.words)).map(entry).collect()
    }

    /// A preset or metric, once for each platform that has its events.
    fn on_platforms(&self, entry: Entry, definitions: &Definitions, cpus: &[Cpu]) -> Vec<Entry> {
        let on = |platform, expansion| Entry {
            platform: Some(platform),
            expansion: Some(expansion),
            ..entry.clone()
        };
        let mut found = Vec::new();
        for core in cpus.iter().flat_map(|cpu| cpu.core_types()) {
            match expand(definitions, &entry.name, core) {
                Ok(it) => found.extend(it.map(|it| on(Platform::Cpu(core), it.expansion))),
                Err(error) => return vec![Entry { error: Some(error), ..entry }],
            }
        }
        if let Some(builder) = &self.engine
            && let Ok(Some(expansion)) = expand_here(&entry.name, &builder.settings)
        {
            return vec![on(Platform::Engine, expansion)];
        }
        // The user must see each of their own, whether or not these processors have its events.
        if found.is_empty() && definitions.get(&entry.name).is_some() {
            found.push(entry);
        }
        found
    }
}

fn of_vendor(metric: &VendorMetric, definitions: &Definitions, core: Cpu) -> Entry {
    let found = expand_vendors(definitions, metric, None, core).and_then(|found| {
        found.map_err(|lack| error(ErrorKind::UnknownEvent, format!("{lack} cannot be counted")))
    });
    Entry {
        platform: Some(Platform::Cpu(core)),
        formula: Some(metric.formula.clone()),
        unit: metric.unit.clone(),
        is_vendors: true,
        vendor_groups: metric.groups.clone(),
        threshold: metric.threshold.clone(),
        error: found.as_ref().err().cloned(),
        expansion: found.ok().map(|found| found.expansion),
        ..Entry::new(&metric.name, Kind::Metric, &metric.description)
    }
}

/// What is known of each before a processor is chosen.
fn presets_and_metrics(definitions: &Definitions) -> impl Iterator<Item = Entry> {
    let text = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let presets = Preset::all().map(|preset| Entry {
        other_names: preset.names().skip(1).collect(),
        ..Entry::new(preset.name, Kind::Preset, preset.description)
    });
    let metrics = Metric::all().map(move |metric| Entry {
        formula: text(metric.formula),
        unit: text(metric.unit),
        group: Some(metric.group).filter(|group| !group.is_empty()),
        ..Entry::new(metric.name, Kind::Metric, metric.description)
    });
    let own = definitions.iter().map(move |own| Entry {
        formula: text(&own.formula),
        unit: own.unit.clone(),
        ..Entry::new(&own.name, Kind::Metric, own.description.as_deref().unwrap_or_default())
    });
    presets.chain(metrics).filter(|entry| definitions.get(&entry.name).is_none()).chain(own)
}

/// The names that need no catalogue and have all the words of `search`: the clocks, and the events
/// of the kernel and of the engine, less those that are presets of some processor.
///
/// ```
/// use hwtally::catalog::{Search, generic_names};
///
/// assert_eq!(generic_names(&Search::new("wall time")), ["wall-time"]);
/// assert_eq!(generic_names(&Search::new("estimated-cycles")), ["estimated-cycles"]);
/// ```
pub fn generic_names(search: &Search) -> Vec<String> {
    let all: BTreeSet<_> = names::all().chain(emulated::all().map(String::from)).collect();
    let is_the_engines =
        |preset: Preset| preset.rules().all(|rule| Some(rule) == preset.rule(Platform::Engine));
    let is_generic = |name: &str| Preset::find(name).is_none_or(is_the_engines);
    all.into_iter().filter(|name| search.matches(name) && is_generic(name)).collect()
}
