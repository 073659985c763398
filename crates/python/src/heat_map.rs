//! What `hwtally.HeatMap` is built on.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use hwtally::embed::pause;
use hwtally::{ErrorKind, HeatMap, Tile};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyTuple};

use crate::block::Ignored;
use crate::counter::builder;
use crate::error::{error, raise};
use crate::local::Local;
use crate::tally::{strings, tuple, value};

#[pyclass(frozen, module = "hwtally._native")]
pub struct Cells(Arc<HeatMap>);

#[pymethods]
impl Cells {
    #[new]
    fn new(
        width: usize,
        height: usize,
        events: &Bound<'_, PyAny>,
        source: Option<&str>,
        cache: Option<&str>,
        definitions: Option<PathBuf>,
    ) -> PyResult<Self> {
        let map = builder(source, cache, definitions)?.heat_map(width, height, strings(events)?);
        Ok(Self(Arc::new(map.map_err(raise)?)))
    }

    fn tile(&self, x: usize, y: usize, width: usize, height: usize) -> OpenTile {
        let tile = Tile::new(x, y, width, height);
        OpenTile { map: Arc::clone(&self.0), tile, open: Mutex::new(None) }
    }

    /// For each: its total, why cells are lost, and the cells as native doubles.
    fn layers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let _paused = pause();
        tuple(py, self.0.layers(), |layer| {
            let bytes: Vec<_> = layer.cells().iter().flat_map(|cell| cell.to_ne_bytes()).collect();
            let fields = (value(py, layer.total())?, layer.loss(), PyByteArray::new(py, &bytes));
            Ok(fields.into_pyobject(py)?.into_any())
        })
    }

    fn picture(
        &self,
        layer: Option<&str>,
        log_scale: bool,
        clip: (f64, f64),
        over: Option<&[u8]>,
    ) -> Picture {
        let picture = layer.into_iter().fold(self.0.picture(), hwtally::Picture::layer);
        let picture = if log_scale { picture.log_scale() } else { picture };
        Picture { picture: picture.clip(clip.0, clip.1), over: over.map(Vec::from) }
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).map_err(raise)
    }
}

/// A context manager that adds the counts of its block to a tile.
#[pyclass(frozen, module = "hwtally._native")]
pub struct OpenTile {
    map: Arc<HeatMap>,
    tile: Tile,
    open: Mutex<Option<Local<Option<Measuring>>>>,
}

/// Fields are dropped in order, so the tile ends while its map is still there.
struct Measuring {
    _tile: hwtally::OpenTile<'static>,
    _map: Arc<HeatMap>,
}

#[pymethods]
impl OpenTile {
    fn __enter__(&self) -> PyResult<()> {
        let _paused = pause();
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if open.is_some() {
            let message = "this tile is open already\n  help: call measure for each block";
            return Err(error(ErrorKind::OutOfOrder, message));
        }
        // SAFETY: the reference lives only in a `Measuring`, which keeps the map alive.
        let map: &'static HeatMap = unsafe { &*Arc::as_ptr(&self.map) };
        // The room is made first, so that making it is not counted.
        let room = Local::new(None);
        let begin = || Ok(Measuring { _tile: map.begin(self.tile)?, _map: Arc::clone(&self.map) });
        room.with(|room| begin().map(|measuring| *room = Some(measuring)))?.map_err(raise)?;
        *open = Some(room);
        Ok(())
    }

    #[pyo3(signature = (_kind, _error, _traceback, /))]
    fn __exit__(&self, _kind: Ignored, _error: Ignored, _traceback: Ignored) -> PyResult<()> {
        let _paused = pause();
        let room = self.open.lock().unwrap_or_else(PoisonError::into_inner).take();
        room.map_or(Ok(()), |room| room.with(|measuring| *measuring = None))
    }
}

/// One layer of a heat map in colour, with a legend. A notebook shows it inline.
#[pyclass(frozen, module = "hwtally")]
pub struct Picture {
    picture: hwtally::Picture<'static>,
    over: Option<Vec<u8>>,
}

impl Picture {
    fn draw<T: Send>(
        &self,
        py: Python<'_>,
        draw: impl Send + FnOnce(&hwtally::Picture) -> Result<T, hwtally::Error>,
    ) -> PyResult<T> {
        let drawn = py.detach(|| match &self.over {
            Some(image) => draw(&self.picture.clone().over(image)),
            None => draw(&self.picture),
        });
        drawn.map_err(raise)
    }
}

#[pymethods]
impl Picture {
    /// The bytes of a PNG file.
    fn to_png(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        self.draw(py, |picture| picture.to_png())
    }

    /// The text of an SVG file.
    fn to_svg(&self, py: Python<'_>) -> PyResult<String> {
        self.draw(py, |picture| picture.to_svg())
    }

    /// Save it as `.png` or `.svg`, whole or not at all.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.draw(py, |picture| picture.save(path))
    }

    fn _repr_png_(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        self.to_png(py)
    }
}
