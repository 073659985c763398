//! The high-level calls. As in PAPI, each pass through a region is a record of its own.

mod output;
mod settings;

use std::ffi::c_int;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hwtally::Reading;
use hwtally::internal::since;

use crate::abi::*;
use crate::boundary::{Local, call};
use crate::failure::{Failure, Result};
use crate::meter::Meter;
use crate::pointers::Text;
use crate::{bare, library, timers};
use settings::Settings;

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
    [timers::ticks(), timers::real()]
}

impl Recorder {
    fn new(local: &Local) -> Result<Self> {
        let mut library = library::lock();
        library.initialise(local);
        let report = match library.regions.take() {
            Some(report) => report,
            None => {
                let settings = Arc::new(Settings::from_environment(&mut library)?);
                // SAFETY: the function stays loaded.
                unsafe { libc::atexit(output::at_exit) };
                Report { settings, threads: Vec::new() }
            }
        };
        let report = library.regions.insert(report);
        let log = Arc::default();
        report.threads.push(Arc::clone(&log));
        Ok(Self { settings: Arc::clone(&report.settings), log, meter: None, open: Vec::new() })
    }

    fn begin(&mut self, name: &str) -> Result {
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
    fn measure(&mut self, name: Text, ends: bool) -> Result {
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
}

const NO_REGION: Failure =
    Failure::because(PAPI_ENOTRUN, "no region of this name is open on this thread");

/// Opens a region, inside those that are open on this thread. No other call need come first.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_hl_region_begin(name: Text) -> c_int {
    call(|local| {
        let name = name.get()?.to_string_lossy();
        let recorder = local.regions.take().map_or_else(|| Recorder::new(local), Ok)?;
        local.regions.insert(recorder).begin(&name)
    })
}

/// Records the counts of an open region so far.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_hl_read(name: Text) -> c_int {
    call(|local| local.regions.as_mut().ok_or(NO_REGION)?.measure(name, false))
}

/// Ends a region.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_hl_region_end(name: Text) -> c_int {
    call(|local| local.regions.as_mut().ok_or(NO_REGION)?.measure(name, true))
}

/// Frees the counters of this thread's regions, until its next one.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_hl_stop() -> c_int {
    call(|local| {
        let recorder = local.regions.as_mut().ok_or(PAPI_ENOEVNT)?;
        if !recorder.open.is_empty() {
            return Err(Failure::because(PAPI_EISRUN, "a region is open; end it first"));
        }
        recorder.meter.take().map(drop).ok_or(PAPI_ENOEVNT.into())
    })
}
