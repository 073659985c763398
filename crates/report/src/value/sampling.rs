//! How far a value that rests on samples may be from the truth.

/// The 97.5% quantile of the normal distribution.
const Z: f64 = 1.96;

/// What a [sampled](crate::Status::Sampled) value rests on.
///
/// ```
/// // A second of time, sampled each millisecond, is known to within 64 ms.
/// let sampling = hwtally_report::Sampling::of(1e9, 1000, 1e6);
/// assert_eq!((sampling.error / 1e6).round(), 64.0);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "saved", derive(serde::Serialize, serde::Deserialize))]
pub struct Sampling {
    /// The number of samples; for a mean, those of all runs.
    pub samples: u64,
    /// The truth is within so much of the value, in its unit, at least 19 times in 20.
    pub error: f64,
}

impl Sampling {
    /// That of a `count` which is the sum of the periods of so many `samples`, of an event whose
    /// usual period is `period`.
    ///
    /// Each occurrence is taken to have had the same small chance of being sampled. The error is the
    /// longer side of the score interval for such a count, which holds for few samples too, and for none.
    pub fn of(count: f64, samples: u64, period: f64) -> Self {
        if period <= 1.0 {
            return Self { samples, error: 0.0 };
        }
        let own_period = if samples > 0 { count / samples as f64 } else { 0.0 };
        let spread = period.max(own_period) - 1.0;
        let error = Z * (count * spread + (Z * spread / 2.0).powi(2)).sqrt() + Z * Z * spread / 2.0;
        Self { samples, error }
    }

    /// That of the sum, or the difference, of two values that were sampled apart.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        let samples = self.samples.saturating_add(other.samples);
        Self { samples, error: self.error.hypot(other.error) }
    }

    /// That of the mean, where this is that of the sum of so many `runs`.
    #[must_use]
    pub fn per_run(self, runs: f64) -> Self {
        Self { error: self.error / runs, ..self }
    }

    /// A wider error, which holds for so many `values` at once as surely as [`error`](Self::error)
    /// does for one. Of a thousand values, chance takes fifty past their own.
    pub fn error_among(self, values: usize) -> f64 {
        // Both tails beyond z hold less than exp(-z² / 2).
        self.error / Z * (2.0 * (20.0 * values.max(1) as f64).ln()).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds up the Poisson distribution, for the outcomes whose bounds hold the truth.
    #[test]
    fn bounds_hold_the_truth_at_least_19_times_in_20() {
        for expected in [0.1, 0.7, 2.0, 3.5, 6.0, 12.0, 40.0, 150.0, 600.0_f64] {
            let (mut chance, mut held) = ((-expected).exp(), 0.0);
            for samples in 0..2000_u32 {
                let count = f64::from(samples) * 1e6;
                let error = Sampling::of(count, samples.into(), 1e6).error;
                held += if (count - expected * 1e6).abs() <= error { chance } else { 0.0 };
                chance *= expected / f64::from(samples + 1);
            }
            assert!(held >= 0.95 && (expected < 40.0 || held < 0.98), "{expected}: {held}");
        }
    }

    #[test]
    fn to_sample_every_occurrence_leaves_no_doubt() {
        assert_eq!(Sampling::of(70.0, 70, 1.0), Sampling { samples: 70, error: 0.0 });
    }
}
