//! The judgement of two suites: that of each benchmark, paired by name.

pub mod render;

use std::collections::HashMap;
use std::path::Path;

use hwtally_report::{Report, Suite};
use serde::Serialize;

use super::change::{Change, Verdict};
use super::comparison::{Comparison, REMOVAL_REMEDY, Rules, Run};
use super::limit::Limit;

/// A note that concerns more benchmarks names only so many.
const MOST_NAMED: usize = 3;

#[derive(Serialize)]
pub struct SuiteComparison<'a> {
    format: u32,
    pub verdict: Verdict,
    /// The two folders or files.
    pub base: String,
    pub new: String,
    /// The worst first.
    pub benchmarks: Vec<Benchmark<'a>>,
    /// Why it cannot judge. Like the warnings, these are of all benchmarks, each once.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Benchmark<'a> {
    pub name: &'a str,
    pub presence: Presence,
    pub verdict: Verdict,
    /// `None` unless both suites have it.
    pub comparison: Option<Comparison<'a>>,
    /// Its new report, or else the base's.
    #[serde(skip)]
    pub report: &'a Report,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Presence {
    Both,
    Added,
    Removed,
}

impl<'a> SuiteComparison<'a> {
    pub fn new(paths: [&Path; 2], [base, new]: [&'a Suite; 2], rules: Rules) -> Self {
        let [of_base, of_new] = [base, new].map(|suite| suite.iter().collect::<HashMap<_, _>>());
        let names = new.iter().chain(base.iter().filter(|(name, _)| !of_new.contains_key(name)));
        let (mut errors, mut warnings) = (Notes::default(), Notes::default());
        let mut is_used = vec![false; rules.limits.len()];
        let mut judge = |(name, report): (&'a str, &'a Report)| {
            let reports = [&of_base, &of_new].map(|suite| suite.get(name).copied());
            let mut limits = Vec::new();
            for (limit, is_used) in rules.limits.iter().zip(&mut is_used) {
                let own = limit.in_benchmark(name, reports.into_iter().flatten());
                *is_used |= !own.is_empty();
                limits.extend(own);
            }
            let benchmark =
                Benchmark::new(name, paths, reports, report, Rules { limits: &limits, ..rules });
            if let Some(comparison) = &benchmark.comparison {
                comparison.errors.iter().for_each(|error| errors.add(error, name));
                comparison.warnings.iter().for_each(|warning| warnings.add(warning, name));
            } else if benchmark.verdict == Verdict::CannotJudge {
                let what = format!("a benchmark under a limit is gone from {}", paths[1].display());
                errors.add(&format!("{what}; {REMOVAL_REMEDY}"), name);
            }
            benchmark
        };
        let mut benchmarks: Vec<_> = names.map(&mut judge).collect();
        benchmarks.sort_by(|a, b| b.verdict.cmp(&a.verdict).then(b.rise().total_cmp(&a.rise())));

        let pairs = benchmarks.iter().filter(|it| it.presence == Presence::Both).count();
        let (mut errors, warnings) = (errors.finish(None), warnings.finish(Some(pairs)));
        let [base, new] = paths.map(|path| path.display().to_string());
        if pairs == 0 {
            errors.push(format!(
                "no benchmark is in both {base} and {new}; measure the same suite in both"
            ));
        }
        let unused = rules.limits.iter().zip(is_used).filter(|(_, is_used)| !is_used);
        errors.extend(unused.map(|(Limit { subject, .. }, _)| {
            format!("no benchmark has {subject}; write a limit like EVENT=1% or EVENT@BENCHMARK=1%")
        }));
        let worst = benchmarks.iter().map(|it| it.verdict).max().unwrap_or(Verdict::Passed);
        let verdict = if errors.is_empty() { worst } else { Verdict::CannotJudge };
        Self { format: 1, verdict, base, new, benchmarks, errors, warnings }
    }

    /// Whether any value was held against a limit.
    pub fn has_limits(&self) -> bool {
        self.benchmarks.iter().flat_map(Benchmark::changes).any(|change| !change.limits.is_empty())
    }
}

impl<'a> Benchmark<'a> {
    fn new(
        name: &'a str,
        paths: [&Path; 2],
        reports: [Option<&'a Report>; 2],
        report: &'a Report,
        rules: Rules,
    ) -> Self {
        let (presence, verdict, comparison) = match reports {
            [Some(base), Some(new)] => {
                let comparison =
                    Comparison::new([Run::new(paths[0], base), Run::new(paths[1], new)], rules);
                (Presence::Both, comparison.verdict, Some(comparison))
            }
            [None, _] => (Presence::Added, Verdict::Passed, None),
            _ if rules.limits.is_empty() || rules.allows_removed => {
                (Presence::Removed, Verdict::Passed, None)
            }
            _ => (Presence::Removed, Verdict::CannotJudge, None),
        };
        Self { name, presence, verdict, comparison, report }
    }

    /// Those with a limit, or if it has none, those of its totals. The worst comes first.
    pub fn changes(&self) -> Vec<&Change<'a>> {
        let all = || self.comparison.iter().flat_map(|comparison| &comparison.changes);
        let has_limits = all().any(|change| !change.limits.is_empty());
        let is_shown =
            |it: &&Change| if has_limits { !it.limits.is_empty() } else { it.region.is_empty() };
        let mut changes: Vec<_> = all().filter(is_shown).collect();
        changes.sort_by_key(|change| std::cmp::Reverse(verdict_of(change)));
        changes
    }

    /// The greatest of those changes that have its verdict, in percent and towards their limits.
    fn rise(&self) -> f64 {
        let changes = self.changes();
        let worst = changes.first().and_then(|change| verdict_of(change));
        let rise = |change: &&Change| {
            let direction = change.limits.first().map_or(1.0, |limit| limit.percent.signum());
            let from_zero = change.difference.map(|difference| difference.as_f64() * f64::MAX);
            Some(change.percent.or(from_zero)? * direction)
        };
        let alike = changes.iter().filter(|change| verdict_of(change) == worst);
        alike.filter_map(rise).reduce(f64::max).unwrap_or(f64::NEG_INFINITY)
    }
}

/// `None` if it has no limit.
pub fn verdict_of(change: &Change) -> Option<Verdict> {
    change.limits.iter().map(|limit| limit.verdict).max()
}

/// Texts in order of first appearance, each with the benchmarks that it is about.
#[derive(Default)]
struct Notes<'a> {
    all: Vec<(String, Vec<&'a str>)>,
    places: HashMap<String, usize>,
}

impl<'a> Notes<'a> {
    fn add(&mut self, text: &str, benchmark: &'a str) {
        let place = *self.places.entry(text.into()).or_insert_with(|| {
            self.all.push((text.into(), Vec::new()));
            self.all.len() - 1
        });
        self.all[place].1.push(benchmark);
    }

    /// A note about `all` of several benchmarks names none.
    fn finish(self, all: Option<usize>) -> Vec<String> {
        let note = |(text, names): (String, Vec<&str>)| match names.len() {
            count @ 2.. if Some(count) == all => text,
            ..=MOST_NAMED => format!("{}: {text}", names.join(", ")),
            count => format!(
                "{} and {} more: {text}",
                names[..MOST_NAMED].join(", "),
                count - MOST_NAMED
            ),
        };
        self.all.into_iter().map(note).collect()
    }
}
