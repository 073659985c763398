//! The memory of every thread's engine, and who has the right to which part of it.
//!
//! A thread's memory is one [`Arena`]. When the thread ends the arena goes to the next, which so
//! starts warm.
//!
//! Invariants: an arena in the pool stays mapped, and its context has one owner while it is busy.
//! Arenas are added and taken only under the lock, but any thread may search them at any time.

use std::cell::UnsafeCell;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

use super::cache::{Addresses, Cache, Layout};
use super::dispatch::dispatch;
use super::{Context, Guard, Host, Process};
use crate::arch::abi::{HUGE_PAGE, PageAligned};
use crate::arch::link::ExitStubs;
use crate::arch::segment::Segment;
use crate::arch::switch::STACK_ALIGNMENT;
use crate::arch::{FirstLevel, Placement, Stubs};
use crate::counts::origins::LiveMappings;
use crate::fixed::List;
use crate::loss::Loss;
use crate::os::invariant::invariant;
use crate::os::memory::{Mapping, Owned};
use crate::os::sys;

/// A thread has five mappings with its stack, and by default Linux allows a process 65,530.
pub const MAX_THREADS: usize = 12_000;
/// So many caches lie in huge pages; and so many have those for large code, which spares it many
/// misses in the real TLB.
const ALL_HUGE: usize = 4;
const PARTLY_HUGE: usize = 64;
/// The engine's stack. Unoptimised builds need a good deal.
/// With what follows it in the arena it fills whole pages, so that its top takes few of them.
pub const STACK_BYTES: u64 = (512 << 10) - STACK_ALIGNMENT;

/// The data of one thread. Its mapping goes on with what is executable: the cache's [`Layout`]
/// and the models' first level. All is within 2 GB, so code needs no register to reach its data.
/// A thread that shares a cache touches neither that part nor its `code`.
#[repr(C)]
pub struct Arena<H: Host> {
    /// Belongs to whoever holds the lock.
    code: UnsafeCell<Code>,
    _new_page: PageAligned,
    /// Belongs to the thread.
    stack: UnsafeCell<[u8; STACK_BYTES as usize]>,
    mapping: ManuallyDrop<Mapping>,
    /// The thread's id while it is detached, or 0, and where it went on.
    detached_thread: AtomicU32,
    detached_at: AtomicU64,
    /// Belongs to the thread.
    pub(super) context: UnsafeCell<Context<H>>,
}

/// What must be forgotten when any thread changes a mapping.
#[repr(C)]
pub struct Code {
    pub mappings: LiveMappings,
    pub cache: Cache,
}

impl<H: Host> Arena<H> {
    pub fn holds(&self, address: u64) -> bool {
        (self.mapping.start()..self.mapping.end()).contains(&address)
    }

    pub(super) fn code(&self) -> *const Code {
        self.code.get()
    }

    pub fn stack_top(&self) -> u64 {
        self.stack.get() as u64 + STACK_BYTES
    }

    pub fn note_detached(&self, pc: u64) {
        self.detached_at.store(pc, Relaxed);
        self.detached_thread.store(sys::tid(), Relaxed);
    }

    pub fn note_attached(&self) {
        self.detached_thread.store(0, Relaxed);
    }

    /// # Safety
    /// The calling thread must own the context, and not be borrowing it.
    pub unsafe fn context(&self) -> Owned<Context<H>> {
        // SAFETY: the caller's promise.
        unsafe { Owned::new(self.context.get()) }
    }

    /// From the start of any arena.
    const LAYOUT: u64 = (size_of::<Self>() as u64).next_multiple_of(HUGE_PAGE);
    const FIRST_LEVEL: u64 = Self::LAYOUT + Layout::BYTES;

    fn start(&self) -> u64 {
        std::ptr::from_ref(self) as u64
    }

    /// Maps the arena that is to be at `index` in the pool.
    fn create(process: &mut Guard<H>, index: usize) -> Result<*mut Self, Loss> {
        let length = HUGE_PAGE + Self::FIRST_LEVEL + FirstLevel::BYTES;
        let hint = process.place_below.saturating_sub(length);
        let mapping = Mapping::new(hint, length, libc::PROT_READ | libc::PROT_WRITE)
            .map_err(|_| Loss::NoMemory)?;
        process.place_below = hint;
        sys::prefer_small_pages(&(mapping.start()..mapping.end()));
        let start = mapping.start().next_multiple_of(HUGE_PAGE);
        let this = start as *mut Self;
        // SAFETY: the memory is new and zeroed, which is valid for the rest, and has room for each
        // part. Nothing else knows of it yet.
        unsafe {
            (&raw mut (*this).mapping).write(ManuallyDrop::new(mapping));
            let first_level = Owned::new((start + Self::FIRST_LEVEL) as *mut FirstLevel);
            Context::init((*this).context.get(), process.runtime, (&*this, index), first_level);
        }
        Ok(this)
    }

    pub(super) fn make_executable(&self) -> Result<(), Loss> {
        self.mapping.make_tail_executable(self.mapping.end() - self.executable().start)
    }

    fn executable(&self) -> Range<u64> {
        self.start() + Self::LAYOUT..self.mapping.end()
    }
}

impl<H: Host> Context<H> {
    /// Gives the context a cache of its own. With a `segment`, that is one for others to share.
    pub(super) fn furnish(
        &mut self,
        process: &mut Process<H>,
        segment: Segment,
    ) -> Result<(), Loss> {
        let (arena, layout) = (self.arena, Layout::at(self.arena.start() + Arena::<H>::LAYOUT));
        arena.make_executable()?;
        match process.caches.0.len() {
            0..ALL_HUGE => sys::prefer_huge_pages(&arena.executable()),
            ALL_HUGE..PARTLY_HUGE => sys::prefer_huge_pages(&layout.later_code()),
            _ => {}
        }
        process.caches.0.push(arena);
        (self.home, self.has_cache) = (arena, true);
        let cache = &mut process.caches.of(self).cache;
        let stack = arena.stack_top();
        let blocks = (&self.runtime.always_blocks, H::CALLS_LIBRARY);
        // SAFETY: the page before the fragments is for these, and the state starts the context.
        self.stubs = unsafe {
            let state = (&self.state, segment);
            Stubs::generate(
                layout.stubs(),
                state,
                layout.jump_table().start,
                stack,
                blocks,
                dispatch::<H>,
            )
        };
        let stubs = ExitStubs {
            exit_number: &raw const self.state.exit as u64,
            segment,
            leave: self.stubs.leave,
        };
        cache.init(Addresses { layout, miss: self.stubs.miss, stubs });
        if !H::SEES_EVERY_THREAD {
            cache.start_auditing();
        }
        self.placement = Placement::near(&self.state);
        (self.placement.jump_table, self.placement.segment) = (self.stubs.jump_table, segment);
        self.placement.leaves_at_gate = H::LEAVES_AT_GATE;
        self.filter_syscalls();
        Ok(())
    }
}

/// The tables are apart from the arenas, so that a search touches a few pages and not one for each
/// thread. Zeroed memory is empty.
pub struct Pool<H: Host> {
    used: AtomicUsize,
    arenas: [AtomicPtr<Arena<H>>; MAX_THREADS],
    busy: [AtomicBool; MAX_THREADS],
}

impl<H: Host> Pool<H> {
    pub(super) fn arenas(&self) -> impl Iterator<Item = &Arena<H>> {
        // SAFETY: an arena in the pool stays mapped, and all that changes in it is in cells.
        self.arenas[..self.used.load(Acquire)].iter().map(|arena| unsafe { &*arena.load(Relaxed) })
    }

    /// The arena whose code or data is at `address`.
    pub fn holding(&self, address: u64) -> Option<&Arena<H>> {
        let start = |arena: &&Arena<H>| arena.start();
        let nearest = self.arenas().filter(|arena| start(arena) <= address).max_by_key(start);
        nearest.filter(|arena| arena.holds(address))
    }

    /// The arena of the calling thread, if that has detached at `pc`.
    pub fn detached_at(&self, pc: u64) -> Option<&Arena<H>> {
        self.arenas().find(|arena| {
            arena.detached_at.load(Relaxed) == pc
                && arena.detached_thread.load(Relaxed) == sys::tid()
        })
    }

    /// Whether a thread owns the context at `index`. Once this is cleared, another may at any time.
    pub fn busy(&self, index: usize) -> &AtomicBool {
        &self.busy[index]
    }
}

impl<H: Host> Guard<H> {
    /// Whether no other thread or process is known to use this memory.
    pub fn has_one_thread(&self) -> bool {
        let pool = &self.runtime.pool;
        pool.busy[..pool.used.load(Relaxed)].iter().filter(|busy| busy.load(Acquire)).count() == 1
    }

    /// The addresses that all arenas take.
    pub fn arena_bytes(&self) -> u64 {
        self.runtime.pool.arenas().map(|arena| arena.mapping.length()).sum()
    }

    /// Takes a context that no thread is using, or else a new one.
    pub(super) fn take_context(&mut self) -> Result<Owned<Context<H>>, Loss> {
        let pool = &self.runtime.pool;
        let used = pool.used.load(Relaxed);
        let index = pool.busy[..used].iter().position(|busy| !busy.load(Acquire)).unwrap_or(used);
        let place = pool.arenas.get(index).ok_or(Loss::TooManyThreads)?;
        if index == used {
            place.store(Arena::create(self, index)?, Relaxed);
            pool.used.store(used + 1, Release);
        }
        pool.busy[index].store(true, Relaxed);
        // SAFETY: the context had no owner, and only the holder of the lock makes one.
        Ok(unsafe { (*place.load(Relaxed)).context() })
    }

    /// Unmaps every arena but that of `context`.
    ///
    /// # Safety
    /// No other thread may exist, as in a forked child; and this one must have a cache of its own.
    pub unsafe fn keep_only(&mut self, context: &mut Context<H>) {
        let pool = &self.runtime.pool;
        // Each page that a child writes must first be copied.
        if pool.used.load(Relaxed) == 1 {
            return;
        }
        let own = pool.arenas[context.index].load(Relaxed);
        for place in &pool.arenas[..pool.used.load(Relaxed)] {
            let other = place.load(Relaxed);
            if other != own {
                // SAFETY: its thread does not exist, and it leaves the pool below.
                unsafe {
                    (*other).context().models = None;
                    (*other).context().stacks = None;
                    drop(ManuallyDrop::into_inner((&raw const (*other).mapping).read()));
                }
            }
        }
        context.index = 0;
        self.sharing.forget_pattern();
        self.caches.0.clear();
        self.caches.0.push(context.arena);
        pool.arenas[0].store(own, Relaxed);
        pool.busy[0].store(true, Relaxed);
        pool.used.store(1, Release);
    }
}

impl<H: Host> Owned<Context<H>> {
    /// Gives the context back to the pool.
    pub fn release(self) {
        let busy = self.runtime.pool.busy(self.index);
        invariant!(busy.load(Relaxed));
        busy.store(false, Release);
    }
}

/// The arenas that have a cache, and the right to their [`Code`]. The only one is a field of the
/// process, so the borrow checker sees to it that a cache is reached under the lock, and by one
/// reference at a time. Zeroed memory is empty.
pub struct Caches<H: Host>(List<&'static Arena<H>, MAX_THREADS>);

impl<H: Host> Caches<H> {
    /// The one in which the thread runs.
    #[inline]
    pub fn of(&mut self, context: &Context<H>) -> &mut Code {
        // SAFETY: `self` is borrowed for as long.
        unsafe { &mut *context.home.code.get() }
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut Code> {
        // SAFETY: `self` is borrowed for as long, and each arena comes once.
        self.0.iter().map(|arena| unsafe { &mut *arena.code.get() })
    }
}
