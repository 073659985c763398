//! Reads a row of the compact form, which `table::compile` writes.

use crate::table::{RECORD, Row};

/// Takes little-endian fields off the front of a record.
struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn take<const N: usize>(&mut self) -> [u8; N] {
        let (field, rest) = self.0.split_first_chunk().expect("records have a fixed size");
        self.0 = rest;
        *field
    }

    fn byte(&mut self) -> u8 {
        self.take::<1>()[0]
    }

    fn short(&mut self) -> u16 {
        u16::from_le_bytes(self.take())
    }

    fn long(&mut self) -> u64 {
        u64::from_le_bytes(self.take())
    }

    fn span(&mut self) -> core::ops::Range<usize> {
        let start = u32::from_le_bytes(self.take()) as usize;
        start..start + usize::from(self.short())
    }
}

impl<'a> Row<'a> {
    /// Reads only the name, which is all that a search compares.
    pub fn name_in(record: &[u8; RECORD], strings: &'a str) -> &'a [u8] {
        &strings.as_bytes()[Fields(record).span()]
    }

    /// Reads only the event code, which follows the four texts.
    pub fn code_in(record: &[u8; RECORD]) -> u16 {
        u16::from_le_bytes([record[24], record[25]])
    }

    /// The inverse of `compile::Pool::record`.
    pub fn read(record: &[u8; RECORD], strings: &'a str) -> Self {
        let mut fields = Fields(record);
        Row {
            name: &strings[fields.span()],
            canonical: &strings[fields.span()],
            description: &strings[fields.span()],
            errata: &strings[fields.span()],
            code: fields.short(),
            umask: fields.short(),
            field: fields.short(),
            unit: fields.short(),
            linux_mask: fields.short(),
            preset: fields.long(),
            counters: fields.long(),
            side_value: fields.long(),
            side: fields.byte().into(),
            note: fields.byte().into(),
            linux_index: fields.byte(),
            namespaces: fields.byte(),
            combines: fields.0[0] & 0x80 != 0,
            kind: (fields.0[0] & 0x7f).into(),
        }
    }
}
