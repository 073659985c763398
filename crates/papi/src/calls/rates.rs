//! The calls that give a rate since the call before. The first starts counting, and gives zeros.

use std::ffi::c_int;

use crate::abi::*;
use crate::boundary::call;
use crate::events::presets::*;
use crate::failure::{Failure, Result};
use crate::library;
use crate::meter::Setup;
use crate::pointers::{CountPlace, RealPlace};
use crate::rates::{Lap, Rate};
use crate::thread_state::Local;

fn start(local: &Local, events: &[c_int]) -> Result<Rate> {
    let mut library = library::lock();
    library.initialise(local.serial);
    let names = events.iter().map(|&code| library.events()?.spelling(code));
    let names = names.collect::<Result<Vec<_>>>()?;
    let setup = Setup { domain: library.session()?.defaults.domain, ..Setup::DEFAULT };
    drop(library);
    Rate::start(events, &names, &setup)
}

/// The places that every rate call fills: real and CPU seconds, a count and its rate.
struct Answer(RealPlace, RealPlace, CountPlace, RealPlace);

impl Answer {
    /// Counts `events`. The rate is the first over the second, or over CPU microseconds.
    fn give(&self, local: &mut Local, events: &[c_int]) -> Result<Lap> {
        let Self(real, cpu, count, rate) = self;
        real.check().and(cpu.check()).and(count.check()).and(rate.check())?;
        let lap = match local.rate.as_mut().filter(|rate| rate.events == events) {
            Some(running) => running.lap()?,
            None => {
                // The old counters may hold what the new ones need.
                local.rate = None;
                let started = start(local, events)?;
                local.rate.insert(started).no_lap()
            }
        };
        let per = if events.len() > 1 { lap.counts[1] as f64 } else { lap.busy as f64 / 1e3 };
        real.put((lap.real as f64 / 1e9) as f32)?;
        cpu.put((lap.busy as f64 / 1e9) as f32)?;
        count.put(lap.counts[0])?;
        rate.put(if lap.counts[0] == 0 { 0.0 } else { (lap.counts[0] as f64 / per) as f32 })?;
        Ok(lap)
    }

    fn per_microsecond(self, event: c_int, choices: [c_int; 3]) -> c_int {
        call(|local| {
            let other =
                Failure::because(PAPI_ENOEVNT, "this call takes only the presets of its kind");
            choices.contains(&event).then_some(()).ok_or(other)?;
            self.give(local, &[event]).map(drop)
        })
    }
}

/// Floating-point instructions (`PAPI_FP_INS`, `PAPI_VEC_SP` or `PAPI_VEC_DP`), with real and CPU
/// seconds, and millions of them in a CPU second.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_flips_rate(
    event: c_int,
    real: RealPlace,
    cpu: RealPlace,
    count: CountPlace,
    rate: RealPlace,
) -> c_int {
    Answer(real, cpu, count, rate).per_microsecond(event, [FP_INS, VEC_SP, VEC_DP])
}

/// Like `PAPI_flips_rate`, for operations: `PAPI_FP_OPS`, `PAPI_SP_OPS` or `PAPI_DP_OPS`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_flops_rate(
    event: c_int,
    real: RealPlace,
    cpu: RealPlace,
    count: CountPlace,
    rate: RealPlace,
) -> c_int {
    Answer(real, cpu, count, rate).per_microsecond(event, [FP_OPS, SP_OPS, DP_OPS])
}

/// Instructions, with real and CPU seconds, and instructions in a cycle. It needs a PMU.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_ipc(
    real: RealPlace,
    cpu: RealPlace,
    count: CountPlace,
    rate: RealPlace,
) -> c_int {
    call(|local| Answer(real, cpu, count, rate).give(local, &[TOT_INS, TOT_CYC]).map(drop))
}

/// Like `PAPI_ipc` for any event, or for instructions if it is 0, with the cycles too.
/// `reference` gets `PAPI_ENOEVNT` where `PAPI_REF_CYC` cannot be counted.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_epc(
    event: c_int,
    real: RealPlace,
    cpu: RealPlace,
    reference: CountPlace,
    cycles: CountPlace,
    count: CountPlace,
    rate: RealPlace,
) -> c_int {
    call(|local| {
        cycles.check().and(reference.check())?;
        let events = [if event == 0 { TOT_INS } else { event }, TOT_CYC, REF_CYC];
        let lap = Answer(real, cpu, count, rate).give(local, &events)?;
        cycles.put(lap.counts[1]).and(reference.put(lap.counts[2]))
    })
}

/// Stops what this thread's rate calls count.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_rate_stop() -> c_int {
    call(|local| local.rate.take().map(drop).ok_or(PAPI_ENOEVNT.into()))
}
