//! Vendors' metrics, whose formulas have perf's conventions.

use hwtally_pmu::VendorMetric;
use hwtally_pmu::formula::Formula;

use super::Definitions;

impl Definitions {
    pub(super) fn of_vendor(&self) -> impl Iterator<Item = &VendorMetric> {
        self.extras.iter().flat_map(|extras| &extras.metrics)
    }

    /// The vendor's metrics that have this name or are in this group, in any case. A group of the
    /// user's hides them.
    pub(crate) fn vendor_group(&self, name: &str) -> Vec<&VendorMetric> {
        if self.written.iter().any(|own| own.likwid_group.as_deref() == Some(name)) {
            return Vec::new();
        }
        let is_meant = |metric: &&VendorMetric| {
            metric.groups.iter().chain([&metric.name]).any(|own| own.eq_ignore_ascii_case(name))
        };
        self.of_vendor().filter(is_meant).collect()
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
