//! Presets and metrics in terms of any processor's events.

use std::collections::BTreeMap;

use hwtally_pmu::formula::Formula;
use hwtally_pmu::{Cpu, Event, Metric, Platform, Preset, Rule, UncoreEvent, VendorMetric};

use super::encode::{core_event, is_of_another_unit, uncore_event};
use crate::Scope;
use crate::error::{Error, ErrorKind, error};
use crate::event::constants::{constant_name, question};
use crate::event::definitions::{Definitions, Expansion, Inputs, label};
use crate::event::{modifier, names, needs_core, without_modifiers};

/// A preset or metric on one core type.
pub(super) struct Expanded {
    /// As it was asked for; in a group, the member's name.
    pub name: String,
    pub expansion: Expansion,
    /// The inputs that take a counter, with their names in the formula.
    pub events: Vec<(String, Event)>,
    pub uncore: Vec<UncoreEvent>,
}

/// A preset or metric on one core type, or else the name of an input that this lacks.
type Found = Result<Expanded, String>;

/// What a preset, a metric or each metric of a group is on each core type that has its events.
/// Nothing if `text` is none of those.
pub(super) fn expand_on_each(
    definitions: &Definitions,
    text: &str,
    cpus: &[Cpu],
) -> Result<Vec<Expanded>, Error> {
    let (name, scope) = without_modifiers(text);
    let members = definitions.group(name).into_iter();
    let mut names: Vec<_> = members.map(|one| [one, modifier(scope)].concat()).collect();
    let is_generic = names.is_empty() && names::of_hardware(name).is_some();
    if definitions.get(name).is_some()
        || Metric::find(name).is_some()
        || Preset::find(name).is_some()
        || is_generic
    {
        names = vec![text.to_owned()];
    }
    let cores = || cpus.iter().flat_map(|cpu| cpu.core_types());
    // As when counting, our names win only where they are spelled as we do.
    let is_ours = definitions.get(name).is_some()
        || is_generic
        || Metric::all().any(|own| own.name == name || own.group == name)
        || Preset::all().flat_map(Preset::names).any(|own| own == name);
    let theirs = if is_ours { Vec::new() } else { definitions.vendor_group(name) };
    let mut all = Vec::new();
    for name in names.iter().filter(|_| theirs.is_empty()) {
        for core in cores() {
            all.push(expand(definitions, name, core)?);
        }
    }
    for metric in theirs {
        for core in cores().filter(|&core| is_for(metric, core)) {
            all.push(
                expand_vendors(definitions, metric, scope, core)
                    .unwrap_or_else(|why| Err(why.in_one_line())),
            );
        }
    }
    let first_lack = all.iter().find_map(|one| one.as_ref().err().cloned());
    let found: Vec<_> = all.into_iter().flatten().collect();
    match first_lack {
        Some(lack) if found.is_empty() => {
            let need = if lack == name { String::new() } else { format!(", which {name} needs") };
            let message = format!("{} has no events for {lack}{need}", cpus[0]);
            let help = format!("`hwtally list --cpu {} --kind preset` shows what it has", cpus[0]);
            Err(error(ErrorKind::UnknownEvent, message).help(help))
        }
        _ => Ok(found),
    }
}

pub(super) fn expand(definitions: &Definitions, name: &str, cpu: Cpu) -> Result<Found, Error> {
    let mut on_cpu = OnCpu::new(definitions, cpu);
    let expansion = definitions.expand(name, None, &mut on_cpu).transpose();
    let expansion = expansion.unwrap_or_else(|| on_cpu.input(name, None))?;
    Ok(on_cpu.finish(name.into(), expansion))
}

pub(super) fn is_for(metric: &VendorMetric, core: Cpu) -> bool {
    metric.core_type.is_none() || metric.core_type.as_deref() == core.core_type()
}

pub(super) fn expand_vendors(
    definitions: &Definitions,
    metric: &VendorMetric,
    scope: Option<Scope>,
    cpu: Cpu,
) -> Result<Found, Error> {
    let mut on_cpu = OnCpu::new(definitions, cpu);
    let expansion = definitions.expand_vendors(metric, scope, &mut on_cpu)?;
    Ok(on_cpu.finish(label(metric) + modifier(scope), expansion))
}

struct OnCpu<'a> {
    definitions: &'a Definitions,
    cpu: Cpu,
    /// By their names in the formula.
    events: BTreeMap<String, Event>,
    lacks: Vec<String>,
}

impl<'a> OnCpu<'a> {
    fn new(definitions: &'a Definitions, cpu: Cpu) -> Self {
        Self { definitions, cpu, events: BTreeMap::new(), lacks: Vec::new() }
    }

    fn finish(self, name: String, expansion: Expansion) -> Found {
        let inputs = || expansion.formula.inputs().iter().map(|input| &input.name);
        if let Some(lack) = inputs().find(|input| self.lacks.contains(input)) {
            return Err(lack.clone());
        }
        let events = inputs()
            .filter_map(|input| Some((input.clone(), self.events.get(input)?.clone())))
            .collect();
        let uncore = inputs().filter_map(|input| uncore_event(self.definitions, input)).collect();
        Ok(Expanded { name, expansion, events, uncore })
    }

    fn lack(&mut self, name: &str) -> Formula {
        self.lacks.push(name.into());
        Formula::name(name)
    }

    fn event(&mut self, text: &str, scope: Option<Scope>) -> Result<Formula, Error> {
        if let Some(("has_event", subject)) = question(text)
            && !is_of_another_unit(self.definitions, subject)
        {
            let has_it = self.input(subject, None).is_ok_and(|own| {
                own.formula.inputs().iter().all(|input| !self.lacks.contains(&input.name))
            });
            return Ok(Formula::number(has_it.into()));
        }
        // The processor need not be this machine's, so a constant keeps its name.
        if question(text).is_some() {
            return Ok(Formula::name(text));
        }
        if text.starts_with('#') {
            return constant_name(text).map(Formula::name);
        }
        let scope = scope.filter(|_| without_modifiers(text).1.is_none());
        let scoped = [text, modifier(scope)].concat();
        if is_of_another_unit(self.definitions, text) {
            return Ok(Formula::name(text));
        }
        // A retirement latency comes from samples.
        if text.ends_with(":R") || text.ends_with("/R") {
            return Ok(self.lack(text));
        }
        match core_event(&scoped, self.cpu) {
            Some(event) => self.events.insert(scoped.clone(), event),
            None if needs_core(text)? => return Ok(self.lack(text)),
            None => return Ok(Formula::name(text)),
        };
        Ok(Formula::name(scoped))
    }
}

impl Inputs for OnCpu<'_> {
    fn is_native(&self, name: &str) -> bool {
        self.cpu.recognises(name)
    }

    fn has_core_type(&self, name: &str) -> bool {
        self.cpu.core_type() == Some(name)
    }

    fn input(&mut self, text: &str, scope: Option<Scope>) -> Result<Expansion, Error> {
        let (name, own_scope) = without_modifiers(text);
        if self.is_native(name) {
            return self.event(text, scope).map(Expansion::from);
        }
        let generic = names::of_hardware(name);
        let of_linux = generic.as_deref().and_then(|name| Rule::of_linux(name, self.cpu));
        if let Some(rule) = of_linux.filter(|rule| rule.formula != "-") {
            let formula = self.event(rule.formula, own_scope.or(scope))?;
            return Ok(Expansion { is_approximate: !rule.note.is_empty(), ..formula.into() });
        }
        let Some(preset) = Preset::find(generic.as_deref().unwrap_or(name)) else {
            return self.event(text, scope).map(Expansion::from);
        };
        let Some(mapping) = preset.on(Platform::Cpu(self.cpu)) else {
            return Ok(self.lack(name).into());
        };
        let inputs = mapping.formula.inputs().iter();
        let parts = inputs.map(|input| self.event(&input.name, own_scope.or(scope)));
        let formula = mapping.formula.substitute(&parts.collect::<Result<Vec<_>, _>>()?);
        let formula = formula.expect("mappings are short");
        Ok(Expansion { is_approximate: mapping.is_approximate, ..formula.into() })
    }
}
