//! Has a benchmark allocate in fresh memory.
//!
//! Where an object lands depends on all that pytest has freed before, and with that its cache misses
//! and the hash of its `id`. So every hole in the heaps is filled first.

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pyo3::ffi;
use pyo3::prelude::*;

/// The largest block of Python's own allocator, and the step between the sizes of both allocators.
const LARGEST_SMALL: usize = 512;
const STEP: usize = 16;
/// Blocks that lie so far apart share the sets of the modelled first and second levels.
const PERIOD: usize = 64 << 10;
/// Another allocator than the usual one may never seem fresh. It gets so many bytes.
const MOST_BYTES: usize = 64 << 20;

/// The blocks that fill the holes, for as long as this lives.
#[pyclass(frozen, module = "hwtally")]
pub struct FreshHeap {
    of_python: Chain,
    of_c: Chain,
}

#[pymethods]
impl FreshHeap {
    #[new]
    fn new() -> Self {
        Self { of_python: fill_python(), of_c: fill_c() }
    }
}

impl Drop for FreshHeap {
    fn drop(&mut self) {
        // SAFETY: each chain came from that allocator, and Python drops this with its lock held.
        unsafe {
            self.of_python.free(ffi::PyObject_Free);
            self.of_c.free(libc::free);
        }
    }
}

/// Blocks of which each holds the address of the one before, so that listing them makes no new hole.
#[derive(Default)]
struct Chain {
    last: usize,
    bytes: usize,
}

impl Chain {
    /// Takes blocks of each size until one `is_fresh`, given its address and that size.
    fn fill(
        self,
        sizes: impl Iterator<Item = usize>,
        allocate: unsafe extern "C" fn(usize) -> *mut c_void,
        is_fresh: impl Fn(usize, usize) -> bool,
    ) -> Self {
        let mut chain = self;
        for size in sizes {
            // SAFETY: each block is new, and has room for an address.
            let take = || unsafe { allocate(size).cast::<usize>().as_mut() };
            while let Some(block) = (chain.bytes < MOST_BYTES).then(take).flatten() {
                *block = chain.last;
                chain =
                    Self { last: (&raw mut *block).expose_provenance(), bytes: chain.bytes + size };
                if is_fresh(chain.last, size) {
                    break;
                }
            }
        }
        chain
    }

    unsafe fn free(&self, free: unsafe extern "C" fn(*mut c_void)) {
        let mut block = std::ptr::with_exposed_provenance_mut::<usize>(self.last);
        while !block.is_null() {
            // SAFETY: it is a block of the chain, and the caller's promise.
            unsafe {
                let before = std::ptr::with_exposed_provenance_mut(*block);
                free(std::mem::replace(&mut block, before).cast());
            }
        }
    }
}

/// Python's `PyObjectArenaAllocator`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Arenas {
    context: *mut c_void,
    allocate: unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void,
    free: unsafe extern "C" fn(*mut c_void, *mut c_void, usize),
}

unsafe extern "C" {
    fn PyObject_GetArenaAllocator(allocator: *mut Arenas);
    fn PyObject_SetArenaAllocator(allocator: *const Arenas);
}

/// Python takes a new arena only when the others have no room, so a block in that is fresh.
fn fill_python() -> Chain {
    static NEW_ARENA: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
    /// As the usual one maps them, but aligned, since Python's `free` takes other paths in one that is not.
    extern "C" fn allocate(_: *mut c_void, size: usize) -> *mut c_void {
        let (rights, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the mapping is new, and only parts of it are unmapped.
        let arena = unsafe {
            let start = libc::mmap(std::ptr::null_mut(), 2 * size, rights, kind, -1, 0);
            if start == libc::MAP_FAILED {
                return std::ptr::null_mut();
            }
            let before = start.addr().next_multiple_of(size) - start.addr();
            libc::munmap(start, before);
            libc::munmap(start.byte_add(before + size), size - before);
            start.byte_add(before)
        };
        NEW_ARENA[0].store(arena.addr(), Relaxed);
        NEW_ARENA[1].store(arena.addr() + size, Relaxed);
        arena
    }
    // Each size has its own pages. If all began at the start of one, they would crowd one set of the cache.
    let is_fresh = |block: usize, size: usize| {
        let arena = NEW_ARENA[0].load(Relaxed)..NEW_ARENA[1].load(Relaxed);
        arena.contains(&block) && block % 4096 >= size / STEP * 11 % 29 * 120
    };
    NEW_ARENA[1].store(0, Relaxed);
    // SAFETY: this thread holds Python's lock, and the usual allocator frees by `munmap`.
    unsafe {
        let mut usual = std::mem::MaybeUninit::uninit();
        PyObject_GetArenaAllocator(usual.as_mut_ptr());
        let usual = usual.assume_init();
        PyObject_SetArenaAllocator(&Arenas { allocate, ..usual });
        let sizes = (STEP..=LARGEST_SMALL).rev().step_by(STEP);
        let chain = Chain::default().fill(sizes, ffi::PyObject_Malloc, is_fresh);
        PyObject_SetArenaAllocator(&usual);
        chain
    }
}

/// glibc's heap grows at the break, and keeps holes of up to a kilobyte by their exact size.
fn fill_c() -> Chain {
    // SAFETY: with 0 it only asks.
    let end = unsafe { libc::sbrk(0) }.addr();
    let sizes = [64 << 10, 4 << 10].into_iter().chain((24..=1032).rev().step_by(STEP));
    let chain = Chain::default().fill(sizes, libc::malloc, |block, _| block >= end);
    // The last of those takes 32 bytes, and any block 8 more than its size.
    let to_boundary = (chain.last + 64).next_multiple_of(PERIOD) - chain.last - 32 - 8;
    chain.fill([to_boundary].into_iter(), libc::malloc, |_, _| true)
}
