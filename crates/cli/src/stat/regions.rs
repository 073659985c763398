//! The regions of the command, gathered from each of its processes.

use hwtally::SourceChoice;
use hwtally::internal::regions::{Inbox, Request};
use hwtally_report::{Merger, Record, Region, Report, joint_spread};

use super::{Args, repeat};

/// What regions count where nobody has chosen, and the command runs in the engine anyway.
const IN_THE_ENGINE: &str = "instructions,wall-time";

pub struct Regions {
    inbox: Inbox,
    per_thread: bool,
}

impl Regions {
    /// Makes ready for one run of the command, if there is one.
    pub fn expect(args: &Args, in_engine: bool) -> Option<Self> {
        args.command.first()?;
        let definitions = args.definitions.iter().flat_map(std::path::absolute).collect();
        let (events, metrics) = (args.event.clone(), args.metrics.clone());
        let mut request = Request { events, metrics, definitions, ..Request::default() };
        request.cache.clone_from(&args.cache);
        request.are_asked_for = !request.events.is_empty() || !request.metrics.is_empty();
        if in_engine && !request.are_asked_for {
            request.events.push(IN_THE_ENGINE.into());
        }
        // One interval never uses both the engine and a PMU.
        request.source = match args.source() {
            _ if in_engine => Some("emulated".into()),
            Some(SourceChoice::Hardware) => Some("hardware".into()),
            // An engine that the regions started would perturb the totals.
            _ if args.is_unlabelled() => Some("hardware".into()),
            _ => None,
        };
        Some(Self { inbox: Inbox::open(&request)?, per_thread: args.per_thread })
    }

    /// Adds the regions of the processes that have ended to `report`.
    pub fn collect(self, report: &mut Report) {
        let mut parts = Vec::new();
        for part in self.inbox.close() {
            match part {
                Ok(part) => parts.push(part),
                Err(why) => report.problems.push(why.to_string()),
            }
        }
        // They arrive as they end, and a parent ends last.
        parts.sort_by_key(|part| part.processes.first().map(|process| process.pid));
        for part in &mut parts {
            for thread in part.threads.drain(..).filter(|_| self.per_thread) {
                match report.threads.iter_mut().find(|known| known.tid == thread.tid) {
                    Some(known) => known.regions = thread.regions,
                    None => report.threads.push(thread),
                }
            }
        }
        let whole = match <[_; 1]>::try_from(parts) {
            Ok([only]) => only,
            Err(parts) => {
                let mut merger = Merger::default();
                parts.into_iter().for_each(|part| merger.add(part, "a process"));
                merger.finish()
            }
        };
        report.regions = whole.regions;
        report.problems.extend(whole.problems);
        report.model = report.model.take().or(whole.model);
    }
}

/// The mean of each region over `runs`. In a run that lacks one, it counted nothing.
pub fn mean(runs: &[&[Region]]) -> Vec<Region> {
    let mut names = std::collections::HashMap::new();
    let mut by_name: Vec<Vec<Option<&Region>>> = Vec::new();
    for (run, regions) in runs.iter().enumerate() {
        for region in *regions {
            let place = *names.entry(&region.name).or_insert(by_name.len());
            by_name.resize(names.len(), vec![None; runs.len()]);
            by_name[place][run] = Some(region);
        }
    }
    by_name.iter().filter_map(|runs| mean_of_one(runs)).collect()
}

fn mean_of_one(runs: &[Option<&Region>]) -> Option<Region> {
    let first = runs.iter().flatten().next()?;
    let across_runs = |records: fn(&Region) -> &[Record]| {
        let mean_at = |(index, like): (usize, &Record)| {
            let nothing = nothing_of(like);
            let of_run = |run: &Option<_>| run.and_then(|region| records(region).get(index));
            let same =
                |run| of_run(run).filter(|record| record.name == like.name).unwrap_or(&nothing);
            let each: Vec<_> = runs.iter().map(same).collect();
            let per_call = joint_spread(each.iter().filter_map(|record| record.per_call));
            Record { per_call, per_process: None, greatest_in: None, ..repeat::mean(&each) }
        };
        records(first).iter().enumerate().map(mean_at).collect()
    };
    let children: Vec<_> =
        runs.iter().map(|run| run.map_or(&[][..], |region| &region.children)).collect();
    let calls: u64 = runs.iter().flatten().map(|region| region.calls).sum();
    Some(Region {
        name: first.name.clone(),
        calls: calls.div_ceil(runs.len() as u64),
        events: across_runs(|region| &region.events),
        exclusive: across_runs(|region| &region.exclusive),
        children: mean(&children),
    })
}

/// `like`, for a run in which the region was never called.
fn nothing_of(like: &Record) -> Record {
    let inputs = like.inputs.iter().map(nothing_of).collect();
    let mut nothing = Record { inputs, per_call: None, coverage: None, raw: None, ..like.clone() };
    nothing.value = like.value.and(Some(hwtally_report::Number::Count(0)));
    nothing.recompute();
    nothing
}
