//! The engine's own memory, which comes straight from the kernel.
//!
//! Invariant: it is [set apart](super::apart) from the guest's, and never locked.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::sys::{Errno, syscall};
use super::{apart, locking};
use crate::arch::abi::PAGE;
use crate::loss::Loss;

/// Zeroed memory that costs nothing until it is touched, unmapped when dropped.
pub struct Mapping {
    start: u64,
    length: u64,
}

impl Mapping {
    /// Maps `length` bytes, at `hint` if that is free.
    pub fn new(hint: u64, length: u64, protection: i32) -> Result<Self, Errno> {
        // Memory that is mapped under `mlockall` is locked, but what it grows by need not be.
        let mapping = match locking::may_lock_new_memory() {
            true => Self::anonymous(hint, PAGE, protection)?.unlocked().grow(length)?,
            false => Self::anonymous(hint, length, protection)?,
        };
        Ok(mapping.set_apart())
    }

    fn anonymous(hint: u64, length: u64, protection: i32) -> Result<Self, Errno> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: without MAP_FIXED nothing is replaced.
        let start = unsafe { syscall!(SYS_mmap, hint, length, protection, flags, -1i64, 0) }?;
        Ok(Self { start, length })
    }

    /// For new memory. A sandbox may well forbid `munlock`, so this asks first.
    fn unlocked(self) -> Self {
        // SAFETY: the memory holds nothing yet.
        unsafe {
            if syscall!(SYS_madvise, self.start, self.length, libc::MADV_DONTNEED).is_err() {
                let _ = syscall!(SYS_munlock, self.start, self.length);
            }
        }
        self
    }

    /// For new memory, as it may move.
    fn grow(mut self, length: u64) -> Result<Self, Errno> {
        let Self { start, length: old } = self;
        // SAFETY: without MREMAP_FIXED nothing is replaced.
        self.start = unsafe { syscall!(SYS_mremap, start, old, length, libc::MREMAP_MAYMOVE) }?;
        self.length = length;
        Ok(self)
    }

    /// Marks it as the engine's, with all that is mapped by extending it.
    pub fn set_apart(self) -> Self {
        apart::mark(self.start..self.end());
        self
    }

    pub fn data(length: u64) -> Result<Self, Loss> {
        Self::new(0, length, libc::PROT_READ | libc::PROT_WRITE).map_err(|_| Loss::NoMemory)
    }

    /// Memory that forked children go on sharing. There is none under `mlockall`.
    pub fn inherited(length: u64) -> Result<Self, Loss> {
        if locking::may_lock_new_memory() {
            return Err(Loss::NoMemory);
        }
        let (protection, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        // SAFETY: without MAP_FIXED nothing is replaced.
        unsafe { syscall!(SYS_mmap, 0, length, protection, flags, -1i64, 0) }
            .map(|start| Self { start, length }.set_apart())
            .map_err(|_| Loss::NoMemory)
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
