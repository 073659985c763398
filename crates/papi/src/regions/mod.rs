//! The regions of the high-level calls. As in PAPI, each pass through a region is a record of its own.

mod output;
mod settings;

use std::ffi::c_int;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hwtally::Reading;
use hwtally::embed::modelled_visits;

use crate::abi::*;
use crate::counter::IntegerCounter;
use crate::failure::{Failure, Result};
use crate::pointers::Text;
use crate::{clocks, integers};
use settings::{Settings, Translate};

/// What is written when the program ends.
pub struct RegionReport {
    settings: Arc<Settings>,
    pub threads: Vec<Arc<Log>>,
}

/// One thread's records, in the order in which they began.
#[derive(Default)]
pub struct Log(Mutex<Vec<RegionRecord>>);

impl Log {
    fn lock(&self) -> MutexGuard<'_, Vec<RegionRecord>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct RegionRecord {
    name: Box<str>,
    parent: Option<usize>,
    reads: Vec<Row>,
    /// `None` until it ends.
    total: Option<Row>,
}

/// Ticks, nanoseconds, and then each event's count. A missing one is `None`.
type Row = Box<[Option<u64>]>;

/// A thread's counters and open regions.
pub struct Recorder {
    settings: Arc<Settings>,
    log: Arc<Log>,
    /// `None` before the first region, and after `PAPI_hl_stop`.
    counter: Option<IntegerCounter>,
    /// The innermost last.
    open: Vec<OpenRegion>,
}

struct OpenRegion {
    record: usize,
    clocks: [i64; 2],
    modelled_visits: u64,
    reading: Reading,
}

fn clocks() -> [i64; 2] {
    [clocks::ticks(), clocks::real_time()]
}

impl RegionReport {
    pub fn from_environment(domain: c_int, translate: Translate) -> Self {
        Self {
            settings: Arc::new(Settings::from_environment(domain, translate)),
            threads: Vec::new(),
        }
    }

    pub fn add_thread(&mut self) -> Recorder {
        let log = Arc::default();
        self.threads.push(Arc::clone(&log));
        Recorder { settings: Arc::clone(&self.settings), log, counter: None, open: Vec::new() }
    }
}

impl Recorder {
    pub fn begin(&mut self, name: &str) -> Result {
        let counter = match &mut self.counter {
            Some(counter) => counter,
            None => {
                let mut counter = self.settings.open()?;
                counter.start()?;
                self.counter.insert(counter)
            }
        };
        let mut log = self.log.lock();
        let parent = self.open.last().map(|open| open.record);
        let (record, reading) = (log.len(), counter.inner.reading());
        log.push(RegionRecord { name: name.into(), parent, reads: Vec::new(), total: None });
        drop(log);
        // The counters are read last, so that the region does not count this bookkeeping.
        self.open.push(OpenRegion {
            record,
            clocks: clocks(),
            modelled_visits: modelled_visits(),
            reading,
        });
        let innermost = self.open.len() - 1;
        Ok(counter.inner.read_into(&mut self.open[innermost].reading)?)
    }

    /// Measures the innermost open region of this name, and ends it or not.
    pub fn measure(&mut self, name: Text, ends: bool) -> Result {
        let counter = self.counter.as_mut().ok_or(NO_REGION)?;
        counter.refresh()?;
        let now = clocks();
        let (name, mut log) = (name.get()?.to_string_lossy(), self.log.lock());
        let depth =
            self.open.iter().rposition(|open| *log[open.record].name == name).ok_or(NO_REGION)?;
        let open = &self.open[depth];
        let interval = counter.reading.since(&open.reading);
        let was_slowed = modelled_visits() != open.modelled_visits;
        let time =
            |(now, then): (&i64, i64)| u64::try_from(now - then).ok().filter(|_| !was_slowed);
        let times = now.iter().zip(open.clocks).map(time);
        let counts = self.settings.events.iter().enumerate().map(|(index, event)| {
            integers::count(if event.is_instant { &counter.reading } else { &interval }, index).ok()
        });
        let (row, record) = (times.chain(counts).collect(), &mut log[open.record]);
        if ends {
            record.total = Some(row);
            self.open.remove(depth);
        } else {
            record.reads.push(row);
        }
        counter.warn_if_scaled(&interval);
        Ok(())
    }

    /// Closes the counters, until the next region begins.
    pub fn stop(&mut self) -> Result {
        if !self.open.is_empty() {
            return Err(Failure::because(PAPI_EISRUN, "a region is open; end it first"));
        }
        self.counter.take().map(drop).ok_or(PAPI_ENOEVNT.into())
    }
}

pub(crate) const NO_REGION: Failure =
    Failure::because(PAPI_ENOTRUN, "no region of this name is open on this thread");
