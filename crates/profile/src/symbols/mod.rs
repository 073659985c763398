//! The symbols and source lines of one ELF file.
//!
//! The sections that are needed are read at once and nothing is mapped, as the profiled command may
//! change the file later. They are parsed bit by bit, as addresses are looked up.

pub(crate) mod debug_files;
mod dwarf;
pub(crate) mod elf;
pub(crate) mod faults;
mod go;
mod range_map;
mod table;
pub(crate) mod unwind;

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use memchr::memmem::Finder;

use crate::demangle::{demangle, is_cold, is_rest};
use dwarf::Dwarf;
use elf::ElfFile;
use faults::Faults;
use range_map::RangeMap;
pub use table::STUBS;
use table::Table;
use unwind::{UnwindRange, UnwindRanges};

/// The name of code that has none. If it has an unwind range, its address comes first.
pub const NO_SYMBOL: &str = "(no symbol)";

/// Finds the function and the source line at an offset in a program or library.
///
/// Offsets are those in the file, as `/proc/PID/maps` gives them, so they hold wherever it is loaded.
///
/// ```
/// # use std::{fs::File, path::Path};
/// use hwtally_profile::{Detail, Symbols};
///
/// let path = Path::new("tests/elf/aarch64");
/// let symbols = Symbols::read(File::open(path)?, path, Detail::Lines).expect("an ELF file");
/// # let offset = std::fs::read(path)?.windows(8).position(|it| it == b"in first").unwrap() as u64;
/// let location = symbols.locate(offset);
/// assert_eq!(symbols.name(location.symbol.unwrap()), "first");
/// assert_eq!(location.line, Some(("/src/sample.c".into(), 10)));
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Symbols {
    /// The offsets of each segment in the file, and its address.
    segments: Vec<(Range<u64>, u64)>,
    table: Table,
    unwind_ranges: UnwindRanges,
    is_stripped: bool,
    /// Go's names are not mangled, and `main.cold` is a function of its own.
    is_go: bool,
    dwarf: Option<Dwarf>,
    detail: Detail,
    faults: Faults,
}

/// How much is told of an offset. Each takes longer than the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// The function that holds the code.
    #[default]
    Functions,
    /// Its source line too.
    Lines,
    /// The functions that were inlined there too.
    Inlined,
}

/// A source file, and a line in it.
pub type SourceLine = (Arc<str>, u32);

/// A call that the compiler replaced with the code of the function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Inlined {
    /// Where the call is.
    pub call: Option<SourceLine>,
    /// The function that was called, named as a symbol would be.
    pub name: Arc<str>,
}

/// One function of a file. [`Symbols::name`] names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SymbolId(Function);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Function {
    /// Its index in the table.
    Named(usize),
    /// The address of its unwind range.
    Unnamed(u64),
}

impl SymbolId {
    /// Whether a symbol names it. If not, it is known only by its unwind range.
    pub fn is_named(self) -> bool {
        matches!(self.0, Function::Named(_))
    }
}

/// What is at an offset.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The function that holds the code.
    pub symbol: Option<SymbolId>,
    /// The calls that were inlined into it here, outermost first.
    pub inlined: Vec<Inlined>,
    /// The line of the innermost function.
    pub line: Option<SourceLine>,
    /// Offsets that have the same functions and lines, among them the one asked about.
    pub offsets: Range<u64>,
}

impl Symbols {
    /// Reads `file`, which was opened at `path`. What was stripped from it is sought where debuggers
    /// seek it. `None` unless it is an ELF file with sound headers.
    pub fn read(file: File, path: &Path, detail: Detail) -> Option<Self> {
        let (program, faults) = (ElfFile::new(file, path)?, Faults::default());
        let with_lines = detail >= Detail::Lines;
        let is_whole = program.has_symbols() && (!with_lines || program.has_lines());
        let debug = if is_whole { None } else { debug_files::debug_file(&program, &faults) };
        let both = || [&program].into_iter().chain(&debug);

        let mut table = Table::default();
        let unstripped = both().find(|file| file.has_symbols());
        faults.check(".symtab", table.add_symbols(&unstripped.unwrap_or(&program).elf()));
        let is_stripped = unstripped.is_none() && !add_spared(&program, &mut table, &faults);
        table.finish();

        let described = both().find(|file| with_lines && file.has_lines());
        Some(Self {
            segments: program.segments(),
            table,
            unwind_ranges: UnwindRanges::read(&program, &faults),
            is_stripped,
            is_go: go::is_go(&program),
            dwarf: described.map(|file| Dwarf::read(file, path, &faults)),
            detail,
            faults,
        })
    }

    /// The functions and the source lines at `offset`.
    pub fn locate(&self, offset: u64) -> Location {
        let Some((segment, base)) = self.segments.iter().find(|(all, _)| all.contains(&offset))
        else {
            return Location { offsets: offset..offset.saturating_add(1), ..Location::default() };
        };
        let address = base.saturating_add(offset - segment.start);
        let (named, mut around) = self.table.find(address);
        let symbol = named.map(Function::Named).or_else(|| {
            let range =
                self.unwind_ranges.beside(&self.table, &self.faults).find(address, &mut around)?;
            Some(Function::Unnamed(range.start))
        });
        let (mut line, mut inlined) = (None, Vec::new());
        if let Some(dwarf) = &self.dwarf {
            line = dwarf.line(address, &mut around, self);
            if self.detail == Detail::Inlined {
                inlined = dwarf.inlined(address, &mut around, self);
            }
        }
        let before = (address - around.start).min(offset - segment.start);
        let after = (around.end - address).clamp(1, segment.end - offset);
        let offsets = offset - before..offset + after;
        Location { symbol: symbol.map(SymbolId), inlined, line, offsets }
    }

    /// The name as the source has it: demangled, and without what differs from build to build. The
    /// parts and copies that a compiler makes of a function all have its name.
    ///
    /// # Panics
    /// It may, if `symbol` is another file's.
    pub fn name(&self, symbol: SymbolId) -> String {
        match symbol.0 {
            Function::Named(index) => self.demangle(&self.table.name(index)),
            Function::Unnamed(address) => format!("{address:#x} {NO_SYMBOL}"),
        }
    }

    fn demangle(&self, symbol: &str) -> String {
        if self.is_go && !symbol.starts_with('_') { symbol.into() } else { demangle(symbol) }
    }

    /// Whether `symbol` stands for the stubs through which code calls other objects.
    pub fn is_stub(&self, symbol: SymbolId) -> bool {
        matches!(symbol.0, Function::Named(index) if self.table.name(index) == STUBS)
    }

    /// Whether `symbol` is what is left of a function whose start was split off, as `sum.part.0` is.
    pub fn is_rest(&self, symbol: SymbolId) -> bool {
        matches!(symbol.0, Function::Named(index) if is_rest(&self.table.name(index)))
    }

    /// The offsets at which functions and stubs are entered, in order. A jump to one is a tail call.
    pub fn function_starts(&self) -> Vec<u64> {
        let dot = Finder::new(".");
        let is_entered = |index| {
            self.is_go || !self.table.mentions(index, &dot) || !is_cold(&self.table.name(index))
        };
        let named = self.table.all().filter(|&(index, _)| is_entered(index)).map(|it| it.1);
        let unnamed = self.unnamed().filter(|(_, range)| !range.is_cold).map(|it| it.0);
        let functions = named.chain(unnamed).filter_map(|code| Some(self.offsets_of(code)?.start));
        let stubs = self.table.stubs.iter().filter_map(|(section, size)| {
            Some(self.offsets_of(section.clone())?.step_by(*size as usize).take(1 << 20))
        });
        let mut starts: Vec<_> = functions.chain(stubs.flatten()).collect();
        starts.sort();
        starts.dedup();
        starts
    }

    /// The offsets of the code of the functions that `picks` picks by name, in order and with no
    /// overlap. With [`Detail::Inlined`] that includes where they were inlined.
    ///
    /// `word` is in the last identifier of every such name, and may be empty. It saves demangling
    /// the rest.
    pub fn code_of(&self, word: &str, picks: impl Fn(&str) -> bool) -> Vec<Range<u64>> {
        let finder = Finder::new(word);
        let named = self.table.all().filter(|&(index, _)| self.table.mentions(index, &finder));
        let unnamed = self.unnamed().map(|(code, range)| (Function::Unnamed(range.start), code));
        let mut code: Vec<_> = (named.map(|(index, code)| (Function::Named(index), code)))
            .chain(unnamed)
            .filter_map(|(function, code)| picks(&self.name(SymbolId(function))).then_some(code))
            .collect();
        self.each_inlined(word, |name, ranges| {
            if picks(name) {
                code.extend_from_slice(ranges);
            }
        });
        let offsets = code.into_iter().filter_map(|code| Some((self.offsets_of(code)?, ())));
        RangeMap::new(offsets.collect()).iter().map(|(offsets, ())| offsets).collect()
    }

    /// The names of all functions, in order and each once. With [`Detail::Inlined`] that includes
    /// those that were only ever inlined. This is slow for a large file.
    pub fn names(&self) -> Vec<String> {
        let named = self.table.all().map(|(index, _)| self.demangle(&self.table.name(index)));
        let mut names: BTreeSet<_> = named.filter(|name| name != STUBS).collect();
        self.each_inlined("", |name, _| {
            if !names.contains(name) {
                names.insert(name.into());
            }
        });
        names.into_iter().collect()
    }

    fn each_inlined(&self, word: &str, visit: impl FnMut(&str, &[Range<u64>])) {
        if let Some(dwarf) = self.dwarf.as_ref().filter(|_| self.detail == Detail::Inlined) {
            dwarf.each_inlined(word, self, visit);
        }
    }

    fn unnamed(&self) -> impl Iterator<Item = (Range<u64>, UnwindRange)> {
        self.unwind_ranges.beside(&self.table, &self.faults).iter()
    }

    fn offsets_of(&self, addresses: Range<u64>) -> Option<Range<u64>> {
        self.segments.iter().find_map(|(offsets, base)| {
            let start = offsets.start.checked_add(addresses.start.checked_sub(*base)?)?;
            let end = start.saturating_add(addresses.end.checked_sub(addresses.start)?);
            Some(start..end.min(offsets.end)).filter(|found| !found.is_empty())
        })
    }

    /// Whether only exported functions have names.
    pub fn is_stripped(&self) -> bool {
        self.is_stripped
    }

    /// Whether lines were asked for, and the file or its debug file has some.
    pub fn has_lines(&self) -> bool {
        self.dwarf.is_some()
    }

    /// What has so far been found damaged or missing, each as a clause about the file: "its section
    /// .debug_line is damaged". That costs only the names or lines that it held.
    pub fn faults(&self) -> Vec<String> {
        self.faults.all()
    }
}

/// Adds the names that stripping has spared, besides the exported ones. Says whether there are any.
fn add_spared(program: &ElfFile, table: &mut Table, faults: &Faults) -> bool {
    if let Some(functions) = go::functions(program) {
        table.add_go(functions);
        return true;
    }
    let added = program.mini_debug_info().and_then(|bytes| match bytes.is_empty() {
        true => Some(false),
        false => table.add_symbols(&object::File::parse(&*bytes).ok()?).map(|()| true),
    });
    faults.check(".gnu_debugdata", added) == Some(true)
}
