//! The line table of one unit.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use gimli::{FileEntry, LineProgramHeader, UnitHeader, UnitRef};

use super::Sections;
use crate::symbols::SourceLine;
use crate::symbols::elf::Bytes;
use crate::symbols::faults::Faults;
use crate::symbols::range_map::RangeMap;

/// The index of a file, and a line in it.
type Row = (u32, u32);

pub struct Lines {
    rows: RangeMap<Row>,
    files: Vec<Option<Arc<str>>>,
}

impl Lines {
    /// It keeps the sequences that come before any damage.
    pub fn parse(sections: &Sections, header: &UnitHeader<Bytes>, faults: &Faults) -> Self {
        let (mut rows, mut files) = (Vec::new(), Vec::new());
        let unit = sections.unit(header.clone());
        let parsed = unit.and_then(|unit| parse(unit.unit_ref(sections), &mut rows, &mut files));
        faults.check(".debug_line or .debug_info", parsed.ok());
        Self { rows: RangeMap::new(rows), files }
    }

    /// Like [`RangeMap::find`].
    pub fn find(&self, address: u64, around: &mut Range<u64>) -> Option<SourceLine> {
        let (file, line) = self.rows.find(address, around)?;
        Some((self.file(Some(file.into()))?, line))
    }

    /// The index of the file of the first of this `code` that has one.
    pub fn file_of(&self, code: &[Range<u64>]) -> Option<u64> {
        code.iter().find_map(|code| self.rows.first_in(code)).map(|(file, _)| file.into())
    }

    pub fn file(&self, index: Option<u64>) -> Option<Arc<str>> {
        self.files.get(usize::try_from(index?).ok()?)?.clone()
    }
}

fn parse(
    unit: UnitRef<Bytes>,
    rows: &mut Vec<(Range<u64>, Row)>,
    files: &mut Vec<Option<Arc<str>>>,
) -> gimli::Result<()> {
    let Some(program) = unit.line_program.clone() else { return Ok(()) };
    let header = program.header();
    // Before DWARF 5 they are numbered from 1.
    let indexes = 0..=header.file_names().len() as u64;
    files.extend(indexes.map(|index| path(unit, header, header.file(index)?)));

    let (mut program, mut sequence) = (program.rows(), Vec::<(u64, Row)>::new());
    while let Some((_, row)) = program.next_row()? {
        let line = row.line().map_or(0, |line| line.get() as u32);
        sequence.push((row.address(), (row.file_index() as u32, line)));
        if row.end_sequence() {
            // The linker leaves the code that it drops at 0. Line 0 is code that no line stands for.
            let pairs = sequence.windows(2).filter(|_| sequence[0].0 != 0);
            let all = pairs.map(|pair| (pair[0].0..pair[1].0, pair[0].1));
            rows.extend(all.filter(|(code, (_, line))| !code.is_empty() && *line != 0));
            sequence.clear();
        }
    }
    Ok(())
}

fn path(
    unit: UnitRef<Bytes>,
    header: &LineProgramHeader<Bytes>,
    file: &FileEntry<Bytes>,
) -> Option<Arc<str>> {
    // Folder 0 is that of the compilation.
    let folder = file.directory(header).filter(|_| file.directory_index() != 0);
    let folder = folder.map(|folder| unit.attr_string(folder)).transpose().ok()?;
    let parts = [unit.comp_dir.clone(), folder, Some(unit.attr_string(file.path_name()).ok()?)];
    let path: PathBuf = parts.iter().flatten().map(|part| OsStr::from_bytes(part)).collect();
    Some(path.to_string_lossy().into())
}
