//! Vendors' metrics, whose formulas have perf's conventions.

use hwtally_pmu::VendorMetric;
use hwtally_pmu::formula::Formula;

use super::Definitions;

/// How the name of the metric ends that tells whether another is past its vendor's threshold.
pub const PAST_THRESHOLD: &str = " past threshold";

impl Definitions {
    pub(crate) fn of_vendor(&self) -> impl Iterator<Item = &VendorMetric> {
        self.extras.iter().flat_map(|extras| &extras.metrics)
    }

    /// The vendor's metrics that have this name or are in this group, in any case. A group of the
    /// user's hides them.
    pub(crate) fn vendor_group(&self, name: &str) -> Vec<&VendorMetric> {
        if self.has_group(name) {
            return Vec::new();
        }
        let is_meant = |metric: &&VendorMetric| {
            metric.groups.iter().chain([&metric.name]).any(|own| own.eq_ignore_ascii_case(name))
        };
        self.of_vendor().filter(is_meant).collect()
    }

    /// The names of the vendor's metrics, groups and uncore events.
    pub(crate) fn vendor_names(&self) -> impl Iterator<Item = &str> {
        let metrics =
            self.of_vendor().flat_map(|metric| metric.groups.iter().chain([&metric.name]));
        let uncore = self.extras.iter().flat_map(|extras| &extras.uncore).map(|event| &event.name);
        metrics.chain(uncore).map(String::as_str)
    }

    /// The vendor's mean for an input such as `EVENT:R` or `cpu_core/EVENT/R`.
    pub(super) fn retirement_latency(&self, input: &str) -> Option<f64> {
        let event = input.strip_suffix(":R").or_else(|| input.strip_suffix("/R"))?;
        let name = event.rsplit('/').next()?.to_ascii_uppercase();
        self.extras.as_ref()?.retirement_latencies.get(&name).copied()
    }
}

/// What one of the vendor's metrics is called in results.
pub(crate) fn label(metric: &VendorMetric) -> String {
    match &metric.core_type {
        Some(core_type) => format!("{core_type}/{}", metric.name),
        None => metric.name.clone(),
    }
}

/// Our spelling of an input of `metric` that is no metric itself.
pub(super) fn spelling(metric: &VendorMetric, input: &str) -> String {
    let (name, modifiers) = input.split_once(':').unwrap_or((input, ""));
    let is_of_cores = name.contains('.') && !name.to_ascii_uppercase().starts_with("UNC_")
        || name.starts_with("topdown-")
        || ["slots", "cycles", "instructions"].contains(&name);
    match &metric.core_type {
        // It ticks while the target runs, and our `tsc` all the time.
        _ if input.eq_ignore_ascii_case("tsc") => "msr/tsc/".into(),
        Some(pmu) if is_of_cores && !input.contains(['/', '#']) => {
            format!("{pmu}/{name}/{modifiers}")
        }
        _ => input.into(),
    }
}

/// What turns our value of an input into perf's, whose times are in seconds.
pub(super) fn factor(input: &str) -> f64 {
    if ["duration_time", "user_time", "system_time"].contains(&input) { 1e-9 } else { 1.0 }
}

/// `formula` times `factor`.
pub(super) fn scaled(
    formula: Formula,
    factor: f64,
) -> Result<Formula, hwtally_pmu::formula::SyntaxError> {
    if factor == 1.0 {
        return Ok(formula);
    }
    Formula::parse("a * b")?.substitute(&[formula, Formula::number(factor)])
}
