//! Decides what each name means on this machine.

use std::sync::Arc;

use hwtally_pmu::Rule;
use hwtally_report::{Cause, Scope, Source, reason};

use super::definitions::Definitions;
use super::likwid::UnitEvent;
use super::names::{self, Generic};
use super::native::Native;
use super::parse::{self, Form, Spec, Term};
use super::{
    Encoding, Event, Flags, Kind, Modes, Perf, breakpoint, did_you_mean, terms, tracepoint, uncore,
};
use crate::error::{Error, ErrorKind, error};
use crate::event::emulated;
use crate::machine::no_pmu;
use crate::machine::{Machine, Pmu};
use crate::sys::abi;

/// Resolves lists of events that are neither presets nor metrics, in order.
pub(crate) fn resolve(
    lists: impl IntoIterator<Item: AsRef<str>>,
    machine: &Machine,
) -> Result<Vec<Event>, Error> {
    let definitions = &Definitions::default();
    let mut events = Vec::new();
    for list in lists {
        let resolver = Resolver { list: list.as_ref(), machine, definitions };
        for spec in parse::parse(resolver.list)?.iter().flat_map(|item| &item.specs) {
            events.extend(resolver.events(spec)?);
        }
    }
    Ok(events)
}

/// Whether an event is counted by a core's PMU or in its place, and not by the kernel or a clock.
///
/// # Errors
/// If it is unknown on this machine.
pub fn needs_core(text: &str) -> Result<bool, Error> {
    let needs = |event: &Event| match &event.kind {
        Kind::Perf(perf) => perf.encodings.iter().any(|encoding| encoding.core().is_some()),
        Kind::Unavailable(source, _) => *source != Source::Kernel,
        _ => false,
    };
    Ok(resolve([text], &Machine::new())?.iter().any(needs))
}

#[derive(Clone, Copy)]
pub(super) struct Resolver<'a> {
    pub list: &'a str,
    pub machine: &'a Machine,
    /// For advice on a mistyped name.
    pub definitions: &'a Definitions,
}

impl Resolver<'_> {
    /// What a spec asks for, if it is neither a preset nor a metric.
    pub fn events(&self, spec: &Spec) -> Result<Vec<Event>, Error> {
        let (mut found, own_scope) = match self.native(spec)? {
            Some((kind, scope)) => (vec![(spec.label.to_owned(), kind)], scope),
            None => (self.spec(spec)?, None),
        };
        if let [(_, Kind::Perf(perf))] = &mut found[..]
            && perf.encodings.iter().any(|encoding| encoding.core().is_some())
        {
            let cores = self.machine.cores().unwrap_or_default();
            perf.approximate |= perf.encodings.iter().any(|own| super::errata::affect(own, cores));
        }
        let scope = own_scope.or(spec.scope);
        let emulation = match spec.form {
            Form::Name(name) => emulated::find(name),
            _ => None,
        };
        // A native event's own masks and modifiers win over perf's, as in `L2_LD:I`.
        let is_own = || matches!(self.machine.native_event(spec.text, None), Ok(Some(_)));
        let flags = Some(spec.flags).filter(|&flags| flags == Flags::default() || !is_own());
        let event = |(name, kind)| {
            let event = Event { scope, emulation, ..Event::new(name, kind) };
            event.flagged(flags.unwrap_or_default()).qualified(spec, self.list, self.machine)
        };
        found.into_iter().map(event).collect()
    }

    /// What a spec means in the catalogue of this machine's processor, if it is meant for that.
    fn native(&self, spec: &Spec) -> Result<Option<Native>, Error> {
        match &spec.form {
            Form::Name(name) => {
                if let Some(event) = UnitEvent::parse(name) {
                    return Ok(Some((event.resolve(self.machine), None)));
                }
                // Only the events of a PMU in use can outrank a portable name.
                let is_portable = match names::find(name) {
                    Some(Generic::Hardware(..)) => self.machine.core_pmus().is_empty(),
                    other => other.is_some(),
                };
                if is_portable {
                    return Ok(None);
                }
                // The catalogue takes `:u` and `:k`, but not all of perf's ways to write them.
                self.machine
                    .native_event(spec.text, None)
                    .or_else(|_| self.machine.native_event(name, None))
            }
            Form::Libcpc { specification, counter } => {
                let (kind, scope) = self.machine.libcpc_event(specification, *counter)?;
                Ok(Some((kind, scope.or(Some(Scope::All)))))
            }
            // In `cpu/l2_rqsts.miss,cmask=2/` the further terms are modifiers.
            Form::Pmu { pmu, terms }
                if terms.first().is_some_and(|first| first.value.is_none()) =>
            {
                let words = terms.iter().filter(|term| !term.is_common());
                let word = |term: &Term| {
                    term.value.map_or(term.key.into(), |value| format!("{}={value}", term.key))
                };
                let is_core = pmu.starts_with("cpu")
                    || self.machine.core_pmus().iter().any(|core| core.name == *pmu);
                let in_sysfs = || {
                    self.machine
                        .pmus_named(pmu)
                        .iter()
                        .any(|pmu| terms::named_event(pmu, terms[0].key).is_some())
                };
                if !is_core || terms::generic(terms).is_some() || in_sysfs() {
                    return Ok(None);
                }
                let text = words.map(word).collect::<Vec<_>>().join(":");
                let found = self.machine.native_event(&text, Some(pmu));
                found.or_else(|refusal| self.overridden(pmu, terms).map(Some).ok_or(refusal))
            }
            _ => Ok(None),
        }
    }

    /// `pmu/NAME,umask=N/`, where as in perf the number replaces that of the name. So does the value
    /// of an extra register.
    fn overridden(&self, pmu: &str, terms: &[Term]) -> Option<Native> {
        let (name, further) = terms.split_first()?;
        further.iter().find(|term| ["umask", "offcore_rsp"].contains(&term.key))?;
        let (Kind::Perf(mut perf), scope) =
            self.machine.native_event(name.key, Some(pmu)).ok()??
        else {
            return None;
        };
        for encoding in &mut perf.encodings {
            encoding.native = None;
            for Term { key, value } in further.iter().filter(|term| !term.is_common()) {
                let number = super::parse_number(value.unwrap_or("1"))?;
                encoding.pmu.as_ref()?.field(key)?.set(&mut encoding.config, number)?;
            }
        }
        Some((Kind::Perf(perf), scope))
    }

    /// The events of one spec, with their names. Only a pattern of tracepoints gives several.
    fn spec(&self, spec: &Spec) -> Result<Vec<(String, Kind)>, Error> {
        let kind = match &spec.form {
            Form::Breakpoint(body) => Kind::Perf(breakpoint::resolve(self.list, body)?),
            Form::Pmu { pmu, terms } => self.on_pmu(pmu, terms)?,
            Form::Libcpc { .. } => unreachable!("these are native events"),
            Form::Definition(_) => return Err(self.unknown(spec.text)),
            Form::Name(name) => match (self.named(name)?, name.split_once(':')) {
                (Some(kind), _) => kind,
                // `syscalls` is both an event and a subsystem of tracepoints.
                (None, Some((head, tail))) if head != "syscalls" && self.named(head)?.is_some() => {
                    return Err(parse::unknown_modifier(tail).at(self.list, tail));
                }
                (None, Some((subsystem, event))) if is_tracepoint(subsystem, event) => {
                    // As in perf, a filter is no part of the name.
                    let rest = &spec.text[name.len()..];
                    let modifiers =
                        if rest.contains('/') { parse::modifier(spec.scope) } else { rest };
                    let is_renamed = spec.label != spec.text;
                    let label = |own| if is_renamed { spec.label.into() } else { own + modifiers };
                    let found = tracepoint::resolve(subsystem, event)?.into_iter();
                    return Ok(found
                        .map(|(name, kind): (String, _)| (label(name), kind))
                        .collect());
                }
                (None, _) => return Err(self.unknown(name)),
            },
        };
        Ok(vec![(spec.label.to_owned(), kind)])
    }

    /// What a bare name means, if anything.
    fn named(&self, name: &str) -> Result<Option<Kind>, Error> {
        if let Some(generic) = names::find(name) {
            return Ok(Some(self.generic(generic)));
        }
        if let Some(code) = terms::raw_code(name) {
            return Ok(Some(self.on_every_core(|pmu| (pmu.kind, code))));
        }
        let only_emulated = || emulated::find(name).map(|_| emulated::not_in_use());
        let uncore = || uncore::resolve(self.machine, name, None, &[]);
        Ok(self.named_in_sysfs(name, &[])?.or_else(only_emulated).or_else(uncore))
    }

    fn generic(&self, generic: Generic) -> Kind {
        match generic {
            Generic::Clock(clock) => Kind::Clock(clock),
            Generic::Software(config, modes, stand_in) => {
                let encoding = Encoding::new(abi::PERF_TYPE_SOFTWARE, config.into(), None);
                let unit = (modes == Modes::Joined).then(|| "ns".to_owned());
                Kind::Perf(Perf { modes, stand_in, unit, ..Perf::new([encoding]) })
            }
            Generic::Hardware(kind, config) => {
                self.on_every_core(|pmu| pmu.generic(kind, config, self.machine.is_hybrid()))
            }
        }
    }

    /// One event for each core type, from its `type` and `config` there.
    fn on_every_core(&self, encode: impl Fn(&Pmu) -> (u32, u64)) -> Kind {
        let encoding = |pmu: &Arc<Pmu>| {
            let (kind, config) = encode(pmu);
            Encoding::new(kind, config, Some(Arc::clone(pmu)))
        };
        match self.machine.core_pmus() {
            [] => Kind::Unavailable(Source::Hardware, no_pmu()),
            cores => Kind::Perf(Perf::new(cores.iter().map(encoding))),
        }
    }

    fn on_pmu(&self, name: &str, terms: &[Term]) -> Result<Kind, Error> {
        // The parser takes `NAME/terms/` for an event of `cpu`.
        let unit = Some(name).filter(|&name| name != "cpu");
        if let [Term { key, value: None }, further @ ..] = terms
            && let Some(kind) = uncore::resolve(self.machine, key, unit, further)
        {
            return Ok(kind);
        }
        let pmus = self.machine.pmus_named(name);
        if !pmus.is_empty() {
            return self.with_terms(&pmus, terms);
        }
        let names_a_core =
            ["cpu", "cpu_core", "cpu_atom"].contains(&name) || name.starts_with("armv");
        if names_a_core && self.machine.core_pmus().is_empty() {
            return Ok(Kind::Unavailable(Source::Hardware, no_pmu()));
        }
        // An event may stand in the place of its PMU.
        if terms.iter().all(Term::is_common)
            && let Some(kind) = self.named(name)?
        {
            return Ok(kind);
        }
        let own_unit = || uncore::resolve(self.machine, name, None, terms);
        if let Some(kind) = self.named_in_sysfs(name, terms)?.or_else(own_unit) {
            return Ok(kind);
        }
        let known: Vec<_> = self.machine.pmus().iter().map(|pmu| pmu.name.as_str()).collect();
        let help = did_you_mean(name, &known).unwrap_or("`hwtally doctor` lists the PMUs".into());
        let message = format!("this machine has no PMU named `{name}`");
        Err(error(ErrorKind::UnknownEvent, message).help(help).at(self.list, name))
    }

    fn with_terms(&self, pmus: &[Arc<Pmu>], terms: &[Term]) -> Result<Kind, Error> {
        let mut perf = terms::resolve(self.list, pmus, terms, self.machine.is_hybrid())?;
        if let Some(rule) = self.misnomer(pmus, terms) {
            if rule.formula == "-" {
                let why =
                    reason(Cause::Unsupported, rule.note, "ask for it without the PMU's name");
                return Ok(Kind::Unavailable(Source::Hardware, why));
            }
            perf.approximate = true;
        }
        let cores = perf.encodings.iter().filter_map(Encoding::core).count();
        let partial = cores > 0 && cores < self.machine.core_pmus().len();
        Ok(Kind::Perf(Perf { partial, ..perf }))
    }

    /// If `terms` name a generic event, how Linux's choice for it on `pmus` differs from the name.
    fn misnomer(&self, pmus: &[Arc<Pmu>], terms: &[Term]) -> Option<Rule> {
        let name = names::of_hardware(terms.first()?.key)?;
        let mut cores = self.machine.cores().ok()?.iter();
        cores.find_map(|core| {
            let is_meant = pmus.iter().any(|pmu| pmu.name == core.label());
            Rule::of_linux(&name, core.cpu).filter(|rule| is_meant && !rule.note.is_empty())
        })
    }

    fn named_in_sysfs(&self, name: &str, further: &[Term]) -> Result<Option<Kind>, Error> {
        let mut pmus = self.machine.pmus().to_vec();
        pmus.retain(|pmu| pmu.event(name).is_some());
        let Some(first) = pmus.first() else { return Ok(None) };
        // Core types, and like units, are parts of one whole.
        if !pmus.iter().all(|pmu| pmu.is_core && first.is_core || pmu.family() == first.family()) {
            let choices: Vec<_> = pmus.iter().map(|pmu| format!("{}/{name}/", pmu.name)).collect();
            let message = format!("several PMUs have an event named `{name}`");
            let help = format!("write {}", choices.join(" or "));
            return Err(error(ErrorKind::AmbiguousEvent, message).help(help));
        }
        self.with_terms(&pmus, &[&[Term { key: name, value: None }], further].concat()).map(Some)
    }

    fn unknown(&self, name: &str) -> Error {
        let cores = self.machine.cores().unwrap_or_default();
        let in_sysfs = self.machine.pmus().iter().flat_map(|pmu| pmu.events());
        let native = cores.iter().flat_map(|core| core.cpu.similar_names(name)).map(String::from);
        let defined = self.definitions.portable_names().map(String::from);
        let extras = self.machine.extras();
        let defined = defined
            .chain(emulated::all().map(String::from))
            .chain(self.definitions.vendor_names().map(String::from));
        let mut help = did_you_mean(name, names::all().chain(in_sysfs).chain(native).chain(defined))
            .unwrap_or("`hwtally list` searches the events, and `hwtally stat --help` shows how they are written".into());
        if let Some(core) = cores.iter().find(|core| !core.is_known) {
            help = format!("{help} ({})", core.unknown_note());
        }
        if let Some(fault) = extras.and_then(|extras| extras.faults.first()) {
            help = format!("{help} (a file was passed over: {fault})");
        } else if extras.is_none()
            && ["Topdown", "tma_", "UNC_", "unc_"].iter().any(|start| name.starts_with(start))
        {
            help = "for vendors' metrics and uncore events, set HWTALLY_EVENT_PATH to Linux's tools/perf/pmu-events".into();
        }
        let mut message = format!("unknown event `{name}`");
        let refusal = cores.first().and_then(|core| core.cpu.encode(name).err());
        if let Some(refusal) =
            refusal.filter(|refusal| refusal.kind() == hwtally_pmu::ErrorKind::OtherCpu)
        {
            message = format!("{message}: {}", refusal.message());
        }
        error(ErrorKind::UnknownEvent, message).help(help).at(self.list, name)
    }
}

/// Whether the two halves of a name could be those of a tracepoint, whose subsystems are all in
/// lower case. A lone letter is a modifier gone wrong.
fn is_tracepoint(subsystem: &str, event: &str) -> bool {
    let is_word = |text: &str| {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-*?".contains(c))
    };
    let is_lower_case = !subsystem.contains(|c: char| c.is_ascii_uppercase());
    is_word(subsystem) && is_lower_case && is_word(event) && (event.len() > 1 || event == "*")
}
