//! The table of functions that Go's runtime needs, and that stripping therefore leaves.

use std::ops::Range;

use gimli::Reader;
use object::{Object, ObjectSection};

use super::elf::{Bytes, ElfFile};

/// Those of Go 1.18 and 1.20, which differ in nothing that is read here.
const MAGICS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];

pub struct GoFunctions {
    /// Names that end in a zero.
    pub names: Bytes,
    /// The addresses of each, and where its name is.
    pub functions: Vec<(Range<u64>, usize)>,
}

pub fn is_go(file: &ElfFile) -> bool {
    file.elf().section_by_name(".go.buildinfo").is_some()
}

pub fn functions(file: &ElfFile) -> Option<GoFunctions> {
    let mut sections = [".gopclntab", ".data.rel.ro.gopclntab"].into_iter();
    let table = sections.find_map(|name| file.section(name).filter(|it| !it.is_empty()))?;
    parse(&table, file.elf().section_by_name(".text")?.address()).ok()?
}

fn parse(table: &Bytes, text_section: u64) -> gimli::Result<Option<GoFunctions>> {
    let from = |bytes: &Bytes, offset: u64| {
        let mut rest = bytes.clone();
        rest.skip(offset as usize).map(|()| rest)
    };
    let mut header = table.clone();
    if !MAGICS.contains(&header.read_u32()?) {
        return Ok(None);
    }
    let ([.., word_size], mut words) = (header.read_u8_array::<[u8; 4]>()?, [0; 8]);
    for word in &mut words {
        *word = header.read_address(word_size)?;
    }
    let [count, _, text, names, _, _, _, list] = words;
    // The loader may have to fill it in.
    let text = if text == 0 { text_section } else { text };
    let (mut names, list) = (from(table, names)?, from(table, list)?);
    names.truncate(words[4].saturating_sub(words[3]) as usize)?;

    // Pairs of a start and the offset of a description; and then the end of the last function.
    let (mut pairs, mut functions) = (list.clone(), Vec::new());
    let mut start = text.saturating_add(pairs.read_u32()?.into());
    for _ in 0..count {
        let mut description = from(&list, pairs.read_u32()?.into())?;
        let (_start, name_at) = (description.read_u32()?, description.read_u32()?);
        let end = text.saturating_add(pairs.read_u32()?.into());
        functions.push((start..end, name_at as usize));
        start = end;
    }
    Ok(Some(GoFunctions { names, functions }))
}
