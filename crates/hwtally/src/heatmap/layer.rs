//! The numbers of a heat map.

use hwtally_report::{Reason, Record, SavedLayer, Value};

/// One event or metric of a [`HeatMap`](crate::HeatMap), cell by cell.
///
/// ```
/// let map = hwtally::HeatMap::new(2, 1, ["wall-time"])?;
/// map.measure((0, 0), || ())?;
/// let layer = &map.layers()[0];
/// assert_eq!(layer.get(0, 0), layer.total().as_f64());
/// assert_eq!(layer.get(1, 0), None);
/// # Ok::<(), hwtally::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Layer {
    total: Value,
    width: usize,
    cells: Vec<f64>,
    loss: Option<String>,
}

impl Layer {
    pub(super) fn new(total: Record, width: usize, cells: Vec<f64>, loss: Option<&Reason>) -> Self {
        Self { total: Value::new(total), width, cells, loss: loss.map(ToString::to_string) }
    }

    /// The value of all measured cells together. Its name, unit and pedigree are the layer's.
    pub fn total(&self) -> &Value {
        &self.total
    }

    /// The value of one cell, unless it is missing or outside the map.
    pub fn get(&self, x: usize, y: usize) -> Option<f64> {
        let row = self.cells.chunks(self.width).nth(y)?;
        row.get(x).copied().filter(|value| !value.is_nan())
    }

    /// All the cells, row by row from the top. A missing one is NaN.
    pub fn cells(&self) -> &[f64] {
        &self.cells
    }

    /// Why some cells that were measured have no value, if that is so.
    pub fn loss(&self) -> Option<&str> {
        self.loss.as_deref()
    }
}

impl From<Layer> for SavedLayer {
    fn from(Layer { total, cells, loss, .. }: Layer) -> Self {
        Self { total: total.record().clone(), loss, values: cells }
    }
}
