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
        columns.row(names.iter().copied().chain(["mean of", "benchmark"]));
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
            let counted = all().filter(|record| record.name == *name && record.value.is_some());
            let mut pedigrees: Vec<_> = counted.map(pedigree).collect();
            pedigrees.sort();
            pedigrees.dedup();
            (!pedigrees.is_empty()).then(|| format!("{name}: {}", pedigrees.join("; or ")))
        };
        let notes = names.iter().filter_map(origin).chain(reasons(all()));
        let notes: String = notes.map(|note| format!("  {}\n", printable(&note))).collect();
        write!(f, "\n{columns}\n{notes}{}", problems(&self.problems()))
    }
}
