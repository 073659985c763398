//! Names an inlined function as a symbol would.
//!
//! Most have a linkage name, which is the symbol. But GCC gives none to what is local to a unit, and
//! Rust's `line-tables-only` to nothing at all. Those get the name of an instance that was not
//! inlined, or else one that is put together from what they are declared in.

use std::sync::Arc;

use gimli::{AttributeValue, DwAt, UnitOffset};

use super::Dwarf;
use super::calls::Call;
use super::entries::{Entries, Entry, Reference};
use super::lines::Lines;
use crate::symbols::faults::Faults;
use crate::symbols::{NO_SYMBOL, Symbols};

/// The most references or scopes that are followed. Damage may have made a ring of them.
const MOST_STEPS: usize = 16;

/// The entry that has the name of a function.
struct Declaration<'a> {
    entries: &'a Entries,
    offset: UnitOffset,
    symbol: Option<String>,
    name: Option<String>,
}

impl Dwarf {
    /// The name of the function that `call` calls. The `entries` and `lines` are its unit's.
    pub(super) fn callee(
        &self,
        call: &Call,
        entries: &Entries,
        lines: &Lines,
        of: &Symbols,
    ) -> Arc<str> {
        let name = || {
            let declaration = self.declaration(entries, call.callee, &of.faults)?;
            if let Some(symbol) = &declaration.symbol {
                return Some(of.demangle(symbol));
            }
            let name = declaration.name.as_deref()?;
            let identifier = name.split('<').next().unwrap_or(name);
            // A linker may have given several functions one instance.
            let instance = entries.instance_of(call.callee, &of.faults).and_then(|address| {
                let symbol = of.demangle(&of.table.name(of.table.find(address).0?));
                symbol.contains(identifier).then_some(symbol)
            });
            instance.or_else(|| {
                if !is_rust(entries) {
                    return Some(self.qualified(&declaration, MOST_STEPS, of));
                }
                // With more than line tables, only what is not mangled has no linkage name.
                let is_bare =
                    declaration.entries.scope_of(declaration.offset, &of.faults).is_none();
                let file = lines.file(call.inner_file.or_else(|| lines.file_of(&call.code)));
                let module = file.filter(|_| is_bare).map(|file| rust_module(&file) + "::");
                Some(module.unwrap_or_default() + identifier)
            })
        };
        let name = || name().map_or(NO_SYMBOL.into(), Arc::from);
        entries.names.borrow_mut().entry(call.callee).or_insert_with(name).clone()
    }

    pub(super) fn has_in_name(
        &self,
        entries: &Entries,
        function: Reference,
        word: &str,
        faults: &Faults,
    ) -> bool {
        let declaration = self.declaration(entries, function, faults);
        declaration.and_then(|it| it.symbol.or(it.name)).is_some_and(|name| name.contains(word))
    }

    fn declaration<'a>(
        &'a self,
        mut entries: &'a Entries,
        mut reference: Reference,
        faults: &Faults,
    ) -> Option<Declaration<'a>> {
        let mut name = None;
        for _ in 0..MOST_STEPS {
            let offset;
            (entries, offset) = self.follow(entries, reference, faults)?;
            let entry = faults.check(".debug_info", entries.unit().entry(offset).ok())?;
            let text = |attribute| text(entries, &entry, attribute, faults);
            // The C library calls itself by aliases, which its symbols are not shown as.
            let symbol = (text(gimli::DW_AT_linkage_name))
                .or_else(|| text(gimli::DW_AT_MIPS_linkage_name))
                .filter(|symbol| !symbol.starts_with("__GI_"));
            name = name.or_else(|| text(gimli::DW_AT_name));
            match Reference::to_origin(&entry).filter(|_| symbol.is_none()) {
                Some(origin) => reference = origin,
                None => return Some(Declaration { entries, offset, symbol, name }),
            }
        }
        faults.check(".debug_info", None)
    }

    fn follow<'a>(
        &'a self,
        from: &'a Entries,
        reference: Reference,
        faults: &Faults,
    ) -> Option<(&'a Entries, UnitOffset)> {
        let mut files = self.supplement.iter().chain([&self.main]);
        let (units, offset) = match reference {
            Reference::Unit(offset) => return Some((from, offset)),
            Reference::File(offset) => {
                match files.find(|units| Arc::ptr_eq(&units.sections, &from.sections)) {
                    Some(units) => (units, offset),
                    None => return Some((from, offset.to_unit_offset(&from.unit().header)?)),
                }
            }
            Reference::Supplement(offset) => (self.supplement.as_ref()?, offset),
        };
        let unit = &units.all[units.index_of(offset)?];
        Some((self.entries(units, unit, faults)?, offset.to_unit_offset(&unit.header)?))
    }

    /// The name, after those of up to so many `scopes` that it is declared in.
    fn qualified(&self, declaration: &Declaration, scopes: usize, of: &Symbols) -> String {
        let Declaration { entries, offset, symbol, name } = declaration;
        if let Some(symbol) = symbol.as_deref().filter(|symbol| symbol.starts_with("_Z")) {
            return of.demangle(symbol);
        }
        let name = name.as_deref().unwrap_or_else(|| {
            match entries.unit().entry(*offset).map(|entry| entry.tag()) {
                Ok(gimli::DW_TAG_namespace) => "(anonymous namespace)",
                _ => "{lambda}",
            }
        });
        let scope = entries.scope_of(*offset, &of.faults).filter(|_| scopes > 0);
        match scope.and_then(|scope| self.declaration(entries, Reference::Unit(scope), &of.faults))
        {
            Some(scope) => format!("{}::{name}", self.qualified(&scope, scopes - 1, of)),
            None => name.into(),
        }
    }
}

fn text(entries: &Entries, entry: &Entry, attribute: DwAt, faults: &Faults) -> Option<String> {
    let value = entry.attr_value(attribute)?;
    let is_lost =
        matches!(value, AttributeValue::DebugStrRefSup(_)) && entries.sections.sup.is_none();
    let value = Some(value).filter(|_| !is_lost)?;
    let text = faults.check(".debug_str", entries.unit().attr_string(value).ok())?;
    Some(String::from_utf8_lossy(&text).into())
}

fn is_rust(entries: &Entries) -> bool {
    let root = entries.unit().entry(entries.unit().header.root_offset()).ok();
    root.and_then(|root| root.attr_value(gimli::DW_AT_language))
        == Some(AttributeValue::Language(gimli::DW_LANG_Rust))
}

/// The module that Cargo's layout puts in the file at `path`.
fn rust_module(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.strip_suffix(".rs").unwrap_or(path).split('/') {
        match part {
            ".." => _ = parts.pop(),
            "." | "" => {}
            _ => parts.push(part),
        }
    }
    let is_root = |part: &&str| matches!(*part, "src" | "bin" | "tests" | "benches" | "examples");
    let (package, modules) = match parts.iter().rposition(is_root) {
        Some(at @ 1..) if parts[at] == "src" => (parts[at - 1], &parts[at + 1..]),
        Some(at) if at + 1 < parts.len() => (parts[at + 1], &parts[at + 2..]),
        _ => (parts.last().copied().unwrap_or_default(), &[][..]),
    };
    let is_name = |word: &&str| !word.contains('.');
    let package = package.split('-').take_while(is_name).collect::<Vec<_>>().join("_");
    let modules = modules.iter().filter(|module| !matches!(**module, "lib" | "main" | "mod"));
    modules.fold(package, |path, module| path + "::" + module)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_rust_file_tells_its_module() {
        for (path, module) in [
            (
                "/rustc/5980/library/core/src/iter/traits/iterator.rs",
                "core::iter::traits::iterator",
            ),
            ("/rustc/5980/library/std/src/../../core/src/ptr/mod.rs", "core::ptr"),
            ("/home/u/.cargo/registry/src/index/aho-corasick-1.1.3/src/lib.rs", "aho_corasick"),
            ("/home/u/shop/src/main.rs", "shop"),
            ("/home/u/shop/src/bin/till.rs", "till"),
            ("/home/u/shop/benches/sums/long.rs", "sums::long"),
            ("/tmp/alone.rs", "alone"),
        ] {
            assert_eq!(super::rust_module(path), module);
        }
    }
}
