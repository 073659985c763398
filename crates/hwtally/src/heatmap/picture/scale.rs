//! From values to places on the colour bar, and back to labels.

pub(super) struct Scale {
    low: f64,
    high: f64,
    is_log: bool,
    /// Whether any value lies below `low`, and above `high`.
    pub is_clipped: (bool, bool),
}

impl Scale {
    /// `None` if every cell is missing.
    pub fn fit(cells: &[f64], percentiles: (f64, f64), is_log: bool) -> Option<Self> {
        let least = cells.iter().copied().filter(|value| !value.is_nan()).reduce(f64::min)?;
        let greatest = cells.iter().copied().fold(least, f64::max);
        let is_log = is_log && greatest > 0.0;
        let floor = if is_log { f64::MIN_POSITIVE } else { f64::MIN };
        let mut values: Vec<_> = cells.iter().copied().filter(|&value| value >= floor).collect();
        let mut at = |percentile: f64| {
            let rank = (percentile / 100.0 * (values.len() - 1) as f64).round() as usize;
            *values.select_nth_unstable_by(rank, f64::total_cmp).1
        };
        let mut range = (at(percentiles.0), at(percentiles.1));
        // Where nearly all cells are alike, the few others are the picture.
        if range.0 == range.1 {
            range = (at(0.0), at(100.0));
        }
        let (low, high) = range;
        // A lone value above zero must not look like zero.
        let is_log = is_log && low < high;
        let low = if low == high { least } else { low };
        Some(Self { low, high, is_log, is_clipped: (least < low, greatest > high) })
    }

    pub fn is_log(&self) -> bool {
        self.is_log
    }

    /// From 0 to 1.
    pub fn place(&self, value: f64) -> f64 {
        let Self { low, high, .. } = *self;
        let value = value.clamp(low, high);
        match self.is_log {
            _ if low == high => 0.0,
            true => (value.ln() - low.ln()) / (high.ln() - low.ln()),
            false => (value - low) / (high - low),
        }
    }

    /// Labels with their places, in the fewest digits that tell them apart.
    pub fn ticks(&self, is_time: bool) -> Vec<(f64, String)> {
        let Self { low, high, .. } = *self;
        let places: &[f64] = if low == high { &[0.0] } else { &[0.0, 0.25, 0.5, 0.75, 1.0] };
        let value = |place: f64| match self.is_log {
            true => low * (high / low).powf(place),
            false => low + (high - low) * place,
        };
        let labels =
            |digits| places.iter().map(|&p| short(value(p), digits, is_time)).collect::<Vec<_>>();
        let mut labels = (3..8)
            .map(labels)
            .find(|all| all.windows(2).all(|two| two[0] != two[1]))
            .unwrap_or_else(|| labels(8));
        if self.is_clipped.0 {
            labels[0].insert_str(0, "<= ");
        }
        if self.is_clipped.1 {
            labels[places.len() - 1].insert_str(0, ">= ");
        }
        places.iter().copied().zip(labels).collect()
    }
}

/// `value` to so many significant digits, with a prefix or a unit of time.
fn short(value: f64, digits: i32, is_time: bool) -> String {
    let steps = if is_time { [" s", " ms", " µs", " ns"] } else { ["G", "M", "K", ""] };
    let steps = [1e9, 1e6, 1e3, 1.0].into_iter().zip(steps);
    let (size, suffix) =
        steps.into_iter().find(|&(size, _)| value.abs() >= size || size == 1.0).unwrap_or_default();
    let value = value / size;
    if value == 0.0 {
        return format!("0{suffix}");
    }
    let magnitude = value.abs().log10().floor() as i32;
    if !(-4..6).contains(&magnitude) {
        return format!("{value:.*e}{suffix}", digits as usize - 1);
    }
    let text = format!("{value:.*}", (digits - 1 - magnitude).max(0) as usize);
    let text =
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { &text };
    format!("{text}{suffix}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(cells: &[f64], percentiles: (f64, f64), is_log: bool) -> Vec<String> {
        let ticks = Scale::fit(cells, percentiles, is_log).unwrap().ticks(false);
        ticks.into_iter().map(|(_, label)| label).collect()
    }

    #[test]
    fn an_outlier_is_clipped_and_the_legend_says_so() {
        let mut cells: Vec<_> = (0..=100).map(f64::from).chain([f64::NAN]).collect();
        cells[100] = 1e12;
        assert_eq!(labels(&cells, (19.0, 99.0), false), ["<= 19", "39", "59", "79", ">= 99"]);
    }

    #[test]
    fn a_logarithmic_scale_starts_above_zero() {
        let cells = [0.0, 1.0, 100.0, 1e4];
        assert_eq!(labels(&cells, (0.0, 100.0), true), ["<= 1", "10", "100", "1K", "10K"]);
        assert_eq!(Scale::fit(&cells, (0.0, 100.0), true).unwrap().place(100.0), 0.5);
    }

    #[test]
    fn one_cell_that_differs_is_not_clipped_away() {
        let mut cells = [0.0; 1000];
        cells[7] = 3.0;
        for is_log in [false, true] {
            let scale = Scale::fit(&cells, (0.0, 99.0), is_log).unwrap();
            assert_eq!((scale.place(0.0), scale.place(3.0)), (0.0, 1.0));
        }
    }

    #[test]
    fn close_labels_get_more_digits() {
        assert_eq!(labels(&[1000.0, 1004.0], (0.0, 100.0), false)[1], "1.001K");
        assert_eq!(short(1500.0, 3, true), "1.5 µs");
    }
}
