//! Containers of fixed capacity, for code that may not allocate.
//!
//! Invariants: zeroed memory is an empty container, and an unused part is never touched by a
//! [`List`], so a large one costs only addresses. A list that had to drop an item remembers it.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};

/// A vector of fixed capacity. Whoever cannot do without an item checks [`List::is_whole`].
#[repr(C)]
pub struct List<T: Copy, const N: usize> {
    length: usize,
    dropped: usize,
    items: [std::mem::MaybeUninit<T>; N],
}

impl<T: Copy, const N: usize> List<T, N> {
    pub const fn new() -> Self {
        Self { length: 0, dropped: 0, items: [const { std::mem::MaybeUninit::uninit() }; N] }
    }

    /// Whether nothing has been dropped for want of room since [`List::clear`].
    #[inline]
    pub fn is_whole(&self) -> bool {
        self.dropped == 0
    }

    #[inline]
    pub fn clear(&mut self) {
        // After a fork, a needless write would copy the page.
        if (self.length, self.dropped) != (0, 0) {
            (self.length, self.dropped) = (0, 0);
        }
    }

    pub fn room(&self) -> usize {
        N - self.length
    }

    /// Appends `item` if there is room.
    #[inline]
    pub fn push(&mut self, item: T) {
        if let Some(place) = self.items.get_mut(self.length) {
            place.write(item);
            self.length += 1;
        } else {
            self.dropped += 1;
        }
    }

    /// Appends `items` if there is room.
    #[inline]
    pub fn extend(&mut self, items: &[T]) {
        if let Some(place) = self.items.get_mut(self.length..self.length + items.len()) {
            place.write_copy_of_slice(items);
            self.length += items.len();
        } else {
            self.dropped += items.len();
        }
    }

    /// Appends `item` until there are so many, or there is no more room.
    pub fn fill_to(&mut self, length: usize, item: T) {
        let end = length.clamp(self.length, N);
        self.items[self.length..end].fill(std::mem::MaybeUninit::new(item));
        self.length = end;
    }

    /// Counts the places up to `length` as items, and touches none of them.
    ///
    /// # Safety
    /// They must be zeroed, and zeroes be an item.
    pub unsafe fn skip_to(&mut self, length: usize) {
        self.length = length.clamp(self.length, N);
    }

    /// The memory that a copy of it needs now, and the most bytes that it can need.
    pub fn image(&mut self) -> (Range<u64>, u64) {
        let start = std::ptr::from_mut(self) as u64;
        (start..start + Self::offset_of(self.length) as u64, size_of::<Self>() as u64)
    }

    /// How far the item at `index` is from its start, where its length is.
    pub const fn offset_of(index: usize) -> usize {
        std::mem::offset_of!(Self, items) + index * size_of::<T>()
    }

    /// The place after the last item. There must be room.
    #[inline(always)]
    pub fn spare(&mut self) -> &mut std::mem::MaybeUninit<T> {
        &mut self.items[self.length]
    }

    /// # Safety
    /// The place of [`List::spare`] must have been written.
    #[inline(always)]
    pub unsafe fn keep_spare(&mut self) -> &mut T {
        self.length += 1;
        // SAFETY: the caller's promise.
        unsafe { self.items[self.length - 1].assume_init_mut() }
    }

    /// Appends `length` of its items from `start` on to `other`, at most 16, by one copy of a fixed
    /// size where it can.
    #[inline(always)]
    pub fn copy_short<const M: usize>(&self, start: usize, length: usize, other: &mut List<T, M>) {
        let (items, place) = (
            self.items[start..].first_chunk::<16>(),
            other.items[other.length..].first_chunk_mut(),
        );
        match items.zip(place).filter(|_| start + length <= self.length) {
            Some((items, place)) => {
                *place = *items;
                other.length += length.min(16);
            }
            None => other.extend(&self[start..start + length]),
        }
    }

    /// Appends the first `length` of `items`, at most 16, where it can by one copy of a fixed size.
    #[inline(always)]
    pub fn extend_short(&mut self, items: &[T], length: usize) {
        match (items.first_chunk::<16>(), self.items[self.length..].first_chunk_mut::<16>()) {
            (Some(items), Some(place)) => {
                place.write_copy_of_slice(items);
                self.length += length.min(16);
            }
            _ => self.extend(&items[..length]),
        }
    }

    /// Puts `item` at `index`, and says whether there was room.
    pub fn insert(&mut self, index: usize, item: T) -> bool {
        let has_room = self.room() > 0;
        if has_room {
            self.push(item);
            self[index..].rotate_right(1);
        }
        has_room
    }

    pub fn retain(&mut self, is_kept: impl Fn(&T) -> bool) {
        let mut kept = 0;
        for index in 0..self.length {
            self[kept] = self[index];
            kept += usize::from(is_kept(&self[kept]));
        }
        self.length = kept;
    }

    pub fn remove(&mut self, range: Range<usize>) {
        self.copy_within(range.end.., range.start);
        self.length -= range.len();
    }

    pub fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }
}

impl<T: Copy, const N: usize> Deref for List<T, N> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the first `length` items were written.
        unsafe { std::slice::from_raw_parts(self.items.as_ptr().cast(), self.length) }
    }
}

impl<T: Copy, const N: usize> DerefMut for List<T, N> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the first `length` items were written.
        unsafe { std::slice::from_raw_parts_mut(self.items.as_mut_ptr().cast(), self.length) }
    }
}

/// Items that another process may be changing. No reference to them is made: each is copied out.
#[derive(Clone, Copy)]
pub struct Volatile<'a, T> {
    start: *const T,
    length: usize,
    memory: PhantomData<&'a T>,
}

impl<'a, T: Copy> Volatile<'a, T> {
    /// # Safety
    /// The items must stay mapped for `'a`, and every bit pattern must be a `T`.
    pub unsafe fn new(start: *const T, length: usize) -> Self {
        Self { start, length, memory: PhantomData }
    }

    /// The items that `list` has now, or `None` if its length has been overwritten.
    ///
    /// # Safety
    /// As for [`Volatile::new`].
    pub unsafe fn of_list<const N: usize>(list: *const List<T, N>) -> Option<Self> {
        // SAFETY: the caller's promise; the length is checked.
        unsafe {
            let length = (&raw const (*list).length).read_volatile();
            (length <= N).then(|| Self::new((&raw const (*list).items).cast(), length))
        }
    }

    pub fn len(self) -> usize {
        self.length
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<T> {
        // SAFETY: the item is one of those that `new` was promised.
        (index < self.length).then(|| unsafe { self.start.add(index).read_volatile() })
    }

    pub fn part(self, Range { start, end }: Range<usize>) -> Option<Self> {
        let part = || Self { start: self.start.wrapping_add(start), length: end - start, ..self };
        (start <= end && end <= self.length).then(part)
    }

    /// The index of the first item that is not `is_before`, if they are in that order.
    pub fn partition_point(self, is_before: impl Fn(T) -> bool) -> usize {
        let (mut low, mut high) = (0, self.length);
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if self.get(middle).is_some_and(&is_before) {
                (middle + 1, high)
            } else {
                (low, middle)
            };
        }
        low
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = T> {
        // SAFETY: as in `get`.
        (0..self.length).map(move |index| unsafe { self.start.add(index).read_volatile() })
    }
}

/// A C string built in place; what does not fit is dropped.
#[derive(Clone, Copy)]
pub struct Text<const N: usize> {
    bytes: [u8; N],
    length: usize,
}

impl<const N: usize> Text<N> {
    pub const fn new() -> Self {
        Self { bytes: [0; N], length: 0 }
    }

    pub fn format(arguments: std::fmt::Arguments) -> Self {
        let mut text = Self::new();
        let _ = std::fmt::write(&mut text, arguments);
        text
    }

    /// The text that `fill` writes into a buffer, whose length it returns.
    pub fn fill<E>(fill: impl FnOnce(&mut [u8]) -> Result<usize, E>) -> Result<Self, E> {
        let mut text = Self::new();
        text.length = fill(&mut text.bytes[..N - 1])?;
        Ok(text)
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let length = bytes.len().min(N - 1 - self.length);
        self.bytes[self.length..][..length].copy_from_slice(&bytes[..length]);
        self.length += length;
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub fn c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}

impl<const N: usize> std::fmt::Write for Text<N> {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

/// The bytes of a value.
///
/// # Safety
/// It must have no padding.
pub unsafe fn bytes_of<T: ?Sized>(value: &T) -> &[u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(std::ptr::from_ref(value).cast(), size_of_val(value)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_remembers_what_it_dropped_until_it_is_cleared() {
        let overfill: [fn(&mut List<u8, 4>); 3] = [
            |list| list.extend(&[4, 5]),
            |list| list.extend_short(&[4; 16], 2),
            |list| (4..6).for_each(|item| list.push(item)),
        ];
        for overfill in overfill {
            let mut list = List::new();
            list.extend(&[1, 2, 3]);
            assert!(list.is_whole());
            overfill(&mut list);
            assert!(list.starts_with(&[1, 2, 3]) && !list.is_whole());
            list.truncate(0);
            assert!(!list.is_whole());
            list.clear();
            list.extend(&[1, 2, 3, 4]);
            assert!(list.is_whole());
        }
    }

    #[test]
    fn an_overwritten_length_is_not_believed() {
        let mut list = List::<u8, 4>::new();
        list.extend(&[1, 2]);
        // SAFETY: the list outlives each view.
        let items = |list: &List<u8, 4>| Some(unsafe { Volatile::of_list(list) }?.iter().collect());
        assert_eq!(items(&list), Some(vec![1, 2]));
        list.length = 5;
        assert_eq!(items(&list), None);
    }
}
