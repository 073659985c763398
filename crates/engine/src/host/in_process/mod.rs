//! Counts the calling thread, inside the user's own process.
//! `docs/reference/engine.md` has the contract.
//!
//! The library brackets all its own work with [`pause`], which takes the thread out of the engine.
//! Dropping the [`Paused`] puts it back, if an interval is open. Neither makes a system call.

mod models;
mod rseq;
mod startup;
pub(crate) mod watch;

use std::arch::asm;
use std::cell::{Cell, UnsafeCell};
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use crate::arch::x86::Gate;
use crate::arch::x86::shadow_stack;
use crate::runtime::context::Context;
use crate::runtime::process::{self, Guard};
use crate::{Loss, Totals};
pub use models::Models;
pub(crate) use rseq::stop_before_rseq;
use watch::Watch;

struct Local {
    /// The engine adds to these while the thread is in it.
    totals: UnsafeCell<Totals>,
    /// Null if the engine of a `hwtally stat` serves this thread, or none does.
    context: Cell<*mut Context>,
    /// The code that enters the engine, or 0 if the thread has none.
    entry: Cell<u64>,
    open: Cell<u32>,
    pauses: Cell<u32>,
    visits: Cell<u64>,
}

thread_local! {
    static LOCAL: Local = const {
        Local {
            totals: UnsafeCell::new(Totals::ZERO),
            context: Cell::new(null_mut()),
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
    let native: u64;
    // SAFETY: natively this sets a register; in the engine it also goes on natively.
    unsafe {
        asm!("movabs r11, {}", const Gate::Leave.value(), out("r11") native,
            options(nostack, preserves_flags));
    }
    if with_local(|local| local.pauses.replace(local.pauses.get() + 1) == 0 && local.open.get() > 0)
    {
        left(native != 0);
    }
    Paused(PhantomData)
}

/// Brings the totals up to date, once the thread has left the engine.
fn left(was_native: bool) {
    with_local(|local| {
        local.visits.update(|visits| visits + 1);
        let Some(context) = local.context() else {
            // Whoever knew the reason has left it in the totals.
            return local.update(|totals| totals.losses += u64::from(was_native));
        };
        context.fold();
        if was_native {
            let loss = context.reattach().unwrap_or(Loss::LeftByHandler);
            local.update(|totals| (totals.losses, totals.last_loss) = (totals.losses + 1, loss));
        }
        let syscalls = local.update(|totals| totals.counts[crate::Count::Syscalls]);
        watch::before_reading(context, syscalls);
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
        // SAFETY: however it goes, execution continues at the label with only RCX, R11 and the
        // flags changed, and the totals live as long as the thread.
        unsafe {
            asm!("test rsi, rsi", "jz 2f", "lea rcx, [rip + 2f]", "movabs r11, {}", "jmp rsi", "2:",
                const Gate::Enter.value(), in("rsi") entry, in("rdi") totals,
                out("rcx") _, out("r11") _, options(nostack));
        }
    }
}

/// Whether the engine of a `hwtally stat` is running this thread.
#[inline]
fn is_in_command() -> bool {
    let native: u64;
    // SAFETY: it sets one register.
    unsafe {
        asm!("movabs r11, {}", const Gate::Detect.value(), out("r11") native,
            options(nostack, preserves_flags));
    }
    native == 0
}

/// The entry of a thread that another engine serves, reached only if that engine has lost it.
#[unsafe(naked)]
extern "C" fn stay_native() {
    std::arch::naked_asm!("jmp rcx")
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
                local.context().map(watch::begin);
            }
        });
    }

    /// Closes an interval. Take its totals afterwards, as closing may find that they are lost.
    #[inline]
    pub fn close(&self) {
        with_local(|local| {
            if local.open.replace(local.open.get().saturating_sub(1)) == 1 {
                local.context().map(watch::end);
            }
        });
    }

    /// A number that grows from one call to the next just if the thread was in an engine between.
    #[inline]
    pub fn visits(&self) -> u64 {
        with_local(|local| local.visits.replace(local.visits.get() + u64::from(is_in_command())))
    }

    /// Writes all that this thread has done in the engine, as [`Totals::write`] does.
    #[inline]
    pub fn write_totals(&self, words: &mut [u64]) {
        with_local(|local| local.update(|totals| totals.write(words)));
    }
}

/// Only for a thread that is paused.
impl Local {
    #[inline]
    fn context(&self) -> Option<&'static mut Context> {
        // SAFETY: the context is this thread's, and the engine is not using it.
        unsafe { self.context.get().as_mut() }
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
        if let Some(context) = self.context() {
            context.detach(0, loss);
        }
    }

    #[cold]
    fn attach(&self) -> Result<(), Loss> {
        if self.entry.get() != 0 {
            return Ok(());
        }
        if is_in_command() {
            self.entry.set(stay_native as *const () as u64);
            return Ok(());
        }
        if shadow_stack::is_on() {
            return Err(Loss::ShadowStack);
        }
        release_at_exit()?;
        process::init(startup::set_up)?;
        let watch = Watch::new();
        let context = Context::acquire(&mut Guard::lock())?;
        context.fold();
        (context.client, context.watch) = (self.totals.get(), watch);
        (context.state.masking, context.state.intercept_all) = (1, 1);
        self.entry.set(context.stubs.lookup);
        self.context.set(context);
        if self.open.get() > 0 {
            watch::begin(context);
        }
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
        if let Some(context) = local.context() {
            watch::end(context);
            local.entry.set(0);
            local.context.set(null_mut());
            local.update(|totals| totals.last_loss = Loss::ThreadEnding);
            context.busy().store(false, Ordering::Release);
        }
    });
}

extern "C" fn in_forked_child() {
    let _paused = pause();
    if process::is_ready() {
        with_local(|local| watch::in_forked_child(local.context(), &mut Guard::lock()));
    }
}
