//! `-x` and `-j`: the rows that `perf stat` writes, for the scripts that read them.

use hwtally::{Cause, Caveat, Scope, Source, Status};
use hwtally_report::text::printable;
use hwtally_report::{Record, Thread, reason};
use serde_json::json;

use super::Args;
use super::perf_metrics::{self, Metric};
use super::topology::CpuSet;
use crate::output::inert;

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
        let metrics = records.iter().zip(perf_metrics::of(records, elapsed));
        let thread = thread.as_deref();
        rows.extend(metrics.map(|(record, metric)| Row {
            args,
            when,
            thread,
            record,
            elapsed,
            metric,
        }));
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
        let each = rows.len() / args.cpu_sets.len();
        let mut numbered: Vec<_> = rows.into_iter().enumerate().collect();
        numbered.sort_by_key(|(index, _)| index % each);
        rows = numbered.into_iter().map(|(_, row)| row).collect();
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
        let is_unscaled =
            |caveat| args.perf.no_scale && caveat == Caveat::Partial && record.coverage.is_some();
        let is_as_counted = record.source == Source::Hardware
            && record.caveats.iter().all(|&own| own == Caveat::Approximate || is_unscaled(own));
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
    shown(args, events).iter().filter_map(note).collect()
}

struct Row<'a> {
    args: &'a Args,
    when: When,
    thread: Option<&'a str>,
    record: &'a Record,
    elapsed: u64,
    metric: Option<Metric>,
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

    /// The value, decimals and unit of its metric, if that has a value.
    fn metric(&self) -> Option<(f64, usize, &str)> {
        let metric = self.metric.as_ref()?;
        Some((metric.value?, metric.decimals, &metric.unit))
    }

    /// Its set of CPUs, and what kind of set that is.
    fn cpu_set(&self) -> Option<(&'static str, &CpuSet)> {
        let set =
            self.args.cpu_sets.iter().find(|set| Some(&set.name) == self.record.cpus.as_ref());
        Some((self.args.aggregation.level()?.key, set?))
    }

    fn place(&self) -> Option<&str> {
        self.thread.or(self.cpu_set().map(|(_, set)| &*set.name))
    }

    /// The fields that say when and where it was counted.
    fn prefix(&self, separator: &str) -> Vec<String> {
        let time = match self.when {
            When::Interval { time, .. } => {
                Some(format!("{:6}.{:09}", time / 1_000_000_000, time % 1_000_000_000))
            }
            When::Summary if !self.args.perf.no_csv_summary => Some(format!("{:>16}", "summary")),
            _ => None,
        };
        let size =
            self.cpu_set().filter(|set| set.0 != "cpu").map(|set| set.1.cpus.len().to_string());
        [time, self.place().map(|place| quoted(place, separator)), size]
            .into_iter()
            .flatten()
            .collect()
    }

    /// The same in JSON.
    fn keys(&self) -> Vec<(&'static str, String)> {
        let mut keys = Vec::new();
        if let When::Interval { time, .. } = self.when {
            keys.push(("interval", format!("{:.9}", time as f64 / 1e9)));
        }
        keys.extend(self.thread.map(|thread| ("thread", json!(thread).to_string())));
        match self.cpu_set() {
            Some(("cpu", set)) => keys.push(("cpu", format!("\"{}\"", set.cpus[0]))),
            Some((key, set)) => keys.extend([
                (key, json!(set.name).to_string()),
                ("aggregate-number", set.cpus.len().to_string()),
            ]),
            None => {}
        }
        keys
    }

    fn cgroup(&self) -> Option<&str> {
        (!self.args.cgroup.is_empty()).then(|| self.record.cgroup.as_deref().unwrap_or_default())
    }

    fn separated(&self, separator: &str) -> String {
        let text = |text: &str| quoted(text, separator);
        let metric = self.metric();
        let fields = [
            Some(self.value(0, 2)),
            Some(self.unit().to_owned()),
            Some(text(&self.record.name)),
            self.cgroup().map(text),
            self.variance().map(|variance| format!("{variance:.2}%")),
            Some(self.running().to_string()),
            Some(format!("{:.2}", self.percent_running())),
            Some(
                metric
                    .map(|(value, decimals, _)| format!("{value:.decimals$}"))
                    .unwrap_or_default(),
            ),
            Some(
                metric
                    .map(
                        |(_, _, unit)| if self.record.is_metric { text(unit) } else { unit.into() },
                    )
                    .unwrap_or_default(),
            ),
        ];
        self.prefix(separator)
            .into_iter()
            .chain(fields.into_iter().flatten())
            .collect::<Vec<_>>()
            .join(separator)
    }

    /// perf's keys in perf's order, and then our own.
    fn json(&self) -> String {
        let Self { record, .. } = self;
        let (metric, _, metric_unit) = self.metric().unwrap_or_default();
        let fields = [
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
        let own = fields.into_iter().filter_map(|(key, value)| Some((key, value?)));
        object(self.keys().into_iter().chain(own).map(|(key, value)| (key.into(), value)))
    }
}
