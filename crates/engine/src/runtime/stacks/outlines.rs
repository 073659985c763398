//! What the launcher has told a process of the files whose code it runs.

use std::ops::Range;

use crate::fixed::List;
use crate::locator::Boundary;

/// Zeroed memory is empty.
pub struct Outlines {
    /// The version of each file, and where its boundaries are.
    files: List<([u64; 3], u32, u32), { 8 << 10 }>,
    boundaries: List<Boundary, { 8 << 20 }>,
}

/// The outline of one mapping.
#[derive(Clone, Copy, Default)]
pub struct Outline<'a> {
    boundaries: &'a [Boundary],
    /// What to take from an address to get its offset in the file.
    bias: u64,
}

impl Outlines {
    fn find(&self, version: [u64; 3]) -> Option<Range<usize>> {
        let &(_, start, end) = self.files.iter().rfind(|file| file.0 == version)?;
        Some(start as usize..end as usize)
    }

    pub fn lacks(&self, version: [u64; 3]) -> bool {
        self.files.room() > 0 && self.find(version).is_none()
    }

    /// Returns whether there was room.
    pub fn add(&mut self, version: [u64; 3], boundaries: &[Boundary]) -> bool {
        let start = self.boundaries.len() as u32;
        self.boundaries.extend(boundaries);
        self.files.push((version, start, self.boundaries.len() as u32));
        self.boundaries.is_whole() && self.files.room() > 0
    }

    pub fn of(&self, version: [u64; 3], bias: u64) -> Outline<'_> {
        Outline {
            boundaries: self.find(version).map_or(&[], |range| &self.boundaries[range]),
            bias,
        }
    }
}

impl Outline<'_> {
    /// Nothing is known of its functions.
    pub fn is_blank(&self) -> bool {
        self.boundaries.is_empty()
    }

    /// The boundaries up to `address`, the nearest first.
    fn before(&self, address: u64) -> impl Iterator<Item = &Boundary> {
        let offset = address.wrapping_sub(self.bias);
        let end = self.boundaries.partition_point(|boundary| boundary.offset() <= offset);
        self.boundaries[..end].iter().rev()
    }

    pub fn starts_function(&self, address: u64) -> bool {
        let is_here = |boundary: &Boundary| boundary.offset() == address.wrapping_sub(self.bias);
        self.before(address)
            .next()
            .is_some_and(|boundary| is_here(boundary) && boundary.starts_function())
    }

    /// Where the function starts that holds `address`.
    pub fn function(&self, address: u64) -> Option<u64> {
        let start = self.before(address).find(|boundary| boundary.starts_function())?;
        Some(start.offset().wrapping_add(self.bias))
    }

    pub fn is_wanted(&self, address: u64) -> bool {
        self.before(address).next().is_some_and(Boundary::is_wanted)
    }
}
