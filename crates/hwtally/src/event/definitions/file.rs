//! Definitions files: TOML, with a table `[metrics]`, or else a group of LIKWID's.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use hwtally_report::text::{decode, in_words};
use toml_span::value::{Key, Table};
use toml_span::{Span, Value};

use super::{Definition, Origin, likwid};
use crate::error::{Error, ErrorKind, error};
use crate::event::parse::metric_name;

const LAYOUT: &str = "under the line [metrics], write name = \"formula\" or \
    name = { formula = \"...\", unit = \"...\", description = \"...\" }";
/// Far more than anyone writes. It ends the reading of a device, or of a file named by mistake.
const MOST_BYTES: u64 = 4 << 20;

pub(super) fn read(path: &Path, if_unreadable: &str) -> Result<Vec<Definition>, Error> {
    let refuse = |what: &str, help: &str| {
        error(ErrorKind::InvalidDefinition, format!("{}: {what}", path.display())).help(help)
    };
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes)).map_err(
        |why| {
            let message =
                format!("cannot read the definitions in {}: {}", path.display(), in_words(&why));
            error(ErrorKind::Io, message).help(if_unreadable)
        },
    )?;
    if bytes.len() as u64 > MOST_BYTES {
        return Err(refuse("it is past the limit of 4 MiB", "name a file of definitions"));
    }
    let text = decode(&bytes).map_err(|line| {
        let fault = if cfg!(feature = "report") { "neither UTF-8 nor UTF-16" } else { "not UTF-8" };
        refuse(&format!("line {line} is {fault}"), "save the file as UTF-8")
    })?;
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let origin = Arc::new(Origin { path: Some(path.into()), text });
    if likwid::is_group(&origin.text) {
        return origin.likwid_group(&path.file_stem().unwrap_or_default().to_string_lossy());
    }
    origin.definitions()
}

impl Origin {
    fn definitions(self: Arc<Self>) -> Result<Vec<Definition>, Error> {
        let root = toml_span::parse(&self.text)
            .map_err(|why| self.fault(format!("this is not TOML: {why}"), why.span))?;
        let mut all = Vec::new();
        for (key, value) in self.table(&root)? {
            if key.name != "metrics" {
                let message = format!("`{}` stands outside the table [metrics]", key.name);
                return Err(self.fault(message, key.span));
            }
            for (key, value) in self.table(value)? {
                all.push(self.definition(key, value)?);
            }
        }
        all.sort_by_key(|definition| definition.start);
        Ok(all)
    }

    fn definition(self: &Arc<Self>, name: &Key, value: &Value) -> Result<Definition, Error> {
        if name.name.is_empty() || metric_name(&name.name) != name.name {
            let message = format!("`{}` cannot be the name of a metric", name.name);
            let help = "start with a letter, and go on with letters, digits, _ and -";
            return Err(self.fault(message, name.span).help(help));
        }
        let (mut formula, mut unit, mut description) = (Some(value), None, None);
        if let Some(table) = value.as_table() {
            formula = None;
            for (key, value) in table {
                match &*key.name {
                    "formula" => formula = Some(value),
                    "unit" => unit = Some(self.string(value)?).filter(|unit| !unit.is_empty()),
                    "description" => description = Some(self.string(value)?),
                    other => return Err(self.fault(format!("unknown key `{other}`"), key.span)),
                }
            }
        }
        let formula = formula
            .ok_or_else(|| self.fault(format!("`{}` has no formula", name.name), name.span))?;
        let start = formula.span.start;
        Ok(Definition {
            name: name.name.to_string(),
            formula: self.string(formula)?,
            unit,
            description,
            likwid_group: None,
            origin: Arc::clone(self),
            start,
            is_escaped: self.text[..start].trim_end_matches('\n').ends_with('"'),
        })
    }

    fn table<'a>(&self, value: &'a Value<'a>) -> Result<&'a Table<'a>, Error> {
        value.as_table().ok_or_else(|| self.fault("this is no table".into(), value.span))
    }

    fn string(&self, value: &Value) -> Result<String, Error> {
        let text = value.as_str().map(String::from);
        text.ok_or_else(|| self.fault("this must be text in quotes".into(), value.span))
    }

    fn fault(&self, message: String, span: Span) -> Error {
        let fault = error(ErrorKind::InvalidDefinition, message).help(LAYOUT);
        self.locate(fault, span.start..span.end)
    }
}

/// How many bytes of `source`, a string with TOML's escapes, give the first `length` of its value.
pub(super) fn escaped_length(source: &str, length: usize) -> usize {
    let (mut at, mut given) = (0, 0);
    while given < length && at < source.len() {
        let unicode = |digits: usize| {
            let code = u32::from_str_radix(source.get(at + 2..at + 2 + digits)?, 16).ok()?;
            Some((2 + digits, char::from_u32(code)?.len_utf8()))
        };
        let (taken, gives) = match source.as_bytes()[at..] {
            [b'\\', b'x', ..] => unicode(2).unwrap_or((2, 1)),
            [b'\\', b'u', ..] => unicode(4).unwrap_or((2, 1)),
            [b'\\', b'U', ..] => unicode(8).unwrap_or((2, 1)),
            [b'\\', b' ' | b'\t' | b'\n', ..] => {
                (source.len() - at - source[at + 1..].trim_ascii_start().len(), 0)
            }
            [b'\\', ..] => (2, 1),
            _ => (1, 1),
        };
        (at, given) = (at + taken, given + gives);
    }
    at
}
