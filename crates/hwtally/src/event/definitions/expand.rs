//! Writes a metric out in full, down to the events that some platform counts.

use std::collections::BTreeMap;

use hwtally_pmu::formula::{Formula, MAX_NESTING, SyntaxError};
use hwtally_pmu::{Metric, Preset};
use hwtally_report::Scope;

use super::{Definition, Definitions};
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
        let (open, done) = (Vec::new(), BTreeMap::new());
        Expander { definitions: self, inputs, open, done }.metric(text, scope)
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
}

impl<'a> Expander<'a> {
    fn metric(&mut self, text: &str, scope: Option<Scope>) -> Result<Option<Expansion>, Error> {
        let (name, own_scope) = parse::without_modifiers(text);
        let scope = own_scope.or(scope);
        let own = self.definitions.get(name);
        let (name, formula, unit) = match (own, Metric::find(name)) {
            (Some(own), _) => (&*own.name, &*own.formula, own.unit.as_deref()),
            (None, Some(metric)) if !self.inputs.is_native(name) => {
                (metric.name, metric.formula, Some(metric.unit).filter(|unit| !unit.is_empty()))
            }
            _ => return Ok(None),
        };
        if let Some(expansion) = self.done.get(&(name, scope)) {
            return Ok(Some(expansion.clone()));
        }
        self.enter(name)?;
        let expansion =
            Expansion { unit: unit.map(String::from), ..self.formula(formula, own, scope)? };
        self.open.pop();
        self.done.insert((name, scope), expansion.clone());
        Ok(Some(expansion))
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

    /// `own` is the definition that holds `text`, if that is the user's.
    fn formula(
        &mut self,
        text: &str,
        own: Option<&Definition>,
        scope: Option<Scope>,
    ) -> Result<Expansion, Error> {
        let locate = |error, span| match own {
            Some(own) => own.locate(error, span),
            None => error,
        };
        let refuse = |SyntaxError { message, help, span }| {
            locate(error(ErrorKind::InvalidDefinition, message).help(help), span)
        };
        let formula =
            Formula::parse_with(text, &|word| self.definitions.is_name(word)).map_err(refuse)?;
        let (mut parts, mut is_approximate) = (Vec::new(), false);
        for input in formula.inputs() {
            let part = self.metric(&input.name, scope).transpose();
            let part = part.unwrap_or_else(|| self.inputs.input(&input.name, scope));
            let part = part.map_err(|error| locate(error, input.span.clone()))?;
            is_approximate |= part.is_approximate;
            parts.push(part.formula);
        }
        let too_large = |why| refuse(SyntaxError { span: 0..text.len(), ..why });
        let formula = formula.substitute(&parts).map_err(too_large)?;
        Ok(Expansion { formula, unit: None, is_metric: true, is_approximate })
    }
}
