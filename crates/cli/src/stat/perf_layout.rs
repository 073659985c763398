//! `-x` and `-j`: the rows that `perf stat` writes, for the scripts that read them.

use hwtally::{Cause, Caveat, Scope, Source, Status};
use hwtally_report::table::CpuTimes;
use hwtally_report::text::printable;
use hwtally_report::{Record, Thread, reason};
use serde_json::json;

use super::Args;
use crate::output::inert;

/// The rows of the totals or, with a `time`, of one interval. Threads replace the totals.
pub fn rows(
    args: &Args,
    time: Option<u64>,
    elapsed: u64,
    events: &[Record],
    threads: &[Thread],
) -> String {
    let mut blocks: Vec<_> =
        threads.iter().map(|t| (Some(format!("{}-{}", t.name, t.tid)), &t.events[..])).collect();
    if blocks.is_empty() {
        blocks.push((None, events));
    }
    let mut text = String::new();
    for (thread, records) in &blocks {
        let records = &shown(args, records);
        let cpu_times = &CpuTimes::among(records.iter());
        for record in records {
            let row = Row { args, time, thread: thread.as_deref(), record, elapsed, cpu_times };
            text += &args
                .field_separator
                .as_deref()
                .map_or_else(|| row.json(), |sep| row.separated(sep));
            text.push('\n');
        }
    }
    text
}

/// `records`, with a missing value in place of each that would mislead without its label.
fn shown(args: &Args, records: &[Record]) -> Vec<Record> {
    let is_unlabelled = args.is_unlabelled();
    let show = |record: &Record| {
        let modelled = (record.status == Status::Modelled).then(|| record.status.to_string());
        let labels: Vec<_> =
            modelled.into_iter().chain(record.caveats.iter().map(ToString::to_string)).collect();
        // An erratum or a loose name leaves a count what the PMU, and perf, give for that event.
        let is_as_counted =
            record.source == Source::Hardware && record.caveats == [Caveat::Approximate];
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
        facts.extend(record.caveats.iter().map(ToString::to_string));
        let line = format!("# {}: {}", record.name, facts.join(", "));
        (!facts.is_empty()).then(|| format!("{}\n", printable(&line)))
    };
    shown(args, events).iter().filter_map(note).collect()
}

struct Row<'a> {
    args: &'a Args,
    time: Option<u64>,
    thread: Option<&'a str>,
    record: &'a Record,
    elapsed: u64,
    cpu_times: &'a CpuTimes<'a>,
}

impl Row<'_> {
    /// The value, with `whole` decimals for a count and `fraction` for anything else.
    fn value(&self, whole: usize, fraction: usize) -> String {
        let record = self.record;
        match (record.value, record.reason.as_ref().map(|reason| reason.cause())) {
            (None, Some(Cause::NotCounted | Cause::DoesNotFit | Cause::Limit)) => {
                "<not counted>".into()
            }
            (None, _) => "<not supported>".into(),
            (Some(real), _) if record.is_metric => format!("{:.6}", real.as_f64()),
            (Some(ns), _) if record.is_cpu_time() => format!("{:.fraction$}", ns.as_f64() / 1e6),
            (Some(number), _) => match number.count() {
                Some(count) if whole == 0 => count.to_string(),
                Some(count) => format!("{count}.{}", "0".repeat(whole)),
                None if record.unit.is_none() || record.is_time() => {
                    format!("{:.whole$}", number.as_f64())
                }
                None => format!("{:.fraction$}", number.as_f64()),
            },
        }
    }

    fn unit(&self) -> &str {
        if self.record.is_cpu_time() {
            "msec"
        } else {
            self.record.unit.as_deref().unwrap_or_default()
        }
    }

    fn running(&self) -> u64 {
        self.record.value.map_or(0, |_| self.record.running.unwrap_or(self.elapsed))
    }

    fn percent_running(&self) -> f64 {
        100.0 * self.record.coverage.unwrap_or(1.0)
    }

    /// What perf calls the variance: the standard error of the mean, as a percentage of it.
    fn variance(&self) -> Option<f64> {
        let mean = self.record.value.map(|mean| mean.as_f64()).filter(|&mean| mean > 0.0);
        let error =
            self.record.stddev.map(|stddev| stddev / (self.record.samples.len() as f64).sqrt());
        (self.args.repeat > 1)
            .then(|| error.zip(mean).map_or(0.0, |(error, mean)| 100.0 * error / mean))
    }

    fn metric(&self) -> Option<(f64, &'static str)> {
        let value = self.record.value.filter(|_| !self.record.is_metric)?.as_f64();
        if self.record.is_cpu_time() {
            return Some((value / self.elapsed.max(1) as f64, "CPUs utilized"));
        }
        let rate = value / self.cpu_times.of(self.record)? * 1e9;
        let units = [(1e9, "G/sec"), (1e6, "M/sec"), (1e3, "K/sec")];
        let (scale, unit) = units.into_iter().find(|unit| rate >= unit.0).unwrap_or((1.0, "/sec"));
        Some((rate / scale, unit))
    }

    fn cgroup(&self) -> Option<&str> {
        (!self.args.cgroup.is_empty()).then(|| self.record.cgroup.as_deref().unwrap_or_default())
    }

    fn separated(&self, separator: &str) -> String {
        let separator = if separator == r"\t" { "\t" } else { separator };
        // perf writes names bare, so that a comma in one shifts every later field.
        let text = |text: &str| match inert(text) {
            text if text.contains(separator) || text.contains(['"', '\n', '\r']) => {
                format!("\"{}\"", text.replace('"', "\"\""))
            }
            text => text,
        };
        let metric = self.metric();
        let fields = [
            self.time.map(|ns| format!("{:6}.{:09}", ns / 1_000_000_000, ns % 1_000_000_000)),
            self.thread.map(text),
            Some(self.value(0, 2)),
            Some(self.unit().to_owned()),
            Some(text(&self.record.name)),
            self.cgroup().map(text),
            self.variance().map(|variance| format!("{variance:.2}%")),
            Some(self.running().to_string()),
            Some(format!("{:.2}", self.percent_running())),
            Some(metric.map(|(value, _)| format!("{value:.3}")).unwrap_or_default()),
            Some(metric.map(|(_, unit)| unit.to_owned()).unwrap_or_default()),
        ];
        fields.into_iter().flatten().collect::<Vec<_>>().join(separator)
    }

    /// perf's keys in perf's order, and then our own.
    fn json(&self) -> String {
        let Self { record, .. } = self;
        let (metric, metric_unit) = self.metric().unwrap_or_default();
        let fields = [
            ("interval", self.time.map(|ns| format!("{:.9}", ns as f64 / 1e9))),
            ("thread", self.thread.map(|thread| json!(thread).to_string())),
            ("counter-value", Some(json!(self.value(6, 6)).to_string())),
            ("unit", Some(json!(self.unit()).to_string())),
            ("event", Some(json!(record.name).to_string())),
            ("cgroup", self.cgroup().map(|cgroup| json!(cgroup).to_string())),
            ("variance", self.variance().map(|variance| format!("{variance:.2}"))),
            ("event-runtime", Some(self.running().to_string())),
            ("pcnt-running", Some(format!("{:.2}", self.percent_running()))),
            ("metric-value", Some(format!("{metric:.6}"))),
            ("metric-unit", Some(json!(metric_unit).to_string())),
            ("status", Some(json!(record.status).to_string())),
            ("source", Some(json!(record.source).to_string())),
            ("scope", Some(json!(record.scope).to_string())),
            ("caveats", Some(json!(record.caveats).to_string())),
            ("reason", record.reason.as_ref().map(|reason| json!(reason.to_string()).to_string())),
        ];
        let pairs =
            fields.into_iter().filter_map(|(key, value)| Some(format!("\"{key}\" : {}", value?)));
        format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
    }
}
