//! A report as CSV: a row for each value. Columns may be added, on the right.

use hwtally_report::tree::flatten;
use hwtally_report::{Function, Interval, Line, Record, Region, Report, Thread};

use crate::output::{self, cell};

const HEADER: &str = "name,value,unit,status,source,scope,caveats,coverage,raw,stddev,reason,\
    cgroup,time,tid,thread,region,depth,calls,exclusive,call_min,call_mean,call_max,call_stddev,\
    process_min,process_mean,process_max,greatest_in,function,object,file,line\n";

/// What a value is the value of. A total has none of these.
#[derive(Clone, Copy, Default)]
struct Context<'a> {
    time: Option<u64>,
    thread: Option<&'a Thread>,
    region: Option<(usize, &'a Region)>,
    exclusive: Option<&'a Record>,
    function: Option<&'a Function>,
    line: Option<&'a Line>,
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
        let lines = function.lines.iter().map(|line| (&line.events, Some(line)));
        [(&function.events, None)].into_iter().chain(lines).flat_map(move |(events, line)| {
            let context = Context { function: Some(function), line, ..Context::default() };
            events.iter().map(move |record| row(record, context))
        })
    });
    rows(Context::default(), &super::totals(report), &report.regions, &report.threads)
        + &output::csv(of_functions)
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
            Context { thread: Some(thread), ..context },
            &thread.events,
            &thread.regions,
            &[],
        );
    }
    text
}

fn row(
    record: &Record,
    Context { time, thread, region, exclusive, function, line }: Context,
) -> Vec<String> {
    let caveats: Vec<_> = record.caveats.iter().map(ToString::to_string).collect();
    let (depth, region) = region.unzip();
    let mut row = vec![
        record.name.clone(),
        cell(record.value),
        cell(record.unit.as_ref()),
        record.status.to_string(),
        record.source.to_string(),
        record.scope.to_string(),
        caveats.join(" "),
        cell(record.coverage),
        cell(record.raw),
        cell(record.stddev),
        cell(record.reason.as_ref()),
        cell(record.cgroup.as_ref()),
        cell(time),
        cell(thread.map(|thread| thread.tid)),
        cell(thread.map(|thread| &thread.name)),
        cell(region.map(|region| &region.name)),
        cell(depth),
        cell(region.map(|region| region.calls)),
        cell(exclusive.and_then(|record| record.value)),
    ];
    let per_call = record.per_call.map(|s| [s.min, s.mean, s.max, s.stddev].map(|n| n.to_string()));
    row.extend(per_call.unwrap_or_default());
    let per_process = record.per_process.map(|s| [s.min, s.mean, s.max].map(|n| n.to_string()));
    row.extend(per_process.unwrap_or_default());
    row.push(cell(record.greatest_in.as_ref()));
    row.extend([
        cell(function.map(|function| &function.name)),
        cell(function.map(|function| &function.object)),
        cell(line.map(|line| &line.file)),
        cell(line.map(|line| line.line)),
    ]);
    row
}
