//! One row of perf's layouts, as separated values or as JSON.

use hwtally::Cause;
use hwtally_report::Record;
use serde_json::json;

use super::{When, object, quoted};
use crate::stat::Args;
use crate::stat::perf_metrics::Metric;
use crate::stat::topology::CpuSet;

pub struct Row<'a> {
    pub args: &'a Args,
    pub when: When,
    pub thread: Option<&'a str>,
    pub record: &'a Record,
    /// The place of its event among all, on whichever CPUs.
    pub event: usize,
    pub elapsed: u64,
    pub metric: Option<Metric>,
    /// It only gives a further metric of the row before.
    pub is_continuation: bool,
    pub is_past_threshold: Option<bool>,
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

    pub fn place(&self) -> Option<&str> {
        self.thread.or(self.record.cpus.as_deref().filter(|_| !self.args.cpu_sets.is_empty()))
    }

    /// The fields that say when and where it was counted.
    pub fn prefix(&self, separator: &str) -> Vec<String> {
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
    pub fn keys(&self) -> Vec<(&'static str, String)> {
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
            // The sum of an event with the term `percore`.
            None => keys.extend(
                self.place()
                    .filter(|_| self.thread.is_none())
                    .map(|core| ("core", json!(core).to_string())),
            ),
        }
        keys
    }

    pub fn cgroup(&self) -> Option<&str> {
        (!self.args.cgroup.is_empty()).then(|| self.record.cgroup.as_deref().unwrap_or_default())
    }

    pub fn separated(&self, separator: &str) -> String {
        let text = |text: &str| quoted(text, separator);
        let metric = self.metric();
        let mut fields = [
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
        if let ([of_count @ .., _, _], true) = (&mut fields, self.is_continuation) {
            of_count.iter_mut().flatten().for_each(String::clear);
        }
        self.prefix(separator)
            .into_iter()
            .chain(fields.into_iter().flatten())
            .collect::<Vec<_>>()
            .join(separator)
    }

    /// perf's keys in perf's order, and then our own.
    pub fn json(&self) -> String {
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
            (
                "metric-threshold",
                self.is_past_threshold.map(|is| json!(if is { "bad" } else { "good" }).to_string()),
            ),
            ("status", Some(json!(record.status).to_string())),
            ("source", Some(json!(record.source).to_string())),
            ("scope", Some(json!(record.scope).to_string())),
            ("caveats", Some(json!(record.caveats).to_string())),
            ("reason", record.reason.as_ref().map(|reason| json!(reason.to_string()).to_string())),
        ];
        let own = fields.into_iter().filter_map(|(key, value)| Some((key, value?)));
        let own = own.filter(|(key, _)| !self.is_continuation || key.starts_with("metric-"));
        object(self.keys().into_iter().chain(own).map(|(key, value)| (key.into(), value)))
    }
}
