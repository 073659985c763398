//! The engine's own memory, which comes straight from the kernel.

use std::ops::{Deref, DerefMut, Range};

use super::sys::{Errno, syscall};
use crate::Loss;

/// Zeroed memory that costs nothing until it is touched, unmapped when dropped.
pub struct Mapping {
    pub start: u64,
    pub length: u64,
}

impl Mapping {
    /// Maps `length` bytes, at `hint` if that is free.
    pub fn new(hint: u64, length: u64, protection: i32) -> Result<Self, Errno> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: without MAP_FIXED nothing is replaced.
        let start = unsafe { syscall!(SYS_mmap, hint, length, protection, flags, -1i64, 0) }?;
        Ok(Self { start, length })
    }

    pub fn data(length: u64) -> Result<Self, Loss> {
        Self::new(0, length, libc::PROT_READ | libc::PROT_WRITE).map_err(|_| Loss::NoMemory)
    }

    /// Maps part of a file that other processes map too.
    pub fn shared(file: i32, offset: u64, length: u64) -> Result<Self, Loss> {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: without MAP_FIXED nothing is replaced.
        unsafe { syscall!(SYS_mmap, 0, length, protection, libc::MAP_SHARED, file, offset) }
            .map(|start| Self { start, length })
            .map_err(|_| Loss::NoMemory)
    }

    /// Lets the last `length` bytes run as code too.
    pub fn make_tail_executable(&self, length: u64) -> Result<(), Loss> {
        let protection = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        // SAFETY: the range is ours, and only gains a right.
        unsafe { syscall!(SYS_mprotect, self.start + self.length - length, length, protection) }
            .map(drop)
            .map_err(|_| Loss::NoExecutableMemory)
    }

    /// Keeps the memory for good, and returns its address.
    pub fn leak(self) -> u64 {
        std::mem::ManuallyDrop::new(self).start
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours.
        let _ = unsafe { syscall!(SYS_munmap, self.start, self.length) };
    }
}

/// A vector of fixed capacity, which leaves its unused part untouched.
#[repr(C)]
pub struct List<T: Copy, const N: usize> {
    length: usize,
    items: [std::mem::MaybeUninit<T>; N],
}

impl<T: Copy, const N: usize> List<T, N> {
    pub const fn new() -> Self {
        Self { length: 0, items: [const { std::mem::MaybeUninit::uninit() }; N] }
    }

    /// For one in memory that another process could have damaged.
    pub fn is_sound(&self) -> bool {
        self.length <= N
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
        }
    }

    /// Appends `items` if there is room.
    #[inline]
    pub fn extend(&mut self, items: &[T]) {
        if let Some(place) = self.items.get_mut(self.length..self.length + items.len()) {
            place.write_copy_of_slice(items);
            self.length += items.len();
        }
    }

    /// Writes the place after the last item, without making it one. There must be room.
    #[inline(always)]
    pub fn spare(&mut self, item: impl FnOnce() -> T) -> &mut T {
        self.items[self.length].write(item())
    }

    /// # Safety
    /// [`List::spare`] must have written the place.
    #[inline(always)]
    pub unsafe fn keep_spare(&mut self) -> &mut T {
        self.length += 1;
        // SAFETY: the caller's promise.
        unsafe { self.items[self.length - 1].assume_init_mut() }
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
