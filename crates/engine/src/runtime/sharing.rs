//! Lets the many threads of a process share one code cache.
//!
//! The first threads have caches of their own, which are the fastest. A later one runs in the
//! shared cache, whose code reaches the thread's counters and spill slots through a
//! [`segment`](crate::arch::segment). So it translates nothing that another has, and needs only a
//! few pages. It moves to a cache of its own, for good, once it needs what the shared one lacks.
//!
//! The shared cache is that of a context with no thread, the *pattern*, whose table has the weights
//! of its fragments. The pattern belongs to whoever holds the lock.
//!
//! Invariant: nothing in the shared cache is ever replaced, as any thread may be running there.

use super::pool::Arena;
use super::{Context, Guard, Host, Process};
use crate::arch::segment::{self, Segment};
use crate::loss::Loss;
use crate::os::memory::Owned;
use crate::os::seccomp;

/// So many contexts have caches of their own from the start.
const UNSHARED: usize = 2;

/// Zeroed memory is valid.
pub struct Sharing<H: Host> {
    pattern: Option<&'static Arena<H>>,
    /// The guest uses the segment, which its new threads inherit; or the shared cache is full.
    is_closed: bool,
}

impl<H: Host> Sharing<H> {
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    /// For a forked child, which keeps only its own arena.
    pub fn forget_pattern(&mut self) {
        self.pattern = None;
    }
}

impl<H: Host> Context<H> {
    /// Like [`Context::acquire`] with no models, for a thread that may share its cache. If it does,
    /// this also returns what `with_pattern` does.
    pub fn acquire_sharing<T>(
        process: &mut Guard<H>,
        with_pattern: impl FnOnce(&mut Self) -> Result<T, Loss>,
    ) -> Result<(Owned<Self>, Option<T>), Loss> {
        let mut context = process.take_context()?;
        let may_share =
            context.index >= UNSHARED && !context.has_cache && !process.sharing.is_closed;
        let joined = may_share.then(|| context.join(process, with_pattern).ok()).flatten();
        Ok((context.prepare(process, joined.is_some(), None)?, joined))
    }

    fn join<T>(
        &mut self,
        process: &mut Guard<H>,
        with_pattern: impl FnOnce(&mut Self) -> Result<T, Loss>,
    ) -> Result<T, Loss> {
        let home = match process.sharing.pattern {
            Some(pattern) => pattern,
            None => {
                let mut pattern = process.take_context()?;
                let segment = Segment::new(&pattern.state, size_of::<Self>());
                if let Err(loss) = pattern.furnish(process, segment) {
                    pattern.release();
                    return Err(loss);
                }
                process.sharing.pattern.insert(pattern.arena)
            }
        };
        // SAFETY: the lock is held.
        let mut pattern = unsafe { home.context() };
        let result = with_pattern(&mut pattern)?;
        (self.home, self.stubs, self.placement) = (home, pattern.stubs, pattern.placement);
        Ok(result)
    }

    #[inline]
    pub fn is_sharing(&self) -> bool {
        !std::ptr::eq(self.home, self.arena)
    }

    /// For a new thread, which has the segment of the one that started it.
    pub fn set_segment(&self, parent_is_sharing: bool) {
        if self.is_sharing() || parent_is_sharing {
            match self.is_sharing() {
                true => segment::set(Some(&self.state)),
                false => give_segment_back(),
            }
        }
    }

    /// Moves the thread to an empty cache of its own, if it is sharing one. It must not go back to
    /// the fragment that it came from.
    pub fn stop_sharing(&mut self, process: &mut Process<H>) -> Result<(), Loss> {
        if !self.is_sharing() {
            return Ok(());
        }
        // A signal must find the thread either in the one cache or in the other.
        self.block_signals();
        self.arena.make_executable()?;
        H::on_flush(self, process)?;
        self.furnish(process, Segment::NONE)?;
        give_segment_back();
        Ok(())
    }
}

/// A guest that may not make the call cannot ask for the segment either.
fn give_segment_back() {
    if segment::call_to_set().is_none_or(|(number, request)| seccomp::allows(number, &[request])) {
        segment::set(None);
    }
}

impl<H: Host> Arena<H> {
    /// The arena of the calling thread, given that it is running this one's code.
    pub(super) fn of_running_thread(&self) -> &Self {
        // SAFETY: the code of a pattern is run only by threads that have set their segments.
        unsafe { self.of_thread(|| segment::state()) }
    }

    /// # Safety
    /// `segment` must give the start of the segment of a thread that is running this arena's code.
    pub(super) unsafe fn of_thread(&self, segment: impl FnOnce() -> u64) -> &Self {
        // SAFETY: that is the state that starts its context. The field changes only when no thread
        // has the arena.
        unsafe {
            match (*self.context.get()).placement.segment == Segment::NONE {
                true => self,
                false => (*(segment() as *const Context<H>)).arena,
            }
        }
    }
}
