//! Where the sources of a batch of fragments lie, so that forgetting code can pass most batches by.
//!
//! A JIT's code lies between libraries, and a batch has some of each. So the span alone says little.

use std::ops::Range;

use crate::arch::abi::PAGE;

const WORDS: usize = 16;
const BITS: u64 = 64 * WORDS as u64;

#[derive(Clone, Copy)]
pub struct Bounds {
    low: u64,
    high: u64,
    /// A bit for each page, by its number modulo [`BITS`].
    pages: [u64; WORDS],
}

/// The word and the bit for each page of `range`.
fn bits(range: &Range<u64>) -> impl Iterator<Item = (usize, u64)> {
    let pages = (range.start / PAGE..range.end.div_ceil(PAGE)).take(BITS as usize);
    pages.map(|page| ((page % BITS / 64) as usize, 1 << (page % 64)))
}

impl Bounds {
    pub const EMPTY: Self = Self { low: u64::MAX, high: 0, pages: [0; WORDS] };

    #[inline]
    pub fn add(&mut self, source: &Range<u64>) {
        (self.low, self.high) = (self.low.min(source.start), self.high.max(source.end));
        bits(source).for_each(|(word, bit)| self.pages[word] |= bit);
    }

    pub fn may_overlap(&self, range: &Range<u64>) -> bool {
        self.low < range.end
            && range.start < self.high
            && bits(range).any(|(word, bit)| self.pages[word] & bit != 0)
    }
}
