//! `profile`, `--only`, `--by` and `--callgrind`: the engine's counts or the kernel's samples, divided among
//! the places of the code.

mod benchmarks;
mod callgrind;
mod contexts;
mod only;
mod places;
mod recorder;
#[cfg_attr(not(target_os = "linux"), path = "samples/elsewhere.rs")]
pub mod samples;
mod stacks;

use std::sync::{Arc, Mutex, PoisonError};

use hwtally::command::{Events, records_of};
use hwtally_engine::{Counts, SharedRecorder};
use hwtally_profile::Detail;
use hwtally_report::profile::MOST_STACKS;
use hwtally_report::{Report, combine};

use super::{Args, Counters};
use crate::failure::Failure;
pub use benchmarks::BenchmarkStacks;
use contexts::Contexts;
use only::{Only, Selection};
use places::Places;
use recorder::Recorder;
use samples::{Sampler, Sampling};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum By {
    Function,
    Line,
}

/// The places of all runs of the command, which keep their numbers from run to run.
pub struct Attribution {
    places: Arc<Mutex<Places>>,
    by: Option<By>,
    /// Whether the report lists the functions too, as scripts expect of `stat --by`.
    is_listed: bool,
    callgrind: Option<callgrind::Output>,
    wants_stacks: bool,
    /// The totals are wanted by thread.
    per_thread: bool,
    /// Those of the run that is under way.
    contexts: Option<Arc<Mutex<Contexts>>>,
    /// That of the first run, which is opened early so that its faults are found.
    sampler: Option<Sampler>,
    sampling: Option<Sampling>,
    /// The profile of each run, with its functions and problems. `None` if its counts were lost.
    runs: Vec<Option<Report>>,
}

impl Attribution {
    /// `None` unless the flags ask for one.
    pub fn new(args: &Args) -> Result<Option<Self>, Failure> {
        if !args.attributes() {
            return Ok(None);
        }
        let sampler = args.is_sampled().then(|| samples::open(args)).transpose()?;
        let callgrind = args.callgrind.as_deref().map(callgrind::Output::new).transpose()?;
        let detail = match args.by {
            _ if args.wants_stacks() => Detail::Inlined,
            Some(By::Line) => Detail::Lines,
            _ => Detail::Functions,
        };
        let places = Places::new(detail, Only::new(&args.only));
        Ok(Some(Self {
            places: Arc::new(Mutex::new(places)),
            by: args.by,
            is_listed: args.profile.is_none(),
            callgrind,
            wants_stacks: args.wants_stacks(),
            per_thread: args.per_thread(),
            contexts: None,
            sampler,
            sampling: None,
            runs: Vec::new(),
        }))
    }

    /// Call it before each run.
    pub fn watch(&mut self, args: &Args, counters: &Counters) -> Result<(), Failure> {
        if args.is_sampled() {
            let sampler = self.sampler.take().map_or_else(|| samples::open(args), Ok)?;
            self.sampling =
                Some(Sampling::start(sampler, args, counters.switches(), &self.places)?);
            return Ok(());
        }
        let contexts =
            || Arc::new(Mutex::new(Contexts::new(&Events::of(counters.latest()), self.per_thread)));
        self.contexts = self.wants_stacks.then(contexts);
        let recorder = self.contexts.clone().map(|contexts| contexts as SharedRecorder);
        counters.session().inspect(|session| session.attribute(self.places.clone(), recorder));
        Ok(())
    }

    /// Call it after each run. With `--only`, the totals of its `report` become those of the functions.
    pub fn add(&mut self, counters: &Counters, report: &mut Report) -> Result<(), Failure> {
        let run = match self.sampling.take() {
            Some(sampling) => sampling.finish(&self.places, counters, report)?,
            None => self.of_engine(counters, report)?,
        };
        let listed = |run: Report| match (&run.profile, self.by) {
            (Some(all), Some(by)) if self.is_listed => {
                Report { functions: all.function_list(by == By::Line), ..run }
            }
            (_, None) if self.callgrind.is_none() => Report::default(),
            _ => run,
        };
        self.runs.push(run.map(listed));
        Ok(())
    }

    /// The profile of a run in the engine, and its problems. `None` if its counts were lost.
    fn of_engine(
        &mut self,
        counters: &Counters,
        report: &mut Report,
    ) -> Result<Option<Report>, Failure> {
        let session = counters.session().filter(|_| counters.engine_has_counts());
        let (counts, reading) = (session.map(|session| session.places()), counters.latest());
        let places = self.places.lock().unwrap_or_else(PoisonError::into_inner);
        let is_confined = places.only().is_given();
        if is_confined {
            only::drop_others(report, &records_of(reading, &Counts::ZERO));
        }
        let Some(counts) = counts else { return Ok(None) };
        let recorder = Recorder::new(&places, reading);
        let profile = match self.contexts.take() {
            Some(contexts) => {
                let contexts = contexts.lock().unwrap_or_else(PoisonError::into_inner);
                let selection = Selection::new(&places, &contexts)?;
                if is_confined {
                    selection.confine(report, &contexts, reading);
                }
                let is_wanted = self.by.is_some() || self.callgrind.is_some();
                is_wanted.then(|| recorder.with_call_stacks(&contexts, &selection))
            }
            None => Some(recorder.without_call_stacks(&counts)),
        };
        let problems = profile.as_ref().map(|_| places.problems(&counts));
        Ok(Some(Report { problems: problems.unwrap_or_default(), profile, ..Report::default() }))
    }

    /// Completes the report, which is the mean of the first runs, and writes the Callgrind file.
    pub fn finish(mut self, report: &mut Report) -> Result<(), Failure> {
        self.runs.truncate(report.runs as usize);
        let Some(mut runs) = self.runs.into_iter().collect::<Option<Vec<_>>>() else {
            let problem = "no function has a count, as the totals are missing";
            report.problems.extend(self.by.map(|_| problem.into()));
            return self.callgrind.map_or(Ok(()), |output| Err(output.has_no_counts()));
        };
        report.problems.append(&mut runs[0].problems);
        let Report { functions, profile: Some(profile), .. } = combine::mean(runs) else {
            return Ok(());
        };
        let written = self.callgrind.map_or(Ok(()), |output| output.write(report, &profile));
        report.functions = functions;
        report.profile = self.by.map(|_| profile.folded(MOST_STACKS));
        written
    }
}
