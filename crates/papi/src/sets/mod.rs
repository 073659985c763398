//! Event sets: where they live, and how they change.
//!
//! What a set *is* stands in one table, where any thread may change it while it is stopped. Its
//! counters are `Opened` by the thread that starts it and stay with that thread, so reading them
//! takes no lock. Only those that count something else are lent to the table while they run.

mod overflow;
mod plan;

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use hwtally::Reading;

use crate::abi::*;
use crate::failure::Result;
use crate::meter::Meter;
use overflow::Alarms;
pub use plan::{Member, Plan};

/// The most events in one set.
pub const MOST_EVENTS: usize = 384;

/// By handle. Programs use handles as indices, so a new set takes the lowest that is free.
#[derive(Default)]
pub struct Sets(Vec<Option<EventSet>>);

pub struct EventSet {
    pub plan: Plan,
    /// Changes with the plan, and is never that of another set.
    pub revision: u64,
    pub run: Run,
}

pub enum Run {
    /// With its last values, unless it has counted nothing since it was changed or reset.
    Stopped(Option<Reading>),
    OnItsThread,
    Lent(Lent),
}

pub struct Lent(pub Box<Opened>);

// SAFETY: only mapped registers and the engine tie a counter to its thread, and one of another
// target than the calling thread uses neither.
unsafe impl Send for Lent {}

/// A set's counters.
pub struct Opened {
    /// The handle, if it runs, beside the epoch in which that was valid: see `key`.
    pub running_as: u64,
    pub handle: c_int,
    pub revision: u64,
    pub meter: Meter,
    pub alarms: Alarms,
}

/// No key is this, since no handle is negative and no program shuts down so often.
pub(crate) const STOPPED: u64 = u64::MAX;

static SHUTDOWNS: AtomicU32 = AtomicU32::new(0);

/// Changes when every handle goes stale. It can be read without the lock.
#[inline(always)]
fn epoch() -> u32 {
    SHUTDOWNS.load(Relaxed)
}

/// Makes every handle stale, also for the threads that still hold counters under it.
pub fn invalidate_handles() {
    SHUTDOWNS.fetch_add(1, Relaxed);
}

#[inline(always)]
pub fn key(handle: c_int) -> u64 {
    u64::from(epoch()) << 32 | u64::from(handle.cast_unsigned())
}

impl Opened {
    pub fn new(handle: c_int, set: &EventSet) -> Result<Self> {
        let names: Vec<_> = set.plan.members.iter().map(|member| &member.name).collect();
        let mut meter = Meter::open(&names, &set.plan.setup)?;
        let alarms = Alarms::set(&mut meter, &set.plan)?;
        Ok(Self { running_as: STOPPED, handle, revision: set.revision, meter, alarms })
    }

    pub fn is_running(&self) -> bool {
        self.running_as == key(self.handle)
    }
}

impl Sets {
    /// Makes an empty set, and gives its handle.
    pub fn create(&mut self) -> c_int {
        let slots = &mut self.0;
        let index = slots.iter().position(Option::is_none).unwrap_or(slots.len());
        slots.resize_with(slots.len().max(index + 1), || None);
        slots[index] = Some(EventSet::new(Plan::EMPTY));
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
    pub fn new(plan: Plan) -> Self {
        static REVISIONS: AtomicU64 = AtomicU64::new(0);
        Self { plan, revision: REVISIONS.fetch_add(1, Relaxed), run: Run::Stopped(None) }
    }

    pub fn is_running(&self) -> bool {
        !matches!(self.run, Run::Stopped(_))
    }
}
