//! What the threads of a process share, behind one lock.

use std::arch::x86_64::__cpuid;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

use super::context::Context;
use super::handlers::Handlers;
use super::regions::Regions;
use crate::Loss;
use crate::arch::x86::{Decoding, Output, Trace};
use crate::os::memory::Mapping;
use crate::os::sys::{self, PAGE, PATH_MAX, Text, syscall};

const FREE: u32 = 0;
const HELD: u32 = 1;
const AWAITED: u32 = 2;

static PROCESS: AtomicPtr<Locked> = AtomicPtr::new(null_mut());

#[repr(C)]
struct Locked {
    /// On a page of its own that `fork` clears, since the holder does not exist in the child.
    lock: AtomicU32,
    _rest_of_page: [u8; PAGE as usize - 4],
    process: Process,
}

/// Zeroed memory is valid for all but `decoding`.
pub struct Process {
    /// New contexts go just below this address, or anywhere if it is 0.
    pub place_below: u64,
    pub regions: Regions,
    /// No code is fixed any more.
    pub distrust_files: bool,
    /// The guest has a handler for memory faults.
    pub handles_faults: bool,
    pub handlers: Handlers,
    /// For a command, the file that it would be running natively.
    pub executable: Text<PATH_MAX>,
    pub decoding: Decoding,
    pub trace: Trace,
    pub output: Output,
}

/// Sets the engine up, once. Unlike the rest, this allocates.
pub fn init(setup: impl FnOnce(&mut Process)) -> Result<(), Loss> {
    static DONE: OnceLock<Result<(), Loss>> = OnceLock::new();
    *DONE.get_or_init(|| {
        const OSXSAVE: u32 = 1 << 27;
        if __cpuid(1).ecx & OSXSAVE == 0 {
            return Err(Loss::OldProcessor);
        }
        let mapping = Mapping::data(size_of::<Locked>() as u64)?;
        // SAFETY: the mapping is ours, and valid once `decoding` is written.
        let process = unsafe {
            let _ = syscall!(SYS_madvise, mapping.start, PAGE, libc::MADV_WIPEONFORK);
            let process = &raw mut (*(mapping.start as *mut Locked)).process;
            (&raw mut (*process).decoding).write(Decoding::new(is_amd()));
            &mut *process
        };
        process.handlers.init(&mut process.output.asm)?;
        setup(process);
        PROCESS.store(mapping.leak() as *mut Locked, Ordering::Release);
        Ok(())
    })
}

pub fn is_amd() -> bool {
    matches!(&__cpuid(0).ebx.to_le_bytes(), b"Auth" | b"Hygo")
}

/// Whether [`init`] has succeeded.
pub fn is_ready() -> bool {
    !PROCESS.load(Ordering::Acquire).is_null()
}

/// The lock, held. Only for after [`init`] has succeeded.
pub struct Guard(*mut Locked);

impl Guard {
    pub fn lock() -> Guard {
        let guard = Guard(PROCESS.load(Ordering::Acquire));
        let word = guard.word();
        if word.compare_exchange(FREE, HELD, Ordering::Acquire, Ordering::Relaxed).is_err() {
            // The lock is held for microseconds at a time, so a short spin usually gets it.
            for _ in 0..200 {
                if word.load(Ordering::Relaxed) == FREE {
                    break;
                }
                std::hint::spin_loop();
            }
            while word.swap(AWAITED, Ordering::Acquire) != FREE {
                sys::wait(word, AWAITED, 500);
            }
        }
        guard
    }

    /// The lock in a forked child, whose parent held it.
    pub fn inherit() -> Guard {
        Guard(PROCESS.load(Ordering::Acquire))
    }

    fn word(&self) -> &AtomicU32 {
        // SAFETY: the process's state stays mapped.
        unsafe { &(*self.0).lock }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if self.word().swap(FREE, Ordering::Release) == AWAITED {
            sys::wake(self.word());
        }
    }
}

impl Deref for Guard {
    type Target = Process;

    fn deref(&self) -> &Process {
        // SAFETY: the lock is held.
        unsafe { &(*self.0).process }
    }
}

impl DerefMut for Guard {
    fn deref_mut(&mut self) -> &mut Process {
        // SAFETY: the lock is held.
        unsafe { &mut (*self.0).process }
    }
}

impl Process {
    /// From now on code may change unseen: through `/proc`, or by a thread that runs natively.
    pub fn distrust(&mut self) {
        if !std::mem::replace(&mut self.distrust_files, true) {
            self.forget(0..u64::MAX);
        }
    }

    /// The memory in `range` is about to change, so no thread may enter a copy of it again.
    pub fn forget(&mut self, range: Range<u64>) {
        if self.regions.forget(&range) {
            for context in Context::all() {
                context.cache.forget(&range);
                context.notes.forget(&range);
            }
        }
    }
}
