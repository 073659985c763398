//! The call frame information of one ELF file: `.eh_frame`, and `.debug_frame` for code that lacks that.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use gimli::{BaseAddresses, DebugFrame, EhFrame, UnwindContext, UnwindSection, Vendor};
use object::{Object, ObjectSection};

use super::{Code, Rule};
use crate::symbols::debug_files::debug_file;
use crate::symbols::elf::{Bytes, ElfFile};
use crate::symbols::faults::Faults;
use crate::symbols::unwind::each_entry;

/// The code at a file's entry point is taken to be this long, if the tables pass over it.
const ENTRY_LENGTH: u64 = 128;

/// Tells how to find the caller at each offset of a program or library.
pub struct UnwindTable {
    segments: Vec<(Range<u64>, u64)>,
    eh_frame: Indexed<EhFrame<Bytes>>,
    debug_frame: Indexed<DebugFrame<Bytes>>,
    stubs: Vec<Range<u64>>,
    entry: u64,
    known: HashMap<u64, Code>,
}

struct Indexed<S> {
    section: S,
    bytes: Bytes,
    bases: BaseAddresses,
    /// The start of the code of each entry, and where that entry is, in order.
    entries: Vec<(u64, usize)>,
}

impl<S: UnwindSection<Bytes>> Indexed<S> {
    /// A damaged section costs the entries from there on.
    fn new(section: S, bytes: Bytes, bases: BaseAddresses) -> Self {
        let mut entries = Vec::new();
        let _ = each_entry(&section, &bases, |entry| {
            entries.extend((entry.len() > 0).then(|| (entry.initial_address(), entry.offset())));
        });
        entries.sort_unstable();
        Self { section, bytes, bases, entries }
    }

    fn rule(&self, address: u64) -> Option<Rule> {
        let Self { section, bytes, bases, entries } = self;
        let (_, offset) = entries[..entries.partition_point(|entry| entry.0 <= address)].last()?;
        let entry = section.fde_from_offset(bases, (*offset).into(), S::cie_from_offset).ok()?;
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(section, bases, &mut context, address).ok()?;
        Some(Rule {
            cfa: row.cfa().clone(),
            registers: row.registers().cloned().collect(),
            return_address: entry.cie().return_address_register(),
            is_signal: entry.is_signal_trampoline(),
            section: bytes.clone(),
            encoding: entry.cie().encoding(),
        })
    }
}

impl UnwindTable {
    /// Reads `file`, which was opened at `path`. `None` unless it is an ELF file with sound headers.
    pub fn read(file: File, path: &Path) -> Option<Self> {
        let program = ElfFile::new(file, path)?;
        let elf = program.elf();
        let address_size = if elf.is_64() { 8 } else { 4 };
        let is_arm = elf.architecture() == object::Architecture::Aarch64;
        let vendor = if is_arm { Vendor::AArch64 } else { Vendor::Default };
        let of = |file: &ElfFile, name| file.section(name).filter(|bytes| !bytes.is_empty());

        let bytes = of(&program, ".eh_frame").unwrap_or_else(|| program.empty());
        let mut section = EhFrame::from(bytes.clone());
        section.set_address_size(address_size);
        section.set_vendor(vendor);
        let address = elf.section_by_name(".eh_frame").map_or(0, |section| section.address());
        let eh_frame = Indexed::new(section, bytes, BaseAddresses::default().set_eh_frame(address));

        let separate = || of(&debug_file(&program, &Faults::default())?, ".debug_frame");
        let bytes =
            of(&program, ".debug_frame").or_else(separate).unwrap_or_else(|| program.empty());
        let mut section = DebugFrame::from(bytes.clone());
        section.set_address_size(address_size);
        section.set_vendor(vendor);
        let debug_frame = Indexed::new(section, bytes, BaseAddresses::default());

        let is_plt = |name: &str| name.starts_with(".plt") || name == ".iplt";
        let stubs = elf.sections().filter(|section| section.name().is_ok_and(is_plt));
        let stubs =
            stubs.map(|own| own.address()..own.address().saturating_add(own.size())).collect();
        let (segments, entry, known) = (program.segments(), elf.entry(), HashMap::new());
        Some(Self { segments, eh_frame, debug_frame, stubs, entry, known })
    }

    /// What is known of the code at this offset in the file.
    pub fn code(&mut self, offset: u64) -> Code {
        let Self { segments, eh_frame, debug_frame, stubs, entry, known } = self;
        let look_up = || {
            let Some((segment, base)) = segments.iter().find(|(all, _)| all.contains(&offset))
            else {
                return Code::Undescribed;
            };
            let address = base.saturating_add(offset - segment.start);
            match eh_frame.rule(address).or_else(|| debug_frame.rule(address)) {
                Some(rule) => Code::Described(Arc::new(rule)),
                None if stubs.iter().any(|stubs| stubs.contains(&address)) => Code::Stub,
                None if address.wrapping_sub(*entry) < ENTRY_LENGTH => Code::Outermost,
                None => Code::Undescribed,
            }
        };
        known.entry(offset).or_insert_with(look_up).clone()
    }
}
