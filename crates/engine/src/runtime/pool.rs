//! The memory of every thread's engine, and who has the right to which part of it.
//!
//! A thread's memory is one [`Arena`]. When the thread ends the arena goes to the next, which so
//! starts warm.
//!
//! Invariants: an arena in the pool stays mapped, and its context has one owner while it is busy.
//! Arenas are added and taken only under the lock, but any thread may search them at any time.

use std::cell::UnsafeCell;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

use super::cache::{
    Addresses, CODE_BYTES, Cache, EXECUTABLE_BYTES, JUMP_TABLE_BYTES, SMALL_CODE_BYTES,
};
use super::dispatch::dispatch;
use super::{Context, Guard, Host};
use crate::arch::abi::HUGE_PAGE;
use crate::arch::switch::STACK_ALIGNMENT;
use crate::arch::{FirstLevel, Stubs};
use crate::counts::origins::LiveMappings;
use crate::loss::Loss;
use crate::os::invariant::invariant;
use crate::os::memory::{Mapping, Owned};
use crate::os::sys::{self, syscall};

/// A thread has five mappings with its stack, and by default Linux allows a process 65,530.
pub const MAX_THREADS: usize = 12_000;
/// The number of arenas that get huge pages, which cost two more mappings each.
const WITH_HUGE_PAGES: usize = 64;
/// The engine's stack. Unoptimised builds need a good deal.
pub const STACK_BYTES: u64 = 512 << 10;

/// The data of one thread. Its mapping goes on with what is executable: the stubs, the fragments
/// and the models' first level. All is within 2 GB, so code needs no register to reach its data.
#[repr(C)]
pub struct Arena<H: Host> {
    /// Belongs to whoever holds the lock. First, as its jump table must be aligned to its size.
    code: UnsafeCell<Code>,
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
    pub cache: Cache,
    pub mappings: LiveMappings,
}

impl<H: Host> Arena<H> {
    pub fn holds(&self, address: u64) -> bool {
        (self.mapping.start()..self.mapping.end()).contains(&address)
    }

    pub fn stack_top(&self) -> u64 {
        (self.stack.get() as u64 + STACK_BYTES) & !(STACK_ALIGNMENT - 1)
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

    /// Maps the arena that is to be at `index` in the pool.
    fn create(process: &mut Guard<H>, index: usize) -> Result<*mut Self, Loss> {
        let executable = HUGE_PAGE + Stubs::BYTES + EXECUTABLE_BYTES + FirstLevel::BYTES;
        let length = JUMP_TABLE_BYTES + size_of::<Self>() as u64 + executable;
        let hint = process.place_below.saturating_sub(length);
        let mapping = Mapping::new(hint, length, libc::PROT_READ | libc::PROT_WRITE)
            .map_err(|_| Loss::NoMemory)?;
        let start = mapping.start().next_multiple_of(JUMP_TABLE_BYTES);
        mapping.make_tail_executable(mapping.end() - start - size_of::<Self>() as u64)?;
        process.place_below = hint;
        let small = Stubs::BYTES + SMALL_CODE_BYTES;
        let huge = (mapping.end() - executable + small).next_multiple_of(HUGE_PAGE);
        let (stubs, code) = (huge - small, huge - SMALL_CODE_BYTES);
        // SAFETY: the advice changes no contents. Huge pages would only waste memory, but for the
        // code of a large program, which they spare many misses in the real TLB.
        unsafe {
            let _ = syscall!(SYS_madvise, mapping.start(), length, libc::MADV_NOHUGEPAGE);
            if index < WITH_HUGE_PAGES {
                let _ =
                    syscall!(SYS_madvise, huge, CODE_BYTES - SMALL_CODE_BYTES, libc::MADV_HUGEPAGE);
            }
            let _ = syscall!(SYS_madvise, start, JUMP_TABLE_BYTES, libc::MADV_POPULATE_WRITE);
        }
        let this = start as *mut Self;
        // SAFETY: the memory is new and zeroed, which is valid for the rest, and has room for each
        // part. Nothing else knows of it yet.
        unsafe {
            (&raw mut (*this).mapping).write(ManuallyDrop::new(mapping));
            let arena = &*this;
            let (context, cache) = (arena.context.get(), &mut (*arena.code.get()).cache);
            let (state, jump_table) = (&mut (*context).state, cache.jump_table());
            let (stack, blocks) = (arena.stack_top(), &process.runtime.always_blocks);
            let stubs =
                Stubs::generate(stubs, state, jump_table, stack, blocks, (dispatch, context));
            let exit_number = &raw const state.exit as u64;
            cache.init(Addresses { code, miss: stubs.miss, exit_number, leave: stubs.leave });
            let first_level = Owned::new((code + EXECUTABLE_BYTES) as *mut FirstLevel);
            Context::init(context, process.runtime, (arena, index), stubs, jump_table, first_level);
        }
        Ok(this)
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
        let start = |arena: &&Arena<H>| std::ptr::from_ref(*arena) as u64;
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
    /// No other thread may exist, as in a forked child.
    pub unsafe fn keep_only(&mut self, context: &mut Context<H>) {
        let pool = &self.runtime.pool;
        let own = pool.arenas[context.index].load(Relaxed);
        for place in &pool.arenas[..pool.used.load(Relaxed)] {
            let other = place.load(Relaxed);
            if other != own {
                // SAFETY: its thread does not exist, and it leaves the pool below.
                unsafe {
                    (*other).context().models = None;
                    drop(ManuallyDrop::into_inner((&raw const (*other).mapping).read()));
                }
            }
        }
        context.index = 0;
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

/// The right to the [`Code`] of every arena. The only one is a field of the process, so the borrow
/// checker sees to it that a cache is reached under the lock, and by one reference at a time.
pub struct Caches<H: Host>(pub(super) &'static Pool<H>);

impl<H: Host> Caches<H> {
    /// # Safety
    /// There may be no other.
    pub unsafe fn new(pool: &'static Pool<H>) -> Self {
        Self(pool)
    }

    #[inline]
    pub fn of(&mut self, context: &Context<H>) -> &mut Code {
        // SAFETY: `self` is borrowed for as long.
        unsafe { &mut *context.arena.code.get() }
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut Code> {
        // SAFETY: `self` is borrowed for as long, and each arena comes once.
        self.0.arenas().map(|arena| unsafe { &mut *arena.code.get() })
    }
}
