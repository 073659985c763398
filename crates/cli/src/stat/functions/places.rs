//! Numbers the functions, or the lines, that the engine asks about.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use hwtally_engine::{Count, Counts, Locator, Object};
use hwtally_profile::{Location, SymbolId, Symbols};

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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    pub object: usize,
    pub symbol: Option<SymbolId>,
    /// The number of its source file, and its line there.
    pub line: Option<(usize, u32)>,
}

#[derive(Default)]
pub struct Places {
    with_lines: bool,
    object_numbers: HashMap<Object, usize>,
    /// Each one's name; and if it is a file, its symbols or why those are unknown.
    objects: Vec<(String, Option<Result<Symbols, String>>)>,
    place_numbers: HashMap<Place, usize>,
    places: Vec<Place>,
    file_numbers: HashMap<Arc<str>, usize>,
    files: Vec<Arc<str>>,
}

impl Places {
    pub fn new(with_lines: bool) -> Self {
        Self { with_lines, ..Self::default() }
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
                Some(Ok(symbols)) if self.with_lines && !symbols.has_lines() => {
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
        Symbols::read(file, &object.path, self.with_lines).ok_or("not a sound ELF file".into())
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
            _ if is_memory || !path.starts_with('/') => (path.into(), None),
            _ => (path.into(), Some(self.open(&object))),
        });
        self.object_numbers.insert(object, self.objects.len() - 1);
        self.objects.len() - 1
    }

    fn place(&mut self, object: usize, offset: u64) -> (usize, Range<u64>) {
        let (symbol, line, around) = match &self.objects[object].1 {
            Some(Ok(symbols)) => {
                let Location { symbol, line, offsets, .. } = symbols.locate(offset);
                (symbol, line, offsets)
            }
            _ => (None, None, 0..u64::MAX),
        };
        let line = line.map(|(file, line)| {
            let known = self.file_numbers.get(file).copied();
            let number = known.unwrap_or_else(|| {
                self.files.push(file.into());
                self.file_numbers.insert(file.into(), self.files.len() - 1);
                self.files.len() - 1
            });
            (number, line)
        });
        let number =
            self.place_numbers.entry(Place { object, symbol, line }).or_insert_with_key(|&place| {
                self.places.push(place);
                self.places.len() - 1
            });
        (*number, around)
    }
}
