//! What each thread keeps for itself, and the changes to an event set that concern its counters.

use std::ffi::c_int;

use crate::abi::*;
use crate::failure::{Failure, Result, StoredFailure};
use crate::heatmap::Tiles;
use crate::library::{self, Library};
use crate::rates::Rate;
use crate::regions::Recorder;
use crate::sets::{Config, EventSet, LastValues, NOT_RUNNING, OpenSet, RunState, Sets, handle_key};

/// What belongs to one thread. Its counters are kept here, since they read its registers.
pub struct ThreadState {
    /// Tells this thread from every other, past or present. 0 before its first call.
    pub serial: u64,
    pub open_sets: Vec<OpenSet>,
    pub rate: Option<Rate>,
    pub regions: Option<Recorder>,
    pub tiles: Tiles,
    pub last_failure: StoredFailure,
}

/// Whether a change to a set is tested, by opening its counters, before it is kept.
#[derive(PartialEq)]
pub enum Validation {
    Required,
    /// For removals, which must succeed even when the target has exited.
    Skipped,
}

impl ThreadState {
    pub const NEW: Self = Self {
        serial: 0,
        open_sets: Vec::new(),
        rate: None,
        regions: None,
        tiles: Tiles::NEW,
        last_failure: StoredFailure::NONE,
    };

    /// The set with this handle, if it runs on this thread.
    #[inline(always)]
    pub fn running_set(&mut self, handle: c_int) -> Option<&mut OpenSet> {
        let key = handle_key(handle);
        self.open_sets.iter_mut().find(|open_set| open_set.running_key == key)
    }

    /// Closes the counters of sets that have since been changed or destroyed.
    pub fn close_stale(&mut self, sets: &mut Sets) {
        self.open_sets.retain(|open_set| {
            sets.get(open_set.handle).is_ok_and(|set| set.revision == open_set.revision)
        });
    }

    /// Closes the counters of stopped sets that keep the models on. Those would slow every other
    /// set, and their geometry may not be the one that it needs.
    pub fn close_idle_models(&mut self) {
        self.open_sets.retain(|set| set.is_running() || set.counter.inner.model().is_none());
    }

    /// Changes a stopped set. If that fails, the set keeps its old configuration.
    pub fn change_set(
        &mut self,
        handle: c_int,
        validation: Validation,
        edit: impl FnOnce(&mut Config, &mut Library) -> Result,
    ) -> Result {
        let mut library = library::lock();
        let session = library.session()?;
        let old = session.sets.stopped(handle)?;
        let (mut config, revision) = (old.config.clone(), old.revision);
        if !std::mem::replace(&mut config.is_assigned, true) {
            config.options.domain = session.defaults.domain;
            config.options.granularity = session.defaults.granularity;
        }
        edit(&mut config, &mut library)?;
        config.options.overflows = config.members.iter().any(|member| member.threshold > 0);
        self.close_stale(&mut library.session()?.sets);
        // The old counters may hold what the new ones need, such as the debug registers.
        self.open_sets.retain(|open_set| open_set.revision != revision);
        self.close_idle_models();
        // Opening counters is slow, so other threads may have the lock meanwhile.
        drop(library);
        let set = EventSet::new(config);
        let open_set =
            (validation == Validation::Required).then(|| OpenSet::new(handle, &set)).transpose()?;

        match library::lock().session()?.sets.stopped(handle)? {
            old if old.revision == revision => *old = set,
            _ => {
                return Err(Failure::because(
                    PAPI_EINVAL,
                    "another thread changed the set meanwhile",
                ));
            }
        }
        self.open_sets.extend(open_set);
        Ok(())
    }

    /// Stops the sets that run on this thread, and closes its counters.
    pub fn close_all(&mut self) {
        for mut open_set in std::mem::take(&mut self.open_sets) {
            if open_set.is_running() {
                // It can only fail if the set is gone.
                let _ = open_set.counter.stop().and_then(|()| record_stop(&mut open_set));
            }
        }
    }
}

/// Marks a set of this thread as stopped in the shared table, and stores its last values there.
pub fn record_stop(open_set: &mut OpenSet) -> Result {
    open_set.running_key = NOT_RUNNING;
    open_set.overflow.disarm(&open_set.counter);
    let mut library = library::lock();
    let set = library.session()?.sets.get(open_set.handle)?;
    if set.revision == open_set.revision {
        set.run_state = RunState::Stopped(LastValues::of(&open_set.counter));
    }
    Ok(())
}
