//! The symbols and source lines of one ELF file.
//!
//! What is needed is read at once and nothing is mapped, as the command may change the file later.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian, SectionId};
use object::read::elf::{ElfFile64, Sym};
use object::{
    CompressionFormat, Object, ObjectSection, ObjectSegment, ObjectSymbol, ReadCache, SectionKind,
};

type Elf<'a> = ElfFile64<'a, object::LittleEndian, &'a ReadCache<File>>;
type Lines = addr2line::Context<EndianSlice<'static, LittleEndian>>;

const DEBUG_FOLDER: &str = "/usr/lib/debug";
/// The stubs through which code calls other libraries have no symbols.
const STUBS: &CStr = c"(PLT)";

pub struct Code {
    /// The offsets of each segment in the file, and its address.
    segments: Vec<(Range<u64>, u64)>,
    /// In order of address, and with no overlap.
    symbols: Vec<Symbol>,
    names: Vec<u8>,
    is_stripped: bool,
    lines: Option<Lines>,
}

struct Symbol {
    addresses: Range<u64>,
    name_at: usize,
}

impl Code {
    /// `None` unless the file is ELF.
    pub fn read(file: File, path: &Path, with_lines: bool) -> Option<Self> {
        let file = ReadCache::new(file);
        let elf = Elf::parse(&file).ok()?;
        let has_symbols = |elf: &Elf| elf.symbols().next().is_some();
        let has_lines = |elf: &Elf| elf.section_by_name(".debug_line").is_some();
        let is_whole = has_symbols(&elf) && (!with_lines || has_lines(&elf));
        let debug_file = if is_whole { None } else { debug_file(&elf, path) };
        let debug = debug_file.as_ref().and_then(|file| Elf::parse(file).ok());
        let best = |has: fn(&Elf) -> bool| {
            debug.as_ref().filter(|_| !has(&elf)).filter(|debug| has(debug))
        };

        let named = best(has_symbols).unwrap_or(&elf);
        let (symbols, names) = symbols(named)?;
        let segments = elf.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            (offset..offset.saturating_add(size), segment.address())
        });
        let lined =
            Some(best(has_lines).unwrap_or(&elf)).filter(|elf| with_lines && has_lines(elf));
        let (is_stripped, lines) = (!has_symbols(named), lined.and_then(lines));
        Some(Self { segments: segments.collect(), symbols, names, is_stripped, lines })
    }

    /// The symbol and the source line at `offset`, and offsets around it that have the same.
    pub fn find(&self, offset: u64) -> (Option<usize>, Option<(&str, u32)>, Range<u64>) {
        let Some((offsets, base)) = self.segments.iter().find(|(all, _)| all.contains(&offset))
        else {
            return (None, None, offset..offset.saturating_add(1));
        };
        let address = base.saturating_add(offset - offsets.start);
        let next = self.symbols.partition_point(|symbol| symbol.addresses.end <= address);
        let (symbol, mut around) = match self.symbols.get(next) {
            Some(symbol) if symbol.addresses.start <= address => {
                (Some(next), symbol.addresses.clone())
            }
            after => {
                let start = self.symbols[..next].last().map_or(0, |before| before.addresses.end);
                (None, start..after.map_or(u64::MAX, |after| after.addresses.start))
            }
        };
        let line = self.lines.as_ref().and_then(|lines| {
            around = address..around.end.min(address.saturating_add(1));
            let (start, length, at) =
                lines.find_location_range(address, around.end).ok()?.next()?;
            around.end = around.end.max(start.saturating_add(length));
            Some((at.file?, at.line?))
        });
        // A line's code may run on past the end of a symbol.
        let limit =
            self.symbols.get(next).map_or(u64::MAX, |Symbol { addresses, .. }| match symbol {
                Some(_) => addresses.end,
                None => addresses.start,
            });
        let before = (address - around.start).min(offset - offsets.start);
        let after = (around.end.min(limit) - address).min(offsets.end - offset);
        (symbol, line, offset - before..offset + after)
    }

    pub fn name(&self, symbol: usize) -> String {
        demangle(&String::from_utf8_lossy(name_at(&self.names, self.symbols[symbol].name_at)))
    }

    pub fn is_stripped(&self) -> bool {
        self.is_stripped
    }

    pub fn has_lines(&self) -> bool {
        self.lines.is_some()
    }
}

/// The file that holds what was stripped from `elf`, where debuggers look for it.
fn debug_file(elf: &Elf, path: &Path) -> Option<ReadCache<File>> {
    let id = elf.build_id().ok().flatten()?;
    let hex: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (first, rest) = hex.split_at_checked(2)?;
    let mut paths = vec![PathBuf::from(format!("{DEBUG_FOLDER}/.build-id/{first}/{rest}.debug"))];
    if let (Ok(Some((name, _))), Some(folder)) = (elf.gnu_debuglink(), path.parent()) {
        let mirror = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        let folders = [folder.into(), folder.join(".debug"), mirror];
        paths.extend(folders.map(|folder| folder.join(OsStr::from_bytes(name))));
    }
    let files = paths.iter().filter(|path| path.is_file()).filter_map(|path| File::open(path).ok());
    files
        .map(ReadCache::new)
        .find(|file| Elf::parse(file).is_ok_and(|debug| debug.build_id() == Ok(Some(id))))
}

fn name_at(names: &[u8], at: usize) -> &[u8] {
    CStr::from_bytes_until_nul(names.get(at..).unwrap_or_default()).unwrap_or_default().to_bytes()
}

/// Those of the full table, or else the exported ones.
fn symbols(elf: &Elf) -> Option<(Vec<Symbol>, Vec<u8>)> {
    let (table, all) = match elf.symbols().next() {
        Some(_) => (elf.elf_symbol_table(), elf.symbols()),
        None => (elf.elf_dynamic_symbol_table(), elf.dynamic_symbols()),
    };
    let strings = elf.section_by_index(table.string_section()).and_then(|section| section.data());
    let mut names = strings.unwrap_or_default().to_vec();
    let mut found = Vec::new();
    let mut code_ends = Vec::new();
    for section in elf.sections() {
        let addresses = section.address()..section.address().checked_add(section.size())?;
        // In a debug file the code sections are empty, and keep only their flags.
        let flags = section.elf_section_header().sh_flags.get(object::LittleEndian);
        if flags.contains(object::elf::SHF_EXECINSTR) || section.kind() == SectionKind::Text {
            code_ends.push((section.index(), addresses.end));
            if section.name().is_ok_and(|name| name.starts_with(".plt") || name == ".iplt") {
                found.push((Symbol { addresses, name_at: names.len() }, false));
                names.extend(STUBS.to_bytes_with_nul());
            }
        }
    }
    for symbol in all {
        let in_code = code_ends.iter().find(|(index, _)| Some(*index) == symbol.section_index());
        let name_at = symbol.elf_symbol().st_name(object::LittleEndian) as usize;
        if let (Some(&(_, code_end)), 1..) = (in_code, name_at) {
            // A label in assembly has no size, and reaches up to the next symbol.
            let (start, is_label) = (symbol.address(), symbol.size() == 0);
            let end = if is_label { code_end } else { start.saturating_add(symbol.size()) };
            found.push((Symbol { addresses: start..end, name_at }, is_label));
        }
    }

    // Of the names for one address, the plainest wins: `malloc`, not `__libc_malloc`.
    let plainness = |(symbol, is_label): &(Symbol, bool)| {
        let name = name_at(&names, symbol.name_at).split(|&c| c == b'@').next().unwrap_or_default();
        (*is_label, name.iter().take_while(|&&c| c == b'_').count(), name.len(), name)
    };
    found.sort_unstable_by_key(|(symbol, _)| symbol.addresses.start);
    let mut symbols: Vec<Symbol> = Vec::new();
    let mut sized_end = 0;
    for aliases in found.chunk_by(|a, b| a.0.addresses.start == b.0.addresses.start) {
        let best = match aliases {
            [only] => only,
            _ => aliases.iter().min_by_key(|alias| plainness(alias))?,
        };
        let (Symbol { addresses, name_at }, is_label) = best;
        // What lies inside a function is part of it.
        if addresses.start < sized_end || addresses.is_empty() {
            continue;
        }
        sized_end = if *is_label { 0 } else { addresses.end };
        if let Some(last) = symbols.last_mut() {
            last.addresses.end = last.addresses.end.min(addresses.start);
        }
        symbols.push(Symbol { addresses: addresses.clone(), name_at: *name_at });
    }
    Some((symbols, names))
}

fn lines(elf: &Elf) -> Option<Lines> {
    let load = |id: SectionId| -> Result<_, ()> {
        let section = elf.section_by_name(id.name()).filter(|_| {
            !matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists | SectionId::DebugMacro)
        });
        let bytes =
            match section.map(|section| section.compressed_data()).transpose().map_err(drop)? {
                None => Vec::new(),
                Some(stored) if stored.format == CompressionFormat::None => stored.data.to_vec(),
                Some(stored) if stored.format == CompressionFormat::Zlib => {
                    let limit = stored.uncompressed_size as usize;
                    miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(stored.data, limit)
                        .map_err(drop)?
                }
                Some(_) => return Err(()),
            };
        // They are needed until the program ends.
        Ok(EndianSlice::new(&*bytes.leak(), LittleEndian))
    };
    Lines::from_dwarf(Dwarf::load(load).ok()?).ok()
}

/// The name as the source has it, without what differs from build to build.
fn demangle(symbol: &str) -> String {
    let symbol = [".llvm.", "@"]
        .iter()
        .fold(symbol, |symbol, mark| symbol.split_once(mark).map_or(symbol, |(before, _)| before));
    // Any simple C++ name would pass for one of Rust's, but gives the same text.
    if let Ok(name) = rustc_demangle::try_demangle(symbol) {
        return format!("{name:#}");
    }
    let cxx =
        symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok());
    cxx.flatten().unwrap_or_else(|| symbol.into())
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn names_are_as_in_the_source() {
        for (symbol, name) in [
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write"),
            ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
            ("_ZN5shape4areaEid", "shape::area(int, double)"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("main.(*Tree).Insert", "main.(*Tree).Insert"),
            ("f", "f"),
            ("_Zbroken", "_Zbroken"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }
}
