//! Every context of the process, and which are in use. A new thread takes a free one, and so starts
//! warm.
//!
//! The tables are apart from the contexts, so that a search touches a few pages and not one for
//! each thread.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use super::context::Context;
use crate::Loss;

/// A thread has five mappings with its stack, and by default Linux allows a process 65,530.
const MAX_THREADS: usize = 12_000;

static USED: AtomicUsize = AtomicUsize::new(0);
static CONTEXTS: [AtomicPtr<Context>; MAX_THREADS] = [const { AtomicPtr::new(null_mut()) }; _];
static BUSY: [AtomicBool; MAX_THREADS] = [const { AtomicBool::new(false) }; _];

fn addresses() -> impl Iterator<Item = *mut Context> {
    CONTEXTS[..USED.load(Acquire)].iter().map(|context| context.load(Relaxed))
}

fn at(context: *mut Context) -> &'static mut Context {
    // SAFETY: a context that is in the table stays mapped. `Context::all` says who may use what.
    unsafe { &mut *context }
}

/// A context that no thread is using, or else one that `create` makes for its index. It needs the
/// lock.
pub fn find_or_add(
    create: impl FnOnce(usize) -> Result<&'static mut Context, Loss>,
) -> Result<&'static mut Context, Loss> {
    let used = USED.load(Relaxed);
    if let Some(index) = BUSY[..used].iter().position(|busy| !busy.load(Acquire)) {
        return Ok(at(CONTEXTS[index].load(Relaxed)));
    }
    let place = CONTEXTS.get(used).ok_or(Loss::TooManyThreads)?;
    place.store(create(used)?, Relaxed);
    BUSY[used].store(false, Relaxed);
    USED.store(used + 1, Release);
    Ok(at(place.load(Relaxed)))
}

impl Context {
    /// Every context. One that another thread is using offers only its address, what tells whether
    /// it has detached, and under the lock its cache and notes.
    pub fn all() -> impl Iterator<Item = &'static mut Context> {
        addresses().map(at)
    }

    /// The context whose code or data is at `address`.
    pub fn holding(address: u64) -> Option<&'static mut Context> {
        let nearest = addresses().filter(|&context| context as u64 <= address).max();
        nearest.map(at).filter(|context| context.holds(address))
    }

    /// Whether a thread is using it. Once this is cleared, another may at any time.
    pub fn busy(&self) -> &'static AtomicBool {
        &BUSY[self.index]
    }

    /// Unmaps every other context, in a forked child, where their tables are the parent's.
    pub fn drop_others(&mut self) {
        for other in addresses().filter(|&other| !std::ptr::eq(other, self)).map(at) {
            other.unmap_models();
            // SAFETY: its thread does not exist here, and it leaves the table below.
            drop(unsafe { (&raw const other.mapping).read() });
        }
        self.index = 0;
        self.busy().store(true, Relaxed);
        CONTEXTS[0].store(self, Relaxed);
        USED.store(1, Release);
    }
}
