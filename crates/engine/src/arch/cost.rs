//! The counts of an instruction or a block: two bytes for each of the kinds that count bytes, and
//! one for each other kind.
//!
//! Invariant: no kind wraps, because a block ends once [`Cost::is_nearly_full`].

use crate::work::{Count, Counts, EXACT_KINDS};

/// The number of kinds that take one byte. They come first.
const NARROW: usize = Count::BytesLoaded as usize;

/// The counts of one instruction, or of one block. The narrow kinds fill whole words, which are
/// quicker to add and leave no padding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Cost(pub [u8; NARROW.next_multiple_of(8)], [u16; EXACT_KINDS - NARROW]);

impl Cost {
    pub const ZERO: Self = Self([0; _], [0; _]);

    pub fn one(count: Count) -> Self {
        let mut cost = Self::ZERO;
        cost.add_one_kind(count, 1);
        cost
    }

    /// Only for a kind that takes one byte.
    pub fn set(&mut self, count: Count, value: impl Into<u8>) {
        self.0[..NARROW][count as usize] = value.into();
    }

    /// `amount` must fit the kind.
    pub fn add_one_kind(&mut self, count: Count, amount: u16) {
        match (count as usize).checked_sub(NARROW) {
            Some(wide) => self.1[wide] += amount,
            None => self.0[count as usize] += amount as u8,
        }
    }

    #[inline]
    pub fn add(&mut self, other: &Cost) {
        for (mine, theirs) in self.0.iter_mut().zip(&other.0) {
            *mine = mine.wrapping_add(*theirs);
        }
        for (mine, theirs) in self.1.iter_mut().zip(&other.1) {
            *mine = mine.wrapping_add(*theirs);
        }
    }

    /// Whether one more instruction could overflow it. Bytes get there only in a run of dozens of
    /// tiles or saved states.
    #[inline]
    pub fn is_nearly_full(&self) -> bool {
        let [loaded, stored] = self.1;
        self.0.iter().fold(((loaded | stored) >> 8) as u8, |all, value| all | value) >= 128
    }

    /// Splits it into the rest, and `counts`.
    pub fn split(mut self, counts: &[Count]) -> (Cost, Cost) {
        let mut each = Cost::ZERO;
        for &count in counts {
            match (count as usize).checked_sub(NARROW) {
                Some(wide) => each.1[wide] = std::mem::take(&mut self.1[wide]),
                None => each.0[count as usize] = std::mem::take(&mut self.0[count as usize]),
            }
        }
        (self, each)
    }

    #[inline]
    pub fn add_to(&self, counts: &mut Counts, times: u64) {
        let (narrow, wide) = counts.0.split_at_mut(NARROW);
        for (total, &each) in narrow.iter_mut().zip(&self.0) {
            *total = total.wrapping_add(times.wrapping_mul(each.into()));
        }
        for (total, &each) in wide.iter_mut().zip(&self.1) {
            *total = total.wrapping_add(times.wrapping_mul(each.into()));
        }
    }
}
