//! Presets and metrics in terms of any processor's events.

use std::collections::BTreeMap;

use hwtally_pmu::formula::Formula;
use hwtally_pmu::{Cpu, Event, Metric, Platform, Preset, Rule};

use super::encode::core_event;
use crate::Scope;
use crate::error::{Error, ErrorKind, error};
use crate::event::constants::{constant_name, question};
use crate::event::definitions::{Definitions, Expansion, Inputs};
use crate::event::{modifier, names, needs_core, without_modifiers};

/// A preset or metric on one core type.
pub(super) struct Expanded {
    /// As it was asked for; in a group, the member's name.
    pub name: String,
    pub expansion: Expansion,
    /// The inputs that take a counter.
    pub events: Vec<Event>,
}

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
    let (mut found, mut first_lack) = (Vec::new(), None);
    for name in &names {
        for core in cpus.iter().flat_map(|cpu| cpu.core_types()) {
            match expand(definitions, name, core)? {
                Ok(expanded) => found.push(expanded),
                Err(lack) => first_lack = first_lack.or(Some(lack)),
            }
        }
    }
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

/// A preset or metric on `cpu`, or else the name of an input that it lacks.
pub(super) fn expand(
    definitions: &Definitions,
    name: &str,
    cpu: Cpu,
) -> Result<Result<Expanded, String>, Error> {
    let mut on_cpu = OnCpu { cpu, events: BTreeMap::new(), lacks: Vec::new() };
    let expansion = definitions.expand(name, None, &mut on_cpu).transpose();
    let expansion = expansion.unwrap_or_else(|| on_cpu.input(name, None))?;
    let OnCpu { events, lacks, .. } = on_cpu;
    let inputs = || expansion.formula.inputs().iter().map(|input| &input.name);
    if let Some(lack) = inputs().find(|input| lacks.contains(input)) {
        return Ok(Err(lack.clone()));
    }
    let event = |input: &String| events.get(input).cloned();
    let events = inputs().filter_map(event).collect();
    Ok(Ok(Expanded { name: name.into(), expansion, events }))
}

struct OnCpu {
    cpu: Cpu,
    /// By their names in the formula.
    events: BTreeMap<String, Event>,
    lacks: Vec<String>,
}

impl OnCpu {
    fn lack(&mut self, name: &str) -> Formula {
        self.lacks.push(name.into());
        Formula::name(name)
    }

    fn event(&mut self, text: &str, scope: Option<Scope>) -> Result<Formula, Error> {
        // The processor need not be this machine's, so a constant keeps its name.
        if question(text).is_some() {
            return Ok(Formula::name(text));
        }
        if text.starts_with('#') {
            return constant_name(text).map(Formula::name);
        }
        let scope = scope.filter(|_| without_modifiers(text).1.is_none());
        let scoped = [text, modifier(scope)].concat();
        match core_event(&scoped, self.cpu) {
            Some(event) => self.events.insert(scoped.clone(), event),
            None if needs_core(text)? => return Ok(self.lack(text)),
            None => return Ok(Formula::name(text)),
        };
        Ok(Formula::name(scoped))
    }
}

impl Inputs for OnCpu {
    fn is_native(&self, name: &str) -> bool {
        self.cpu.recognises(name)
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
