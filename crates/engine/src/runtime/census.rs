//! What the holder of the lock may learn of another thread, and do to it, while that runs.
//!
//! Invariant: a table gains and loses counters only under the lock. Their values may change at any
//! time, so a running thread is read to within the block that it is in.

use super::{Context, Host, Process, Runtime};
use crate::arch::Absence;
use crate::loss::Loss;
use crate::work::Counts;

/// A context that may be another thread's.
pub struct Peer<H: Host>(*mut Context<H>);

impl<H: Host> Clone for Peer<H> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<H: Host> Copy for Peer<H> {}

impl<H: Host> Peer<H> {
    /// # Safety
    /// It must be a context of the pool.
    pub unsafe fn new(context: *mut Context<H>) -> Self {
        Self(context)
    }

    pub fn as_ptr(self) -> *mut Context<H> {
        self.0
    }

    /// All that its table holds.
    pub fn total(self, _locked: &Process<H>) -> Counts {
        // SAFETY: a context stays mapped, and see the invariant.
        unsafe { (*self.0).table.total(&(*self.0).pattern().table.weights) }
    }

    /// What its client's totals still lack. Void if the thread folds meanwhile.
    pub fn unfolded(self, _locked: &Process<H>) -> Counts {
        // SAFETY: as above.
        unsafe { (*self.0).reader.unfolded(&(*self.0).table, (*self.0).marks_dirty) }
    }

    /// Why its thread has gone on natively, if it has.
    pub fn detached(self) -> Option<Loss> {
        // SAFETY: it is one byte.
        unsafe { (&raw const (*self.0).detached).read_volatile() }
    }

    pub fn absence(self) -> &'static Absence {
        // SAFETY: a context stays mapped, and these words are atomic.
        unsafe { &(*self.0).state.absence }
    }

    /// Has its thread come to the engine when it next leaves a fragment.
    pub fn recall(self, process: &mut Process<H>) {
        // SAFETY: only the place of its cache is read, which changes under the lock.
        process.caches.of(unsafe { &*self.0 }).cache.park_all();
    }
}

impl<H: Host> Process<H> {
    /// Every context, busy or not.
    pub fn peers(&self) -> impl Iterator<Item = Peer<H>> + use<H> {
        let arenas = H::runtime().into_iter().flat_map(|runtime| runtime.pool.arenas());
        arenas.map(|arena| Peer(arena.context.get()))
    }
}

impl<H: Host> Context<H> {
    /// Whether `address` is in its own cache, or on its own stack.
    pub fn holds(&self, address: u64) -> bool {
        self.arena.holds(address)
    }
}

impl<H: Host> Runtime<H> {
    /// Whether `address` is in a code cache, or on the engine's stack.
    pub fn holds(&self, address: u64) -> bool {
        self.pool.holding(address).is_some()
    }
}
