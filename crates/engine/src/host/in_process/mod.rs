//! Counts the calling thread, inside the user's own process.
//! `docs/reference/engine.md` has the contract.
//!
//! The library brackets all its own work with [`pause`], which takes the thread out of the engine.
//! Dropping the [`Paused`] puts it back, if an interval is open. Neither makes a system call.
//!
//! Invariant: the code here touches a thread's context and totals only while the thread is paused,
//! and the engine only while it is not.

mod hooks;
mod models;
mod rseq;
mod startup;
mod threads;
mod watch;

use std::cell::{Cell, UnsafeCell};
use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::OnceLock;

use hooks::{Context, InProcess};
pub use models::Models;
pub use threads::sees_every_thread;
use watch::Watch;

use crate::arch::{gates, shadow_stack};
use crate::loss::Loss;
use crate::os::memory::Owned;
use crate::runtime::{Client, Host};
use crate::work::{Count, Totals};

struct Local {
    /// The engine adds to these while the thread is in it.
    totals: UnsafeCell<Totals>,
    /// None if the engine of a `hwtally stat` serves this thread, or none does.
    context: Cell<Option<Owned<Context>>>,
    /// The code that enters the engine, or 0 if the thread has none.
    entry: Cell<u64>,
    /// How many intervals are open, and how many pauses.
    open: Cell<u32>,
    pauses: Cell<u32>,
    /// What [`Paused::visits`] gives.
    visits: Cell<u64>,
}

thread_local! {
    static LOCAL: Local = const {
        Local {
            totals: UnsafeCell::new(Totals::ZERO),
            context: Cell::new(None),
            entry: Cell::new(0),
            open: Cell::new(0),
            pauses: Cell::new(0),
            visits: Cell::new(0),
        }
    };
}

/// Unlike `LOCAL.with`, this is sure to be inlined.
#[inline(always)]
fn with_local<T>(work: impl FnOnce(&Local) -> T) -> T {
    // SAFETY: it has no destructor, so it lives as long as the thread.
    work(unsafe { &*LOCAL.with(std::ptr::from_ref) })
}

/// The thread is outside the engine until this is dropped.
pub struct Paused(PhantomData<*const ()>);

/// Stops counting this thread's work. It costs a few instructions where no interval is open.
#[inline(always)]
pub fn pause() -> Paused {
    let obeyed = gates::leave();
    if with_local(|local| local.pauses.replace(local.pauses.get() + 1) == 0 && local.open.get() > 0)
    {
        left(!obeyed);
    }
    Paused(PhantomData)
}

/// Brings the totals up to date, once the thread has left the engine.
fn left(was_native: bool) {
    with_local(|local| {
        local.visits.update(|visits| visits + 1);
        let served = local.with_context(|context| {
            context.fold();
            if was_native {
                let loss = context.reattach().unwrap_or(Loss::LeftByHandler);
                local
                    .update(|totals| (totals.losses, totals.last_loss) = (totals.losses + 1, loss));
            }
            watch::before_reading(context, local.update(|totals| totals.counts[Count::Syscalls]));
        });
        if served.is_none() {
            // Whoever knew the reason has left it in the totals.
            local.update(|totals| totals.losses += u64::from(was_native));
        }
    });
}

/// Where to enter the engine, or 0 to stay out, and the totals to add to.
#[inline]
fn unpaused() -> (u64, *mut Totals) {
    with_local(|local| {
        local.pauses.set(local.pauses.get() - 1);
        let enters = local.pauses.get() == 0 && local.open.get() > 0;
        if enters && shadow_stack::is_on() {
            local.stay_out(Loss::ShadowStack);
            return (0, local.totals.get());
        }
        (if enters { local.entry.get() } else { 0 }, local.totals.get())
    })
}

impl Drop for Paused {
    #[inline(always)]
    fn drop(&mut self) {
        let (entry, totals) = unpaused();
        // SAFETY: the entry is this thread's, no borrow of its context outlasts a pause, and the
        // totals live as long as the thread.
        unsafe { gates::enter(entry, totals) };
    }
}

impl Paused {
    /// Gets the engine ready for this thread. The first call in a process allocates.
    pub fn attach(&self) -> Result<(), Loss> {
        with_local(Local::attach)
    }

    /// Opens an interval: the thread is in the engine whenever one is open and it is not paused.
    #[inline]
    pub fn open(&self) {
        with_local(|local| {
            // A destructor may open an interval after the thread has given its context back.
            if local.entry.get() == 0
                && let Err(loss) = local.attach()
            {
                local.update(|totals| totals.last_loss = loss);
            }
            if local.open.replace(local.open.get() + 1) == 0 {
                local.with_context(watch::begin);
            }
        });
    }

    /// Closes an interval. Take its totals afterwards, as closing may find that they are lost.
    #[inline]
    pub fn close(&self) {
        with_local(|local| {
            if local.open.replace(local.open.get().saturating_sub(1)) == 1 {
                local.with_context(watch::end);
            }
        });
    }

    /// A number that grows from one call to the next if, and only if, the thread was in an engine
    /// in between.
    #[inline]
    pub fn visits(&self) -> u64 {
        with_local(|local| local.visits.replace(local.visits.get() + u64::from(gates::detect())))
    }

    /// Writes all that this thread has done in the engine, as [`Totals::write`] does.
    #[inline]
    pub fn write_totals(&self, words: &mut [u64]) {
        with_local(|local| local.update(|totals| totals.write(words)));
    }
}

/// Only for a thread that is paused.
impl Local {
    /// `None` if the thread has no context. It is taken out meanwhile, so it is never lent twice.
    #[inline(always)]
    fn with_context<T>(&self, work: impl FnOnce(&mut Context) -> T) -> Option<T> {
        let mut context = self.context.take()?;
        let result = work(&mut context);
        self.context.set(Some(context));
        Some(result)
    }

    #[inline]
    fn update<T>(&self, change: impl FnOnce(&mut Totals) -> T) -> T {
        // SAFETY: the totals are this thread's, and the engine is not adding to them.
        change(unsafe { &mut *self.totals.get() })
    }

    /// Leaves the reason for the next pause to find, as detaching from the engine does.
    #[cold]
    fn stay_out(&self, loss: Loss) {
        self.update(|totals| totals.last_loss = loss);
        self.with_context(|context| context.detach(0, loss));
    }

    #[cold]
    fn attach(&self) -> Result<(), Loss> {
        if self.entry.get() != 0 {
            return Ok(());
        }
        // Under `hwtally stat`, the command's engine serves the thread.
        if gates::detect() {
            self.entry.set(gates::stay_native());
            return Ok(());
        }
        if shadow_stack::is_on() {
            return Err(Loss::ShadowStack);
        }
        release_at_exit()?;
        let (runtime, watch) = (InProcess.start(startup::set_up)?, Watch::new());
        let mut process = runtime.lock();
        let mut context = Context::acquire(&mut process, None)?;
        // SAFETY: the context is released before the totals go, and `update` lends them only
        // briefly.
        context.serve(&mut process, unsafe { Client::new(self.totals.get()) });
        drop(process);
        context.hosted = watch;
        context.state.intercept_all = 1;
        self.entry.set(context.stubs.lookup);
        if self.open.get() > 0 {
            watch::begin(&mut context);
        }
        self.context.set(Some(context));
        Ok(())
    }
}

/// Has the thread's context returned to the pool when the thread ends. The destructor of a key
/// suits best: it runs after those of thread-locals, and not when the process exits, so that an
/// interval can last through either.
fn release_at_exit() -> Result<(), Loss> {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    if KEY.get().is_none() {
        startup::pin_own_library();
        threads::find_library_flag();
    }
    let key = KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: the key is a local, and the destructor stays loaded.
        (unsafe { libc::pthread_key_create(&raw mut key, Some(release_context)) } == 0)
            .then_some(key)
    });
    // SAFETY: the key is ours, and nothing reads its value.
    let set = |key| unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
    (key.map(set) == Some(0)).then_some(()).ok_or(Loss::NoMemory)
}

extern "C" fn release_context(_: *mut c_void) {
    let _paused = pause();
    with_local(|local| {
        if let Some(mut context) = local.context.take() {
            watch::end(&mut context);
            local.entry.set(0);
            local.update(|totals| totals.last_loss = Loss::ThreadEnding);
            context.release();
        }
    });
}

extern "C" fn in_forked_child() {
    let _paused = pause();
    if let Some(runtime) = InProcess::runtime() {
        let is_adopter =
            with_local(|local| local.with_context(|context| context.hosted.has_adopted()));
        watch::in_forked_child(is_adopter == Some(true), &mut runtime.lock());
    }
}
