//! The program's heat maps, and the tiles that a thread has open in them.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Arc, Weak};

use hwtally::{HeatMap, OpenTile, Tile};

use crate::abi::*;
use crate::failure::{Failure, Result};

const NO_MAP: Failure = Failure::because(PAPI_EINVAL, "there is no such heat map");

/// By handle. No handle is given twice.
pub struct Maps {
    all: BTreeMap<c_int, Arc<HeatMap>>,
    next: c_int,
}

impl Maps {
    pub const NEW: Self = Self { all: BTreeMap::new(), next: 0 };

    pub fn insert(&mut self, map: HeatMap) -> Result<c_int> {
        let handle = self.next;
        self.next = handle.checked_add(1).ok_or(PAPI_ECOUNT)?;
        self.all.insert(handle, Arc::new(map));
        Ok(handle)
    }

    pub fn get(&self, handle: c_int) -> Result<Arc<HeatMap>> {
        self.all.get(&handle).cloned().ok_or(NO_MAP)
    }

    pub fn remove(&mut self, handle: c_int) -> Result {
        self.all.remove(&handle).map(drop).ok_or(NO_MAP)
    }
}

/// A thread's open tiles.
pub struct Tiles {
    /// The innermost last.
    open: Vec<OwnedTile>,
    /// The map that this thread used last, so that it need not take the lock for each tile.
    latest: (c_int, Weak<HeatMap>),
}

struct OwnedTile {
    handle: c_int,
    /// It borrows the map below, and so is dropped first.
    _tile: OpenTile<'static>,
    _map: Arc<HeatMap>,
}

impl Tiles {
    pub const NEW: Self = Self { open: Vec::new(), latest: (PAPI_NULL, Weak::new()) };

    /// Opens a tile. `find` is asked for the map unless this thread used it last.
    pub fn begin(
        &mut self,
        handle: c_int,
        tile: Tile,
        find: impl FnOnce(c_int) -> Result<Arc<HeatMap>>,
    ) -> Result {
        let Self { open, latest } = self;
        let known = (latest.0 == handle).then(|| latest.1.upgrade()).flatten();
        let map = known.map_or_else(|| find(handle), Ok)?;
        *latest = (handle, Arc::downgrade(&map));
        open.reserve(1);
        // SAFETY: `OwnedTile` keeps the map alive, at this address, for longer than the tile.
        let tile = unsafe { &*Arc::as_ptr(&map) }.begin(tile)?;
        open.push(OwnedTile { handle, _tile: tile, _map: map });
        Ok(())
    }

    /// Ends the innermost open tile of this map.
    pub fn end(&mut self, handle: c_int) -> Result {
        let none = Failure::because(PAPI_ENOTRUN, "this thread has no open tile in this map");
        self.open.remove(self.open.iter().rposition(|tile| tile.handle == handle).ok_or(none)?);
        Ok(())
    }
}
