//! Brings the other threads of the process into the engine.
//!
//! Each gets a [summons](super::summons), in a way that it cannot notice:
//!
//! | The thread | Is sent |
//! |---|---|
//! | runs | a signal from a timer on its own run time, which interrupts no system call |
//! | sleeps in a call that can be [resumed](super::resumption) | a signal at once |
//! | is just starting | a signal at once, which it gets as it opens its mask |
//! | sleeps in another call, or blocks the signal | nothing. It is a *stray*, and the counts are lost if it runs |

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::hooks::{Context, Guard, Process};
use super::resumption::Sleeper;
use super::roster::{self, Place, Seat};
use super::summons::{self, ANSWERS, SIGNAL};
use super::{threads, watch, whole};
use crate::arch::cpu;
use crate::loss::Loss;
use crate::os::sys;
use crate::os::task::{self, RunTimer, Status, Task};

const MILLISECOND: u64 = 1_000_000;
/// How long a thread may stay out of reach, as each is while it starts or ends: in time that it
/// runs, that it sleeps, and that it is held up by a device or a debugger.
pub const RUNNING_PATIENCE: u64 = 20 * MILLISECOND;
const SLEEPING_PATIENCE: u64 = 50 * MILLISECOND;
pub const HELD_PATIENCE: u64 = 2000 * MILLISECOND;
/// The C library starts a thread with all signals blocked, and opens them within this run time.
const NEWBORN: u64 = 50_000;
/// How often new threads may turn up, while the others are being called.
const SEARCHES: u32 = 2000;
/// A look at a sleeper that took more cycles than this was interrupted, and may be out of date.
const FRESH_TICKS: u64 = 10_000;

/// How far the call for one thread has come.
#[derive(Default)]
pub struct Call {
    timer: Option<RunTimer>,
    /// Where it slept, if a summons has been sent there.
    pub sleeper: Option<Sleeper>,
    /// Its run time, when it was last seen to sleep in its cache.
    asleep_in_cache: Option<u64>,
    /// The time and its run time, when it was first found out of reach.
    out_of_reach: Option<(u64, u64)>,
    /// Why it is a stray, and its run time at the last reading.
    stray: Option<(Loss, Option<u64>)>,
    /// Why it has turned a summons down.
    pub refusal: Option<Loss>,
    is_kernel_worker: bool,
}

impl Call {
    /// The thread need not be called any more.
    pub fn cancel(&mut self) {
        self.delete_timer();
        (self.sleeper, self.out_of_reach) = (None, None);
    }

    fn delete_timer(&mut self) {
        if let Some(timer) = self.timer.take() {
            timer.delete();
        }
    }

    /// Why counts are lost, if the thread has run outside the engine since the last time.
    pub fn has_strayed(&mut self, seat: &Seat) -> Option<Loss> {
        let (loss, before) = self.stray?;
        let now = seat.task().run_time();
        self.stray = (!is_present(seat) && now.is_some()).then_some((loss, now));
        (now != before).then_some(loss)
    }
}

/// Whether the thread runs none of the program's code outside the engine.
fn is_present(seat: &Seat) -> bool {
    match seat.place() {
        Place::Paused | Place::Suspended => true,
        Place::Inside | Place::Visiting => seat.peer().detached().is_none(),
        Place::Outside | Place::Leaving => false,
    }
}

#[derive(PartialEq)]
enum Answer {
    Present,
    Stray,
    Awaited,
    Gone,
}

/// Calls until each thread is present or a stray. Other threads get the lock meanwhile.
pub fn run(context: &Context, mut process: Guard) -> Guard {
    let (mut own_status, mut searches) = (None, 0);
    process.hosted.whole.unseated = None;
    loop {
        let answers = ANSWERS.load(Acquire);
        let (mut seated, mut has_strays, mut is_waiting) = (0, false, false);
        for seat in roster::seats() {
            let answer = call(seat, &mut process, &mut own_status);
            if answer == Answer::Gone {
                // SAFETY: its thread is gone.
                unsafe { roster::reap(seat, &mut process) };
                continue;
            }
            seated += 1;
            has_strays |= answer == Answer::Stray;
            is_waiting |= answer == Answer::Awaited;
        }
        if !is_waiting {
            // A new thread may have taken the place of one that has ended natively meanwhile.
            let has_ended = |seat: &Seat| !is_present(seat) && seat.task().run_time().is_none();
            searches += 1;
            match seat_the_rest(&mut process, seated) {
                Ok(true) if searches > SEARCHES => {
                    process.hosted.whole.unseated = Some(Loss::FleetingThreads);
                }
                Ok(true) => continue,
                Ok(false) if roster::seats().any(has_ended) => continue,
                Ok(false) => threads::note_sight((!has_strays).then(whole::rounds)),
                Err(loss) => process.hosted.whole.unseated = Some(loss),
            }
            return process;
        }
        drop(process);
        sys::wait(&ANSWERS, answers, 1);
        process = context.lock();
    }
}

/// Says whether the process has other threads than the `seated` ones.
fn seat_the_rest(process: &mut Guard, seated: u64) -> Result<bool, Loss> {
    match task::count() {
        Ok(count) if count == seated => return Ok(false),
        Err(_) if threads::is_alone() => return Ok(false),
        _ => {}
    }
    let mut result = Ok(true);
    let seat = |task| {
        if roster::seat_of(task).is_none() {
            result = result.and(roster::enrol(process, task).map(|_| true));
        }
    };
    task::each(seat).map_err(|_| Loss::UnlistedThreads)?;
    result
}

fn call(seat: &'static Seat, process: &mut Process, own: &mut Option<Status>) -> Answer {
    // A thread may be present before it has answered in full, so the order matters.
    let is_present = is_present(seat);
    if seat.is_answering.load(Acquire) {
        return Answer::Awaited;
    }
    let call = &mut seat.record(process).call;
    if is_present {
        call.cancel();
        return Answer::Present;
    }
    let task = seat.task();
    let Some(run_time) = task.run_time() else { return Answer::Gone };
    if call.is_kernel_worker || sleeps_in_cache(seat, call, run_time) {
        call.cancel();
        return Answer::Present;
    }
    if call.stray.is_some_and(|(_, before)| before == Some(run_time)) {
        return Answer::Stray;
    }
    let Some(status) = task.status() else {
        let is_gone = task.run_time().is_none();
        return if is_gone { Answer::Gone } else { give_up(call, Loss::UnlistedThreads, run_time) };
    };
    if own.is_none() {
        *own = Task::current().status();
        summons::prepare(process);
    }
    let call = &mut seat.record(process).call;
    let obstacle = match call.refusal.take() {
        Some(loss) => return give_up(call, loss, run_time),
        // The first thread stays in the list after its end.
        None if status.state == b'Z' && task.0 == sys::pid() => {
            return give_up(call, Loss::ThreadBlocksSignals, run_time);
        }
        // Its filter could kill the engine's own calls.
        None if own.as_ref().is_some_and(|own| own.sandbox != status.sandbox) => {
            return give_up(call, Loss::Sandbox, run_time);
        }
        None => summon(seat, call, &status, run_time),
    };
    let Err(loss) = obstacle else {
        call.out_of_reach = None;
        return Answer::Awaited;
    };
    if call.out_of_reach.is_none() && task.is_kernel_worker() {
        call.is_kernel_worker = true;
        return Answer::Present;
    }
    let (since, run_time_then) = *call.out_of_reach.get_or_insert((task::now(), run_time));
    let is_hopeless = match status.state {
        _ if call.stray.is_some() => true,
        b'R' => run_time - run_time_then > RUNNING_PATIENCE,
        b'S' => task::now() - since > SLEEPING_PATIENCE,
        _ => task::now() - since > HELD_PATIENCE,
    };
    if is_hopeless { give_up(call, loss, run_time) } else { Answer::Awaited }
}

/// A visitor of an earlier interval that has not woken since stays where it is.
fn sleeps_in_cache(seat: &Seat, call: &mut Call, run_time: u64) -> bool {
    if seat.place() != Place::Leaving || seat.peer().detached().is_some() {
        return false;
    }
    let is_there = call.asleep_in_cache == Some(run_time)
        || seat.task().sleep().is_some_and(|sleep| roster::is_in_engine(sleep.next));
    call.asleep_in_cache = is_there.then_some(run_time);
    is_there && seat.change_place(Place::Leaving, Place::Visiting)
}

fn give_up(call: &mut Call, loss: Loss, run_time: u64) -> Answer {
    call.cancel();
    // Its run time stays that of the last reading, if there was one.
    call.stray = Some((loss, call.stray.map_or(Some(run_time), |(_, before)| before)));
    Answer::Stray
}

/// Takes the next step towards a summons, or says what is in the way for now.
fn summon(seat: &Seat, call: &mut Call, status: &Status, run_time: u64) -> Result<(), Loss> {
    let (task, value) = (seat.task(), std::ptr::from_ref(seat) as u64);
    let is_newborn = status.state == b'R' && run_time < NEWBORN && status.pending == 0;
    if is_newborn && status.blocked & watch::bit(SIGNAL) != 0 {
        return send(seat, call, run_time, None).map(drop);
    }
    if (status.blocked | status.pending) & watch::bit(SIGNAL) != 0 {
        return Err(Loss::ThreadBlocksSignals);
    }
    if status.state == b'R' {
        // A second summons would spoil the call that the first has interrupted.
        if call.sleeper.is_some_and(|sent| run_time - sent.run_time < RUNNING_PATIENCE) {
            return Ok(());
        }
        call.timer = call.timer.or_else(|| RunTimer::new(task, SIGNAL, value).ok());
        return call.timer.map(RunTimer::arm).ok_or(Loss::ThreadBlocksSignals);
    }
    let why = || if task.can_tell_sleep() { Loss::ThreadAsleep } else { Loss::UnlistedThreads };
    let sleep = task.sleep().filter(|_| status.state == b'S').ok_or_else(why)?;
    if roster::is_in_engine(sleep.stack) || roster::is_in_engine(sleep.next) {
        // It is on its way, in or out.
        return Ok(());
    }
    let sleeper = Sleeper::new(task, sleep, run_time).ok_or(Loss::ThreadAsleep)?;
    send(seat, call, run_time, Some(sleeper)).map(drop)
}

/// Sends a summons, unless the thread has run since it was looked at. Says whether it did.
pub fn send(
    seat: &Seat,
    call: &mut Call,
    run_time: u64,
    sleeper: Option<Sleeper>,
) -> Result<bool, Loss> {
    let (task, value) = (seat.task(), std::ptr::from_ref(seat) as u64);
    call.delete_timer();
    let (pid, start) = (sys::pid(), cpu::ticks());
    let is_unchanged = task.run_time() == Some(run_time) && !seat.is_answering.load(Relaxed);
    if !is_unchanged || cpu::ticks().wrapping_sub(start) > FRESH_TICKS {
        return Ok(false);
    }
    task.signal(pid, SIGNAL, value).map_err(|_| Loss::ThreadBlocksSignals)?;
    (call.sleeper, call.asleep_in_cache) = (sleeper, None);
    Ok(true)
}
