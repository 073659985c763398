//! A layer's cells and legend, not laid out.

use hwtally_report::SavedMap;

use super::scale::Scale;
use super::{Style, png, scene};
use crate::error::Error;

/// Steps of the colour bar. The eye cannot tell a gradient through so many from the true colours.
const STEPS: u8 = 32;

/// What a [`Picture`](crate::Picture) shows, for a layout in which text must not shrink with the cells.
///
/// ```
/// let map = hwtally::HeatMap::new(2, 1, ["wall-time"])?;
/// map.measure((0, 0), || ())?;
/// let parts = map.picture().to_parts()?;
/// assert_eq!((&*parts.title, parts.missing.as_deref()), ("wall-time per cell", Some("not measured")));
/// # Ok::<(), hwtally::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PictureParts {
    /// What the colours stand for.
    pub title: String,
    /// A PNG file with a pixel for each cell.
    pub cells: Vec<u8>,
    /// The red, green and blue of the colour bar, at equal steps. Empty if every cell is missing.
    pub colours: Vec<[u8; 3]>,
    /// The labels of the bar, at equal steps from one end to the other.
    pub labels: Vec<String>,
    /// The pedigree and the kind of scale.
    pub notes: String,
    /// Why the chequered cells have no value, if there are any.
    pub missing: Option<String>,
}

impl PictureParts {
    pub(super) fn new(map: &SavedMap, layer: usize, style: Style) -> Result<Self, Error> {
        let layer = &map.layers[layer];
        let scale = Scale::fit(&layer.values, style.percentiles, style.is_log);
        let pixels = scene::colour_cells(map, layer, scale.as_ref(), 1, style.background);
        let ticks = scale.as_ref().map(|it| it.ticks(layer.total.is_time())).unwrap_or_default();
        let bar = |&(reach, _): &(f64, String)| {
            (0..=STEPS).map(move |step| scene::colour(reach * f64::from(step) / f64::from(STEPS)))
        };
        let has_missing = layer.values.iter().any(|value| value.is_nan());
        Ok(Self {
            title: scene::title(map, layer),
            cells: png::encode(map.width, &pixels, None)?,
            colours: ticks.last().into_iter().flat_map(bar).collect(),
            labels: ticks.into_iter().map(|(_, label)| label).collect(),
            notes: scene::notes(layer, scale.as_ref(), style),
            missing: has_missing.then(|| scene::why_missing(layer)),
        })
    }
}
