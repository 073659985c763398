//! The symbols and source lines of one ELF file.
//!
//! What is needed is read at once and nothing is mapped, as the profiled command may change the
//! file later.

mod elf;
mod lines;
mod table;

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use object::elf::{FileHeader32, FileHeader64};
use object::{FileKind, Object, ObjectSegment, ReadCache};

use crate::demangle::demangle;
use elf::{Class, Elf};
use lines::Lines;
pub use table::STUBS;
use table::Table;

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
/// assert_eq!(location.line, Some(("/src/sample.c", 10)));
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Symbols {
    /// The offsets of each segment in the file, and its address.
    segments: Vec<(Range<u64>, u64)>,
    table: Table,
    is_stripped: bool,
    lines: Option<Lines>,
    detail: Detail,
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

/// A call that the compiler replaced with the code of the function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inlined<'a> {
    /// The source file and line of the call.
    pub call: Option<(&'a str, u32)>,
    /// The function that was called, named as a symbol would be.
    pub name: Arc<str>,
}

/// One symbol of a file. [`Symbols::name`] names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SymbolId(usize);

/// What is at an offset.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location<'a> {
    /// The function.
    pub symbol: Option<SymbolId>,
    /// The calls that were inlined into it here, outermost first.
    pub inlined: Vec<Inlined<'a>>,
    /// The source file, and the line in it, of the innermost function.
    pub line: Option<(&'a str, u32)>,
    /// Offsets that have the same functions and lines, among them the one asked about.
    pub offsets: Range<u64>,
}

impl Symbols {
    /// Reads `file`, which was opened at `path`. What was stripped from it is sought where debuggers
    /// seek it. `None` unless it is a sound ELF file.
    pub fn read(file: File, path: &Path, detail: Detail) -> Option<Self> {
        let file = ReadCache::new(file);
        match FileKind::parse(&file).ok()? {
            FileKind::Elf32 => Self::of::<FileHeader32<_>>(&file, path, detail),
            FileKind::Elf64 => Self::of::<FileHeader64<_>>(&file, path, detail),
            _ => None,
        }
    }

    fn of<C: Class>(file: &ReadCache<File>, path: &Path, detail: Detail) -> Option<Self> {
        let elf = Elf::<C>::parse(file).ok()?;
        let with_lines = detail >= Detail::Lines;
        let has_symbols = |elf: &&Elf<C>| elf.symbols().next().is_some();
        let has_lines = |elf: &&Elf<C>| elf.section_by_name(".debug_line").is_some();
        let is_whole = has_symbols(&&elf) && (!with_lines || has_lines(&&elf));
        let debug_file = if is_whole { None } else { elf::debug_file(&elf, path) };
        let debug = debug_file.as_ref().and_then(|file| Elf::<C>::parse(file).ok());
        let both = || [&elf].into_iter().chain(&debug);

        let unstripped = both().find(has_symbols);
        let segments = elf.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            (offset..offset.saturating_add(size), segment.address())
        });
        Some(Self {
            segments: segments.collect(),
            table: Table::read(unstripped.unwrap_or(&elf))?,
            is_stripped: unstripped.is_none(),
            lines: both().filter(|_| with_lines).find(has_lines).and_then(Lines::read),
            detail,
        })
    }

    /// The function and the source line at `offset`.
    pub fn locate(&self, offset: u64) -> Location<'_> {
        let Some((segment, base)) = self.segments.iter().find(|(all, _)| all.contains(&offset))
        else {
            return Location {
                symbol: None,
                inlined: Vec::new(),
                line: None,
                offsets: offset..offset.saturating_add(1),
            };
        };
        let address = base.saturating_add(offset - segment.start);
        let (symbol, mut addresses) = self.table.find(address);
        let (mut line, mut inlined) = (None, Vec::new());
        if let Some(lines) = &self.lines {
            let end;
            (line, end) = lines.find(address).unwrap_or_default();
            if self.detail == Detail::Inlined {
                inlined = lines.inlined(address);
            }
            // A line's code may run on past the end of a symbol.
            addresses = address..end.max(address.saturating_add(1)).min(addresses.end);
        }
        let before = (address - addresses.start).min(offset - segment.start);
        let after = (addresses.end - address).min(segment.end - offset);
        Location {
            symbol: symbol.map(SymbolId),
            inlined,
            line,
            offsets: offset - before..offset + after,
        }
    }

    /// The name as the source has it: demangled, and without what differs from build to build.
    ///
    /// # Panics
    /// It may, if `symbol` is another file's.
    pub fn name(&self, symbol: SymbolId) -> String {
        demangle(&String::from_utf8_lossy(self.table.name(symbol.0)))
    }

    /// Whether `symbol` stands for the stubs through which code calls other objects.
    pub fn is_stub(&self, symbol: SymbolId) -> bool {
        self.table.name(symbol.0) == STUBS.as_bytes()
    }

    /// The offsets at which functions and stubs are entered, in order. A jump to one is a tail call.
    pub fn function_starts(&self) -> Vec<u64> {
        let is_entered = |&(symbol, _): &(usize, _)| {
            !String::from_utf8_lossy(self.table.name(symbol)).contains(".cold")
        };
        let functions = self.table.all().filter(is_entered);
        let mut starts: Vec<_> =
            functions.filter_map(|(_, code)| Some(self.offsets_of(code)?.start)).collect();
        starts.sort_unstable();
        starts
    }

    /// The offsets of the code of the functions that `picks` picks by name, in order and with no
    /// overlap. With [`Detail::Inlined`] that includes where they were inlined.
    ///
    /// `word` is an identifier that is in every such name, or is empty. It saves demangling the rest.
    pub fn code_of(&self, word: &str, picks: impl Fn(&str) -> bool) -> Vec<Range<u64>> {
        let is_picked = |&(symbol, _): &(usize, _)| {
            String::from_utf8_lossy(self.table.name(symbol)).contains(word)
                && picks(&self.name(SymbolId(symbol)))
        };
        let functions = self.table.all().filter(is_picked);
        let mut code: Vec<_> = functions.filter_map(|(_, code)| self.offsets_of(code)).collect();
        code.sort_unstable_by_key(|code| code.start);
        code
    }

    /// The names of all functions, in order and each once. This is slow for a large file.
    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.table.all().map(|it| self.name(SymbolId(it.0))).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    fn offsets_of(&self, addresses: Range<u64>) -> Option<Range<u64>> {
        self.segments.iter().find_map(|(offsets, base)| {
            let start = offsets.start.checked_add(addresses.start.checked_sub(*base)?)?;
            let end = start.saturating_add(addresses.end - addresses.start).min(offsets.end);
            (start < end).then_some(start..end)
        })
    }

    /// Whether only exported functions have names.
    pub fn is_stripped(&self) -> bool {
        self.is_stripped
    }

    /// Whether lines were asked for and could be read.
    pub fn has_lines(&self) -> bool {
        self.lines.is_some()
    }
}
