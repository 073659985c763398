//! What all threads share, from `PAPI_library_init` to `PAPI_shutdown`.

use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::abi::*;
use crate::component::Component;
use crate::events::Events;
use crate::failure::Result;
use crate::heatmap::Maps;
use crate::meter::Setup;
use crate::regions::Report;
use crate::sets::{self, Sets};
use crate::threads::Threads;

pub struct Library {
    /// `None` while the library is not initialised.
    session: Option<Session>,
    pub component: Component,
    /// Codes stay valid after a shutdown.
    pub events: Events,
    /// Written when the program ends.
    pub regions: Option<Report>,
    pub maps: Maps,
}

#[derive(Default)]
pub struct Session {
    pub sets: Sets,
    pub threads: Threads,
    pub defaults: Defaults,
}

/// What sets take when they get their component.
pub struct Defaults {
    pub domain: c_int,
    pub granularity: c_int,
    /// Only kept to be read back: the kernel rotates and interrupts, so no timer is used.
    pub timer: PAPI_itimer_option_t,
}

impl Default for Defaults {
    fn default() -> Self {
        let (itimer_num, itimer_sig) = (libc::ITIMER_PROF, libc::SIGPROF);
        let timer = PAPI_itimer_option_t { itimer_num, itimer_sig, ns: 10_000_000, flags: 0 };
        Self { domain: Setup::DEFAULT.domain, granularity: Setup::DEFAULT.granularity, timer }
    }
}

static LIBRARY: Mutex<Library> = Mutex::new(Library {
    session: None,
    component: Component::NEW,
    events: Events::NEW,
    regions: None,
    maps: Maps::NEW,
});

/// Only for a thread that is inside the boundary, where no overflow handler can interrupt it.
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

    /// Reads nothing of the machine: each call finds out what it needs.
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
