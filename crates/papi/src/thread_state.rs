//! What each thread keeps for itself, and the changes to an event set that concern its counters.

use std::ffi::c_int;

use crate::abi::*;
use crate::failure::{Failure, Recorded, Result};
use crate::heatmap::Tiles;
use crate::library::{self, Library};
use crate::rates::Rate;
use crate::regions::Recorder;
use crate::sets::{EventSet, Opened, Plan, Run, STOPPED, Sets, key};

/// What belongs to one thread. Counters stay here, since they read its registers.
pub struct Local {
    /// Tells this thread from every other, past or present. 0 before its first call.
    pub serial: u64,
    pub opened: Vec<Opened>,
    pub rate: Option<Rate>,
    pub regions: Option<Recorder>,
    pub tiles: Tiles,
    pub last_failure: Recorded,
}

/// Whether a change must be shown to work before it is kept.
#[derive(PartialEq)]
pub enum Proof {
    Needed,
    /// Taking something away must work even when the target has ended.
    Needless,
}

impl Local {
    pub const NEW: Self = Self {
        serial: 0,
        opened: Vec::new(),
        rate: None,
        regions: None,
        tiles: Tiles::NEW,
        last_failure: Recorded::NONE,
    };

    /// The set with this handle, if it runs on this thread.
    #[inline(always)]
    pub fn running(&mut self, handle: c_int) -> Option<&mut Opened> {
        let key = key(handle);
        self.opened.iter_mut().find(|opened| opened.running_as == key)
    }

    /// Closes the counters of sets that have since been changed or destroyed.
    pub fn sweep(&mut self, sets: &mut Sets) {
        self.opened
            .retain(|own| sets.get(own.handle).is_ok_and(|set| set.revision == own.revision));
    }

    /// Changes a stopped set, wholly or not at all.
    pub fn change(
        &mut self,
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
        self.sweep(&mut library.session()?.sets);
        // The old counters may hold what the new ones need, such as the debug registers.
        self.opened.retain(|opened| opened.revision != revision);
        // Opening takes a while, and other threads have their own sets to open.
        drop(library);
        let set = EventSet::new(plan);
        let opened = (proof == Proof::Needed).then(|| Opened::new(handle, &set)).transpose()?;

        match library::lock().session()?.sets.stopped(handle)? {
            old if old.revision == revision => *old = set,
            _ => {
                return Err(Failure::because(
                    PAPI_EINVAL,
                    "another thread changed the set meanwhile",
                ));
            }
        }
        self.opened.extend(opened);
        Ok(())
    }

    /// Stops the sets that run on this thread, and closes its counters.
    pub fn close_all(&mut self) {
        for mut opened in std::mem::take(&mut self.opened) {
            if opened.is_running() {
                // It can only fail if the set is gone.
                let _ = opened.meter.stop().and_then(|()| record_stop(&mut opened));
            }
        }
    }
}

/// Tells the table that a set of this thread has stopped, and with which values.
pub fn record_stop(opened: &mut Opened) -> Result {
    opened.running_as = STOPPED;
    let mut library = library::lock();
    let set = library.session()?.sets.get(opened.handle)?;
    if set.revision == opened.revision {
        set.run = Run::Stopped(Some(opened.meter.reading.clone()));
    }
    Ok(())
}
