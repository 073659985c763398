//! A reading that costs no allocation.

use std::collections::BTreeMap;
use std::sync::Arc;

use hwtally_report::{Number, Record, Status, Tally};

use crate::layout::lane::Lane;
use crate::layout::{Entry, Layout, Site, Slot, Span, UNKNOWN};

/// Room for the values of one [`Counter`](crate::Counter), to be filled again and again.
///
/// Values are numbered in the order in which they were asked for.
///
/// ```
/// let mut counter = hwtally::Counter::new(["page-faults", "wall-time"])?;
/// let mut reading = counter.reading();
/// counter.begin()?;
/// for _ in 0..1000 {
///     counter.read_into(&mut reading)?;
///     let nanoseconds_since_begin = reading.count(1);
///     assert!(nanoseconds_since_begin.is_some());
/// }
/// counter.end_into(&mut reading)?;
/// println!("{}", reading.tally());
/// # Ok::<(), hwtally::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Reading {
    pub(crate) layout: Arc<Layout>,
    /// The interval that `start` belongs to; 0 for none.
    pub(crate) stamp: u64,
    pub(crate) start: Vec<u64>,
    pub(crate) end: Vec<u64>,
}

impl Reading {
    /// A reading in which every value is missing.
    pub(crate) fn new(layout: Arc<Layout>) -> Self {
        let unknown = vec![UNKNOWN; layout.words];
        Self { layout, stamp: 0, start: unknown.clone(), end: unknown }
    }

    fn span(&self) -> Span<'_> {
        Span { start: &self.start, end: &self.end }
    }

    /// The long way to the value of an entry that is no formula.
    #[inline(never)]
    fn measured(&self, index: usize) -> Option<(Number, Status)> {
        let entry = &self.layout.entries[index];
        match &self.layout.dropped {
            Some(dropped) => dropped.number(index, entry, self.span()),
            None => entry.number(self.span()),
        }
    }

    /// The record of entry `index`, or of a part of it.
    fn record(&self, index: usize, entry: &Entry) -> Record {
        match &self.layout.dropped {
            Some(dropped) => dropped.record(index, entry, self.span()),
            None => entry.record(self.span()),
        }
    }

    #[inline(always)]
    fn number(&self, index: usize) -> Option<(Number, Status)> {
        let layout = &*self.layout;
        let measured = |entry: usize| {
            let quick =
                |lane: &Lane| Some((Number::Count(lane.sample(self.span())?.value), lane.status));
            layout.lanes.get(entry).and_then(quick).or_else(|| self.measured(entry))
        };
        (index < layout.visible).then(|| layout.evaluate(index, measured))?
    }

    /// What [`Value::count`](crate::Value::count) gives for the value at `index`.
    pub fn count(&self, index: usize) -> Option<u64> {
        self.number(index)?.0.count()
    }

    /// What [`Value::as_f64`](crate::Value::as_f64) gives for the value at `index`.
    pub fn as_f64(&self, index: usize) -> Option<f64> {
        Some(self.number(index)?.0.as_f64())
    }

    /// How the value at `index` was obtained.
    pub fn status(&self, index: usize) -> Status {
        self.number(index).map_or(Status::Missing, |(_, status)| status)
    }

    /// Every value with its name and pedigree. This allocates.
    pub fn tally(&self) -> Tally {
        let _paused = hwtally_engine::thread::pause();
        let met_engine = self.layout.met_engine(self.span());
        let record = |(index, entry)| self.record(index, entry).perturbed_if(met_engine);
        Tally::new(self.layout.derive(self.layout.entries.iter().enumerate().map(record).collect()))
    }
}

/// What happened between two readings of one counter.
pub fn since(later: &Reading, earlier: &Reading) -> Reading {
    assert!(Arc::ptr_eq(&later.layout, &earlier.layout), "readings of different counters");
    Reading { stamp: 0, start: earlier.end.clone(), ..later.clone() }
}

/// The values that the kernel counted for each thread, by thread id.
pub fn thread_records(reading: &Reading) -> BTreeMap<u32, Vec<Record>> {
    let entries = &reading.layout.entries;
    let mut threads = BTreeMap::new();
    for &Slot { site, .. } in entries.iter().flat_map(Entry::slots) {
        if let Site::Thread(tid) = site {
            let parts = entries
                .iter()
                .enumerate()
                .map(|(index, entry)| Some(reading.record(index, &entry.at(site)?)));
            threads.entry(tid).or_insert_with(|| reading.layout.derive_some(parts.collect()));
        }
    }
    threads
}
