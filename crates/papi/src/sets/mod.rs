//! Event sets: where they live, and how they change.
//!
//! What a set *is* stands in one table, where any thread may change it while it is stopped. Its
//! counters are `Opened` by the thread that starts it and stay with that thread, so reading them
//! takes no lock. Only those that count something else are lent to the table while they run.

mod counting;
mod members;

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hwtally::Reading;

use crate::abi::*;
use crate::boundary::Local;
use crate::failure::{Failure, Result};
use crate::library::{self, Library};
use crate::meter::{Meter, Setup};
use crate::overflow::Alarms;

/// The most events in one set.
pub const MOST_EVENTS: usize = 384;

/// By handle. Programs use handles as indices, so a new set takes the lowest that is free.
#[derive(Default)]
pub struct Sets(Vec<Option<EventSet>>);

pub struct EventSet {
    pub plan: Plan,
    /// Changes with the plan, and is never that of another set.
    revision: u64,
    run: Run,
}

#[derive(Clone)]
pub struct Plan {
    pub members: Vec<Member>,
    pub setup: Setup,
    /// Whether it has been given to the component, and so has taken the defaults.
    pub is_assigned: bool,
    pub handler: PAPI_overflow_handler_t,
}

#[derive(Clone)]
pub struct Member {
    pub code: c_int,
    /// As hwtally spells it.
    pub name: String,
    /// How many events make an overflow; 0 for none.
    pub threshold: u64,
}

enum Run {
    /// With its last values, unless it has counted nothing since it was changed or reset.
    Stopped(Option<Reading>),
    OnItsThread,
    Lent(Lent),
}

struct Lent(Box<Opened>);

// SAFETY: only mapped registers and the engine tie a counter to its thread, and one of another
// target than the calling thread uses neither.
unsafe impl Send for Lent {}

/// A set's counters.
pub struct Opened {
    /// The handle, if it runs, beside the epoch in which that was valid: see `key`.
    running_as: u64,
    pub handle: c_int,
    revision: u64,
    pub meter: Meter,
    pub alarms: Alarms,
}

/// No key is this, since no handle is negative and no program shuts down so often.
const STOPPED: u64 = u64::MAX;

#[inline(always)]
fn key(handle: c_int) -> u64 {
    u64::from(library::epoch()) << 32 | u64::from(handle.cast_unsigned())
}

impl Opened {
    fn new(handle: c_int, set: &EventSet) -> Result<Self> {
        let names: Vec<_> = set.plan.members.iter().map(|member| &member.name).collect();
        let mut meter = Meter::open(&names, &set.plan.setup)?;
        let alarms = Alarms::set(&mut meter, &set.plan)?;
        Ok(Self { running_as: STOPPED, handle, revision: set.revision, meter, alarms })
    }

    pub fn is_running(&self) -> bool {
        self.running_as == key(self.handle)
    }
}

impl Local {
    /// The set with this handle, if it runs on this thread.
    #[inline(always)]
    pub fn running(&mut self, handle: c_int) -> Option<&mut Opened> {
        let key = key(handle);
        self.opened.iter_mut().find(|opened| opened.running_as == key)
    }

    /// Closes the counters of sets that have since been changed or destroyed.
    fn sweep(&mut self, sets: &mut Sets) {
        self.opened
            .retain(|own| sets.get(own.handle).is_ok_and(|set| set.revision == own.revision));
    }
}

impl Sets {
    pub fn get(&mut self, handle: c_int) -> Result<&mut EventSet> {
        let slot = usize::try_from(handle).ok().and_then(|index| self.0.get_mut(index));
        slot.and_then(Option::as_mut).ok_or(PAPI_ENOEVST.into())
    }

    fn stopped(&mut self, handle: c_int) -> Result<&mut EventSet> {
        Some(self.get(handle)?).filter(|set| !set.is_running()).ok_or(PAPI_EISRUN.into())
    }
}

impl EventSet {
    fn new(plan: Plan) -> Self {
        static REVISIONS: AtomicU64 = AtomicU64::new(0);
        Self { plan, revision: REVISIONS.fetch_add(1, Relaxed), run: Run::Stopped(None) }
    }

    fn is_running(&self) -> bool {
        !matches!(self.run, Run::Stopped(_))
    }
}

impl Plan {
    const EMPTY: Self =
        Self { members: Vec::new(), setup: Setup::DEFAULT, is_assigned: false, handler: None };

    pub fn position(&self, code: c_int) -> Option<usize> {
        self.members.iter().position(|member| member.code == code)
    }
}

/// A copy of what the set with this handle is.
pub fn plan(handle: c_int) -> Result<Plan> {
    Ok(library::lock().session()?.sets.get(handle)?.plan.clone())
}

/// Whether a change must be shown to work before it is kept.
#[derive(PartialEq)]
pub enum Proof {
    Needed,
    /// Taking something away must work even when the target has ended.
    Needless,
}

/// Changes a stopped set, wholly or not at all.
pub fn change(
    local: &mut Local,
    handle: c_int,
    proof: Proof,
    edit: impl FnOnce(&mut Plan, &mut Library) -> Result,
) -> Result {
    let mut library = library::lock();
    let session = library.session()?;
    let old = session.sets.stopped(handle)?;
    let (mut plan, revision) = (old.plan.clone(), old.revision);
    if !std::mem::replace(&mut plan.is_assigned, true) {
        plan.setup.domain = session.defaults.domain;
        plan.setup.granularity = session.defaults.granularity;
    }
    edit(&mut plan, &mut library)?;
    plan.setup.overflows = plan.members.iter().any(|member| member.threshold > 0);
    local.sweep(&mut library.session()?.sets);
    // The old counters may hold what the new ones need, such as the debug registers.
    local.opened.retain(|opened| opened.revision != revision);
    // Opening takes a while, and other threads have their own sets to open.
    drop(library);
    let set = EventSet::new(plan);
    let opened = (proof == Proof::Needed).then(|| Opened::new(handle, &set)).transpose()?;

    match library::lock().session()?.sets.stopped(handle)? {
        old if old.revision == revision => *old = set,
        _ => return Err(Failure::because(PAPI_EINVAL, "another thread changed the set meanwhile")),
    }
    local.opened.extend(opened);
    Ok(())
}

/// Stops the sets that run on this thread, and closes its counters.
pub fn close_all(local: &mut Local) {
    for mut opened in std::mem::take(&mut local.opened) {
        if opened.is_running() {
            // It can only fail if the set is gone.
            let _ = opened.meter.stop().and_then(|()| opened.stopped());
        }
    }
}
