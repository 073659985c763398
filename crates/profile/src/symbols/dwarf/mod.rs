//! Source lines and inlined calls, from DWARF.
//!
//! A profile touches few of a file's units, and few of a unit's functions. So each is parsed when an
//! address in it is first looked up, and damage to one leaves the others whole.

mod calls;
mod entries;
mod lines;
mod names;
mod split;

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use gimli::{DebugInfoOffset, Section, SectionId, UnitHeader, UnitType};

use super::elf::{Bytes, ElfFile};
use super::faults::Faults;
use super::range_map::RangeMap;
use super::{Inlined, SourceLine, Symbols, debug_files};
use calls::Calls;
use entries::Entries;
use lines::Lines;
use split::SplitFiles;

type Sections = gimli::Dwarf<Bytes>;

pub struct Dwarf {
    main: Units,
    supplement: Option<Units>,
    /// The start of a range of code, so that an inner one holds, and the index of its unit.
    code: RangeMap<(u64, usize)>,
    split_files: SplitFiles,
}

/// Those of one file, in order.
struct Units {
    sections: Arc<Sections>,
    all: Vec<Unit>,
}

struct Unit {
    header: UnitHeader<Bytes>,
    lines: OnceCell<Box<Lines>>,
    entries: OnceCell<Option<Box<Entries>>>,
}

impl Dwarf {
    /// `file` describes the `program` at that path, and may be the same file.
    pub fn read(file: &ElfFile, program: &Path, faults: &Faults) -> Self {
        let supplement = debug_files::supplement(file, faults)
            .map(|file| Units::new(load(&file, |id| Some(id.name()), faults), faults));
        let mut sections = load(file, |id| Some(id.name()), faults);
        sections.sup = supplement.as_ref().map(|units| units.sections.clone());
        let main = Units::new(sections, faults);
        Self { code: main.code(faults), main, supplement, split_files: SplitFiles::new(program) }
    }

    /// Like [`RangeMap::find`], as is `inlined`.
    pub fn line(&self, address: u64, around: &mut Range<u64>, of: &Symbols) -> Option<SourceLine> {
        let unit = self.unit_at(address, around)?;
        self.lines(unit, &of.faults).find(address, around)
    }

    /// The calls that were inlined at `address`, outermost first.
    pub fn inlined(&self, address: u64, around: &mut Range<u64>, of: &Symbols) -> Vec<Inlined> {
        let found = self.unit_at(address, around).and_then(|unit| {
            let entries = self.entries(&self.main, unit, &of.faults)?;
            let calls = entries.calls_at(address, around, &of.faults)?;
            Some((entries, self.lines(unit, &of.faults), calls))
        });
        let Some((entries, lines, calls)) = found else { return Vec::new() };
        let inlined = calls.chain(address, around).map(|call| Inlined {
            call: lines.file(call.file).zip(Some(call.line).filter(|&line| line != 0)),
            name: self.callee(call, entries, lines, of),
        });
        let mut inlined: Vec<_> = inlined.collect();
        inlined.reverse();
        inlined
    }

    /// Visits the name and the code of each inlined call of a function with `word` in its own name.
    pub fn each_inlined(
        &self,
        word: &str,
        of: &Symbols,
        mut visit: impl FnMut(&str, &[Range<u64>]),
    ) {
        let is_mentioned = self.supplement.iter().chain([&self.main]).any(|it| it.mention(word));
        if !is_mentioned && !self.main.may_be_split() {
            return;
        }
        let with_code: HashSet<_> = self.code.iter().map(|(_, (_, index))| index).collect();
        for unit in with_code.into_iter().map(|index| &self.main.all[index]) {
            let Some(entries) = self.entries(&self.main, unit, &of.faults) else { continue };
            let mut has_word = HashMap::new();
            for call in entries.all_calls(&of.faults).flat_map(Calls::all) {
                let look = || self.has_in_name(entries, call.callee, word, &of.faults);
                if *has_word.entry(call.callee).or_insert_with(look) {
                    visit(
                        &self.callee(call, entries, self.lines(unit, &of.faults), of),
                        &call.code,
                    );
                }
            }
        }
    }

    fn unit_at(&self, address: u64, around: &mut Range<u64>) -> Option<&Unit> {
        self.code.find(address, around).map(|(_, index)| &self.main.all[index])
    }

    fn lines<'a>(&self, unit: &'a Unit, faults: &Faults) -> &'a Lines {
        unit.lines.get_or_init(|| Lines::parse(&self.main.sections, &unit.header, faults).into())
    }

    fn entries<'a>(&self, units: &Units, unit: &'a Unit, faults: &Faults) -> Option<&'a Entries> {
        let parse = || {
            let parsed = units.sections.unit(unit.header.clone()).ok();
            let parsed = faults.check(".debug_info", parsed)?;
            let (sections, parsed) = match parsed.dwo_id {
                Some(_) => self.split_files.unit(&units.sections, &parsed, faults)?,
                None => (units.sections.clone(), parsed),
            };
            Some(Box::new(Entries::new(sections, parsed)))
        };
        unit.entries.get_or_init(parse).as_deref()
    }
}

impl Units {
    fn new(sections: Sections, faults: &Faults) -> Self {
        let headers = sections.units().map_while(|header| faults.check(".debug_info", header.ok()));
        let unit = |header| Unit { header, lines: OnceCell::new(), entries: OnceCell::new() };
        Self { all: headers.map(unit).collect(), sections: Arc::new(sections) }
    }

    /// The index of the unit that holds `offset`.
    fn index_of(&self, offset: DebugInfoOffset) -> Option<usize> {
        self.all.partition_point(|unit| unit.header.offset().0 <= offset.0).checked_sub(1)
    }

    /// Asks `.debug_aranges`, which is quick, and then the units that it leaves out.
    fn code(&self, faults: &Faults) -> RangeMap<(u64, usize)> {
        let (mut code, mut is_listed) = (Vec::new(), vec![false; self.all.len()]);
        for list in self.sections.debug_aranges.headers().map_while(Result::ok) {
            let index = self.index_of(list.debug_info_offset());
            let ranges: gimli::Result<Vec<_>> = list.entries().collect();
            if let (Some(index), Ok(ranges)) = (index, ranges) {
                code.extend(ranges.iter().map(|entry| (entry.range(), index)));
                is_listed[index] = true;
            }
        }
        for (index, Unit { header, .. }) in self.all.iter().enumerate() {
            if !is_listed[index]
                && matches!(header.type_(), UnitType::Compilation | UnitType::Skeleton(_))
            {
                let unit = self.sections.unit(header.clone());
                let ranges: gimli::Result<Vec<_>> =
                    unit.and_then(|unit| self.sections.unit_ranges(&unit)?.collect());
                let ranges = faults.check(".debug_info", ranges.ok()).unwrap_or_default();
                code.extend(ranges.into_iter().map(|range| (range, index)));
            }
        }
        let kept = |(range, index)| kept(range).map(|code| (code.clone(), (code.start, index)));
        RangeMap::new(code.into_iter().filter_map(kept).collect())
    }

    fn mention(&self, word: &str) -> bool {
        let sections = [self.sections.debug_str.reader(), self.sections.debug_info.reader()];
        sections.iter().any(|bytes| memchr::memmem::find(bytes, word.as_bytes()).is_some())
    }

    /// A split unit keeps its addresses in the program.
    fn may_be_split(&self) -> bool {
        !self.sections.debug_addr.reader().is_empty()
    }
}

/// `None` for code that the linker has dropped, whose address it leaves at 0.
fn kept(range: gimli::Range) -> Option<Range<u64>> {
    Some(range.begin..range.end).filter(|code| code.start != 0 && !code.is_empty())
}

/// Reads the sections that lines and calls need, each by its `name`.
fn load(file: &ElfFile, name: fn(SectionId) -> Option<&'static str>, faults: &Faults) -> Sections {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
    let unneeded = [DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes];
    let Ok(sections) = Sections::load(|id| {
        Ok::<_, Infallible>(section(file, name(id).filter(|_| !unneeded.contains(&id)), faults))
    });
    sections
}

/// Empty if the file has none, or it is damaged.
fn section(file: &ElfFile, name: Option<&str>, faults: &Faults) -> Bytes {
    name.and_then(|name| faults.check(name, file.section(name))).unwrap_or_else(|| file.empty())
}
