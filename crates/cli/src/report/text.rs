//! Saved results as tables.

use std::collections::HashSet;

use hwtally_report::table::{pedigree, reasons};
use hwtally_report::text::{Align, Columns, grouped, printable};
use hwtally_report::tree::{in_unit_of, shown};
use hwtally_report::{Report, SavedLayer, SavedMap};

use super::Results;
use crate::show::{self, bench};

pub fn tables(results: &Results, view: &show::View) -> String {
    let mut text = String::new();
    if let Some(suite) = &results.suite {
        let is_timed = suite.iter().all(|(_, report)| bench::has_made(report));
        text = if is_timed { bench::side_by_side(suite) } else { suite.to_string() };
    } else if let Some(report) = &results.report {
        let has_rates = report.model.is_none();
        text.extend(report.intervals.iter().map(|interval| show::interval(interval, has_rates)));
        text += &show::tables(report, view);
        if let Some(origin) = origin(report, results.reports) {
            text.insert_str(0, &format!("{}\n", printable(&origin)));
        }
    }
    text.extend(results.maps.iter().map(|(name, map)| heat_map(name, map)));
    text
}

/// Who made the report, in words.
pub fn origin(report: &Report, reports: usize) -> Option<String> {
    let hosts: HashSet<_> = report.processes.iter().map(|process| &process.host).collect();
    let reports = reports.max(report.processes.len());
    match (&report.processes[..], hosts.len()) {
        ([only], _) if reports == 1 => Some(format!("saved by {only}")),
        _ if reports == 1 => None,
        (all, _) if all.len() < reports => Some(format!("the sum of {} reports", grouped(reports))),
        ([first, ..], 1) => {
            Some(format!("the sum of {} processes on {}", grouped(reports), first.host))
        }
        (_, hosts) => {
            Some(format!("the sum of {} processes on {} hosts", grouped(reports), grouped(hosts)))
        }
    }
}

fn heat_map(name: &str, map: &SavedMap) -> String {
    use Align::{Left, Right};
    let mut columns = Columns::new([Left, Right, Right, Right, Right, Left]);
    columns.row(["layer", "total", "min/cell", "max", "missing"]);
    for SavedLayer { total, values, .. } in &map.layers {
        let known = || values.iter().copied().filter(|value| !value.is_nan());
        let extreme = |of: fn(f64, f64) -> f64| {
            known().reduce(of).map_or("-".into(), |v| in_unit_of(total, v))
        };
        let missing = grouped(values.len() - known().count());
        columns.row([
            total.name.clone(),
            shown(total),
            extreme(f64::min),
            extreme(f64::max),
            missing,
            pedigree(total),
        ]);
    }
    let losses = map.layers.iter().filter(|layer| layer.total.reason.is_none());
    let losses =
        losses.filter_map(|layer| Some(format!("{}: {}", layer.total.name, layer.loss.as_ref()?)));
    let notes = reasons(map.layers.iter().map(|layer| &layer.total)).into_iter().chain(losses);
    let notes: String = notes.map(|line| format!("\n  {}", printable(&line))).collect();
    format!(
        "\n{}  (a heat map of {} x {} cells)\n\n{columns}{notes}\n",
        printable(name),
        map.width,
        map.height
    )
}
