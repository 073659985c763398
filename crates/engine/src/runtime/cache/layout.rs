//! Where the parts of a cache lie.
//!
//! Memory costs by the page: to get it, to copy its entry at each `fork`, and to free it. So all
//! that a short program needs lies in one huge page, and grows outwards from there.
//!
//! ```text
//!          |<--------------------- one huge page ------------------->|
//! ... <- exit stubs | jump table | lists, at first | stubs | fragments -> ... | lists, later
//! ```
//!
//! Invariant: the lists lie one after the other in a fixed order, and none ever loses room.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut, Range};

use crate::arch::Stubs;
use crate::arch::abi::HUGE_PAGE;
use crate::arch::link::{JUMP_TABLE_ENTRIES, STUB_BYTES};
use crate::os::invariant::invariant;

pub const CODE_BYTES: u64 = 32 << 20;
const JUMP_TABLE_BYTES: u64 = 8 * JUMP_TABLE_ENTRIES as u64;
const FIRST_CODE_BYTES: u64 = 512 << 10;
const LATER_LIST_BYTES: u64 = 36 << 20;

/// The memory of a cache, by the address of its first huge page.
#[derive(Clone, Copy)]
pub struct Layout(u64);

impl Layout {
    const BELOW: u64 = (super::LINKS as u64 * STUB_BYTES).next_multiple_of(HUGE_PAGE);
    pub const BYTES: u64 = Self::BELOW + HUGE_PAGE + CODE_BYTES + LATER_LIST_BYTES;

    /// In [`Layout::BYTES`] of memory from `start` on, which is aligned to a huge page.
    pub fn at(start: u64) -> Self {
        Self(start + Self::BELOW)
    }

    /// What only a program with much code uses.
    pub fn later_code(self) -> Range<u64> {
        self.0 + HUGE_PAGE..self.later_lists().start
    }

    /// It must be aligned to its size.
    #[inline]
    pub fn jump_table(self) -> Range<u64> {
        self.0 + JUMP_TABLE_BYTES..self.0 + 2 * JUMP_TABLE_BYTES
    }

    #[inline]
    pub fn exit_stub(self, link: usize) -> u64 {
        self.jump_table().start - (link as u64 + 1) * STUB_BYTES
    }

    /// The link whose stub holds `address`, if it can be one.
    pub fn link_at(self, address: u64) -> Option<usize> {
        Some((self.jump_table().start.checked_sub(address + 1)? / STUB_BYTES) as usize)
    }

    pub fn stubs(self) -> u64 {
        self.code() - Stubs::BYTES
    }

    #[inline]
    pub fn code(self) -> u64 {
        self.0 + HUGE_PAGE - FIRST_CODE_BYTES
    }

    pub fn all(self) -> Range<u64> {
        self.0 - Self::BELOW..self.later_lists().end
    }

    fn later_lists(self) -> Range<u64> {
        let start = self.0 + HUGE_PAGE + CODE_BYTES;
        start..start + LATER_LIST_BYTES
    }

    /// Moves `lists` apart, so that each has room for as many items as `wanted` says.
    pub fn spread<const N: usize>(
        self,
        mut lists: [&mut Extent; N],
        wanted: impl Fn(usize, &Extent) -> usize,
    ) {
        for (index, list) in lists.iter_mut().enumerate() {
            list.capacity = wanted(index, list).clamp(list.capacity, list.most);
        }
        let room = |list: &Extent| (list.capacity * list.item_bytes).next_multiple_of(64) as u64;
        invariant!(lists.iter().map(|list| list.image().1 + 64).sum::<u64>() <= LATER_LIST_BYTES);
        let bytes: u64 = lists.iter().map(|list| room(list)).sum();
        let first = self.jump_table().end;
        let fits = first + bytes <= self.stubs();
        let mut end = if fits { first } else { self.later_lists().start } + bytes;
        for list in lists.into_iter().rev() {
            end -= room(list);
            // SAFETY: it moves up, to where the lists after it have already made way.
            unsafe { (end as *mut u8).copy_from(list.start as _, list.length * list.item_bytes) };
            list.start = end;
        }
    }
}

/// The memory of a [`Movable`] list, whatever its items are.
pub struct Extent {
    start: u64,
    item_bytes: usize,
    pub length: usize,
    capacity: usize,
    most: usize,
    /// The most items that one fragment adds.
    pub margin: usize,
}

impl Extent {
    /// Whether the next fragment may need more room.
    #[inline]
    pub fn is_short(&self) -> bool {
        self.length + self.margin > self.capacity
    }

    /// The memory that it uses, and the most bytes that it can.
    pub fn image(&self) -> (Range<u64>, u64) {
        let bytes = |items| (items * self.item_bytes) as u64;
        (self.start..self.start + bytes(self.length), bytes(self.most))
    }

    pub fn items_in(&self, bytes: u64) -> usize {
        bytes as usize / self.item_bytes
    }
}

/// A list that [`Layout::spread`] gives its place and its room.
pub struct Movable<T> {
    pub extent: Extent,
    items: PhantomData<T>,
}

impl<T: Copy> Movable<T> {
    /// With room for the `first` items, once it has been spread.
    pub fn new(first: usize, most: usize, margin: usize) -> Self {
        let (start, item_bytes) = (align_of::<T>() as u64, size_of::<T>());
        let extent = Extent { start, item_bytes, length: 0, capacity: first, most, margin };
        Self { extent, items: PhantomData }
    }

    /// Adds places at the end, as far as there is room, which the caller fills.
    #[inline]
    fn grow(&mut self, items: usize) -> &mut [MaybeUninit<T>] {
        let Extent { length, capacity, .. } = self.extent;
        invariant!(length + items <= capacity);
        self.extent.length = capacity.min(length + items);
        // SAFETY: the places are within its room.
        unsafe {
            let end = (self.extent.start as *mut MaybeUninit<T>).add(length);
            std::slice::from_raw_parts_mut(end, self.extent.length - length)
        }
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        self.grow(1).fill(MaybeUninit::new(item));
    }

    #[inline]
    pub fn extend(&mut self, items: &[T]) {
        let places = self.grow(items.len());
        places.write_copy_of_slice(&items[..places.len()]);
    }

    pub fn fill_to(&mut self, length: usize, item: T) {
        self.grow(length.saturating_sub(self.len())).fill(MaybeUninit::new(item));
    }

    #[inline]
    pub fn truncate(&mut self, length: usize) {
        self.extent.length = self.extent.length.min(length);
    }

    pub fn capacity(&self) -> usize {
        self.extent.capacity
    }
}

impl<T> Deref for Movable<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: so many items have been written there.
        unsafe { std::slice::from_raw_parts(self.extent.start as _, self.extent.length) }
    }
}

impl<T> DerefMut for Movable<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.extent.start as _, self.extent.length) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::memory::Mapping;

    #[test]
    fn lists_keep_their_items_as_they_move_apart() {
        let memory = Mapping::data(Layout::BYTES + HUGE_PAGE).unwrap();
        let layout = Layout::at(memory.start().next_multiple_of(HUGE_PAGE));
        const MOST: usize = 300_000;
        let (mut bytes, mut words) = (Movable::new(1, 3 * MOST, 3), Movable::new(1, MOST, 1));
        for item in 0..MOST as u64 {
            if bytes.extent.is_short() || words.extent.is_short() {
                let lists = [&mut bytes.extent, &mut words.extent];
                layout.spread(lists, |_, list| 2 * list.length + list.margin);
            }
            bytes.extend(&item.to_le_bytes()[..3]);
            words.push(!item);
        }
        assert!(layout.later_lists().contains(&(bytes.as_ptr() as u64)));
        for (item, (bytes, &word)) in (0_u64..).zip(bytes.chunks(3).zip(words.iter())) {
            assert_eq!((bytes, word), (&item.to_le_bytes()[..3], !item));
        }
        layout.spread([&mut bytes.extent, &mut words.extent], |_, _| usize::MAX);
        assert!(words.len() == MOST && words.extent.is_short());
    }
}
