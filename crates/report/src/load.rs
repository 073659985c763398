//! Saves results and opens them, even after an editor or a shell has changed their encoding.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::error::Category;

use crate::error::LoadError;
use crate::format::{FORMAT, Region, Report};
use crate::profile::Function;
use crate::text::{decode, in_words};
use crate::value::{Record, Status};
use crate::whole_file;

/// Brackets within brackets: room for the deepest regions, and little enough for any stack.
const DEEPEST: usize = 512;
const LARGEST: u64 = 1 << 30;

/// The text of a saved result, in a format that this release reads.
///
/// ```
/// let json = r#"{"format": 1, "command": ["make"], "events": []}"#;
/// let saved = hwtally_report::Saved::new("stdin".as_ref(), json.into())?;
/// assert!(!saved.is_heat_map());
/// assert_eq!(saved.report()?.command, ["make"]);
/// # Ok::<(), hwtally_report::LoadError>(())
/// ```
pub struct Saved<'a> {
    path: &'a Path,
    text: String,
    is_heat_map: bool,
}

impl<'a> Saved<'a> {
    /// Reads a file.
    ///
    /// # Errors
    /// If it cannot be read, is no saved result, is cut short, or has a later format.
    pub fn read(path: &'a Path) -> Result<Self, LoadError> {
        let too_large = || invalid(path, "is larger than 1 GiB", "save fewer intervals or cells");
        if path.metadata().is_ok_and(|file| file.len() > LARGEST) {
            return Err(too_large());
        }
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|mut file| {
            // A device or a core dump is turned away by its first bytes, not read to its end.
            file.by_ref().take(4096).read_to_end(&mut bytes)?;
            let is_text = !bytes.windows(4).any(|four| four == [0; 4]);
            file.take(if is_text { LARGEST } else { 0 }).read_to_end(&mut bytes)
        });
        read.map_err(|why| unreadable(path, &why))?;
        if bytes.len() as u64 > LARGEST {
            return Err(too_large());
        }
        let not_text = |line| invalid(path, format_args!("is not text, from line {line}"), SAVE);
        Self::new(path, decode(&bytes).map_err(not_text)?.into_owned())
    }

    /// As [`Saved::read`], for text that came from `path` by another way.
    pub fn new(path: &'a Path, text: String) -> Result<Self, LoadError> {
        #[derive(Deserialize)]
        struct Heading {
            format: u64,
            layers: Option<IgnoredAny>,
        }
        match text.trim_start().chars().next() {
            None => return Err(invalid(path, "is empty", SAVE)),
            Some('{') => {}
            Some(_) => return Err(invalid(path, "is not a result in JSON", SAVE)),
        }
        if nesting(&text) > DEEPEST {
            return Err(invalid(path, format_args!("nests deeper than {DEEPEST}"), SAVE));
        }
        let saved = Self { path, text, is_heat_map: false };
        let Heading { format, layers } = saved.parse()?;
        match format {
            0 => Err(saved.damaged("there is no format 0")),
            _ if format > FORMAT.into() => Err(invalid(
                path,
                format_args!("has format {format}, and this release reads up to format {FORMAT}"),
                "open it with a newer hwtally",
            )),
            _ => Ok(Self { is_heat_map: layers.is_some(), ..saved }),
        }
    }

    /// Whether it is a heat map rather than a report.
    pub fn is_heat_map(&self) -> bool {
        self.is_heat_map
    }

    /// The report in it.
    pub fn report(&self) -> Result<Report, LoadError> {
        if self.is_heat_map {
            let help = "`hwtally report` shows heat maps";
            return Err(invalid(self.path, "is a heat map, not a report", help));
        }
        let report: Report = self.parse()?;
        match contradiction(&report) {
            Some(Record { name, status, .. }) => Err(self
                .damaged(format_args!("the value of `{name}` does not suit its status, {status}"))),
            None => Ok(report),
        }
    }

    /// What it holds, as a type of the caller's.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, LoadError> {
        let mut json = serde_json::Deserializer::from_str(&self.text);
        json.disable_recursion_limit();
        let value = T::deserialize(&mut json).map_err(|why| match why.classify() {
            Category::Eof => {
                let what = format_args!("is cut short at line {}", why.line());
                invalid(self.path, what, "copy it again, or measure again")
            }
            _ => self.damaged(why),
        })?;
        json.end().map(|()| value).map_err(|why| {
            let what = format_args!("goes on after its end, at line {}", why.line());
            invalid(self.path, what, "keep each result alone in a file: use -o, without --append")
        })
    }

    /// The error for a fault that the caller has found in it.
    pub fn damaged(&self, why: impl Display) -> LoadError {
        invalid(self.path, format_args!("is not a sound result: {why}"), SAVE)
    }
}

impl Report {
    /// Opens a saved report.
    ///
    /// # Errors
    /// As for [`Saved::read`], and if it is damaged or a heat map.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, LoadError> {
        Saved::read(path.as_ref())?.report()
    }

    /// Saves it as JSON.
    ///
    /// # Errors
    /// If the file cannot be written whole. What was there then stays.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        whole_file::write(path.as_ref(), self.to_json().as_bytes())
    }
}

const SAVE: &str = "save one with `hwtally stat --format json -o FILE`, with -o of profile, bench or suite, or with HWTALLY_OUTPUT";

pub(crate) fn unreadable(path: &Path, why: &io::Error) -> LoadError {
    let message = format!("cannot read `{}`: {}", path.display(), in_words(why));
    LoadError { is_io: true, message, help: "check the name and the permissions" }
}

pub(crate) fn invalid(path: &Path, what: impl Display, help: &'static str) -> LoadError {
    LoadError { is_io: false, message: format!("`{}` {what}", path.display()), help }
}

/// How deep the brackets of `json` go.
fn nesting(json: &str) -> usize {
    let (mut depth, mut deepest, mut in_string) = (0_usize, 0, false);
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => drop(bytes.next()),
            (b'{' | b'[', false) => (depth, deepest) = (depth + 1, deepest.max(depth + 1)),
            (b'}' | b']', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    deepest
}

/// A value that is missing and has a number, or the reverse.
fn contradiction(report: &Report) -> Option<&Record> {
    fn among(records: &[Record]) -> Option<&Record> {
        records.iter().find(|record| record.value.is_some() == (record.status == Status::Missing))
    }
    fn within(regions: &[Region]) -> Option<&Record> {
        regions.iter().find_map(|region| {
            among(&region.events).or(among(&region.exclusive)).or_else(|| within(&region.children))
        })
    }
    let intervals = &report.intervals;
    let mut threads = report.threads.iter().chain(intervals.iter().flat_map(|i| &i.threads));
    (among(&report.events).or(among(&report.metrics)).or(within(&report.regions)))
        .or_else(|| {
            report.functions.iter().find_map(|Function { events, lines, .. }| {
                among(events).or_else(|| lines.iter().find_map(|line| among(&line.events)))
            })
        })
        .or_else(|| intervals.iter().find_map(|interval| among(&interval.events)))
        .or_else(|| threads.find_map(|thread| among(&thread.events).or(within(&thread.regions))))
        .or_else(|| report.benchmarks.iter().find_map(contradiction))
}
