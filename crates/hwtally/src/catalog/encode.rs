//! From a list, as a counter takes it, to the events of any processor.

use hwtally_pmu::{Cpu, Event, UncoreEvent};

use super::error::Error;
use super::expand::{Expanded, expand_on_each};
use super::spelling::{self, on_each};
use crate::Scope;
use crate::error::{ErrorKind, error};
use crate::event::definitions::{Definitions, Expansion};
use crate::event::likwid::UnitEvent;
use crate::event::names::{self, Generic};
use crate::event::parse::{self, Form, Spec, Term, modifier, without_modifiers};
use crate::event::terms::raw_code;
use crate::event::{did_you_mean, needs_core, parse_number};

/// How the names start of PMUs that are no core's, and that another machine may have.
const OTHER_PMUS: [&str; 10] =
    ["software", "msr", "power", "cstate_", "uncore_", "amd_", "arm_", "hisi_", "imx", "ali_"];

/// One member of a list, as the events that a processor counts for it. A preset or metric has one
/// of these for each core type.
///
/// ```
/// use hwtally::catalog::{Catalog, Cpu};
///
/// let encoded = Catalog::new(&[])?.encode("PAPI_BR_NTK", &[Cpu::named("pentium3")?])?;
/// let codes: Vec<_> = encoded[0].events.iter().map(|event| event.code()).collect();
/// assert!(encoded[0].is_computed() && codes == [0xc4, 0xc9]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Encoded {
    /// What it was asked for by, unless each event has a text of its own, as in libcpc's notation.
    pub name: Option<String>,
    /// They may be of several core types. A clock or one of the kernel's events has none.
    pub events: Vec<Event>,
    /// The uncore events from vendors' files that it is or needs, which take no counter of a core.
    pub uncore: Vec<UncoreEvent>,
    /// The definition of the preset or metric that they stand for.
    pub expansion: Option<Expansion>,
    /// Whether it stands in one `{group}` with the member before it.
    pub is_grouped_with_previous: bool,
    /// For each of the events, its name in the definition.
    inputs: Vec<String>,
}

impl Encoded {
    fn of(name: Option<&str>, events: Vec<Event>) -> Self {
        Self {
            name: name.map(String::from),
            events,
            uncore: Vec::new(),
            expansion: None,
            is_grouped_with_previous: false,
            inputs: Vec::new(),
        }
    }

    /// Each of the events, with its name in the definition, or else its own text.
    pub fn named_events(&self) -> impl Iterator<Item = (&str, &Event)> {
        let all = self.events.iter().enumerate();
        all.map(|(index, event)| (self.inputs.get(index).map_or(event.text(), |own| own), event))
    }

    /// Whether its value is computed from the events, and is not simply the count of one.
    pub fn is_computed(&self) -> bool {
        self.expansion.as_ref().is_some_and(|it| it.is_metric || it.formula.as_name().is_none())
    }
}

impl From<Expanded> for Encoded {
    fn from(Expanded { name, expansion, events, uncore }: Expanded) -> Self {
        let (inputs, events) = events.into_iter().unzip();
        Self { expansion: Some(expansion), uncore, inputs, ..Self::of(Some(&name), events) }
    }
}

/// What each member of `list` comes to on the core types of `cpus`.
pub(super) fn list(
    definitions: &Definitions,
    list: &str,
    cpus: &[Cpu],
) -> Result<Vec<Encoded>, Error> {
    // libcpc's specifications have commas, and a few of MonetDB's names a comma or a slash.
    if list.contains([',', '/'])
        && let Ok(events) = on_each(cpus, |cpu| cpu.encode_all(list))
    {
        return Ok(vec![Encoded::of(None, events)]);
    }
    let mut all = Vec::new();
    for item in parse::parse(list)? {
        let first = all.len();
        for spec in &item.specs {
            all.extend(member(definitions, spec, cpus)?);
        }
        all.iter_mut()
            .skip(first + 1)
            .for_each(|encoded| encoded.is_grouped_with_previous = item.is_group);
    }
    Ok(all)
}

fn member(definitions: &Definitions, spec: &Spec, cpus: &[Cpu]) -> Result<Vec<Encoded>, Error> {
    if definitions.get(spec.text).is_none() && is_of_another_unit(definitions, spec.text) {
        let uncore = uncore_event(definitions, spec.text).into_iter().collect();
        return Ok(vec![Encoded { uncore, ..Encoded::of(Some(spec.label), Vec::new()) }]);
    }
    let events = match &spec.form {
        Form::Name(name) => return named(definitions, name, spec, cpus),
        Form::Definition(inline) => return Ok(portable(definitions, inline.name, None, cpus)?),
        Form::Pmu { pmu, terms } => return on_pmu(pmu, terms, spec, cpus),
        Form::Breakpoint(_) => Vec::new(),
        Form::Libcpc { specification, counter } => {
            let mut events = on_each(cpus, |cpu| cpu.encode_all(specification))?;
            events.retain(|event| event.counters().contains(*counter));
            events
        }
    };
    Ok(vec![Encoded::of(Some(spec.text), events)])
}

fn named(
    definitions: &Definitions,
    name: &str,
    spec: &Spec,
    cpus: &[Cpu],
) -> Result<Vec<Encoded>, Error> {
    let plain = |events| Ok(vec![Encoded::of(Some(spec.text), events)]);
    let as_portable = || {
        let mut all = portable(definitions, name, spec.scope, cpus)?;
        let is_it = |encoded: &&mut Encoded| {
            encoded.name.as_deref().is_some_and(|own| without_modifiers(own).0 == name)
        };
        all.iter_mut().filter(is_it).for_each(|encoded| encoded.name = Some(spec.text.into()));
        Ok::<_, Error>(all)
    };
    if definitions.get(name).is_some() {
        return as_portable();
    }
    if let Some(Generic::Clock(_) | Generic::Software(..)) = names::find(name) {
        return plain(Vec::new());
    }
    // The catalogue takes `:u` and `:k`, but not all of perf's ways to write them.
    let native = |text| on_each(cpus, |cpu| spelling::named(text, spec.scope, cpu));
    let refusal = match native(spec.text).or_else(|_| native(name)) {
        Ok(events) => return plain(events),
        Err(refusal) => refusal,
    };
    // This comes second, but even after a name that only lacks its mask, as Intel's TOPDOWN does.
    let all = as_portable()?;
    if !all.is_empty() {
        return Ok(all);
    }
    if let Some((head, tail)) = name.split_once(':')
        && !cpus.iter().any(|cpu| cpu.recognises(head))
        && (names::find(head).is_some() || !portable(definitions, head, None, cpus)?.is_empty())
    {
        return Err(parse::unknown_modifier(tail).into());
    }
    let is_mistyped = cpus
        .iter()
        .any(|cpu| cpu.recognises(name) || !cpu.similar_names(&name.replace(':', ".")).is_empty());
    if is_mistyped || refusal.kind() != hwtally_pmu::ErrorKind::UnknownEvent {
        return Err(refusal.into());
    }
    // A tracepoint, or a name in sysfs of some other PMU.
    if needs_core(name).is_ok_and(|needs| !needs) {
        return plain(Vec::new());
    }
    let Some(help) =
        did_you_mean(name, definitions.portable_names().chain(definitions.vendor_names()))
    else {
        return Err(refusal.into());
    };
    let message = format!("unknown event `{name}` on {}", cpus[0]);
    Err(error(ErrorKind::UnknownEvent, message).help(help).into())
}

/// A preset, a metric or a group of metrics; nothing if `name` is none of those.
fn portable(
    definitions: &Definitions,
    name: &str,
    scope: Option<Scope>,
    cpus: &[Cpu],
) -> Result<Vec<Encoded>, crate::Error> {
    let expanded = expand_on_each(definitions, &[name, modifier(scope)].concat(), cpus)?;
    Ok(expanded.into_iter().map(Encoded::from).collect())
}

/// The uncore event that `text` names, with the unit and the further terms that it gives.
pub(super) fn uncore_event(definitions: &Definitions, text: &str) -> Option<UncoreEvent> {
    let extras = definitions.extras.as_ref()?;
    let spec = parse::parse(text).ok()?.pop()?.specs.pop()?;
    let (name, unit, further) = match &spec.form {
        Form::Name(name) => (*name, None, &[][..]),
        Form::Pmu { pmu, terms } => match &terms[..] {
            [Term { key, value: None }, further @ ..] if extras.uncore_event(key).is_some() => {
                (*key, Some(*pmu).filter(|&pmu| pmu != "cpu"), further)
            }
            _ => (*pmu, None, &terms[..]),
        },
        _ => return None,
    };
    let mut event = extras.uncore_event(name)?.clone();
    event.pmu = unit.map_or(event.pmu, String::from);
    for Term { key, value } in further.iter().filter(|term| !term.is_common()) {
        event.terms = event.terms.map(|terms| format!("{terms},{key}={}", value.unwrap_or("1")));
    }
    Some(event)
}

/// Whether `text` is an event of some PMU that is no core's.
pub(super) fn is_of_another_unit(definitions: &Definitions, text: &str) -> bool {
    let is_unit = |pmu: &str| {
        let mut units = definitions.extras.iter().flat_map(|extras| &extras.uncore);
        OTHER_PMUS.iter().any(|start| pmu.starts_with(start))
            || units
                .any(|own| own.pmu.strip_prefix("uncore_").is_some_and(|own| pmu.starts_with(own)))
    };
    text.split_once('/').is_some_and(|(pmu, _)| is_unit(pmu))
        || UnitEvent::parse(text).is_some()
        || uncore_event(definitions, text).is_some()
}

/// The event that one input of a formula spells on `core`, if it spells one.
pub(super) fn core_event(text: &str, core: Cpu) -> Option<Event> {
    if let Ok(event) = core.encode(text) {
        return Some(event);
    }
    let items = parse::parse(text).ok()?;
    let [spec] = &items.first().filter(|_| items.len() == 1)?.specs[..] else { return None };
    match &spec.form {
        Form::Name(name) => spelling::named(name, spec.scope, core).ok()?.pop(),
        Form::Pmu { pmu, terms } => on_pmu(pmu, terms, spec, &[core]).ok()?.pop()?.events.pop(),
        _ => None,
    }
}

/// The events of `pmu/terms/`.
fn on_pmu(pmu: &str, terms: &[Term], spec: &Spec, cpus: &[Cpu]) -> Result<Vec<Encoded>, Error> {
    let label = terms.iter().rfind(|term| term.key == "name").and_then(|term| term.value);
    let plain = |events| Ok(vec![Encoded::of(label.or(Some(spec.text)), events)]);
    let cores = match spelling::core_types(pmu, cpus) {
        Some(cores) if !cores.is_empty() => cores,
        None if needs_core(spec.text).is_ok_and(|needs| !needs) => return plain(Vec::new()),
        _ => {
            let message = format!("{} has no PMU named `{pmu}`", cpus[0]);
            let own = cpus[0].core_types().filter_map(Cpu::core_type);
            let own: Vec<_> = own.chain(["cpu"]).collect();
            let help = format!("write {}", own.join(" or "));
            return Err(error(ErrorKind::UnknownEvent, message).help(help).into());
        }
    };
    let terms: Vec<_> = terms.iter().filter(|term| !term.is_common()).collect();
    plain(of_terms(&terms, spec.scope, &cores)?)
}

/// The event that `terms` spell on each of `cores` that has it.
fn of_terms(terms: &[&Term], scope: Option<Scope>, cores: &[Cpu]) -> Result<Vec<Event>, Error> {
    let one = |event: Result<Event, _>| event.map(|event| vec![event]);
    let sets_the_code = terms
        .iter()
        .any(|term| ["event", "config"].contains(&term.key) || raw_code(term.key).is_some());
    let is_name = |term: &&&Term| {
        let is_known =
            |core: &Cpu| core.recognises(term.key) || spelling::in_sysfs(term.key, *core).is_some();
        term.value.is_none() && (names::find(term.key).is_some() || cores.iter().any(is_known))
    };
    let first = terms.first().filter(|first| first.value.is_none() && !sets_the_code);
    let Some(&&Term { key: name, .. }) = terms.iter().find(is_name).or(first) else {
        if let Some(text) =
            terms.iter().filter_map(|term| term.value).find(|text| parse_number(text).is_none())
        {
            let refusal = error(ErrorKind::InvalidEvent, format!("`{text}` is not a number"));
            return Err(refusal.help("write it like 60 or 0x3c, in at most 64 bits").into());
        }
        return Ok(on_each(cores, |core| one(spelling::of_fields(None, terms, scope, core)))?);
    };
    let rest: Vec<_> = terms.iter().copied().filter(|term| term.key != name).collect();
    let is_native = cores.iter().any(|core| core.recognises(name));
    if !is_native && matches!(names::find(name), Some(Generic::Hardware(..))) {
        // The user's definitions have no say between the slashes.
        let parts = portable(&Definitions::default(), name, None, cores)?
            .into_iter()
            .flat_map(|encoded| encoded.events);
        let modify = |part: Event| spelling::modified(part.text(), &rest, scope, part.cpu());
        return Ok(parts.map(modify).collect::<Result<_, _>>()?);
    }
    Ok(on_each(cores, |core| {
        one(match spelling::in_sysfs(name, core) {
            Some(base) => spelling::of_fields(Some(&base), &rest, scope, core),
            None => spelling::modified(name, &rest, scope, core)
                .or_else(|refusal| spelling::overridden(name, &rest, scope, core).ok_or(refusal)),
        })
    })?)
}
