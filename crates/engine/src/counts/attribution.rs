//! The launcher's side of [`Origins`]: from a table's counters to the counts of each place.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::PoisonError;

use crate::arch::x86::{Cost, Decoding, Entry, Flow, Trace};
use crate::counts::origins::{Charge, Origins, Source};
use crate::counts::table::CounterTable;
use crate::os::memory::Mapping;
use crate::runtime::regions::Trust;
use crate::{Count, Counts, Locator, Object, SharedLocator};

/// A table as it was at one moment, for its thread may be running. The rest of it only grows.
struct Snapshot {
    mapping: Mapping,
    counters: Vec<u64>,
    charges: Vec<Charge>,
    total: Counts,
}

impl Snapshot {
    /// `None` if what is mapped is no longer a table.
    fn new(mapping: Mapping) -> Option<Self> {
        let (counters, charges) = Default::default();
        let mut snapshot = Self { mapping, counters, charges, total: Counts::ZERO };
        let table = snapshot.table();
        if !table.weights.is_sound() || !table.origins.is_sound() {
            return None;
        }
        let (charges, mut total) = (table.origins.charges.to_vec(), table.extra);
        let counters = table.counters[..table.weights.len()].to_vec();
        for (weight, &times) in table.weights.iter().zip(&counters).filter(|(_, n)| **n != 0) {
            weight.add_to(&mut total, times);
        }
        (snapshot.counters, snapshot.charges, snapshot.total) = (counters, charges, total);
        Some(snapshot)
    }

    fn table(&self) -> &CounterTable {
        // SAFETY: the mapping is that of a slot.
        unsafe { &*(self.mapping.start as *const CounterTable) }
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
        let (decoding, trace) = (Decoding::new(crate::runtime::process::is_amd()), Trace::new());
        Box::new(Self { locator, decoding, trace, held: Vec::new(), places: Vec::new() })
    }

    /// The total of the table in `mapping`, all of which [`Attribution::settle`] adds to the places.
    pub fn hold(&mut self, mapping: Mapping) -> Option<Counts> {
        self.held.push(Snapshot::new(mapping)?);
        self.held.last().map(|snapshot| snapshot.total)
    }

    /// This takes time, and must come before the tables are freed.
    pub fn settle(&mut self) {
        std::mem::take(&mut self.held).into_iter().for_each(|snapshot| self.add(&snapshot));
    }

    fn add(&mut self, snapshot: &Snapshot) {
        let Self { locator, decoding, trace, places, .. } = self;
        let locator = &mut *locator.lock().unwrap_or_else(PoisonError::into_inner);
        let CounterTable { origins, weights, .. } = snapshot.table();
        let mut rest = snapshot.total;
        places.iter().for_each(|counts| rest += counts);
        let objects = vec![None; origins.mappings.len()];
        let mut map = Map { locator, origins, objects, last: (0, 0..0, 0), places };

        let ends = origins.fragments.iter().skip(1).map(|next| next.first_counter as usize);
        for (source, end) in origins.fragments.iter().zip(ends.chain([usize::MAX])) {
            let range = source.first_counter as usize..end.min(snapshot.counters.len());
            if let Some((weights, times)) =
                weights.get(range.clone()).zip(snapshot.counters.get(range))
                && times.iter().any(|&times| times != 0)
            {
                map.add_fragment(source, weights, times, trace, decoding);
            }
        }
        for &Charge { pc, amount, mapping, kind, .. } in &snapshot.charges {
            if let Some(count) =
                map.at(mapping, pc).and_then(|counts| counts.0.get_mut(usize::from(kind)))
            {
                *count = count.wrapping_add(amount);
            }
        }

        map.places.iter().for_each(|counts| rest -= counts);
        if rest != Counts::ZERO {
            let unknown =
                map.locator.object(Object { path: Object::UNKNOWN.into(), version: [0; 3] });
            let (place, _) = map.locator.place(unknown, 0);
            *map.counts(place) += &rest;
        }
    }
}

/// From the addresses of one table to places.
struct Map<'a> {
    locator: &'a mut (dyn Locator + Send),
    origins: &'a Origins,
    /// The locator's number for the object of each mapping, once asked for.
    objects: Vec<Option<usize>>,
    /// The mapping, addresses and place that were last found.
    last: (u16, Range<u64>, usize),
    places: &'a mut Vec<Counts>,
}

impl Map<'_> {
    fn counts(&mut self, place: usize) -> &mut Counts {
        if place >= self.places.len() {
            self.places.resize(place + 1, Counts::ZERO);
        }
        &mut self.places[place]
    }

    #[inline]
    fn at(&mut self, mapping: u16, address: u64) -> Option<&mut Counts> {
        if mapping != self.last.0 || !self.last.1.contains(&address) {
            let mapped = self.origins.mappings.get(usize::from(mapping))?;
            let path = OsStr::from_bytes(self.origins.stored(mapped.path)?);
            let ask = || self.locator.object(Object { path: path.into(), version: mapped.version });
            let object = *self.objects.get_mut(usize::from(mapping))?.get_or_insert_with(ask);
            let offset = address.wrapping_sub(mapped.bias);
            let (place, Range { start, end }) = self.locator.place(object, offset);
            let around =
                address.saturating_sub(offset - start)..address.saturating_add(end - offset);
            self.last = (mapping, around, place);
        }
        Some(self.counts(self.last.2))
    }

    fn add_fragment(
        &mut self,
        source: &Source,
        weights: &[Cost],
        times: &[u64],
        trace: &mut Trace,
        decoding: &mut Decoding,
    ) -> Option<()> {
        let Source { pc, mapping, reach: (low, high), .. } = *source;
        let mut counters = weights.iter().zip(times.iter().copied());
        self.at(mapping, pc)?;
        let around = &self.last.1;
        if pc.wrapping_add(low as u64) >= around.start && pc.wrapping_add(high as u64) <= around.end
        {
            let counts = self.counts(self.last.2);
            counters.for_each(|(weight, times)| weight.add_to(counts, times));
            return Some(());
        }

        // It has followed a call or has several lines, so it is taken apart again. A block has a
        // counter, and so has each of its `rep` instructions, which counts no instruction.
        trace.start(pc, Entry::Direct, Trust::Fixed);
        trace.restore(self.origins.stored(source.code)?, decoding);
        for block in trace.steps.split_inclusive(|step| step.flow == Flow::Conditional) {
            let mut repeats = block.iter().filter(|step| step.flow == Flow::Repeat).peekable();
            for (weight, times) in counters.by_ref().take(1 + repeats.clone().count()) {
                if let Some(step) = repeats.next_if(|_| weight.0[Count::Instructions as usize] == 0)
                {
                    weight.add_to(self.at(mapping, step.instruction.ip())?, times);
                } else if times != 0 {
                    // A block also counts that the jump just before it was not taken.
                    if weight.0[Count::NotTaken as usize] != 0 {
                        let jump = self.at(mapping, block[0].instruction.ip() - 1)?;
                        Cost::one(Count::NotTaken).add_to(jump, times);
                    }
                    for step in block {
                        step.once().add_to(self.at(mapping, step.instruction.ip())?, times);
                    }
                }
            }
        }
        Some(())
    }
}
