//! A layer as a picture: the choices that users have. `scene` lays it out; `png` and `svg` draw.

mod parts;
mod png;
mod scale;
mod scene;
mod svg;

use std::fmt;
use std::path::Path;

use hwtally_report::SavedMap;

use super::{extension, invalid, unknown_format, write};
use crate::error::Error;
pub use parts::PictureParts;
use scene::Scene;

/// One layer of a [`HeatMap`](crate::HeatMap) in colour, with a legend.
///
/// ```
/// let map = hwtally::HeatMap::new(2, 1, ["page-faults", "wall-time"])?;
/// map.measure((0, 0), || ())?;
/// let rendered = [255, 0, 0, 0, 0, 255];
/// let svg = map.picture().layer("wall-time").log_scale().over(&rendered).to_svg()?;
/// assert!(svg.contains("wall-time"));
/// # Ok::<(), hwtally::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Picture<'a> {
    map: SavedMap,
    layer: Option<String>,
    style: Style<'a>,
}

#[derive(Clone, Copy, Debug)]
struct Style<'a> {
    is_log: bool,
    percentiles: (f64, f64),
    background: Option<&'a [u8]>,
}

const PLAIN: Style = Style { is_log: false, percentiles: (0.0, 99.0), background: None };

/// The first layer of a map that was saved.
impl From<SavedMap> for Picture<'_> {
    fn from(map: SavedMap) -> Self {
        Self { map, layer: None, style: PLAIN }
    }
}

impl Picture<'_> {
    /// Shows the layer of this name, rather than the first.
    pub fn layer(self, name: &str) -> Self {
        Self { layer: Some(name.to_owned()), ..self }
    }

    /// Gives equal ratios, rather than equal differences, equal steps of colour. Zero takes the
    /// colour of the least value above it.
    pub fn log_scale(mut self) -> Self {
        self.style.is_log = true;
        self
    }

    /// Spends the colours on the cells between two percentiles; those beyond take the colours of
    /// the ends. The default is 0 and 99, and `clip(0.0, 100.0)` clips nothing.
    pub fn clip(mut self, low: f64, high: f64) -> Self {
        self.style.percentiles = (low, high);
        self
    }

    /// Lays the colours over the job's own image: a pixel for each cell, row by row, each of one
    /// byte (grey), three (RGB) or four (RGBA).
    pub fn over(self, image: &[u8]) -> Picture<'_> {
        let Self { map, layer, style: Style { is_log, percentiles, .. } } = self;
        Picture { map, layer, style: Style { is_log, percentiles, background: Some(image) } }
    }

    /// Saves it as `png` or `svg`, by the extension, whole or not at all.
    ///
    /// # Errors
    /// As for [`to_png`](Self::to_png), and if the extension is another or the file cannot be
    /// written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        match &*extension(path) {
            "png" => write(path, &self.to_png()?),
            "svg" => write(path, self.to_svg()?.as_bytes()),
            _ => Err(unknown_format(path, ".png or .svg")),
        }
    }

    /// The bytes of a PNG file.
    ///
    /// # Errors
    /// If there is no such layer, the percentiles are out of order, or the image has another size.
    pub fn to_png(&self) -> Result<Vec<u8>, Error> {
        png::draw(&self.scene()?)
    }

    /// The text of an SVG file.
    ///
    /// # Errors
    /// As for [`to_png`](Self::to_png).
    pub fn to_svg(&self) -> Result<String, Error> {
        svg::draw(&self.scene()?)
    }

    /// The cells and the legend apart, for a layout of your own.
    ///
    /// # Errors
    /// As for [`to_png`](Self::to_png).
    pub fn to_parts(&self) -> Result<PictureParts, Error> {
        PictureParts::new(&self.map, self.checked_layer()?, self.style)
    }

    fn scene(&self) -> Result<Scene, Error> {
        Ok(Scene::new(&self.map, self.checked_layer()?, self.style))
    }

    /// The index of the layer, if it can be drawn as asked.
    fn checked_layer(&self) -> Result<usize, Error> {
        if let Some(fault) = self.map.fault() {
            return Err(invalid(fault, "give it a layer with a value for each cell"));
        }
        let SavedMap { width, height, layers, .. } = &self.map;
        let names = || layers.iter().map(|layer| layer.total.name.as_str());
        let wanted = self.layer.as_deref();
        let Some(layer) = names().position(|name| wanted.is_none_or(|wanted| name == wanted))
        else {
            let message = format!("the map has no layer `{}`", wanted.unwrap_or_default());
            return Err(invalid(
                message,
                format!("it has: {}", names().collect::<Vec<_>>().join(", ")),
            ));
        };
        let (low, high) = self.style.percentiles;
        if !(0.0 <= low && low < high && high <= 100.0) {
            let message = format!("cannot clip to the percentiles {low} and {high}");
            return Err(invalid(message, "give two from 0 to 100, the lower first"));
        }
        if let Some(image) = self.style.background
            && ![1, 3, 4].iter().any(|bytes| image.len() == bytes * width * height)
        {
            let message =
                format!("an image of {} bytes does not fit {width} x {height} cells", image.len());
            return Err(invalid(message, "give 1, 3 or 4 bytes for each cell"));
        }
        Ok(layer)
    }
}

impl fmt::Debug for Picture<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Picture").field("layer", &self.layer).finish_non_exhaustive()
    }
}
