//! Presets and metrics in terms of any processor's events.

use std::path::PathBuf;

use hwtally_pmu::internal::{Formula, Metric, Platform, Preset};
use hwtally_pmu::{Cpu, Event};

use super::constants::constant_name;
use super::definitions::{Definitions, Inputs, Meaning};
use super::names::{self, Generic};
use super::{did_you_mean, items, modifier, needs_core, without_modifiers};
use crate::Scope;
use crate::error::{Error, ErrorKind, error};

/// A preset or metric on one core type.
pub struct Written {
    /// As it was asked for; in a group, the member's name.
    pub name: String,
    /// The core type.
    pub cpu: Cpu,
    /// What it comes to there.
    pub meaning: Meaning,
    /// The inputs that take a counter.
    pub events: Vec<Event>,
}

/// The names that are no processor's own.
pub struct Vocabulary(pub Definitions);

impl Vocabulary {
    /// With the definitions in `files`, and those among `arguments`.
    pub fn new(files: &[PathBuf], arguments: &[String]) -> Result<Self, Error> {
        let mut definitions = Definitions::load(files)?;
        for text in arguments.iter().filter(|text| Definitions::inline_name(text).is_some()) {
            definitions.add_inline(text)?;
        }
        Ok(Self(definitions))
    }

    /// What an argument is on each core type that has its events. `None` if it is for the catalogue.
    pub fn argument(&self, text: &str, models: &[Cpu]) -> Result<Option<Vec<Written>>, Error> {
        let text = Definitions::inline_name(text).unwrap_or(text);
        let (name, scope) = without_modifiers(text);
        let is_own = self.0.get(name).is_some();
        if !is_own && models.iter().any(|model| model.recognises(name)) {
            return Ok(None);
        }
        let names = if is_own || Metric::find(name).is_some() || Preset::find(name).is_some() {
            vec![text.to_owned()]
        } else {
            let members = Metric::group(name).into_iter();
            members.map(|metric| [metric.name, modifier(scope)].concat()).collect()
        };
        let (mut found, mut first_lack) = (Vec::new(), None);
        for name in &names {
            for core in models.iter().flat_map(|model| model.core_types()) {
                match self.write_out(name, core)? {
                    Ok(written) => found.push(written),
                    Err(lack) => first_lack = first_lack.or(Some(lack)),
                }
            }
        }
        match first_lack {
            Some(lack) if found.is_empty() => {
                let need =
                    if lack == name { String::new() } else { format!(", which {name} needs") };
                let message = format!("{} has no events for {lack}{need}", models[0]);
                let help =
                    format!("`hwtally list --cpu {} --kind preset` shows what it has", models[0]);
                Err(error(ErrorKind::UnknownEvent, message).help(help))
            }
            _ => Ok((!names.is_empty()).then_some(found)),
        }
    }

    /// What to say of an argument that `model` does not know, if there is more than its catalogue can.
    pub fn advice(&self, text: &str, model: Cpu) -> Option<Error> {
        let refuse = |message, help: &str| Some(error(ErrorKind::UnknownEvent, message).help(help));
        let (name, _) = without_modifiers(text);
        if items(text).is_ok_and(|items| items.iter().map(|item| item.1).sum::<usize>() > 1) {
            return refuse(
                format!("`{text}` is a list"),
                "give each event as an argument of its own",
            );
        }
        if let Some(Generic::Clock(_) | Generic::Software(..)) = names::find(name) {
            let help = "leave it out: clocks and the kernel's events fit beside any others";
            return refuse(format!("`{name}` takes no counter"), help);
        }
        let help = did_you_mean(name, self.0.portable_names())?;
        refuse(format!("unknown event `{name}` on {model}"), &help)
            .filter(|_| model.similar_names(name).is_empty())
    }

    /// A preset or metric on `cpu`, or else the name of an input that it lacks.
    pub fn write_out(&self, name: &str, cpu: Cpu) -> Result<Result<Written, String>, Error> {
        let mut on_cpu = OnCpu { cpu, events: Vec::new(), lacks: Vec::new() };
        let meaning = self.0.expand(name, None, &mut on_cpu).transpose();
        let meaning = meaning.unwrap_or_else(|| on_cpu.input(name, None))?;
        let OnCpu { events, lacks, .. } = on_cpu;
        let inputs = || meaning.formula.inputs().iter().map(|input| &input.name);
        if let Some(lack) = inputs().find(|input| lacks.contains(input)) {
            return Ok(Err(lack.clone()));
        }
        let event = |input: &String| events.iter().find(|event| event.text() == input).cloned();
        let events = inputs().filter_map(event).collect();
        Ok(Ok(Written { name: name.into(), cpu, meaning, events }))
    }
}

struct OnCpu {
    cpu: Cpu,
    events: Vec<Event>,
    lacks: Vec<String>,
}

impl OnCpu {
    fn lack(&mut self, name: &str) -> Formula {
        self.lacks.push(name.into());
        Formula::name(name)
    }

    fn event(&mut self, text: &str, scope: Option<Scope>) -> Result<Formula, Error> {
        // The processor need not be this machine's, so a constant keeps its name.
        if text.starts_with('#') {
            return constant_name(text).map(Formula::name);
        }
        let scoped =
            [text, modifier(scope.filter(|_| without_modifiers(text).1.is_none()))].concat();
        match self.cpu.encode(&scoped) {
            Ok(event) => self.events.push(event),
            Err(_) if needs_core(text)? => return Ok(self.lack(text)),
            Err(_) => return Ok(Formula::name(text)),
        }
        Ok(Formula::name(scoped))
    }
}

impl Inputs for OnCpu {
    fn is_native(&self, name: &str) -> bool {
        self.cpu.recognises(name)
    }

    fn input(&mut self, text: &str, scope: Option<Scope>) -> Result<Meaning, Error> {
        let (name, own_scope) = without_modifiers(text);
        let Some(preset) = Preset::find(name).filter(|_| !self.is_native(name)) else {
            return self.event(text, scope).map(Meaning::from);
        };
        let Some(mapping) = preset.on(Platform::Cpu(self.cpu)) else {
            return Ok(self.lack(name).into());
        };
        let inputs = mapping.formula.inputs().iter();
        let parts = inputs.map(|input| self.event(&input.name, own_scope.or(scope)));
        let formula = mapping.formula.substitute(&parts.collect::<Result<Vec<_>, _>>()?);
        let formula = formula.expect("mappings are short");
        Ok(Meaning { is_approximate: mapping.is_approximate, ..formula.into() })
    }
}
