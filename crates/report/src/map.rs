//! The saved form of a heat map.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::LoadError;
use crate::load::Saved;
use crate::text::inert;
use crate::value::{Record, Status};

/// A heat map as it is saved. `docs/reference/formats.md` describes it.
///
/// ```
/// use hwtally_report::{Saved, SavedMap};
///
/// let json = r#"{"format": 1, "width": 2, "height": 1, "layers": [
///     {"name": "page-faults", "value": 3, "status": "exact", "values": [3, null]}]}"#;
/// let map = SavedMap::of(&Saved::new("map.json".as_ref(), json.into())?)?;
/// assert_eq!(map.layers[0].values[0], 3.0);
/// assert!(map.to_csv().ends_with("1,0,,missing\n"));
/// # Ok::<(), hwtally_report::LoadError>(())
/// ```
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

/// One event or metric of a [`SavedMap`], cell by cell.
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
    ///
    /// # Errors
    /// If the file holds none, or a damaged one.
    pub fn of(saved: &Saved) -> Result<Self, LoadError> {
        let map: Self = saved.parse()?;
        map.fault().map_or(Ok(map), |fault| Err(saved.damaged(fault)))
    }

    /// What is wrong, if it has no layer or a layer has not a value for each cell.
    pub fn fault(&self) -> Option<String> {
        let Self { width, height, layers, .. } = self;
        if layers.is_empty() {
            return Some("the map has no layer".into());
        }
        let cells = width.checked_mul(*height).filter(|&cells| cells > 0);
        let misfit = layers.iter().find(|layer| Some(layer.values.len()) != cells)?;
        let (name, values) = (&misfit.total.name, misfit.values.len());
        Some(format!("`{name}` has {values} values for {width} x {height} cells"))
    }

    /// One line of JSON.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("our keys are all strings") + "\n"
    }

    /// A row for each cell, with the value and the status of each layer.
    ///
    /// # Panics
    /// If the map has a [fault](Self::fault).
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
