//! Sees the visitors out, so that the process is as it was when its last interval ends.
//!
//! One that runs leaves by itself. One that sleeps gets a [summons](super::summons), and makes its
//! call again natively. It stays in its cache until it wakes if that call would need the engine
//! afterwards, or if intervals follow each other so fast that it would be taken again at once.

use std::sync::atomic::Ordering::{Acquire, Release};

use super::hooks::{Context, Guard};
use super::resumption::Sleeper;
use super::roll_call::{HELD_PATIENCE, RUNNING_PATIENCE, send};
use super::roster::{self, Place, Seat};
use super::summons::{self, SIGNAL};
use super::{watch, whole};
use crate::os::task;

/// Intervals follow each other fast once there are more than this many in a second.
const LEISURELY: u32 = 20;
const SECOND: u64 = 1_000_000_000;
/// The run time in which a thread that has left is sure to be back in its call, and the pause
/// between two looks; in nanoseconds.
const RETURN_TIME: u64 = 300_000;
const PAUSE: u64 = 50_000;

/// How many intervals have ended since when.
#[derive(Default)]
pub struct Pace {
    since: u64,
    intervals: u32,
}

/// How far a thread has come on its way out, with its run time then.
#[derive(Clone, Copy, Default)]
pub enum Departure {
    #[default]
    Over,
    Awaited(u64),
    Summoned,
    /// Until it sleeps again, a signal would not interrupt its call.
    Returning(u64),
}

pub fn run(context: &Context, mut process: Guard) {
    let leaving = || roster::seats().filter(|seat| seat.place() == Place::Leaving);
    if leaving().next().is_none() {
        return;
    }
    let (pace, start) = (&mut process.hosted.whole.pace, task::now());
    if start - pace.since > SECOND {
        // A steady stream of intervals stays fast.
        let is_steady = pace.intervals > 2 * LEISURELY && start - pace.since < 2 * SECOND;
        *pace = Pace { since: start, intervals: if is_steady { LEISURELY } else { 0 } };
    }
    pace.intervals += 1;
    if pace.intervals > LEISURELY {
        return;
    }
    summons::prepare(&mut process);
    for seat in leaving() {
        let run_time = seat.task().run_time();
        seat.record(&mut process).departure = run_time.map_or(Departure::Over, Departure::Awaited);
    }
    while !whole::is_open() && task::now() - start < HELD_PATIENCE {
        let mut is_over = true;
        for seat in roster::seats() {
            let departure = advance(seat, &mut process).unwrap_or_default();
            seat.record(&mut process).departure = departure;
            is_over &= matches!(departure, Departure::Over);
        }
        if is_over {
            return;
        }
        drop(process);
        task::pause(PAUSE);
        process = context.lock();
    }
}

/// `None` if there is nothing more to wait for.
fn advance(seat: &Seat, process: &mut Guard) -> Option<Departure> {
    let (record, task) = (seat.record(process), seat.task());
    let is_leaving = seat.place() == Place::Leaving && seat.peer().detached().is_none();
    match record.departure {
        Departure::Over => None,
        Departure::Awaited(then) => {
            let (run_time, status) = (task.run_time().filter(|_| is_leaving)?, task.status()?);
            let sleep = task.sleep().filter(|sleep| !roster::is_in_engine(sleep.stack));
            let Some(sleep) = sleep.filter(|_| status.state == b'S') else {
                let may_come =
                    status.state == b'R' || status.state == b'S' && task.can_tell_sleep();
                return (may_come && run_time - then < RUNNING_PATIENCE)
                    .then_some(record.departure);
            };
            let can_leave =
                roster::is_in_engine(sleep.next) && status.blocked & watch::bit(SIGNAL) == 0;
            let sleeper = Sleeper::plain(sleep, run_time).filter(|_| can_leave)?;
            seat.is_dismissed.store(true, Release);
            let is_sent = send(seat, &mut record.call, run_time, Some(sleeper)).ok()?;
            seat.is_dismissed.fetch_and(is_sent, Release);
            Some(if is_sent { Departure::Summoned } else { record.departure })
        }
        Departure::Summoned if is_leaving || seat.is_answering.load(Acquire) => {
            task.run_time().map(|_| Departure::Summoned)
        }
        Departure::Summoned => task.run_time().map(Departure::Returning),
        Departure::Returning(then) => {
            let has_run = task.run_time()? - then > RETURN_TIME;
            let is_asleep = task.sleep().is_some_and(|sleep| !roster::is_in_engine(sleep.stack));
            (!has_run && !is_asleep).then_some(record.departure)
        }
    }
}
