//! Notices a fork at the cost of one load.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static GENERATION: AtomicU32 = AtomicU32::new(0);

/// A number that is different in a forked child, once [`watch`] has been called.
#[inline]
pub(crate) fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

/// Lets counters notice every later fork, before any handler that is registered later runs.
pub fn watch() {
    #[cfg(unix)]
    {
        use std::sync::atomic::AtomicBool;

        extern "C" fn in_child() {
            GENERATION.fetch_add(1, Relaxed);
        }
        // Not a `Once`, whose lock a child could inherit held. A second handler does no harm.
        static WATCHING: AtomicBool = AtomicBool::new(false);
        if !WATCHING.load(Relaxed) {
            // SAFETY: the handler only touches an atomic.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
            WATCHING.store(true, Relaxed);
        }
    }
}
