//! The regions of the command, gathered from each of its processes.

use hwtally::SourceChoice;
use hwtally::regions::{Collector, Request};
use hwtally_report::{Merger, Region, Report};

use super::Args;
use super::counters::unscaled;

/// What regions count where nobody has chosen, and the command runs in the engine anyway.
const IN_THE_ENGINE: &str = "instructions,wall-time";

pub struct Regions {
    collector: Collector,
    per_thread: bool,
    is_scaled: bool,
}

impl Regions {
    /// Makes ready for one run of the command, if there is one.
    ///
    /// There is a `pass` if native runs follow that in the engine. All ask for the same values.
    pub fn expect(args: &Args, in_engine: bool, pass: Option<usize>) -> Option<Self> {
        args.command.first()?;
        let in_engine = in_engine || pass.is_some();
        let mut request = Request::default();
        request.pass = pass;
        request.definitions =
            args.metrics.definitions.iter().flat_map(std::path::absolute).collect();
        request.events.clone_from(&args.event);
        request.metrics.clone_from(&args.metrics.lists);
        request.cache.clone_from(&args.cache);
        request.scope = args.scope();
        request.pmu.clone_from(&args.perf.cputype);
        request.overrules_program = !request.events.is_empty() || !request.metrics.is_empty();
        if in_engine && !request.overrules_program {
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
        Some(Self {
            collector: Collector::open(&request)?,
            per_thread: args.per_thread(),
            is_scaled: !args.perf.no_scale,
        })
    }

    /// Adds the regions of the processes that have ended to `report`.
    pub fn collect(self, report: &mut Report) {
        let mut parts = Vec::new();
        for part in self.collector.close() {
            match part {
                Ok(part) => parts.push(part),
                Err(why) => report.problems.push(why.to_string()),
            }
        }
        // They arrive as they end, and a parent ends last.
        parts.sort_by_key(|part| part.processes.first().map(|process| process.pid));
        for part in &mut parts {
            if !self.is_scaled {
                unscale(&mut part.regions);
                part.threads.iter_mut().for_each(|thread| unscale(&mut thread.regions));
            }
            for thread in part.threads.drain(..).filter(|_| self.per_thread) {
                match report.threads.iter_mut().find(|known| known.tid == thread.tid) {
                    Some(known) => known.regions = thread.regions,
                    None => report.threads.push(thread),
                }
            }
        }
        let mut merger = Merger::default();
        parts.into_iter().for_each(|part| merger.add(part, "a process"));
        let whole = merger.finish();
        report.regions = whole.regions;
        report.problems.extend(whole.problems);
        if report.model.is_none() && whole.model.is_some() {
            (report.model, report.elapsed) = (whole.model, 0);
            hwtally::command::withhold_times(&mut report.events);
        }
    }
}

fn unscale(regions: &mut [Region]) {
    for region in regions {
        for records in [&mut region.events, &mut region.exclusive] {
            *records = records.drain(..).map(unscaled).collect();
        }
        unscale(&mut region.children);
    }
}

#[cfg(test)]
mod tests {
    use hwtally::{Caveat, Scope, Source, Status};
    use hwtally_report::{Number, Record};

    use super::*;

    #[test]
    fn inner_regions_lose_their_scaling_too() {
        let whole = Record::blank("cycles", Source::Hardware, Scope::All).exact(300);
        let scaled = Record { status: Status::Scaled, raw: Some(100), ..whole };
        let inner = Region { exclusive: vec![scaled], ..Region::default() };
        let mut regions = [Region { children: vec![inner], ..Region::default() }];
        unscale(&mut regions);
        let Record { value, caveats, .. } = &regions[0].children[0].exclusive[0];
        assert_eq!((*value, &caveats[..]), (Some(Number::Count(100)), &[Caveat::Partial][..]));
    }
}
