//! What all threads share, under one lock.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::abi::*;
use crate::component::Component;
use crate::events::Events;
use crate::failure::Result;
use crate::heatmap::Maps;
use crate::options::Defaults;
use crate::process::SharedLibraries;
use crate::regions::RegionReport;
use crate::sets::{self, Sets};
use crate::threads::Threads;

pub struct Library {
    /// `None` while the library is not initialised.
    session: Option<Session>,
    pub component: Component,
    /// Kept after a shutdown, so that event codes stay valid.
    pub events: Events,
    /// Written when the program ends.
    pub regions: Option<RegionReport>,
    pub maps: Maps,
    pub shared_libraries: SharedLibraries,
}

/// What lasts from `PAPI_library_init` to `PAPI_shutdown`.
#[derive(Default)]
pub struct Session {
    pub sets: Sets,
    pub threads: Threads,
    pub defaults: Defaults,
}

static LIBRARY: Mutex<Library> = Mutex::new(Library {
    session: None,
    component: Component::NEW,
    events: Events::NEW,
    regions: None,
    maps: Maps::NEW,
    shared_libraries: SharedLibraries::NEW,
});

/// Locks the shared state. The caller must hold its own thread's state (`boundary::enter`), or an
/// overflow handler could interrupt it and deadlock here.
pub fn lock() -> MutexGuard<'static, Library> {
    LIBRARY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Library {
    pub fn session(&mut self) -> Result<&mut Session> {
        self.session.as_mut().ok_or(PAPI_ENOINIT.into())
    }

    /// The events, if they can be used.
    pub fn events(&mut self) -> Result<&mut Events> {
        self.session()?;
        if self.component.is_disabled {
            return Err(PAPI_ECMP_DISABLED.into());
        }
        Ok(&mut self.events)
    }

    /// Starts a session unless there is one, and registers the calling thread. The machine is not
    /// examined until a call needs it.
    pub fn initialise(&mut self, serial: u64) {
        self.session.get_or_insert_default().threads.register(serial);
    }

    pub fn shut_down(&mut self) {
        self.session = None;
        sets::invalidate_handles();
    }

    pub fn component_info(&mut self) -> Result<*mut PAPI_component_info_t> {
        self.component.info(&mut self.events)
    }
}
