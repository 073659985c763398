//! Numbers the functions, or the lines, that the engine asks about.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use hwtally_engine::{Count, Counts, Locator, Moment, Object};
use hwtally_profile::{Detail, Location, SymbolId, Symbols};

use crate::failure::in_words;

pub const NO_SYMBOL: &str = "(no symbol)";
/// The most files that one problem names.
const MOST_NAMED: usize = 5;

/// Why code has no function or no line.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Gap<'a> {
    Unread(&'a str),
    Stripped,
    NoLines,
}

impl Gap<'_> {
    fn explain(&self, files: &str, percent: f64) -> String {
        let (cause, lacks, remedy) = match *self {
            Self::Unread(cause) => (cause, "function", "keep such a file as it is until the end"),
            Self::Stripped => {
                ("stripped", "function", "keep the symbols, or install debug symbols")
            }
            Self::NoLines => {
                ("no readable debug information", "line", "build with -g, or install debug symbols")
            }
        };
        let share = if percent < 0.1 { "under 0.1".into() } else { format!("{percent:.1}") };
        format!("{files}: {cause}, so {share}% of the instructions have no {lacks}; {remedy}")
    }
}

/// A function at a place, and the source file and line that it is at.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub name: Arc<str>,
    pub object: Arc<str>,
    pub line: Option<(Arc<str>, u32)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Place {
    pub object: usize,
    pub symbol: Option<SymbolId>,
    /// The line of each inlined call and the function that it calls, outermost first.
    inlined: Vec<(Option<(usize, u32)>, Arc<str>)>,
    /// The number of its source file, and its line there.
    pub line: Option<(usize, u32)>,
}

#[derive(Default)]
pub struct Places {
    detail: Detail,
    object_numbers: HashMap<Object, usize>,
    /// Each one's name; and if it is a file, its symbols or why those are unknown.
    objects: Vec<(String, Option<Result<Symbols, String>>)>,
    place_numbers: HashMap<Place, usize>,
    places: Vec<Place>,
    file_numbers: HashMap<Arc<str>, usize>,
    files: Vec<Arc<str>>,
}

impl Places {
    pub fn new(detail: Detail) -> Self {
        Self { detail, ..Self::default() }
    }

    /// The function that holds the code of a place, and then each that was inlined into it there.
    /// An outer frame is at the line of the inlined call. Ask once the command has ended.
    pub fn frames(&self, place: usize) -> Vec<Frame> {
        let place = &self.places[place];
        let (name, object) = self.names(place);
        let object = Arc::<str>::from(object);
        let names = [name.into()].into_iter().chain(place.inlined.iter().map(|it| it.1.clone()));
        let lines = place.inlined.iter().map(|it| it.0).chain([place.line]);
        let frame = |(name, line): (_, Option<_>)| {
            let line = line.map(|(file, line)| (self.file(file), line));
            Frame { name, object: object.clone(), line }
        };
        names.zip(lines).map(frame).collect()
    }

    /// Whether a place is among the stubs through which code calls other objects.
    pub fn is_stub(&self, place: usize) -> bool {
        let Place { object, symbol, .. } = self.places[place];
        self.symbols(object).zip(symbol).is_some_and(|(symbols, symbol)| symbols.is_stub(symbol))
    }

    /// Those of an object, if it is a file that could be read.
    pub fn symbols(&self, object: usize) -> Option<&Symbols> {
        self.objects[object].1.as_ref()?.as_ref().ok()
    }

    pub fn all(&self) -> &[Place] {
        &self.places
    }

    pub fn file(&self, number: usize) -> Arc<str> {
        self.files[number].clone()
    }

    /// The names of the function and of its object.
    pub fn names(&self, place: &Place) -> (String, String) {
        let (object, symbols) = &self.objects[place.object];
        let name = match (symbols, place.symbol) {
            (Some(Ok(symbols)), Some(symbol)) => symbols.name(symbol),
            _ => NO_SYMBOL.into(),
        };
        (name, object.clone())
    }

    /// Why some of these `counts` have no function or no line, and what to do.
    pub fn problems(&self, counts: &[Counts]) -> Vec<String> {
        let (mut all, mut lacking) = (0, vec![[0; 2]; self.objects.len()]);
        for (place, counts) in self.places.iter().zip(counts) {
            let instructions = counts[Count::Instructions];
            all += instructions;
            lacking[place.object][0] += instructions * u64::from(place.symbol.is_none());
            lacking[place.object][1] += instructions * u64::from(place.line.is_none());
        }

        // The files of each gap, and the instructions that it concerns.
        let mut gaps = BTreeMap::<Gap, (BTreeSet<_>, u64)>::new();
        for ((path, symbols), [function, line]) in self.objects.iter().zip(lacking) {
            let (gap, instructions) = match symbols {
                Some(Err(cause)) => (Gap::Unread(cause), function),
                Some(Ok(symbols)) if symbols.is_stripped() && function > 0 => {
                    (Gap::Stripped, function)
                }
                Some(Ok(symbols)) if self.detail >= Detail::Lines && !symbols.has_lines() => {
                    (Gap::NoLines, line)
                }
                _ => continue,
            };
            let (files, sum) = gaps.entry(gap).or_default();
            files.insert((Reverse(instructions), path));
            *sum += instructions;
        }
        let problem = |(gap, (files, sum)): (Gap, (BTreeSet<_>, u64))| {
            let named = files.iter().take(MOST_NAMED).map(|(_, path)| format!("`{path}`"));
            let more = files.len().checked_sub(MOST_NAMED + 1).map(|n| format!("{} more", n + 1));
            let files: Vec<_> = named.chain(more).collect();
            gap.explain(&files.join(", "), 100.0 * sum as f64 / all.max(1) as f64)
        };
        gaps.into_iter().map(problem).collect()
    }

    fn open(&self, object: &Object) -> Result<Symbols, String> {
        let gone = || "deleted or replaced during the run".to_owned();
        let file = File::open(&object.path).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => gone(),
            _ => format!("unreadable ({})", in_words(&error)),
        })?;
        let version = |file: std::fs::Metadata| {
            Object::version_of(file.ino(), file.size(), file.mtime(), file.mtime_nsec())
        };
        if file.metadata().map(version).ok() != Some(object.version) {
            return Err(gone());
        }
        Symbols::read(file, &object.path, self.detail).ok_or("not a sound ELF file".into())
    }
}

impl Locator for Places {
    fn object(&mut self, object: Object) -> usize {
        if let Some(&number) = self.object_numbers.get(&object) {
            return number;
        }
        let path = object.path.to_string_lossy();
        let path = path.strip_suffix(" (deleted)").unwrap_or(&path);
        // The kernel lists shared memory as deleted files.
        let is_memory =
            ["/memfd:", "/SYSV", "/dev/zero"].iter().any(|start| path.starts_with(start));
        self.objects.push(match path {
            "" => ("[generated code]".into(), None),
            _ if !object.lineage.is_empty() && !is_memory && path.starts_with('/') => (
                path.into(),
                Some(Err("deleted or replaced during the run".into()))
                    .filter(|_| !path.ends_with(".dump")),
            ),
            _ if is_memory || !path.starts_with('/') => (path.into(), None),
            _ => (path.into(), Some(self.open(&object))),
        });
        self.object_numbers.insert(object, self.objects.len() - 1);
        self.objects.len() - 1
    }

    fn place(&mut self, object: usize, offset: u64, _: Moment) -> (usize, Range<u64>) {
        let (symbol, inlined, line, around) = match &self.objects[object].1 {
            Some(Ok(symbols)) => {
                let Location { symbol, inlined, line, offsets, .. } = symbols.locate(offset);
                (symbol, inlined, line, offsets)
            }
            _ => (None, Vec::new(), None, 0..u64::MAX),
        };
        let mut numbered = |(file, line): (&str, u32)| {
            let known = self.file_numbers.get(file).copied();
            let number = known.unwrap_or_else(|| {
                self.files.push(file.into());
                self.file_numbers.insert(file.into(), self.files.len() - 1);
                self.files.len() - 1
            });
            (number, line)
        };
        let inlined = inlined.into_iter().map(|it| (it.call.map(&mut numbered), it.name)).collect();
        let place = Place { object, symbol, inlined, line: line.map(numbered) };
        let number = self.place_numbers.entry(place).or_insert_with_key(|place| {
            self.places.push(place.clone());
            self.places.len() - 1
        });
        (*number, around)
    }

    fn translated(&mut self, _: usize, _: u64, _: Moment, _: &[u8]) {}
}
