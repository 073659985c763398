//! Starting, reading and stopping event sets.

use std::ffi::{c_int, c_longlong};
use std::mem::MaybeUninit;

use hwtally::internal::embed::pause;
use hwtally::{Status, Tally};

use super::overflow::on_signal;
use crate::abi::*;
use crate::boundary::{call, enter};
use crate::failure::{Failure, Result};
use crate::meter::{Merge, Meter, deliver};
use crate::pointers::{CountPlace, Values, fill, length, put};
use crate::sets::{Lent, Opened, Run, key};
use crate::thread_state::{Local, record_stop};
use crate::{clocks, library};

const ELSEWHERE: Failure = Failure::because(
    PAPI_EINVAL,
    "the set runs on another thread, which alone can read or stop it; to watch a thread from outside, use PAPI_attach",
);

/// Starts a set from zero, for the calling thread unless its options say otherwise.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_start(set: c_int) -> c_int {
    call(|local| start(local, set))
}

fn start(local: &mut Local, handle: c_int) -> Result {
    let mut library = library::lock();
    let sets = &mut library.session()?.sets;
    local.sweep(sets);
    let set = sets.stopped(handle)?;
    let setup = set.plan.setup;
    if set.plan.members.is_empty() {
        return Err(Failure::because(PAPI_EINVAL, "the set has no events"));
    }
    let kept = local.opened.iter().position(|opened| opened.handle == handle);
    let kept = kept.map(|index| local.opened.swap_remove(index));
    let mut opened = match kept.filter(|kept| kept.meter.is_in_place(&setup)) {
        Some(kept) => kept,
        None => Opened::new(handle, set)?,
    };
    opened.alarms.wind(&mut opened.meter, &set.plan, on_signal)?;
    if setup.looks_elsewhere() && !setup.overflows {
        opened.meter.start()?;
        set.run = Run::Lent(Lent(Box::new(opened)));
        return Ok(());
    }
    set.run = Run::OnItsThread;
    opened.running_as = key(handle);
    // Reads look from the front.
    local.opened.insert(0, opened);
    // Counting starts last, so that the set sees as little of this call as can be.
    drop(library);
    let opened = &mut local.opened[0];
    opened.meter.start().or_else(|failure| record_stop(opened).and(Err(failure)))
}

/// Stops a set. `values` gets its counts, unless it is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_stop(set: c_int, values: Values) -> c_int {
    call(|local| {
        if let Some(opened) = local.running(set) {
            opened.meter.stop()?;
            record_stop(opened)?;
        } else {
            let mut library = library::lock();
            let run = &mut library.session()?.sets.get(set)?.run;
            let meter = match run {
                Run::Stopped(_) => return Err(PAPI_ENOTRUN.into()),
                Run::OnItsThread => return Err(ELSEWHERE),
                Run::Lent(lent) => &mut lent.0.meter,
            };
            meter.stop()?;
            let stopped = Run::Stopped(Some(meter.reading.clone()));
            if let Run::Lent(Lent(opened)) = std::mem::replace(run, stopped) {
                local.opened.retain(|own| own.handle != set);
                local.opened.push(*opened);
            }
        }
        if values.is_null() { Ok(()) } else { read(local, set, values) }
    })
}

/// Where the values of a set are.
enum Held<'a> {
    Running(&'a mut Meter),
    Stopped { last: &'a mut Option<hwtally::Reading>, length: usize, is_multiplexed: bool },
}

#[inline]
fn with<T>(local: &mut Local, handle: c_int, work: impl FnOnce(Held) -> Result<T>) -> Result<T> {
    if let Some(opened) = local.running(handle) {
        return work(Held::Running(&mut opened.meter));
    }
    let mut library = library::lock();
    let set = library.session()?.sets.get(handle)?;
    let (length, is_multiplexed) = (set.plan.members.len(), set.plan.setup.is_multiplexed);
    match &mut set.run {
        Run::Stopped(last) => work(Held::Stopped { last, length, is_multiplexed }),
        Run::OnItsThread => Err(ELSEWHERE),
        Run::Lent(lent) => work(Held::Running(&mut lent.0.meter)),
    }
}

impl Held<'_> {
    fn room<'a>(&self, values: &'a mut Values) -> Result<&'a mut [c_longlong]> {
        let length = match self {
            Self::Running(meter) => meter.length,
            Self::Stopped { length, .. } => *length,
        };
        // SAFETY: the array has a place for each event of the set.
        unsafe { values.first(length) }
    }

    fn merge(&mut self, values: &mut [c_longlong], merge: Merge) -> Result {
        match self {
            Self::Running(meter) => meter.refresh().and_then(|()| meter.deliver(values, merge)),
            Self::Stopped { last: Some(last), is_multiplexed, .. } => {
                deliver(last, *is_multiplexed, values, merge)
            }
            Self::Stopped { last: None, .. } => {
                if let Merge::Replace = merge {
                    values.fill(0);
                }
                Ok(())
            }
        }
    }

    /// Counts from zero again, as of the latest reading.
    fn restart(self) {
        match self {
            Self::Running(meter) => meter.restart(),
            Self::Stopped { last, .. } => *last = None,
        }
    }
}

fn read(local: &mut Local, set: c_int, mut values: Values) -> Result {
    with(local, set, |mut held| {
        let values = held.room(&mut values)?;
        match held {
            Held::Running(meter) => meter.read(values),
            Held::Stopped { .. } => held.merge(values, Merge::Replace),
        }
    })
}

/// Gives a set's counts, one for each event in order, and leaves it running or stopped.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_read(set: c_int, values: Values) -> c_int {
    #[inline(always)]
    fn quickly(set: c_int, mut values: Values) -> Option<()> {
        let mut entered = enter()?;
        let meter = &entered.local.running(set)?.meter;
        // SAFETY: the array has a place for each event of the set.
        meter.read_quickly(unsafe { values.first(meter.length) }.ok()?)
    }
    #[inline(never)]
    fn fully(set: c_int, values: Values) -> c_int {
        call(|local| read(local, set, values))
    }
    let _paused = pause();
    quickly(set, values).map_or_else(|| fully(set, values), |()| PAPI_OK)
}

/// Like `PAPI_read`, and gives `PAPI_get_real_cyc` too.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_read_ts(set: c_int, values: Values, timestamp: CountPlace) -> c_int {
    let _paused = pause();
    match PAPI_read(set, values) {
        PAPI_OK => call(|_| timestamp.put(clocks::ticks())),
        code => code,
    }
}

/// Adds a set's counts to `values`, and lets it count from zero again.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_accum(set: c_int, mut values: Values) -> c_int {
    call(|local| {
        with(local, set, |mut held| {
            let values = held.room(&mut values)?;
            let result = held.merge(values, Merge::Add);
            held.restart();
            result
        })
    })
}

/// Lets a set count from zero again.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_reset(set: c_int) -> c_int {
    call(|local| {
        with(local, set, |mut held| {
            if let Held::Running(meter) = &mut held {
                meter.refresh()?;
            }
            held.restart();
            Ok(())
        })
    })
}

/// Tells how the value at `index` is obtained: as of now if the set runs, or else as it stopped.
#[unsafe(no_mangle)]
pub extern "C" fn hwtally_value_info(
    set: c_int,
    index: c_int,
    info: Option<&mut MaybeUninit<hwtally_value_info_t>>,
) -> c_int {
    call(|local| {
        let tally: Tally = with(local, set, |held| match held {
            Held::Running(meter) => Ok(meter.counter.read()?),
            Held::Stopped { last: Some(last), .. } => Ok(last.tally()),
            Held::Stopped { .. } => {
                Err(Failure::because(PAPI_ENOTRUN, "the set has no values yet"))
            }
        })?;
        let beyond = Failure::because(PAPI_EINVAL, "the set has fewer events than that");
        let value = tally.iter().nth(length(index)?).ok_or(beyond)?;
        let caveats: Vec<_> = value.caveats().iter().map(ToString::to_string).collect();
        let mut answer = hwtally_value_info_t::zeroed();
        fill(&mut answer.status, &value.status().to_string());
        fill(&mut answer.source, &value.source().to_string());
        fill(&mut answer.scope, &value.scope().to_string());
        fill(&mut answer.caveats, &caveats.join(","));
        fill(&mut answer.reason, &value.reason().map(ToString::to_string).unwrap_or_default());
        let whole = if value.status() == Status::Missing { 0.0 } else { 1.0 };
        answer.coverage = value.coverage().unwrap_or(whole);
        put(info, answer)
    })
}
