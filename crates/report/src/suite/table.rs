//! The benchmarks of a suite as one table.

use std::fmt;

use super::Suite;
use crate::format::Report;
use crate::table::{pedigree, reasons, spread};
use crate::text::{Align, Columns, grouped, printable};
use crate::tree::{problems, shown};
use crate::value::Record;

fn values(report: &Report) -> impl Iterator<Item = &Record> {
    report.events.iter().chain(&report.metrics)
}

impl Report {
    /// How one of its totals was obtained. Beside times that are means, a count may be of one run.
    pub fn pedigree(&self, total: &Record) -> String {
        let has_means = self.runs > 1 && values(self).any(|other| !other.samples.is_empty());
        let is_of_one_run = has_means && total.value.is_some() && total.samples.is_empty();
        pedigree(total) + if is_of_one_run { ", one run" } else { "" }
    }
}

/// A row for each benchmark and a column for each value, and then how each value was obtained.
impl fmt::Display for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = || self.iter().flat_map(|(_, report)| values(report));
        let mut names = Vec::new();
        all().for_each(|it| {
            names.extend(Some(it.name.as_str()).filter(|name| !names.contains(name)))
        });
        let aligns = std::iter::repeat_n(Align::Right, names.len() + 1).chain([Align::Left]);
        let mut columns = Columns::new(aligns);
        // Where runs were timed, not every value is a mean.
        let runs = if all().any(|it| !it.samples.is_empty()) { "runs" } else { "mean of" };
        columns.row(names.iter().copied().chain([runs, "benchmark"]));
        for (name, report) in self.iter() {
            let cell = |name: &&str| {
                let record = report.get(name)?;
                Some(
                    spread(record)
                        .map_or_else(|| shown(record), |it| format!("{} {it}", shown(record))),
                )
            };
            let cells = names.iter().map(|name| cell(name).unwrap_or_default());
            columns.row(cells.chain([grouped(report.runs), name.into()]));
        }
        let origin = |name: &&str| {
            let counted = |(_, report): (_, &Report)| {
                Some(report.pedigree(report.get(name).filter(|it| it.value.is_some())?))
            };
            let mut pedigrees: Vec<_> = self.iter().filter_map(counted).collect();
            pedigrees.sort();
            pedigrees.dedup();
            (!pedigrees.is_empty()).then(|| format!("{name}: {}", pedigrees.join("; or ")))
        };
        let notes = names.iter().filter_map(origin).chain(reasons(all()));
        let notes: String = notes.map(|note| format!("  {}\n", printable(&note))).collect();
        write!(f, "\n{columns}\n{notes}{}", problems(&self.problems()))
    }
}
