//! The calls that were inlined into one function.

use std::ops::Range;

use gimli::{AttributeValue, UnitOffset, UnitRef};

use super::entries::{Entry, Reference, code_of};
use crate::symbols::elf::Bytes;
use crate::symbols::faults::Faults;
use crate::symbols::range_map::RangeMap;

pub struct Calls {
    /// Each comes after the one that it is in.
    all: Vec<Call>,
    /// The index of the innermost call at each address.
    innermost: RangeMap<usize>,
}

pub struct Call {
    pub callee: Reference,
    /// Where the call is: the index of the file, and the line or 0.
    pub file: Option<u64>,
    pub line: u32,
    pub code: Vec<Range<u64>>,
    /// The file of the first call in this one, which is the callee's own.
    pub inner_file: Option<u64>,
    outer: Option<usize>,
}

impl Calls {
    pub fn parse(unit: UnitRef<Bytes>, function: UnitOffset, faults: &Faults) -> Self {
        let mut all = Vec::new();
        faults.check(".debug_info", parse(unit, function, &mut all).ok());
        let code = all
            .iter()
            .enumerate()
            .flat_map(|(index, call)| call.code.iter().map(move |range| (range.clone(), index)));
        Self { innermost: RangeMap::new(code.collect()), all }
    }

    pub fn all(&self) -> &[Call] {
        &self.all
    }

    /// Those at `address`, innermost first. Like [`RangeMap::find`].
    pub fn chain(&self, address: u64, around: &mut Range<u64>) -> impl Iterator<Item = &Call> {
        let innermost = self.innermost.find(address, around).map(|index| &self.all[index]);
        std::iter::successors(innermost, |call| Some(&self.all[call.outer?]))
    }
}

fn parse(unit: UnitRef<Bytes>, function: UnitOffset, all: &mut Vec<Call>) -> gimli::Result<()> {
    let (mut entries, mut entry) = (unit.entries_raw(Some(function))?, Entry::null());
    entries.read_entry(&mut entry)?;
    // The depth of each call that the next entry may be in, and its index. A function that is
    // declared in this one has no index, as its calls are its own.
    let mut open = Vec::<(isize, Option<usize>)>::new();
    while let depth @ 1.. = entries.next_depth() {
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        while open.pop_if(|(outer, _)| *outer >= depth).is_some() {}
        let outer = open.last().map(|&(_, index)| index);
        if abbreviation.tag() == gimli::DW_TAG_subprogram {
            open.push((depth, None));
        }
        if abbreviation.tag() != gimli::DW_TAG_inlined_subroutine || outer == Some(None) {
            entries.skip_attributes(abbreviation.attributes())?;
            continue;
        }
        entries.read_attributes(abbreviation.attributes(), &mut entry.attrs)?;
        let Some(callee) = Reference::to_origin(&entry) else { continue };
        let file = match entry.attr_value(gimli::DW_AT_call_file) {
            Some(AttributeValue::FileIndex(index)) => Some(index),
            _ => None,
        };
        let line = entry.attr(gimli::DW_AT_call_line).and_then(|line| line.udata_value());
        let (line, outer) = (line.unwrap_or(0) as u32, outer.flatten());
        if let Some(outer) = outer.filter(|_| line != 0) {
            all[outer].inner_file = all[outer].inner_file.or(file);
        }
        open.push((depth, Some(all.len())));
        all.push(Call {
            callee,
            file,
            line,
            code: code_of(unit, &entry)?,
            inner_file: None,
            outer,
        });
    }
    Ok(())
}
