//! Source lines, from DWARF.

use addr2line::gimli::{DwarfSections, EndianSlice, RunTimeEndian, SectionId};
use object::{CompressionFormat, Object, ObjectSection};

use super::Inlined;
use crate::demangle::demangle;

type Context<'a> = addr2line::Context<EndianSlice<'a, RunTimeEndian>>;

self_cell::self_cell!(
    /// The sections, and an index into them that grows as addresses are looked up.
    pub struct Lines {
        owner: DwarfSections<Vec<u8>>,
        #[not_covariant]
        dependent: Context,
    }
);

/// A source file and a line in it, and the address at which that line's code ends.
pub type Row<'a> = (Option<(&'a str, u32)>, u64);

impl Lines {
    /// `None` if the sections are damaged, or compressed other than with zlib.
    pub fn read<'a>(elf: &impl Object<'a>) -> Option<Self> {
        let sections = DwarfSections::load(|id| section(elf, id).ok_or(())).ok()?;
        let order = if elf.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        Self::try_new(sections, |sections| {
            Context::from_dwarf(sections.borrow(|bytes| EndianSlice::new(bytes, order)))
        })
        .ok()
    }

    /// The calls that were inlined at `address`, outermost first.
    pub fn inlined(&self, address: u64) -> Vec<Inlined<'_>> {
        self.with_dependent(|_, context| {
            let (mut calls, mut callee) = (Vec::new(), None);
            let mut frames = context.find_frames(address).skip_all_loads().ok();
            while let Some(frame) = frames.as_mut().and_then(|frames| frames.next().ok()?) {
                let call = frame.location.and_then(|at| at.file.zip(at.line));
                calls.extend(callee.map(|name| Inlined { call, name }));
                callee = frame.function.and_then(|it| Some(demangle(&it.raw_name().ok()?).into()));
            }
            calls.reverse();
            calls
        })
    }

    /// The row of the line table that covers `address`.
    pub fn find(&self, address: u64) -> Option<Row<'_>> {
        self.with_dependent(|_, context| {
            let mut rows = context.find_location_range(address, address.saturating_add(1)).ok()?;
            let (start, length, at) = rows.next()?;
            Some((at.file.zip(at.line), start.saturating_add(length)))
        })
    }
}

/// Empty if the file has none, or lines do not need it.
fn section<'a>(elf: &impl Object<'a>, id: SectionId) -> Option<Vec<u8>> {
    let is_needed =
        !matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists | SectionId::DebugMacro);
    let Some(section) = elf.section_by_name(id.name()).filter(|_| is_needed) else {
        return Some(Vec::new());
    };
    let stored = section.compressed_data().ok()?;
    match stored.format {
        CompressionFormat::None => Some(stored.data.to_vec()),
        CompressionFormat::Zlib => {
            let limit = stored.uncompressed_size.try_into().ok()?;
            miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(stored.data, limit).ok()
        }
        _ => None,
    }
}
