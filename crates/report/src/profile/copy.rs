//! Copies rows from one profile to another, as merging, filtering and folding do.

use super::measure::{Flaw, Value};
use super::{Builder, Cost, Frame, FrameId, Profile, Row, StackId, Thread, ThreadId};
use crate::value::{Cause, Caveat, reason};

impl Builder {
    /// An empty profile with the events, metrics and flaws of `model`, under the same numbers.
    pub(super) fn like(model: &Profile) -> Self {
        let mut builder = Self::default();
        builder.profile = Profile {
            call_stacks: model.call_stacks,
            folding: model.folding,
            selection: model.selection.clone(),
            runs: model.runs,
            values: model.values.clone(),
            events: model.events.iter().map(|event| event.with_rows(0)).collect(),
            flaws: model.flaws.clone(),
            ..Profile::default()
        };
        builder
    }

    /// Our frame for one of `from`'s.
    pub(super) fn copy_frame(&mut self, from: &Profile, frame: Frame) -> FrameId {
        let (name, object) = (from.name(frame.function), from.object(frame.function));
        self.frame(name, object, from.line(frame), frame.is_inlined)
    }

    /// Our stack for each of `from`'s that one of `rows` needs.
    fn copy_stacks(&mut self, from: &Profile, rows: &[Row]) -> Vec<Option<StackId>> {
        let mut is_needed = vec![false; from.stacks().len()];
        rows.iter().for_each(|row| is_needed[row.stack.index()] = true);
        for stack in from.stacks().rev() {
            if let Some(parent) = from.parent(stack) {
                is_needed[parent.index()] |= is_needed[stack.index()];
            }
        }
        let (mut frames, mut stacks) = (vec![None; from.frames.len()], vec![None; is_needed.len()]);
        for stack in from.stacks().filter(|stack| is_needed[stack.index()]) {
            let frame = *frames[from.frame_id(stack).index()]
                .get_or_insert_with(|| self.copy_frame(from, from.frame(stack)));
            let parent = from.parent(stack).and_then(|parent| stacks[parent.index()]);
            stacks[stack.index()] = Some(self.stack(parent, frame));
        }
        stacks
    }

    /// Adds `rows` of `from`. Each goes to the thread that `thread` makes of its own, with the cost
    /// that `convert` makes of its own.
    pub(super) fn copy_rows(
        &mut self,
        from: &Profile,
        rows: &[Row],
        thread: impl Fn(ThreadId) -> Thread,
        convert: impl Fn(Cost) -> Cost,
    ) {
        let stacks = self.copy_stacks(from, rows);
        let mut threads = vec![None; from.threads.len()];
        for &row in rows {
            let thread =
                *threads[row.thread.index()].get_or_insert_with(|| self.thread(thread(row.thread)));
            let stack = stacks[row.stack.index()].expect("it was copied for this row");
            self.add_cost(thread, stack, &convert(from.cost(row)));
        }
    }

    /// Adds all of `other`, whose events are matched by name. Its threads become those of `part`.
    /// Where only one of the two counted an event, the other's rows make every sum partial.
    pub(crate) fn add_profile(&mut self, other: &Profile, part: Option<&str>) {
        if self.profile.events.is_empty() && self.profile.threads.is_empty() {
            self.profile.runs = other.runs;
        }
        let (known, rows) = (self.profile.events.len(), self.profile.rows().len());
        let events: Vec<_> = other.events.iter().map(|event| self.join_event(event)).collect();
        let values = other.values.iter().map(|value| value.renumbered(&events));
        for value in values.collect::<Vec<Value>>() {
            let name = |value: &Value| value.name(&self.profile).to_owned();
            if !self.profile.values.iter().any(|own| name(own) == name(&value)) {
                self.profile.values.push(value);
            }
        }
        let all = self.profile.events.len();
        if rows > 0 {
            let lacking_here = self.not_counted(known..all);
            (0..rows).for_each(|row| self.add_flaws(row, lacking_here));
        }
        let lacking_there = self.not_counted((0..all).filter(|event| !events.contains(event)));
        let flaws =
            other.flaws.iter().map(|flaw| Flaw { event: events[flaw.event], ..flaw.clone() });
        let flaws: Vec<_> = flaws.map(|flaw| self.flaw(flaw)).collect();
        let factor = self.make_runs_a_multiple_of(other.runs);

        let convert = |cost: Cost| {
            let mut counts = vec![0; all];
            for (&event, count) in events.iter().zip(cost.counts) {
                counts[event] = factor(count);
            }
            let mut samples = vec![0; if cost.samples.is_empty() { 0 } else { all }];
            events.iter().zip(cost.samples).for_each(|(&event, own)| samples[event] = own);
            let own = flaws.iter().enumerate().filter(|(bit, _)| cost.flaws >> bit & 1 == 1);
            let flaws = own.fold(lacking_there, |bits, (_, bit)| bits | bit);
            Cost { counts, samples, calls: factor(cost.calls), flaws, ..cost }
        };
        let thread = |thread: ThreadId| {
            let thread = other.threads[thread.index()].clone();
            Thread { part: thread.part.or(part.map(String::from)), ..thread }
        };
        self.copy_rows(other, &other.rows().collect::<Vec<_>>(), thread, convert);
        self.profile.call_stacks &= other.call_stacks;
        self.profile.selection = self.profile.selection.take().or(other.selection.clone());
        if other.folding.is_some() {
            self.profile.folding = Some(super::Folding::Anywhere);
        }
    }

    /// The bits of the flaws of rows that did not count `events`.
    pub(super) fn not_counted(&mut self, events: impl Iterator<Item = usize>) -> u64 {
        let why = reason(Cause::NotCounted, "some parts did not count it", "count it in all");
        let flaw = |event| Flaw { event, caveat: Some(Caveat::Partial), reason: Some(why.clone()) };
        events.fold(0, |bits, event| bits | self.flaw(flaw(event)))
    }

    /// Gives means of different numbers of runs a common denominator, and returns what turns a sum
    /// of `runs` runs into one of ours.
    fn make_runs_a_multiple_of(&mut self, runs: u32) -> impl Fn(u64) -> u64 + use<> {
        let Profile { runs: own, events, rows, .. } = &mut self.profile;
        let multiples = (1..=runs).map_while(|times| own.checked_mul(times));
        let common = { multiples }.find(|common| common % runs == 0).unwrap_or(*own);
        let scale = move |from: u32| {
            move |sum: u64| {
                let scaled = u128::from(sum) * u128::from(common) / u128::from(from);
                u64::try_from(scaled).unwrap_or(u64::MAX)
            }
        };
        if common != *own {
            let counts = events.iter_mut().flat_map(|event| &mut event.counts);
            counts.chain(&mut rows.calls).for_each(|sum| *sum = scale(*own)(*sum));
            *own = common;
        }
        scale(runs)
    }
}

impl Profile {
    /// Only these rows, and only what they need.
    pub(super) fn with_rows(&self, rows: &[Row], thread: impl Fn(ThreadId) -> Thread) -> Self {
        let mut builder = Builder::like(self);
        builder.copy_rows(self, rows, thread, |cost| cost);
        builder.finish()
    }

    /// The mean of the profiles of several runs.
    pub(crate) fn mean(runs: &[&Self]) -> Self {
        let mut builder = Builder::default();
        runs.iter().for_each(|run| builder.add_profile(run, None));
        let sum = builder.finish();
        Self { runs: sum.runs.saturating_mul(runs.len() as u32).max(1), ..sum }
    }
}
