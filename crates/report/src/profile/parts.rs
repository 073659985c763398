//! A profile's counts by function, line, thread and process, and a function's callers and callees.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::{Cost, FunctionId, Profile, StackId, StringId, Thread};

/// The counts of a function or a line.
#[derive(Clone, Debug)]
pub struct Part<K> {
    /// Which one it is.
    pub key: K,
    /// What fell in it.
    pub own: Cost,
    /// The same with all that it called or inlined. Recursion is counted once.
    pub inclusive: Cost,
}

/// A function, and a source file and line in it.
pub type SourceLine = (FunctionId, StringId, u32);

/// How a function's inclusive counts divide, in two ways that each add up to them.
#[derive(Clone, Debug, Default)]
pub struct Neighbours {
    /// By who made the outermost call, which is nobody where a stack begins with the function. The
    /// calls are those of the function by that caller, recursive ones too.
    pub callers: Vec<(Option<FunctionId>, Cost)>,
    /// By what the innermost call went on to, with the calls of that. `None` has the own counts.
    pub callees: Vec<(Option<FunctionId>, Cost)>,
}

/// Sums by key, in order of first appearance.
pub(super) struct Sums<K> {
    numbers: FxHashMap<K, usize>,
    pub list: Vec<(K, Cost)>,
}

impl<K> Default for Sums<K> {
    fn default() -> Self {
        Self { numbers: FxHashMap::default(), list: Vec::new() }
    }
}

impl<K: Clone + Eq + Hash> Sums<K> {
    pub fn number(&mut self, key: K) -> usize {
        *self.numbers.entry(key).or_insert_with_key(|key| {
            self.list.push((key.clone(), Cost::default()));
            self.list.len() - 1
        })
    }

    pub fn of(&mut self, key: K) -> &mut Cost {
        let number = self.number(key);
        &mut self.list[number].1
    }
}

impl Profile {
    /// The counts and calls of each function, in no order. An inlined function has its own.
    ///
    /// ```
    /// let stacks = [("main;fib", 10), ("main;fib;fib", 20), ("main;fib;fib;add", 5)];
    /// let profile = hwtally_report::Profile::of_stacks(&stacks);
    /// let (count, all) = (&profile.measures()[0], profile.by_function());
    /// let fib = all.iter().find(|part| profile.name(part.key) == "fib").expect("it ran");
    /// assert_eq!((count.weight(&fib.own), count.weight(&fib.inclusive)), (30.0, 35.0));
    /// ```
    pub fn by_function(&self) -> Vec<Part<FunctionId>> {
        let mut parts = self.by_key(|stack| Some(self.frame(stack).function));
        let spared = self.spared.iter().flat_map(|spared| &spared.inclusive);
        let spared: FxHashMap<_, _> = spared.map(|entry| (entry.0, entry)).collect();
        for Part { key, own, inclusive } in &mut parts {
            if let Some((_, counts, flaws, may_be_short, samples)) =
                spared.get(key).copied().cloned()
            {
                *inclusive = Cost { counts, samples, calls: own.calls, flaws, may_be_short };
            }
        }
        parts
    }

    /// As [`Profile::by_function`], for each line that is known.
    pub fn by_line(&self) -> Vec<Part<SourceLine>> {
        let mut lines = self.by_key(|stack| {
            let frame = self.frame(stack);
            frame.line.map(|(file, line)| (frame.function, file, line))
        });
        for Part { own, inclusive, .. } in &mut lines {
            own.may_be_short = self.is_folded();
            inclusive.may_be_short |= self.is_folded();
        }
        lines
    }

    fn by_key<K: Copy + Eq + Hash>(&self, key: impl Fn(StackId) -> Option<K>) -> Vec<Part<K>> {
        let mut own = Sums::default();
        let numbers: Vec<_> = self.stacks().map(|stack| Some(own.number(key(stack)?))).collect();
        for row in self.rows() {
            numbers[row.stack.index()].inspect(|&number| self.add_to(&mut own.list[number].1, row));
        }
        let part = |(key, own): (K, Cost)| Part {
            key,
            inclusive: Cost { calls: own.calls, ..Cost::default() },
            own,
        };
        let mut parts: Vec<_> = own.list.into_iter().map(part).collect();

        // A fold may hide any function that is not seen above it.
        let (mut folds, mut all_folds) = (vec![0_usize; numbers.len()], 0);
        for stack in self.stacks().rev() {
            let is_fold = usize::from(self.is_fold(self.frame(stack).function));
            let within = folds[stack.index()] + is_fold;
            (folds[stack.index()], all_folds) = (within, all_folds + is_fold);
            self.parent(stack).inspect(|parent| folds[parent.index()] += within);
        }
        let (costs, mut folds_below) = (self.inclusive_costs(), vec![0; parts.len()]);
        for stack in self.outermost(&numbers, parts.len()) {
            let number = numbers[stack].expect("only such stacks are outermost");
            parts[number].inclusive.include(&costs[stack]);
            folds_below[number] += folds[stack];
        }
        let is_cut = self.is_notably_cut();
        for (part, below) in parts.iter_mut().zip(folds_below) {
            part.inclusive.may_be_short = is_cut || below < all_folds;
        }
        parts
    }

    /// The indices of the stacks that have a key, of which there are `keys`, that no parent has.
    fn outermost(&self, key_of: &[Option<usize>], keys: usize) -> Vec<usize> {
        // Numbers the stacks so that those within one follow it, up to its `end`.
        let mut sizes = vec![1; key_of.len()];
        for stack in self.stacks().rev() {
            self.parent(stack).inspect(|parent| sizes[parent.index()] += sizes[stack.index()]);
        }
        let (mut order, mut next, mut next_root) = (vec![0; sizes.len()], vec![0; sizes.len()], 0);
        for stack in self.stacks() {
            let free =
                self.parent(stack).map_or(&mut next_root, |parent| &mut next[parent.index()]);
            let position = *free;
            *free += sizes[stack.index()];
            (order[position], next[stack.index()]) = (stack.index(), position + 1);
        }
        let mut ends = vec![0; keys];
        let is_outermost = |&(position, stack): &(usize, usize)| {
            let key = key_of[stack].filter(|&key| ends[key] <= position);
            key.inspect(|&key| ends[key] = position + sizes[stack]).is_some()
        };
        order.into_iter().enumerate().filter(is_outermost).map(|(_, stack)| stack).collect()
    }

    /// The counts of each thread.
    pub fn by_thread(&self) -> Vec<(&Thread, Cost)> {
        let mut sums: Vec<_> =
            self.threads.iter().map(|thread| (thread, Cost::default())).collect();
        self.rows().for_each(|row| self.add_to(&mut sums[row.thread.index()].1, row));
        sums
    }

    /// The counts of each program that a process ran, under one of its threads.
    pub fn by_process(&self) -> Vec<(&Thread, Cost)> {
        let (mut sums, mut firsts) = (Sums::default(), Vec::new());
        for (thread, cost) in self.by_thread() {
            *sums.of((&thread.part, thread.pid, &thread.program)) += &cost;
            firsts.resize(sums.list.len(), thread);
        }
        firsts.into_iter().zip(sums.list).map(|(thread, (_, cost))| (thread, cost)).collect()
    }

    /// The callers and callees of a function.
    ///
    /// ```
    /// let stacks = [("main;read;copy", 10), ("main;write;copy", 30), ("main;write", 5)];
    /// let profile = hwtally_report::Profile::of_stacks(&stacks);
    /// let callers = profile.neighbours(profile.find("copy")?[0]).callers;
    /// let (caller, cost) = &callers[1];
    /// assert_eq!(caller.map(|caller| profile.name(caller)), Some("write"));
    /// assert_eq!(profile.measures()[0].weight(cost), 30.0);
    /// # Ok::<(), hwtally_report::profile::names::NoMatch>(())
    /// ```
    pub fn neighbours(&self, function: FunctionId) -> Neighbours {
        let last = |stack| self.frame(stack).function;
        // For each stack that has the function: the caller and the callee that its counts go to.
        let around = self.inherited(|outer: Option<Option<(_, Option<_>)>>, stack| {
            match (outer.flatten(), last(stack) == function) {
                (None, false) => None,
                (None, true) => Some((self.parent(stack).map(last), None)),
                (Some((caller, _)), true) => Some((caller, None)),
                (Some((caller, callee)), false) => Some((caller, callee.or(Some(last(stack))))),
            }
        });
        let (mut callers, mut callees) = (Sums::default(), Sums::default());
        for row in self.rows() {
            let Some((caller, callee)) = around[row.stack.index()] else { continue };
            let (cost, parent) = (self.cost(row), self.parent(row.stack).map(last));
            callers.of(caller).include(&cost);
            callees.of(callee).include(&cost);
            if callee.is_none() {
                callers.of(parent).add_calls(&cost);
            }
            if parent == Some(function) {
                callees.of(Some(last(row.stack))).add_calls(&cost);
            }
        }
        let is_short = self.is_folded() || self.is_notably_cut();
        for (other, cost) in &mut callees.list {
            cost.may_be_short = is_short && other.is_some();
        }
        callers.list.iter_mut().for_each(|(_, cost)| cost.may_be_short = is_short);
        Neighbours { callers: callers.list, callees: callees.list }
    }
}
