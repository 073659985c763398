//! An empty restartable sequence (rseq), by which a thread learns that a signal may have come.

use std::ptr::null_mut;
use std::sync::OnceLock;

use crate::arch::abi::{self, RSEQ_SIGNATURE};

/// The kernel's `struct rseq_cs`.
#[repr(C, align(32))]
struct Descriptor {
    version_flags_start_length: [u64; 3],
    abort: &'static u32,
}

/// The kernel wants the C library's signature just before the place to abort to.
static SIGNED: [u32; 2] = [RSEQ_SIGNATURE, 0];
static EMPTY: Descriptor = Descriptor { version_flags_start_length: [0; 3], abort: &SIGNED[1] };

/// Tells with one load whether the thread was interrupted. The kernel forgets a thread's current
/// sequence whenever it preempts the thread, or interrupts it with a signal, outside of it.
#[derive(Clone, Copy, Default)]
pub struct Tripwire(*mut *const Descriptor);

impl Tripwire {
    /// That of the calling thread, which never trips if the C library has not registered it.
    pub fn of_this_thread() -> Self {
        static OFFSET: OnceLock<Option<isize>> = OnceLock::new();
        // SAFETY: where the C library has these symbols, they have these types.
        let look_up = || unsafe {
            let size = libc::dlsym(libc::RTLD_DEFAULT, c"__rseq_size".as_ptr()).cast::<u32>();
            let offset = libc::dlsym(libc::RTLD_DEFAULT, c"__rseq_offset".as_ptr()).cast::<isize>();
            // An absent symbol must leave no error for the program to find.
            if size.is_null() {
                libc::dlerror();
            }
            size.as_ref().filter(|&&size| size > 0).and(offset.as_ref().copied())
        };
        // Not `get_or_init`: a thread that holds the loader's lock could be waiting for that.
        let offset = OFFSET.get().copied().unwrap_or_else(look_up);
        let _ = OFFSET.set(offset);
        let Some(offset) = offset else { return Self(null_mut()) };
        // SAFETY: `struct rseq` lies at that offset from the thread pointer.
        unsafe {
            let area = abi::thread_pointer().offset(offset);
            let is_registered = area.add(4).cast::<i32>().read_volatile() >= 0;
            Self(if is_registered { area.add(8).cast() } else { null_mut() })
        }
    }

    #[inline]
    pub fn works(self) -> bool {
        !self.0.is_null()
    }

    #[inline]
    pub fn arm(self) {
        if self.works() {
            // SAFETY: the field is this thread's, and a real sequence sets it anew as it starts.
            unsafe { self.0.write_volatile(&EMPTY) }
        }
    }

    #[inline]
    pub fn is_tripped(self) -> bool {
        // SAFETY: the field is this thread's.
        self.works() && !std::ptr::eq(unsafe { self.0.read_volatile() }, &EMPTY)
    }

    #[inline]
    pub fn disarm(self) {
        if self.works() {
            // SAFETY: the field is this thread's, and it is not inside a real sequence.
            unsafe { self.0.write_volatile(std::ptr::null()) }
        }
    }
}
