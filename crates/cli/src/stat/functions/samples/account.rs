//! Holds an event's samples against its counted total, so that nothing that they miss goes untold.

use hwtally::sampling::{Rate, SampledEvent};
use hwtally_report::profile::{LOST, THROTTLED};
use hwtally_report::text::grouped;
use hwtally_report::{Record, Sampling, Scope};

use super::stacks::Sum;

/// Samples that fall short of the total by so much of it, and by more than chance, are a problem.
const SHORT: f64 = 0.05;

pub struct Account {
    /// Its index among the sampler's events.
    pub event: usize,
    pub name: String,
    /// The period in which the average occurrence fell.
    pub period: f64,
    /// The counts that are known to have no samples, each with its marker.
    pub unseen: [(&'static str, u64); 2],
    pub problems: Vec<String>,
    pub is_partial: bool,
}

impl Account {
    /// `sum` is that of all its samples, `own` their pedigree, and `counted` the total.
    pub fn new(
        index: usize,
        event: &SampledEvent,
        sum: Sum,
        own: &Record,
        counted: Option<&Record>,
    ) -> Self {
        let SampledEvent { name, rate, lost: lost_samples, throttled: throttlings, .. } = event;
        let (total, seen) =
            (counted.and_then(|all| all.value).map(|all| all.as_f64()), sum.count as f64);
        let period = match *rate {
            Rate::Period(period) => period as f64,
            Rate::Frequency(_) if seen > 0.0 => (sum.squares / seen).max(1.0),
            Rate::Frequency(_) => total.unwrap_or(1.0).max(1.0),
        };
        let gap = total.map(|total| (total - seen).max(0.0));
        let lost = (*lost_samples as f64 * period).min(gap.unwrap_or(f64::MAX));
        let (rest, total) = (gap.map_or(0.0, |gap| gap - lost), total.unwrap_or(0.0));
        let is_short = rest > Sampling::of(seen, sum.samples, period).error.max(SHORT * total);
        // A clock's total has the time in the kernel, even where its samples may not.
        let lacks_kernel =
            own.scope == Scope::User && counted.is_some_and(|all| all.scope == Scope::All);
        let throttled = if *throttlings > 0 && !lacks_kernel { rest } else { 0.0 };

        let (less, percent) = ("sample less often with -F or -c", 100.0 * rest / total);
        let mut problems = Vec::new();
        if *lost_samples > 0 {
            let what =
                format!("{} samples found no room in the kernel's buffers", grouped(lost_samples));
            problems.push(format!("{name}: {what}, and are {LOST}; {less}, or raise `ulimit -l`"));
        }
        if *throttlings > 0 {
            let shown = if throttled > 0.0 {
                format!(", and what it skipped is {THROTTLED}")
            } else {
                String::new()
            };
            problems.push(format!(
                "{name}: Linux throttled its samples {} times{shown}; {less}",
                grouped(throttlings)
            ));
        } else if is_short && !lacks_kernel {
            problems.push(format!(
                "{name}: no sample stands for {percent:.1}% of the total, as when tasks end within a period or \
                 events wait for a counter; sample more often with -F or -c, or fewer events at once"
            ));
        }
        let is_partial = !problems.is_empty();
        if is_short && lacks_kernel {
            problems.push(format!(
                "{name}: only user mode may be sampled, and {percent:.1}% of the total is in no function; to see the \
                 kernel's part, run as root or with kernel.perf_event_paranoid=1"
            ));
        }
        if sum.samples == 0 && total > 0.0 && problems.is_empty() {
            problems.push(format!(
                "{name}: there was too little of it for a sample; give the program more work, or sample more \
                 often with -F or -c"
            ));
        }
        let unseen = [(LOST, lost as u64), (THROTTLED, throttled as u64)];
        Self { event: index, name: name.clone(), period, unseen, problems, is_partial }
    }
}
