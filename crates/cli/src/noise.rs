//! How much of a difference between two means may be chance.

use hwtally_report::{Record, Sampling, sample_variance};

/// The values of one event over the runs of a report.
#[derive(Clone, Copy)]
pub struct Runs {
    count: f64,
    variance: f64,
}

impl Runs {
    /// `None` for a single run.
    pub fn of(record: &Record) -> Option<Self> {
        Self::new(&record.samples.iter().flatten().map(|value| value.as_f64()).collect::<Vec<_>>())
    }

    /// Half the width of the 95% confidence interval of their mean.
    pub fn margin_of_mean(self) -> f64 {
        student(self.count - 1.0) * (self.variance / self.count).sqrt()
    }

    fn new(values: &[f64]) -> Option<Self> {
        Some(Self { count: values.len() as f64, variance: sample_variance(values)? })
    }
}

/// Half the width of the 95% confidence interval of the difference, by Welch's method.
///
/// A single run is taken to vary as the runs on the other side do.
pub fn margin(base: Option<Runs>, new: Option<Runs>) -> Option<f64> {
    let (variance, freedom) = match (base, new) {
        (None, None) => return None,
        (Some(runs), None) | (None, Some(runs)) => {
            (runs.variance * (1.0 + 1.0 / runs.count), runs.count - 1.0)
        }
        (Some(base), Some(new)) => {
            let (a, b) = (base.variance / base.count, new.variance / new.count);
            (a + b, (a + b).powi(2) / (a * a / (base.count - 1.0) + b * b / (new.count - 1.0)))
        }
    };
    Some(if variance > 0.0 { student(freedom) * variance.sqrt() } else { 0.0 })
}

/// The error of the difference of two values, if either is sampled.
pub fn sampling(sides: [Option<Sampling>; 2]) -> Option<Sampling> {
    sides.into_iter().flatten().reduce(Sampling::and)
}

/// Whether sampling alone could make this `difference` in one of so many `parts` of a profile.
pub fn is_chance(difference: f64, sides: [Option<Sampling>; 2], parts: usize) -> bool {
    sampling(sides).is_some_and(|sampling| difference.abs() <= sampling.error_among(parts))
}

/// The 97.5% quantile of Student's t.
fn student(freedom: f64) -> f64 {
    // The series is too low for the fewest degrees. Rounding these down errs on the wide side.
    const FEWEST: [f64; 4] = [12.7062, 4.3027, 3.1824, 2.7764];
    // The Cornish-Fisher series in 1 / freedom, about the normal distribution's quantile.
    const SERIES: [f64; 5] = [1.959_964, 2.372_271, 2.822_499, 2.555_850, 1.589_534];
    match FEWEST.get(((freedom + 1e-9) as usize).saturating_sub(1)) {
        Some(&quantile) => quantile,
        None => SERIES.iter().rev().fold(0.0, |sum, term| sum / freedom + term),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The probability of `0..t`, by integrating the density: with x = sqrt(n) tan(angle), it is
    /// in proportion to cos(angle)^(n - 1).
    fn probability(t: f64, freedom: f64) -> f64 {
        let area = |end: f64| {
            let height = |step| ((f64::from(step) + 0.5) * end / 2000.0).cos().powf(freedom - 1.0);
            (0..2000).map(height).sum::<f64>() * end
        };
        0.5 * area((t / freedom.sqrt()).atan()) / area(std::f64::consts::FRAC_PI_2)
    }

    #[test]
    fn quantiles_cut_off_what_they_should() {
        for freedom in [1.0, 2.0, 3.0, 4.0, 5.0, 5.5, 9.0, 17.3, 100.0, 1000.0] {
            let found = probability(student(freedom), freedom);
            assert!((found - 0.475).abs() < 2e-5, "{freedom}: {found}");
        }
    }

    #[test]
    fn intervals_hold_the_truth_19_times_in_20() {
        let mut random = fastrand::Rng::with_seed(8);
        for (base_runs, new_runs, new_spread) in [(10, 10, 1.0), (20, 6, 4.0), (8, 1, 1.0)] {
            let mut sample = |runs, spread: f64| {
                let normal = |_| spread * ((0..12).map(|_| random.f64()).sum::<f64>() - 6.0);
                let values: Vec<_> = (0..runs).map(normal).collect();
                (values.iter().sum::<f64>() / f64::from(runs), Runs::new(&values))
            };
            let holds = |_: &u32| {
                let (base, new) = (sample(base_runs, 1.0), sample(new_runs, new_spread));
                (new.0 - base.0).abs() <= margin(base.1, new.1).unwrap()
            };
            let held = (0..2000).filter(holds).count();
            assert!((1860..1940).contains(&held), "{base_runs} and {new_runs} runs: {held}");
        }
    }

    #[test]
    fn runs_that_agree_leave_no_doubt() {
        let same = Runs::new(&[1e17 / 3.0; 7]);
        assert_eq!(margin(same, same), Some(0.0));
        assert_eq!(margin(Runs::new(&[1.0]), Runs::new(&[])), None);
    }
}
