//! Adds up values that were counted apart: on threads, in processes, on hosts.

use crate::format::Region;
use crate::matching::Matcher;
use crate::value::{
    Cause, Caveat, Number, Record, Sampling, Scope, Source, Spread, Status, reason,
};

/// The sum of lists of records, matched by name.
#[derive(Clone, Default)]
pub(crate) struct Sums {
    lists: u64,
    matcher: Matcher,
    sums: Vec<Sum>,
}

#[derive(Clone)]
struct Sum {
    record: Record,
    /// How many lists had a value for it.
    counted: u64,
}

impl Sums {
    /// `whose` names the process that counted them, if their spread across processes is wanted.
    pub fn add(&mut self, records: &[Record], whose: Option<&str>) {
        self.lists += 1;
        self.sums.reserve_exact(records.len().saturating_sub(self.sums.len()));
        for (part, number) in records.iter().zip(self.matcher.number(records)) {
            let mut part = part.clone();
            if let (Some(whose), Some(value), None) = (whose, part.value, part.per_process) {
                part.per_process = Some(Spread::of(value.as_f64()));
                part.greatest_in = Some(whose.to_owned());
            }
            match self.sums.get_mut(number) {
                Some(sum) => sum.add(part),
                None => self.sums.push(Sum { counted: was_counted(&part).into(), record: part }),
            }
        }
    }

    pub fn finish(self) -> Vec<Record> {
        let finish = |Sum { mut record, counted }| {
            if counted > 1 {
                record.recompute();
            }
            if counted < self.lists && record.value.is_some() {
                record.caveat(Caveat::Partial);
            }
            record
        };
        self.sums.into_iter().map(finish).collect()
    }
}

/// A ratio with no value may still have sound inputs, which belong in the sum.
fn was_counted(record: &Record) -> bool {
    let Record { value, inputs, .. } = record;
    value.is_some() || !inputs.is_empty() && inputs.iter().all(|input| input.value.is_some())
}

impl Sum {
    fn add(&mut self, part: Record) {
        if !was_counted(&part) {
            return;
        }
        self.counted += 1;
        match self.counted {
            1 => self.record = part,
            _ if was_counted(&self.record) => add(&mut self.record, &part),
            _ => {}
        }
    }
}

fn add(sum: &mut Record, part: &Record) {
    let names =
        |record: &'_ Record| record.inputs.iter().map(|i| i.name.clone()).collect::<Vec<_>>();
    if sum.formula != part.formula || names(sum) != names(part) {
        let can_be_added = !sum.is_metric && !part.is_metric;
        (sum.formula, sum.inputs) = (None, Vec::new());
        if !can_be_added {
            let what = "the parts compute it in different ways";
            *sum = sum.clone().missing(reason(Cause::Undefined, what, "report them one by one"));
            return;
        }
    }
    sum.inputs.iter_mut().zip(&part.inputs).for_each(|(sum, part)| add(sum, part));

    let raw = |record: &Record| record.raw.or(record.value.and_then(Number::count));
    let enabled = |record: &Record| Some(record.running? as f64 / record.coverage.unwrap_or(1.0));
    sum.status = sum.status.max(part.status);
    sum.raw =
        both(raw(sum), raw(part), u64::saturating_add).filter(|_| sum.status == Status::Scaled);
    if sum.coverage.is_some() || part.coverage.is_some() {
        let running = both(sum.running, part.running, |a, b| a as f64 + b as f64);
        let enabled = both(enabled(sum), enabled(part), |a, b| a + b).filter(|&time| time > 0.0);
        let least = either(sum.coverage, part.coverage, f64::min);
        sum.coverage = both(running, enabled, |running, enabled| running / enabled).or(least);
    }
    sum.sampling = either(sum.sampling, part.sampling, Sampling::and);
    sum.running = both(sum.running, part.running, u64::saturating_add);
    sum.value =
        both(sum.value, part.value, |a, b| match both(a.count(), b.count(), u64::checked_add) {
            Some(Some(count)) => Number::Count(count),
            _ => Number::Real((a.as_f64() + b.as_f64()).clamp(f64::MIN, f64::MAX)),
        });
    if sum.source != part.source {
        sum.source = Source::Mixed;
    }
    if sum.scope != part.scope {
        sum.scope = Scope::Mixed;
    }
    part.caveats.iter().for_each(|&caveat| sum.caveat(caveat));

    (sum.stddev, sum.samples) = (None, Vec::new());
    sum.per_call = either(sum.per_call, part.per_call, Spread::and);
    if part.per_process.map(|spread| spread.max) > sum.per_process.map(|spread| spread.max) {
        sum.greatest_in.clone_from(&part.greatest_in);
    }
    sum.per_process = either(sum.per_process, part.per_process, Spread::and);
}

fn both<T, U>(a: Option<T>, b: Option<T>, join: impl FnOnce(T, T) -> U) -> Option<U> {
    Some(join(a?, b?))
}

fn either<T>(a: Option<T>, b: Option<T>, join: impl FnMut(T, T) -> T) -> Option<T> {
    a.into_iter().chain(b).reduce(join)
}

/// The sums of regions, by the number that [`Paths`](super::Paths) gives their path.
///
/// ```
/// use hwtally_report::Region;
/// use hwtally_report::combine::{Paths, ROOT, RegionSums};
///
/// let (mut paths, mut sums) = (Paths::default(), RegionSums::default());
/// for calls_on_a_thread in [2, 3] {
///     let region = Region { calls: calls_on_a_thread, ..Region::default() };
///     sums.add(paths.number(ROOT, "parse"), &region, None);
/// }
/// let trees = paths.trees(ROOT, &mut |path| sums.take(path));
/// assert_eq!((&*trees[0].name, trees[0].calls), ("parse", 5));
/// ```
#[derive(Clone, Default)]
pub struct RegionSums(Vec<Option<RegionSum>>);

#[derive(Clone, Default)]
struct RegionSum {
    calls: u64,
    inclusive: Sums,
    exclusive: Sums,
}

impl RegionSums {
    /// Adds `region` without its children. `whose` names the process that counted it, if the
    /// spread across processes is wanted.
    pub fn add(&mut self, path: usize, region: &Region, whose: Option<&str>) {
        if self.0.len() <= path {
            self.0.resize_with(path + 1, || None);
        }
        // A region with no calls has only reasons to give, and is no part that is lacking.
        let sum = match &mut self.0[path] {
            Some(_) if region.calls == 0 => return,
            Some(sum) if sum.calls > 0 => sum,
            empty => empty.insert(RegionSum::default()),
        };
        sum.calls = sum.calls.saturating_add(region.calls);
        sum.inclusive.add(&region.events, whose);
        sum.exclusive.add(&region.exclusive, whose);
    }

    /// Takes out the sum of a path.
    pub fn take(&mut self, path: usize) -> Option<Region> {
        let RegionSum { calls, inclusive, exclusive } = self.0.get_mut(path)?.take()?;
        let (events, exclusive) = (inclusive.finish(), exclusive.finish());
        Some(Region { calls, events, exclusive, ..Region::default() })
    }
}
