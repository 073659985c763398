//! One report from those of many processes.

use std::collections::{BTreeMap, HashMap};

use super::paths::{Paths, ROOT};
use super::sum::{RegionSums, Sums};
use crate::format::{Region, Report};
use crate::profile::{Builder, MOST_STACKS};
use crate::profile::{Function, Line};
use crate::value::Spread;

type Lines = BTreeMap<(String, u32), Sums>;

/// Adds up the reports of processes that ran side by side, as `hwtally report` does. It takes them
/// one at a time, so that only their sum is ever in memory.
///
/// Values are matched by name, regions by path, and profiles by stack. A sum is as weak as its weakest part, and is
/// [partial](crate::Caveat::Partial) if some report lacks the value. Metrics are computed afresh.
///
/// ```
/// use hwtally_report::{Merger, Number, Record, Report, Scope, Source};
///
/// let mut merger = Merger::default();
/// for (name, faults) in [("left", 10), ("right", 30)] {
///     let events = vec![Record::blank("page-faults", Source::Kernel, Scope::All).exact(faults)];
///     merger.add(Report { events, ..Report::default() }, name);
/// }
/// let faults = &merger.finish().events[0];
/// assert_eq!(faults.value, Some(Number::Count(40)));
/// assert_eq!(faults.greatest_in.as_deref(), Some("right"));
/// ```
#[derive(Default)]
pub struct Merger {
    /// The first report and its name, for as long as it is the only one.
    only: Option<(Report, String)>,
    /// What is known of the whole besides its values.
    merged: Option<Report>,
    events: Sums,
    metrics: Sums,
    paths: Paths,
    regions: RegionSums,
    /// How many processes were added, and for each path how many of them had its region.
    processes: u64,
    processes_with: HashMap<usize, u64>,
    functions: Vec<(Function, Sums, Lines)>,
    function_places: HashMap<(String, String), usize>,
    profile: Option<Builder>,
    /// Whether some report had a profile and no list of functions, which the sum then lacks too.
    has_unlisted: bool,
    /// The first report that had a profile with no call stacks.
    without_stacks: Option<String>,
    has_stacks: bool,
    /// The first report that had no functions.
    without_functions: Option<String>,
    /// Each problem, with the first report that had it and the number of others.
    problems: BTreeMap<String, (String, usize)>,
}

impl Merger {
    /// Adds a report. `name` stands for it if it does not say which process made it.
    pub fn add(&mut self, report: Report, name: &str) {
        match self.only.take() {
            None if self.merged.is_none() => return self.only = Some((report, name.into())),
            None => {}
            Some((first, name)) => self.add_to_sums(first, &name),
        }
        self.add_to_sums(report, name);
    }

    fn add_to_sums(&mut self, mut report: Report, name: &str) {
        let whose = match &report.processes[..] {
            [process] => process.to_string(),
            _ => name.to_owned(),
        };
        self.events.add(&report.events, Some(&whose));
        self.metrics.add(&report.metrics, Some(&whose));
        let processes = report.processes.len().max(1) as u64;
        self.processes += processes;
        self.add_regions(ROOT, &report.regions, &whose, processes);
        report.migrate();
        if let Some(profile) = report.profile.take() {
            self.profile.get_or_insert_default().add_profile(&profile, Some(&whose));
            self.has_unlisted |= report.functions.is_empty();
            self.has_stacks |= profile.has_call_stacks();
            if !profile.has_call_stacks() {
                self.without_stacks.get_or_insert_with(|| whose.clone());
            }
        } else if !report.events.is_empty() {
            self.without_functions.get_or_insert_with(|| whose.clone());
        }
        for mut function in report.functions.drain(..) {
            let events = std::mem::take(&mut function.events);
            let lines = std::mem::take(&mut function.lines);
            let key = (function.name.clone(), function.object.clone());
            let place = *self.function_places.entry(key).or_insert_with(|| {
                self.functions.push((function, Sums::default(), Lines::new()));
                self.functions.len() - 1
            });
            self.functions[place].1.add(&events, None);
            for Line { file, line, events } in lines {
                self.functions[place].2.entry((file, line)).or_default().add(&events, None);
            }
        }
        for problem in report.problems.drain(..) {
            let entry = self.problems.entry(problem).and_modify(|(_, others)| *others += 1);
            entry.or_insert_with(|| (whose.clone(), 0));
        }
        let Some(merged) = &mut self.merged else {
            self.merged = Some(Report { threads: Vec::new(), intervals: Vec::new(), ..report });
            return;
        };
        merged.elapsed = merged.elapsed.max(report.elapsed);
        if merged.phase != report.phase {
            merged.phase = Some("in parts of the runs".into());
        }
        merged.runs = merged.runs.min(report.runs);
        merged.exit = merged.exit.filter(|&exit| exit != 0).or(report.exit).or(merged.exit);
        merged.processes.append(&mut report.processes);
        if (&merged.command, &merged.target) != (&report.command, &report.target) {
            (merged.command, merged.target) = (Vec::new(), Some("several commands".into()));
        }
        if merged.model.is_none() {
            merged.model = report.model;
        } else if report.model.is_some() && report.model != merged.model {
            // The sum is of neither core, and so must not be compared as if it were of the first.
            if let Some(core) = report.core().filter(|&core| merged.core() != Some(core))
                && let Some(model) = merged.model.as_mut().filter(|model| !model.contains(core))
            {
                *model += &format!(" and core={core}");
            }
            let problem = "its models have another geometry than those of the first report";
            self.problems.entry(problem.into()).or_insert((whose, 0));
        }
    }

    fn add_regions(&mut self, parent: usize, regions: &[Region], whose: &str, processes: u64) {
        for region in regions {
            let path = self.paths.number(parent, &region.name);
            self.regions.add(path, region, Some(whose));
            *self.processes_with.entry(path).or_default() += processes;
            self.add_regions(path, &region.children, whose, processes);
        }
    }

    /// The sums, each with its spread across the reports. Threads and intervals are left out.
    /// A single report comes back as it was.
    pub fn finish(mut self) -> Report {
        if let Some((only, _)) = self.only {
            return only;
        }
        if let Some(whose) = self.without_functions.filter(|_| self.profile.is_some()) {
            let problem = "it has no counts by function, so the functions fall short of the totals";
            self.problems.insert(problem.into(), (whose, 0));
        }
        if let Some(whose) = self.without_stacks.filter(|_| self.has_stacks) {
            let problem = "it has no call stacks, so the sum shows none";
            self.problems.insert(problem.into(), (whose, 0));
        }
        if self.has_unlisted {
            self.functions.clear();
        }
        let line = |((file, line), sums): (_, Sums)| Line { file, line, events: sums.finish() };
        let function = |(function, sums, lines): (_, Sums, Lines)| Function {
            events: sums.finish(),
            lines: lines.into_iter().map(line).collect(),
            ..function
        };
        let problem = |(problem, (whose, others))| match others {
            0 => format!("{whose}: {problem}"),
            _ => format!("{whose} and {others} more: {problem}"),
        };
        let mut region = |path| {
            let idle = self.processes.saturating_sub(*self.processes_with.get(&path)?);
            Some(with_idle_processes(self.regions.take(path)?, idle))
        };
        Report {
            events: self.events.finish(),
            metrics: self.metrics.finish(),
            regions: self.paths.trees(ROOT, &mut region),
            functions: self.functions.into_iter().map(function).collect(),
            problems: self.problems.into_iter().map(problem).collect(),
            profile: self.profile.map(|sum| sum.finish().folded(MOST_STACKS)),
            ..self.merged.unwrap_or_default()
        }
    }
}

/// A process that never ran a region has counted 0 in it, which belongs in the spread. It has no
/// ratio, though.
fn with_idle_processes(mut region: Region, idle: u64) -> Region {
    let zeros = Spread { count: idle, ..Spread::of(0.0) };
    for record in region.events.iter_mut().chain(&mut region.exclusive) {
        if idle > 0 && !record.is_metric {
            record.per_process = record.per_process.map(|spread| spread.and(zeros));
        }
    }
    region
}
