//! The counter: events in, intervals measured, tallies out.

mod builder;
mod interval_id;
mod reading;

use std::fmt;
use std::hint::black_box;
use std::sync::Arc;

use hwtally_engine::command::Session;
use hwtally_engine::thread::{Paused, pause};
use hwtally_report::{Cause, Reason, Tally, reason};

use crate::backend::{self, Readers};
use crate::error::{Error, ErrorKind, error};
use crate::event::Event;
use crate::layout::{Entry, Layout};
use crate::settings::Settings;
use crate::sys::fork;
pub use builder::Builder;
use interval_id::IntervalId;
pub use reading::{Reading, ThreadTally};

/// Counts a set of events over intervals of your choosing.
///
/// ```
/// let mut counter = hwtally::Counter::new(["{cycles,instructions}:u", "page-faults"])?;
/// counter.begin()?;
/// let zeros = vec![0_u8; 1 << 20];
/// let so_far = counter.read()?;
/// drop(zeros);
/// let in_all = counter.end()?;
/// assert!(in_all["page-faults"].count() >= so_far["page-faults"].count());
/// # Ok::<(), hwtally::Error>(())
/// ```
///
/// In a forked child the parent's counters are left alone: an interval that spans the fork has
/// missing values there, and the child's next [`begin`](Self::begin) opens counters of its own.
///
/// A counter reads the registers of the thread that made it, and so stays on that thread:
///
/// ```compile_fail
/// let counter = hwtally::Counter::new(["wall-time"]).unwrap();
/// std::thread::spawn(move || drop(counter));
/// ```
pub struct Counter {
    pub(crate) events: Vec<Event>,
    settings: Settings,
    pub(crate) layout: Arc<Layout>,
    pub(crate) readers: Readers,
    /// The snapshot taken by `begin`.
    pub(crate) start: Vec<u64>,
    /// Changes with each `begin` and `end`, and is never that of another counter.
    pub(crate) interval: IntervalId,
    /// The fork generation that opened `readers`.
    opened_in: u32,
    /// The fork generation in which the open interval began, or `IDLE`.
    begun_in: u32,
    /// Last, so that an outer interval does not count the dropping of the other fields. Its type
    /// also keeps the counter on its thread.
    dropping: Option<Paused>,
}

const IDLE: u32 = u32::MAX;

impl Counter {
    /// A counter of the calling thread.
    ///
    /// # Errors
    /// As for [`Builder::build`].
    pub fn new(events: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, Error> {
        Self::builder().build(events)
    }

    /// Starts a counter with other settings than the defaults.
    pub fn builder() -> Builder {
        Builder::default()
    }

    fn open(events: Vec<Event>, settings: Settings) -> Result<Self, Error> {
        fork::watch();
        let (layout, mut readers) = backend::open(&events, &settings)?;
        let mut start = vec![0; layout.words];
        // A first snapshot takes the page faults of this code and memory, outside any interval.
        readers.snapshot(&mut start, &pause());
        Ok(Self {
            events,
            settings,
            layout: Arc::new(layout),
            readers,
            start,
            interval: IntervalId::fresh(),
            opened_in: fork::generation(),
            begun_in: IDLE,
            dropping: None,
        })
    }

    /// Runs `work` as one interval.
    ///
    /// The closure and its result pass through [`black_box`], so the compiler can neither drop
    /// the work nor move it out. If it panics, the interval ends and the counter stays usable.
    ///
    /// # Errors
    /// As for [`begin`](Self::begin).
    pub fn measure<T>(&mut self, work: impl FnOnce() -> T) -> Result<(T, Tally), Error> {
        let paused = pause();
        self.reopen_after_fork()?;
        let reading = self.reading();
        self.start(&paused)?;
        let open = black_box(Open(self, reading));
        let (result, paused) = unpaused(paused, work);
        Ok((result, open.finish(&paused)?))
    }

    /// Starts a fresh interval.
    ///
    /// # Errors
    /// If an interval is open already.
    #[inline(always)]
    pub fn begin(&mut self) -> Result<(), Error> {
        self.start(&pause())
    }

    #[inline]
    fn start(&mut self, paused: &Paused) -> Result<(), Error> {
        self.reopen_after_fork()?;
        if self.begun_in != IDLE {
            return Err(out_of_order("an interval is open already", "call end first"));
        }
        self.interval.advance();
        self.begun_in = self.opened_in;
        self.readers.start(&mut self.start, paused);
        Ok(())
    }

    /// The values since [`begin`](Self::begin). The interval goes on, and so all but the engine's
    /// events include the work of building the tally: [`read_into`](Self::read_into) disturbs it far less.
    ///
    /// # Errors
    /// If no interval is open.
    #[inline(always)]
    pub fn read(&mut self) -> Result<Tally, Error> {
        self.tally(&pause(), Self::read_paused)
    }

    fn tally(
        &mut self,
        paused: &Paused,
        fill: fn(&mut Self, &mut Reading, &Paused) -> Result<(), Error>,
    ) -> Result<Tally, Error> {
        let mut reading = self.reading();
        fill(self, &mut reading, paused)?;
        Ok(reading.tally())
    }

    /// Ends the interval and gives its values.
    ///
    /// # Errors
    /// If no interval is open.
    #[inline(always)]
    pub fn end(&mut self) -> Result<Tally, Error> {
        self.tally(&pause(), Self::end_paused)
    }

    /// Room for [`read_into`](Self::read_into) and [`end_into`](Self::end_into) to fill.
    pub fn reading(&self) -> Reading {
        let _paused = pause();
        Reading::new(Arc::clone(&self.layout))
    }

    /// Like [`read`](Self::read), with no allocation and, where the machine allows, no system
    /// call.
    ///
    /// # Errors
    /// If no interval is open.
    #[inline(always)]
    pub fn read_into(&mut self, reading: &mut Reading) -> Result<(), Error> {
        self.read_paused(reading, &pause())
    }

    #[inline]
    fn read_paused(&mut self, reading: &mut Reading, paused: &Paused) -> Result<(), Error> {
        if reading.interval == self.interval.in_this_process() {
            self.readers.snapshot(&mut reading.end, paused);
            return Ok(());
        }
        self.fill(reading, paused, Readers::snapshot)
    }

    /// Like [`end`](Self::end), with no allocation.
    ///
    /// # Errors
    /// If no interval is open.
    #[inline(always)]
    pub fn end_into(&mut self, reading: &mut Reading) -> Result<(), Error> {
        self.end_paused(reading, &pause())
    }

    #[inline]
    fn end_paused(&mut self, reading: &mut Reading, paused: &Paused) -> Result<(), Error> {
        self.fill(reading, paused, Readers::last_snapshot)?;
        self.close_interval(paused);
        Ok(())
    }

    /// Whether the engine counts any of the events.
    pub fn uses_engine(&self) -> bool {
        self.readers.engine().is_some()
    }

    /// The geometry of the engine's models, as [`Builder::cache`] takes it, if they are on.
    pub fn model(&self) -> Option<&str> {
        self.layout.model.as_deref()
    }

    /// How many runs would count all the events with none multiplexed, for a counter that was given
    /// a [`pass`](Builder::pass).
    pub fn passes(&self) -> usize {
        self.layout.passes
    }

    /// Where the [command](crate::command) is to run, if not natively.
    pub fn session(&self) -> Option<Arc<Session>> {
        self.readers.engine()?.command.as_ref()?.borrow().session.clone().ok()
    }

    /// Whether the open interval's hardware counters are read with no system call.
    ///
    /// # Errors
    /// What on this machine would keep a counter of the calling thread from that.
    pub fn reads_registers(&mut self) -> Result<(), Reason> {
        if self.is_counting() && self.readers.reads_registers() {
            return Ok(());
        }
        Err(backend::perf::why_reads_are_calls(&self.settings.machine))
    }

    /// Whether this very process began the open interval.
    #[inline]
    pub(crate) fn is_counting(&self) -> bool {
        self.begun_in == fork::generation()
    }

    /// Takes a snapshot into a reading that may last have served another interval or counter.
    #[inline(never)]
    fn fill(
        &mut self,
        reading: &mut Reading,
        paused: &Paused,
        snapshot: impl Fn(&mut Readers, &mut [u64], &Paused),
    ) -> Result<(), Error> {
        if self.begun_in == IDLE {
            return Err(out_of_order("no interval is open", "call begin first"));
        }
        if !self.is_counting() {
            *reading = self.reading_across_fork();
            return Ok(());
        }
        if !Arc::ptr_eq(&reading.layout, &self.layout) {
            *reading = self.reading();
        }
        snapshot(&mut self.readers, &mut reading.end, paused);
        reading.start.copy_from_slice(&self.start);
        match self.readers.engine().and_then(|engine| engine.command.as_ref()) {
            // Its threads are not among the words, so every reading comes this way.
            Some(command) => reading.threads.clone_from(&command.borrow().threads),
            None => reading.interval = self.interval.in_this_process(),
        }
        Ok(())
    }

    fn close_interval(&mut self, paused: &Paused) {
        self.readers.engine().inspect(|engine| engine.stop(None, paused));
        if self.is_counting() {
            self.readers.stop();
        }
        self.begun_in = IDLE;
        self.interval.advance();
    }

    #[inline]
    pub(crate) fn reopen_after_fork(&mut self) -> Result<(), Error> {
        if self.opened_in != fork::generation() {
            *self = Self::open(self.events.clone(), self.settings.clone())?;
        }
        Ok(())
    }

    #[cold]
    fn reading_across_fork(&self) -> Reading {
        let what = "the interval began in the parent of this forked process";
        let why = reason(Cause::NotCounted, what, "begin a new one in the child");
        let missing = |entry: &Entry| Entry::missing(entry.blank.clone(), why.clone());
        let entries = self.layout.entries.iter().map(missing).collect();
        Reading::new(Arc::new(Layout {
            entries,
            visible: self.layout.visible,
            ..Layout::default()
        }))
    }
}

/// Runs `work` between two pauses. Apart, it leaves the compiler nothing of the caller's to put
/// there, so what the engine counts around `work` is always the same.
#[inline(never)]
fn unpaused<T>(paused: Paused, work: impl FnOnce() -> T) -> (T, Paused) {
    drop(paused);
    (black_box(black_box(work)()), pause())
}

impl Drop for Counter {
    fn drop(&mut self) {
        self.dropping = Some(pause());
    }
}

/// The interval of [`Counter::measure`], which a panic ends too.
struct Open<'a>(&'a mut Counter, Reading);

impl Open<'_> {
    fn finish(mut self, paused: &Paused) -> Result<Tally, Error> {
        self.0.end_paused(&mut self.1, paused)?;
        Ok(self.1.tally())
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.close_interval(&pause());
    }
}

#[cold]
fn out_of_order(message: &str, help: &str) -> Error {
    error(ErrorKind::OutOfOrder, message).help(help)
}

impl fmt::Debug for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.events[..self.layout.visible].iter().map(|e| &e.name).collect();
        let mut counter = f.debug_struct("Counter");
        counter.field("events", &names).field("settings", &self.settings).finish_non_exhaustive()
    }
}
