//! The judgement of two reports, with what stands in its way and what casts doubt on it.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::Path;

use hwtally::{Caveat, Source, Status};
use hwtally_report::{Profile, Record, Report};
use serde::Serialize;

use super::change::{self, Change, Judgement, Verdict};
use super::functions::{self, FunctionChange};
use super::limit::Limit;
use super::parts;
use super::paths::{self, PathChange};

pub const REMOVAL_REMEDY: &str = "bring it back, or accept that with --allow-removed";

/// What the flags ask of a comparison.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub limits: &'a [Limit],
    /// How many functions and paths are kept for each event.
    pub top: usize,
    /// A region or benchmark under a limit may be gone.
    pub allows_removed: bool,
}

#[derive(Serialize)]
pub struct Comparison<'a> {
    format: u32,
    pub verdict: Verdict,
    pub base: Run<'a>,
    pub new: Run<'a>,
    pub changes: Vec<Change<'a>>,
    pub functions: Vec<FunctionChange<'a>>,
    pub paths: Vec<PathChange<'a>>,
    /// Why it cannot judge.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

/// One of the two reports.
#[derive(Serialize)]
pub struct Run<'a> {
    pub file: String,
    command: &'a [String],
    pub runs: u32,
    #[serde(skip)]
    pub report: &'a Report,
}

impl<'a> Run<'a> {
    pub fn new(file: &Path, report: &'a Report) -> Self {
        let file = file.display().to_string();
        Self { file, command: &report.command, runs: report.runs, report }
    }

    /// Its profile, if that has call stacks.
    fn stacks(&self) -> Option<&'a Profile> {
        self.report.profile.as_ref().filter(|profile| profile.has_call_stacks())
    }
}

impl<'a> Comparison<'a> {
    pub fn new([base, new]: [Run<'a>; 2], Rules { limits, top, allows_removed }: Rules) -> Self {
        let changes = change::all(base.report, new.report);
        let functions = functions::most_changed([base.report, new.report], &changes, top);
        let paths = match [base.stacks(), new.stacks()] {
            [Some(base), Some(new)] => paths::most_changed([base, new], &changes, top),
            _ => Vec::new(),
        };
        let (errors, warnings, verdict) = (Vec::new(), Vec::new(), Verdict::Passed);
        let mut this =
            Self { format: 1, verdict, base, new, changes, functions, paths, errors, warnings };
        this.find_obstacles();
        this.find_doubts();
        let is_hopeless = !this.errors.is_empty();
        limits.iter().for_each(|limit| this.apply(limit, is_hopeless, allows_removed));

        for notes in [&mut this.errors, &mut this.warnings] {
            let mut seen = HashSet::new();
            notes.retain(|note| seen.insert(note.clone()));
        }
        let judgements = this.changes.iter().flat_map(|change| &change.limits);
        let worst = judgements.map(|judgement| judgement.verdict).max().unwrap_or(verdict);
        this.verdict = if this.errors.is_empty() { worst } else { Verdict::CannotJudge };
        this
    }

    /// What rules out any judgement.
    fn find_obstacles(&mut self) {
        let (base, new) = (&self.base, &self.new);
        for Run { file, report, .. } in [base, new] {
            if let Some(exit @ 1..) = report.exit {
                let what = format!("the command of {file} failed with status {exit}");
                self.errors.push(format!("{what}; mend it and measure again"));
            }
        }
        if let [Some(before), Some(after)] = [base, new].map(|run| run.report.core())
            && before != after
        {
            let cores = self.contrast(before, after);
            let what = format!("the estimates are of two versions of the core: {cores}");
            self.errors.push(format!("{what}; measure both with one version of hwtally"));
        } else if !change::have_alike_models(base.report, new.report) {
            let [before, after] = [base, new].map(|run| run.report.model.as_deref().unwrap_or(""));
            let what = format!("the models differ: {}", self.contrast(before, after));
            let remedy = match base.report.core() == new.report.core() {
                true => "give both runs the same --cache",
                false => {
                    "count estimated-cycles in both runs or in neither, as it has caches of its own"
                }
            };
            self.errors.push(format!("{what}; {remedy}"));
        }
        let sources = self.changes.iter().find_map(|change| {
            let source = |record: Option<&Record>| record?.value.and(record.map(|r| r.source));
            let (base, new) = source(change.base).zip(source(change.new))?;
            (base != new).then(|| (change.title(), self.contrast(base, new)))
        });
        if let Some((title, sources)) = sources {
            let what = format!("the sources of {title} differ: {sources}");
            self.errors.push(format!("{what}; give both runs the same --source"));
        }
    }

    /// What may explain a change, other than the code.
    fn find_doubts(&mut self) {
        let (base, new) = (self.base.report, self.new.report);
        // A harness is in another file in each build.
        let are_benchmarks = base.benchmark.is_some() && base.benchmark == new.benchmark;
        if base.command != new.command && !are_benchmarks {
            let [before, after] = [base, new].map(|run| format!("`{}`", run.command.join(" ")));
            self.warnings.push(format!("the commands differ: {}", self.contrast(before, after)));
        }
        let has_samples = base.events.iter().any(|record| !record.samples.is_empty());
        if are_benchmarks && base.runs != new.runs && !has_samples {
            let numbers = self.contrast(base.runs, new.runs);
            self.warnings.push(format!("the numbers of iterations differ: {numbers}"));
        }
        self.warnings.extend(self.other_settings());
        if base.phase != new.phase {
            let [before, after] =
                [base, new].map(|r| r.phase.as_deref().unwrap_or("the whole run"));
            self.warnings.push(format!("the phases differ: {}", self.contrast(before, after)));
        }
        if base.target != new.target {
            let [before, after] = [base, new].map(|r| r.target.as_deref().unwrap_or("the command"));
            self.warnings.push(format!("the targets differ: {}", self.contrast(before, after)));
        }
        let [before, after] = [base, new].map(|report| report.processes.len().max(1));
        if before != after {
            let numbers = self.contrast(before, after);
            self.warnings.push(format!("the numbers of merged reports differ: {numbers}"));
        }
        let is_sampled = |report: &Report| report.profile.as_ref().is_some_and(Profile::is_sampled);
        if is_sampled(base) && is_sampled(new) && self.functions.is_empty() && self.paths.is_empty()
        {
            let what = "no function changed by more than the error of sampling";
            self.warnings
                .push(format!("{what}; longer runs or a higher -F would show smaller changes"));
        }
        let both_have_stacks = self.base.stacks().and(self.new.stacks()).is_some();
        for (run, other) in [(&self.base, new), (&self.new, base)] {
            let Run { file, report, .. } = run;
            let lacks = |feature: &&str| !other.cpu_features.iter().any(|own| own == feature);
            let extra: Vec<_> = report.cpu_features.iter().map(|f| &f[..]).filter(lacks).collect();
            if !extra.is_empty() && !other.cpu_features.is_empty() {
                let what =
                    format!("the CPU's features differ: only {file} had {}", extra.join(" "));
                self.warnings.push(format!("{what}; libraries choose their code by them"));
            }
            if !report.functions.is_empty() && other.functions.is_empty() {
                self.warnings.push(format!("only {file} has functions; {}", for_functions(report)));
            }
            if run.stacks().is_some() && !other.functions.is_empty() && !both_have_stacks {
                let remedy = "measure both with hwtally profile to see which path changed";
                self.warnings.push(format!("only {file} has call stacks; {remedy}"));
            }
            if let Some(part) = report.profile.as_ref().and_then(Profile::selection) {
                self.warnings.push(format!("{file} has only the counts of {part} by function"));
            }
            self.warnings.extend(report.problems.iter().map(|what| format!("{file}: {what}")));
        }
    }

    /// Names the variables that differ. Their values are in no report.
    fn other_settings(&self) -> Option<String> {
        let (Some(base), Some(new)) = (&self.base.report.environment, &self.new.report.environment)
        else {
            let Run { file, .. } =
                [&self.base, &self.new].into_iter().find(|run| run.report.environment.is_some())?;
            return Some(format!(
                "only {file} has a fixed environment; give both runs the same --repeatable and --env"
            ));
        };
        let names = base.keys().chain(new.keys().filter(|name| !base.contains_key(*name)));
        let words = |name: &String| match (base.get(name), new.get(name)) {
            (Some(base), Some(new)) => (base != new).then(|| name.clone()),
            (Some(_), None) => Some(format!("{name} (only in {})", self.base.file)),
            _ => Some(format!("{name} (only in {})", self.new.file)),
        };
        let names = Vec::from_iter(names.filter_map(words)).join(", ");
        (!names.is_empty()).then(|| format!("the environments differ in {names}"))
    }

    fn contrast(&self, base: impl Display, new: impl Display) -> String {
        format!("{base} in {}, {new} in {}", self.base.file, self.new.file)
    }

    fn apply(&mut self, limit: &Limit, is_hopeless: bool, allows_removed: bool) {
        let mut is_used = false;
        for index in 0..self.changes.len() {
            let change = &self.changes[index];
            if !limit.is_on(change.name, &change.region) {
                continue;
            }
            let is_added = matches!(change.calls, Some([0, _]));
            let is_removed = !is_added && matches!(change.calls, Some([_, 0]));
            if is_added && limit.is_on_every_region() || is_removed && allows_removed {
                let what = format!("{} is not judged", change.title());
                self.warnings.push(format!("{what}: the region ran in only one of the reports"));
                is_used |= is_removed && !limit.is_on_every_region();
                continue;
            }
            is_used = true;
            let obstacles = match is_removed {
                true => {
                    let what = format!("{} does not have {}", self.new.file, change.title());
                    vec![format!("{what}, as the region is gone; {REMOVAL_REMEDY}")]
                }
                false => self.obstacles(change),
            };
            let can_judge = obstacles.is_empty() && !is_hopeless;
            let verdict =
                if can_judge { change.verdict(limit.percent) } else { Verdict::CannotJudge };
            if can_judge {
                self.warnings.extend(doubts(change, verdict));
            }
            let has_no_functions =
                [&self.base, &self.new].iter().all(|run| run.report.functions.is_empty());
            if verdict == Verdict::Exceeded
                && change.breakdown.cost.is_some()
                && change.region.is_empty()
                && has_no_functions
            {
                let remedy = for_functions(self.new.report);
                self.warnings.push(format!("the reports have no functions; {remedy}"));
            }
            self.errors.extend(obstacles);
            self.changes[index].limits.push(Judgement { percent: limit.percent, verdict });
        }
        if !is_used {
            let known: Vec<_> = self.changes.iter().take(12).map(Change::subject).collect();
            let more = if known.len() < self.changes.len() { ", ..." } else { "" };
            let known = if known.is_empty() { "no value".into() } else { known.join(", ") };
            let what = format!("the reports do not both have {}", limit.subject);
            self.errors.push(format!("{what}; they have {known}{more}"));
        }
    }

    /// Why a limit on `change` cannot be judged.
    fn obstacles(&self, change: &Change) -> Vec<String> {
        let title = change.title();
        let of_one = |(record, Run { file, report, .. }): (Option<&Record>, &Run)| match record {
            None => Some(format!("{file} does not have {title}; count it in both runs")),
            Some(Record { value: None, reason, .. }) => {
                let reason = reason.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
                Some(format!("{title} is missing in {file}{reason}"))
            }
            Some(record) if record.caveats.contains(&Caveat::Perturbed) => Some(format!(
                "{title} is perturbed in {file}: it includes the engine's work; \
                 count it in a run of its own, without the engine's events, or add --rerun"
            )),
            Some(record) if parts::is_estimated(record) && report.core().is_none() => {
                Some(format!(
                    "{file} does not say which version of the core {title} is of; measure again"
                ))
            }
            Some(_) => None,
        };
        let sides = [(change.base, &self.base), (change.new, &self.new)];
        let mut obstacles: Vec<_> = sides.into_iter().filter_map(of_one).collect();
        if let (Some(base), Some(new), true) = (change.base, change.new, obstacles.is_empty()) {
            // Where the sources differ, so do the scopes as a rule, and that has been said.
            if base.scope != new.scope && base.source == new.source {
                let scopes = self.contrast(base.scope, new.scope);
                let remedy = "count both with the same privileges, or with :u";
                obstacles.push(format!("the scopes of {title} differ: {scopes}; {remedy}"));
            }
            if base.unit != new.unit {
                let [before, after] = [base, new].map(|r| r.unit.as_deref().unwrap_or("none"));
                let units = self.contrast(before, after);
                obstacles.push(format!("the units of {title} differ: {units}; define it alike"));
            }
        }
        obstacles
    }
}

/// How to get the functions of a report like this.
fn for_functions(report: &Report) -> &'static str {
    match report.benchmark.is_some() && report.elapsed == 0 {
        true => "measure both with --stacks, or pytest's --hwtally-stacks, to see which changed",
        false => "measure both with --by function to see which changed",
    }
}

/// Why the verdict on `change` may be wrong.
fn doubts(change: &Change, verdict: Verdict) -> Vec<String> {
    let title = change.title();
    let any = |is: fn(&Record) -> bool| change.base.into_iter().chain(change.new).any(is);
    let may_be_noise = change.margin.is_none() && any(|record| record.source != Source::Emulated);
    let [base, new] = [change.base, change.new].map(|record| record?.formula.as_ref());
    let doubts = [
        (
            base != new && change.record().is_metric,
            "has another formula in each report; define it alike",
        ),
        (
            verdict == Verdict::Inconclusive,
            "is past its limit by less than the noise; more runs with -r would tell",
        ),
        (
            verdict == Verdict::Exceeded && may_be_noise,
            "was measured once on each side, so its noise is unknown; use -r",
        ),
        (
            any(|record| record.status == Status::Scaled),
            "is extrapolated from part of the run; count fewer events at once",
        ),
        (
            any(|record| record.caveats.contains(&Caveat::Partial)),
            "covers only some core types or threads",
        ),
    ];
    doubts.iter().filter(|(holds, _)| *holds).map(|(_, what)| format!("{title} {what}")).collect()
}
