//! The ranges of code that `.eh_frame` describes. Even a stripped file has one for each function.

use std::cell::OnceCell;
use std::ops::Range;

use gimli::{BaseAddresses, CallFrameInstruction, CieOrFde, EhFrame, UnwindSection};
use object::{Object, ObjectSection};

use super::elf::{Bytes, ElfFile};
use super::faults::Faults;
use super::range_map::RangeMap;

pub struct UnwindRanges {
    section: EhFrame<Bytes>,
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
        let mut section = EhFrame::from(bytes.unwrap_or_else(|| file.empty()));
        section.set_address_size(if elf.is_64() { 8 } else { 4 });
        let address = elf.section_by_name(".eh_frame").map_or(0, |section| section.address());
        let bases = BaseAddresses::default().set_eh_frame(address);
        Self { section, bases, ranges: OnceCell::new() }
    }

    pub fn all(&self, faults: &Faults) -> &RangeMap<UnwindRange> {
        self.ranges.get_or_init(|| {
            let mut ranges = Vec::new();
            faults.check(".eh_frame", self.parse(&mut ranges).ok());
            RangeMap::new(ranges)
        })
    }

    fn parse(&self, ranges: &mut Vec<(Range<u64>, UnwindRange)>) -> gimli::Result<()> {
        use CallFrameInstruction::{DefCfa, DefCfaExpression, DefCfaOffset, DefCfaRegister};
        let mut entries = self.section.entries(&self.bases);
        while let Some(entry) = entries.next()? {
            let CieOrFde::Fde(entry) = entry else { continue };
            let entry = entry.parse(EhFrame::cie_from_offset)?;
            let is_cold = matches!(
                entry.instructions(&self.section, &self.bases).next(),
                Ok(Some(
                    DefCfa { .. }
                        | DefCfaOffset { .. }
                        | DefCfaRegister { .. }
                        | DefCfaExpression { .. }
                ))
            );
            let start = entry.initial_address();
            ranges.push((start..entry.end_address(), UnwindRange { start, is_cold }));
        }
        Ok(())
    }
}
