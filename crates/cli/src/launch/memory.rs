//! The memory that a command starts out with.
//!
//! Linux counts what a process had before its exec towards its peak. For a fork of ours, that is our
//! private pages and the code that it runs. A peak that is no greater says only that the command's
//! own was at most that.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What a child may still touch once it has looked.
const LAST_PAGES: u64 = 256 << 10;

/// The peak of the latest child before its exec, in memory that it shares with us.
static BEFORE_EXEC: OnceLock<&AtomicU64> = OnceLock::new();

/// Has the children from now on start small, and tell how small.
pub fn watch() {
    // In huge pages, each few functions that a child runs would take 2 MB.
    #[cfg(target_os = "linux")]
    for line in std::fs::read_to_string("/proc/self/maps").unwrap_or_default().lines() {
        let mut bounds = line.split(['-', ' ']).map(|text| usize::from_str_radix(text, 16));
        if let (Some(Ok(start)), Some(Ok(end))) = (bounds.next(), bounds.next()) {
            // SAFETY: advice on the size of pages changes no content.
            unsafe { libc::madvise(start as _, end - start, libc::MADV_NOHUGEPAGE) };
        }
    }
    let (rights, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANON);
    // SAFETY: the mapping is new, zeroed, and never unmapped.
    unsafe {
        let word = libc::mmap(std::ptr::null_mut(), size_of::<u64>(), rights, kind, -1, 0);
        if word != libc::MAP_FAILED {
            BEFORE_EXEC.get_or_init(|| AtomicU64::from_ptr(word.cast()));
        }
    }
}

/// For a child, just before its exec.
pub fn note_in_child() {
    if let Some(word) = BEFORE_EXEC.get() {
        // SAFETY: it is plain numbers, and valid for writing.
        let usage = unsafe {
            let mut usage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &mut usage);
            usage
        };
        word.store(peak(&usage) + LAST_PAGES, Relaxed);
    }
}

/// The bytes that the latest command may have had before it was its own program.
pub fn inherited() -> u64 {
    BEFORE_EXEC.get().map_or(u64::MAX, |word| word.load(Relaxed))
}

/// In bytes.
pub fn peak(usage: &libc::rusage) -> u64 {
    usage.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 }
}
