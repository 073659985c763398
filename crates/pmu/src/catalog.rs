//! Searches the compact tables where they lie.

use crate::table::{Kind, RECORD, Row, hash, stem};
use alloc::vec::Vec;
use core::ops::Range;

/// The bytes behind one or more catalogues; see `table::compile`.
pub(crate) struct Pool {
    pub strings: &'static str,
    pub records: &'static [u8],
    pub index: &'static [u8],
}

pub(crate) static POOL: Pool = Pool {
    strings: include_str!(concat!(env!("OUT_DIR"), "/strings")),
    records: include_bytes!(concat!(env!("OUT_DIR"), "/records")),
    index: include_bytes!(concat!(env!("OUT_DIR"), "/index")),
};

/// The names that one processor knows.
#[derive(Clone)]
pub(crate) struct Catalog {
    pub pool: &'static Pool,
    pub list: Range<usize>,
    pub slots: Range<usize>,
}

impl Catalog {
    /// The record with this number, which counts from 1.
    fn record(&self, number: [u8; 2]) -> Option<&'static [u8; RECORD]> {
        let index = usize::from(u16::from_le_bytes(number)).checked_sub(1)?;
        self.pool.records.as_chunks().0.get(index)
    }

    pub fn find(&self, name: &[u8]) -> Option<Row<'static>> {
        let (slots, _) = self.pool.index[self.slots.clone()].as_chunks();
        let mut slot = hash(name);
        loop {
            let record = self.record(slots[slot & (slots.len() - 1)])?;
            if Row::name_in(record, self.pool.strings).eq_ignore_ascii_case(name) {
                return Some(Row::read(record, self.pool.strings));
            }
            slot += 1;
        }
    }

    fn records(&self) -> impl Iterator<Item = &'static [u8; RECORD]> {
        let (numbers, _) = self.pool.index[self.list.clone()].as_chunks();
        numbers.iter().filter_map(|&number| self.record(number))
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'static>> {
        self.records().map(|record| Row::read(record, self.pool.strings))
    }

    /// The events and aliases that have this code.
    pub fn with_code(&self, code: u16) -> Vec<Row<'static>> {
        let records = self.records().filter(|record| Row::code_in(record) == code);
        records
            .map(|record| Row::read(record, self.pool.strings))
            .filter(|row| row.kind != Kind::Stem)
            .collect()
    }

    /// The rows that are events in their own right.
    pub fn events(&self) -> impl Iterator<Item = Row<'static>> {
        self.rows().filter(|row| row.kind == Kind::Event)
    }

    /// The masks of an event, each with the part of its name after the first dot.
    pub fn masks(&self, event: &str) -> impl Iterator<Item = (&'static str, Row<'static>)> {
        let own = self.rows().filter(move |row| stem(row.name).eq_ignore_ascii_case(event));
        own.filter_map(|row| Some((row.name.split_once('.')?.1, row)))
    }
}

/// The few `names` that a mistyped one most resembles, best first.
pub(crate) fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let limit = (typed.len() / 4).clamp(1, 4);
    let near = names.filter(|name| name.len().abs_diff(typed.len()) <= limit);
    let mut near: Vec<_> =
        near.filter_map(|name| Some((distance(typed, name, limit)?, name))).collect();
    near.sort_unstable();
    near.dedup();
    near.iter()
        .take_while(|(distance, _)| *distance == near[0].0)
        .take(3)
        .map(|&(_, name)| name)
        .collect()
}

/// Levenshtein's distance, blind to case and to which separator is used, if it is within `limit`.
fn distance(a: &str, b: &str, limit: usize) -> Option<usize> {
    let fold = |byte: u8| if b".:-".contains(&byte) { b'_' } else { byte.to_ascii_uppercase() };
    let mut row: Vec<_> = (0..=b.len()).collect();
    for (i, x) in a.bytes().enumerate() {
        let mut diagonal = core::mem::replace(&mut row[0], i + 1);
        for (j, y) in b.bytes().enumerate() {
            let best = (diagonal + usize::from(fold(x) != fold(y))).min(row[j].min(row[j + 1]) + 1);
            diagonal = core::mem::replace(&mut row[j + 1], best);
        }
        row.iter().find(|&&so_far| so_far <= limit)?;
    }
    Some(row[b.len()]).filter(|&distance| distance <= limit)
}
