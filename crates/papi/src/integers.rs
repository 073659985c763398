//! Which values may be given to a PAPI program, whose plain integers cannot say how they were
//! obtained.

use hwtally::SourceChoice;
use hwtally::embed::{cpus_of_partial, is_fraction, is_short};
use hwtally::{Cause, Counter, Reading, Status, Tally, Target, Value};
use hwtally_report::Number;

use crate::abi::*;
use crate::failure::{Failure, Result};

/// Fails unless `trial` has `length` values, and each may be given as a plain integer.
pub fn check_values(counter: &Counter, trial: &Tally, length: usize) -> Result {
    if let Some(failure) =
        trial.iter().filter(|value| !divides_by_zero(value)).find_map(Failure::of)
    {
        return Err(failure);
    }
    if trial.iter().len() != length {
        let what = "a name stands for several events; add each alone";
        return Err(Failure::because(PAPI_ENOEVNT, what));
    }
    trial.clone().into_records().iter().enumerate().try_for_each(|(index, value)| {
        let (code, what) = if is_fraction(counter, index)
            || matches!(value.value, Some(Number::Real(_)))
        {
            (
                PAPI_ENOSUPP,
                "is not a whole number, as PAPI's values are; count it with `hwtally stat`",
            )
        } else if value.status == Status::Modelled
            && SourceChoice::from_environment().ok() != Some(SourceChoice::Emulated)
        {
            (PAPI_ENOEVNT, "can only be modelled here; set HWTALLY_SOURCE=emulated to accept that")
        } else {
            return Ok(());
        };
        Err(Failure::new(code, format!("{} {what}", value.name)))
    })
}

/// As a quotient may in a trial, where little is counted.
fn divides_by_zero(value: &Value) -> bool {
    value.reason().is_some_and(|reason| reason.cause() == Cause::Undefined)
}

/// Fails if the target can run where one of the values is not counted.
pub fn check_coverage(counter: &Counter, trial: &Tally, target: &(Target, Option<u32>)) -> Result {
    trial.iter().enumerate().try_for_each(|(index, value)| {
        let what = match cpus_of_partial(counter, index) {
            None => return Ok(()),
            Some(cpus) if cpus.is_empty() => {
                "would cover only some of the core types or threads; count it with `hwtally stat`, which says so".into()
            }
            Some(cpus) if allowed_cpus(target).iter().all(|cpu| cpus.contains(cpu)) => return Ok(()),
            Some(cpus) => {
                let list = cpus.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
                format!("is counted on only some core types; keep the work on those, as with `taskset -c {list}`")
            }
        };
        Err(Failure::new(PAPI_ENOEVNT, format!("{} {what}", value.name())))
    })
}

/// The CPUs on which the target may run now. For a process, those of its main thread.
fn allowed_cpus((target, cpu): &(Target, Option<u32>)) -> Vec<u32> {
    let tid = match (target, cpu) {
        (_, Some(cpu)) => return vec![*cpu],
        (Target::Threads(ids) | Target::Processes(ids), _) => ids[0],
        _ => 0,
    };
    // SAFETY: the set is plain integers, as long as stated, and has a bit for each CPU asked about.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(tid.cast_signed(), size_of_val(&set), &mut set);
        (0..libc::CPU_SETSIZE as u32).filter(|&cpu| libc::CPU_ISSET(cpu as usize, &set)).collect()
    }
}

/// The count at `index`, unless it is missing or covers only part of the time. Allocates nothing.
#[inline]
pub fn count(reading: &Reading, index: usize) -> Result<u64> {
    const MISSING: &str = "a value is missing; hwtally_value_info tells why";
    const SHORT: &str = "an event that only some core types have was counted for part of the time; keep the work on those cores with taskset, and do not multiplex it";
    match reading.count(index) {
        Some(_) if is_short(reading, index) => Err(Failure::because(PAPI_ECLOST, SHORT)),
        count => count.ok_or(Failure::because(PAPI_ECLOST, MISSING)),
    }
}
