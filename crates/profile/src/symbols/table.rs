//! The functions of an ELF file, as ranges of addresses with one name each.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem::Finder;
use object::read::elf::{ElfFile, FileHeader, SectionHeader, Sym};
use object::{Architecture, Object, ObjectSection, ObjectSymbol, ReadRef, SectionKind};

use super::go::GoFunctions;

/// The name given to the stubs through which code calls other libraries. They have no symbols.
pub const STUBS: &str = "(PLT)";

#[derive(Default)]
pub struct Table {
    /// In order of address, and with no overlap.
    symbols: Vec<Symbol>,
    /// Names that end in a zero. Most are never asked for, so none is decoded until it is.
    names: Vec<u8>,
    /// The addresses of each section of stubs, and the size of one stub.
    pub stubs: Vec<(Range<u64>, u64)>,
}

#[derive(Clone)]
struct Symbol {
    addresses: Range<u64>,
    name_at: usize,
    /// A label in assembly has no size, and reaches up to the next symbol.
    is_label: bool,
}

impl Table {
    /// Adds the symbols of the full table, or else the exported ones. `None` if it is damaged.
    pub fn add_symbols<'a, R: ReadRef<'a>>(&mut self, elf: &object::File<'a, R>) -> Option<()> {
        match elf {
            object::File::Elf32(elf) => self.add_symbols_of(elf),
            object::File::Elf64(elf) => self.add_symbols_of(elf),
            _ => None,
        }
    }

    fn add_symbols_of<'a, H: FileHeader, R: ReadRef<'a>>(
        &mut self,
        elf: &ElfFile<'a, H, R>,
    ) -> Option<()> {
        let (table, all) = match elf.symbols().next() {
            Some(_) => (elf.elf_symbol_table(), elf.symbols()),
            None => (elf.elf_dynamic_symbol_table(), elf.dynamic_symbols()),
        };
        let mut code_ends = Vec::new();
        for section in elf.sections() {
            let addresses = section.address()..section.address().checked_add(section.size())?;
            // In a debug file the code sections are empty, and keep only their flags.
            let header = section.elf_section_header();
            let flags = header.sh_flags(elf.endian());
            if flags.contains(object::elf::SHF_EXECINSTR) || section.kind() == SectionKind::Text {
                code_ends.push((section.index(), addresses.end));
                if section.name().is_ok_and(|name| name.starts_with(".plt") || name == ".iplt") {
                    let size = header.sh_entsize(elf.endian()).into();
                    self.add_stubs(addresses, size);
                }
            }
        }
        if table.is_empty() {
            return Some(());
        }
        let first_name = self.names.len();
        self.names.extend(elf.section_by_index(table.string_section()).ok()?.data().ok()?);
        let architecture = elf.architecture();
        for symbol in all {
            let in_code = code_ends.iter().find(|it| Some(it.0) == symbol.section_index());
            let name_at = symbol.elf_symbol().st_name(elf.endian()) as usize;
            let (Some(&(_, code_end)), 1..) = (in_code, name_at) else { continue };
            let (name_at, is_label) = (first_name + name_at, symbol.size() == 0);
            if is_label && is_mapping_symbol(architecture, name_in(&self.names, name_at)) {
                continue;
            }
            // On 32-bit Arm the lowest bit marks Thumb code.
            let start = symbol.address() & !u64::from(architecture == Architecture::Arm);
            let end = if is_label { code_end } else { start.saturating_add(symbol.size()) };
            self.symbols.push(Symbol { addresses: start..end, name_at, is_label });
        }
        Some(())
    }

    /// Not every linker states the `size` of a stub.
    fn add_stubs(&mut self, addresses: Range<u64>, size: u64) {
        self.stubs.push((addresses.clone(), if matches!(size, 8..=64) { size } else { 16 }));
        self.symbols.push(Symbol { addresses, name_at: self.names.len(), is_label: false });
        self.names.extend(STUBS.bytes().chain([0]));
    }

    pub fn add_go(&mut self, GoFunctions { names, functions }: GoFunctions) {
        let first_name = self.names.len();
        self.names.extend(names.bytes());
        self.symbols.extend(functions.into_iter().map(|(addresses, name_at)| Symbol {
            addresses,
            name_at: first_name + name_at,
            is_label: false,
        }));
    }

    /// Call it once all symbols have been added, and before any is looked up.
    pub fn finish(&mut self) {
        self.symbols = without_overlap(std::mem::take(&mut self.symbols), &self.names);
    }

    /// The symbol at `address` with its addresses, or else the gap between two symbols.
    pub fn find(&self, address: u64) -> (Option<usize>, Range<u64>) {
        let next = self.symbols.partition_point(|symbol| symbol.addresses.end <= address);
        match self.symbols.get(next) {
            Some(symbol) if symbol.addresses.start <= address => {
                (Some(next), symbol.addresses.clone())
            }
            after => {
                let start = self.symbols[..next].last().map_or(0, |before| before.addresses.end);
                (None, start..after.map_or(u64::MAX, |after| after.addresses.start))
            }
        }
    }

    pub fn all(&self) -> impl Iterator<Item = (usize, Range<u64>)> {
        self.symbols.iter().map(|symbol| symbol.addresses.clone()).enumerate()
    }

    /// Whether a symbol's name has `word` in it. That is much quicker to tell than the name.
    pub fn mentions(&self, symbol: usize, word: &Finder) -> bool {
        word.find(name_in(&self.names, self.symbols[symbol].name_at)).is_some()
    }

    pub fn name(&self, symbol: usize) -> Cow<'_, str> {
        String::from_utf8_lossy(name_in(&self.names, self.symbols[symbol].name_at))
    }
}

fn name_in(names: &[u8], at: usize) -> &[u8] {
    let rest = names.get(at..).unwrap_or_default();
    &rest[..memchr::memchr(0, rest).unwrap_or(0)]
}

/// Arm's and RISC-V's assemblers mark where code and data alternate, with labels such as `$x`.
fn is_mapping_symbol(architecture: Architecture, name: &[u8]) -> bool {
    use Architecture::{Aarch64, Arm, Riscv32, Riscv64};
    matches!(architecture, Aarch64 | Arm | Riscv32 | Riscv64)
        && matches!(name, [b'$', b'a' | b'd' | b't' | b'x', ..])
}

/// Sorts the symbols, and leaves one for each address.
fn without_overlap(mut found: Vec<Symbol>, names: &[u8]) -> Vec<Symbol> {
    // Of the names for one address, the plainest wins: `malloc`, not `__libc_malloc`.
    let plainness = |symbol: &Symbol| {
        let name = name_in(names, symbol.name_at).split(|&c| c == b'@').next().unwrap_or_default();
        (symbol.is_label, name.iter().take_while(|&&c| c == b'_').count(), name.len(), name)
    };
    found.sort_unstable_by_key(|symbol| symbol.addresses.start);
    let mut symbols: Vec<Symbol> = Vec::new();
    for aliases in found.chunk_by(|a, b| a.addresses.start == b.addresses.start) {
        let plainer = |a, b| std::cmp::min_by_key(a, b, |symbol: &&Symbol| plainness(symbol));
        let symbol = aliases[1..].iter().fold(&aliases[0], plainer);
        let start = symbol.addresses.start;
        // What lies inside a function is part of it.
        let is_inside = symbols.last().is_some_and(|it| !it.is_label && start < it.addresses.end);
        if is_inside || symbol.addresses.is_empty() {
            continue;
        }
        if let Some(last) = symbols.last_mut() {
            last.addresses.end = last.addresses.end.min(start);
        }
        symbols.push(symbol.clone());
    }
    symbols
}
