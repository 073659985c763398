//! Vendors' thresholds. Each is counted as a metric of its own, and shown beside the one that it judges.

use hwtally::command::PAST_THRESHOLD;
use hwtally_pmu::listing;
use hwtally_report::Record;
use hwtally_report::text::printable;

pub fn is_one(record: &Record) -> bool {
    record.is_metric && record.name.ends_with(PAST_THRESHOLD)
}

/// Whether `metric` is past its threshold, if that is among `records` and has a value.
pub fn is_past(metric: &Record, records: &[Record]) -> Option<bool> {
    let is_its = |own: &&Record| {
        own.name.strip_suffix(PAST_THRESHOLD) == Some(&metric.name) && own.place() == metric.place()
    };
    let records = if metric.is_metric { records } else { &[] };
    Some(records.iter().find(is_its)?.value?.as_f64() != 0.0)
}

/// The table's line for the metrics that are past theirs.
pub fn note(records: &[Record]) -> String {
    let name = |own: &Record| match own.place() {
        Some(place) => format!("{} ({place})", own.name),
        None => own.name.clone(),
    };
    let past = records.iter().filter(|own| is_past(own, records) == Some(true));
    match &past.map(name).collect::<Vec<_>>()[..] {
        [] => String::new(),
        names => {
            format!("  past the vendor's threshold: {}\n\n", printable(&listing(names, "and")))
        }
    }
}
