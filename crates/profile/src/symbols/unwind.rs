//! The ranges of code that `.eh_frame` describes. Even a stripped file has one for each function.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;

use gimli::{
    BaseAddresses, CallFrameInstruction, CieOrFde, EhFrame, FrameDescriptionEntry, Reader,
    UnwindOffset, UnwindSection,
};
use object::{Object, ObjectSection};

use super::elf::{Bytes, ElfFile};
use super::faults::Faults;
use super::range_map::RangeMap;
use super::table::Table;

pub struct UnwindRanges {
    section: Bytes,
    address_size: u8,
    bases: BaseAddresses,
    ranges: OnceCell<RangeMap<UnwindRange>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnwindRange {
    pub start: u64,
    /// It starts with a frame already on the stack, so it is a distant part of some function.
    pub is_cold: bool,
}

impl UnwindRanges {
    pub fn read(file: &ElfFile, faults: &Faults) -> Self {
        let elf = file.elf();
        let bytes = faults.check(".eh_frame", file.section(".eh_frame"));
        let (section, address_size) =
            (bytes.unwrap_or_else(|| file.empty()), if elf.is_64() { 8 } else { 4 });
        let address = elf.section_by_name(".eh_frame").map_or(0, |section| section.address());
        let bases = BaseAddresses::default().set_eh_frame(address);
        Self { section, address_size, bases, ranges: OnceCell::new() }
    }

    /// Those whose start no symbol of `table` covers.
    pub fn beside(&self, table: &Table, faults: &Faults) -> &RangeMap<UnwindRange> {
        self.ranges.get_or_init(|| {
            let mut ranges = Vec::new();
            faults.check(".eh_frame", self.parse(table, &mut ranges).ok());
            RangeMap::new(ranges)
        })
    }

    fn parse(
        &self,
        table: &Table,
        ranges: &mut Vec<(Range<u64>, UnwindRange)>,
    ) -> gimli::Result<()> {
        use CallFrameInstruction::{DefCfa, DefCfaExpression, DefCfaOffset, DefCfaRegister};
        let mut section = EhFrame::new(&self.section, self.section.endian());
        section.set_address_size(self.address_size);
        each_entry(&section, &self.bases, |entry| {
            let start = entry.initial_address();
            if table.find(start).0.is_some() {
                return;
            }
            let is_cold = matches!(
                entry.instructions(&section, &self.bases).next(),
                Ok(Some(
                    DefCfa { .. }
                        | DefCfaOffset { .. }
                        | DefCfaRegister { .. }
                        | DefCfaExpression { .. }
                ))
            );
            ranges.push((start..entry.end_address(), UnwindRange { start, is_cold }));
        })
    }
}

/// Visits the entry of each range of code, up to the first that is damaged.
pub fn each_entry<R: Reader<Offset = usize>, S: UnwindSection<R>>(
    section: &S,
    bases: &BaseAddresses,
    mut visit: impl FnMut(FrameDescriptionEntry<R>),
) -> gimli::Result<()> {
    // The few common parts, which all entries refer to.
    let (mut entries, mut common) = (section.entries(bases), BTreeMap::new());
    while let Some(entry) = entries.next()? {
        match entry {
            CieOrFde::Cie(part) => _ = common.insert(part.offset(), part),
            CieOrFde::Fde(entry) => visit(entry.parse(|section, bases, offset| {
                let known = common.get(&UnwindOffset::into(offset)).cloned();
                known.map_or_else(|| section.cie_from_offset(bases, offset), Ok)
            })?),
        }
    }
    Ok(())
}
