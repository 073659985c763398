//! A profile in the formats of other tools.

mod callgrind;
mod firefox;
mod folded;
mod pprof;

use std::borrow::Cow;

use hwtally_report::Profile;
use hwtally_report::profile::names::file_name;
use hwtally_report::profile::{Cost, FunctionId, Measure};
use hwtally_report::text::printable;

use crate::{NO_SYMBOL, STUBS};

/// What is to be written.
///
/// ```
/// let profile = hwtally_report::Profile::of_stacks(&[("main;parse", 90), ("main", 10)]);
/// let (events, notes) = (profile.measures(), Vec::new());
/// let export = hwtally_profile::Export { profile: &profile, command: "app".into(), events, notes };
/// let mut text = Vec::new();
/// export.write_folded(&mut text)?;
/// assert_eq!(text, b"main 10\nmain;parse 90\n");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Export<'a> {
    /// The counts.
    pub profile: &'a Profile,
    /// What was run.
    pub command: String,
    /// At least one of the profile's, none missing and none a metric. A format with room for only
    /// one takes the first.
    pub events: Vec<Measure<'a>>,
    /// What else a reader must know, for the formats that have room for it.
    pub notes: Vec<String>,
}

impl Export<'_> {
    /// Each event's name, and how its total was obtained, as in `branch-misses (modelled)`.
    pub fn labels(&self) -> Vec<String> {
        let total = self.profile.total();
        let label = |event: &Measure| {
            let record = event.record(&total);
            let caveats: String = record.caveats.iter().map(|own| format!(", {own}")).collect();
            format!("{} ({}{caveats})", printable(&record.name), record.status)
        };
        self.events.iter().map(label).collect()
    }

    /// A function's name, on one line. No format tells functions apart by their objects, so the
    /// names that every object may have say which it is.
    fn name(&self, function: FunctionId) -> Cow<'_, str> {
        match self.profile.name(function) {
            "" => "???".into(),
            name if name.ends_with(NO_SYMBOL) || name == STUBS => {
                self.name_with_object(function).into()
            }
            name => printable(name),
        }
    }

    fn name_with_object(&self, function: FunctionId) -> String {
        let (name, object) = (self.profile.name(function), self.profile.object(function));
        printable(&format!("{name} in {}", file_name(object))).into_owned()
    }
}

/// The formats take whole numbers, so the mean of several runs is rounded.
fn count(event: &Measure, cost: &Cost) -> u64 {
    event.value(cost).map_or(0, |value| value.count().unwrap_or(value.as_f64().round() as u64))
}
