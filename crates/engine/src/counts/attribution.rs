//! The launcher's side of [`origins`](super::origins): from a table's counters to the counts of
//! each place.
//!
//! Invariant: the places add up to the tables' totals. What cannot be placed goes to an unknown
//! one.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::sync::PoisonError;

use super::annex::{FOLDED_CALL, ROOT, Spot, is_in_benchmark};
use super::contexts::{AnnexView, Contents, Contexts, Nodes, Places};
use super::origins::{Charge, Mapped, Source};
use super::view::{OriginLists, TableView};
use crate::arch::{Cost, Decoding, Entry, Flow, Trace, Trust};
use crate::fixed::Volatile;
use crate::locator::{Boundary, Locator, Moment, Object, SharedLocator};
use crate::recorder::{SharedRecorder, Stacks};
use crate::work::{Count, Counts, ThreadCounts};

/// A table, with a copy of all in it that its thread may still change.
struct Snapshot {
    table: TableView,
    counters: Vec<u64>,
    charges: Vec<Charge>,
    annex: Option<Contents>,
    /// With the table's total.
    thread: ThreadCounts,
}

impl Snapshot {
    /// `None` if the table has been overwritten.
    fn new(table: TableView, annex: Option<AnnexView>, thread: ThreadCounts) -> Option<Self> {
        // The annex comes first, so that it has nothing which the total lacks.
        let annex = annex.map_or(Some(None), |annex| annex.copy().map(Some))?;
        let (charges, extra) = (table.origins()?.charges.iter().collect(), table.extra());
        let lists = table.lists()?;
        let counters: Vec<_> = lists.counters.iter().collect();
        let thread =
            ThreadCounts { counts: lists.weigh(counters.iter().copied(), extra), ..thread };
        Some(Self { table, counters, charges, annex, thread })
    }

    /// The part that lies within benchmarks, if any does. The rest need not be named.
    fn of_benchmarks(mut self) -> Option<Self> {
        self.annex
            .as_mut()
            .filter(|annex| annex.has_benchmarks())?
            .keep_benchmarks(&mut self.counters);
        self.charges.retain(|charge| is_in_benchmark(charge.node));
        Some(self)
    }
}

pub struct Attribution {
    locator: SharedLocator,
    recorder: Option<SharedRecorder>,
    stacks: Stacks,
    decoding: Decoding,
    trace: Trace,
    held: Vec<Snapshot>,
    nodes: Nodes,
    /// By the locator's numbers.
    places: Vec<Counts>,
    /// What they must add up to.
    total: Counts,
    /// What the recorder has not been given, by process and thread.
    unrecorded: BTreeMap<(u32, u32), ThreadCounts>,
}

impl Attribution {
    pub fn new(
        locator: SharedLocator,
        recorder: Option<SharedRecorder>,
        stacks: Stacks,
    ) -> Box<Self> {
        let (decoding, trace) = (Decoding::new(), Trace::new());
        let (held, nodes, places, total, unrecorded) = Default::default();
        Box::new(Self {
            locator,
            recorder,
            stacks,
            decoding,
            trace,
            held,
            nodes,
            places,
            total,
            unrecorded,
        })
    }

    /// The total of the `table` of `thread`, all of which [`Attribution::settle`] adds to the places.
    pub fn hold(
        &mut self,
        table: TableView,
        annex: Option<AnnexView>,
        thread: ThreadCounts,
    ) -> Option<Counts> {
        let snapshot = Snapshot::new(table, annex, thread)?;
        let total = snapshot.thread.counts;
        match self.stacks {
            Stacks::Benchmarks => self.held.extend(snapshot.of_benchmarks()),
            _ => self.held.push(snapshot),
        }
        Some(total)
    }

    /// This takes time, and must come before the tables are freed.
    pub fn settle(&mut self) {
        std::mem::take(&mut self.held).into_iter().for_each(|snapshot| self.add(&snapshot));
    }

    /// The counts of each place.
    pub fn finish(mut self) -> Vec<Counts> {
        self.settle();
        let mut locator = self.locator.lock().unwrap_or_else(PoisonError::into_inner);
        let mut unplaced = self.total;
        self.places.iter().for_each(|counts| unplaced -= counts);
        if unplaced != Counts::ZERO {
            *counts_of(&mut self.places, unknown_place(&mut *locator)) += &unplaced;
        }
        if let Some(recorder) = &self.recorder {
            let mut recorder = recorder.lock().unwrap_or_else(PoisonError::into_inner);
            for ThreadCounts { pid, tid, name, counts } in self.unrecorded.values() {
                recorder.thread(*pid, *tid, name, None);
                recorder.add(unknown_place(&mut *locator), counts, &[(ROOT, 1)]);
            }
        }
        self.places
    }

    /// The outline of the mapping with this number in `table`.
    pub fn outline(&mut self, table: &TableView, mapping: u16) -> Option<Vec<Boundary>> {
        let locator = &mut *self.locator.lock().unwrap_or_else(PoisonError::into_inner);
        let object = Map::new(locator, table.origins()?, &mut self.trace, &mut self.decoding)
            .object(mapping)?;
        Some(locator.outline(object))
    }

    fn add(&mut self, snapshot: &Snapshot) {
        let Self { locator, recorder, decoding, trace, nodes, places, total, unrecorded, .. } =
            self;
        let locator = &mut *locator.lock().unwrap_or_else(PoisonError::into_inner);
        let mut recorder =
            recorder.as_ref().map(|it| it.lock().unwrap_or_else(PoisonError::into_inner));
        let Snapshot { table, counters, thread, .. } = snapshot;
        let mut recorded = Counts::ZERO;
        *total += &thread.counts;
        if let Some((lists, origins)) = table.lists().zip(table.origins()) {
            let mut map = Map::new(locator, origins, trace, decoding);
            map.announce_generated();
            let contexts =
                recorder.as_mut().zip(snapshot.annex.as_ref()).map(|(recorder, annex)| {
                    Contexts::new(&mut **recorder, nodes, thread, annex, counters.len(), &mut map)
                });
            let mut sums = Sums { counters, places, contexts, part: None };
            map.add_table(snapshot, lists.weights, &mut sums);
            sums.end_part();
            recorded = sums.contexts.map_or(Counts::ZERO, |contexts| contexts.total);
        }
        if recorder.is_some() && recorded != thread.counts {
            let rest = unrecorded.entry((thread.pid, thread.tid)).or_default();
            let mut counts = rest.counts;
            counts += &thread.counts;
            counts -= &recorded;
            *rest = ThreadCounts { counts, ..thread.clone() };
        }
    }
}

fn unknown_place(locator: &mut dyn Locator) -> usize {
    let unknown = locator.object(Object { path: Object::UNKNOWN.into(), ..Object::default() });
    locator.place(unknown, 0, Moment::default()).0
}

/// Where the parts of a table's counts go.
struct Sums<'a> {
    counters: &'a [u64],
    places: &'a mut Vec<Counts>,
    contexts: Option<Contexts<'a>>,
    /// A counter, a place, and what the contexts are still to get there for each count.
    part: Option<(usize, usize, Counts)>,
}

impl Sums<'_> {
    /// Each count of `counter` stands for `cost` at `place`.
    #[inline]
    fn add(&mut self, counter: usize, place: usize, cost: &Cost) {
        cost.add_to(counts_of(self.places, place), self.counters[counter]);
        if self.contexts.is_some() {
            if self.part.as_ref().is_some_and(|part| (part.0, part.1) != (counter, place)) {
                self.end_part();
            }
            cost.add_to(&mut self.part.get_or_insert((counter, place, Counts::ZERO)).2, 1);
        }
    }

    fn end_part(&mut self) {
        if let Some((contexts, (counter, place, each))) =
            self.contexts.as_mut().zip(self.part.take())
        {
            contexts.add_block(counter, place, &each);
        }
    }

    fn charge(&mut self, place: usize, charge: &Charge) {
        if let Some(contexts) =
            self.contexts.as_mut().filter(|_| usize::from(charge.kind) == FOLDED_CALL)
        {
            return contexts.add_calls(charge.node, place, charge.amount);
        }
        let mut counts = Counts::ZERO;
        counts.0.get_mut(usize::from(charge.kind)).into_iter().for_each(|it| *it = charge.amount);
        *counts_of(self.places, place) += &counts;
        self.contexts.iter_mut().for_each(|contexts| contexts.add(charge.node, place, &counts));
    }
}

fn counts_of(places: &mut Vec<Counts>, place: usize) -> &mut Counts {
    if place >= places.len() {
        places.resize(place + 1, Counts::ZERO);
    }
    &mut places[place]
}

/// From the addresses of one table to places.
struct Map<'a> {
    locator: &'a mut (dyn Locator + Send),
    origins: OriginLists<'a>,
    trace: &'a mut Trace,
    decoding: &'a mut Decoding,
    /// The locator's number for the object of each mapping, once asked for.
    objects: Vec<Option<usize>>,
    /// The mapping and moment, addresses and place that were last found.
    last: ((u16, Moment), Range<u64>, usize),
}

impl<'a> Map<'a> {
    fn new(
        locator: &'a mut (dyn Locator + Send),
        origins: OriginLists<'a>,
        trace: &'a mut Trace,
        decoding: &'a mut Decoding,
    ) -> Self {
        Self {
            locator,
            origins,
            trace,
            decoding,
            objects: vec![None; origins.mappings.len()],
            last: Default::default(),
        }
    }

    /// Tells the locator of jitdump files, and of each run of generated code that was translated.
    fn announce_generated(&mut self) {
        for (number, mapped) in self.origins.mappings.iter().enumerate() {
            if mapped.is_jitdump() {
                self.object(number as u16);
            }
        }
        let fragments = self.origins.fragments.iter().skip(self.origins.inherited);
        for source in fragments.filter(|source| source.moment != Moment::default()) {
            let Some(object) = self.object(source.mapping) else { continue };
            self.restore(&source);
            let mut code = &self.trace.saved[..];
            for run in self.trace.steps.chunk_by(|step, _| !step.followed) {
                let bytes;
                (bytes, code) =
                    code.split_at(run.iter().map(|step| (step.end() - step.pc()) as usize).sum());
                self.locator.translated(object, run[0].pc(), source.moment, bytes);
            }
        }
    }

    /// The locator's number for the object of a mapping.
    fn object(&mut self, mapping: u16) -> Option<usize> {
        let known = self.objects.get_mut(usize::from(mapping))?;
        if known.is_none() {
            let Mapped { path, version, lineage, .. } =
                self.origins.mappings.get(mapping.into())?;
            let path = OsString::from_vec(self.origins.bytes.part(path.range())?.iter().collect());
            let object = Object { path: path.into(), version, lineage: lineage.processes() };
            *known = Some(self.locator.object(object));
        }
        *known
    }

    /// Fills the trace with the steps of a fragment.
    fn restore(&mut self, source: &Source) -> Option<()> {
        self.trace.start(source.pc, Entry::Direct, Trust::Fixed);
        let code: Vec<u8> = self.origins.bytes.part(source.code.range())?.iter().collect();
        self.trace.restore(&code, self.decoding);
        Some(())
    }

    fn add_table(&mut self, snapshot: &Snapshot, weights: Volatile<Cost>, sums: &mut Sums) {
        let mut fragments = self.origins.fragments.iter().peekable();
        while let Some(source) = fragments.next() {
            let end = fragments.peek().map_or(usize::MAX, |next| next.first_counter as usize);
            let range = source.first_counter as usize..end.min(snapshot.counters.len());
            if let Some((weights, times)) =
                weights.part(range.clone()).zip(snapshot.counters.get(range))
                && times.iter().any(|&times| times != 0)
            {
                self.add_fragment(&source, weights, sums);
            }
        }
        for charge in &snapshot.charges {
            self.at(charge.mapping, charge.moment, charge.pc)
                .inspect(|&it| sums.charge(it, charge));
        }
    }

    /// The place of an address.
    #[inline]
    fn at(&mut self, mapping: u16, moment: Moment, address: u64) -> Option<usize> {
        if (mapping, moment) != self.last.0 || !self.last.1.contains(&address) {
            let offset = address.wrapping_sub(self.origins.mappings.get(mapping.into())?.bias);
            let object = self.object(mapping)?;
            let (place, Range { start, end }) = self.locator.place(object, offset, moment);
            let around =
                address.saturating_sub(offset - start)..address.saturating_add(end - offset);
            self.last = ((mapping, moment), around, place);
        }
        Some(self.last.2)
    }

    fn add_fragment(
        &mut self,
        source: &Source,
        weights: Volatile<Cost>,
        sums: &mut Sums,
    ) -> Option<()> {
        let Source { pc, mapping, moment, reach: (low, high), first_counter, .. } = *source;
        let mut counters = (first_counter as usize..).zip(weights.iter());
        let (place, around) = (self.at(mapping, moment, pc)?, &self.last.1);
        if pc.wrapping_add(low as u64) >= around.start && pc.wrapping_add(high as u64) <= around.end
        {
            counters.for_each(|(counter, weight)| sums.add(counter, place, &weight));
            return Some(());
        }

        // It has followed a call or has several lines, so it is taken apart again. A block has a
        // counter, and so has each `rep` instruction and tile product, which counts no instruction.
        self.restore(source)?;
        let steps = self.trace.steps.to_vec();
        for block in steps.split_inclusive(|step| step.flow == Flow::Conditional) {
            let mut repeats = block.iter().filter(|step| step.has_counter()).peekable();
            for (counter, weight) in counters.by_ref().take(1 + repeats.clone().count()) {
                if let Some(step) = repeats.next_if(|_| weight.0[Count::Instructions as usize] == 0)
                {
                    sums.add(counter, self.at(mapping, moment, step.pc())?, &weight);
                } else if sums.counters[counter] != 0 {
                    // A block also counts that the jump just before it was not taken.
                    if weight.0[Count::NotTaken as usize] != 0 {
                        let jump = self.at(mapping, moment, block[0].pc() - 1)?;
                        sums.add(counter, jump, &Cost::one(Count::NotTaken));
                    }
                    for step in block {
                        sums.add(counter, self.at(mapping, moment, step.pc())?, &step.once());
                    }
                }
            }
        }
        Some(())
    }
}

impl Places for Map<'_> {
    /// Of the site and the target of a call, one may be generated code and the other not.
    fn of_spot(&mut self, Spot { address, mapping }: Spot, moment: Moment) -> usize {
        let is_generated =
            self.origins.mappings.get(mapping.into()).is_some_and(|it| it.is_generated());
        let place =
            self.at(mapping, if is_generated { moment } else { Moment::default() }, address);
        place.unwrap_or_else(|| unknown_place(self.locator))
    }

    fn of_target(&mut self, number: u32) -> usize {
        let fragments = self.origins.fragments;
        let holder = fragments.partition_point(|source| source.first_counter <= number);
        let source = fragments.get(holder.wrapping_sub(1));
        let target = source.and_then(|source| {
            // A landing has the first number of its fragment, and a direct call is the last step of its own.
            if source.first_counter == number {
                return Some((Spot { address: source.pc, mapping: source.mapping }, source.moment));
            }
            self.restore(&source)?;
            let [address, _] = self.trace.steps.last()?.ways_on();
            Some((
                Spot { address, mapping: self.origins.mapping_near(address, source.mapping)? },
                source.moment,
            ))
        });
        match target {
            Some((spot, moment)) => self.of_spot(spot, moment),
            None => unknown_place(self.locator),
        }
    }
}
