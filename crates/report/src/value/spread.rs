//! How a number varies, in memory that does not grow.

/// How a value varies from one call of a region to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "saved", derive(serde::Serialize, serde::Deserialize))]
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

impl Spread {
    /// The spread of one value.
    pub fn of(value: f64) -> Self {
        Self { count: 1, min: value, max: value, mean: value, stddev: 0.0 }
    }

    /// The spread of `count` values in `range`, from the `sum` of their differences from `shift`
    /// and the sum of the `squares` of those. With any one of the values as the shift, the variance
    /// keeps its digits, and adding a value takes no division.
    pub fn from_shifted_sums(
        count: u64,
        range: std::ops::RangeInclusive<f64>,
        shift: f64,
        sum: f64,
        squares: f64,
    ) -> Self {
        let (gap, (min, max)) = (sum / count as f64, range.into_inner());
        let stddev = (squares / count as f64 - gap * gap).max(0.0).sqrt();
        Self { count, min, max, mean: shift + gap, stddev }
    }

    /// The spread of both sets of values together.
    pub fn and(self, other: Self) -> Self {
        let count = self.count.saturating_add(other.count);
        let share = other.count as f64 / count.max(1) as f64;
        let gap = other.mean - self.mean;
        let within = (1.0 - share) * self.stddev.powi(2) + share * other.stddev.powi(2);
        Self {
            count,
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            mean: self.mean + gap * share,
            stddev: (within + gap * gap * share * (1.0 - share)).sqrt(),
        }
    }
}

/// The spread of all these sets of values together.
pub fn joint_spread(parts: impl Iterator<Item = Spread>) -> Option<Spread> {
    parts.reduce(Spread::and)
}
