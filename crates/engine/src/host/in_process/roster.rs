//! The threads that have a context, and the sum of their counts.
//!
//! Invariants: a thread keeps its [`Seat`] until it ends. Seats are given and taken back under the
//! lock. The process's counts are the settled ones, plus those of every seat.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicUsize, fence};

use super::dismissal::Departure;
use super::hooks::{Context, Guard, InProcess, Peer, PerThread, Process};
use super::roll_call::Call;
use super::{watch, whole};
use crate::loss::Loss;
use crate::os::memory::{Mapping, Owned};
use crate::os::sys::syscall;
use crate::os::task::Task;
use crate::runtime::{Client, Host, MAX_THREADS};
use crate::work::{Counts, Totals};

static SEATS: AtomicPtr<Seat> = AtomicPtr::new(std::ptr::dangling_mut());
static USED: AtomicUsize = AtomicUsize::new(0);

/// Where a thread is.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Place {
    /// In the program's own code.
    Outside,
    /// In the library, which it entered from outside. It will look for itself where to go next.
    Paused,
    /// The same, having come from the engine.
    Suspended,
    /// In the engine, with an interval of its own.
    Inside,
    /// In the engine, for another thread's interval.
    Visiting,
    /// It was visiting, and leaves when it next comes to the engine. A handler that nobody has
    /// wrapped may take it out sooner.
    Leaving,
}

/// What other threads know of a thread. Zeroed memory is a free seat.
pub struct Seat {
    tid: AtomicU32,
    place: AtomicU8,
    /// Odd while the thread is folding its counters into the totals.
    folds: AtomicU32,
    /// From the arrival of a summons until the thread is where it was, in the engine.
    pub is_answering: AtomicBool,
    /// A summons is on its way that is to take it out of the engine.
    pub is_dismissed: AtomicBool,
    /// A handler has run natively, though the thread was meant to be in the engine.
    pub missed_handler: AtomicBool,
    context: AtomicPtr<Context>,
    /// Only the thread writes these.
    totals: UnsafeCell<Totals>,
    record: UnsafeCell<Record>,
}

/// The part of a seat that belongs to the holder of the lock.
#[derive(Default)]
pub struct Record {
    /// How many intervals of the whole process the thread has open.
    pub intervals: u32,
    pub call: Call,
    pub departure: Departure,
    /// Why it does not have the models that the process is counted with.
    pub lacks_models: Option<Loss>,
    /// How many of its losses the process has been charged with.
    losses: u64,
}

// SAFETY: each cell has one owner, as its field says.
unsafe impl Sync for Seat {}

impl Seat {
    pub fn task(&self) -> Task {
        Task(self.tid.load(Relaxed))
    }

    pub fn set_task(&self, task: Task) {
        self.tid.store(task.0, Relaxed);
    }

    #[inline]
    pub fn place(&self) -> Place {
        // SAFETY: only places are stored.
        unsafe { std::mem::transmute(self.place.load(SeqCst)) }
    }

    #[inline]
    pub fn set_place(&self, place: Place) {
        self.place.store(place as u8, Release);
    }

    /// Unlike [`Seat::set_place`], other threads see this before the thread reads anything more.
    #[inline]
    pub fn step_outside(&self) {
        self.place.store(Place::Outside as u8, SeqCst);
    }

    /// For another thread. Says whether the place was `from`.
    pub fn change_place(&self, from: Place, to: Place) -> bool {
        self.place.compare_exchange(from as u8, to as u8, SeqCst, SeqCst).is_ok()
    }

    pub fn peer(&self) -> Peer {
        // SAFETY: a seat has a context.
        unsafe { Peer::new(self.context.load(Relaxed)) }
    }

    /// # Safety
    /// The seat must be the calling thread's or that of one which is gone, and the context must not
    /// be borrowed.
    pub unsafe fn context(&self) -> Owned<Context> {
        // SAFETY: the caller's promise.
        unsafe { Owned::new(self.context.load(Relaxed)) }
    }

    #[inline]
    pub fn totals(&self) -> *mut Totals {
        self.totals.get()
    }

    pub fn record<'a>(&'a self, _locked: &'a mut Process) -> &'a mut Record {
        // SAFETY: the process is borrowed for as long.
        unsafe { &mut *self.record.get() }
    }

    /// Brings the totals up to date without the lock. Only for the seat's thread.
    #[inline]
    pub fn fold(&self, context: &mut Context) {
        let folds = self.folds.load(Relaxed);
        self.folds.store(folds.wrapping_add(1), Relaxed);
        fence(Release);
        context.fold();
        self.folds.store(folds.wrapping_add(2), Release);
    }

    /// All that the thread has counted. It may be running.
    fn read(&self, process: &Process) -> Totals {
        loop {
            let folds = self.folds.load(Acquire);
            // SAFETY: they are plain words, and the copy is dropped if a fold has torn it.
            let mut totals = unsafe { self.totals().read_volatile() };
            totals.counts += &self.peer().unfolded(process);
            fence(Acquire);
            if folds.is_multiple_of(2) && folds == self.folds.load(Relaxed) {
                return totals;
            }
            // SAFETY: touches no memory.
            let _ = unsafe { syscall!(SYS_sched_yield) };
        }
    }
}

fn used() -> &'static [Seat] {
    // SAFETY: so many seats are mapped, for good.
    unsafe { std::slice::from_raw_parts(SEATS.load(Relaxed), USED.load(Acquire)) }
}

/// The seats that are taken.
pub fn seats() -> impl Iterator<Item = &'static Seat> {
    used().iter().filter(|seat| seat.task().0 != 0)
}

pub fn seat_of(task: Task) -> Option<&'static Seat> {
    seats().find(|seat| seat.task() == task)
}

/// Gives `task` a seat and a context.
pub fn enrol(process: &mut Guard, task: Task) -> Result<&'static Seat, Loss> {
    if SEATS.load(Relaxed) == std::ptr::dangling_mut() {
        let memory = Mapping::data((MAX_THREADS * size_of::<Seat>()) as u64)?;
        SEATS.store(memory.leak() as *mut Seat, Relaxed);
    }
    let mut context = Context::acquire(process, None)?;
    // There are no more seats in use than contexts.
    let index = used().iter().position(|seat| seat.task().0 == 0).unwrap_or(used().len());
    USED.fetch_max(index + 1, Release);
    if index > 0 {
        process.note_threads();
    }
    let seat = &used()[index];
    // SAFETY: the seat is free, and lasts for ever. Its thread lends the totals only briefly.
    unsafe {
        context.serve(process, Client::new(seat.totals()));
        seat.totals().write(Totals::ZERO);
        seat.record.get().write(Record::default());
    }
    (context.hosted, context.state.intercept_all) = (PerThread::new(seat), 1);
    seat.context.store(context.as_ptr(), Relaxed);
    [&context.state.absence.at, &context.state.absence.postponed]
        .iter()
        .for_each(|word| word.store(0, Relaxed));
    [&seat.is_answering, &seat.is_dismissed, &seat.missed_handler]
        .iter()
        .for_each(|flag| flag.store(false, Relaxed));
    seat.set_place(Place::Outside);
    seat.set_task(task);
    Ok(seat)
}

/// Has the totals of the calling thread, which is paused, go on from `totals`.
pub fn restate(seat: &Seat, process: &mut Process, totals: Totals) {
    // SAFETY: the seat is the caller's.
    unsafe { seat.context() }.fold();
    let before = audit(seat, process);
    process.hosted.settled.counts += &before.counts;
    process.hosted.settled.counts -= &totals.counts;
    seat.record(process).losses = totals.losses;
    // SAFETY: as above.
    unsafe { seat.totals().write(totals) };
}

/// The thread of `context` ends, or is gone. Returns its totals. The context is left to the caller.
pub fn strike_off(context: &mut Context, process: &mut Process) -> Totals {
    let seat = context.hosted.seat();
    context.fold();
    let totals = audit(seat, process);
    process.hosted.settled.counts += &totals.counts;
    seat.record(process).call.cancel();
    seat.set_task(Task(0));
    context.reattach();
    watch::release(context, process);
    (0..seat.record(process).intervals).for_each(|_| whole::close_locked(process));
    totals
}

/// Frees a seat and its context.
///
/// # Safety
/// Its thread must be gone.
pub unsafe fn reap(seat: &Seat, process: &mut Process) {
    // SAFETY: the caller's promise.
    let mut context = unsafe { seat.context() };
    strike_off(&mut context, process);
    context.release();
}

/// In a forked child: frees every seat but `own`. Their contexts may be in any state.
pub fn keep_only(own: Option<&Seat>) {
    for seat in seats() {
        let is_own = own.is_some_and(|own| std::ptr::eq(own, seat));
        seat.set_task(if is_own { Task::current() } else { Task(0) });
        seat.folds.store(0, Relaxed);
    }
}

/// Charges the process with what a thread has lost since the last time, and returns its totals.
fn audit(seat: &Seat, process: &mut Process) -> Totals {
    let (totals, has_models) = (seat.read(process), process.hosted.whole.has_models());
    let is_counted = matches!(seat.place(), Place::Inside | Place::Visiting);
    let record = seat.record(process);
    let losses = [
        (std::mem::replace(&mut record.losses, totals.losses) != totals.losses)
            .then_some(totals.last_loss),
        record.lacks_models.filter(|_| has_models),
        record.call.has_strayed(seat),
        seat.peer().detached().filter(|_| is_counted),
    ];
    losses.into_iter().flatten().for_each(|loss| process.hosted.settled.lose(loss));
    totals
}

/// What all threads have done in the engine so far.
pub fn sum(process: &mut Process) -> Totals {
    let mut counts = Counts::ZERO;
    seats().for_each(|seat| counts += &audit(seat, process).counts);
    counts += &process.hosted.settled.counts;
    Totals { counts, ..process.hosted.settled }
}

/// Whether `address` is in a code cache, or on the engine's stack.
pub fn is_in_engine(address: u64) -> bool {
    InProcess::runtime().is_some_and(|runtime| runtime.holds(address))
}
