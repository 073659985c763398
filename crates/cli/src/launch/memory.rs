//! Keeps our memory out of a command's peak.
//!
//! Linux counts what a process had before its exec towards its peak, and one fault in our code may
//! map 2 MB of it. So a forked child drops the pages of our files, has its peak reset, and goes to
//! its exec by way of the few pages that it has kept. Our private pages remain: a peak that is no
//! greater says only that the command's own was at most that.

use std::ffi::c_char;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// So much is kept from the start of each function that the child still runs. It is a multiple of
/// any size of page.
const KEPT: usize = 64 << 10;

struct Watch {
    /// The starts and lengths of what a child drops.
    dropped: Vec<[usize; 2]>,
    /// What the latest child had left, in memory that it shares with us.
    left: &'static AtomicU64,
}

static WATCH: OnceLock<Watch> = OnceLock::new();

/// Has the commands from now on start small. They must be started by a fork.
pub fn watch() {
    let mut clean =
        clean_mappings(&std::fs::read_to_string("/proc/self/smaps").unwrap_or_default());
    for function in [exec_small as *const (), libc::syscall as *const ()] {
        let start = function.addr() / KEPT * KEPT;
        let around = |all: Range<usize>| {
            [all.start..all.end.min(start), all.start.max(start + 2 * KEPT)..all.end]
        };
        clean = clean.into_iter().flat_map(around).filter(|part| !part.is_empty()).collect();
    }
    let (rights, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANON);
    // SAFETY: the mapping is new, zeroed, and never unmapped.
    unsafe {
        let word = libc::mmap(std::ptr::null_mut(), size_of::<u64>(), rights, kind, -1, 0);
        if word != libc::MAP_FAILED {
            let dropped = clean.iter().map(|range| [range.start, range.len()]).collect();
            WATCH.get_or_init(|| Watch { dropped, left: AtomicU64::from_ptr(word.cast()) });
        }
    }
}

/// Those of files that cannot be written and have no page of our own, given `/proc/self/smaps`.
fn clean_mappings(smaps: &str) -> Vec<Range<usize>> {
    let (mut clean, mut latest) = (Vec::new(), None);
    for line in smaps.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Anonymous:", kilobytes, _] => {
                clean.extend(latest.take().filter(|_| kilobytes == "0"))
            }
            [range, "r--p" | "r-xp", _, _, _, path, ..] if path.starts_with('/') => {
                let number = |text| usize::from_str_radix(text, 16).ok();
                latest = range
                    .split_once('-')
                    .and_then(|(start, end)| Some(number(start)?..number(end)?));
            }
            _ => {}
        }
    }
    clean
}

/// If commands are to start small, tries to. It returns if they are not, or the exec fails.
///
/// # Safety
/// As for `execve`, in a forked child.
pub unsafe fn try_exec(
    path: *const c_char,
    arguments: *const *const c_char,
    environment: *const *const c_char,
) {
    // SAFETY: the caller's promise.
    unsafe {
        if let Some(Watch { dropped, left }) = WATCH.get()
            && libc::access(path, libc::X_OK) == 0
        {
            let reset =
                libc::open(c"/proc/self/clear_refs".as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC);
            let call = [path.addr(), arguments.addr(), environment.addr()];
            exec_small(dropped, reset, &mut std::mem::zeroed(), left.as_ptr(), call);
        }
    }
}

/// It calls nothing but `syscall`, even in a build that inlines nothing, and reads no constant.
#[inline(never)]
unsafe fn exec_small(
    mut dropped: &[[usize; 2]],
    reset: i32,
    usage: &mut libc::rusage,
    left: *mut u64,
    call: [usize; 3],
) {
    let request = b'5';
    // SAFETY: what is dropped comes back from its files; and the caller's promise.
    unsafe {
        while let [[start, length], rest @ ..] = dropped {
            libc::syscall(libc::SYS_madvise, *start, *length, libc::MADV_DONTNEED);
            dropped = rest;
        }
        libc::syscall(libc::SYS_write, reset, &raw const request, 1_usize);
        libc::syscall(libc::SYS_getrusage, libc::RUSAGE_SELF, &raw mut *usage);
        *left = usage.ru_maxrss as u64;
        libc::syscall(libc::SYS_execve, call[0], call[1], call[2]);
    }
}

/// The bytes that the latest command may have had before it was its own program.
pub fn inherited() -> u64 {
    WATCH.get().map_or(u64::MAX, |watch| (watch.left.load(Relaxed) << 10) + KEPT as u64)
}
