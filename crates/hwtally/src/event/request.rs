//! From the lists that were asked for to the events that must be counted.

use std::collections::BTreeMap;

use hwtally_pmu::VendorMetric;
use hwtally_pmu::formula::Formula;
use hwtally_report::{Cause, Reason, Scope, Source, reason};

use super::definitions::{self, Definitions, Expansion, Inputs, PAST_THRESHOLD};
use super::parse::{self, Form, Inline, MOST_EVENTS, Spec};
use super::portable::Lookup;
use super::resolve::Resolver;
use super::{Compound, Derived, Event, Flags, Kind, Modes};
use crate::error::{Error, ErrorKind, error};
use crate::settings::Settings;

/// The events of `lists` and of the settings' metrics, in order, and then the hidden ones that
/// only formulas need. Notes in `settings` whether they have the estimate of cycles.
pub(crate) fn request(
    lists: impl IntoIterator<Item: AsRef<str>>,
    settings: &mut Settings,
) -> Result<Vec<Event>, Error> {
    let lists: Vec<_> = lists.into_iter().collect();
    let events = events_of(&lists, settings)?;
    let is_estimate = |event: &Event| event.emulation.is_some_and(|sum| sum.is_estimate());
    settings.estimates = events.iter().any(is_estimate) && settings.allows_estimate()?;
    // That decides the source and the geometry, and so what presets and constants are.
    if settings.estimates { events_of(&lists, settings) } else { Ok(events) }
}

fn events_of(lists: &[impl AsRef<str>], settings: &Settings) -> Result<Vec<Event>, Error> {
    let lists = lists.iter().map(|list| (list.as_ref(), false));
    let lists: Vec<_> = lists.chain(settings.metrics.iter().map(|list| (&**list, true))).collect();
    let definitions = definitions(settings, lists.iter().map(|(list, _)| *list))?;
    let resolver = Resolver { list: "", machine: &settings.machine, definitions: &definitions };
    let lookup = Lookup::new(resolver, settings);
    let mut request = Request { lookup, events: Vec::new() };
    for (list, takes_groups) in lists {
        for item in parse::parse(list)? {
            let first = request.events.len();
            for spec in &item.specs {
                let resolver = Resolver { list, ..resolver };
                let found = request.spec(resolver, spec, takes_groups);
                let found = found.map_err(|error| error.at(list, spec.text))?;
                request.events.extend(found.into_iter().map(|event| event.flagged(item.flags)));
                if request.events.len() > MOST_EVENTS {
                    return Err(parse::too_many(MOST_EVENTS, "events").at(list, spec.text));
                }
            }
            // A weak group is packed as single events are: together if it fits.
            let is_weak = request.events[first..].iter().any(|event| event.flags.has(Flags::WEAK));
            let group = (item.is_group && !is_weak).then_some(first);
            request.events[first..].iter_mut().for_each(|event| event.group = group);
        }
    }
    let mut events = request.with_inputs();
    narrow(&mut events, settings)?;
    Ok(events)
}

/// Keeps `events` to the mode and the PMUs that `settings` choose for all.
pub(crate) fn narrow(events: &mut [Event], settings: &Settings) -> Result<(), Error> {
    let has_modes = |event: &&mut Event| match &event.kind {
        Kind::Perf(perf) => perf.modes != Modes::Joined,
        other => !matches!(other, Kind::Clock(_)),
    };
    events.iter_mut().filter(has_modes).for_each(|own| own.scope = own.scope.or(settings.scope));
    let chosen = settings.chosen_pmus()?;
    events.iter_mut().filter(|_| !chosen.is_empty()).for_each(|event| event.keep_to(&chosen));
    Ok(())
}

/// What a preset or metric comes to on this lookup, over the names of the events that would be
/// counted for it. `None` if there are no such events; a trial may still find others missing.
///
/// # Errors
/// If the name is unknown, or its definition is faulty.
pub(crate) fn expand_here(name: &str, settings: &Settings) -> Result<Option<Expansion>, Error> {
    let definitions = &definitions(settings, [].into_iter())?;
    let resolver = Resolver { list: name, machine: &settings.machine, definitions };
    let mut lookup = Lookup::new(resolver, settings);
    let expansion = definitions.expand(name, None, &mut lookup).transpose();
    let expansion = expansion.unwrap_or_else(|| lookup.input(name, None))?;
    Ok(Request { lookup, events: Vec::new() }.obstacle(&expansion).is_none().then_some(expansion))
}

fn definitions<'a>(
    settings: &Settings,
    lists: impl Iterator<Item = &'a str>,
) -> Result<Definitions, Error> {
    let mut definitions = Definitions::load(&settings.definition_files)?;
    definitions.extras = settings.machine.extras().cloned();
    for text in &settings.definitions {
        definitions.add_inline(text)?;
        if Definitions::inline_name(text).is_none() {
            let refusal = error(ErrorKind::InvalidDefinition, "this is not one definition");
            return Err(refusal.help("write name = formula").at(text, text));
        }
    }
    for list in lists.filter(|list| list.contains('=')) {
        definitions.add_inline(list)?;
    }
    Ok(definitions)
}

struct Request<'a> {
    lookup: Lookup<'a>,
    events: Vec<Event>,
}

impl Request<'_> {
    fn spec(
        &mut self,
        resolver: Resolver,
        spec: &Spec,
        takes_groups: bool,
    ) -> Result<Vec<Event>, Error> {
        let (name, label) = match spec.form {
            Form::Name(name) => (name, spec.label),
            Form::Definition(Inline { name, .. }) => (name, name),
            _ => return resolver.events(spec),
        };
        let definitions = resolver.definitions;
        if takes_groups && definitions.get(name).is_none() {
            let mut theirs = definitions.vendor_group(name);
            theirs.retain(|own| {
                own.core_type.as_ref().is_none_or(|it| self.lookup.has_core_type(it))
            });
            let members = match theirs.is_empty() || self.lookup.prefers_built_in(name)? {
                true => self.group(definitions, name, spec.scope)?,
                false => theirs
                    .iter()
                    .flat_map(|own| self.with_threshold(definitions, own, spec.scope))
                    .collect(),
            };
            if !members.is_empty() {
                return Ok(members.into_iter().map(|event| event.flagged(spec.flags)).collect());
            }
        }
        let expansion = match definitions.expand(name, spec.scope, &mut self.lookup)? {
            None => self.lookup.preset(name, spec.scope)?,
            metric => metric,
        };
        match expansion {
            Some(expansion) => {
                let event = self.event(label, spec.scope, expansion).flagged(spec.flags);
                Ok(vec![event.qualified(spec, resolver.list, resolver.machine)?])
            }
            None => resolver.events(spec),
        }
    }

    /// The metrics of a built-in group that this lookup has the events for. If it has none, or the
    /// group is the user's, all of them, so that they can say why.
    fn group(
        &mut self,
        definitions: &Definitions,
        name: &str,
        scope: Option<Scope>,
    ) -> Result<Vec<Event>, Error> {
        let (mut present, mut absent) = (Vec::new(), Vec::new());
        let is_first_level = name.eq_ignore_ascii_case("TopdownL1");
        for metric in definitions.group(if is_first_level { "topdown" } else { name }) {
            let Some(expansion) = definitions.expand(metric, scope, &mut self.lookup)? else {
                continue;
            };
            let is_kept = self.obstacle(&expansion).is_none() || definitions.has_group(name);
            let side = if is_kept { &mut present } else { &mut absent };
            let label = [metric, parse::modifier(scope)].concat();
            side.push(self.event(&label, scope, expansion));
        }
        Ok(if present.is_empty() { absent } else { present })
    }

    /// One of the vendor's metrics, and its threshold if that is wanted and can be counted.
    fn with_threshold(
        &mut self,
        definitions: &Definitions,
        metric: &VendorMetric,
        scope: Option<Scope>,
    ) -> Vec<Event> {
        let mut events = vec![self.of_vendor(definitions, metric, scope)];
        if self.lookup.settings.has_thresholds
            && let Some(threshold) = definitions.expand_threshold(metric, scope, &mut self.lookup)
            && self.obstacle(&threshold).is_none()
        {
            events.push(self.event(&[&events[0].name, PAST_THRESHOLD].concat(), scope, threshold));
        }
        events
    }

    /// One of the vendor's metrics. A fault in it is not the user's, and only makes it missing.
    fn of_vendor(
        &mut self,
        definitions: &Definitions,
        metric: &VendorMetric,
        scope: Option<Scope>,
    ) -> Event {
        let label = definitions::label(metric) + parse::modifier(scope);
        match definitions.expand_vendors(metric, scope, &mut self.lookup) {
            Ok(expansion) => self.event(&label, scope, expansion),
            Err(fault) => {
                let remedy = "it cannot be counted here as the vendor defines it";
                let why = reason(Cause::Unsupported, fault.in_one_line(), remedy);
                let derived = Derived { formula: Formula::name(&metric.name), inputs: Vec::new() };
                let (unit, obstacle) = (metric.unit.clone(), Some((Source::Hardware, why)));
                Event::new(
                    label,
                    Kind::Formula(Compound { derived, unit, is_metric: true, obstacle }),
                )
            }
        }
    }

    /// Why an input of `meaning` can never be counted.
    fn obstacle(&self, expansion: &Expansion) -> Option<(Source, Reason)> {
        expansion.formula.inputs().iter().find_map(|input| match &self.lookup.inputs[&input.name] {
            Event { kind: Kind::Unavailable(source, why), emulation: None, name, .. } => {
                Some((*source, why.of_input(name)))
            }
            _ => None,
        })
    }

    fn event(&self, name: &str, scope: Option<Scope>, expansion: Expansion) -> Event {
        let obstacle = self.obstacle(&expansion);
        let Expansion { formula, unit, is_metric, is_approximate } = expansion;
        if let Some(only) = formula.as_name().filter(|_| !is_metric) {
            return Event { name: name.into(), is_approximate, ..self.lookup.inputs[only].clone() };
        }
        let derived = Derived { formula, inputs: Vec::new() };
        let kind = Kind::Formula(Compound { derived, unit, is_metric, obstacle });
        Event { scope, is_approximate, ..Event::new(name, kind) }
    }

    /// Gives each formula its inputs: events that are counted anyway, or else hidden ones.
    fn with_inputs(self) -> Vec<Event> {
        let Self { lookup, mut events } = self;
        let mut served = BTreeMap::new();
        for index in 0..events.len() {
            let Event { kind, group, flags, is_approximate, .. } = events[index].clone();
            // It would only take counters from others, or start the engine for nothing.
            let Kind::Formula(mut compound @ Compound { obstacle: None, .. }) = kind else {
                continue;
            };
            for input in compound.derived.formula.inputs() {
                let (name, input) =
                    lookup.inputs.get_key_value(&input.name).expect("it was resolved");
                let input = &input.clone().flagged(flags);
                let serves = |other: &Event| {
                    other.counts_the_same_as(input)
                        && (group.is_none() || other.group == group)
                        && (is_approximate || !other.is_approximate)
                };
                let find = || {
                    events.iter().position(serves).unwrap_or_else(|| {
                        events.push(Event { group, is_hidden: true, ..input.clone() });
                        events.len() - 1
                    })
                };
                let place =
                    *served.entry((name, group, flags, is_approximate)).or_insert_with(find);
                compound.derived.inputs.push(place);
            }
            events[index].kind = Kind::Formula(compound);
        }
        events
    }
}
