//! How a number varies, in memory that does not grow.

/// How a value varies from one call of a region to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "report", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Spread {
    /// The number of values that it describes.
    pub count: u64,
    /// The least of them.
    pub min: f64,
    /// The greatest.
    pub max: f64,
    /// Their mean.
    pub mean: f64,
    /// Their standard deviation, as of a whole population: 0 for one value.
    pub stddev: f64,
}
