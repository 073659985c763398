//! Users' own metrics, and the writing out of any metric as a formula over events.

mod expand;
mod file;
mod likwid;
mod vendor;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use expand::{Expansion, Inputs};
use hwtally_pmu::{Extras, Metric};
pub use vendor::PAST_THRESHOLD;
pub(crate) use vendor::label;

use super::parse::{self, Form, Inline};
use crate::error::{Error, ErrorKind, error};
use crate::sys;

/// The metrics that the user has defined. Of two with one name, the later counts.
///
/// A formula is looked at only when its metric is asked for, so a faulty one spoils no other.
#[derive(Clone, Debug, Default)]
pub struct Definitions {
    written: Vec<Definition>,
    /// The place of each name's last definition.
    latest: BTreeMap<String, usize>,
    /// Has the vendor's metrics, which come after all other names.
    pub(crate) extras: Option<Arc<Extras>>,
}

/// One of the user's metrics.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Definition {
    pub name: String,
    pub formula: String,
    pub unit: Option<String>,
    pub description: Option<String>,
    /// The group of LIKWID's from which it was translated.
    likwid_group: Option<String>,
    origin: Arc<Origin>,
    /// Where the formula starts in the text of its origin.
    start: usize,
    /// Whether a backslash there starts one of TOML's escapes.
    is_escaped: bool,
}

/// A file of definitions, or a list that has some inline.
#[derive(Debug)]
struct Origin {
    path: Option<PathBuf>,
    text: String,
}

impl Definitions {
    /// Reads the files that `HWTALLY_DEFINITIONS` names, and then `files`.
    ///
    /// # Errors
    /// If one cannot be read, or is not laid out as a definitions file.
    pub fn load(files: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let mut all = Self::default();
        // An error quotes its file, which a set-user-id program's caller may have no right to read.
        let listed = std::env::var_os("HWTALLY_DEFINITIONS").filter(|_| !sys::is_privileged());
        let listed = listed.unwrap_or_default();
        for path in std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()) {
            all.add(file::read(&path, "HWTALLY_DEFINITIONS names it")?);
        }
        for path in files {
            all.add(file::read(path.as_ref(), "check the name and its permissions")?);
        }
        Ok(all)
    }

    fn add(&mut self, definitions: impl IntoIterator<Item = Definition>) {
        for mut definition in definitions {
            // Groups give one title to different metrics, and each must keep its own.
            if let Some(group) = &definition.likwid_group
                && self.get(&definition.name).is_some_and(|old| old.formula != definition.formula)
            {
                definition.name = likwid::identifier(&format!("{group} {}", definition.name));
            }
            self.latest.insert(definition.name.clone(), self.written.len());
            self.written.push(definition);
        }
    }

    /// The name that `text` defines, if it is one `name = formula`.
    pub fn inline_name(text: &str) -> Option<&str> {
        match parse::parse(text).ok()?.as_slice() {
            [item] => match item.specs[0].form {
                Form::Definition(inline) => Some(inline.name),
                _ => None,
            },
            _ => None,
        }
    }

    /// Takes in each `name = formula` of a list of events.
    ///
    /// # Errors
    /// If the list is ill-formed, or gives a second formula to a name that was defined inline.
    pub fn add_inline(&mut self, list: &str) -> Result<(), Error> {
        let origin = Arc::new(Origin { path: None, text: list.into() });
        for spec in parse::parse(list)?.iter().flat_map(|item| &item.specs) {
            let Form::Definition(Inline { name, unit, formula }) = spec.form else { continue };
            if self.get(name).is_some_and(|old| old.origin.path.is_none() && old.formula != formula)
            {
                let twice =
                    error(ErrorKind::InvalidDefinition, format!("`{name}` is defined twice"));
                return Err(twice.help("give each formula a name of its own").at(list, name));
            }
            self.add([Definition {
                name: name.into(),
                formula: formula.into(),
                unit: unit.map(String::from),
                description: None,
                likwid_group: None,
                origin: Arc::clone(&origin),
                start: formula.as_ptr().addr() - list.as_ptr().addr(),
                is_escaped: false,
            }]);
        }
        Ok(())
    }

    /// The definition of exactly this name.
    pub fn get(&self, name: &str) -> Option<&Definition> {
        self.latest.get(name).map(|&place| &self.written[place])
    }

    /// Whether the user has a group of this name.
    pub(crate) fn has_group(&self, name: &str) -> bool {
        self.written.iter().any(|own| own.likwid_group.as_deref() == Some(name))
    }

    /// The names of the metrics in a group: the user's, or else a built-in one.
    pub(crate) fn group(&self, name: &str) -> Vec<&str> {
        let is_member = |own: &&Definition| own.likwid_group.as_deref() == Some(name);
        let mut names: Vec<_> =
            self.written.iter().filter(is_member).map(|own| &*own.name).collect();
        if names.is_empty() {
            names.extend(Metric::group(name).into_iter().map(|metric| -> &str { metric.name }));
        }
        names
    }

    /// The definitions that count, in the order in which they were written.
    pub fn iter(&self) -> impl Iterator<Item = &Definition> {
        let counts = |own: &&Definition| self.get(&own.name).is_some_and(|d| std::ptr::eq(d, *own));
        self.written.iter().filter(counts)
    }
}

impl Definition {
    /// Points an error at these bytes of the formula.
    fn locate(&self, error: Error, span: std::ops::Range<usize>) -> Error {
        if self.likwid_group.is_some() {
            return self.origin.locate(error, self.start..self.origin.text.len());
        }
        let in_origin = |offset: usize| match self.is_escaped {
            true => self.start + file::escaped_length(&self.origin.text[self.start..], offset),
            false => self.start + offset,
        };
        self.origin.locate(error, in_origin(span.start)..in_origin(span.end))
    }
}

impl Origin {
    fn locate(&self, error: Error, span: std::ops::Range<usize>) -> Error {
        let text = &self.text;
        let [start, end] = [span.start, span.end].map(|at| text.floor_char_boundary(at));
        let Some(path) = &self.path else { return error.in_definition("", text, start..end) };
        let first = text[..start].rfind('\n').map_or(0, |at| at + 1);
        let line = text[first..].lines().next().unwrap_or_default();
        let number = text[..first].matches('\n').count() + 1;
        let column = text[first..start].chars().count() + 1;
        let within = |at: usize| (at.max(start) - first).min(line.len());
        let place = format!("{}:{number}:{column}: ", path.display());
        error.in_definition(&place, line, within(start)..within(end))
    }
}
