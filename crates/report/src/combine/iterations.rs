//! The values of one iteration, from those of intervals that each ran some.

use super::sum::Sums;
use crate::value::{Number, Record};

/// The sum of the `intervals`, divided by the `iterations` that they ran in all. A value that one of
/// them lacks is missing.
///
/// ```
/// use hwtally_report::{Number, Record, Scope, Source, combine};
///
/// let faults = |count| vec![Record::blank("page-faults", Source::Kernel, Scope::All).exact(count)];
/// let mean = combine::per_iteration(&[faults(10), faults(20)], 4);
/// assert_eq!(mean[0].value, Some(Number::Real(7.5)));
/// ```
pub fn per_iteration(intervals: &[Vec<Record>], iterations: u32) -> Vec<Record> {
    let mut sums = Sums::default();
    intervals.iter().for_each(|records| sums.add(records, None));
    let mut means = sums.finish();
    for (index, mean) in means.iter_mut().enumerate() {
        let mut each = intervals.iter().filter_map(|records| records.get(index));
        let is_lost = |record: &&Record| {
            record.value.is_none()
                && (!record.is_metric || record.inputs.iter().any(|input| input.value.is_none()))
        };
        match each.find(is_lost) {
            Some(lost) => mean.clone_from(lost),
            None => divide(mean, iterations.into()),
        }
    }
    means
}

fn divide(record: &mut Record, divisor: u64) {
    record.inputs.iter_mut().for_each(|input| divide(input, divisor));
    if record.is_metric {
        return record.recompute();
    }
    record.value = record.value.map(|value| match value {
        Number::Count(count) if count % divisor == 0 => Number::Count(count / divisor),
        value => Number::Real(value.as_f64() / divisor as f64),
    });
    record.raw = record.raw.map(|raw| raw / divisor);
    record.running = record.running.map(|running| running / divisor);
}
