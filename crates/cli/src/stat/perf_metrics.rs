//! What `perf stat` puts in the metric columns beside a count.

use hwtally::Source;
use hwtally_pmu::Preset;
use hwtally_report::Record;
use hwtally_report::table::CpuTimes;

pub struct Metric {
    /// `None` if an input is missing, or the divisor is 0.
    pub value: Option<f64>,
    pub decimals: usize,
    pub unit: String,
    /// Its column under `--metric-only`, if it has one.
    pub heading: Option<String>,
}

/// An event, the event that it is divided by, a factor, the decimals, and perf's unit.
#[rustfmt::skip]
const RATIOS: [(&str, &str, f64, usize, &str); 10] = [
    ("instructions", "cycles", 1.0, 2, "insn per cycle"),
    ("branch-misses", "branches", 100.0, 2, "of all branches"),
    ("cache-misses", "cache-references", 100.0, 3, "of all cache refs"),
    ("stalled-cycles-frontend", "cycles", 100.0, 2, "frontend cycles idle"),
    ("stalled-cycles-backend", "cycles", 100.0, 2, "backend cycles idle"),
    ("L1-dcache-load-misses", "L1-dcache-loads", 100.0, 2, "of all L1-dcache accesses"),
    ("L1-icache-load-misses", "L1-icache-loads", 100.0, 2, "of all L1-icache accesses"),
    ("LLC-load-misses", "LLC-loads", 100.0, 2, "of all LL-cache accesses"),
    ("dTLB-load-misses", "dTLB-loads", 100.0, 2, "of all dTLB cache accesses"),
    ("iTLB-load-misses", "iTLB-loads", 100.0, 2, "of all iTLB cache accesses"),
];

/// The metric of each of `records`, which were counted for `elapsed` nanoseconds.
pub fn of(records: &[Record], elapsed: u64) -> Vec<Option<Metric>> {
    let cpu_times = CpuTimes::among(records);
    let number = |record: &Record| record.value.map(|value| value.as_f64());
    let metric = |record: &Record| {
        let value = number(record);
        let column = |value, decimals, unit: &str, heading| {
            Some(Metric { value, decimals, unit: unit.into(), heading })
        };
        if record.is_metric {
            let unit = record
                .unit
                .as_ref()
                .map_or(record.name.clone(), |unit| format!("{unit}  {}", record.name));
            return column(value, 3, &unit, Some(unit.clone()));
        }
        if record.is_cpu_time() {
            return column(value.map(|ns| ns / elapsed.max(1) as f64), 3, "CPUs utilized", None);
        }
        let per_ns = value.zip(cpu_times.of(record)).map(|(value, ns)| value / ns);
        if is(record, "cycles") {
            return column(per_ns, 3, "GHz", Some("GHz".into()));
        }
        if let Some(&(name, divisor, factor, decimals, unit)) =
            RATIOS.iter().find(|ratio| is(record, ratio.0))
        {
            let below = beside(record, divisor, records);
            let heading =
                if unit.starts_with("of ") { format!("{name} {unit}") } else { unit.into() };
            return column(
                value.zip(below).map(|(above, below)| factor * above / below),
                decimals,
                unit,
                Some(heading),
            );
        }
        let rate = per_ns? * 1e9;
        let units = [(1e9, "G/sec"), (1e6, "M/sec"), (1e3, "K/sec")];
        let (scale, unit) = units.into_iter().find(|unit| rate >= unit.0).unwrap_or((1.0, "/sec"));
        column(Some(rate / scale), 3, unit, None)
    };
    records.iter().map(metric).collect()
}

/// The second metric of the instructions, if stalls were counted with them.
pub fn stalls(record: &Record, records: &[Record]) -> Option<Metric> {
    let instructions = record.value.filter(|_| is(record, "instructions"))?.as_f64();
    let both = ["stalled-cycles-frontend", "stalled-cycles-backend"];
    let most =
        both.into_iter().filter_map(|name| beside(record, name, records)).reduce(f64::max)?;
    let unit = String::from("stalled cycles per insn");
    let heading = Some(unit.clone());
    (instructions > 0.0).then(|| Metric {
        value: Some(most / instructions),
        decimals: 2,
        unit,
        heading,
    })
}

/// The count of the generic event `name` that was taken as `record` was, unless it is 0.
fn beside(record: &Record, name: &str, records: &[Record]) -> Option<f64> {
    let like = |own: &Record| (modifiers(own).to_owned(), own.scope, own.source, own.place());
    let found = records.iter().find(|own| is(own, name) && like(own) == like(record))?;
    found.value.map(|value| value.as_f64()).filter(|&value| value > 0.0)
}

fn modifiers(record: &Record) -> &str {
    record.name.split_once(':').unwrap_or_default().1
}

/// Whether `record` is the generic event `name`, in any spelling.
fn is(record: &Record, name: &str) -> bool {
    matches!(record.source, Source::Hardware | Source::Emulated)
        && record
            .name
            .split(':')
            .next()
            .and_then(Preset::find)
            .is_some_and(|preset| preset.names().any(|own| own == name))
}

#[cfg(test)]
mod tests {
    use hwtally::Scope;

    use super::*;

    #[test]
    fn like_counts_give_perfs_metrics() {
        let count = |name, count| Record::blank(name, Source::Hardware, Scope::All).exact(count);
        let records = [
            Record { unit: Some("ns".into()), source: Source::Kernel, ..count("task-clock", 1000) },
            count("cpu-cycles", 3000),
            count("instructions", 4500),
            count("instructions:H", 4000),
            count("branches", 200),
            count("branch-misses", 5),
        ];
        let found: Vec<_> =
            of(&records, 2000).into_iter().flatten().map(|own| (own.value, own.unit)).collect();
        let expected = [
            (Some(0.5), "CPUs utilized"),
            (Some(3.0), "GHz"),
            (Some(1.5), "insn per cycle"),
            (None, "insn per cycle"),
            (Some(200.0), "M/sec"),
            (Some(2.5), "of all branches"),
        ];
        assert_eq!(found, expected.map(|(value, unit)| (value, unit.to_owned())));
    }
}
