//! Keeps a profile small, by folding its cheapest contexts into their parents.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{
    Builder, Cost, FOLDED, Folding, Frame, FunctionId, Part, Profile, StackId, Thread, ThreadId,
};

/// The number of stacks past which `hwtally profile` folds. A file takes about 25 bytes for each.
pub const MOST_STACKS: usize = 350_000;

/// More than all the shares of a stack can add up to.
const PRIORITY: f64 = 1000.0;

/// What folding has kept of the whole profile. It does not hold for a part, or for a sum.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Spared {
    own_code: bool,
    pub inclusive: Vec<Inclusive>,
}

/// A function, its inclusive count of each event, their flaws, whether they may be short, and their
/// samples.
type Inclusive = (FunctionId, Vec<u64>, u64, bool, Vec<u64>);

impl Profile {
    /// This profile with at most `most` stacks, or as few as its functions allow.
    ///
    /// The cheapest stacks lose their lines. The cheapest call paths become their parent, then
    /// [`FOLDED`], then their innermost function. If many threads have the same stacks, the cheapest
    /// threads become one, with that name too. The totals stay exact, as do each function's
    /// counts and calls, and the inclusive counts of the paths that are left.
    ///
    /// ```
    /// use hwtally_report::Profile;
    ///
    /// let stacks = [("main", 90), ("main;a;b;copy", 4), ("main;c;d;copy", 6)];
    /// let small = Profile::of_stacks(&stacks).folded(3);
    /// let names: Vec<_> = small.stacks().map(|s| small.name(small.frame(s).function)).collect();
    /// assert_eq!(names, ["main", "[folded]", "copy"]);
    /// assert_eq!(small.measures()[0].weight(&small.total()), 100.0);
    /// ```
    #[must_use]
    pub fn folded(self, most: usize) -> Self {
        let has_many_rows =
            |it: &Self| it.rows().len() > most.saturating_mul(2) && it.threads.len() > 1;
        let has_many_stacks = self.call_stacks && self.stacks().len() > most;
        if !has_many_stacks && !has_many_rows(&self) {
            return self;
        }
        let (mut small, keeps_own_code) = match has_many_stacks {
            true => self.with_fewer_stacks(most),
            false => (self.clone(), true),
        };
        if has_many_rows(&small) {
            small = small.with_fewer_threads(most);
        }
        if small.is_folded() {
            let own_code = keeps_own_code && self.has_all_own_code();
            small.spared = Some(Spared { own_code, inclusive: self.inclusive_for(&small) });
        }
        small
    }

    /// Whether every stack that ended in the user's own code is still there, with its lines.
    pub(super) fn has_all_own_code(&self) -> bool {
        self.spared.as_ref().map_or(!self.is_folded(), |spared| spared.own_code)
    }

    /// Our inclusive counts of the functions of `other`.
    fn inclusive_for(&self, other: &Self) -> Vec<Inclusive> {
        let ids: FxHashMap<_, _> =
            other.functions().map(|id| ((other.name(id), other.object(id)), id)).collect();
        let spared = |Part { key, inclusive, .. }| {
            let id = ids.get(&(self.name(key), self.object(key))).filter(|_| !self.is_fold(key))?;
            Some((
                *id,
                inclusive.counts,
                inclusive.flaws,
                inclusive.may_be_short,
                inclusive.samples,
            ))
        };
        self.by_function().into_iter().filter_map(spared).collect()
    }

    /// The counts of the stacks that have [`FOLDED`].
    pub fn in_folds(&self) -> Cost {
        self.under_marker(FOLDED)
    }

    /// How much each row matters: the sum of its shares of the events.
    pub(super) fn shares(&self) -> Vec<f64> {
        let (mut shares, total) = (vec![0.0; self.rows().len()], self.total());
        for (event, &total) in self.events.iter().zip(&total.counts) {
            let pairs = shares.iter_mut().zip(&event.counts);
            pairs.for_each(|(share, &count)| *share += count as f64 / total.max(1) as f64);
        }
        shares
    }

    /// The stacks that end in the user's own code, and their parents.
    fn leading_to_own_code(&self) -> Vec<StackId> {
        let (is_own, mut leads) = (self.own_functions(), vec![false; self.stacks().len()]);
        let is_leading = |&stack: &StackId| {
            let it_does = leads[stack.index()] || is_own[self.frame(stack).function.index()];
            self.parent(stack).inspect(|parent| leads[parent.index()] |= it_does);
            it_does
        };
        self.stacks().rev().filter(is_leading).collect()
    }

    /// Also tells whether all of the user's own code is kept.
    fn with_fewer_stacks(&self, most: usize) -> (Self, bool) {
        let (path_of, paths) = self.paths();
        let (mut of_stack, mut of_path) = (vec![0.0; path_of.len()], vec![0.0; paths]);
        for (row, share) in self.rows().zip(self.shares()) {
            of_stack[row.stack.index()] += share;
        }
        for stack in self.stacks().rev() {
            let share = of_stack[stack.index()];
            // Only a call begins a fold, so that inlined code stays with the function that holds it.
            let claim = if self.frame(stack).is_inlined { f64::INFINITY } else { share };
            of_path[path_of[stack.index()]] += claim;
            self.parent(stack).inspect(|parent| of_stack[parent.index()] += share);
        }

        // A small program on a large runtime loses nothing of its own.
        let own = Some(self.leading_to_own_code()).filter(|own| own.len() <= most / 4);
        for stack in own.iter().flatten() {
            of_stack[stack.index()] += PRIORITY;
            of_path[path_of[stack.index()]] += PRIORITY;
        }

        // What a fold leaves behind takes room too, and only trying tells how much.
        let (mut ranked, mut kept) = (of_stack.clone(), most);
        loop {
            kept /= 2;
            let least = *ranked.select_nth_unstable_by(kept, |a, b| b.total_cmp(a)).1;
            let smaller = self.keeping(
                |stack| of_stack[stack.index()] > least,
                |stack| of_path[path_of[stack.index()]] > least,
            );
            if smaller.stacks().len() <= most || kept == 0 {
                return (smaller, own.is_some() && least < PRIORITY);
            }
            kept = kept.min(2 * kept * most / smaller.stacks().len());
        }
    }

    fn keeping(
        &self,
        keeps_line: impl Fn(StackId) -> bool,
        keeps_path: impl Fn(StackId) -> bool,
    ) -> Self {
        let mut builder = Builder::like(self);
        let marker = builder.marker(FOLDED);
        let mut frames = vec![[None; 2]; self.frames.len()];
        // What each stack becomes, and the fold that it is in, if any.
        let copies = self.inherited(|outer: Option<(StackId, Option<StackId>)>, stack| {
            let (parent, fold) = (outer.map(|outer| outer.0), outer.and_then(|outer| outer.1));
            let frame = self.frame(stack);
            let is_marker = |stack| self.is_fold(self.frame(stack).function);
            // An earlier fold may have calls under it that are worth keeping.
            let earlier = parent.filter(|_| self.parent(stack).is_some_and(is_marker));
            let mut begin = || earlier.unwrap_or_else(|| builder.stack(parent, marker));
            let fold = fold.or_else(|| (!keeps_path(stack)).then(&mut begin));
            if is_marker(stack) {
                return (fold.unwrap_or_else(begin), fold);
            }
            let has_line = keeps_line(stack);
            let copy = *frames[self.frame_id(stack).index()][usize::from(has_line)]
                .get_or_insert_with(|| {
                    builder
                        .copy_frame(self, Frame { line: frame.line.filter(|_| has_line), ..frame })
                });
            (builder.stack(if frame.is_inlined { parent } else { fold.or(parent) }, copy), fold)
        });
        let threads: Vec<_> = self.threads.iter().map(|own| builder.thread(own.clone())).collect();
        for row in self.rows() {
            builder.add_cost(
                threads[row.thread.index()],
                copies[row.stack.index()].0,
                &self.cost(row),
            );
        }
        let folding = Some(self.folding.unwrap_or(Folding::WholePaths));
        let rough = Self { folding, ..builder.finish() };
        // A function that only passed calls on within a fold has left a stack with no row.
        rough.with_rows(&rough.rows().collect::<Vec<_>>(), |id| rough.threads[id.index()].clone())
    }

    fn with_fewer_threads(&self, most: usize) -> Self {
        let mut threads: Vec<_> = (0..self.threads.len()).map(|index| (0.0, 0, index)).collect();
        for (row, share) in self.rows().zip(self.shares()) {
            let (sum, rows, _) = &mut threads[row.thread.index()];
            (*sum, *rows) = (*sum + share, *rows + 1);
        }
        threads.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut is_kept, mut all_rows) = (vec![false; threads.len()], 0);
        for (_, rows, index) in threads {
            all_rows += rows;
            is_kept[index] = all_rows <= most;
        }
        let thread = |thread: ThreadId| match is_kept[thread.index()] {
            true => self.threads[thread.index()].clone(),
            false => Thread::folded(),
        };
        self.with_rows(&self.rows().collect::<Vec<_>>(), thread)
    }
}
