//! The calls that give a rate since the call before. The first starts counting, and gives zeros.

use std::ffi::c_int;

use crate::abi::*;
use crate::boundary::call;
use crate::events::presets::*;
use crate::failure::{Failure, Result};
use crate::library;
use crate::options::Options;
use crate::pointers::{CountOut, FloatOut};
use crate::rates::{Interval, Rate};
use crate::thread_state::ThreadState;

fn start(state: &ThreadState, events: &[c_int]) -> Result<Rate> {
    let mut library = library::lock();
    library.initialise(state.serial);
    let names = events.iter().map(|&code| library.events()?.hwtally_name(code));
    let names = names.collect::<Result<Vec<_>>>()?;
    let options = Options { domain: library.session()?.defaults.domain, ..Options::DEFAULT };
    drop(library);
    Rate::start(events, &names, &options)
}

/// The output parameters of every rate call: real seconds, CPU seconds, a count and its rate.
struct Outputs(FloatOut, FloatOut, CountOut, FloatOut);

impl Outputs {
    /// Measures `events` since the previous call. The rate is the first count divided by the
    /// second, or by CPU microseconds if there is no second.
    fn measure(&self, state: &mut ThreadState, events: &[c_int]) -> Result<Interval> {
        let Self(real, cpu, count, rate) = self;
        real.check().and(cpu.check()).and(count.check()).and(rate.check())?;
        let interval = match state.rate.as_mut().filter(|rate| rate.events == events) {
            Some(running) => running.interval()?,
            None => {
                // The old counters may hold what the new ones need.
                state.rate = None;
                state.close_idle_models();
                let started = start(state, events)?;
                state.rate.insert(started).empty_interval()
            }
        };
        let [first, second, _] = interval.counts;
        let per = if events.len() > 1 { second as f64 } else { interval.cpu / 1e3 };
        real.put((interval.real / 1e9) as f32)?;
        cpu.put((interval.cpu / 1e9) as f32)?;
        count.put(first)?;
        rate.put(if first == 0 { 0.0 } else { (first as f64 / per) as f32 })?;
        Ok(interval)
    }

    fn per_microsecond(self, event: c_int, choices: [c_int; 3]) -> c_int {
        call(|state| {
            let other =
                Failure::because(PAPI_ENOEVNT, "this call takes only the presets of its kind");
            choices.contains(&event).then_some(()).ok_or(other)?;
            self.measure(state, &[event]).map(drop)
        })
    }
}

/// Floating-point instructions (`PAPI_FP_INS`, `PAPI_VEC_SP` or `PAPI_VEC_DP`), with real and CPU
/// seconds, and millions of them in a CPU second.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_flips_rate(
    event: c_int,
    real: FloatOut,
    cpu: FloatOut,
    count: CountOut,
    rate: FloatOut,
) -> c_int {
    Outputs(real, cpu, count, rate).per_microsecond(event, [FP_INS, VEC_SP, VEC_DP])
}

/// Like `PAPI_flips_rate`, for operations: `PAPI_FP_OPS`, `PAPI_SP_OPS` or `PAPI_DP_OPS`.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_flops_rate(
    event: c_int,
    real: FloatOut,
    cpu: FloatOut,
    count: CountOut,
    rate: FloatOut,
) -> c_int {
    Outputs(real, cpu, count, rate).per_microsecond(event, [FP_OPS, SP_OPS, DP_OPS])
}

/// Instructions, with real and CPU seconds, and instructions in a cycle. It needs a PMU, or else
/// `HWTALLY_SOURCE=emulated` for estimated cycles; the seconds are then NaN.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_ipc(
    real: FloatOut,
    cpu: FloatOut,
    count: CountOut,
    rate: FloatOut,
) -> c_int {
    call(|state| Outputs(real, cpu, count, rate).measure(state, &[TOT_INS, TOT_CYC]).map(drop))
}

/// Like `PAPI_ipc` for any event, or for instructions if it is 0, with the cycles too.
/// `reference` gets `PAPI_ENOEVNT` where `PAPI_REF_CYC` cannot be counted.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_epc(
    event: c_int,
    real: FloatOut,
    cpu: FloatOut,
    reference: CountOut,
    cycles: CountOut,
    count: CountOut,
    rate: FloatOut,
) -> c_int {
    call(|state| {
        cycles.check().and(reference.check())?;
        let events = [if event == 0 { TOT_INS } else { event }, TOT_CYC, REF_CYC];
        let interval = Outputs(real, cpu, count, rate).measure(state, &events)?;
        cycles.put(interval.counts[1]).and(reference.put(interval.counts[2]))
    })
}

/// Stops what this thread's rate calls count.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_rate_stop() -> c_int {
    call(|state| state.rate.take().map(drop).ok_or(PAPI_ENOEVNT.into()))
}
