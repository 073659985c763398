//! A report as CSV: a row for each value. Columns may be added, on the right.

use hwtally_report::profile::{Cost, Part};
use hwtally_report::tree::flatten;
use hwtally_report::{Interval, Profile, Record, Region, Report, Thread};

use crate::output::{self, cell};

const HEADER: &str = "name,value,unit,status,source,scope,caveats,coverage,raw,stddev,reason,\
    cgroup,time,tid,thread,region,depth,calls,exclusive,call_min,call_mean,call_max,call_stddev,\
    process_min,process_mean,process_max,greatest_in,function,object,file,line,\
    process,pid,inclusive,inclusive_caveats,samples,error,inclusive_samples,inclusive_error,cpus\n";

/// What a value is the value of. A total has none of these.
#[derive(Clone, Copy, Default)]
struct Context<'a> {
    time: Option<u64>,
    /// In a merged profile, whose part it is.
    process: Option<&'a str>,
    pid: Option<u32>,
    /// Its id and name.
    thread: Option<(u32, &'a str)>,
    region: Option<(usize, &'a Region)>,
    exclusive: Option<&'a Record>,
    /// Its name and object.
    function: Option<(&'a str, &'a str)>,
    line: Option<(&'a str, u32)>,
    /// Of a function.
    calls: Option<u64>,
    inclusive: Option<&'a Record>,
}

pub fn header() -> String {
    HEADER.into()
}

pub fn interval(Interval { time, events, threads, .. }: &Interval) -> String {
    rows(Context { time: Some(*time), ..Context::default() }, events, &[], threads)
}

/// Everything but the intervals.
pub fn report(report: &Report) -> String {
    let of_functions = report.functions.iter().flat_map(|function| {
        let lines =
            function.lines.iter().map(|line| (&line.events, Some((&*line.file, line.line))));
        [(&function.events, None)].into_iter().chain(lines).flat_map(move |(events, line)| {
            let function = Some((&*function.name, &*function.object));
            let context = Context { function, line, ..Context::default() };
            events.iter().map(move |record| row(record, context))
        })
    });
    rows(Context::default(), &super::totals(report), &report.regions, &report.threads)
        + &output::csv(of_functions)
        + &report
            .profile
            .iter()
            .filter(|_| report.functions.is_empty())
            .map(profile)
            .collect::<String>()
}

/// The rows of a profile's threads, functions and lines, each the costliest first.
fn profile(profile: &Profile) -> String {
    let measures = &profile.measures();
    let ranked = |mut all: Vec<(Context, Cost, Option<Cost>)>| {
        let weight = |cost: &Cost| measures.first().map_or(0.0, |first| first.weight(cost));
        all.sort_by(|a, b| weight(&b.1).total_cmp(&weight(&a.1)));
        output::csv(all.iter().flat_map(|(context, own, inclusive)| {
            measures.iter().map(move |measure| {
                let inclusive = inclusive.as_ref().map(|cost| measure.record(cost));
                row(&measure.record(own), Context { inclusive: inclusive.as_ref(), ..*context })
            })
        }))
    };
    let of_function = |function, line: Option<_>, own: Cost, inclusive| {
        let calls = Some(profile.calls(&own)).filter(|_| profile.has_calls());
        let function = Some((profile.name(function), profile.object(function)));
        let context = Context {
            function,
            line,
            calls: calls.filter(|_| line.is_none()),
            ..Context::default()
        };
        (context, own, profile.has_call_stacks().then_some(inclusive))
    };
    let threads = profile.by_thread().into_iter().map(|(thread, cost)| {
        let (process, pid) = (thread.part.as_deref(), Some(thread.pid));
        let thread = Some((thread.tid, &*thread.name));
        (Context { process, pid, thread, ..Context::default() }, cost, None)
    });
    let functions = profile.by_function().into_iter();
    let functions =
        functions.map(|Part { key, own, inclusive }| of_function(key, None, own, inclusive));
    let lines = profile.by_line().into_iter().map(
        |Part { key: (function, file, line), own, inclusive }| {
            of_function(function, Some((profile.string(file), line)), own, inclusive)
        },
    );
    [threads.collect(), functions.collect(), lines.collect()].map(ranked).concat()
}

fn rows(context: Context, events: &[Record], regions: &[Region], threads: &[Thread]) -> String {
    let of_regions = flatten(regions).into_iter().flat_map(|(depth, region)| {
        region.events.iter().enumerate().map(move |(index, record)| {
            let (exclusive, region) = (region.exclusive.get(index), Some((depth, region)));
            row(record, Context { region, exclusive, ..context })
        })
    });
    let mut text = output::csv(events.iter().map(|record| row(record, context)).chain(of_regions));
    for thread in threads {
        text += &rows(
            Context { thread: Some((thread.tid, &thread.name)), ..context },
            &thread.events,
            &thread.regions,
            &[],
        );
    }
    text
}

fn row(
    record: &Record,
    Context { time, process, pid, thread, region, exclusive, function, line, calls, inclusive }: Context,
) -> Vec<String> {
    let caveats = |record: &Record| {
        record.caveats.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
    };
    let (depth, region) = region.unzip();
    let mut row = vec![
        record.name.clone(),
        cell(record.value),
        cell(record.unit.as_ref()),
        record.status.to_string(),
        record.source.to_string(),
        record.scope.to_string(),
        caveats(record),
        cell(record.coverage),
        cell(record.raw),
        cell(record.stddev),
        cell(record.reason.as_ref()),
        cell(record.cgroup.as_ref()),
        cell(time),
        cell(thread.map(|(tid, _)| tid)),
        cell(thread.map(|(_, name)| name)),
        cell(region.map(|region| &region.name)),
        cell(depth),
        cell(region.map(|region| region.calls).or(calls)),
        cell(exclusive.and_then(|record| record.value)),
    ];
    let per_call = record.per_call.map(|s| [s.min, s.mean, s.max, s.stddev].map(|n| n.to_string()));
    row.extend(per_call.unwrap_or_default());
    let per_process = record.per_process.map(|s| [s.min, s.mean, s.max].map(|n| n.to_string()));
    row.extend(per_process.unwrap_or_default());
    row.push(cell(record.greatest_in.as_ref()));
    row.extend([
        cell(function.map(|(name, _)| name)),
        cell(function.map(|(_, object)| object)),
        cell(line.map(|(file, _)| file)),
        cell(line.map(|(_, line)| line)),
        cell(process),
        cell(pid),
        cell(inclusive.and_then(|record| record.value)),
        cell(inclusive.map(caveats)),
    ]);
    for sampling in [record.sampling, inclusive.and_then(|record| record.sampling)] {
        row.extend([cell(sampling.map(|own| own.samples)), cell(sampling.map(|own| own.error))]);
    }
    row.push(cell(record.cpus.as_ref()));
    row
}
