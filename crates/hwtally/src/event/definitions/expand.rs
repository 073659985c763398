//! Writes a metric out in full, down to the events that some platform counts.

use std::collections::BTreeMap;

use hwtally_pmu::formula::{Formula, MAX_NESTING, SyntaxError};
use hwtally_pmu::{Metric, Preset, VendorMetric};
use hwtally_report::Scope;

use super::{Definition, Definitions, vendor};
use crate::error::{Error, ErrorKind, error};
use crate::event::emulated;
use crate::event::{names, parse};

/// A preset or metric, written out as a formula over the events of one platform.
///
/// ```
/// use hwtally::catalog::{Catalog, Cpu};
///
/// let encoded = Catalog::new(&[])?.encode("ipc", &[Cpu::named("pentium3")?])?;
/// let ipc = encoded[0].expansion.as_ref().unwrap();
/// assert_eq!(ipc.formula.to_string(), "INST_RETIRED / cycles");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Expansion {
    /// Its inputs are events, clocks and `#constants`.
    pub formula: Formula,
    /// The unit of the value.
    pub unit: Option<String>,
    /// Whether it is a metric, as against a preset or an event.
    pub is_metric: bool,
    /// Whether any preset in it only resembles its name.
    pub is_approximate: bool,
}

impl From<Formula> for Expansion {
    fn from(formula: Formula) -> Self {
        Self { formula, unit: None, is_metric: false, is_approximate: false }
    }
}

/// The platform that a metric is written out for.
pub trait Inputs {
    /// Whether it has an event of this name, which then hides a built-in metric.
    fn is_native(&self, name: &str) -> bool;

    /// Whether it counts on a hybrid's core type of this name.
    fn has_core_type(&self, name: &str) -> bool;

    /// What an event, preset or `#constant` is there. `scope` holds unless `text` has its own.
    fn input(&mut self, text: &str, scope: Option<Scope>) -> Result<Expansion, Error>;
}

impl Definitions {
    /// What `text` comes to, if it is a metric: the user's, or else a built-in one.
    ///
    /// # Errors
    /// If a formula on the way is ill-formed, has an unknown name, or uses itself.
    pub fn expand(
        &self,
        text: &str,
        scope: Option<Scope>,
        inputs: &mut dyn Inputs,
    ) -> Result<Option<Expansion>, Error> {
        Expander::new(self, inputs).metric(text, scope)
    }

    /// What one of the vendor's metrics comes to, in its unit.
    pub(crate) fn expand_vendors(
        &self,
        metric: &VendorMetric,
        scope: Option<Scope>,
        inputs: &mut dyn Inputs,
    ) -> Result<Expansion, Error> {
        Expander::new(self, inputs).in_its_unit(metric, scope)
    }

    /// The formula that is 1 where `metric` is past its threshold, if it has one that is sound here.
    pub(crate) fn expand_threshold(
        &self,
        metric: &VendorMetric,
        scope: Option<Scope>,
        inputs: &mut dyn Inputs,
    ) -> Option<Expansion> {
        let (name, formula) = (vendor::PAST_THRESHOLD.into(), metric.threshold.clone()?);
        let own = VendorMetric { name, formula, scale: 1.0, unit: None, ..metric.clone() };
        self.expand_vendors(&own, scope, inputs).ok()
    }

    /// The names of the presets and of all metrics.
    pub(crate) fn portable_names(&self) -> impl Iterator<Item = &str> {
        let built_in = Preset::all().flat_map(Preset::names).chain(Metric::all().map(|m| m.name));
        built_in.map(|name| -> &str { name }).chain(self.iter().map(|own| &*own.name))
    }

    /// Whether a word with hyphens is one name, and so no subtraction.
    fn is_name(&self, word: &str) -> bool {
        self.get(word).is_some()
            || names::find(word).is_some()
            || emulated::find(word).is_some()
            || Preset::find(word).is_some()
    }
}

struct Expander<'a> {
    definitions: &'a Definitions,
    inputs: &'a mut dyn Inputs,
    /// The metrics that are being written out, the outermost first.
    open: Vec<&'a str>,
    /// Without this, metrics that each use the next few would take exponential time.
    done: BTreeMap<(&'a str, Option<Scope>), Expansion>,
    /// The same for the vendor's, by name and core type, before scaling.
    done_of_vendor: BTreeMap<(&'a str, Option<&'a str>, Option<Scope>), Expansion>,
}

/// Who wrote a formula.
#[derive(Clone, Copy)]
enum Author<'a> {
    Us,
    User(&'a Definition),
    Vendor(&'a VendorMetric),
}

impl<'a> Expander<'a> {
    fn new(definitions: &'a Definitions, inputs: &'a mut dyn Inputs) -> Self {
        let (open, done, done_of_vendor) = Default::default();
        Self { definitions, inputs, open, done, done_of_vendor }
    }

    fn in_its_unit(
        &mut self,
        metric: &'a VendorMetric,
        scope: Option<Scope>,
    ) -> Result<Expansion, Error> {
        let plain = self.unscaled(metric, scope)?;
        let formula = vendor::scaled(plain.formula, metric.scale).map_err(refusal)?;
        Ok(Expansion { formula, unit: metric.unit.clone(), ..plain })
    }

    fn unscaled(
        &mut self,
        metric: &'a VendorMetric,
        scope: Option<Scope>,
    ) -> Result<Expansion, Error> {
        let key = (&*metric.name, metric.core_type.as_deref(), scope);
        if let Some(expansion) = self.done_of_vendor.get(&key) {
            return Ok(expansion.clone());
        }
        self.enter(&metric.name)?;
        let expansion = self.formula(&metric.formula, Author::Vendor(metric), scope);
        self.open.pop();
        expansion.inspect(|own| _ = self.done_of_vendor.insert(key, own.clone()))
    }

    /// What a name in a formula comes to.
    fn part(
        &mut self,
        name: &str,
        author: Author,
        scope: Option<Scope>,
    ) -> Result<Expansion, Error> {
        let Author::Vendor(user) = author else {
            let metric = self.metric(name, scope).transpose();
            return metric.unwrap_or_else(|| self.inputs.input(name, scope));
        };
        let is_meant = |other: &&VendorMetric| {
            other.name == name
                && other.name != user.name
                && (other.core_type.is_none() || other.core_type == user.core_type)
        };
        if let Some(other) = self.definitions.of_vendor().find(is_meant) {
            return self.unscaled(other, scope);
        }
        if let Some(mean) = self.definitions.retirement_latency(name) {
            return Ok(Expansion { is_approximate: true, ..Formula::number(mean).into() });
        }
        let input = self.inputs.input(&vendor::spelling(user, name), scope)?;
        let formula = vendor::scaled(input.formula, vendor::factor(name)).map_err(refusal)?;
        Ok(Expansion { formula, ..input })
    }

    fn metric(&mut self, text: &str, scope: Option<Scope>) -> Result<Option<Expansion>, Error> {
        let (name, own_scope) = parse::without_modifiers(text);
        let scope = own_scope.or(scope);
        let own = self.definitions.get(name);
        let (name, formula, unit) = match (own, Metric::find(name)) {
            (Some(own), _) => (&*own.name, &*own.formula, own.unit.as_deref()),
            (None, Some(metric)) if !self.inputs.is_native(name) => {
                (metric.name, metric.formula, Some(metric.unit).filter(|unit| !unit.is_empty()))
            }
            _ => return self.of_vendor(name, scope),
        };
        if let Some(expansion) = self.done.get(&(name, scope)) {
            return Ok(Some(expansion.clone()));
        }
        self.enter(name)?;
        let expansion = self.formula(formula, own.map_or(Author::Us, Author::User), scope);
        self.open.pop();
        let expansion = Expansion { unit: unit.map(String::from), ..expansion? };
        self.done.insert((name, scope), expansion.clone());
        Ok(Some(expansion))
    }

    /// The vendor's metric of this name, unless that is an event's too.
    fn of_vendor(&mut self, name: &str, scope: Option<Scope>) -> Result<Option<Expansion>, Error> {
        let is_meant = |metric: &&VendorMetric| {
            metric.name == name
                && metric.core_type.as_ref().is_none_or(|own| self.inputs.has_core_type(own))
        };
        match self.definitions.of_vendor().filter(is_meant).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            _ if self.definitions.is_name(name) || self.inputs.is_native(name) => Ok(None),
            [metric] => self.in_its_unit(metric, scope).map(Some),
            _ => {
                let message = format!("each core type has a metric `{name}` of its own");
                let help = "choose one with --cputype, or ask for all with -M";
                Err(error(ErrorKind::AmbiguousEvent, message).help(help))
            }
        }
    }

    fn enter(&mut self, name: &'a str) -> Result<(), Error> {
        let (message, help) = match self.open.iter().position(|open| *open == name) {
            Some(first) => {
                let chain = [&self.open[first..], &[name]].concat().join(" -> ");
                let help = "break the cycle; a metric that uses an event needs a name of its own";
                (format!("`{name}` is defined in terms of itself: {chain}"), help)
            }
            None if self.open.len() == MAX_NESTING => {
                (format!("metrics are nested past the limit of {MAX_NESTING} levels"), "join some")
            }
            None => {
                self.open.push(name);
                return Ok(());
            }
        };
        Err(error(ErrorKind::InvalidDefinition, message).help(help))
    }

    fn formula(
        &mut self,
        text: &str,
        author: Author,
        scope: Option<Scope>,
    ) -> Result<Expansion, Error> {
        let locate = |error, span| match author {
            Author::User(own) => own.locate(error, span),
            _ => error,
        };
        let refuse = |why: SyntaxError| locate(refusal(why.clone()), why.span);
        let formula =
            Formula::parse_with(text, &|word| self.definitions.is_name(word)).map_err(refuse)?;
        let (mut parts, mut is_approximate) = (Vec::new(), false);
        // What the machine lacks is no fault in a branch that `has_event` rules out.
        let mut unknown = Vec::new();
        for input in formula.inputs() {
            let part = match self.part(&input.name, author, scope) {
                Err(error)
                    if error.kind() == ErrorKind::UnknownEvent && text.contains("has_event") =>
                {
                    unknown.push((&input.name, locate(error, input.span.clone())));
                    Formula::name(&input.name).into()
                }
                part => part.map_err(|error| locate(error, input.span.clone()))?,
            };
            is_approximate |= part.is_approximate;
            parts.push(part.formula);
        }
        let too_large = |why| refuse(SyntaxError { span: 0..text.len(), ..why });
        let whole = formula.substitute(&parts).map_err(too_large)?;
        let is_needed = |name: &String| whole.inputs().iter().any(|input| input.name == *name);
        if let Some((_, error)) = unknown.into_iter().find(|(name, _)| is_needed(name)) {
            return Err(error);
        }
        Ok(Expansion { formula: whole, unit: None, is_metric: true, is_approximate })
    }
}

fn refusal(SyntaxError { message, help, .. }: SyntaxError) -> Error {
    error(ErrorKind::InvalidDefinition, message).help(help)
}
