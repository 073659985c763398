//! The regions of the high-level calls. As in PAPI, each pass through a region is a record of its own.

mod output;
mod settings;

use std::ffi::c_int;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hwtally::Reading;
use hwtally::internal::since;

use crate::abi::*;
use crate::failure::{Failure, Result};
use crate::meter::Meter;
use crate::pointers::Text;
use crate::{bare, clocks};
use settings::{Settings, Translate};

/// What is written when the program ends.
pub struct Report {
    settings: Arc<Settings>,
    pub threads: Vec<Arc<Log>>,
}

/// One thread's records, in the order in which they began.
#[derive(Default)]
pub struct Log(Mutex<Vec<Record>>);

impl Log {
    fn lock(&self) -> MutexGuard<'_, Vec<Record>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Record {
    name: Box<str>,
    parent: Option<usize>,
    reads: Vec<Row>,
    /// `None` until it ends.
    total: Option<Row>,
}

/// Ticks, nanoseconds and each event, unless it is missing.
type Row = Box<[Option<u64>]>;

/// A thread's side of its regions.
pub struct Recorder {
    settings: Arc<Settings>,
    log: Arc<Log>,
    /// `None` before the first region, and after `PAPI_hl_stop`.
    meter: Option<Meter>,
    /// The innermost last.
    open: Vec<Open>,
}

struct Open {
    record: usize,
    clocks: [i64; 2],
    reading: Reading,
}

fn clocks() -> [i64; 2] {
    [clocks::ticks(), clocks::real()]
}

impl Report {
    pub fn from_environment(domain: c_int, translate: Translate) -> Self {
        Self {
            settings: Arc::new(Settings::from_environment(domain, translate)),
            threads: Vec::new(),
        }
    }

    pub fn add_thread(&mut self) -> Recorder {
        let log = Arc::default();
        self.threads.push(Arc::clone(&log));
        Recorder { settings: Arc::clone(&self.settings), log, meter: None, open: Vec::new() }
    }
}

impl Recorder {
    pub fn begin(&mut self, name: &str) -> Result {
        let meter = match &mut self.meter {
            Some(meter) => meter,
            None => {
                let mut meter = self.settings.open()?;
                meter.start()?;
                self.meter.insert(meter)
            }
        };
        let mut log = self.log.lock();
        let parent = self.open.last().map(|open| open.record);
        let (record, reading) = (log.len(), meter.counter.reading());
        log.push(Record { name: name.into(), parent, reads: Vec::new(), total: None });
        drop(log);
        // The bookkeeping is done first, to stay out of the region.
        self.open.push(Open { record, clocks: clocks(), reading });
        let innermost = self.open.len() - 1;
        Ok(meter.counter.read_into(&mut self.open[innermost].reading)?)
    }

    /// Measures the innermost open region of this name, and ends it or not.
    pub fn measure(&mut self, name: Text, ends: bool) -> Result {
        let meter = self.meter.as_mut().ok_or(NO_REGION)?;
        meter.refresh()?;
        let now = clocks();
        let (name, mut log) = (name.get()?.to_string_lossy(), self.log.lock());
        let depth =
            self.open.iter().rposition(|open| *log[open.record].name == name).ok_or(NO_REGION)?;
        let open = &self.open[depth];
        let lap = since(&meter.reading, &open.reading);
        let times = now.iter().zip(open.clocks).map(|(now, then)| u64::try_from(now - then).ok());
        let counts = self.settings.events.iter().enumerate().map(|(index, event)| {
            bare::count(if event.is_instant { &meter.reading } else { &lap }, index).ok()
        });
        let (row, record) = (times.chain(counts).collect(), &mut log[open.record]);
        if ends {
            record.total = Some(row);
            self.open.remove(depth);
        } else {
            record.reads.push(row);
        }
        meter.mind_scaling(&lap);
        Ok(())
    }

    /// Closes the counters, until the next region begins.
    pub fn stop(&mut self) -> Result {
        if !self.open.is_empty() {
            return Err(Failure::because(PAPI_EISRUN, "a region is open; end it first"));
        }
        self.meter.take().map(drop).ok_or(PAPI_ENOEVNT.into())
    }
}

pub(crate) const NO_REGION: Failure =
    Failure::because(PAPI_ENOTRUN, "no region of this name is open on this thread");
