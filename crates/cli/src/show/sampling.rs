//! What tables say of sampled values.

use hwtally_report::profile::{CUT, LOST, Measure, THROTTLED};
use hwtally_report::table::pedigree;
use hwtally_report::text::{grouped, printable};
use hwtally_report::tree::shown;
use hwtally_report::{Record, Report, Sampling};

/// The headings of [`cells`].
pub fn headings(is_sampled: bool) -> [&'static str; 2] {
    if is_sampled { ["±", "samples"] } else { [""; 2] }
}

/// A value's error and its samples. The error of a count is a percentage of the `total`, as its share
/// is; a metric has none.
pub fn cells(sampling: Option<Sampling>, total: Option<f64>) -> [String; 2] {
    let Some(Sampling { samples, error }) = sampling else { return Default::default() };
    let error = match total {
        None => grouped(format!("{error:.3}")),
        Some(0.0) => String::new(),
        Some(total) => format!("{:.1}%", 100.0 * error / total),
    };
    [error, grouped(samples)]
}

/// A count. Nanoseconds become milliseconds, so that a column has one unit.
pub fn amount(count: f64, is_time: bool) -> String {
    if is_time { grouped(format!("{:.1}", count / 1e6)) + " ms" } else { grouped(count.round()) }
}

/// For each sampled event, what its samples come to beside the counted total, and what they lack.
pub fn summary(report: &Report) -> String {
    let Some(profile) = report.profile.as_ref().filter(|profile| profile.is_sampled()) else {
        return String::new();
    };
    let total = profile.total();
    let [cut, lost, throttled] = [CUT, LOST, THROTTLED].map(|name| profile.under_marker(name));
    let line = |measure: &Measure| {
        let record = measure.record(&total);
        let mut text = format!(
            "  {}: {} samples for {}",
            printable(&record.name),
            grouped(record.sampling?.samples),
            shown(&record)
        );
        let is_comparable = |all: &&Record| all.sampling.is_none() && profile.selection().is_none();
        let counted = report.get(&record.name).filter(is_comparable).and_then(|all| all.value);
        if let Some(counted) = counted.map(|all| all.as_f64()).filter(|&all| all > 0.0) {
            text += &format!(", {:.1}% of the total", 100.0 * measure.weight(&total) / counted);
        }
        text += &format!(" ({})", pedigree(&record));
        for (cost, what) in [(&cut, "in cut stacks"), (&lost, "lost"), (&throttled, "throttled")] {
            let share = 100.0 * measure.weight(cost) / measure.weight(&total);
            if share > 0.0 {
                text += &format!("; {:.1}% {what}", share.max(0.1));
            }
        }
        Some(text + "\n")
    };
    let lines: String = profile.additive_measures().iter().filter_map(line).collect();
    let short = match profile.is_notably_cut() {
        true => "; a count with ≥ lacks its part of the cut stacks",
        false => "",
    };
    format!("\n{lines}  ± is the error of sampling, which holds 19 times in 20{short}\n")
}
