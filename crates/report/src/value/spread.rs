//! How a number varies. Every variance in hwtally is computed here.

use std::ops::RangeInclusive;

/// How a value varies among the calls of a region, or among processes.
///
/// ```
/// use hwtally_report::Spread;
///
/// let spread = Spread::of(1.0).and(Spread::of(5.0));
/// assert_eq!((spread.count, spread.mean, spread.stddev), (2, 3.0, 2.0));
/// ```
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
        range: RangeInclusive<f64>,
        shift: f64,
        sum: f64,
        squares: f64,
    ) -> Self {
        let (n, (min, max)) = (count.max(1) as f64, range.into_inner());
        let stddev = (squared_deviations(n, sum, squares) / n).sqrt();
        Self { count, min, max, mean: shift + sum / n, stddev }
    }

    /// The spread of both sets of values together.
    pub fn and(self, other: Self) -> Self {
        let count = self.count.saturating_add(other.count);
        let mean =
            self.mean + (other.mean - self.mean) * (other.count as f64 / count.max(1) as f64);
        let squares =
            |part: Self| part.count as f64 * (part.stddev.powi(2) + (part.mean - mean).powi(2));
        let range = self.min.min(other.min)..=self.max.max(other.max);
        Self::from_shifted_sums(count, range, mean, 0.0, squares(self) + squares(other))
    }
}

/// The variance of the population that `values` were drawn from, as estimated from them. `None` for
/// fewer than two. Equal values give exactly 0, however large they are.
///
/// ```
/// assert_eq!(hwtally_report::sample_variance(&[1.0, 2.0, 3.0]), Some(1.0));
/// ```
pub fn sample_variance(values: &[f64]) -> Option<f64> {
    let [shift, _, ..] = values else { return None };
    let (n, shifted) = (values.len() as f64, values.iter().map(|value| value - shift));
    let squares = shifted.clone().map(|value| value * value).sum();
    Some(squared_deviations(n, shifted.sum(), squares) / (n - 1.0))
}

/// The sum of the squared differences from the mean, of `n` values with this sum and sum of squares.
fn squared_deviations(n: f64, sum: f64, squares: f64) -> f64 {
    (squares - sum * sum / n).max(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The textbook's example has a mean of 5 and a deviation of 2, wherever it is moved to.
    #[test]
    fn every_way_gives_the_known_answer_far_from_zero() {
        for offset in [0.0, 1e9] {
            let values = [2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0].map(|value| value + offset);
            assert_eq!(sample_variance(&values), Some(32.0 / 7.0));
            let of =
                |part: &[f64]| part.iter().copied().map(Spread::of).reduce(Spread::and).unwrap();
            let shifted =
                Spread::from_shifted_sums(8, values[0]..=values[7], values[0], 24.0, 104.0);
            let joined = (1..8).map(|at| of(&values[..at]).and(of(&values[at..])));
            for Spread { count, min, max, mean, stddev } in joined.chain([shifted]) {
                assert_eq!((count, min - offset, max - offset), (8, 2.0, 9.0));
                assert!((mean - offset - 5.0).abs() < 1e-6 && (stddev - 2.0).abs() < 1e-6);
            }
        }
    }
}
