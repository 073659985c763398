//! The high-level calls, which measure named regions and save them when the program ends.
//! Under `hwtally stat` or `suite`, or with `HWTALLY_OUTPUT`, each is a native region too.

use std::ffi::{CStr, c_int};

use hwtally::regions;

use crate::abi::*;
use crate::boundary::call;
use crate::failure::Result;
use crate::library;
use crate::pointers::Text;
use crate::regions::{NO_REGION, Recorder, RegionReport};
use crate::thread_state::ThreadState;

/// Adds the calling thread to the report. The first thread to come reads the environment.
fn new_recorder(state: &ThreadState) -> Result<Recorder> {
    let mut library = library::lock();
    library.initialise(state.serial);
    let report = match library.regions.take() {
        Some(report) => report,
        None => {
            let domain = library.session()?.defaults.domain;
            let report = RegionReport::from_environment(domain, &mut |name: &CStr| {
                let events = library.events()?;
                let code = events.code(name)?;
                events.hwtally_name(code)
            });
            // SAFETY: the function stays loaded.
            unsafe { libc::atexit(at_exit) };
            report
        }
    };
    Ok(library.regions.insert(report).add_thread())
}

extern "C" fn at_exit() {
    call(|state| {
        state.regions = None;
        let report = library::lock().regions.take();
        report.filter(|report| !report.threads.is_empty()).inspect(RegionReport::publish);
        Ok(())
    });
}

/// Opens a region, inside those that are open on this thread. No other call need come first.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_hl_region_begin(name: Text) -> c_int {
    call(|state| {
        let name = name.get()?.to_string_lossy();
        let recorder = state.regions.take().map_or_else(|| new_recorder(state), Ok)?;
        state.regions.insert(recorder).begin(&name)?;
        if regions::are_wanted() {
            regions::begin(&name);
        }
        Ok(())
    })
}

/// Records the counts of an open region so far.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_hl_read(name: Text) -> c_int {
    call(|state| state.regions.as_mut().ok_or(NO_REGION)?.measure(name, false))
}

/// Ends a region.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_hl_region_end(name: Text) -> c_int {
    call(|state| {
        state.regions.as_mut().ok_or(NO_REGION)?.measure(name, true)?;
        if regions::are_wanted() {
            regions::end(&name.get()?.to_string_lossy());
        }
        Ok(())
    })
}

/// Frees the counters of this thread's regions, until its next one.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_hl_stop() -> c_int {
    call(|state| state.regions.as_mut().ok_or(PAPI_ENOEVNT)?.stop())
}
