//! The engine's own memory, which comes straight from the kernel.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::sys::{Errno, syscall};
use crate::loss::Loss;

/// Zeroed memory that costs nothing until it is touched, unmapped when dropped.
pub struct Mapping {
    start: u64,
    length: u64,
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

    /// # Safety
    /// The range must be mapped, and nothing else may use or unmap it.
    pub unsafe fn from_raw(start: u64, length: u64) -> Self {
        Self { start, length }
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn end(&self) -> u64 {
        self.start + self.length
    }

    /// Lets the last `length` bytes run as code too.
    pub fn make_tail_executable(&self, length: u64) -> Result<(), Loss> {
        let length = length.min(self.length);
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

/// The sole right to a value in mapped memory, like a `Box` that frees nothing.
///
/// It is no `&'static mut`, because emitted code writes to the value between one borrow and the
/// next.
pub struct Owned<T>(NonNull<T>);

impl<T> Owned<T> {
    /// # Safety
    /// The value must be valid as long as this lives, and be reached in no other way while it is
    /// borrowed from this.
    pub unsafe fn new(value: *mut T) -> Self {
        // SAFETY: a valid value is not at null.
        Self(unsafe { NonNull::new_unchecked(value) })
    }

    /// For handing the right to another thread or to emitted code.
    pub fn as_ptr(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Deref for Owned<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the promise made to `new`.
        unsafe { self.0.as_ref() }
    }
}

impl<T> DerefMut for Owned<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the promise made to `new`.
        unsafe { self.0.as_mut() }
    }
}
