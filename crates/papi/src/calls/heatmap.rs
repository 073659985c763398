//! Heat maps for C. They carry each value's status themselves, so PAPI's limits do not apply.

use std::ffi::{OsStr, c_int};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use hwtally::{HeatMap, Tile};

use crate::abi::*;
use crate::boundary::call;
use crate::failure::Result;
use crate::library;
use crate::pointers::{NULL, Text, length};

fn find(handle: c_int) -> Result<Arc<HeatMap>> {
    library::lock().maps.get(handle)
}

/// Makes a map of `width` by `height` cells, with a layer for each of `events`, a list as
/// `hwtally stat -e` takes it. It needs no `PAPI_library_init`, and any thread may use it.
#[unsafe(no_mangle)]
pub extern "C" fn hwtally_heatmap_create(
    width: c_int,
    height: c_int,
    events: Text,
    map: Option<&mut MaybeUninit<c_int>>,
) -> c_int {
    call(|_| {
        let handle = map.ok_or(NULL)?;
        let map = HeatMap::new(length(width)?, length(height)?, [events.get()?.to_string_lossy()])?;
        handle.write(library::lock().maps.insert(map)?);
        Ok(())
    })
}

/// Starts counting this thread's work for the tile whose top left cell is `x`, `y`.
#[unsafe(no_mangle)]
pub extern "C" fn hwtally_heatmap_begin(
    map: c_int,
    x: c_int,
    y: c_int,
    width: c_int,
    height: c_int,
) -> c_int {
    call(|state| {
        let tile = Tile::new(length(x)?, length(y)?, length(width)?, length(height)?);
        state.tiles.begin(map, tile, find)
    })
}

/// Ends this thread's latest tile of the map, and shares its counts among its cells.
#[unsafe(no_mangle)]
pub extern "C" fn hwtally_heatmap_end(map: c_int) -> c_int {
    call(|state| state.tiles.end(map))
}

/// Saves a picture of the first layer as `.png` or `.svg`, or all numbers as `.json` or `.csv`.
#[unsafe(no_mangle)]
pub extern "C" fn hwtally_heatmap_save(map: c_int, path: Text) -> c_int {
    call(|_| Ok(find(map)?.save(OsStr::from_bytes(path.get()?.to_bytes()))?))
}

/// Frees a map once its open tiles have ended, and turns `*map` into `PAPI_NULL`.
#[unsafe(no_mangle)]
pub extern "C" fn hwtally_heatmap_destroy(map: Option<&mut c_int>) -> c_int {
    call(|_| {
        let handle = map.ok_or(NULL)?;
        library::lock().maps.remove(*handle)?;
        *handle = PAPI_NULL;
        Ok(())
    })
}
