//! What presets and the inputs of formulas are on this machine.

use std::collections::BTreeMap;

use hwtally_pmu::formula::Formula;
use hwtally_pmu::{Mapping, Metric, Platform, Preset, Rule};
use hwtally_report::{Cause, Reason, Scope, Source, reason};

use super::definitions::{Expansion, Inputs};
use super::names::{self, Generic};
use super::parse::{self, Form, Spec};
use super::resolve::Resolver;
use super::{Event, Kind, Modes, Perf, constants};
use crate::error::{Error, ErrorKind, error};
use crate::event::emulated;
use crate::machine::Core;
use crate::machine::no_pmu;
use crate::settings::{Settings, SourceChoice};

/// Turns the names in formulas into events.
pub(super) struct Lookup<'a> {
    /// Its list is of no account.
    resolver: Resolver<'a>,
    pub settings: &'a Settings,
    /// The event behind each name in the formulas given so far.
    pub inputs: BTreeMap<String, Event>,
}

impl<'a> Lookup<'a> {
    pub fn new(resolver: Resolver<'a>, settings: &'a Settings) -> Self {
        Self { resolver, settings, inputs: BTreeMap::new() }
    }

    /// Whether `name` means one of our metrics or groups though the vendor has it too.
    pub fn prefers_built_in(&self, name: &str) -> Result<bool, Error> {
        let is_spelled_so = Metric::all().any(|own| own.name == name || own.group == name);
        let is_ours = Metric::find(name).is_some() || name.eq_ignore_ascii_case("TopdownL1");
        // The engine has none of the vendor's events.
        Ok(is_spelled_so || is_ours && self.settings.chooses_engine()?)
    }

    /// What `name` comes to, if it is a preset that neither the kernel nor a source knows itself.
    pub fn preset(&mut self, name: &str, scope: Option<Scope>) -> Result<Option<Expansion>, Error> {
        if let Some(generic) = names::of_hardware(name) {
            return self.generic(&generic, scope);
        }
        let preset = names::find(name).is_none().then(|| Preset::find(name)).flatten();
        let Some(preset) = preset.filter(|_| !self.is_native(name)) else { return Ok(None) };
        let in_engine = emulated::find(name).is_some();
        let is_hardware = |name: &&str| matches!(names::find(name), Some(Generic::Hardware(..)));
        let generic = preset.names().find(is_hardware);
        let is_cycles = generic == Some("cycles");
        if preset.name == emulated::ESTIMATE
            || is_cycles && self.settings.source()? == SourceChoice::Emulated
        {
            return self.on_engine(preset, scope);
        }
        if is_cycles && self.resolver.machine.core_pmus().is_empty() && hwtally_engine::PRESENT {
            let remedy = "for the engine's estimate, choose its source with --source emulated or HWTALLY_SOURCE=emulated";
            let why = reason(Cause::NoPmu, no_pmu().what(), remedy);
            let kind = Kind::Unavailable(Source::Hardware, why);
            return Ok(Some(self.add(preset.name, scope, kind).into()));
        }
        // The kernel knows these two on every processor, and may have a counter set aside for each.
        if let Some(generic @ ("instructions" | "cycles")) = generic {
            return self.input(generic, scope).map(Some);
        }
        let found = match self.settings.chooses_engine()? {
            true if in_engine => None,
            true => self.on_engine(preset, scope)?,
            false => self.on_cores(preset, generic, scope)?,
        };
        if found.is_some() || in_engine {
            return Ok(found);
        }
        let kind = Kind::Unavailable(Source::Hardware, self.why_not(preset)?);
        Ok(Some(self.add(preset.name, scope, kind).into()))
    }

    /// What one of the kernel's generic names comes to, if the kernel's event is not simply what the
    /// name says. An event that is near is kept, and one that is not gives way to the preset.
    fn generic(&mut self, name: &str, scope: Option<Scope>) -> Result<Option<Expansion>, Error> {
        if self.resolver.machine.core_pmus().is_empty() {
            return Ok(None);
        }
        let cores = self.resolver.machine.cores()?.iter();
        let mut rules = cores.filter_map(|core| Rule::of_linux(name, core.cpu));
        let Some(rule) = rules.find(|rule| !rule.note.is_empty()) else { return Ok(None) };
        if self.is_native(name) || self.settings.chooses_engine()? {
            return Ok(None);
        }
        if rule.formula != "-" {
            return Ok(Some(Expansion { is_approximate: true, ..self.event(name, scope)?.into() }));
        }
        let preset = Preset::find(name).expect("the tests find a preset for each");
        let found = self.on_cores(preset, None, scope)?;
        Ok(found.or_else(|| {
            let what = format!("this processor has no events for it, and {}", rule.note);
            let why = reason(Cause::Unsupported, what, "`hwtally list` shows what it has");
            Some(self.add(name, scope, Kind::Unavailable(Source::Hardware, why)).into())
        }))
    }

    fn on_engine(
        &mut self,
        preset: Preset,
        scope: Option<Scope>,
    ) -> Result<Option<Expansion>, Error> {
        let Some(mapping) = preset.on(Platform::Engine) else { return Ok(None) };
        let formula = self.write_out(&mapping, |this, name| this.event(name, scope))?;
        Ok(Some(Expansion { is_approximate: mapping.is_approximate, ..formula.into() }))
    }

    fn on_cores(
        &mut self,
        preset: Preset,
        generic: Option<&str>,
        scope: Option<Scope>,
    ) -> Result<Option<Expansion>, Error> {
        let cores = self.resolver.machine.cores()?;
        let mapping = |core: &'a Core| Some((core, preset.on(Platform::Cpu(core.cpu))?));
        let counted = cores.iter().filter(|core| self.settings.counts_on(core.label()));
        let mapped: Vec<_> = counted.filter_map(mapping).collect();
        let is_approximate = mapped.iter().any(|(_, mapping)| mapping.is_approximate);
        let partial = mapped.len() < self.resolver.machine.core_pmus().len();
        let formula = match &mapped[..] {
            // For a model that we do not know, the kernel's choice of event is the best guess.
            [] => {
                let generic = generic.filter(|_| cores.iter().all(|core| !core.is_known));
                let guess = generic.map(|generic| self.event(generic, scope)).transpose()?;
                return Ok(guess.map(|guess| Expansion { is_approximate: true, ..guess.into() }));
            }
            [(core, mapping)] => self.write_out(mapping, |this, name| {
                let label =
                    if partial { format!("{name} on {} only", core.label()) } else { name.into() };
                Ok(this.add(&label, scope, on_each(&[(core, name)], partial, false)?))
            })?,
            _ => self.on_hybrid(preset, &mapped, partial, scope)?,
        };
        Ok(Some(Expansion { is_approximate, ..formula.into() }))
    }

    /// The sum over core types, each of which has a mapping of its own.
    fn on_hybrid(
        &mut self,
        preset: Preset,
        mapped: &[(&Core, Mapping)],
        partial: bool,
        scope: Option<Scope>,
    ) -> Result<Formula, Error> {
        let singles =
            mapped.iter().map(|(core, mapping)| Some((*core, mapping.formula.as_name()?)));
        if let Some(singles) = singles.collect::<Option<Vec<_>>>() {
            return Ok(self.add(preset.name, scope, on_each(&singles, partial, false)?));
        }
        let mut shares = Vec::new();
        for (core, mapping) in mapped {
            shares.push(self.write_out(mapping, |this, name| {
                let kind = on_each(&[(core, name)], partial, true)?;
                let extent = if partial { " in part" } else { "" };
                Ok(this.add(&format!("{name} on {}{extent}", core.label()), scope, kind))
            })?);
        }
        Ok(Formula::sum(shares))
    }

    /// A mapping, with this machine's constants and with what `event` makes of each other name.
    fn write_out(
        &mut self,
        mapping: &Mapping,
        mut event: impl FnMut(&mut Self, &str) -> Result<Formula, Error>,
    ) -> Result<Formula, Error> {
        let part = |name: &str| match name.starts_with('#') {
            true => self.constant(name),
            false if name == "tsc" => self.event(name, None),
            false => event(self, name),
        };
        let names = mapping.formula.inputs().iter().map(|input| input.name.as_str());
        let parts = names.map(part).collect::<Result<Vec<_>, _>>()?;
        Ok(mapping.formula.substitute(&parts).expect("mappings are short"))
    }

    fn why_not(&self, preset: Preset) -> Result<Reason, Error> {
        if self.resolver.machine.core_pmus().is_empty() {
            return Ok(no_pmu());
        }
        let cores = self.resolver.machine.cores()?.iter();
        let mut rules = cores.filter_map(|core| preset.rule(Platform::Cpu(core.cpu)));
        let lack = match rules.find(|rule| rule.formula == "-") {
            Some(rule) => &format!("this processor has no events for it: {}", rule.note),
            None => "this processor has no events for it",
        };
        let (what, remedy) = match (self.settings.chooses_engine()?, preset.on(Platform::Engine)) {
            (true, _) => ("the counting engine has no events for it", "count it with a PMU"),
            (false, Some(_)) => {
                (lack, "choose the source `emulated`, with --source or HWTALLY_SOURCE")
            }
            (false, None) => (lack, "`hwtally list` shows what it has"),
        };
        Ok(reason(Cause::Unsupported, what, remedy))
    }

    fn constant(&mut self, name: &str) -> Result<Formula, Error> {
        if let Some((function, subject)) = constants::question(name) {
            return Ok(Formula::number(self.answer(function, subject)? as f64));
        }
        let name = constants::constant_name(name)?;
        let level = constants::LINES.iter().position(|line| *line == name);
        if let Some(level) = level
            && self.settings.chooses_engine()?
        {
            let geometry = self.settings.models()?.geometry;
            let [first, last] = geometry.data_lines();
            return Ok(Formula::number([first, geometry.second_line(), last][level].into()));
        }
        Ok(match constants::value(name, self.settings) {
            Some(value) => Formula::number(value as f64),
            None => {
                let why =
                    reason(Cause::Unsupported, "the system does not tell", "write the number");
                self.add(name, None, Kind::Unavailable(Source::Kernel, why))
            }
        })
    }

    /// What one of perf's functions that ask about the machine gives.
    fn answer(&self, function: &str, subject: &str) -> Result<usize, Error> {
        // How many PMUs count it.
        let sources = || {
            let events =
                Resolver { list: subject, ..self.resolver }.events(&only_spec(subject)?)?;
            let of = |event: &Event| match &event.kind {
                Kind::Perf(perf) => perf.encodings.len(),
                Kind::Unavailable(..) => 0,
                _ => 1,
            };
            Ok::<usize, Error>(events.iter().map(of).sum())
        };
        match function {
            "source_count" => sources(),
            "has_event" => Ok(sources().is_ok_and(|count| count > 0).into()),
            _ => Ok(constants::is_processor(subject, self.resolver.machine)?.into()),
        }
    }

    /// An event that is no preset.
    fn event(&mut self, text: &str, scope: Option<Scope>) -> Result<Formula, Error> {
        let resolver = Resolver { list: text, ..self.resolver };
        let spec = only_spec(text)?;
        let Ok([mut event]) = <[_; 1]>::try_from(resolver.events(&spec)?) else {
            return Err(not_one(text));
        };
        event.name = text.into();
        // A metric's `:u` is for its counts. Its time is the same in either mode.
        let is_time = match &event.kind {
            Kind::Perf(perf) => perf.modes == Modes::Joined,
            other => matches!(other, Kind::Clock(_)),
        };
        Ok(match event.scope {
            None if !is_time => self.insert(event, scope),
            _ => self.insert(event, None),
        })
    }

    fn add(&mut self, name: &str, scope: Option<Scope>, kind: Kind) -> Formula {
        self.insert(Event::new(name, kind), scope)
    }

    /// Keeps an event, narrowed to `scope`, and gives the formula that stands for it.
    fn insert(&mut self, mut event: Event, scope: Option<Scope>) -> Formula {
        event.scope = event.scope.or(scope);
        event.name += parse::modifier(scope);
        let formula = Formula::name(&event.name);
        self.inputs.insert(event.name.clone(), event);
        formula
    }
}

impl Inputs for Lookup<'_> {
    fn is_native(&self, name: &str) -> bool {
        let has_it = |core: &Core| core.cpu.recognises(name);
        !self.resolver.machine.core_pmus().is_empty()
            && self.resolver.machine.cores().is_ok_and(|cores| cores.iter().any(has_it))
            && self.settings.chooses_engine().is_ok_and(|uses| !uses)
    }

    fn has_core_type(&self, name: &str) -> bool {
        self.settings.counts_on(name)
    }

    fn input(&mut self, text: &str, scope: Option<Scope>) -> Result<Expansion, Error> {
        if text.starts_with('#') {
            return self.constant(text).map(Expansion::from);
        }
        let (name, own_scope) = parse::without_modifiers(text);
        match self.preset(name, own_scope.or(scope))? {
            Some(expansion) => Ok(expansion),
            None => self.event(text, scope).map(Expansion::from),
        }
    }
}

/// One event, made of a native one on each of these core types.
fn on_each(events: &[(&Core, &str)], partial: bool, is_share: bool) -> Result<Kind, Error> {
    let (mut encodings, mut obstacle) = (Vec::new(), None);
    for (core, name) in events {
        match core.request_named(name)? {
            Ok(encoding) => encodings.push(encoding),
            Err(why) => obstacle = Some(why),
        }
    }
    Ok(match obstacle {
        Some(why) if encodings.is_empty() => Kind::Unavailable(Source::Hardware, why),
        _ => {
            let partial = partial || obstacle.is_some();
            Kind::Perf(Perf { partial, is_share, ..Perf::new(encodings) })
        }
    })
}

fn only_spec(text: &str) -> Result<Spec<'_>, Error> {
    let specs: Vec<_> = parse::parse(text)?.into_iter().flat_map(|item| item.specs).collect();
    match <[_; 1]>::try_from(specs) {
        Ok([spec]) if !matches!(spec.form, Form::Definition(_)) => Ok(spec),
        _ => Err(not_one(text)),
    }
}

fn not_one(text: &str) -> Error {
    error(ErrorKind::InvalidDefinition, format!("`{text}` is not one event"))
        .help("name each event on its own, and add them up")
}
