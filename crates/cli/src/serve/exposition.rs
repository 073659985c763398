//! Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Write;

use hwtally_report::{Number, Record};

use super::watch::Watch;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Events are told apart by a label, since their names need not suit Prometheus.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Family {
    suffix: &'static str,
    kind: &'static str,
    help: &'static str,
}

const EVENTS: Family =
    Family { suffix: "events_total", kind: "counter", help: "Events since counting began." };
const SECONDS: Family =
    Family { suffix: "seconds_total", kind: "counter", help: "Time since counting began." };
const METRIC: Family =
    Family { suffix: "metric", kind: "gauge", help: "A derived value, since the last scrape." };
const COVERAGE: Family = Family {
    suffix: "coverage_ratio",
    kind: "gauge",
    help: "The part of the time since the last scrape that was counted; 1 if the value is exact.",
};

pub fn text<'a>(watches: impl Iterator<Item = &'a Watch>) -> String {
    // The format wants all the series of a family together.
    let mut families: BTreeMap<(&str, Family), String> = BTreeMap::new();
    for watch in watches {
        let (kind, mut subject) = (watch.subject.kind(), String::new());
        watch.labels.iter().for_each(|(name, value)| label(&mut subject, name, value));
        let mut names = Vec::new();
        for (record, total) in watch.values() {
            // Two series with the same labels would spoil the whole scrape.
            let Some(in_window) = record.value.filter(|_| !names.contains(&record.name)) else {
                continue;
            };
            let (family, value) = match () {
                () if record.is_metric => (METRIC, in_window),
                () if record.is_time() => (SECONDS, Number::Real(total.as_f64() / 1e9)),
                () => (EVENTS, total),
            };
            let mut labels = subject.clone();
            describe(&mut labels, &record, family);
            let coverage = Number::Real(record.coverage.unwrap_or(1.0));
            for (family, value) in [(family, value), (COVERAGE, coverage)] {
                let lines = families.entry((kind, family)).or_default();
                let _ = writeln!(lines, "hwtally_{kind}_{}{{{labels}}} {value}", family.suffix);
            }
            names.push(record.name);
        }
    }
    let mut text = String::with_capacity(families.values().map(|lines| lines.len() + 256).sum());
    for ((subject, Family { suffix, kind, help }), lines) in families {
        let name = format!("hwtally_{subject}_{suffix}");
        let _ = write!(text, "# HELP {name} {help}\n# TYPE {name} {kind}\n{lines}");
    }
    text
}

/// Adds the labels that say what the value is, and how it was obtained.
fn describe(labels: &mut String, record: &Record, family: Family) {
    label(labels, if family == METRIC { "metric" } else { "event" }, &record.name);
    label(labels, "source", &record.source.to_string());
    label(labels, "scope", &record.scope.to_string());
    if let Some(unit) = record.unit.as_ref().filter(|_| family != SECONDS) {
        label(labels, "unit", unit);
    }
    if !record.caveats.is_empty() {
        let caveats: Vec<_> = record.caveats.iter().map(ToString::to_string).collect();
        label(labels, "caveats", &caveats.join(" "));
    }
}

fn label(labels: &mut String, name: &str, value: &str) {
    labels.extend([if labels.is_empty() { "" } else { "," }, name, "=\""]);
    for c in value.chars() {
        match c {
            '\n' => labels.push_str("\\n"),
            '\\' | '"' => labels.extend(['\\', c]),
            _ => labels.push(c),
        }
    }
    labels.push('"');
}
