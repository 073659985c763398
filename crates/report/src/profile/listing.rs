//! Format 1's list of functions, which spells out every value: from a profile, and back.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::builder::leaves;
use super::parts::Sums;
use super::{Builder, Cost, FunctionId, Profile, Thread};
use crate::value::{Number, Record, without_spare_room};

/// No run has more events than this, and a profile takes room for each in every row.
const MOST_VALUES: usize = 256;

/// One function's share, without that of the functions it calls.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Function {
    /// The demangled symbol.
    pub name: String,
    /// The program or library that holds it.
    pub object: String,
    /// What it counted.
    #[serde(deserialize_with = "without_spare_room")]
    pub events: Vec<Record>,
    /// The same line by line, as far as there is debug information.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<Line>,
}

/// One source line's share of a function. Inlined code has the line that it was written on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Line {
    /// The path of the source file.
    pub file: String,
    /// Its number there, from 1.
    pub line: u32,
    /// What it counted.
    #[serde(deserialize_with = "without_spare_room")]
    pub events: Vec<Record>,
}

impl Profile {
    /// The own counts of each function, the costliest first, as [`Report::functions`](crate::Report::functions) lists them:
    /// inlined code belongs to the function that holds it, and to the line that it was written on.
    pub fn function_list(&self, with_lines: bool) -> Vec<Function> {
        let holders = self.inherited(|outer: Option<FunctionId>, stack| {
            let frame = self.frame(stack);
            outer.filter(|_| frame.is_inlined).unwrap_or(frame.function)
        });
        let (mut sums, mut lines) = (Sums::default(), Vec::<BTreeMap<_, Cost>>::new());
        for row in self.rows() {
            let number = sums.number(holders[row.stack.index()]);
            self.add_to(&mut sums.list[number].1, row);
            lines.resize_with(sums.list.len(), BTreeMap::new);
            if let Some(line) = self.line(self.frame(row.stack)).filter(|_| with_lines) {
                let cost = lines[number].entry(line).or_default();
                self.add_to(cost, row);
                cost.may_be_short = self.is_folded();
            }
        }
        let measures = self.measures();
        let mut all: Vec<_> = sums.list.into_iter().zip(lines).collect();
        all.sort_by_cached_key(|((_, cost), _)| {
            Reverse(measures.first().map(|first| first.weight(cost) as u64))
        });
        let records = |cost: &Cost| measures.iter().map(|measure| measure.record(cost)).collect();
        let line = |((file, line), cost): ((&str, _), _)| Line {
            file: file.into(),
            line,
            events: records(&cost),
        };
        let function = |((function, cost), lines): ((_, _), BTreeMap<_, _>)| Function {
            name: self.name(function).into(),
            object: self.object(function).into(),
            events: records(&cost),
            lines: lines.into_iter().map(line).collect(),
        };
        all.into_iter().map(function).collect()
    }

    /// The profile of the counts that `functions` lists as the means of so many `runs`.
    pub(crate) fn of_function_list(functions: &[Function], runs: u32) -> Self {
        let (mut values, mut known) = (Vec::new(), rustc_hash::FxHashSet::default());
        for record in functions.iter().flat_map(|function| &function.events) {
            let adds_up = |leaf: &&Record| leaf.value.is_some() && !leaf.is_metric;
            if values.len() < MOST_VALUES
                && leaves(record).iter().all(adds_up)
                && known.insert(&record.name)
            {
                values.push(record.clone());
            }
        }
        let mut builder = Builder::new(&values).without_call_stacks().mean_of(runs);
        let thread = builder.thread(Thread::default());
        for Function { name, object, events, lines } in functions {
            let mut add = |line, records: &[Record]| {
                let frame = builder.frame(name, object, line, false);
                let stack = builder.stack(None, frame);
                builder.add_records(thread, stack, records);
            };
            let (mut rest, mut has_rest) = (sums_of_runs(events, runs), lines.is_empty());
            for Line { file, line, events } in lines {
                let sums = sums_of_runs(events, runs);
                add(Some((file, *line)), &sums);
                for rest in &mut rest {
                    let taken = sums.iter().find(|sum| sum.name == rest.name).and_then(count);
                    rest.value = count(rest)
                        .map(|all| Number::Count(all.saturating_sub(taken.unwrap_or(0))));
                }
            }
            has_rest |= rest.iter().any(|rest| count(rest) != Some(0));
            if has_rest {
                add(None, &rest);
            }
        }
        builder.finish()
    }
}

fn count(record: &Record) -> Option<u64> {
    record.value?.count()
}

/// The events among these means of `runs` runs, each with the sum of those runs.
fn sums_of_runs(means: &[Record], runs: u32) -> Vec<Record> {
    let sum = |mean: Number| match mean {
        Number::Count(count) => Number::Count(count.saturating_mul(runs.into())),
        Number::Real(real) => Number::Count((real * f64::from(runs)).round() as u64),
    };
    let events = means.iter().flat_map(leaves);
    events.map(|event| Record { value: event.value.map(sum), ..event.clone() }).collect()
}
