//! Counts the calling thread, or all threads, inside the user's own process.
//! `docs/reference/engine.md` has the contract.
//!
//! The library brackets all its own work with [`pause`], which takes the thread out of the engine.
//! Dropping the [`Paused`] puts it back, if an interval is open. Neither makes a system call.
//!
//! Invariant: the code here touches a thread's context and totals only while the thread is paused,
//! and the engine only while it is not.

mod actions;
mod attachment;
mod code;
mod dismissal;
mod hooks;
mod locking;
mod models;
mod patches;
mod postponement;
mod resumption;
mod rights;
mod roll_call;
mod roster;
mod rseq;
mod spawn;
mod startup;
mod summons;
mod threads;
mod traces;
mod watch;
mod whole;

use std::cell::{Cell, UnsafeCell};
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

use hooks::Context;
pub use models::{Models, modelled_visits};
pub use postponement::claim_signal;
use roster::{Place, Seat};

use crate::arch::{Census, cpu, gates, shadow_stack};
use crate::loss::Loss;
use crate::os::memory::Owned;
use crate::reach::Reach;
use crate::work::{Count, Totals};

struct Local {
    /// Both are None if the engine of a `hwtally stat` serves this thread, or none does.
    seat: Cell<Option<&'static Seat>>,
    context: Cell<Option<Owned<Context>>>,
    /// For while it has no seat.
    totals: UnsafeCell<Totals>,
    /// The code that enters the engine, or 0 if the thread has none.
    entry: Cell<u64>,
    /// How many intervals are open, and how many pauses.
    open: Cell<u32>,
    pauses: Cell<u32>,
    /// What [`Paused::visits`] gives.
    visits: Cell<u64>,
    /// Its own part of what [`modelled_visits`] gives.
    modelled_visits: Cell<u64>,
}

thread_local! {
    static LOCAL: Local = const {
        Local {
            seat: Cell::new(None),
            context: Cell::new(None),
            totals: UnsafeCell::new(Totals::ZERO),
            entry: Cell::new(0),
            open: Cell::new(0),
            pauses: Cell::new(0),
            visits: Cell::new(0),
            modelled_visits: Cell::new(0),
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

/// Stops counting this thread's work. It costs a few instructions where the engine is not in use.
#[inline(always)]
pub fn pause() -> Paused {
    let obeyed = gates::leave();
    let is_outermost = |local: &Local| local.pauses.replace(local.pauses.get() + 1) == 0;
    if with_local(|local| is_outermost(local) && local.uses_engine()) || obeyed {
        left(obeyed);
    }
    Paused(PhantomData)
}

/// Brings the totals up to date, once the thread has left the engine.
fn left(mut obeyed: bool) {
    with_local(|local| {
        if obeyed && local.entry.get() == 0 {
            local.attach_visitor();
        }
        let Some(seat) = local.seat.get() else {
            // Its handler may have paused since the gate, and so have had the thread counted again.
            if postponement::has_claimed_signal() {
                gates::leave();
            }
            let has_interval = local.open.get() > 0 && local.pauses.get() == 1;
            local.visits.update(|visits| visits + u64::from(has_interval));
            // Whoever knew the reason has left it in the totals.
            return local.update(|totals| totals.losses += u64::from(has_interval && !obeyed));
        };
        let was_meant_in = matches!(seat.place(), Place::Inside | Place::Visiting);
        // Until the thread is known to be paused, a summons may take it into the engine.
        while !obeyed {
            seat.set_place(Place::Paused);
            compiler_fence(SeqCst);
            obeyed = gates::leave();
            if seat.place() == Place::Paused && !obeyed && !was_meant_in && local.open.get() == 0 {
                local.with_context(Context::reattach);
                return;
            } else if seat.place() == Place::Paused {
                break;
            }
        }
        seat.set_place(Place::Suspended);
        compiler_fence(SeqCst);
        local.visits.update(|visits| visits + 1);
        local.with_context(|context| {
            local.modelled_visits.update(|visits| visits + u64::from(context.has_models()));
            seat.fold(context);
            if !obeyed {
                let loss = context.reattach().unwrap_or(Loss::LeftByHandler);
                context.lose(loss);
            }
            postponement::check(context);
            if context.hosted.has_interval {
                let syscalls = local.update(|totals| totals.counts[Count::Syscalls]);
                watch::before_reading(context, syscalls);
                code::before_reading(context, syscalls);
                if context.needs_marks() {
                    context.start_marking(&mut context.lock());
                }
            }
        });
    });
}

/// Where to enter the engine, or 0 to stay out, and the totals to add to.
#[inline]
fn unpaused() -> (u64, *mut Totals) {
    with_local(|local| {
        local.pauses.set(local.pauses.get() - 1);
        if local.pauses.get() > 0 || !local.uses_engine() {
            return (0, std::ptr::null_mut());
        }
        rejoin()
    })
}

/// Apart, so that the rest is small enough to be inlined: an interval would count its return.
#[inline(never)]
fn rejoin() -> (u64, *mut Totals) {
    with_local(|local| {
        let totals = if local.open.get() > 0 { local.totals.get() } else { std::ptr::null_mut() };
        (local.way_in(), totals)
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

    /// Opens an interval. The threads that it reaches are in the engine whenever they are not
    /// paused.
    #[inline]
    pub fn open(&self, reach: Reach) {
        with_local(|local| {
            // A destructor may open an interval after the thread has given its context back.
            if local.entry.get() == 0
                && let Err(loss) = local.attach()
            {
                local.update(|totals| totals.last_loss = loss);
            }
            let called = (reach != Reach::Thread).then(cpu::ticks);
            let is_outermost = local.open.replace(local.open.get() + 1) == 0;
            let has_just_ended = is_outermost.then(|| local.with_context(begin)).flatten();
            if let Some(called) = called
                && local.with_context(|context| whole::open(context, called)).is_none()
            {
                gates::census(Census::Open, std::ptr::null_mut());
            }
            if let Some(has_just_ended) = has_just_ended {
                local.with_context(|context| code::begin(context, has_just_ended));
            }
        });
    }

    /// Closes an interval, and writes its last totals.
    #[inline]
    pub fn close(&self, reach: Reach, words: Option<&mut [u64]>) {
        words.into_iter().for_each(|words| self.write_totals(reach, words));
        with_local(|local| {
            if reach != Reach::Thread && local.with_context(whole::close).is_none() {
                gates::census(Census::Close, std::ptr::null_mut());
            }
            if local.open.replace(local.open.get().saturating_sub(1)) == 1 {
                local.with_context(end);
            }
        });
    }

    /// Where a launcher keeps the calling contexts of benchmarks, has those of the threads of this
    /// `reach` go under the one with this `key`, or with 0 under none.
    #[inline]
    pub fn enter_benchmark(&self, key: u64, reach: Reach) {
        gates::benchmark(key, reach);
    }

    /// A number that grows from one call to the next if the thread was in an engine in between.
    #[inline]
    pub fn visits(&self) -> u64 {
        let own =
            |local: &Local| local.visits.replace(local.visits.get() + u64::from(gates::detect()));
        with_local(own) + u64::from(whole::rounds())
    }

    /// Writes all that the threads of this `reach` have done in the engine, as [`Totals::write`]
    /// does.
    #[inline]
    pub fn write_totals(&self, reach: Reach, words: &mut [u64]) {
        with_local(|local| match reach {
            Reach::Thread => local.update(|totals| totals.write(words)),
            _ => local.totals_of_process(reach).write(words),
        });
    }
}

/// The thread's outermost interval starts. Says whether its last ended only a moment ago.
#[inline]
fn begin(context: &mut Context) -> bool {
    (context.hosted.has_interval, context.hosted.has_rejoined) = (true, false);
    context.hosted.seat().missed_handler.store(false, Relaxed);
    watch::begin(context)
}

#[inline]
fn end(context: &mut Context) {
    context.hosted.has_interval = false;
    watch::end(context);
}

/// Only for a thread that is paused.
impl Local {
    #[inline(always)]
    fn uses_engine(&self) -> bool {
        self.entry.get() != 0 || self.open.get() > 0 || self.seat.get().is_some()
    }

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
        let totals = self.seat.get().map_or(self.totals.get(), Seat::totals);
        // SAFETY: the totals are this thread's, and the engine is not adding to them.
        change(unsafe { &mut *totals })
    }

    fn totals_of_process(&self, reach: Reach) -> Totals {
        self.with_context(|context| whole::totals(&mut context.lock(), reach)).unwrap_or_else(
            || {
                let mut totals = Totals::ZERO;
                let request =
                    if reach == Reach::Family { Census::ReadFamily } else { Census::Read };
                if !gates::census(request, &raw mut totals) {
                    // No engine has the process, so no two readings may agree.
                    self.update(|own| own.losses += 1);
                    totals = self.update(|own| *own);
                }
                totals
            },
        )
    }

    /// The outermost pause ends. Returns where to enter the engine, or 0.
    #[inline]
    fn way_in(&self) -> u64 {
        let (entry, has_interval) = (self.entry.get(), self.open.get() > 0);
        let Some(seat) = self.seat.get() else { return entry };
        let was_suspended = seat.place() == Place::Suspended;
        let (through_engine, is_adopter) = self
            .with_context(|context| {
                if was_suspended && (has_interval || whole::is_open()) {
                    context.hosted.has_rejoined = true;
                    postponement::check(context);
                }
                (context.stubs.miss, context.hosted.watch.has_adopted())
            })
            .unwrap_or_default();
        let absence = seat.peer().absence();
        if (has_interval || whole::is_open()) && shadow_stack::is_on() {
            absence.at.store(0, Relaxed);
            self.stay_out(Loss::ShadowStack);
            seat.set_place(if has_interval { Place::Inside } else { Place::Visiting });
            return 0;
        }
        let is_entering = has_interval && entry != 0;
        absence.at.store(if is_entering { rejoin as *const () as u64 } else { 0 }, Relaxed);
        compiler_fence(SeqCst);
        if has_interval {
            seat.set_place(Place::Inside)
        } else {
            seat.step_outside()
        }
        compiler_fence(SeqCst);
        // The engine finds out where a thread belongs, and lets postponed signals in.
        let may_visit = !has_interval && (is_adopter || whole::is_open());
        match may_visit || absence.postponed.load(Relaxed) != 0 {
            true => through_engine,
            false if has_interval => entry,
            false => 0,
        }
    }

    /// Leaves the reason for the next pause to find, as detaching from the engine does.
    #[cold]
    fn stay_out(&self, loss: Loss) {
        self.update(|totals| totals.last_loss = loss);
        self.with_context(|context| context.detach(0, loss));
    }
}
