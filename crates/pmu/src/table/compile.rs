//! Writes rows in the compact form.

use super::{RECORD, Row, hash};
use alloc::{collections::BTreeMap, string::String, vec, vec::Vec};

/// Texts and records, each stored once however many processors have it.
#[derive(Default)]
pub struct Pool<'a> {
    pub strings: String,
    pub records: Vec<u8>,
    offsets: BTreeMap<&'a str, u32>,
    numbers: BTreeMap<Vec<u8>, u16>,
}

/// One processor's view of a [`Pool`]: 16-bit record numbers, counted from 1.
pub struct Index {
    /// In the order of the table.
    pub list: Vec<u8>,
    /// A hash table with linear probing, at most half full. 0 marks a free slot.
    pub slots: Vec<u8>,
}

impl<'a> Pool<'a> {
    pub fn add(&mut self, rows: &[Row<'a>]) -> Result<Index, String> {
        let mut list = Vec::new();
        let mut slots = vec![[0; 2]; (2 * rows.len() + 1).next_power_of_two()];
        let wrap = slots.len() - 1;
        for row in rows {
            let number = self.record(row).ok_or("the catalogue is too large")?.to_le_bytes();
            list.extend_from_slice(&number);
            let mut slot = hash(row.name.as_bytes()) & wrap;
            while slots[slot] != [0; 2] {
                slot = (slot + 1) & wrap;
            }
            slots[slot] = number;
        }
        Ok(Index { list, slots: slots.into_flattened() })
    }

    fn record(&mut self, row: &Row<'a>) -> Option<u16> {
        let mut record = Vec::with_capacity(RECORD);
        for text in [row.name, row.canonical, row.description, row.errata] {
            record.extend_from_slice(&self.string(text)?.to_le_bytes());
            record.extend_from_slice(&u16::try_from(text.len()).ok()?.to_le_bytes());
        }
        for short in [row.code, row.umask, row.field, row.unit, row.linux_mask] {
            record.extend_from_slice(&short.to_le_bytes());
        }
        for long in [row.preset, row.counters, row.side_value] {
            record.extend_from_slice(&long.to_le_bytes());
        }
        let kind = u8::from(row.combines) << 7 | row.kind as u8;
        record.extend_from_slice(&[
            row.side as u8,
            row.note as u8,
            row.linux_index,
            row.namespaces,
            kind,
        ]);
        let next = u16::try_from(self.numbers.len() + 1).ok()?;
        Some(*self.numbers.entry(record).or_insert_with_key(|record| {
            self.records.extend_from_slice(record);
            next
        }))
    }

    fn string(&mut self, text: &'a str) -> Option<u32> {
        if text.is_empty() {
            return Some(0);
        }
        let next = u32::try_from(self.strings.len()).ok()?;
        Some(*self.offsets.entry(text).or_insert_with(|| {
            self.strings.push_str(text);
            next
        }))
    }
}
