//! The table in which people read a tally.

use std::collections::{HashMap, HashSet};
use std::fmt;

use crate::text::{Align, Columns, grouped, printable};
use crate::value::{Number, Record, Scope, Source, Status, Tally, Value};

/// The parts of `estimated-cycles`: the event of each, and what people call it.
pub const KINDS_OF_COST: [(&str, &str); 5] = [
    ("estimated-execution-cycles", "execution"),
    ("estimated-chain-cycles", "dependency chains"),
    ("estimated-speculation-cycles", "bad speculation"),
    ("estimated-fetch-cycles", "instruction fetch"),
    ("estimated-memory-cycles", "data memory"),
];

/// One row for each value, then one line for each reason why some are missing.
///
/// ```
/// use hwtally_report::{Record, Scope, Source, table::Table};
///
/// let faults = Record::blank("page-faults", Source::Kernel, Scope::All).exact(1500);
/// let table = Table::new([&faults], Some(1_000_000_000));
/// assert_eq!(table.to_string(), "  1,500  page-faults  1.50 K/s  exact, kernel\n");
/// ```
pub struct Table<'a> {
    records: Vec<&'a Record>,
    cpu_times: CpuTimes<'a>,
    elapsed: Option<f64>,
    reasons: bool,
}

impl<'a> Table<'a> {
    /// `elapsed` nanoseconds give the rates where the records hold no time themselves.
    pub fn new(records: impl IntoIterator<Item = &'a Record>, elapsed: Option<u64>) -> Self {
        let records: Vec<_> = records.into_iter().collect();
        let wall = records.iter().find(|record| record.name == "wall-time");
        let wall = wall.and_then(|record| record.value).map(Number::as_f64);
        let cpu_times = CpuTimes::among(records.iter().copied());
        Self { elapsed: wall.or(elapsed.map(|ns| ns as f64)), records, cpu_times, reasons: true }
    }

    /// Leaves the reasons to a later table.
    pub fn without_reasons(self) -> Self {
        Self { reasons: false, ..self }
    }

    /// CPUs kept busy for a CPU time; for a count, its rate per second of CPU time.
    fn rate(&self, record: &Record) -> Option<(String, String)> {
        let value = record.value.filter(|_| !record.is_metric)?.as_f64();
        let elapsed = self.elapsed.filter(|&ns| ns > 0.0);
        if record.is_cpu_time() {
            return Some((format!("{:.2}", value / elapsed?), "CPUs".into()));
        }
        // The time-stamp counter ticks whether or not the target runs.
        let busy = self.cpu_times.of(record);
        let time = if record.source == Source::Clock { elapsed } else { busy.or(elapsed) }?;
        let rate = value / time * 1e9;
        let prefixes = [(1e9, "G"), (1e6, "M"), (1e3, "K")];
        let (scale, prefix) = prefixes.into_iter().find(|p| rate >= p.0).unwrap_or((1.0, ""));
        (!record.is_time()).then(|| (format!("{:.2}", rate / scale), format!("{prefix}/s")))
    }

    fn write_reasons(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reasons = reasons(self.records.iter().copied());
        if !reasons.is_empty() {
            writeln!(f)?;
        }
        reasons.iter().try_for_each(|line| writeln!(f, "  {}", printable(line)))
    }
}

/// A line for each reason why some of `records` are missing, with their names.
pub fn reasons<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<String> {
    let mut lines: Vec<(String, Vec<&str>)> = Vec::new();
    let (mut line_of, mut seen) = (HashMap::new(), HashSet::new());
    for Record { name, reason, .. } in records {
        let Some(reason) = reason.as_ref().map(ToString::to_string) else { continue };
        let line = *line_of.entry(reason).or_insert_with_key(|reason| {
            lines.push((reason.clone(), Vec::new()));
            lines.len() - 1
        });
        if seen.insert((line, name)) {
            lines[line].1.push(name);
        }
    }
    lines.iter().map(|(reason, names)| format!("{}: {reason}", names.join(", "))).collect()
}

/// The processor time among a list of values, for each place. Rates are taken over it.
///
/// ```
/// use hwtally_report::{Record, Scope, Source, table::CpuTimes};
///
/// let count = |name, count| Record::blank(name, Source::Kernel, Scope::All).exact(count);
/// let records = [count("faults", 3), Record { unit: Some("ns".into()), ..count("task-clock", 90) }];
/// assert_eq!(CpuTimes::among(&records).of(&records[0]), Some(90.0));
/// ```
pub struct CpuTimes<'a>(HashMap<[Option<&'a str>; 2], f64>);

impl<'a> CpuTimes<'a> {
    /// Takes the first processor time of each place.
    pub fn among(records: impl IntoIterator<Item = &'a Record>) -> Self {
        let mut times = HashMap::new();
        for record in records.into_iter().filter(|record| record.is_cpu_time()) {
            if let Some(time) = record.value {
                times
                    .entry([record.cgroup.as_deref(), record.cpus.as_deref()])
                    .or_insert(time.as_f64());
            }
        }
        Self(times)
    }

    /// The nanoseconds in which `record` was counted, if they are known and not 0.
    pub fn of(&self, record: &Record) -> Option<f64> {
        self.0
            .get(&[record.cgroup.as_deref(), record.cpus.as_deref()])
            .copied()
            .filter(|&ns| ns > 0.0)
    }
}

impl fmt::Display for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Align::{Left, Right, Unit};
        let mut columns = Columns::new([Right, Unit, Left, Left, Right, Right, Unit, Left]);
        for record in &self.records {
            let (value, unit) = quantity(record);
            let (rate, rate_unit) = self.rate(record).unwrap_or_default();
            let place = record.place().unwrap_or_default();
            let (spread, pedigree) = (spread(record).unwrap_or_default(), pedigree(record));
            columns.row([
                &value,
                unit,
                &record.name,
                &place,
                &spread,
                &rate,
                &rate_unit,
                &pedigree,
            ]);
        }
        columns.fmt(f)?;
        if self.reasons { self.write_reasons(f) } else { Ok(()) }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Table::new(self.iter().map(Value::record), None).to_string().trim_end())?;
        match self.is_of_calling_thread {
            true => f.write_str("\n  counted on the calling thread only"),
            false => Ok(()),
        }
    }
}

/// The value for people to read, and its unit.
pub fn quantity(record: &Record) -> (String, &str) {
    let unit = record.unit.as_deref().unwrap_or_default();
    match record.value {
        None => ("-".into(), ""),
        Some(time) if record.is_time() => {
            let ns = time.as_f64();
            let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
            match units.into_iter().find(|unit| ns >= unit.0) {
                Some((scale, unit)) => (grouped(format_args!("{:.3}", ns / scale)), unit),
                None => (format!("{ns:.0}"), "ns"),
            }
        }
        Some(Number::Count(count)) => (grouped(count), unit),
        Some(Number::Real(real)) if real.abs() >= 1e4 => (grouped(real.round()), unit),
        Some(Number::Real(real)) if real != 0.0 && real.abs() < 0.01 => {
            (format!("{real:.2e}"), unit)
        }
        Some(Number::Real(real)) if record.is_metric && real.abs() < 1.0 => {
            (format!("{real:.4}"), unit)
        }
        Some(Number::Real(real)) => (grouped(format_args!("{real:.2}")), unit),
    }
}

/// The standard deviation of several runs, or else the error of sampling, as a share of the value.
pub fn spread(record: &Record) -> Option<String> {
    let error = record.sampling.map(|sampling| sampling.error);
    let (mean, stddev) = (record.value?.as_f64().abs(), record.stddev.or(error)?);
    Some(format!("± {:.1}%", if mean > 0.0 { 100.0 * stddev / mean } else { 0.0 }))
}

/// How the value was obtained, in a few words.
pub fn pedigree(record: &Record) -> String {
    if record.status == Status::Missing {
        return record.status.to_string();
    }
    let mut words = vec![record.status.to_string(), record.source.to_string()];
    if let (Status::Scaled, Some(coverage)) = (record.status, record.coverage) {
        // Rounded down, so that it never claims the whole.
        words[0] = format!("scaled from {:.1}%", (coverage * 1000.0).floor() / 10.0);
    }
    match record.scope {
        Scope::User | Scope::Kernel => words.push(format!("{} mode only", record.scope)),
        Scope::Mixed => words.push("mixed modes".into()),
        Scope::All => {}
    }
    words.extend(record.caveats.iter().map(ToString::to_string));
    words.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::{Cause, Caveat, reason};

    #[test]
    fn a_table_shows_units_rates_pedigrees_and_each_reason_once() {
        let record = |name, source| Record::blank(name, source, Scope::All);
        let absent =
            |name| record(name, Source::Hardware).missing(reason(Cause::NoPmu, "no", "do"));
        let records = [
            Record {
                unit: Some("ns".into()),
                ..record("task-clock", Source::Kernel).exact(2_000_000)
            },
            Record {
                status: Status::Scaled,
                coverage: Some(0.99999),
                scope: Scope::User,
                caveats: vec![Caveat::Partial],
                ..record("instructions", Source::Hardware).exact(1_843_211)
            },
            absent("cycles"),
            absent("branches"),
        ];
        let expected = "      2.000 ms  task-clock      0.50 CPUs  exact, kernel
  1,843,211     instructions  921.61 M/s   scaled from 99.9%, hardware, user mode only, partial
          -     cycles                     missing
          -     branches                   missing

  cycles, branches: no; do
";
        assert_eq!(Table::new(&records, Some(4_000_000)).to_string(), expected);
    }
}
