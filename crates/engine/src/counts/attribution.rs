//! The launcher's side of [`origins`](super::origins): from a table's counters to the counts of
//! each place.
//!
//! Invariant: the places add up to the tables' totals. What cannot be placed goes to an unknown
//! one.

use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::sync::PoisonError;

use super::origins::{Charge, Mapped, Source};
use super::view::{OriginLists, TableView};
use crate::arch::{Cost, Decoding, Entry, Flow, Trace, Trust};
use crate::fixed::Volatile;
use crate::locator::{Locator, Moment, Object, SharedLocator};
use crate::work::{Count, Counts};

/// A table, with a copy of all in it that its thread may still change.
struct Snapshot {
    table: TableView,
    counters: Vec<u64>,
    charges: Vec<Charge>,
    total: Counts,
}

impl Snapshot {
    /// `None` if the table has been overwritten.
    fn new(table: TableView) -> Option<Self> {
        let (charges, extra) = (table.origins()?.charges.iter().collect(), table.extra());
        let lists = table.lists()?;
        let counters: Vec<_> = lists.counters.iter().collect();
        let total = lists.weigh(counters.iter().copied(), extra);
        Some(Self { table, counters, charges, total })
    }
}

pub struct Attribution {
    locator: SharedLocator,
    decoding: Decoding,
    trace: Trace,
    held: Vec<Snapshot>,
    /// By the locator's numbers.
    pub places: Vec<Counts>,
}

impl Attribution {
    pub fn new(locator: SharedLocator) -> Box<Self> {
        let (decoding, trace) = (Decoding::new(), Trace::new());
        Box::new(Self { locator, decoding, trace, held: Vec::new(), places: Vec::new() })
    }

    /// The total of `table`, all of which [`Attribution::settle`] adds to the places.
    pub fn hold(&mut self, table: TableView) -> Option<Counts> {
        self.held.push(Snapshot::new(table)?);
        self.held.last().map(|snapshot| snapshot.total)
    }

    /// This takes time, and must come before the tables are freed.
    pub fn settle(&mut self) {
        std::mem::take(&mut self.held).into_iter().for_each(|snapshot| self.add(&snapshot));
    }

    fn add(&mut self, snapshot: &Snapshot) {
        let Self { locator, decoding, trace, places, .. } = self;
        let locator = &mut *locator.lock().unwrap_or_else(PoisonError::into_inner);
        let mut rest = snapshot.total;
        places.iter().for_each(|counts| rest += counts);
        if let Some((lists, origins)) = snapshot.table.lists().zip(snapshot.table.origins()) {
            let objects = vec![None; origins.mappings.len()];
            let last = Default::default();
            let mut map = Map { locator, origins, objects, last, places };
            map.announce_generated(trace, decoding);
            map.add_table(snapshot, lists.weights, trace, decoding);
        }
        places.iter().for_each(|counts| rest -= counts);
        if rest != Counts::ZERO {
            let unknown = Object { path: Object::UNKNOWN.into(), ..Object::default() };
            let unknown = locator.object(unknown);
            *counts_of(places, locator.place(unknown, 0, Moment::default()).0) += &rest;
        }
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
    /// The locator's number for the object of each mapping, once asked for.
    objects: Vec<Option<usize>>,
    /// The mapping and moment, addresses and place that were last found.
    last: ((u16, Moment), Range<u64>, usize),
    places: &'a mut Vec<Counts>,
}

impl Map<'_> {
    /// Tells the locator of jitdump files, and of each run of generated code that was translated.
    fn announce_generated(&mut self, trace: &mut Trace, decoding: &mut Decoding) {
        for (number, mapped) in self.origins.mappings.iter().enumerate() {
            if mapped.is_jitdump() {
                self.object(number as u16);
            }
        }
        let fragments = self.origins.fragments.iter().skip(self.origins.inherited);
        for source in fragments.filter(|source| source.moment != Moment::default()) {
            let Some(object) = self.object(source.mapping) else { continue };
            self.restore(&source, trace, decoding);
            let mut code = &trace.saved[..];
            for run in trace.steps.chunk_by(|step, _| !step.followed) {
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

    /// Fills `trace` with the steps of a fragment.
    fn restore(&self, source: &Source, trace: &mut Trace, decoding: &mut Decoding) -> Option<()> {
        trace.start(source.pc, Entry::Direct, Trust::Fixed);
        let code: Vec<u8> = self.origins.bytes.part(source.code.range())?.iter().collect();
        trace.restore(&code, decoding);
        Some(())
    }

    fn add_table(
        &mut self,
        snapshot: &Snapshot,
        weights: Volatile<Cost>,
        trace: &mut Trace,
        decoding: &mut Decoding,
    ) {
        let mut fragments = self.origins.fragments.iter().peekable();
        while let Some(source) = fragments.next() {
            let end = fragments.peek().map_or(usize::MAX, |next| next.first_counter as usize);
            let range = source.first_counter as usize..end.min(snapshot.counters.len());
            if let Some((weights, times)) =
                weights.part(range.clone()).zip(snapshot.counters.get(range))
                && times.iter().any(|&times| times != 0)
            {
                self.add_fragment(&source, weights, times, trace, decoding);
            }
        }
        for &Charge { pc, amount, moment, mapping, kind, .. } in &snapshot.charges {
            if let Some(count) =
                self.at(mapping, moment, pc).and_then(|counts| counts.0.get_mut(usize::from(kind)))
            {
                *count = count.wrapping_add(amount);
            }
        }
    }

    #[inline]
    fn at(&mut self, mapping: u16, moment: Moment, address: u64) -> Option<&mut Counts> {
        if (mapping, moment) != self.last.0 || !self.last.1.contains(&address) {
            let offset = address.wrapping_sub(self.origins.mappings.get(mapping.into())?.bias);
            let object = self.object(mapping)?;
            let (place, Range { start, end }) = self.locator.place(object, offset, moment);
            let around =
                address.saturating_sub(offset - start)..address.saturating_add(end - offset);
            self.last = ((mapping, moment), around, place);
        }
        Some(counts_of(self.places, self.last.2))
    }

    fn add_fragment(
        &mut self,
        source: &Source,
        weights: Volatile<Cost>,
        times: &[u64],
        trace: &mut Trace,
        decoding: &mut Decoding,
    ) -> Option<()> {
        let Source { pc, mapping, moment, reach: (low, high), .. } = *source;
        let mut counters = weights.iter().zip(times.iter().copied());
        self.at(mapping, moment, pc)?;
        let around = &self.last.1;
        if pc.wrapping_add(low as u64) >= around.start && pc.wrapping_add(high as u64) <= around.end
        {
            let counts = counts_of(self.places, self.last.2);
            counters.for_each(|(weight, times)| weight.add_to(counts, times));
            return Some(());
        }

        // It has followed a call or has several lines, so it is taken apart again. A block has a
        // counter, and so has each of its `rep` instructions, which counts no instruction.
        self.restore(source, trace, decoding)?;
        for block in trace.steps.split_inclusive(|step| step.flow == Flow::Conditional) {
            let mut repeats = block.iter().filter(|step| step.flow == Flow::Repeat).peekable();
            for (weight, times) in counters.by_ref().take(1 + repeats.clone().count()) {
                if let Some(step) = repeats.next_if(|_| weight.0[Count::Instructions as usize] == 0)
                {
                    weight.add_to(self.at(mapping, moment, step.pc())?, times);
                } else if times != 0 {
                    // A block also counts that the jump just before it was not taken.
                    if weight.0[Count::NotTaken as usize] != 0 {
                        let jump = self.at(mapping, moment, block[0].pc() - 1)?;
                        Cost::one(Count::NotTaken).add_to(jump, times);
                    }
                    for step in block {
                        step.once().add_to(self.at(mapping, moment, step.pc())?, times);
                    }
                }
            }
        }
        Some(())
    }
}
