//! The functions of one unit, and what they are declared in.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use gimli::{AttributeValue, DebugInfoOffset, DebuggingInformationEntry, UnitOffset, UnitRef};

use super::calls::Calls;
use super::{Sections, kept};
use crate::symbols::elf::Bytes;
use crate::symbols::faults::Faults;
use crate::symbols::range_map::RangeMap;

pub type Entry = DebuggingInformationEntry<Bytes>;

/// How one entry names another: by its offset in their unit, their file, or the supplement.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reference {
    Unit(UnitOffset),
    File(DebugInfoOffset),
    Supplement(DebugInfoOffset),
}

impl Reference {
    /// To the function of which `entry` is an instance, or the declaration that it completes.
    pub fn to_origin(entry: &Entry) -> Option<Self> {
        let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
        match origin.or_else(|| entry.attr_value(gimli::DW_AT_specification))? {
            AttributeValue::UnitRef(offset) => Some(Self::Unit(offset)),
            AttributeValue::DebugInfoRef(offset) => Some(Self::File(offset)),
            AttributeValue::DebugInfoRefSup(offset) => Some(Self::Supplement(offset)),
            _ => None,
        }
    }
}

pub struct Entries {
    pub sections: Arc<Sections>,
    unit: gimli::Unit<Bytes>,
    outline: OnceCell<Outline>,
    /// Those of the functions that its inlined calls call, as far as they were asked for.
    pub names: RefCell<HashMap<Reference, Arc<str>>>,
}

/// What one quick pass over the entries tells.
struct Outline {
    /// The index of the function at each address.
    code: RangeMap<usize>,
    found: Found,
}

#[derive(Default)]
struct Found {
    /// Those that have code.
    functions: Vec<(UnitOffset, OnceCell<Box<Calls>>)>,
    /// In order: each function, type or namespace that is declared in another, and that other.
    scopes: Vec<(UnitOffset, UnitOffset)>,
    /// The address of an instance of a function that was not inlined.
    instances: HashMap<Reference, u64>,
}

impl Entries {
    pub fn new(sections: Arc<Sections>, unit: gimli::Unit<Bytes>) -> Self {
        Self { sections, unit, outline: OnceCell::new(), names: RefCell::default() }
    }

    pub fn unit(&self) -> UnitRef<'_, Bytes> {
        self.unit.unit_ref(&self.sections)
    }

    /// The inlined calls of the function at `address`. Like [`RangeMap::find`].
    pub fn calls_at(
        &self,
        address: u64,
        around: &mut Range<u64>,
        faults: &Faults,
    ) -> Option<&Calls> {
        Some(self.calls(self.outline(faults).code.find(address, around)?, faults))
    }

    pub fn all_calls(&self, faults: &Faults) -> impl Iterator<Item = &Calls> {
        (0..self.outline(faults).found.functions.len()).map(|index| self.calls(index, faults))
    }

    fn calls(&self, function: usize, faults: &Faults) -> &Calls {
        let (offset, calls) = &self.outline(faults).found.functions[function];
        calls.get_or_init(|| Calls::parse(self.unit(), *offset, faults).into())
    }

    /// What the entry at `offset` is declared in.
    pub fn scope_of(&self, offset: UnitOffset, faults: &Faults) -> Option<UnitOffset> {
        let scopes = &self.outline(faults).found.scopes;
        Some(scopes[scopes.binary_search_by_key(&offset, |&(inner, _)| inner).ok()?].1)
    }

    /// The address of an instance of `function` that was not inlined.
    pub fn instance_of(&self, function: Reference, faults: &Faults) -> Option<u64> {
        self.outline(faults).found.instances.get(&function).copied()
    }

    fn outline(&self, faults: &Faults) -> &Outline {
        self.outline.get_or_init(|| {
            let (mut found, mut code) = (Found::default(), Vec::new());
            faults.check(".debug_info", found.add(self.unit(), &mut code).ok());
            Outline { code: RangeMap::new(code), found }
        })
    }
}

impl Found {
    fn add(
        &mut self,
        unit: UnitRef<Bytes>,
        code: &mut Vec<(Range<u64>, usize)>,
    ) -> gimli::Result<()> {
        let (mut entries, mut open) = (unit.entries_raw(None)?, Vec::<(isize, UnitOffset)>::new());
        while !entries.is_empty() {
            let (offset, depth) = (entries.next_offset(), entries.next_depth());
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            entries.skip_attributes(abbreviation.attributes())?;
            while open.pop_if(|(outer, _)| *outer >= depth).is_some() {}
            if matches!(
                abbreviation.tag(),
                gimli::DW_TAG_subprogram
                    | gimli::DW_TAG_namespace
                    | gimli::DW_TAG_structure_type
                    | gimli::DW_TAG_class_type
                    | gimli::DW_TAG_union_type
            ) {
                self.scopes.extend(open.last().map(|&(_, outer)| (offset, outer)));
                open.push((depth, offset));
            }
            let places_code = |attribute: &gimli::AttributeSpecification| {
                matches!(attribute.name(), gimli::DW_AT_low_pc | gimli::DW_AT_ranges)
            };
            if abbreviation.tag() == gimli::DW_TAG_subprogram
                && abbreviation.attributes().iter().any(places_code)
            {
                let entry = unit.entry(offset)?;
                let ranges = code_of(unit, &entry)?;
                let Some(first) = ranges.first() else { continue };
                self.instances.extend(Reference::to_origin(&entry).zip(Some(first.start)));
                code.extend(ranges.into_iter().map(|range| (range, self.functions.len())));
                self.functions.push((offset, OnceCell::new()));
            }
        }
        Ok(())
    }
}

pub fn code_of(unit: UnitRef<Bytes>, entry: &Entry) -> gimli::Result<Vec<Range<u64>>> {
    unit.die_ranges(entry)?.filter_map(|range| range.map(kept).transpose()).collect()
}
