//! LIKWID's marker calls, as hwtally's regions. `include/likwid.h` declares them.

use std::ffi::{OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hwtally::embed::pause;
use hwtally::regions::{self, Region};
use hwtally::{SourceChoice, Status, Value};
use hwtally_report::whole_file;

use super::native_regions::{hwtally_region_begin, hwtally_region_end};
use crate::abi::{PAPI_EINVAL, PAPI_ESYS, PAPI_OK};
use crate::boundary::call;
use crate::failure::Failure;
use crate::pointers::{Array, Out, Text};

/// Regions need no preparation, and are reported when the program ends.
#[unsafe(no_mangle)]
pub extern "C" fn likwid_markerInit() {}

#[unsafe(no_mangle)]
pub extern "C" fn likwid_markerThreadInit() {}

#[unsafe(no_mangle)]
pub extern "C" fn likwid_markerClose() {}

/// There is one group: all the events that were asked for.
#[unsafe(no_mangle)]
pub extern "C" fn likwid_markerNextGroup() {}

/// LIKWID's results are 0 or a negative `errno`.
fn result(code: c_int) -> c_int {
    if code == PAPI_OK { 0 } else { -libc::EFAULT }
}

#[unsafe(no_mangle)]
pub extern "C" fn likwid_markerRegisterRegion(name: Text) -> c_int {
    result(call(|_| name.get().map(drop)))
}

#[unsafe(no_mangle)]
pub extern "C" fn likwid_markerStartRegion(name: Text) -> c_int {
    let _paused = pause();
    result(hwtally_region_begin(name))
}

#[unsafe(no_mangle)]
pub extern "C" fn likwid_markerStopRegion(name: Text) -> c_int {
    let _paused = pause();
    result(hwtally_region_end(name))
}

#[unsafe(no_mangle)]
pub extern "C" fn likwid_markerResetRegion(name: Text) -> c_int {
    result(call(|_| match regions::reset(&name.get()?.to_string_lossy()) {
        true => Ok(()),
        false => Err(Failure::because(PAPI_EINVAL, "the region is open, or one of a suite")),
    }))
}

/// Saves the regions so far, in hwtally's format.
#[unsafe(no_mangle)]
pub extern "C" fn likwid_markerWriteFile(path: Text) -> c_int {
    result(call(|_| {
        let path = Path::new(OsStr::from_bytes(path.get()?.to_bytes()));
        whole_file::write(path, regions::snapshot().to_json().as_bytes()).map_err(|why| {
            Failure::new(PAPI_ESYS, format!("cannot write {}: {why}", path.display()))
        })
    }))
}

/// This thread's totals for a name: up to `*number` values, its seconds and its calls.
#[unsafe(no_mangle)]
pub extern "C" fn likwid_markerGetRegion(
    name: Text,
    number: Option<&mut c_int>,
    values: Array<f64>,
    seconds: Out<f64>,
    calls: Out<c_int>,
) {
    const TIME: &str = "wall-time";
    call(|_| {
        let (name, snapshot) = (name.get()?.to_string_lossy(), regions::snapshot());
        // SAFETY: it takes no argument.
        let id = unsafe { libc::gettid() }.cast_unsigned();
        let thread = snapshot.threads().iter().rfind(|thread| thread.id() == id);
        let found = outermost(thread.map_or(&[], |thread| thread.regions()), &name);
        let total = |event: &str| {
            found.iter().filter(|region| region.calls() > 0).fold(0.0, |sum, region| {
                sum + region.inclusive().get(event).and_then(plain).unwrap_or(f64::NAN)
            })
        };
        // LIKWID lets a program pass NULL for what it does not want.
        let _ = seconds.put(total(TIME) / 1e9);
        let count: u64 = found.iter().map(|region| region.calls()).sum();
        let _ = calls.put(count.try_into().unwrap_or(c_int::MAX));
        let Some(number) = number.filter(|number| **number > 0 && !values.is_null()) else {
            return Ok(());
        };
        let events = found.first().into_iter().flat_map(|region| region.inclusive().iter());
        let totals = events.filter(|value| value.name() != TIME).map(|value| total(value.name()));
        // SAFETY: `number` is the length of the array.
        unsafe { values.list(Some(number), totals) }
    });
}

/// The regions of a name, under whichever path, that are not within one of that name.
fn outermost<'a>(regions: &'a [Region], name: &str) -> Vec<&'a Region> {
    let search = |region: &'a Region| match region.name() == name {
        true => vec![region],
        false => outermost(region.children(), name),
    };
    regions.iter().flat_map(search).collect()
}

/// A count, if it can stand without a label. Metrics do not add up.
fn plain(value: &Value) -> Option<f64> {
    let is_chosen = || SourceChoice::from_environment().ok() == Some(SourceChoice::Emulated);
    value
        .count()
        .filter(|_| value.status() != Status::Modelled || is_chosen())
        .map(|count| count as f64)
}
