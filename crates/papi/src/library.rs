//! What all threads share, from `PAPI_library_init` to `PAPI_shutdown`.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::abi::*;
use crate::boundary::{Local, ask, count};
use crate::component::Component;
use crate::events::Events;
use crate::failure::{Failure, Result};
use crate::heatmap::Maps;
use crate::options::Defaults;
use crate::regions::Report;
use crate::sets::Sets;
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

static LIBRARY: Mutex<Library> = Mutex::new(Library {
    session: None,
    component: Component::NEW,
    events: Events::NEW,
    regions: None,
    maps: Maps::NEW,
});

static SHUTDOWNS: AtomicU32 = AtomicU32::new(0);

/// Changes when every handle goes stale. It can be read without the lock.
#[inline(always)]
pub fn epoch() -> u32 {
    SHUTDOWNS.load(Relaxed)
}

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
    pub fn initialise(&mut self, local: &Local) {
        self.session.get_or_insert_default().threads.register(local);
    }
}

/// Starts the library, and returns `version`, which must be `PAPI_VER_CURRENT`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_library_init(version: c_int) -> c_int {
    count(|local| {
        if version & !0xffff != PAPI_VER_CURRENT {
            let what = "the program was compiled for another release of PAPI than 7.0; compile it with hwtally's papi.h";
            return Err(Failure::because(PAPI_EINVAL, what));
        }
        lock().initialise(local);
        Ok(PAPI_VER_CURRENT)
    })
}

/// `PAPI_NOT_INITED`, or the `_INITED` bits of the parts that are in use.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_is_initialized() -> c_int {
    count(|_| {
        Ok(match &lock().session {
            None => PAPI_NOT_INITED,
            Some(session) if session.threads.identify.is_none() => PAPI_LOW_LEVEL_INITED,
            Some(_) => PAPI_LOW_LEVEL_INITED | PAPI_THREAD_LEVEL_INITED,
        })
    })
}

/// Destroys every event set. Other threads close their counters when they end or open more.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_shutdown() {
    ask((), |local| {
        let mut library = lock();
        library.session = None;
        SHUTDOWNS.fetch_add(1, Relaxed);
        (local.opened, local.rate) = (Vec::new(), None);
        Ok(())
    });
}
