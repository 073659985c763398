//! All that one thread owns.
//!
//! Invariant: other threads look at a context only as a [`Peer`](super::Peer). Emitted code reads and writes parts of it,
//! but only while no Rust code is borrowing it.

use std::ptr::NonNull;

use super::arming::Arming;
use super::cache::LINKS;
use super::changes::MAPPING_CALLS;
use super::pool::Arena;
use super::stacks::Stacks;
use super::{Guard, Host, Process, Runtime, syscall};
use crate::arch::segment::Segment;
use crate::arch::stacks::Cursor;
use crate::arch::{Cost, Counters, FirstLevel, Placement, State, Stubs, switch};
use crate::counts::table::{CounterTable, DeltaReader};
use crate::geometry::Geometry;
use crate::loss::Loss;
use crate::model::Models;
use crate::os::invariant::invariant;
use crate::os::memory::Owned;
use crate::work::{Count, Counts, Totals};

#[repr(C)]
pub struct Context<H: Host> {
    pub state: State,
    pub stubs: Stubs,
    pub(super) runtime: &'static Runtime<H>,
    /// Where it is, in memory and in the pool.
    pub(super) arena: &'static Arena<H>,
    pub(super) index: usize,
    /// The arena whose cache it runs in: its own if it `has_cache`, or else the shared one.
    pub(super) home: &'static Arena<H>,
    pub(super) has_cache: bool,
    /// What all its fragments have in common.
    pub(super) placement: Placement,
    /// Why the thread has gone on natively, if it has.
    pub(super) detached: Option<Loss>,
    /// It is one of the address space's native threads.
    pub(super) is_native: bool,
    /// How many more [lessons](super::lessons) it may write.
    pub(super) lessons_left: u32,
    pub(super) arming: Arming,
    /// Set while the library has an interval open on this thread.
    pub client: Option<Client>,
    /// It has had a client, so its counters are read in this process.
    is_read: bool,
    /// Fragments mark the counters that they change, so that a client's totals are quick to update.
    /// Until they do, each reading looks at every counter, and this is how many that has been.
    pub(super) marks_dirty: bool,
    counters_scanned: usize,
    /// Its fragments take code that is mapped from any file to be fixed, and it is audited.
    pub(super) trusts_files: bool,
    /// The table records where its counts come from.
    pub records_origins: bool,
    pub hosted: H::PerThread,
    pub(super) models: Option<Models>,
    /// In use only with the models on.
    pub(super) first_level: Owned<FirstLevel>,
    /// How many counters, or commands, keep the models on.
    pub(super) model_users: u32,
    /// For counts by calling context.
    pub stacks: Option<Stacks>,
    pub(super) cursor: Cursor,
    syscall_filter: [u8; Placement::SYSCALLS],
    pub table: CounterTable,
    pub reader: DeltaReader,
    /// With the models on, for each exit: where its fragment goes on if it only drains, or else 0.
    /// The cache knows that too, but threads drain side by side, without the lock.
    pub(super) after_drain: [u64; LINKS],
}

/// The totals of the library's intervals on a thread, which the engine adds to.
pub struct Client(NonNull<Totals>);

impl Client {
    /// `None` for a null pointer.
    ///
    /// # Safety
    /// The totals must outlive this, and not be borrowed while their thread's context is in use.
    pub unsafe fn new(totals: *mut Totals) -> Option<Self> {
        NonNull::new(totals).map(Self)
    }

    #[inline]
    pub fn totals(&mut self) -> &mut Totals {
        // SAFETY: the promise made to `new`.
        unsafe { self.0.as_mut() }
    }
}

impl<H: Host> Owned<Context<H>> {
    /// Gets a context from the pool ready for a new thread, or gives it back.
    pub(super) fn prepare(
        mut self,
        process: &mut Process<H>,
        is_sharing: bool,
        geometry: Option<&Geometry>,
    ) -> Result<Self, Loss> {
        let furnished = match self.has_cache || is_sharing {
            true => Ok(()),
            false => self.furnish(process, Segment::NONE),
        };
        if let Err(loss) = furnished.and_then(|()| self.start_models(process, geometry)) {
            self.release();
            return Err(loss);
        }
        (self.detached, self.client) = (None, None);
        self.arming.reset();
        self.arena.note_attached();
        Ok(self)
    }
}

impl<H: Host> Context<H> {
    /// Makes zeroed memory a context.
    ///
    /// # Safety
    /// `this` must be the new context of `arena`.
    pub(super) unsafe fn init(
        this: *mut Self,
        runtime: &'static Runtime<H>,
        (arena, index): (&'static Arena<H>, usize),
        first_level: Owned<FirstLevel>,
    ) {
        // SAFETY: the caller's promise; zeroes are valid for the other fields.
        let this = unsafe {
            (&raw mut (*this).runtime).write(runtime);
            (&raw mut (*this).arena).write(arena);
            (&raw mut (*this).home).write(arena);
            (&raw mut (*this).detached).write(None);
            (&raw mut (*this).client).write(None);
            (&raw mut (*this).hosted).write(H::PerThread::default());
            (&raw mut (*this).models).write(None);
            (&raw mut (*this).stacks).write(None);
            (&raw mut (*this).first_level).write(first_level);
            &mut *this
        };
        this.index = index;
        this.state.init();
    }

    pub(super) fn filter_syscalls(&mut self) {
        self.placement.syscall_filter = self.syscall_filter.as_ptr() as u64;
        for &number in syscall::INTERCEPTED.iter().chain(MAPPING_CALLS).chain(H::SYSCALLS) {
            self.syscall_filter[number as usize] = 1;
        }
    }

    /// A context for a new thread, with the models of `geometry` on for good. Its cache may hold
    /// fragments.
    pub fn acquire(
        process: &mut Guard<H>,
        geometry: Option<&Geometry>,
    ) -> Result<Owned<Self>, Loss> {
        process.take_context()?.prepare(process, false, geometry)
    }

    /// Where the thread's memory starts. Code near it reaches the cache more quickly.
    pub fn arena_start(&self) -> u64 {
        std::ptr::from_ref(self.arena) as u64
    }

    pub fn host(&self) -> H {
        self.runtime.host
    }

    #[inline]
    pub fn lock(&self) -> Guard<H> {
        self.runtime.lock()
    }

    /// The context that the thread's fragments were emitted for. The lock must be held.
    #[inline]
    pub(super) fn pattern(&self) -> &Self {
        // SAFETY: a pattern belongs to the holder of the lock.
        if self.is_sharing() { unsafe { &*self.home.context.get() } } else { self }
    }

    /// Puts the next counters in use. The lock must be held.
    #[inline]
    pub(super) fn add_weights(&mut self, weights: &[Cost]) {
        let table = match self.is_sharing() {
            // SAFETY: as above.
            true => unsafe { &mut (*self.home.context.get()).table },
            false => &mut self.table,
        };
        weights.iter().for_each(|weight| table.weights.push(*weight));
        invariant!(table.weights.is_whole());
    }

    /// Where the next fragment's counters are.
    #[inline]
    pub(super) fn counters(&self) -> Counters {
        let table = &self.pattern().table;
        Counters {
            base: table.counters.as_ptr() as u64,
            first: table.weights.len(),
            dirty: self.marks_dirty.then_some(self.reader.dirty.as_ptr() as u64),
            is_computing: table.is_computing.as_ptr() as u64,
            has_notice: table.has_notice.as_ptr() as u64,
        }
    }

    /// Whether the table's weights are looked up in the table itself, by this process or by the
    /// launcher as it places the counts.
    pub fn needs_own_weights(&self) -> bool {
        self.is_read || self.records_origins
    }

    /// Starts adding to the totals of `client`.
    pub fn serve(&mut self, process: &mut Process<H>, client: Option<Client>) {
        // The table may lack the weights of the fragments so far.
        if !std::mem::replace(&mut self.is_read, true) {
            process.caches.of(self).cache.forget_all();
        }
        if self.needs_marks() {
            self.start_marking(process);
        }
        self.fold();
        self.client = client;
    }

    /// Marks slow the guest's code down. They are worth it, and translating it again, only where it
    /// is read often.
    #[inline]
    pub fn needs_marks(&self) -> bool {
        /// To scan so many counters takes about a millisecond.
        const MANY: usize = 4 << 20;
        !self.marks_dirty && self.counters_scanned > MANY
    }

    /// The thread must be outside its cache.
    pub fn start_marking(&mut self, process: &mut Process<H>) {
        if !std::mem::replace(&mut self.marks_dirty, true) {
            process.caches.of(self).cache.forget_all();
            self.reader.mark_all(&self.table);
        }
    }

    /// For just before the counters start from zero again.
    pub fn reset_reader(&mut self) {
        if self.is_read {
            self.reader.reset(self.table.weights.len());
        }
    }

    /// Adds work that no counter has.
    pub(super) fn add_counts(&mut self, counts: &Counts) {
        self.table.extra += counts;
        if let Some(client) = &mut self.client {
            client.totals().counts += counts;
        }
        self.limit_charges();
    }

    #[inline]
    pub(super) fn limit_charges(&mut self) {
        if self.records_origins && self.table.origins.has_many_charges() {
            H::on_many_charges(self);
        }
    }

    /// The same for one count of the instruction that holds `address`.
    pub fn add_one(&mut self, address: u64, count: Count) {
        if self.records_origins {
            self.table.origins.charge(self.node(), address, count as usize, 1);
        }
        let mut one = Counts::ZERO;
        Cost::one(count).add_to(&mut one, 1);
        self.add_counts(&one);
    }

    /// Brings the client's totals up to date.
    #[inline]
    pub fn fold(&mut self) {
        self.drain();
        if let Some(models) = self.models.as_mut().filter(|_| self.client.is_some()) {
            self.first_level.begin(models.begin_run());
        }
        if !self.marks_dirty {
            if !self.is_read {
                return;
            }
            self.counters_scanned += self.table.weights.len();
            self.reader.mark_all(&self.table);
        }
        let mut unwanted = Counts::ZERO;
        let into = self.client.as_mut().map_or(&mut unwanted, |client| &mut client.totals().counts);
        self.reader.fold(&self.table, into);
    }

    /// Gives up control: the guest resumes natively at `pc`, and its counts are lost.
    pub fn detach(&mut self, pc: u64, loss: Loss) {
        (self.state.next, self.detached) = (pc, Some(loss));
        self.arena.note_detached(pc);
        self.host().on_loss(loss);
        if let Some(client) = &mut self.client {
            client.totals().last_loss = loss;
        }
    }

    /// Makes the client's open intervals missing.
    pub fn lose(&mut self, loss: Loss) {
        if let Some(client) = &mut self.client {
            client.totals().lose(loss);
        }
    }

    /// The thread is back. Returns why it had detached, if it had.
    pub fn reattach(&mut self) -> Option<Loss> {
        let loss = self.detached.take()?;
        self.arena.note_attached();
        self.host().on_regain(loss);
        Some(loss)
    }

    /// Runs `function` on the engine's stack, then resumes the guest from `state`.
    ///
    /// # Safety
    /// What is on the stack now is abandoned.
    pub unsafe fn run<T>(&mut self, function: extern "C" fn(&mut Self, &T), argument: T) -> ! {
        type Work<H, T> = (extern "C" fn(&mut Context<H>, &T), T);
        // The thread may move to another cache meanwhile.
        extern "C" fn work<H: Host, T>(
            context: &mut Context<H>,
            (function, argument): &Work<H, T>,
        ) -> u64 {
            function(context, argument);
            context.stubs.resume
        }
        // SAFETY: the caller's promise; the stack goes with the context.
        unsafe { switch::call_on_stack(self.arena.stack_top(), work, self, (function, argument)) }
    }
}
