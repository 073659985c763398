//! From counts and times to one value: exact, extrapolated or nothing.

/// What one kernel counter did in an interval.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Sample {
    pub value: u64,
    /// Nanoseconds for which it should have counted.
    pub enabled: u64,
    /// Nanoseconds for which it did.
    pub running: u64,
}

impl Sample {
    /// Joins two counters that take turns on one task, such as one for each CPU.
    ///
    /// They are read one after the other, so the shorter `enabled` is the time that both saw.
    pub fn or(self, other: Self) -> Self {
        Self {
            value: self.value.saturating_add(other.value),
            enabled: self.enabled.min(other.enabled),
            running: self.running.saturating_add(other.running),
        }
    }
}

/// For regions, which add up the intervals of one counter.
#[cfg(feature = "report")]
impl Sample {
    /// Of something that is never multiplexed.
    pub fn whole(value: u64) -> Self {
        Self { value, enabled: 0, running: 0 }
    }

    /// For a value that fits an `i64`, whose conversion is one instruction.
    #[inline]
    pub fn real(self) -> f64 {
        self.value.cast_signed() as f64
    }

    #[inline]
    pub fn add(&mut self, other: Self) {
        *self = self.with(other, u64::wrapping_add);
    }

    pub fn subtract(&mut self, other: Self) {
        *self = self.with(other, u64::wrapping_sub);
    }

    pub fn less(self, part: Self) -> Self {
        self.with(part, u64::saturating_sub)
    }

    #[inline]
    fn with(self, other: Self, join: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            value: join(self.value, other.value),
            enabled: join(self.enabled, other.enabled),
            running: join(self.running, other.running),
        }
    }
}

/// The sum of one event over tasks or CPUs, each scaled by its own times.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Total {
    pub raw: u64,
    pub running: u64,
    pub enabled: u64,
    scaled: u64,
    /// The part of `enabled` that belongs to counters that ran at all.
    enabled_and_ran: u64,
    /// The part that belongs to PMUs on which the event never had a turn.
    without_turn: u64,
    /// The part that was spent on an unknown core type.
    unseen: u64,
    /// For one core type's share of a sum, the time on all core types.
    pub share_of: u64,
}

/// Less than this fraction of the time may be estimated from another core type: it errs by less
/// than multiplexing does, and a short visit then costs no value.
const NEGLIGIBLE: u64 = 100;

impl Total {
    #[cfg(feature = "report")]
    pub fn of(sample: Sample) -> Self {
        let mut total = Self::default();
        total.add(sample);
        total
    }

    /// Adds the total of one PMU, scaled by its own times.
    pub fn join(&mut self, part: Self) {
        self.raw = self.raw.saturating_add(part.raw);
        self.running = self.running.saturating_add(part.running);
        self.enabled = self.enabled.saturating_add(part.enabled);
        match part.estimate() {
            Some(estimate) => {
                self.scaled = self.scaled.saturating_add(estimate);
                self.enabled_and_ran = self.enabled_and_ran.saturating_add(part.enabled);
            }
            None => self.without_turn = self.without_turn.saturating_add(part.enabled),
        }
    }

    /// Adds time in which nothing was counted, on a core type that is not known.
    pub fn add_unseen(&mut self, time: u64) {
        self.enabled = self.enabled.saturating_add(time);
        self.unseen = self.unseen.saturating_add(time);
    }

    /// Whether the estimate takes it that unseen time was spent where the rest was.
    pub fn guesses_the_core_type(&self) -> bool {
        self.unseen > self.enabled / NEGLIGIBLE
    }

    pub fn add(&mut self, Sample { value, enabled, running }: Sample) {
        let running = running.min(enabled);
        self.raw = self.raw.saturating_add(value);
        self.running = self.running.saturating_add(running);
        self.enabled = self.enabled.saturating_add(enabled);
        if running > 0 || enabled == 0 {
            self.scaled = self.scaled.saturating_add(extrapolate(value, enabled, running));
            self.enabled_and_ran = self.enabled_and_ran.saturating_add(enabled);
        }
    }

    /// The fraction of the time that was counted, if not all. A task that slept throughout
    /// has lost none.
    pub fn coverage(&self) -> Option<f64> {
        (self.running < self.enabled).then(|| self.running as f64 / self.enabled as f64)
    }

    /// The count for the whole time, or `None` if it never ran on a PMU that had work.
    pub fn estimate(&self) -> Option<u64> {
        if self.running == 0 {
            return (self.enabled <= self.share_of / NEGLIGIBLE).then_some(self.scaled);
        }
        (self.without_turn <= self.enabled / NEGLIGIBLE)
            .then(|| extrapolate(self.scaled, self.enabled, self.enabled_and_ran))
    }
}

/// `value * whole / part`, to the nearest integer and without overflow.
fn extrapolate(value: u64, whole: u64, part: u64) -> u64 {
    if part >= whole {
        return value;
    }
    let (value, whole, part) = (u128::from(value), u128::from(whole), u128::from(part));
    u64::try_from((value * whole + part / 2) / part).unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(samples: &[(u64, u64, u64)]) -> (Option<u64>, Option<f64>) {
        let mut total = Total::default();
        for &(value, enabled, running) in samples {
            total.add(Sample { value, enabled, running });
        }
        (total.estimate(), total.coverage())
    }

    #[test]
    fn a_multiplexed_count_is_extrapolated() {
        assert_eq!(total(&[(1000, 300, 100)]), (Some(3000), Some(1.0 / 3.0)));
    }

    #[test]
    fn a_counter_that_never_ran_has_no_value() {
        assert_eq!(total(&[(0, 300, 0)]).0, None);
    }

    #[test]
    fn a_task_that_never_ran_counted_exactly_nothing() {
        assert_eq!(total(&[(0, 0, 0)]), (Some(0), None));
    }

    #[test]
    fn an_hour_of_counts_scales_exactly() {
        let hour = 3_600_000_000_000;
        assert_eq!(total(&[(10_u64.pow(13), hour, hour / 2)]).0, Some(2 * 10_u64.pow(13)));
    }

    #[test]
    fn running_beyond_enabled_changes_nothing() {
        assert_eq!(total(&[(10, 100, 101)]), (Some(10), None));
    }

    #[test]
    fn each_task_is_scaled_by_its_own_times() {
        assert_eq!(total(&[(300, 100, 25), (300, 100, 75)]), (Some(1600), Some(0.5)));
    }

    #[test]
    fn a_task_that_was_never_counted_is_estimated_from_the_others() {
        assert_eq!(total(&[(300, 100, 100), (0, 100, 0)]), (Some(600), Some(0.5)));
    }

    #[test]
    fn absurd_times_saturate() {
        assert_eq!(total(&[(u64::MAX, u64::MAX, 1); 2]).0, Some(u64::MAX));
    }
}
