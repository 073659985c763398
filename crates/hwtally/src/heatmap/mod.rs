//! Heat maps: counts for each tile or pixel of a two-dimensional job.

mod cells;
mod layer;
mod picture;
mod tile;
mod tile_meter;

use std::fmt;
use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;

use hwtally_engine::thread::{Paused, pause};
use hwtally_report::text::in_words;
use hwtally_report::{FORMAT, SavedLayer, SavedMap, whole_file};

use crate::counter::Builder;
use crate::error::{Error, ErrorKind, error};
use crate::event::{self, Event};
use crate::layout::Layout;
use crate::settings::Settings;
use crate::{Counter, Target};
use cells::Cells;
pub use layer::Layer;
pub use picture::{Picture, PictureParts};
pub use tile::Tile;
use tile_meter::TileMeter;

/// Events and metrics for each cell of a grid, measured from any number of threads.
///
/// ```
/// use hwtally::HeatMap;
///
/// let map = HeatMap::new(64, 48, ["instructions", "wall-time"])?;
/// for tile in map.tiles(8) {
///     map.measure(tile, || tile.cells().map(|(x, y)| (x * y).isqrt()).sum::<usize>())?;
/// }
/// # let folder = std::env::temp_dir().join(format!("hwtally-doc-{}", std::process::id()));
/// # std::fs::create_dir_all(&folder).unwrap();
/// map.save(folder.join("cost.png"))?;
/// # std::fs::remove_dir_all(&folder).unwrap();
/// # Ok::<(), hwtally::Error>(())
/// ```
pub struct HeatMap {
    events: Vec<Event>,
    settings: Settings,
    /// That of the thread which made the map. Other threads' have the same entries.
    layout: Arc<Layout>,
    cells: Cells,
}

impl Builder {
    /// Makes a [`HeatMap`] with these settings. Its target is whichever thread measures a tile.
    ///
    /// # Errors
    /// As for [`HeatMap::new`].
    pub fn heat_map(
        self,
        width: usize,
        height: usize,
        events: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<HeatMap, Error> {
        let paused = &pause();
        let mut settings = self.target(Target::ThisThread).settings;
        let events = event::request(events, &mut settings)?;
        let meter = TileMeter::open(&events, &settings, paused)?;
        let layout = Arc::clone(meter.layout());
        let cells = Cells::new(width, height, &layout)?;
        meter.keep();
        Ok(HeatMap { events, settings, layout, cells })
    }
}

impl HeatMap {
    /// A map with a layer for each event or metric, in which no cell is measured yet.
    ///
    /// # Errors
    /// If an event is unknown, or the map has no cells or does not fit in memory.
    pub fn new(
        width: usize,
        height: usize,
        events: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Self, Error> {
        Counter::builder().heat_map(width, height, events)
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.cells.width
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.cells.height
    }

    /// Covers the map, row by row, with squares of `side` cells, cut to fit at the edges.
    pub fn tiles(&self, side: usize) -> impl Iterator<Item = Tile> + use<> {
        let (width, height, side) = (self.width(), self.height(), side.max(1));
        (0..height).step_by(side).flat_map(move |y| {
            let tile = move |x| Tile::new(x, y, side.min(width - x), side.min(height - y));
            (0..width).step_by(side).map(tile)
        })
    }

    /// Runs `work` and adds its counts to a [`Tile`], or to one cell `(x, y)`. The cells of a
    /// tile get equal shares.
    ///
    /// The closure and its result pass through [`black_box`].
    ///
    /// # Errors
    /// If the tile is empty or not inside the map. `work` is then not run.
    pub fn measure<T>(&self, tile: impl Into<Tile>, work: impl FnOnce() -> T) -> Result<T, Error> {
        let paused = pause();
        let open = self.open(tile.into(), &paused)?;
        drop(paused);
        let result = black_box(black_box(work)());
        drop(open);
        Ok(result)
    }

    /// As [`measure`](Self::measure), for work that is no closure: counts until the result is
    /// dropped, which must be on this thread.
    ///
    /// # Errors
    /// If the tile is empty or not inside the map.
    #[inline(always)]
    pub fn begin(&self, tile: impl Into<Tile>) -> Result<OpenTile<'_>, Error> {
        self.open(tile.into(), &pause())
    }

    #[inline(always)]
    fn open(&self, tile: Tile, paused: &Paused) -> Result<OpenTile<'_>, Error> {
        Ok(OpenTile { map: self, tile, meter: Some(self.started_meter(&tile, paused)?) })
    }

    fn started_meter(&self, tile: &Tile, paused: &Paused) -> Result<Box<TileMeter>, Error> {
        if !tile.is_inside(self.width(), self.height()) {
            return Err(self.outside(*tile));
        }
        let mut meter =
            TileMeter::take(self).map_or_else(|| TileMeter::open_for(self, paused), Ok)?;
        meter.start(paused);
        Ok(meter)
    }

    #[cold]
    fn outside(&self, Tile { x, y, width, height }: Tile) -> Error {
        let fault = if width == 0 || height == 0 { "is empty" } else { "is not inside the map" };
        let (columns, rows) = (self.width(), self.height());
        invalid(
            format!("the tile of {width} x {height} cells at ({x}, {y}) {fault}"),
            format!("the map has {columns} x {rows} cells, from (0, 0); `tiles` cuts tiles to fit"),
        )
    }

    /// The values so far, in the order in which they were asked for. A metric is computed in
    /// each cell from that cell's sums.
    pub fn layers(&self) -> Vec<Layer> {
        let _paused = pause();
        self.cells.layers(&self.layout)
    }

    /// The first layer as a picture, to be adjusted and saved.
    pub fn picture(&self) -> Picture<'static> {
        Picture::from(self.saved())
    }

    /// Saves by the extension: `png` or `svg` for a picture of the first layer, `json` or `csv`
    /// for the numbers of all. The file is written whole or not at all.
    ///
    /// # Errors
    /// If the extension is another, or the file cannot be written. The map is as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        match &*extension(path) {
            "json" => write(path, self.saved().to_json().as_bytes()),
            "csv" => write(path, self.saved().to_csv().as_bytes()),
            "png" | "svg" => self.picture().save(path),
            _ => Err(unknown_format(path, ".png, .svg, .json or .csv")),
        }
    }

    fn saved(&self) -> SavedMap {
        SavedMap {
            format: FORMAT,
            width: self.width(),
            height: self.height(),
            tiled: self.cells.is_tiled(),
            model: self.layout.model.clone(),
            layers: self.layers().into_iter().map(SavedLayer::from).collect(),
        }
    }
}

impl Drop for HeatMap {
    fn drop(&mut self) {
        let _paused = pause();
        while TileMeter::take(self).is_some() {}
    }
}

impl fmt::Debug for HeatMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut map = f.debug_struct("HeatMap");
        map.field("width", &self.width()).field("height", &self.height()).finish_non_exhaustive()
    }
}

/// A tile that is being measured, until this is dropped. See [`HeatMap::begin`].
#[must_use = "the tile's measurement ends when this is dropped"]
pub struct OpenTile<'a> {
    map: &'a HeatMap,
    tile: Tile,
    meter: Option<Box<TileMeter>>,
}

impl OpenTile<'_> {
    fn close(&mut self, paused: &Paused) {
        let Some(mut meter) = self.meter.take() else { return };
        if meter.is_inherited() {
            return;
        }
        let (layout, span) = meter.stop(paused);
        self.map.cells.add(self.tile, layout, span);
        meter.keep();
    }
}

impl Drop for OpenTile<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.close(&pause());
    }
}

impl fmt::Debug for OpenTile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OpenTile").field(&self.tile).finish()
    }
}

fn invalid(message: impl Into<String>, help: impl Into<String>) -> Error {
    error(ErrorKind::InvalidMap, message).help(help)
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn unknown_format(path: &Path, known: &str) -> Error {
    invalid(format!("`{}` names no format", path.display()), format!("end the name in {known}"))
}

fn write(path: &Path, content: &[u8]) -> Result<(), Error> {
    whole_file::write(path, content).map_err(|why| {
        let message = format!("cannot write to `{}`: {}", path.display(), in_words(&why));
        error(ErrorKind::Io, message)
            .help("save it in a folder that exists and that you may write to")
    })
}
