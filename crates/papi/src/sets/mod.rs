//! Event sets.
//!
//! Each set's `Config` is in one shared table, where any thread may change it while the set is
//! stopped. Its counters, an `OpenSet`, stay with the thread that starts it, so reading them takes
//! no lock. Only the counters of another target (an attached thread, a process, a CPU) move into
//! the table while they run, so that any thread can read and stop them.

mod config;
mod overflow;
mod profile;

use std::ffi::{c_int, c_longlong};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use hwtally::Reading;

use crate::abi::*;
use crate::counter::IntegerCounter;
use crate::failure::Result;
pub use config::{Config, Member};
use overflow::OverflowCounters;
pub use profile::Profile;

/// The most events in one set.
pub const MAX_EVENTS: usize = 384;

/// The table of sets, by handle. Programs use handles as indices, so a new set takes the lowest
/// that is free.
#[derive(Default)]
pub struct Sets(Vec<Option<EventSet>>);

pub struct EventSet {
    pub config: Config,
    /// Identifies this `config`: no other set, and no other version of this one, has the same
    /// number.
    pub revision: u64,
    pub run_state: RunState,
}

pub enum RunState {
    Stopped(LastValues),
    /// Its counters are in the state of the thread that started it.
    OnThread,
    /// It counts another target than the thread that started it.
    Shared(SharedSet),
}

/// The values of a stopped set.
#[derive(Default)]
pub struct LastValues {
    /// `None` if it has counted nothing since it was changed, reset or written.
    pub reading: Option<Reading>,
    /// What `PAPI_write` gave, if anything.
    pub written: Vec<c_longlong>,
}

impl LastValues {
    pub fn of(counter: &IntegerCounter) -> Self {
        Self { reading: Some(counter.reading.clone()), written: counter.written.clone() }
    }
}

pub struct SharedSet(pub Box<OpenSet>);

// SAFETY: a counter is tied to its thread only if it reads mapped registers or the engine's counts.
// One whose target is not the calling thread does neither.
unsafe impl Send for SharedSet {}

/// The open counters of one revision of a set.
pub struct OpenSet {
    /// `handle_key(handle)` while it runs, or else `NOT_RUNNING`. One comparison then tells a read
    /// that this is its set, that it runs, and that the library has not been shut down since.
    pub running_key: u64,
    pub handle: c_int,
    pub revision: u64,
    pub counter: IntegerCounter,
    pub overflow: OverflowCounters,
}

/// Equal to no real key, since no handle is negative and no program shuts down 2³² times.
pub(crate) const NOT_RUNNING: u64 = u64::MAX;

static SHUTDOWNS: AtomicU32 = AtomicU32::new(0);

/// The number of shutdowns so far. It can be read without the lock.
#[inline(always)]
fn epoch() -> u32 {
    SHUTDOWNS.load(Relaxed)
}

/// Makes every handle stale, also for the threads that still hold counters under it.
pub fn invalidate_handles() {
    SHUTDOWNS.fetch_add(1, Relaxed);
}

/// The handle with the current epoch, which tells it from the same handle before a shutdown.
#[inline(always)]
pub fn handle_key(handle: c_int) -> u64 {
    u64::from(epoch()) << 32 | u64::from(handle.cast_unsigned())
}

impl OpenSet {
    pub fn new(handle: c_int, set: &EventSet) -> Result<Self> {
        let names: Vec<_> = set.config.members.iter().map(|member| &member.name).collect();
        let mut counter = IntegerCounter::open(&names, &set.config.options)?;
        let overflow = OverflowCounters::new(&mut counter, &set.config)?;
        Ok(Self { running_key: NOT_RUNNING, handle, revision: set.revision, counter, overflow })
    }

    pub fn is_running(&self) -> bool {
        self.running_key == handle_key(self.handle)
    }
}

impl Sets {
    /// Makes an empty set, and gives its handle.
    pub fn create(&mut self) -> c_int {
        let slots = &mut self.0;
        let index = slots.iter().position(Option::is_none).unwrap_or(slots.len());
        slots.resize_with(slots.len().max(index + 1), || None);
        slots[index] = Some(EventSet::new(Config::EMPTY));
        index as c_int
    }

    /// Frees the handle of a set that exists.
    pub fn destroy(&mut self, handle: c_int) {
        self.0[handle as usize] = None;
    }

    pub fn get(&mut self, handle: c_int) -> Result<&mut EventSet> {
        let slot = usize::try_from(handle).ok().and_then(|index| self.0.get_mut(index));
        slot.and_then(Option::as_mut).ok_or(PAPI_ENOEVST.into())
    }

    pub fn stopped(&mut self, handle: c_int) -> Result<&mut EventSet> {
        Some(self.get(handle)?).filter(|set| !set.is_running()).ok_or(PAPI_EISRUN.into())
    }
}

impl EventSet {
    pub fn new(config: Config) -> Self {
        static REVISIONS: AtomicU64 = AtomicU64::new(0);
        Self {
            config,
            revision: REVISIONS.fetch_add(1, Relaxed),
            run_state: RunState::Stopped(LastValues::default()),
        }
    }

    pub fn is_running(&self) -> bool {
        !matches!(self.run_state, RunState::Stopped(_))
    }
}
