//! The lists of events that `stat` takes, as wishes for any processor.

use hwtally_pmu::{Cpu, Event};

use super::spelling::{self, on_each};
use super::vocabulary::Vocabulary;
use super::wishes::Wish;
use crate::Scope;
use crate::error::{Error, ErrorKind, error};
use crate::event::definitions::Definitions;
use crate::event::names::{self, Generic};
use crate::event::parse::{self, Form, Spec, Term, modifier, without_modifiers};
use crate::event::terms::raw_code;
use crate::event::{did_you_mean, needs_core, parse_number};

/// How the names start of PMUs that are no core's, and that another machine may have.
const OTHER_PMUS: [&str; 7] = ["software", "msr", "power", "cstate_", "uncore_", "amd_", "arm_"];

/// Why a list has no answer.
#[derive(Debug)]
pub enum Refusal {
    /// The fault is in the list or in a formula.
    List(Error),
    /// The processor's catalogue does not take an event.
    Catalog(hwtally_pmu::Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::List(error)
    }
}

impl From<hwtally_pmu::Error> for Refusal {
    fn from(error: hwtally_pmu::Error) -> Self {
        Self::Catalog(error)
    }
}

impl Vocabulary {
    /// What each member of `list` comes to on the core types of `models`.
    pub fn wishes(&self, list: &str, models: &[Cpu]) -> Result<Vec<Wish>, Refusal> {
        // libcpc's specifications have commas, and a few of MonetDB's names a comma or a slash.
        if list.contains([',', '/'])
            && let Ok(events) = on_each(models, |model| model.encode_all(list))
        {
            return Ok(vec![Wish::of(None, events)]);
        }
        let mut wishes = Vec::new();
        for item in parse::parse(list)? {
            let first = wishes.len();
            for spec in &item.specs {
                wishes.extend(self.spec(spec, models)?);
            }
            wishes.iter_mut().skip(first + 1).for_each(|wish| wish.joins_the_last = item.is_group);
        }
        Ok(wishes)
    }

    fn spec(&self, spec: &Spec, models: &[Cpu]) -> Result<Vec<Wish>, Refusal> {
        let events = match &spec.form {
            Form::Name(name) => return self.name(name, spec, models),
            Form::Definition(inline) => return Ok(self.portable(inline.name, None, models)?),
            Form::Pmu { pmu, terms } => return on_pmu(pmu, terms, spec, models),
            Form::Breakpoint(_) => Vec::new(),
            Form::Libcpc { specification, counter } => {
                let mut events = on_each(models, |model| model.encode_all(specification))?;
                events.retain(|event| event.counters().contains(*counter));
                events
            }
        };
        Ok(vec![Wish::of(Some(spec.text), events)])
    }

    fn name(&self, name: &str, spec: &Spec, models: &[Cpu]) -> Result<Vec<Wish>, Refusal> {
        let plain = |events| Ok(vec![Wish::of(Some(spec.text), events)]);
        let portable = || {
            let mut wishes = self.portable(name, spec.scope, models)?;
            let is_it = |wish: &&mut Wish| {
                wish.name.as_deref().is_some_and(|own| without_modifiers(own).0 == name)
            };
            wishes.iter_mut().filter(is_it).for_each(|wish| wish.name = Some(spec.text.into()));
            Ok::<_, Refusal>(wishes)
        };
        if self.0.get(name).is_some() {
            return portable();
        }
        if let Some(Generic::Clock(_) | Generic::Software(..)) = names::find(name) {
            return plain(Vec::new());
        }
        // The catalogue takes `:u` and `:k`, but not all of perf's ways to write them.
        let native = |text| on_each(models, |model| spelling::named(text, spec.scope, model));
        let refusal = match native(spec.text).or_else(|_| native(name)) {
            Ok(events) => return plain(events),
            Err(refusal) => refusal,
        };
        // This comes second, but even after a name that only lacks its mask, as Intel's TOPDOWN does.
        let wishes = portable()?;
        if !wishes.is_empty() {
            return Ok(wishes);
        }
        if let Some((head, tail)) = name.split_once(':')
            && !models.iter().any(|model| model.recognises(head))
            && (names::find(head).is_some() || !self.portable(head, None, models)?.is_empty())
        {
            return Err(parse::unknown_modifier(tail).into());
        }
        let is_mistyped = models.iter().any(|model| {
            model.recognises(name) || !model.similar_names(&name.replace(':', ".")).is_empty()
        });
        if is_mistyped || refusal.kind() != hwtally_pmu::ErrorKind::UnknownEvent {
            return Err(refusal.into());
        }
        // A tracepoint, or a name in sysfs of some other PMU.
        if needs_core(name).is_ok_and(|needs| !needs) {
            return plain(Vec::new());
        }
        let Some(help) = did_you_mean(name, self.0.portable_names()) else {
            return Err(refusal.into());
        };
        let message = format!("unknown event `{name}` on {}", models[0]);
        Err(error(ErrorKind::UnknownEvent, message).help(help).into())
    }

    /// The wishes of a preset, a metric or a group of metrics; none if `name` is none of those.
    fn portable(
        &self,
        name: &str,
        scope: Option<Scope>,
        models: &[Cpu],
    ) -> Result<Vec<Wish>, Error> {
        let written = self.on_models(&[name, modifier(scope)].concat(), models)?;
        Ok(written.into_iter().map(Wish::from).collect())
    }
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

/// The wish of `pmu/terms/`.
fn on_pmu(pmu: &str, terms: &[Term], spec: &Spec, models: &[Cpu]) -> Result<Vec<Wish>, Refusal> {
    let label = terms.iter().rfind(|term| term.key == "name").and_then(|term| term.value);
    let plain = |events| Ok(vec![Wish::of(label.or(Some(spec.text)), events)]);
    let cores = match spelling::core_types(pmu, models) {
        Some(cores) if !cores.is_empty() => cores,
        None if OTHER_PMUS.iter().any(|start| pmu.starts_with(start))
            || needs_core(spec.text).is_ok_and(|needs| !needs) =>
        {
            return plain(Vec::new());
        }
        _ => {
            let message = format!("{} has no PMU named `{pmu}`", models[0]);
            let own = models[0].core_types().filter_map(Cpu::core_type);
            let own: Vec<_> = own.chain(["cpu"]).collect();
            let help = format!("write {}", own.join(" or "));
            return Err(error(ErrorKind::UnknownEvent, message).help(help).into());
        }
    };
    let terms: Vec<_> =
        terms.iter().filter(|term| !["name", "period"].contains(&term.key)).collect();
    plain(of_terms(&terms, spec.scope, &cores)?)
}

/// The event that `terms` spell on each of `cores` that has it.
fn of_terms(terms: &[&Term], scope: Option<Scope>, cores: &[Cpu]) -> Result<Vec<Event>, Refusal> {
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
        let built_in = Vocabulary(Definitions::default());
        let parts = built_in.portable(name, None, cores)?.into_iter().flat_map(|wish| wish.events);
        let modify = |part: Event| spelling::modified(part.text(), &rest, scope, part.cpu());
        return Ok(parts.map(modify).collect::<Result<_, _>>()?);
    }
    Ok(on_each(cores, |core| {
        one(match spelling::in_sysfs(name, core) {
            Some(base) => spelling::of_fields(Some(&base), &rest, scope, core),
            None => spelling::modified(name, &rest, scope, core),
        })
    })?)
}
