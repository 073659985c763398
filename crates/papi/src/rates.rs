//! The calls that give a rate since the call before. The first starts counting, and gives zeros.

use std::ffi::{c_int, c_longlong};
use std::mem::MaybeUninit;

use crate::abi::*;
use crate::boundary::{Local, call};
use crate::events::presets::*;
use crate::failure::{Failure, Result};
use crate::meter::{Meter, Setup};
use crate::pointers::{NULL, put};
use crate::{library, timers};

/// What a thread's latest rate call counts.
pub struct Rate {
    events: Vec<c_int>,
    meter: Meter,
    real: c_longlong,
    busy: c_longlong,
}

/// What happened since the call before.
#[derive(Default)]
struct Lap {
    real: c_longlong,
    busy: c_longlong,
    counts: [c_longlong; 3],
}

/// The last of `events` is left out if it `may_lack` and cannot be counted; its count is then
/// the error code.
fn lap(local: &mut Local, events: &[c_int], may_lack: bool) -> Result<Lap> {
    let mut lap = Lap::default();
    if let Some(rate) = local.rate.as_mut().filter(|rate| rate.events == events) {
        rate.meter.refresh()?;
        let (real, busy) = (timers::real(), timers::busy());
        (lap.real, lap.busy) = (real - rate.real, busy - rate.busy);
        (rate.real, rate.busy) = (real, busy);
        rate.meter.restart();
        rate.meter.deliver(&mut lap.counts[..rate.meter.length], |_, count| count)?;
        lap.counts[rate.meter.length..].fill(PAPI_ENOEVNT.into());
        return Ok(lap);
    }
    local.rate = None;
    let mut library = library::lock();
    library.initialise(local);
    let names = events.iter().map(|&code| library.events()?.spelling(code));
    let names = names.collect::<Result<Vec<_>>>()?;
    let setup = Setup { domain: library.session()?.defaults.domain, ..Setup::DEFAULT };
    drop(library);
    let mut meter = match Meter::open(&names, &setup) {
        Err(_) if may_lack => Meter::open(&names[..names.len() - 1], &setup),
        result => result,
    }?;
    lap.counts[meter.length..].fill(PAPI_ENOEVNT.into());
    let (events, real, busy) = (events.to_vec(), timers::real(), timers::busy());
    meter.start()?;
    local.rate = Some(Rate { events, meter, real, busy });
    Ok(lap)
}

/// The places that every rate call fills.
struct Answer<'a>([Option<&'a mut MaybeUninit<f32>>; 3], Option<&'a mut MaybeUninit<c_longlong>>);

impl Answer<'_> {
    /// Fills in the times, the first count, and that count over what `per` takes from the lap.
    fn give(
        self,
        local: &mut Local,
        events: &[c_int],
        may_lack: bool,
        per: fn(&Lap) -> f64,
    ) -> Result<Lap> {
        let Self([Some(real), Some(busy), Some(rate)], Some(count)) = self else {
            return Err(NULL);
        };
        let lap = lap(local, events, may_lack)?;
        real.write((lap.real as f64 / 1e9) as f32);
        busy.write((lap.busy as f64 / 1e9) as f32);
        count.write(lap.counts[0]);
        rate.write(if lap.counts[0] == 0 {
            0.0
        } else {
            (lap.counts[0] as f64 / per(&lap)) as f32
        });
        Ok(lap)
    }

    fn per_microsecond(self, event: c_int, choices: [c_int; 3]) -> c_int {
        call(|local| {
            if !choices.contains(&event) {
                return Err(Failure::because(
                    PAPI_ENOEVNT,
                    "this call takes only the presets of its kind",
                ));
            }
            self.give(local, &[event], false, |lap| lap.busy as f64 / 1e3).map(drop)
        })
    }
}

/// Floating-point instructions (`PAPI_FP_INS`, `PAPI_VEC_SP` or `PAPI_VEC_DP`), with real and CPU
/// seconds, and millions of them in a CPU second.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_flips_rate(
    event: c_int,
    real: Option<&mut MaybeUninit<f32>>,
    cpu: Option<&mut MaybeUninit<f32>>,
    count: Option<&mut MaybeUninit<c_longlong>>,
    rate: Option<&mut MaybeUninit<f32>>,
) -> c_int {
    Answer([real, cpu, rate], count).per_microsecond(event, [FP_INS, VEC_SP, VEC_DP])
}

/// Like `PAPI_flips_rate`, for operations: `PAPI_FP_OPS`, `PAPI_SP_OPS` or `PAPI_DP_OPS`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_flops_rate(
    event: c_int,
    real: Option<&mut MaybeUninit<f32>>,
    cpu: Option<&mut MaybeUninit<f32>>,
    count: Option<&mut MaybeUninit<c_longlong>>,
    rate: Option<&mut MaybeUninit<f32>>,
) -> c_int {
    Answer([real, cpu, rate], count).per_microsecond(event, [FP_OPS, SP_OPS, DP_OPS])
}

/// Instructions, with real and CPU seconds, and instructions in a cycle. It needs a PMU.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_ipc(
    real: Option<&mut MaybeUninit<f32>>,
    cpu: Option<&mut MaybeUninit<f32>>,
    count: Option<&mut MaybeUninit<c_longlong>>,
    rate: Option<&mut MaybeUninit<f32>>,
) -> c_int {
    call(|local| {
        let events = [TOT_INS, TOT_CYC];
        Answer([real, cpu, rate], count)
            .give(local, &events, false, |lap| lap.counts[1] as f64)
            .map(drop)
    })
}

/// Like `PAPI_ipc` for any event, or for instructions if it is 0, with the cycles too.
/// `reference` gets `PAPI_ENOEVNT` where `PAPI_REF_CYC` cannot be counted.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_epc(
    event: c_int,
    real: Option<&mut MaybeUninit<f32>>,
    cpu: Option<&mut MaybeUninit<f32>>,
    reference: Option<&mut MaybeUninit<c_longlong>>,
    cycles: Option<&mut MaybeUninit<c_longlong>>,
    count: Option<&mut MaybeUninit<c_longlong>>,
    rate: Option<&mut MaybeUninit<f32>>,
) -> c_int {
    call(|local| {
        let mut events = [TOT_INS, TOT_CYC, REF_CYC];
        if event != 0 {
            events[0] = event;
        }
        let lap = Answer([real, cpu, rate], count)
            .give(local, &events, true, |lap| lap.counts[1] as f64)?;
        put(cycles, lap.counts[1]).and(put(reference, lap.counts[2]))
    })
}

/// Stops what this thread's rate calls count.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_rate_stop() -> c_int {
    call(|local| local.rate.take().map(drop).ok_or(PAPI_ENOEVNT.into()))
}
