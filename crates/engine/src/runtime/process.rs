//! What the threads of a process share, behind one lock.

use std::cell::UnsafeCell;
use std::mem::{ManuallyDrop, offset_of};
use std::ops::{Deref, DerefMut, Range};
use std::sync::atomic::AtomicU64;

use super::handlers::Handlers;
use super::lessons::Lessons;
use super::pool::{Caches, Pool};
use super::regions::Regions;
use super::sharing::Sharing;
use super::{Host, stacks};
use crate::arch::{Decoding, Output, Trace, cpu, simd};
use crate::counts::descriptions::Descriptions;
use crate::counts::lineage::Lineage;
use crate::loss::Loss;
use crate::model::LastLevel;
use crate::os::lock::{Held, Lock};
use crate::os::memory::{Mapping, Owned};

/// The engine of one process. It is never unmapped.
#[repr(C)]
pub struct Runtime<H: Host> {
    lock: Lock,
    pub host: H,
    /// Not 0 if the engine blocks signals each time that it is entered, and defers none.
    pub(super) always_blocks: AtomicU64,
    pub(super) pool: Pool<H>,
    process: UnsafeCell<Process<H>>,
}

// SAFETY: the process is reached only through a `Guard`, and the pool is atomic.
unsafe impl<H: Host> Sync for Runtime<H> {}

pub struct Process<H: Host> {
    /// New contexts go just below this address, or anywhere if it is 0.
    pub place_below: u64,
    pub regions: Regions,
    pub handlers: Handlers,
    pub hosted: H::PerProcess,
    /// The guest has a handler for memory faults.
    pub(super) handles_faults: bool,
    pub(super) sharing: Sharing<H>,
    pub(super) lessons: Lessons,
    /// These two are in use only if origins are recorded.
    pub lineage: Lineage,
    pub(super) descriptions: Descriptions,
    /// For counts by calling context.
    pub(super) stacks: Option<Owned<stacks::Shared>>,
    pub(super) caches: Caches<H>,
    /// The modelled cache that the next thread is to share.
    pub(super) last_level: Option<LastLevel>,
    /// The room in which one fragment at a time is translated.
    pub(super) decoding: Box<Decoding>,
    pub(super) trace: Trace,
    pub(super) output: Output,
    #[cfg(feature = "dump")]
    pub(super) dump: Option<super::dump::Dump>,
}

/// All of the engine that allocates, calls the C library or asks the processor what it is. A
/// command makes it once, for all its programs.
pub struct Tools {
    pub decoding: Box<Decoding>,
    #[cfg(feature = "dump")]
    dump: Option<super::dump::Dump>,
}

impl Tools {
    pub fn new() -> Result<Self, Loss> {
        cpu::check()?;
        // The answer is remembered.
        simd::with_widest((), (), (), |(), (), (), wide| _ = std::hint::black_box(wide));
        Ok(Self {
            decoding: Box::new(Decoding::new()),
            #[cfg(feature = "dump")]
            dump: super::dump::Dump::if_asked(),
        })
    }
}

impl<H: Host> Runtime<H> {
    /// Sets the engine up.
    ///
    /// # Safety
    /// It may succeed only once in a process, and [`Host::runtime`] must then give the result.
    pub unsafe fn start(
        host: H,
        tools: Tools,
        set_up: impl FnOnce(&mut Process<H>),
    ) -> Result<&'static Self, Loss> {
        // It must not be freed, even on failure.
        let tools = ManuallyDrop::new(tools);
        let mapping = Mapping::data(size_of::<Self>() as u64)?;
        // SAFETY: the caller's promise.
        let handlers = unsafe { Handlers::new::<H>() }?;
        let this = mapping.leak() as *mut Self;
        // SAFETY: the mapping is new, and zeroes are valid for the fields that are not written.
        let this = unsafe {
            let tools = ManuallyDrop::into_inner(tools);
            let process = UnsafeCell::raw_get(&raw const (*this).process);
            (&raw mut (*this).host).write(host);
            // A handler that the engine has not seen must not interrupt it.
            (&raw mut (*this).always_blocks).write(u64::from(!H::SEES_EVERY_THREAD).into());
            (&raw mut (*process).handlers).write(handlers);
            (&raw mut (*process).hosted).write(H::PerProcess::default());
            (&raw mut (*process).decoding).write(tools.decoding);
            (&raw mut (*process).last_level).write(None);
            #[cfg(feature = "dump")]
            (&raw mut (*process).dump).write(tools.dump);
            set_up(&mut *process);
            &*this
        };
        this.lock.free_on_fork();
        Ok(this)
    }

    /// The address of its list of protected pages, for another process to read.
    pub fn protected_at(&self) -> u64 {
        self.process.get() as u64 + offset_of!(Process<H>, regions.protection.protected) as u64
    }

    #[inline]
    pub fn lock(&'static self) -> Guard<H> {
        Guard { runtime: self, _held: self.lock.hold() }
    }
}

/// The lock, held.
pub struct Guard<H: Host> {
    pub(super) runtime: &'static Runtime<H>,
    _held: Held<'static>,
}

impl<H: Host> Deref for Guard<H> {
    type Target = Process<H>;

    fn deref(&self) -> &Process<H> {
        // SAFETY: the lock is held.
        unsafe { &*self.runtime.process.get() }
    }
}

impl<H: Host> DerefMut for Guard<H> {
    fn deref_mut(&mut self) -> &mut Process<H> {
        // SAFETY: the lock is held.
        unsafe { &mut *self.runtime.process.get() }
    }
}

impl<H: Host> Process<H> {
    /// The memory in `range` is about to change, so no thread may enter a copy of it again.
    pub fn forget(&mut self, range: Range<u64>) {
        if self.regions.forget(&range) {
            self.descriptions.forget(&range);
            for code in self.caches.all() {
                code.cache.forget(&range);
                code.mappings.forget(&range);
            }
        }
    }

    /// A second thread is to run in the engine. It may change code that the first is about to run,
    /// so from now on one fragment must lead to the next only by a link that can be undone.
    pub fn note_threads(&mut self) {
        if !std::mem::replace(&mut self.regions.space.has_threads, true) {
            self.caches.all().for_each(|code| code.cache.forget_all());
        }
    }

    /// The guest has a handler for `signal`. One for memory faults can see the flags there, which
    /// the fragments so far may have destroyed.
    pub fn note_handler(&mut self, signal: i32) {
        let is_for_memory = matches!(signal, libc::SIGSEGV | libc::SIGBUS);
        if is_for_memory && !std::mem::replace(&mut self.handles_faults, true) {
            self.caches.all().for_each(|code| code.cache.forget_all());
        }
    }
}
