//! Keeps the engine's counts by thread, calling context and place, until the command has ended and
//! the places have their names.

use std::hash::Hash;

use hwtally::command::Events;
use hwtally_engine::{Call, Count, Counts, Recorder};
use hwtally_report::profile::{FOLDED, MOST_STACKS};
use rustc_hash::FxHashMap;

/// From so many rows on, further threads are kept as one. A build runs one compiler many times.
const MANY_ROWS: usize = 4_000_000;

/// A context is cheap if, with all that it calls, it has less than this of each count.
const CHEAP: f64 = 1e-3;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    pub name: String,
    /// A place in its process's program.
    pub program: Option<usize>,
}

/// Where something was counted.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Row {
    pub thread: u32,
    pub context: u32,
    pub place: u32,
}

/// Items, each once, and their numbers.
pub struct Numbered<T> {
    pub all: Vec<T>,
    numbers: FxHashMap<T, u32>,
}

impl<T: Clone + Eq + Hash> Numbered<T> {
    pub fn new() -> Self {
        Self { all: Vec::new(), numbers: FxHashMap::default() }
    }

    pub fn number(&mut self, item: T) -> u32 {
        *self.numbers.entry(item).or_insert_with_key(|item| {
            self.all.push(item.clone());
            self.all.len() as u32 - 1
        })
    }
}

pub struct Contexts {
    /// The parent of each, which comes before it, and the call from there. Context 0 has neither.
    pub contexts: Numbered<(u32, Option<Call>)>,
    pub threads: Numbered<Thread>,
    thread: u32,
    most_rows: usize,
    rows: Numbered<Row>,
    /// Only these are kept of each row's counts, as there may be millions of rows.
    kinds: Vec<Count>,
    counts: Vec<u64>,
    /// Their places are those that were called.
    pub calls: FxHashMap<Row, u64>,
}

impl Contexts {
    /// Unless it `keeps_all_threads` apart, it does so only until there are many rows.
    pub fn new(events: &Events, keeps_all_threads: bool) -> Self {
        let mut contexts = Numbered::new();
        contexts.all.push((0, None));
        let (threads, rows, kinds) = (Numbered::new(), Numbered::new(), events.counts());
        Self {
            contexts,
            threads,
            thread: 0,
            most_rows: if keeps_all_threads { usize::MAX } else { MANY_ROWS },
            rows,
            kinds,
            counts: Vec::new(),
            calls: FxHashMap::default(),
        }
    }

    pub fn rows(&self) -> &[Row] {
        &self.rows.all
    }

    /// For each context, whether it is a cheap one under a fold, in a profile that will be folded further.
    /// A script has many of those, and making their stacks would take most of the time.
    pub fn not_worth_a_stack(&self) -> Vec<bool> {
        let (tree, width) = (&self.contexts.all, self.kinds.len());
        if self.rows().len() <= MOST_STACKS {
            return vec![false; tree.len()];
        }
        let mut is_dear = vec![false; tree.len()];
        for kind in 0..width {
            let mut sums = vec![0.0; tree.len()];
            for (row, counts) in self.rows().iter().zip(self.counts.chunks(width)) {
                sums[row.context as usize] += counts[kind] as f64;
            }
            for (context, &(parent, _)) in tree.iter().enumerate().skip(1).rev() {
                sums[parent as usize] += sums[context];
            }
            is_dear.iter_mut().zip(&sums).for_each(|(it, sum)| *it |= *sum > CHEAP * sums[0]);
        }
        let mut is_under_fold = vec![false; tree.len()];
        for (context, &(parent, _)) in tree.iter().enumerate().skip(1) {
            let parent = parent as usize;
            is_under_fold[context] =
                is_under_fold[parent] || parent != 0 && tree[parent].1.is_none();
        }
        is_under_fold.iter().zip(is_dear).map(|(&is_under, is_dear)| is_under && !is_dear).collect()
    }

    /// Adds the counts of the row at `index` to `sum`.
    pub fn add_to(&self, sum: &mut Counts, index: usize) {
        for (&kind, &count) in self.kinds.iter().zip(&self.counts[index * self.kinds.len()..]) {
            sum[kind] = sum[kind].wrapping_add(count);
        }
    }
}

impl Recorder for Contexts {
    fn thread(&mut self, pid: u32, tid: u32, name: &str, program: Option<usize>) {
        let is_it = |known: &Thread| (known.pid, known.tid) == (pid, tid);
        let earlier = program.is_none().then(|| self.threads.all.iter().rposition(is_it)).flatten();
        let mut thread = Thread { pid, tid, name: name.into(), program };
        if self.rows.all.len() >= self.most_rows && !self.threads.all.iter().any(is_it) {
            thread = Thread { pid: 0, tid: 0, name: FOLDED.into(), program: None };
        }
        self.thread = earlier.map_or_else(|| self.threads.number(thread), |earlier| earlier as u32);
    }

    fn context(&mut self, parent: u32, call: Option<Call>) -> u32 {
        self.contexts.number((parent, call))
    }

    fn add_calls(&mut self, context: u32, target: usize, times: u64) {
        *self
            .calls
            .entry(Row { thread: self.thread, context, place: target as u32 })
            .or_default() += times;
    }

    fn add(&mut self, place: usize, each: &Counts, runs: &[(u32, u64)]) {
        let width = self.kinds.len();
        for &(context, times) in
            runs.iter().filter(|_| self.kinds.iter().any(|&kind| each[kind] != 0))
        {
            let row = self.rows.number(Row { thread: self.thread, context, place: place as u32 });
            self.counts.resize(width * self.rows.all.len(), 0);
            for (sum, &kind) in self.counts[width * row as usize..].iter_mut().zip(&self.kinds) {
                *sum = sum.wrapping_add(each[kind].wrapping_mul(times));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_cheap_contexts_under_a_fold_of_a_large_profile_get_no_stack() {
        let reading = hwtally::Counter::new(["wall-time"]).unwrap().reading();
        let kinds = vec![Count::Instructions];
        let mut all = Contexts { kinds, ..Contexts::new(&Events::of(&reading), false) };
        let way = hwtally_engine::Way::Call;
        let call = |target| Some(Call { way, site: 0, target, is_recursive: false });
        let [outside, fold] = [call(1), None].map(|call| all.context(0, call));
        let [cheap, caller] = [2, 3].map(|target| all.context(fold, call(target)));
        let dear = all.context(caller, call(4));
        let mut one = Counts::ZERO;
        one[Count::Instructions] = 1;
        all.add(0, &one, &[(outside, 1), (cheap, 1), (dear, 1_000_000)]);
        assert_eq!(all.not_worth_a_stack(), [false; 6]);
        (0..MOST_STACKS).for_each(|place| all.add(place, &one, &[(fold, 1)]));
        assert_eq!(all.not_worth_a_stack(), [false, false, false, true, false, false]);
    }

    #[test]
    fn late_threads_are_kept_as_one_and_lose_no_count() {
        let reading = hwtally::Counter::new(["wall-time"]).unwrap().reading();
        let kinds = vec![Count::Instructions];
        let mut all =
            Contexts { most_rows: 2, kinds, ..Contexts::new(&Events::of(&reading), false) };
        let mut one = Counts::ZERO;
        one[Count::Instructions] = 1;
        for tid in [1, 2, 3, 4, 1] {
            all.thread(1, tid, "worker", Some(0));
            all.add(0, &one, &[(0, tid.into())]);
        }
        let count = |(index, row): (usize, &Row)| {
            let mut sum = Counts::ZERO;
            all.add_to(&mut sum, index);
            (all.threads.all[row.thread as usize].tid, sum[Count::Instructions])
        };
        assert_eq!(
            all.rows().iter().enumerate().map(count).collect::<Vec<_>>(),
            [(1, 2), (2, 2), (0, 7)]
        );
    }
}
