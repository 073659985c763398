//! A map from ranges of addresses to values, of fixed capacity.
//!
//! Invariants: the ranges are in order and apart, and two that touch have different values.

use std::ops::Range;

use crate::fixed::{List, Volatile};

#[derive(Clone, Copy)]
struct Entry<T> {
    start: u64,
    end: u64,
    value: T,
}

/// Zeroed memory is empty.
pub struct Ranges<T: Copy, const N: usize> {
    list: List<Entry<T>, N>,
    has_overflowed: bool,
}

impl<T: Copy + PartialEq, const N: usize> Ranges<T, N> {
    /// Whether every range has always found room.
    pub fn is_whole(&self) -> bool {
        !self.has_overflowed
    }

    /// The ranges in a copy of another process's, which may have been torn.
    ///
    /// # Safety
    /// The copy must stay mapped while they are read, and every bit pattern must be a `T`.
    pub unsafe fn of_another_process(this: *const Self) -> impl Iterator<Item = Range<u64>>
    where
        T: 'static,
    {
        // SAFETY: the caller's promise.
        let entries = unsafe { Volatile::of_list(&raw const (*this).list) };
        entries.into_iter().flat_map(Volatile::iter).map(|entry| entry.start..entry.end)
    }

    /// How many more ranges fit.
    pub fn room(&self) -> usize {
        self.list.room()
    }

    /// The index of the first range that ends after `address`.
    fn index_of(&self, address: u64) -> usize {
        self.list.partition_point(|entry| entry.end <= address)
    }

    /// The range that holds `address` and its value, or else the gap that does.
    pub fn around(&self, address: u64) -> (Range<u64>, Option<T>) {
        let index = self.index_of(address);
        match self.list.get(index) {
            Some(entry) if entry.start <= address => (entry.start..entry.end, Some(entry.value)),
            above => {
                let start = self.list[..index].last().map_or(0, |below| below.end);
                (start..above.map_or(u64::MAX, |above| above.start), None)
            }
        }
    }

    /// The parts of `range` that have a value.
    pub fn within(&self, range: &Range<u64>) -> impl Iterator<Item = (Range<u64>, T)> {
        let parts = self.list[self.index_of(range.start)..].iter();
        parts
            .map(|entry| (common(&(entry.start..entry.end), range), entry.value))
            .take_while(|(part, _)| !part.is_empty())
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.within(range).next().is_some()
    }

    /// Gives `range` a value, or none.
    #[inline]
    pub fn set(&mut self, range: &Range<u64>, value: Option<T>) {
        if !range.is_empty() && (value.is_some() || !self.list.is_empty()) {
            self.replace(range, value);
        }
    }

    fn replace(&mut self, range: &Range<u64>, value: Option<T>) {
        // The ranges that only touch it are taken out too, as they may join it.
        let first = self.list.partition_point(|entry| entry.end < range.start);
        let after = self.list.partition_point(|entry| entry.start <= range.end);
        let near = &self.list[first..after];
        let below = near.first().map(|&entry| Entry { end: range.start, ..entry });
        let above = near.last().map(|&entry| Entry { start: range.end, ..entry });
        let middle = value.map(|value| Entry { start: range.start, end: range.end, value });
        let mut new = List::<Entry<T>, 3>::new();
        for entry in [below, middle, above].into_iter().flatten() {
            match new.last_mut() {
                _ if entry.start >= entry.end => {}
                Some(last) if last.end == entry.start && last.value == entry.value => {
                    last.end = entry.end;
                }
                _ => new.push(entry),
            }
        }
        let reused = new.len().min(after - first);
        self.list[first..][..reused].copy_from_slice(&new[..reused]);
        if reused < after - first {
            self.list.remove(first + reused..after);
        }
        for &entry in new[reused..].iter().rev() {
            self.has_overflowed |= !self.list.insert(first + reused, entry);
        }
    }

    /// Gives each part of `range`, and each gap in it, what `change` makes of its value.
    pub fn change(&mut self, range: &Range<u64>, mut change: impl FnMut(Option<T>) -> Option<T>) {
        let mut next = range.start;
        while next < range.end {
            let (part, old) = self.around(next);
            let (part, new) = (next..part.end.min(range.end), change(old));
            if new != old {
                self.set(&part, new);
            }
            next = part.end;
        }
    }
}

/// What lies in both ranges.
pub fn common(one: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    one.start.max(other.start)..one.end.min(other.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_value_for_each_address() {
        let mut ranges = Ranges::<u8, 32> { list: List::new(), has_overflowed: false };
        let (mut plain, mut seed) = ([None; 32], 1_u64);
        let mut random = |below: u64| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
            (seed >> 33) % below
        };
        for round in 0..2000 {
            let (start, value) = (random(28), (random(3) as u8).checked_sub(1));
            let range = start..start + random(5);
            let part = &mut plain[range.start as usize..range.end as usize];
            assert_eq!(ranges.overlaps(&range), part.iter().any(Option::is_some));
            if round % 2 == 0 {
                ranges.set(&range, value);
                part.fill(value);
            } else {
                ranges.change(&range, |old| old.xor(value));
                part.iter_mut().for_each(|old| *old = old.xor(value));
            }
            let mut start = 0;
            for run in plain.chunk_by(|one, other| one == other) {
                let (found, value) = ranges.around(start);
                assert_eq!((found.start, value), (start, run[0]));
                start += run.len() as u64;
                assert_eq!(found.end.min(32), start);
            }
        }
        assert!(ranges.is_whole());
    }
}
