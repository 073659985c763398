//! A lock that needs no C library, and that a forked child finds free.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::sys::{self, syscall};
use crate::arch::abi::PageAligned;

const FREE: u32 = 0;
const HELD: u32 = 1;
const AWAITED: u32 = 2;

/// Zeroed memory is a free lock.
pub struct Lock {
    word: AtomicU32,
    _own_page: PageAligned,
}

/// Releases the lock when it is dropped.
pub struct Held<'a>(&'a Lock);

impl Lock {
    /// Has `fork` clear it in the child, where another thread that held it does not exist.
    pub fn free_on_fork(&self) {
        let page = std::ptr::from_ref(self);
        // SAFETY: the page holds nothing else.
        let _ = unsafe { syscall!(SYS_madvise, page, size_of::<Self>(), libc::MADV_WIPEONFORK) };
    }

    #[inline]
    pub fn hold(&self) -> Held<'_> {
        if self.word.compare_exchange(FREE, HELD, Acquire, Relaxed).is_err() {
            self.wait();
        }
        Held(self)
    }

    #[cold]
    fn wait(&self) {
        // The lock is held for microseconds at a time, so a short spin usually gets it.
        for _ in 0..200 {
            if self.word.load(Relaxed) == FREE {
                break;
            }
            std::hint::spin_loop();
        }
        while self.word.swap(AWAITED, Acquire) != FREE {
            sys::wait(&self.word, AWAITED, 500);
        }
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        if self.0.word.swap(FREE, Release) == AWAITED {
            sys::wake(&self.0.word);
        }
    }
}
