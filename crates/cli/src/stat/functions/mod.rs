//! `profile`, `--by` and `--callgrind`: the engine's counts, divided among the places of the code.

mod callgrind;
mod places;
mod recorder;

use std::sync::{Arc, Mutex, PoisonError};

use hwtally::Reading;
use hwtally::command::Session;
use hwtally_engine::Counts;
use hwtally_profile::Detail;
use hwtally_report::profile::MOST_STACKS;
use hwtally_report::{Report, combine};

use super::{Args, Counters};
use crate::failure::Failure;
use places::Places;
use recorder::Recorder;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum By {
    Function,
    Line,
}

/// What one run counted at each place, and a reading that says which events were asked for.
type Run = (Vec<Counts>, Reading);

/// The places of all runs of the command, which keep their numbers from run to run.
pub struct Attribution {
    places: Arc<Mutex<Places>>,
    by: Option<By>,
    /// Whether the report lists the functions too, as scripts expect of `stat --by`.
    is_listed: bool,
    callgrind: Option<callgrind::Output>,
    /// `None` for a run whose counts were lost.
    runs: Vec<Option<Run>>,
}

impl Attribution {
    /// `None` unless the flags ask for one.
    pub fn new(args: &Args) -> Result<Option<Self>, Failure> {
        if !args.attributes() {
            return Ok(None);
        }
        let callgrind = args.callgrind.as_deref().map(callgrind::Output::new).transpose()?;
        let places = Places::new(match args.by {
            _ if args.wants_stacks() => Detail::Inlined,
            Some(By::Line) => Detail::Lines,
            _ => Detail::Functions,
        });
        Ok(Some(Self {
            places: Arc::new(Mutex::new(places)),
            by: args.by,
            is_listed: args.profile.is_none(),
            callgrind,
            runs: Vec::new(),
        }))
    }

    /// Call it before each run.
    pub fn watch(&self, counters: &Counters) {
        counters.session().inspect(|session| session.attribute(self.places.clone()));
    }

    /// Call it after each run.
    pub fn add(&mut self, counters: &Counters) {
        let run = |session: Arc<Session>| (session.places(), counters.latest().clone());
        self.runs.push(counters.session().filter(|_| counters.engine_has_counts()).map(run));
    }

    /// Completes the report, which is the mean of the first runs, and writes the Callgrind file.
    pub fn finish(mut self, report: &mut Report) -> Result<(), Failure> {
        self.runs.truncate(report.runs as usize);
        let Some(runs) = self.runs.into_iter().collect::<Option<Vec<_>>>() else {
            report.problems.push("no function has a count, as the totals are missing".into());
            return self.callgrind.map_or(Ok(()), |output| Err(output.has_no_counts()));
        };
        let places = self.places.lock().unwrap_or_else(PoisonError::into_inner);
        report.problems.extend(places.problems(&runs[0].0));
        let of_run = |(counts, reading): &Run| {
            let profile = Recorder::new(&places, reading).without_call_stacks(counts);
            let listed = self.by.filter(|_| self.is_listed);
            let functions = listed.map(|by| profile.function_list(by == By::Line));
            Report {
                functions: functions.unwrap_or_default(),
                profile: Some(profile),
                ..Report::default()
            }
        };
        let Report { functions, profile, .. } = combine::mean(runs.iter().map(of_run).collect());
        let profile = profile.expect("every run has one");
        let written = self.callgrind.map_or(Ok(()), |output| output.write(report, &profile));
        report.functions = functions;
        report.profile = self.by.map(|_| profile.folded(MOST_STACKS));
        written
    }
}
