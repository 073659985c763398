//! Heat maps for C. They carry each value's status themselves, so PAPI's limits do not apply.

use std::collections::BTreeMap;
use std::ffi::{OsStr, c_int};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Weak};

use hwtally::{HeatMap, OpenTile, Tile};

use crate::abi::*;
use crate::boundary::call;
use crate::failure::{Failure, Result};
use crate::library;
use crate::pointers::{NULL, Text, length};

/// By handle. No handle is given twice.
pub struct Maps {
    all: BTreeMap<c_int, Arc<HeatMap>>,
    next: c_int,
}

impl Maps {
    pub const NEW: Self = Self { all: BTreeMap::new(), next: 0 };
}

/// A thread's side of the maps.
pub struct Tiles {
    /// The innermost last.
    open: Vec<Open>,
    /// The map that it last used, so that threads do not meet at the lock for each pixel.
    latest: (c_int, Weak<HeatMap>),
}

impl Tiles {
    pub const NEW: Self = Self { open: Vec::new(), latest: (PAPI_NULL, Weak::new()) };
}

struct Open {
    handle: c_int,
    /// It borrows the map below, and so is dropped first.
    _tile: OpenTile<'static>,
    _map: Arc<HeatMap>,
}

const NO_MAP: Failure = Failure::because(PAPI_EINVAL, "there is no such heat map");

fn find(handle: c_int) -> Result<Arc<HeatMap>> {
    library::lock().maps.all.get(&handle).cloned().ok_or(NO_MAP)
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
        let maps = &mut library::lock().maps;
        let next = maps.next.checked_add(1).ok_or(PAPI_ECOUNT)?;
        maps.all.insert(*handle.write(std::mem::replace(&mut maps.next, next)), Arc::new(map));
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
    call(|local| {
        let (handle, Tiles { open, latest }) = (map, &mut local.tiles);
        let tile = Tile::new(length(x)?, length(y)?, length(width)?, length(height)?);
        let known = (latest.0 == handle).then(|| latest.1.upgrade()).flatten();
        let map = known.map_or_else(|| find(handle), Ok)?;
        *latest = (handle, Arc::downgrade(&map));
        open.reserve(1);
        // SAFETY: `Open` keeps the map alive, and in place, for longer than the tile.
        let tile = unsafe { &*Arc::as_ptr(&map) }.begin(tile)?;
        open.push(Open { handle, _tile: tile, _map: map });
        Ok(())
    })
}

/// Ends this thread's latest tile of the map, and shares its counts among its cells.
#[unsafe(no_mangle)]
pub extern "C" fn hwtally_heatmap_end(map: c_int) -> c_int {
    call(|local| {
        let none = Failure::because(PAPI_ENOTRUN, "this thread has no open tile in this map");
        let open = &mut local.tiles.open;
        open.remove(open.iter().rposition(|tile| tile.handle == map).ok_or(none)?);
        Ok(())
    })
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
        library::lock().maps.all.remove(handle).ok_or(NO_MAP)?;
        *handle = PAPI_NULL;
        Ok(())
    })
}
