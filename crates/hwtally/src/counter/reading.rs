//! A reading that costs no allocation.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hwtally_engine::{Count, Counts, ThreadCounts};
use hwtally_report::{Caveat, Number, Record, Scope, Source, Status, Tally};

use crate::layout::fast_path::FastPath;
use crate::layout::{Entry, Layout, Site, Span, UNKNOWN};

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
    pub(crate) interval: u64,
    pub(crate) start: Vec<u64>,
    pub(crate) end: Vec<u64>,
    /// The engine's counts of a command's threads.
    pub(crate) threads: Option<Arc<[ThreadCounts]>>,
}

/// One thread's share of a [`Reading`].
///
/// ```
/// use hwtally::{Counter, Target};
///
/// let mut counter = Counter::builder().target(Target::ThisProcess).build(["page-faults"])?;
/// let mut reading = counter.reading();
/// counter.begin()?;
/// counter.end_into(&mut reading)?;
/// for thread in reading.threads() {
///     println!("thread {}\n{}", thread.id, thread.tally);
/// }
/// # Ok::<(), hwtally::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ThreadTally {
    /// The kernel's id for it.
    pub id: u32,
    /// Its name, if the engine saw it.
    pub name: Option<String>,
    /// Those of the values that can be told by thread.
    pub tally: Tally,
}

impl Reading {
    /// A reading in which every value is missing.
    pub(crate) fn new(layout: Arc<Layout>) -> Self {
        let unknown = vec![UNKNOWN; layout.words];
        Self { layout, interval: 0, start: unknown.clone(), end: unknown, threads: None }
    }

    /// Whether its command has left a process running.
    pub(crate) fn is_outlived(&self) -> bool {
        self.layout.count_of(Count::LeftRunning, self.span()).is_some_and(|count| count != 0)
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
            let quick = |path: &FastPath| {
                Some((Number::Count(path.sample(self.span())?.value), path.status))
            };
            layout.fast_paths.get(entry).and_then(quick).or_else(|| self.measured(entry))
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
        let is_outlived = self.layout.is_of_a_command && self.is_outlived();
        let record = |(index, entry)| {
            let mut record = self.record(index, entry).perturbed_if(met_engine);
            let is_elapsed_time = record.source == Source::Clock && record.scope == Scope::All;
            if is_outlived && record.value.is_some() && !is_elapsed_time {
                record.caveat(Caveat::Partial);
            }
            record
        };
        let records = self.layout.entries.iter().enumerate().map(record).collect();
        Tally::new(self.layout.derive(records)).of_calling_thread(self.layout.is_of_one_thread)
    }

    /// What happened between an `earlier` reading of the same interval and this one.
    ///
    /// ```
    /// let mut counter = hwtally::Counter::new(["wall-time"])?;
    /// let (mut before, mut after) = (counter.reading(), counter.reading());
    /// counter.begin()?;
    /// counter.read_into(&mut before)?;
    /// std::thread::sleep(std::time::Duration::from_millis(1));
    /// counter.read_into(&mut after)?;
    /// assert!(after.since(&before).count(0) >= Some(1_000_000));
    /// # Ok::<(), hwtally::Error>(())
    /// ```
    ///
    /// # Panics
    /// If the two are of different counters.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let _paused = hwtally_engine::thread::pause();
        assert!(Arc::ptr_eq(&self.layout, &earlier.layout), "readings of different counters");
        let before = earlier.threads.iter().flat_map(|threads| threads.iter());
        let before: BTreeMap<_, _> = before.map(|own| ((own.pid, own.tid), &own.counts)).collect();
        let growth = |thread: &ThreadCounts| {
            let mut thread = thread.clone();
            thread.counts -= before.get(&(thread.pid, thread.tid)).unwrap_or(&&Counts::ZERO);
            thread
        };
        let threads = self.threads.as_ref().map(|threads| threads.iter().map(growth).collect());
        Self { interval: 0, start: earlier.end.clone(), threads, ..self.clone() }
    }

    pub(crate) fn followed_by(&self, from: &Self, to: &Self) -> Self {
        let is_akin = |other: &Self| Arc::ptr_eq(&self.layout, &other.layout);
        assert!(is_akin(from) && is_akin(to), "readings of different counters");
        let end = self.layout.join(&self.end, Span { start: &from.end, end: &to.end });
        Self { interval: 0, start: self.start.clone(), end, ..to.clone() }
    }

    /// The values thread by thread: the kernel's for each thread that the counter was opened on,
    /// with what that went on to start; or the engine's for each thread of a command that ran, if its
    /// [`Launch`](crate::command::Launch) keeps them apart.
    pub fn threads(&self) -> Vec<ThreadTally> {
        if self.layout.is_of_a_command {
            let ran = self
                .threads
                .iter()
                .flat_map(|all| all.iter())
                .filter(|own| own.counts != Counts::ZERO);
            let tally = |thread: &ThreadCounts| ThreadTally {
                id: thread.tid,
                name: Some(thread.name.clone()),
                tally: Tally::new(self.layout.records_of_counts(&thread.counts)),
            };
            return ran.map(tally).collect();
        }
        let entries = &self.layout.entries;
        let sites: BTreeSet<_> =
            entries.iter().flat_map(Entry::slots).map(|slot| slot.site).collect();
        let tally = |site| {
            let Site::Thread(id) = site else { return None };
            let part = |(index, entry): (usize, &Entry)| Some(self.record(index, &entry.at(site)?));
            let records = self.layout.derive_some(entries.iter().enumerate().map(part).collect());
            Some(ThreadTally { id, name: None, tally: Tally::new(records) })
        };
        sites.into_iter().filter_map(tally).collect()
    }
}
