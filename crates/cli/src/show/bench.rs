//! The results of `hwtally bench`: each command's values against the first's, and a verdict on their times.

use hwtally_report::table::reasons;
use hwtally_report::text::{Align, Columns, grouped, printable};
use hwtally_report::tree::{in_unit_of, problems};
use hwtally_report::{Record, Report, Suite};

use super::totals;
use crate::noise::{self, Runs};

pub const PEAK_MEMORY: &str = "peak-memory";
/// What a command starts with if it needs a shell.
pub const SHELL: [&str; 2] = ["/bin/sh", "-c"];

/// Whether `bench` has made `report`.
pub fn has_made(report: &Report) -> bool {
    report.benchmark.is_some() && report.get(PEAK_MEMORY).is_some()
}

pub fn side_by_side(suite: &Suite) -> String {
    use Align::{Left, Right};
    let Some((first_name, first)) = suite.iter().next() else { return String::new() };
    let mut text = String::new();
    for (index, (name, report)) in suite.iter().enumerate() {
        let mut columns = Columns::new([Left, Right, Right, Right, Right, Left, Left]);
        let against = if index > 0 { "against the first" } else { "" };
        columns.row(["", "mean", "95% interval", "min", "max", against, "obtained"]);
        for record in &totals(report) {
            columns.row(row(record, first.get(&record.name).filter(|_| index > 0), report));
        }
        let runs = if report.runs == 1 { "run" } else { "runs" };
        text += &format!("{}  ({} {runs})\n\n{columns}\n", printable(name), grouped(report.runs));
    }
    let verdicts =
        suite.iter().skip(1).filter_map(|(name, it)| verdict(name, it, first_name, first));
    let all: Vec<_> = suite.iter().flat_map(|(_, report)| totals(report)).collect();
    let has_shell = suite.iter().all(|(_, it)| it.command.starts_with(&SHELL.map(Into::into)));
    let shell = has_shell.then(|| "each command ran in `sh -c`, which is in its values".into());
    text.extend(
        reasons(&all).into_iter().chain(shell).map(|note| format!("  {}\n\n", printable(&note))),
    );
    let problems = problems(&suite.problems());
    text.extend(
        Some(problems.trim_start_matches('\n'))
            .filter(|it| !it.is_empty())
            .map(|it| format!("{it}\n")),
    );
    text.extend(verdicts.map(|verdict| format!("{}\n", printable(&verdict))));
    text
}

fn row(record: &Record, first: Option<&Record>, report: &Report) -> [String; 7] {
    let shown = |value: Option<f64>| value.map(|value| amount(record, value)).unwrap_or_default();
    let samples = || record.samples.iter().flatten().map(|sample| sample.as_f64());
    let interval =
        Runs::of(record).map(|runs| format!("± {}", amount(record, runs.margin_of_mean())));
    [
        record.name.clone(),
        record.value.map_or("-".into(), |value| amount(record, value.as_f64())),
        interval.unwrap_or_default(),
        shown(samples().reduce(f64::min)),
        shown(samples().reduce(f64::max)),
        first
            .and_then(|first| Some(Change::between(first, record)?.in_words()))
            .unwrap_or_default(),
        report.pedigree(record),
    ]
}

fn amount(like: &Record, value: f64) -> String {
    match like.unit.as_deref() {
        Some("bytes") => format!("{} MB", grouped(format_args!("{:.2}", value / 1e6))),
        _ => in_unit_of(like, value),
    }
}

/// Both are shares of the first command's value.
struct Change {
    difference: f64,
    /// Half the width of its 95% confidence interval, if there were several runs.
    margin: Option<f64>,
}

impl Change {
    fn between(first: &Record, other: &Record) -> Option<Self> {
        let base = Some(first.value?.as_f64().abs()).filter(|&base| base > 0.0)?;
        let margin = noise::margin(Runs::of(first), Runs::of(other)).map(|margin| margin / base);
        Some(Self { difference: (other.value?.as_f64() - first.value?.as_f64()) / base, margin })
    }

    fn is_noise(&self) -> bool {
        self.margin.is_some_and(|margin| self.difference.abs() <= margin && margin > 0.0)
    }

    fn in_words(&self) -> String {
        let margin = self
            .margin
            .map(|margin| format!(" ± {}%", grouped(format_args!("{:.1}", 100.0 * margin))));
        let noise = if self.is_noise() { ", within noise" } else { "" };
        let percent = grouped(format_args!("{:+.1}", 100.0 * self.difference));
        format!("{percent}%{}{noise}", margin.unwrap_or_default())
    }
}

fn verdict(name: &str, report: &Report, first_name: &str, first: &Report) -> Option<String> {
    let change = Change::between(first.get("wall-time")?, report.get("wall-time")?)?;
    let ratio = 1.0 + change.difference;
    let (factor, word) = if ratio >= 1.0 { (ratio, "long") } else { (1.0 / ratio, "fast") };
    let verb = if ratio >= 1.0 { "takes" } else { "is" };
    Some(match change.margin {
        _ if change.is_noise() => {
            format!("`{name}` differs from `{first_name}` in time by no more than noise.")
        }
        Some(_) => format!("`{name}` {verb} {factor:.2} times as {word} as `{first_name}`."),
        None => format!(
            "`{name}` {verb} {factor:.2} times as {word} as `{first_name}`, but one run cannot tell noise."
        ),
    })
}
