//! Starting, reading and stopping event sets.

use std::ffi::{c_int, c_longlong};
use std::mem::MaybeUninit;

use hwtally::embed::pause;
use hwtally::{Status, Tally};

use super::overflow::on_signal;
use crate::abi::*;
use crate::boundary::{call, enter};
use crate::counter::{IntegerCounter, Merge, merge_into};
use crate::failure::{Failure, Result};
use crate::pointers::{CountOut, Values, copy_text, length, put};
use crate::sets::{LastValues, OpenSet, RunState, SharedSet, handle_key};
use crate::thread_state::{ThreadState, record_stop};
use crate::{clocks, library};

const ON_ANOTHER_THREAD: Failure = Failure::because(
    PAPI_EINVAL,
    "the set runs on another thread, which alone can read or stop it; to watch a thread from outside, use PAPI_attach",
);

/// Starts a set from zero, for the calling thread unless its options say otherwise.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_start(set: c_int) -> c_int {
    call(|state| start(state, set))
}

fn start(state: &mut ThreadState, handle: c_int) -> Result {
    let mut library = library::lock();
    let sets = &mut library.session()?.sets;
    state.close_stale(sets);
    let set = sets.stopped(handle)?;
    let options = set.config.options;
    if set.config.members.is_empty() {
        return Err(Failure::because(PAPI_EINVAL, "the set has no events"));
    }
    let reusable = state.open_sets.iter().position(|open_set| open_set.handle == handle);
    let reusable = reusable.map(|index| state.open_sets.swap_remove(index));
    state.close_idle_models();
    let mut open_set = match reusable.filter(|reusable| reusable.counter.has_target_of(&options)) {
        Some(reusable) => reusable,
        None => OpenSet::new(handle, set)?,
    };
    open_set.overflow.arm(&mut open_set.counter, &set.config, on_signal)?;
    if options.has_other_target() && !options.overflows {
        open_set.counter.start()?;
        set.run_state = RunState::Shared(SharedSet(Box::new(open_set)));
        return Ok(());
    }
    set.run_state = RunState::OnThread;
    open_set.running_key = handle_key(handle);
    // Reads search this list from the front.
    state.open_sets.insert(0, open_set);
    // Counting starts last, so that the set sees as little of this call as can be.
    drop(library);
    let open_set = &mut state.open_sets[0];
    open_set.counter.start().or_else(|failure| record_stop(open_set).and(Err(failure)))
}

/// Stops a set. `values` gets its counts, unless it is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_stop(set: c_int, values: Values) -> c_int {
    call(|state| {
        if let Some(open_set) = state.running_set(set) {
            open_set.counter.stop()?;
            record_stop(open_set)?;
        } else {
            let mut library = library::lock();
            let run_state = &mut library.session()?.sets.get(set)?.run_state;
            let counter = match run_state {
                RunState::Stopped(_) => return Err(PAPI_ENOTRUN.into()),
                RunState::OnThread => return Err(ON_ANOTHER_THREAD),
                RunState::Shared(shared) => &mut shared.0.counter,
            };
            counter.stop()?;
            let stopped = RunState::Stopped(LastValues::of(counter));
            if let RunState::Shared(SharedSet(open_set)) = std::mem::replace(run_state, stopped) {
                state.open_sets.retain(|open_set| open_set.handle != set);
                state.open_sets.push(*open_set);
            }
        }
        if values.is_null() { Ok(()) } else { read(state, set, values) }
    })
}

/// Where the values of a set are.
enum Counts<'a> {
    Running(&'a mut IntegerCounter),
    Stopped { last: &'a mut LastValues, length: usize, is_multiplexed: bool },
}

#[inline]
fn with_counts<T>(
    state: &mut ThreadState,
    handle: c_int,
    work: impl FnOnce(Counts) -> Result<T>,
) -> Result<T> {
    if let Some(open_set) = state.running_set(handle) {
        return work(Counts::Running(&mut open_set.counter));
    }
    let mut library = library::lock();
    let set = library.session()?.sets.get(handle)?;
    let (length, is_multiplexed) = (set.config.members.len(), set.config.options.is_multiplexed);
    match &mut set.run_state {
        RunState::Stopped(last) => work(Counts::Stopped { last, length, is_multiplexed }),
        RunState::OnThread => Err(ON_ANOTHER_THREAD),
        RunState::Shared(shared) => work(Counts::Running(&mut shared.0.counter)),
    }
}

impl Counts<'_> {
    fn slice<'a>(&self, values: &'a mut Values) -> Result<&'a mut [c_longlong]> {
        let length = match self {
            Self::Running(counter) => counter.length,
            Self::Stopped { length, .. } => *length,
        };
        // SAFETY: the array has a place for each event of the set.
        unsafe { values.first(length) }
    }

    fn merge(&mut self, values: &mut [c_longlong], merge: Merge) -> Result {
        match self {
            Self::Running(counter) => {
                counter.refresh().and_then(|()| counter.merge_into(values, merge))
            }
            Self::Stopped {
                last: LastValues { reading: Some(reading), written },
                is_multiplexed,
                ..
            } => merge_into(reading, written, *is_multiplexed, values, merge),
            Self::Stopped { last, .. } => {
                if let Merge::Replace = merge {
                    values.fill(0);
                }
                for (value, written) in values.iter_mut().zip(&last.written) {
                    *value = value.wrapping_add(*written);
                }
                Ok(())
            }
        }
    }

    fn reset(&mut self) -> Result {
        if let Self::Running(counter) = self {
            counter.refresh()?;
        }
        self.restart();
        Ok(())
    }

    /// Makes the latest reading the new zero.
    fn restart(&mut self) {
        match self {
            Self::Running(counter) => counter.restart(),
            Self::Stopped { last, .. } => **last = LastValues::default(),
        }
    }
}

fn read(state: &mut ThreadState, set: c_int, mut values: Values) -> Result {
    with_counts(state, set, |mut counts| {
        let values = counts.slice(&mut values)?;
        match counts {
            Counts::Running(counter) => counter.read(values),
            Counts::Stopped { .. } => counts.merge(values, Merge::Replace),
        }
    })
}

/// Gives a set's counts, one for each event in order, and leaves it running or stopped.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_read(set: c_int, values: Values) -> c_int {
    #[inline(always)]
    fn fast_path(set: c_int, mut values: Values) -> Option<()> {
        let mut guard = enter()?;
        let counter = &guard.state.running_set(set)?.counter;
        // SAFETY: the array has a place for each event of the set.
        counter.read_fast(unsafe { values.first(counter.length) }.ok()?)
    }
    #[inline(never)]
    fn slow_path(set: c_int, values: Values) -> c_int {
        call(|state| read(state, set, values))
    }
    let _paused = pause();
    fast_path(set, values).map_or_else(|| slow_path(set, values), |()| PAPI_OK)
}

/// Like `PAPI_read`, and gives `PAPI_get_real_cyc` too.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_read_ts(set: c_int, values: Values, timestamp: CountOut) -> c_int {
    let _paused = pause();
    match PAPI_read(set, values) {
        PAPI_OK => call(|_| timestamp.put(clocks::ticks())),
        code => code,
    }
}

/// Adds a set's counts to `values`, and lets it count from zero again.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_accum(set: c_int, mut values: Values) -> c_int {
    call(|state| {
        with_counts(state, set, |mut counts| {
            let values = counts.slice(&mut values)?;
            let result = counts.merge(values, Merge::Add);
            counts.restart();
            result
        })
    })
}

/// Lets a set count from zero again.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_reset(set: c_int) -> c_int {
    call(|state| with_counts(state, set, |mut counts| counts.reset()))
}

/// Gives a set these counts, from which it goes on if it runs. `PAPI_start` starts from zero.
#[unsafe(no_mangle)]
pub extern "C" fn PAPI_write(set: c_int, mut values: Values) -> c_int {
    call(|state| {
        with_counts(state, set, |mut counts| {
            let values = counts.slice(&mut values)?;
            counts.reset()?;
            match counts {
                Counts::Running(counter) => counter.written.extend_from_slice(values),
                Counts::Stopped { last, .. } => last.written.extend_from_slice(values),
            }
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
    call(|state| {
        let tally: Tally = with_counts(state, set, |counts| match counts {
            Counts::Running(counter) => Ok(counter.inner.read()?),
            Counts::Stopped { last: LastValues { reading: Some(last), .. }, .. } => {
                Ok(last.tally())
            }
            Counts::Stopped { .. } => {
                Err(Failure::because(PAPI_ENOTRUN, "the set has no values yet"))
            }
        })?;
        let beyond = Failure::because(PAPI_EINVAL, "the set has fewer events than that");
        let value = tally.iter().nth(length(index)?).ok_or(beyond)?;
        let caveats: Vec<_> = value.caveats().iter().map(ToString::to_string).collect();
        let mut details = hwtally_value_info_t::zeroed();
        copy_text(&mut details.status, &value.status().to_string());
        copy_text(&mut details.source, &value.source().to_string());
        copy_text(&mut details.scope, &value.scope().to_string());
        copy_text(&mut details.caveats, &caveats.join(","));
        copy_text(
            &mut details.reason,
            &value.reason().map(ToString::to_string).unwrap_or_default(),
        );
        let whole = if value.status() == Status::Missing { 0.0 } else { 1.0 };
        details.coverage = value.coverage().unwrap_or(whole);
        put(info, details)
    })
}
