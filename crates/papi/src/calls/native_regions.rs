//! hwtally's own regions for C. They carry each value's status themselves, so PAPI's limits do not apply.

use std::ffi::c_int;

use hwtally::regions;

use crate::boundary::call;
use crate::pointers::Text;

/// Counts this thread's work under `name`, inside the regions that are open. Regions are summed by
/// path, and reported when the program ends. No other call need come first.
#[unsafe(no_mangle)]
pub extern "C" fn hwtally_region_begin(name: Text) -> c_int {
    call(|_| name.get().map(|name| regions::begin(&name.to_string_lossy())))
}

/// Ends this thread's innermost open region called `name`, and any that are open within it. If there
/// is none, the report says so.
#[unsafe(no_mangle)]
pub extern "C" fn hwtally_region_end(name: Text) -> c_int {
    call(|_| name.get().map(|name| regions::end(&name.to_string_lossy())))
}

/// Chooses the events of all regions, before the first: a list as `hwtally stat -e` takes it.
#[unsafe(no_mangle)]
pub extern "C" fn hwtally_regions_count(events: Text) -> c_int {
    call(|_| Ok(regions::count([events.get()?.to_string_lossy()])?))
}
