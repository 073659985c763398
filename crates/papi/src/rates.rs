//! The counters behind a thread's rate calls, such as `PAPI_ipc`.

use std::ffi::{c_int, c_longlong};

use crate::abi::*;
use crate::clocks;
use crate::events::presets::REF_CYC;
use crate::failure::Result;
use crate::meter::{Merge, Meter, Setup};

/// What a thread's latest rate call counts.
pub struct Rate {
    pub events: Vec<c_int>,
    meter: Meter,
    real: c_longlong,
    busy: c_longlong,
}

/// What happened since the call before.
#[derive(Default)]
pub struct Lap {
    pub real: c_longlong,
    pub busy: c_longlong,
    /// The error code for an event that is left out.
    pub counts: [c_longlong; 3],
}

impl Rate {
    /// Reference cycles, as the third event, are left out where they cannot be counted.
    pub fn start(events: &[c_int], names: &[String], setup: &Setup) -> Result<Self> {
        let mut meter = match (Meter::open(names, setup), events) {
            (Err(_), [_, _, REF_CYC]) => Meter::open(&names[..2], setup),
            (result, _) => result,
        }?;
        let (events, real, busy) = (events.to_vec(), clocks::real(), clocks::busy());
        meter.start()?;
        Ok(Self { events, meter, real, busy })
    }

    pub fn no_lap(&self) -> Lap {
        let mut lap = Lap::default();
        lap.counts[self.meter.length..].fill(PAPI_ENOEVNT.into());
        lap
    }

    pub fn lap(&mut self) -> Result<Lap> {
        self.meter.refresh()?;
        let (real, busy) = (clocks::real(), clocks::busy());
        let mut lap = Lap { real: real - self.real, busy: busy - self.busy, ..self.no_lap() };
        (self.real, self.busy) = (real, busy);
        self.meter.restart();
        self.meter.deliver(&mut lap.counts[..self.meter.length], Merge::Replace)?;
        Ok(lap)
    }
}
