//! Raw system calls, which leave `errno` alone, and careful access to the guest's memory.

use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::atomic::AtomicU32;

use super::seccomp;
use crate::arch::abi::{self, HUGE_PAGE, PAGE};
use crate::fixed::{List, Text};

pub const PATH_MAX: usize = libc::PATH_MAX as usize;
/// The size of a signal set, as the kernel has it.
pub const SIGSET: usize = 8;

pub type Errno = i32;

/// Makes a system call; the arguments are integers or raw pointers.
macro_rules! syscall {
    ($number:ident $(, $argument:expr)* $(,)?) => {
        $crate::os::sys::raw(libc::$number as u64, &[$($argument as u64),*])
    };
}
pub(crate) use syscall;

/// A call that the guest's [filters](seccomp) would not allow fails with EPERM.
///
/// # Safety
/// The call must not disturb memory that Rust code relies on.
#[inline]
pub unsafe fn raw(number: u64, arguments: &[u64]) -> Result<u64, Errno> {
    if !seccomp::allows(number as _, arguments) {
        seccomp::note_refusal(number as _, arguments);
        return Err(libc::EPERM);
    }
    // SAFETY: the caller's promise.
    from_answer(unsafe { abi::syscall(number, arguments) })
}

/// Reads the word that a system call returns.
pub fn from_answer(answer: u64) -> Result<u64, Errno> {
    match answer as i64 {
        error @ -4095..0 => Err(-error as Errno),
        _ => Ok(answer),
    }
}

pub fn to_answer(result: Result<u64, Errno>) -> u64 {
    result.unwrap_or_else(|errno| -i64::from(errno) as u64)
}

pub fn page_down(address: u64) -> u64 {
    address & !(PAGE - 1)
}

pub fn page_up(address: u64) -> u64 {
    page_down(address.saturating_add(PAGE - 1))
}

fn advise(range: &Range<u64>, advice: i32) {
    let start = page_down(range.start);
    // SAFETY: the callers' advice changes no contents.
    let _ = unsafe { syscall!(SYS_madvise, start, range.end - start, advice) };
}

/// Gives memory its pages at one stroke, which takes half as long as a fault for each.
pub fn populate(range: &Range<u64>) {
    if range.end - range.start > 2 * PAGE {
        advise(range, libc::MADV_POPULATE_WRITE);
    }
}

/// Frees `pages`, unless a sandbox forbids it.
///
/// # Safety
/// What is in these pages is lost.
pub unsafe fn discard(pages: &Range<u64>) {
    let arguments = [pages.start, pages.end.wrapping_sub(pages.start), libc::MADV_DONTNEED as u64];
    if !pages.is_empty() && seccomp::allows(libc::SYS_madvise, &arguments) {
        // SAFETY: the caller's promise.
        let _ = unsafe { raw(libc::SYS_madvise as u64, &arguments) };
    }
}

pub fn prefer_huge_pages(range: &Range<u64>) {
    advise(range, libc::MADV_HUGEPAGE);
}

/// Makes huge pages of those that hold `range`, where Linux can, since 6.1.
pub fn collapse(range: &Range<u64>) {
    const MADV_COLLAPSE: i32 = 25;
    let start = range.start / HUGE_PAGE * HUGE_PAGE;
    advise(&(start..range.end.next_multiple_of(HUGE_PAGE)), MADV_COLLAPSE);
}

pub fn prefer_small_pages(range: &Range<u64>) {
    advise(range, libc::MADV_NOHUGEPAGE);
}

pub fn pid() -> u32 {
    // SAFETY: touches no memory.
    unsafe { syscall!(SYS_getpid) }.unwrap_or(0) as u32
}

pub fn tid() -> u32 {
    // SAFETY: touches no memory.
    unsafe { syscall!(SYS_gettid) }.unwrap_or(0) as u32
}

/// The soft limit on a resource.
pub fn limit(resource: u32) -> Result<u64, Errno> {
    let mut limits = [0; 2];
    // SAFETY: the kernel writes both words.
    unsafe { syscall!(SYS_prlimit64, 0, resource, 0, limits.as_mut_ptr()) }.map(|_| limits[0])
}

/// Sleeps while `word` holds `value`, for at most `milliseconds` (under a second).
pub fn wait(word: &AtomicU32, value: u32, milliseconds: i64) {
    let limit = [0, milliseconds * 1_000_000];
    // SAFETY: the kernel only reads the word and the time.
    let _ = unsafe { syscall!(SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, value, limit.as_ptr()) };
}

/// Asks `is_done` again and again for about `milliseconds`, and says whether it was.
pub fn poll(milliseconds: u32, mut is_done: impl FnMut() -> bool) -> bool {
    (0..milliseconds).any(|_| {
        is_done() || {
            wait(&AtomicU32::new(0), 0, 1);
            false
        }
    })
}

/// Wakes one thread that waits on `word`.
pub fn wake(word: &AtomicU32) {
    // SAFETY: touches no memory.
    let _ = unsafe { syscall!(SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, 1) };
}

/// Whether the page of `address` can be read. The kernel fetches the set before it rejects the
/// request, so the error tells, and no sandbox forbids this call.
fn page_is_readable(address: u64) -> bool {
    // SAFETY: the request is invalid, so nothing changes.
    let result = unsafe { syscall!(SYS_rt_sigprocmask, -1i64, address & !7, 0, SIGSET) };
    address >= PAGE && result == Err(libc::EINVAL)
}

pub fn may_ask_what_is_readable() -> bool {
    seccomp::allows(libc::SYS_rt_sigprocmask, &[u64::MAX, PAGE, 0, SIGSET as u64])
}

/// Whether all of `addresses` can be read. The kernel tells for many at once, as it copies a byte
/// from each; a sandbox may not let it.
pub fn are_readable(addresses: &[u64]) -> bool {
    const AT_ONCE: usize = 128;
    let own = if addresses.len() > 2 { pid() } else { 0 };
    addresses.chunks(AT_ONCE).all(|addresses| {
        let (mut from, mut copies) = (List::<[u64; 2], AT_ONCE>::new(), [0_u8; AT_ONCE]);
        addresses.iter().for_each(|&address| from.push([address, 1]));
        let to = [copies.as_mut_ptr() as u64, from.len() as u64];
        // SAFETY: the kernel writes inside the copies.
        let copy = || unsafe {
            syscall!(SYS_process_vm_writev, own, from.as_ptr(), from.len(), to.as_ptr(), 1, 0)
        };
        own != 0 && copy() == Ok(to[1])
            || addresses.iter().all(|&address| page_is_readable(address))
    })
}

/// How many of the `length` bytes at `address` can be read.
pub fn readable_prefix(address: u64, length: usize) -> usize {
    let mut next = address;
    while next - address < length as u64 && page_is_readable(next) {
        next = page_down(next) + PAGE;
    }
    length.min((next - address) as usize)
}

/// Has the kernel write something to each page of `range`, and says whether it could.
///
/// # Safety
/// What is there is lost.
pub unsafe fn clobber(range: &std::ops::Range<u64>) -> bool {
    let pages = (range.start / PAGE..range.end.div_ceil(PAGE)).map(|page| page * PAGE);
    // SAFETY: the caller's promise. With no new set, the request only asks.
    let write = |at: u64| unsafe { syscall!(SYS_rt_sigprocmask, libc::SIG_BLOCK, 0, at, SIGSET) };
    let last = range.end.saturating_sub(SIGSET as u64);
    range.start >= PAGE && pages.rev().all(|page| write(page.min(last).max(range.start)).is_ok())
}

/// Reads plain data from an address that the guest supplied.
///
/// # Safety
/// Every bit pattern must be a `T`.
pub unsafe fn read<T>(address: u64) -> Result<T, Errno> {
    if readable_prefix(address, size_of::<T>()) < size_of::<T>() {
        return Err(libc::EFAULT);
    }
    // SAFETY: the bytes are readable.
    Ok(unsafe { (address as *const T).read_unaligned() })
}

/// Borrows the guest's array of items of `N` bytes at `address`, up to the zero that ends it.
///
/// # Safety
/// The guest must leave the array alone meanwhile.
pub unsafe fn until_zero<'a, const N: usize>(address: u64) -> Result<&'a [[u8; N]], Errno> {
    let (mut length, mut end) = (0, address);
    loop {
        page_is_readable(end).then_some(()).ok_or(libc::EFAULT)?;
        end = page_down(end) + PAGE;
        // SAFETY: every page from `address` to `end` is readable.
        let items = unsafe {
            std::slice::from_raw_parts(address as *const [u8; N], (end - address) as usize / N)
        };
        match items[length..].iter().position(|item| *item == [0; N]) {
            Some(more) => return Ok(&items[..length + more]),
            None => length = items.len(),
        }
    }
}

/// Borrows the guest's C string at `address`.
///
/// # Safety
/// The guest must leave the string alone meanwhile.
pub unsafe fn string<'a>(address: u64) -> Result<&'a CStr, Errno> {
    // SAFETY: a zero follows the bytes.
    unsafe { until_zero::<1>(address).map(|bytes| CStr::from_ptr(bytes.as_ptr().cast())) }
}

/// An open file, closed when dropped.
pub struct File(pub i32);

impl File {
    pub fn open(directory: i32, path: &CStr, flags: i32) -> Result<Self, Errno> {
        // SAFETY: the path is a C string.
        unsafe { syscall!(SYS_openat, directory, path.as_ptr(), flags) }.map(|fd| Self(fd as i32))
    }

    /// A descriptor that stays open.
    pub fn borrow(descriptor: i32) -> ManuallyDrop<Self> {
        ManuallyDrop::new(Self(descriptor))
    }

    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize, Errno> {
        // SAFETY: the kernel writes inside the buffer.
        unsafe { syscall!(SYS_pread64, self.0, buffer.as_mut_ptr(), buffer.len(), offset) }
            .map(|length| length as usize)
    }

    pub fn identity(&self) -> Option<[u64; 2]> {
        identity(self.0, c"", libc::AT_EMPTY_PATH)
    }

    pub fn status(&self) -> Result<libc::stat, Errno> {
        status(self.0, c"", libc::AT_EMPTY_PATH)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        let _ = unsafe { syscall!(SYS_close, self.0) };
    }
}

pub fn status(directory: i32, path: &CStr, flags: i32) -> Result<libc::stat, Errno> {
    // SAFETY: `stat` is plain data, which the kernel fills.
    unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        syscall!(SYS_newfstatat, directory, path.as_ptr(), &raw mut status, flags).map(|_| status)
    }
}

/// The device and inode of a file, which tell it from every other.
pub fn identity(directory: i32, path: &CStr, flags: i32) -> Option<[u64; 2]> {
    let status = status(directory, path, flags).ok()?;
    Some([status.st_dev, status.st_ino])
}

pub fn read_link<const N: usize>(directory: i32, path: &CStr) -> Result<Text<N>, Errno> {
    Text::fill(|buffer| {
        let (start, room) = (buffer.as_mut_ptr(), buffer.len());
        // SAFETY: the kernel writes inside the buffer.
        unsafe { syscall!(SYS_readlinkat, directory, path.as_ptr(), start, room) }.map(|n| n as _)
    })
}

/// Writes all of `bytes`, unless there is an error.
pub fn write(file: i32, mut bytes: &[u8]) {
    // SAFETY: the kernel only reads.
    while let Ok(done @ 1..) = unsafe { syscall!(SYS_write, file, bytes.as_ptr(), bytes.len()) } {
        bytes = &bytes[done as usize..];
    }
}
