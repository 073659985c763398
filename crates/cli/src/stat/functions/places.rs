//! Numbers the places that the engine or the samples ask about, and tells the functions and lines at each.
//!
//! A place in a file is a chain of frames. A JIT may name its code long after the engine has asked,
//! so a place there is one piece of code at one moment, and is named when the command has ended.

mod generated;
mod problems;
pub mod runtimes;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use hwtally_engine::{Boundary, Locator, Moment, Object};
use hwtally_profile::{
    Detail, Inlined, KernelSymbols, Location, NO_SYMBOL, SourceLine, SymbolId, Symbols,
};
use hwtally_report::profile::KERNEL;
use rustc_hash::FxHashMap;

use super::only::Only;
use crate::failure::in_words;
pub use generated::map_path;
use generated::{Jits, Lineage};
pub use problems::is_file;

const GENERATED: &str = "[generated code]";
const GONE: &str = "deleted or replaced during the run";

/// A function at a place, and the source file and line that it is at.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub name: Arc<str>,
    pub object: Arc<str>,
    pub line: Option<SourceLine>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Place {
    object: usize,
    code: Code,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Code {
    InFile { symbol: Option<SymbolId>, inlined: Vec<Inlined>, line: Option<SourceLine> },
    Generated { address: u64, moment: Moment },
    InKernel(usize),
    Unknown,
}

/// Where the names of an object's code come from.
enum Names {
    Symbols(Box<Symbols>),
    Jit(Lineage),
    Kernel(KernelSymbols),
    /// Why its file could not be read.
    Unread(String),
    None,
}

#[derive(Default)]
pub struct Places {
    detail: Detail,
    only: Only,
    object_numbers: HashMap<Object, usize>,
    /// Each one's path, or a name in brackets.
    objects: Vec<(Arc<str>, Names)>,
    place_numbers: FxHashMap<Place, usize>,
    places: Vec<Place>,
    /// The offsets that have been looked up, by object and start: their end, and their place.
    located: BTreeMap<(usize, u64), (u64, usize)>,
    demangled: RefCell<FxHashMap<(usize, SymbolId), Arc<str>>>,
    pub jits: Jits,
}

impl Places {
    pub fn new(detail: Detail, only: Only) -> Self {
        Self { detail, only, ..Self::default() }
    }

    pub fn only(&self) -> &Only {
        &self.only
    }

    pub fn object_of(&self, place: usize) -> usize {
        self.places[place].object
    }

    pub fn is_generated(&self, place: usize) -> bool {
        matches!(self.places[place].code, Code::Generated { .. })
    }

    /// The names of all functions in the files, and of those that have run.
    pub fn all_names(&self) -> impl Iterator<Item = String> {
        let in_files =
            (0..self.objects.len()).filter_map(|it| self.symbols(it)).flat_map(Symbols::names);
        let frames = (0..self.places.len()).flat_map(|place| self.frames(place));
        in_files.chain(frames.map(|frame| frame.name.to_string()))
    }

    pub fn all(&self) -> &[Place] {
        &self.places
    }

    /// The function that holds the code of a place, and then each that was inlined into it there.
    /// An outer frame is at the line of the inlined call. Ask once the command has ended.
    pub fn frames(&self, place: usize) -> Vec<Frame> {
        let Place { object, code } = &self.places[place];
        let (path, names) = &self.objects[*object];
        let frame = |name, line| Frame { name, object: path.clone(), line };
        match (code, names) {
            (Code::InFile { symbol, inlined, line }, Names::Symbols(symbols)) => {
                let mut demangled = self.demangled.borrow_mut();
                let holder = symbol.map_or(NO_SYMBOL.into(), |symbol| {
                    let name = demangled.entry((*object, symbol));
                    name.or_insert_with(|| symbols.name(symbol).into()).clone()
                });
                let names = [holder].into_iter().chain(inlined.iter().map(|it| it.name.clone()));
                let lines = inlined.iter().map(|it| it.call.clone()).chain([line.clone()]);
                names.zip(lines).map(|(name, line)| frame(name, line)).collect()
            }
            (&Code::Generated { address, moment }, Names::Jit(lineage)) => {
                let Some(function) = self.jits.find(lineage, address, moment) else {
                    return vec![frame(NO_SYMBOL.into(), None)];
                };
                let object = function.script.unwrap_or_else(|| GENERATED.into());
                let line = function.line.filter(|_| self.detail >= Detail::Lines);
                vec![Frame { name: function.name, object, line }]
            }
            (&Code::InKernel(symbol), Names::Kernel(all)) => {
                vec![frame(all.name(symbol).into(), None)]
            }
            _ => vec![frame(NO_SYMBOL.into(), None)],
        }
    }

    /// Whether a place is among the stubs through which code calls other objects.
    pub fn is_stub(&self, place: usize) -> bool {
        self.has_symbol(place, Symbols::is_stub)
    }

    /// Whether it is in what is left of a function whose start was split off.
    pub fn is_rest(&self, place: usize) -> bool {
        self.has_symbol(place, Symbols::is_rest)
    }

    fn has_symbol(&self, place: usize, is_meant: fn(&Symbols, SymbolId) -> bool) -> bool {
        let Place { object, code: Code::InFile { symbol: Some(symbol), .. } } = self.places[place]
        else {
            return false;
        };
        self.symbols(object).is_some_and(|symbols| is_meant(symbols, symbol))
    }

    /// Those of an object, if it is a file that could be read.
    pub fn symbols(&self, object: usize) -> Option<&Symbols> {
        match &self.objects[object].1 {
            Names::Symbols(symbols) => Some(symbols),
            _ => None,
        }
    }

    /// The number of `object`, whose file `open` gives if that is needed.
    pub fn object_in(
        &mut self,
        object: Object,
        open: impl FnOnce(&Object) -> io::Result<File>,
    ) -> usize {
        let lineage = self.jits.note(&object);
        if let Some(&number) = self.object_numbers.get(&object) {
            return number;
        }
        let path = object.path.to_string_lossy();
        let path = path.strip_suffix(" (deleted)").unwrap_or(&path);
        let names = if let Some(lineage) = lineage {
            Names::Jit(lineage)
        } else if path == KERNEL {
            Names::Kernel(KernelSymbols::parse(
                fs::read_to_string("/proc/kallsyms").unwrap_or_default(),
            ))
        } else if path.starts_with('/') || object.version != [0; 3] {
            let symbols = self.read(open(&object), &object);
            symbols.map_or_else(Names::Unread, |symbols| Names::Symbols(symbols.into()))
        } else {
            Names::None
        };
        self.objects.push((if path.is_empty() { GENERATED } else { path }.into(), names));
        self.object_numbers.insert(object, self.objects.len() - 1);
        self.objects.len() - 1
    }

    fn read(&self, file: io::Result<File>, object: &Object) -> Result<Symbols, String> {
        let file = file.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => GONE.into(),
            _ => format!("unreadable ({})", in_words(&error)),
        })?;
        if file.metadata().as_ref().map(version).ok() != Some(object.version) {
            return Err(GONE.into());
        }
        Symbols::read(file, &object.path, self.detail).ok_or("not a sound ELF file".into())
    }

    fn number(&mut self, object: usize, code: Code) -> usize {
        *self.place_numbers.entry(Place { object, code }).or_insert_with_key(|place| {
            self.places.push(place.clone());
            self.places.len() - 1
        })
    }
}

/// What tells a file from any that later takes its place.
pub fn version(file: &Metadata) -> [u64; 3] {
    Object::version_of(file.ino(), file.size(), file.mtime(), file.mtime_nsec())
}

impl Locator for Places {
    fn object(&mut self, object: Object) -> usize {
        self.object_in(object, |object| File::open(&object.path))
    }

    fn place(&mut self, object: usize, offset: u64, moment: Moment) -> (usize, Range<u64>) {
        match &self.objects[object].1 {
            Names::Symbols(symbols) => {
                let mut before = self.located.range((object, 0)..=(object, offset));
                if let Some((&(_, start), &(end, place))) = before.next_back()
                    && offset < end
                {
                    return (place, start..end);
                }
                let Location { symbol, inlined, line, offsets, .. } = symbols.locate(offset);
                let place = self.number(object, Code::InFile { symbol, inlined, line });
                self.located.insert((object, offsets.start), (offsets.end, place));
                (place, offsets)
            }
            Names::Jit(lineage) => {
                let has_lines = self.detail >= Detail::Lines && self.jits.has_lines(lineage);
                let piece = self.jits.piece(lineage, offset, moment).filter(|_| !has_lines);
                piece.unwrap_or_else(|| {
                    let place = self.number(object, Code::Generated { address: offset, moment });
                    (place, offset..offset.saturating_add(1))
                })
            }
            Names::Kernel(symbols) => {
                let code = symbols.find(offset).map_or(Code::Unknown, Code::InKernel);
                (self.number(object, code), offset..offset.saturating_add(1))
            }
            Names::Unread(_) | Names::None => (self.number(object, Code::Unknown), 0..u64::MAX),
        }
    }

    fn outline(&mut self, object: usize) -> Vec<Boundary> {
        match &self.objects[object].1 {
            Names::Symbols(symbols) => self.only.outline(symbols),
            _ => Vec::new(),
        }
    }

    fn translated(&mut self, object: usize, address: u64, moment: Moment, code: &[u8]) {
        if let Names::Jit(lineage) = &self.objects[object].1 {
            self.jits.add_piece(lineage, address, moment, code, self.places.len());
            self.places.push(Place { object, code: Code::Generated { address, moment } });
        }
    }
}
