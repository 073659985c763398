//! Values by address, from ranges that may overlap.

use std::collections::BinaryHeap;
use std::ops::Range;

/// Where ranges overlap, the greatest value holds.
pub struct RangeMap<T> {
    /// Each address at which the value changes, in order.
    changes: Vec<(u64, Option<T>)>,
}

impl<T: Copy + Ord> RangeMap<T> {
    pub fn new(mut ranges: Vec<(Range<u64>, T)>) -> Self {
        ranges.sort_by_key(|(range, _)| range.start);
        let mut ranges = ranges.into_iter().peekable();
        let (mut changes, mut open) = (Vec::<(u64, Option<T>)>::new(), BinaryHeap::new());
        loop {
            let next_start = ranges.peek().map(|(range, _)| range.start);
            let next_end = open.peek().map(|&(_, end)| end);
            let Some(at) = next_start.into_iter().chain(next_end).min() else {
                return Self { changes };
            };
            while let Some((range, value)) = ranges.next_if(|(range, _)| range.start == at) {
                open.push((value, range.end));
            }
            while open.peek().is_some_and(|&(_, end)| end <= at) {
                open.pop();
            }
            let value = open.peek().map(|&(value, _)| value);
            if value != changes.last().and_then(|&(_, value)| value) {
                changes.push((at, value));
            }
        }
    }

    /// The value at `address`. It narrows `around` to the addresses that have the same.
    pub fn find(&self, address: u64, around: &mut Range<u64>) -> Option<T> {
        let (before, after) = self.changes.split_at(self.first_after(address));
        let (start, value) = before.last().copied().unwrap_or((0, None));
        let end = after.first().map_or(u64::MAX, |&(end, _)| end);
        *around = around.start.max(start)..around.end.min(end);
        value
    }

    /// The first value within `addresses`.
    pub fn first_in(&self, addresses: &Range<u64>) -> Option<T> {
        let changes = self.changes[self.first_after(addresses.start).saturating_sub(1)..].iter();
        changes.take_while(|&&(start, _)| start < addresses.end).find_map(|&(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Range<u64>, T)> {
        self.changes.windows(2).filter_map(|pair| Some((pair[0].0..pair[1].0, pair[0].1?)))
    }

    fn first_after(&self, address: u64) -> usize {
        self.changes.partition_point(|&(start, _)| start <= address)
    }
}
