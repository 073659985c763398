//! Keeps a profile small, by folding its cheapest contexts into their parents.

use super::{Builder, Cost, FOLDED, Folding, Frame, Profile, StackId, Thread, ThreadId};

/// The number of stacks past which `hwtally profile` folds. A file takes about 30 bytes for each.
pub const MOST_STACKS: usize = 200_000;

impl Profile {
    /// This profile with at most `most` stacks, or as few as its functions allow.
    ///
    /// The cheapest stacks lose their lines. The cheapest call paths become their parent, then
    /// [`FOLDED`], then their innermost function. If many threads have the same stacks, the cheapest
    /// threads become one, with that name too. The totals stay exact, as do each function's own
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
    pub fn folded(mut self, most: usize) -> Self {
        if self.call_stacks && self.stacks().len() > most {
            self = self.with_fewer_stacks(most);
        }
        if self.rows().len() > most.saturating_mul(2) && self.threads.len() > 1 {
            self = self.with_fewer_threads(most);
        }
        self
    }

    /// The counts of the stacks that have [`FOLDED`].
    pub fn in_folds(&self) -> Cost {
        let (is_folded, mut sum) = (self.passing_through(|f| self.is_fold(f)), Cost::default());
        let rows = self.rows().filter(|row| is_folded[row.stack.index()]);
        rows.for_each(|row| self.add_to(&mut sum, row));
        sum
    }

    /// How much each row matters: the sum of its shares of the events.
    fn shares(&self) -> Vec<f64> {
        let (mut shares, total) = (vec![0.0; self.rows().len()], self.total());
        for (event, &total) in self.events.iter().zip(&total.counts) {
            let pairs = shares.iter_mut().zip(&event.counts);
            pairs.for_each(|(share, &count)| *share += count as f64 / total.max(1) as f64);
        }
        shares
    }

    fn with_fewer_stacks(&self, most: usize) -> Self {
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
                return smaller;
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
            let is_marker = self.is_fold(frame.function);
            let begins_fold = is_marker || !keeps_path(stack);
            let fold = fold.or_else(|| begins_fold.then(|| builder.stack(parent, marker)));
            if let (true, Some(fold)) = (is_marker, fold) {
                return (fold, Some(fold));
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
