//! Makes a profile, and keeps each of its strings, functions, frames and stacks once.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::measure::{Derived, Event, Flaw, Value};
use super::tables::FunctionNames;
use super::{
    Cost, FOLDED, Folding, Frame, FrameId, FunctionId, Profile, StackId, StringId, Thread, ThreadId,
};
use crate::value::{Caveat, Record, Scope, Source, Status};

/// Past so many stacks a builder folds new contexts as they come, and past so many rows it takes new
/// threads for one. It then holds about half a gigabyte.
const ROOM: usize = if cfg!(test) { 20_000 } else { 6_000_000 };

/// Makes a [`Profile`]. The [module](super) has an example.
///
/// What is given twice has one number, and what is added twice is summed. Only [`Builder::frame`]
/// and [`Builder::thread`] look at text, so keep the numbers that they give. Past six million stacks,
/// new contexts are [folded](Profile::folded) as they come.
#[derive(Debug, Default)]
pub struct Builder {
    pub(super) profile: Profile,
    strings: FxHashMap<String, StringId>,
    functions: FxHashMap<FunctionNames, usize>,
    frames: FxHashMap<Frame, usize>,
    threads: FxHashMap<Thread, usize>,
    stacks: FxHashMap<(Option<StackId>, FrameId), StackId>,
    rows: FxHashMap<(ThreadId, StackId), u32>,
}

/// The index of `item` in `list`, which it joins if it is new.
fn intern<T: Clone + Eq + Hash>(
    known: &mut FxHashMap<T, usize>,
    list: &mut Vec<T>,
    item: T,
) -> usize {
    *known.entry(item).or_insert_with_key(|item| {
        list.push(item.clone());
        list.len() - 1
    })
}

/// The values without a formula that `record` is made of.
pub(super) fn leaves(record: &Record) -> Vec<&Record> {
    match record.inputs.is_empty() {
        true => vec![record],
        false => record.inputs.iter().flat_map(leaves).collect(),
    }
}

impl Builder {
    /// A profile of these events and metrics. Their pedigree is taken and their numbers are not.
    /// One that is missing, or needs one that is, is left out.
    pub fn new(values: &[Record]) -> Self {
        let mut builder = Self::default();
        for record in values {
            if leaves(record).iter().all(|leaf| leaf.value.is_some()) {
                let value = builder.value(record);
                builder.profile.values.push(value);
            }
        }
        builder
    }

    /// Says that the stacks have no callers: each is a function and those inlined into it.
    #[must_use]
    pub fn without_call_stacks(mut self) -> Self {
        self.profile.call_stacks = false;
        self
    }

    /// Says that the counts of so many runs will be added, and that their mean is wanted.
    #[must_use]
    pub fn mean_of(mut self, runs: u32) -> Self {
        self.profile.runs = runs.max(1);
        self
    }

    /// The names of the events that [`Builder::add`] takes counts of: the values without a formula
    /// and the inputs of the others, each once, in order of first appearance.
    pub fn events(&self) -> impl ExactSizeIterator<Item = &str> {
        self.profile.events.iter().map(|event| &*event.name)
    }

    fn value(&mut self, record: &Record) -> Value {
        match &record.formula {
            Some(formula) if !record.inputs.is_empty() => Value::Derived(Derived {
                name: record.name.clone(),
                unit: record.unit.clone(),
                metric: record.is_metric,
                formula: formula.clone(),
                inputs: record.inputs.iter().map(|input| self.value(input)).collect(),
            }),
            _ => Value::Event(self.join_event(&Event {
                name: record.name.clone(),
                status: record.status,
                source: record.source,
                scope: record.scope,
                caveats: record.caveats.clone(),
                unit: record.unit.clone(),
                counts: Vec::new(),
                sampling: None,
            })),
        }
    }

    /// The number of our event of that name, which becomes as weak as `other`.
    pub(super) fn join_event(&mut self, other: &Event) -> usize {
        let Profile { events, rows, .. } = &mut self.profile;
        let Some(number) = events.iter().position(|event| event.name == other.name) else {
            events.push(other.with_rows(rows.stack.len()));
            return events.len() - 1;
        };
        let event = &mut events[number];
        event.status = event.status.max(other.status);
        event.source = if event.source == other.source { other.source } else { Source::Mixed };
        event.scope = if event.scope == other.scope { other.scope } else { Scope::Mixed };
        other.caveats.iter().for_each(|&caveat| event.caveat(caveat));
        other.sampling.iter().for_each(|sampling| self.set_period(number, sampling.period));
        number
    }

    fn string(&mut self, text: &str) -> StringId {
        self.strings.get(text).copied().unwrap_or_else(|| {
            let string = StringId::new(self.profile.strings.len());
            self.profile.strings.push(text.into());
            self.strings.insert(text.into(), string);
            string
        })
    }

    /// A place in `function` of `object`: its source file and line, and whether it was inlined.
    pub fn frame(
        &mut self,
        function: &str,
        object: &str,
        line: Option<(&str, u32)>,
        is_inlined: bool,
    ) -> FrameId {
        let names = (self.string(function), self.string(object));
        let function = intern(&mut self.functions, &mut self.profile.functions, names);
        let line = line.map(|(file, line)| (self.string(file), line));
        let frame = Frame { function: FunctionId::new(function), line, is_inlined };
        FrameId::new(intern(&mut self.frames, &mut self.profile.frames, frame))
    }

    /// The frame of [`RECURSION`](super::RECURSION) or of [`FOLDED`](super::FOLDED).
    pub fn marker(&mut self, name: &str) -> FrameId {
        self.frame(name, "", None, false)
    }

    /// The stack that is `parent`, if there is one, and then `frame`.
    pub fn stack(&mut self, parent: Option<StackId>, frame: FrameId) -> StackId {
        if self.stacks.len() < ROOM || self.stacks.contains_key(&(parent, frame)) {
            return self.plain_stack(parent, frame);
        }
        self.profile.folding = Some(Folding::Anywhere);
        let frame = Frame { line: None, ..self.profile.frames[frame.index()] };
        let parent = if frame.is_inlined { parent } else { Some(self.fold_for(parent)) };
        match parent.filter(|_| self.profile.is_fold(frame.function)) {
            Some(fold) => fold,
            None => {
                let frame = intern(&mut self.frames, &mut self.profile.frames, frame);
                self.plain_stack(parent, FrameId::new(frame))
            }
        }
    }

    /// The fold that takes the callees of `caller`. When even folds abound, one takes them all.
    fn fold_for(&mut self, caller: Option<StackId>) -> StackId {
        let caller = caller.filter(|_| self.stacks.len() < ROOM + ROOM / 2);
        let profile = &self.profile;
        let outward = std::iter::successors(caller, |&stack| profile.parent(stack));
        let mut called = outward.filter(|&stack| !profile.frame(stack).is_inlined).take(2);
        let known = called.find(|&stack| profile.is_fold(profile.frame(stack).function));
        drop(called);
        known.unwrap_or_else(|| {
            let marker = self.marker(FOLDED);
            self.plain_stack(caller, marker)
        })
    }

    fn plain_stack(&mut self, parent: Option<StackId>, frame: FrameId) -> StackId {
        let stacks = &mut self.profile.stacks;
        *self.stacks.entry((parent, frame)).or_insert_with(|| {
            stacks.parent.push(parent);
            stacks.frame.push(frame);
            StackId::new(stacks.frame.len() - 1)
        })
    }

    /// The number of a thread.
    pub fn thread(&mut self, thread: Thread) -> ThreadId {
        let has_room = self.rows.len() < ROOM || self.threads.contains_key(&thread);
        let thread = if has_room { thread } else { Thread::folded() };
        ThreadId::new(intern(&mut self.threads, &mut self.profile.threads, thread))
    }

    fn row(&mut self, thread: ThreadId, stack: StackId) -> usize {
        let Profile { rows, events, .. } = &mut self.profile;
        *self.rows.entry((thread, stack)).or_insert_with(|| {
            rows.thread.push(thread);
            rows.stack.push(stack);
            rows.calls.push(0);
            for Event { counts, sampling, .. } in events {
                counts.push(0);
                sampling.iter_mut().for_each(|sampling| sampling.samples.push(0));
            }
            rows.stack.len() as u32 - 1
        }) as usize
    }

    /// Adds to a stack's own counts, one for each of [`Builder::events`].
    pub fn add(&mut self, thread: ThreadId, stack: StackId, counts: &[u64]) {
        if counts.iter().any(|&count| count != 0) {
            let row = self.row(thread, stack);
            self.add_counts(row, counts);
        }
    }

    fn add_counts(&mut self, row: usize, counts: &[u64]) {
        for (event, &count) in self.profile.events.iter_mut().zip(counts) {
            event.counts[row] = event.counts[row].saturating_add(count);
        }
    }

    /// Adds a cost that has our events and flaws.
    pub(super) fn add_cost(&mut self, thread: ThreadId, stack: StackId, cost: &Cost) {
        let row = self.row(thread, stack);
        self.add_counts(row, &cost.counts);
        for (event, &samples) in self.profile.events.iter_mut().zip(&cost.samples) {
            if let Some(sum) = event.sampling.as_mut().map(|own| &mut own.samples[row]) {
                *sum = sum.saturating_add(samples);
            }
        }
        let calls = &mut self.profile.rows.calls[row];
        *calls = calls.saturating_add(cost.calls);
        self.add_flaws(row, cost.flaws);
    }

    /// As [`Builder::add`] but far slower, for counts that may be missing or have a caveat of
    /// their own. Every sum that has this stack's counts then says so.
    pub fn add_records(&mut self, thread: ThreadId, stack: StackId, records: &[Record]) {
        let row = self.row(thread, stack);
        let leaves: Vec<_> = records.iter().flat_map(leaves).collect();
        for event in 0..self.profile.events.len() {
            let Event { name, status, caveats, counts, .. } = &mut self.profile.events[event];
            let Some(record) = leaves.iter().find(|leaf| leaf.name == *name) else {
                let bit = self.not_counted(event..=event);
                self.add_flaws(row, bit);
                continue;
            };
            if let Some(value) = record.value {
                let count = value.count().unwrap_or(value.as_f64().round() as u64);
                counts[row] = counts[row].saturating_add(count);
                *status = record.status.max(*status).min(Status::Modelled);
            }
            let own = record.caveats.iter().filter(|caveat| !caveats.contains(caveat));
            let own = own.map(|&caveat| Flaw { event, caveat: Some(caveat), reason: None });
            let missing =
                record.reason.clone().map(|why| Flaw { event, caveat: None, reason: Some(why) });
            for flaw in own.chain(missing).collect::<Vec<_>>() {
                let bit = self.flaw(flaw);
                self.add_flaws(row, bit);
            }
        }
    }

    /// The bit of `flaw`. When all are taken, its whole event is approximate instead.
    pub(super) fn flaw(&mut self, flaw: Flaw) -> u64 {
        let Profile { flaws, events, .. } = &mut self.profile;
        let bit = flaws.iter().position(|known| *known == flaw).unwrap_or(flaws.len());
        if bit == u64::BITS as usize {
            events[flaw.event].caveat(Caveat::Approximate);
            return 0;
        }
        flaws.extend((bit == flaws.len()).then_some(flaw));
        1 << bit
    }

    pub(super) fn add_flaws(&mut self, row: usize, bits: u64) {
        let flaws = &mut self.profile.rows.flaws;
        if bits != 0 {
            flaws.resize(flaws.len().max(row + 1), 0);
            flaws[row] |= bits;
        }
    }

    /// Adds calls of the function in which `stack` ends, at any of its lines.
    pub fn add_calls(&mut self, thread: ThreadId, stack: StackId, calls: u64) {
        if calls != 0 {
            let row = self.row(thread, stack);
            let sum = &mut self.profile.rows.calls[row];
            *sum = sum.saturating_add(calls);
        }
    }

    /// The profile.
    pub fn finish(self) -> Profile {
        let mut profile = self.profile;
        let has_fold = profile.stacks().any(|stack| profile.is_fold(profile.frame(stack).function));
        profile.folding = profile.folding.or(has_fold.then_some(Folding::Anywhere));
        profile
    }
}
