//! The ring buffer to which the kernel's counters on one CPU write their records.

use std::io;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::{ptr, slice};

use super::{PerfEvent, abi, fork, page_size, scripted};

pub(crate) struct Ring {
    owner: PerfEvent,
    /// The page of the head and the tail, which the records follow.
    page: *mut abi::perf_event_mmap_page,
    size: usize,
    mapped_in: u32,
}

// SAFETY: the mapping belongs to the process, and only the ring reads it.
unsafe impl Send for Ring {}

impl Ring {
    /// Opens a counter like `attr` on `cpu`, with a ring of `size` bytes, which is a power of two. Its
    /// descriptor becomes readable each time that an eighth of those has been written.
    pub fn open(mut attr: abi::perf_event_attr, cpu: u32, size: usize) -> io::Result<Self> {
        let size = size.max(page_size());
        attr.set_watermark(1);
        attr.__bindgen_anon_2.wakeup_watermark = size as u32 / 8;
        let owner = PerfEvent::open(attr, super::Subject::Thread(0), Some(cpu), None)?;
        let (length, access) = (page_size() + size, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the kernel picks the address, so nothing is overwritten.
        match unsafe { libc::mmap(ptr::null_mut(), length, access, sharing(), owner.0, 0) } {
            libc::MAP_FAILED => Err(match io::Error::last_os_error() {
                // That is how the kernel says that no more memory may be locked.
                error if error.raw_os_error() == Some(libc::EPERM) => {
                    io::ErrorKind::QuotaExceeded.into()
                }
                error => error,
            }),
            page => Ok(Self { owner, page: page.cast(), size, mapped_in: fork::generation() }),
        }
    }

    pub fn descriptor(&self) -> RawFd {
        self.owner.descriptor()
    }

    /// Has the records of `writer` go here.
    pub fn connect(&self, writer: &PerfEvent) -> io::Result<()> {
        scripted!(|_kernel| Ok(()));
        // SAFETY: the request takes no pointer.
        match unsafe { perf_event_open_sys::ioctls::SET_OUTPUT(writer.0, self.owner.0) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// Takes out each record, with its header. Tells the least room that there may have been meanwhile.
    pub fn drain(&mut self, mut visit: impl FnMut(&[u8])) -> usize {
        // SAFETY: both are aligned words of the mapping, which the kernel too uses atomically.
        let (head, tail) = unsafe {
            let page = self.page;
            (
                AtomicU64::from_ptr(&raw mut (*page).data_head),
                AtomicU64::from_ptr(&raw mut (*page).data_tail),
            )
        };
        // The kernel's positions wrap as a `usize` does.
        let (start, end) = (tail.load(SeqCst) as usize, head.load(SeqCst) as usize);
        let mut at = start;
        while at != end {
            let header = self.bytes(at, size_of::<abi::perf_event_header>()).0;
            let length = u16::from_ne_bytes([header[6], header[7]]).into();
            if !(header.len()..=end.wrapping_sub(at)).contains(&length) {
                break;
            }
            match self.bytes(at, length) {
                (whole, []) => visit(whole),
                (first, rest) => visit(&[first, rest].concat()),
            }
            at = at.wrapping_add(length);
            tail.store(at as u64, SeqCst);
        }
        tail.store(end as u64, SeqCst);
        self.size.saturating_sub((head.load(SeqCst) as usize).wrapping_sub(start))
    }

    /// So many bytes from a position on, which lie between the tail and the head: those before the
    /// ring's end, and those after. Records are aligned, so a header is never divided.
    fn bytes(&self, position: usize, length: usize) -> (&[u8], &[u8]) {
        let offset = position % self.size;
        let before_end = length.min(self.size - offset);
        // SAFETY: the kernel leaves the bytes between the tail and the head alone.
        unsafe {
            let data = self.page.cast::<u8>().add(page_size());
            let first = slice::from_raw_parts(data.add(offset), before_end);
            (first, slice::from_raw_parts(data, length - before_end))
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // A forked child does not have the mapping.
        if self.mapped_in == fork::generation() {
            // SAFETY: the pages are ours, and are not used again.
            unsafe { libc::munmap(self.page.cast(), page_size() + self.size) };
        }
    }
}

/// A scripted kernel's ring is plain memory, and stays empty.
fn sharing() -> i32 {
    scripted!(|_kernel| libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    libc::MAP_SHARED
}

/// Sleeps until one of `descriptors` is readable or has hung up, for `milliseconds` at most, or with
/// -1 for ever. Gives the `revents` of each.
pub(crate) fn wait(descriptors: &[RawFd], milliseconds: i32) -> Vec<i16> {
    let interest = |&fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
    let mut all: Vec<_> = descriptors.iter().map(interest).collect();
    // SAFETY: the entries are as many as stated.
    unsafe { libc::poll(all.as_mut_ptr(), all.len() as libc::nfds_t, milliseconds) };
    all.iter().map(|own| own.revents).collect()
}
