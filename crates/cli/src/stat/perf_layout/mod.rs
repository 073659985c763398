//! `-x` and `-j`: the rows that `perf stat` writes, for the scripts that read them.

mod row;

use hwtally::{Cause, Caveat, Scope, Source, Status};
use hwtally_report::text::printable;
use hwtally_report::{Record, Thread, reason};
use serde_json::json;

use super::{Args, per_core, perf_metrics, thresholds};
use crate::output::inert;
use row::Row;

/// What part of the run some rows are of.
#[derive(Clone, Copy)]
pub enum When {
    Whole,
    Interval {
        time: u64,
        is_first: bool,
    },
    /// The whole, after intervals.
    Summary,
}

/// The rows of the totals or of one interval. Threads replace the totals.
pub fn rows(
    args: &Args,
    when: When,
    elapsed: u64,
    events: &[Record],
    threads: &[Thread],
) -> String {
    let name = |thread: &Thread| Some(format!("{}-{}", thread.name, thread.tid));
    let mut blocks: Vec<_> =
        threads.iter().map(|own| (name(own), shown(args, &own.events))).collect();
    if blocks.is_empty() {
        blocks.push((None, shown(args, events)));
    }
    let mut rows = Vec::new();
    for (thread, records) in &blocks {
        let thread = thread.as_deref();
        let all = records
            .iter()
            .zip(perf_metrics::of(records, elapsed))
            .zip(per_core::events_of(records));
        for ((record, metric), event) in all.filter(|((record, _), _)| args.has_row(record)) {
            let is_past_threshold = thresholds::is_past(record, records);
            let row = |metric, is_continuation| Row {
                args,
                when,
                thread,
                record,
                event,
                elapsed,
                metric,
                is_continuation,
                is_past_threshold,
            };
            rows.push(row(metric, false));
            rows.extend(perf_metrics::stalls(record, records).map(|own| row(Some(own), true)));
        }
    }
    // perf goes through the CPUs for each event, but through the events for each larger set.
    let set = |row: &Row| {
        args.cpu_sets.iter().position(|set| Some(&set.name) == row.record.cpus.as_ref())
    };
    rows.sort_by_cached_key(set);
    if args.perf.metric_only {
        return metrics_only(&rows);
    }
    if args.aggregation.level().is_some_and(|level| level.key == "cpu") {
        rows.sort_by_key(|row| row.event);
    }
    let line = |row: &Row| separator(args).map_or_else(|| row.json(), |own| row.separated(own));
    rows.iter().map(|row| line(row) + "\n").collect()
}

/// `--metric-only`: a line for each thread or set of CPUs, with a column for each metric.
fn metrics_only(rows: &[Row]) -> String {
    let mut text = String::new();
    for (index, line) in rows.chunk_by(|a, b| a.place() == b.place()).enumerate() {
        let column = |row: &Row| {
            let metric = row.metric.as_ref()?;
            let value = metric.value.map(|value| format!("{value:.*}", metric.decimals));
            let cgroup = row.cgroup().map(|name| format!(" {name}")).unwrap_or_default();
            Some((metric.heading.clone()? + &cgroup, value.unwrap_or_default()))
        };
        let (first, columns) = (&line[0], line.iter().filter_map(column));
        let Some(separator) = separator(first.args) else {
            let own = columns.map(|(heading, value)| (heading, json!(value).to_string()));
            text += &(object(
                first.keys().into_iter().map(|(key, value)| (key.into(), value)).chain(own),
            ) + "\n");
            continue;
        };
        let ended = |field: String| field + separator;
        let (headings, values): (Vec<_>, Vec<_>) = columns.unzip();
        if index == 0 && matches!(first.when, When::Whole | When::Interval { is_first: true, .. }) {
            let keys = first.keys().into_iter().map(|(key, _)| match key {
                "interval" => " time".into(),
                "aggregate-number" => "cpus".into(),
                other => other.into(),
            });
            text.extend(keys.chain(headings.iter().map(|own| quoted(own, separator))).map(ended));
            text.push('\n');
        }
        text.extend(first.prefix(separator).into_iter().chain(values).map(ended));
        text.push('\n');
    }
    text
}

fn separator(args: &Args) -> Option<&str> {
    args.field_separator.as_deref().map(|own| if own == r"\t" { "\t" } else { own })
}

/// perf writes names bare, so that a comma in one shifts every later field.
fn quoted(text: &str, separator: &str) -> String {
    match inert(text) {
        text if text.contains(separator) || text.contains(['"', '\n', '\r']) => {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        text => text,
    }
}

/// An object with perf's spacing, from keys and values in JSON.
fn object(pairs: impl Iterator<Item = (String, String)>) -> String {
    let pairs: Vec<_> = pairs.map(|(key, value)| format!("{} : {value}", json!(key))).collect();
    format!("{{{}}}", pairs.join(", "))
}

/// `records`, with a missing value in place of each that would mislead without its label.
fn shown(args: &Args, records: &[Record]) -> Vec<Record> {
    let is_unlabelled = args.is_unlabelled();
    let show = |record: &Record| {
        let modelled = (record.status == Status::Modelled).then(|| record.status.to_string());
        let labels: Vec<_> =
            modelled.into_iter().chain(record.caveats.iter().map(ToString::to_string)).collect();
        // An erratum or a loose name leaves a count what the PMU, and perf, give for that event.
        let is_unscaled = args.perf.no_scale && record.coverage.is_some();
        let names_a_core_type = record.name.starts_with("cpu_") && record.name.contains('/');
        let is_asked_for = |caveat| caveat == Caveat::Partial && (is_unscaled || names_a_core_type);
        let is_as_counted = record.source == Source::Hardware
            && record.caveats.iter().all(|&own| own == Caveat::Approximate || is_asked_for(own));
        if !is_unlabelled || labels.is_empty() || is_as_counted || record.value.is_none() {
            return record.clone();
        }
        let is_emulated = record.source == Source::Emulated || args.attributes();
        let source = if is_emulated { "emulated" } else { "hardware" };
        let what = format!("its value is {}, and this layout cannot say so", labels.join(" and "));
        let remedy = format!("accept that with --source {source}, or use -j or --format csv");
        record.clone().missing(reason(Cause::NotCounted, what, remedy))
    };
    records.iter().map(show).collect()
}

/// What perf's layouts have no field for.
pub fn notes(args: &Args, events: &[Record]) -> String {
    let note = |record: &Record| {
        let mut facts: Vec<_> = record.reason.iter().map(ToString::to_string).collect();
        if record.value.is_some() && record.source != Source::Clock {
            facts.extend((record.scope == Scope::User).then(|| "user mode only".into()));
            facts.extend((record.source == Source::Emulated).then(|| record.source.to_string()));
            facts.extend((record.status == Status::Modelled).then(|| record.status.to_string()));
        }
        facts.extend(record.cpus.iter().filter(|_| args.cpu_sets.is_empty()).cloned());
        facts.extend(record.caveats.iter().map(ToString::to_string));
        let line = format!("# {}: {}", record.name, facts.join(", "));
        (!facts.is_empty()).then(|| format!("{}\n", printable(&line)))
    };
    shown(args, events).iter().filter(|own| args.has_row(own)).filter_map(note).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(name: &str, count: u64) -> Record {
        Record::blank(name, Source::Hardware, Scope::All).exact(count)
    }

    #[test]
    fn stalls_have_a_row_after_the_instructions() {
        let records = [
            count("instructions", 200),
            count("stalled-cycles-frontend", 30),
            count("stalled-cycles-backend", 50),
        ];
        let second =
            |args| rows(&args, When::Whole, 9, &records, &[]).lines().nth(1).unwrap().to_owned();
        let separated = Args { field_separator: Some(",".into()), ..Args::default() };
        assert_eq!(second(separated), ",,,,,0.25,stalled cycles per insn");
        let json = r#"{"metric-value" : 0.250000, "metric-unit" : "stalled cycles per insn"}"#;
        assert_eq!(second(Args::default()), json);
    }
}
