//! The numbers of a heat map, and their saved forms.

use hwtally_report::text::inert;
use hwtally_report::{LoadError, Reason, Record, Saved, Status, Value};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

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

/// A heat map as it is saved. `docs/reference/formats.md` describes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedMap {
    /// The version of the format.
    pub format: u32,
    /// The number of columns.
    pub width: usize,
    /// The number of rows.
    pub height: usize,
    /// Whether some cells hold a share of a larger tile.
    #[serde(default)]
    pub tiled: bool,
    /// The geometry of the models, if any layer is modelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// One for each event or metric.
    pub layers: Vec<SavedLayer>,
}

/// A [`Layer`] as it is saved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedLayer {
    /// The total.
    #[serde(flatten)]
    pub total: Record,
    /// Why measured cells have no value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loss: Option<String>,
    /// The cells; NaN stands for null.
    #[serde(serialize_with = "write_cells", deserialize_with = "read_cells")]
    pub values: Vec<f64>,
}

impl From<Layer> for SavedLayer {
    fn from(Layer { total, cells, loss, .. }: Layer) -> Self {
        Self { total: total.record().clone(), loss, values: cells }
    }
}

/// A cell in a file: a whole number where it is one, and null for NaN.
struct Cell(f64);

impl Serialize for Cell {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            value if value.is_nan() => to.serialize_none(),
            value if value.fract() == 0.0 && value.abs() < 9e15 => to.serialize_i64(value as i64),
            value => to.serialize_f64(value),
        }
    }
}

impl<'de> Deserialize<'de> for Cell {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self(Option::deserialize(from)?.unwrap_or(f64::NAN)))
    }
}

fn write_cells<S: Serializer>(cells: &[f64], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(cells.iter().copied().map(Cell))
}

fn read_cells<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<f64>, D::Error> {
    Ok(Vec::deserialize(from)?.into_iter().map(|Cell(value)| value).collect())
}

impl SavedLayer {
    /// The cells as a JSON array.
    pub fn values_in_json(&self) -> String {
        let mut json = serde_json::Serializer::new(Vec::new());
        write_cells(&self.values, &mut json).expect("writing to memory");
        String::from_utf8(json.into_inner()).expect("made of strings")
    }
}

impl SavedMap {
    /// The map in a saved file.
    pub fn of(saved: &Saved) -> Result<Self, LoadError> {
        let map: Self = saved.parse()?;
        let Self { width, height, .. } = map;
        let cells = width.checked_mul(height).filter(|&cells| cells > 0);
        if let Some(SavedLayer { total, values, .. }) =
            map.layers.iter().find(|layer| Some(layer.values.len()) != cells)
        {
            let (name, values) = (&total.name, values.len());
            return Err(
                saved.damaged(format!("`{name}` has {values} values for {width} x {height} cells"))
            );
        }
        if map.layers.is_empty() { Err(saved.damaged("the map has no layer")) } else { Ok(map) }
    }

    /// One line of JSON.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("our keys are all strings") + "\n"
    }

    /// A row for each cell, with the value and the status of each layer.
    pub fn to_csv(&self) -> String {
        let mut csv = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
        let names = self.layers.iter().map(|layer| inert(&layer.total.name));
        let names = names.flat_map(|name| [name.clone(), format!("{name} status")]);
        csv.write_record(["x".into(), "y".into()].into_iter().chain(names))
            .expect("writing to memory");
        for at in 0..self.width * self.height {
            let cell = |SavedLayer { total, values, .. }: &SavedLayer| {
                (Cell(values[at]), if values[at].is_nan() { Status::Missing } else { total.status })
            };
            let cells: Vec<_> = self.layers.iter().map(cell).collect();
            csv.serialize((at % self.width, at / self.width, cells)).expect("writing to memory");
        }
        String::from_utf8(csv.into_inner().expect("writing to memory")).expect("made of strings")
    }
}
