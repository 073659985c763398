//! Intervals of the whole process.
//!
//! While one is open, every thread *visits* the engine: those that exist are brought in by a
//! [roll call](super::roll_call), and new ones are born there. When the last one closes, each
//! visitor is [seen out](super::dismissal).

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::dismissal::{self, Pace};
use super::hooks::{Context, Guard, PerThread, Process};
use super::roster::{self, Place};
use super::{code, resumption, roll_call, threads, watch};
use crate::arch::cpu;
use crate::counts::family::Children;
use crate::geometry::Geometry;
use crate::loss::Loss;
use crate::os::sys;
use crate::reach::Reach;
use crate::work::Totals;

/// How many are open, and how often there has been a first. They change under the lock.
static OPEN: AtomicU32 = AtomicU32::new(0);
static ROUNDS: AtomicU32 = AtomicU32::new(0);

#[derive(Default)]
pub struct Whole {
    /// The models that every thread is to have, and how many counters want them.
    geometry: Option<Geometry>,
    model_users: u32,
    /// Why some thread has no seat.
    pub unseated: Option<Loss>,
    pub children: Children,
    pub pace: Pace,
    /// The process that the seats are of.
    pub pid: u32,
    /// When the last interval closed, if the process had no other thread then.
    alone_at: Option<u64>,
}

impl Whole {
    pub fn has_models(&self) -> bool {
        self.geometry.is_some() && is_open()
    }

    pub fn hold_models(&mut self, geometry: &Geometry) -> Result<(), Loss> {
        if self.geometry.get_or_insert(*geometry) != geometry {
            return Err(Loss::OtherGeometry);
        }
        self.model_users += 1;
        Ok(())
    }

    pub fn release_models(&mut self) {
        self.model_users = self.model_users.saturating_sub(1);
        self.geometry.take_if(|_| self.model_users == 0);
    }
}

#[inline]
pub fn is_open() -> bool {
    OPEN.load(SeqCst) != 0
}

#[inline]
pub fn rounds() -> u32 {
    ROUNDS.load(Relaxed)
}

/// Returns once every thread is in the engine, or is known not to be. The library was
/// `called` for it at that tick.
pub fn open(context: &mut Context, called: u64) {
    let (mut process, own) = (context.lock(), context.hosted.seat());
    own.record(&mut process).intervals += 1;
    if OPEN.fetch_add(1, SeqCst) == 0 {
        ROUNDS.fetch_add(1, Relaxed);
    }
    if process.hosted.whole.has_models() {
        let others = roster::seats().filter(|seat| !std::ptr::eq(*seat, own));
        others.for_each(|seat| seat.peer().recall(&mut process));
    }
    let idle = process.hosted.whole.alone_at.take().map(|closed| called.wrapping_sub(closed));
    if idle.is_some_and(watch::is_too_short_for_a_call) {
        return threads::note_sight(Some(rounds()));
    }
    let mut process = roll_call::run(context, process);
    if roster::seats().nth(1).is_some() {
        watch::after_roll_call(context, &mut process);
    }
}

pub fn close(context: &mut Context) {
    let mut process = context.lock();
    let intervals = &mut context.hosted.seat().record(&mut process).intervals;
    if let Some(fewer) = intervals.checked_sub(1) {
        *intervals = fewer;
        let is_alone = threads::has_called_all() && roster::seats().nth(1).is_none();
        process.hosted.whole.alone_at = is_alone.then(cpu::ticks);
        close_locked(&mut process);
        dismissal::run(context, process);
    }
}

pub fn close_locked(process: &mut Process) {
    if OPEN.fetch_sub(1, SeqCst) == 1 {
        threads::note_sight(None);
        for seat in roster::seats() {
            if seat.change_place(Place::Visiting, Place::Leaving) {
                seat.peer().recall(process);
            }
        }
    }
}

pub fn totals(process: &mut Guard, reach: Reach) -> Totals {
    if let Some(loss) = process.hosted.whole.unseated {
        process.hosted.settled.lose(loss);
    }
    if roster::seats().nth(1).is_some() {
        code::audit_all(process);
    }
    let totals = roster::sum(process);
    process.hosted.whole.children.charge(totals, reach)
}

/// Whether a thread that is about to go on at `pc` is to do that in the engine.
pub fn keeps(context: &mut Context, process: &mut Process, pc: u64) -> bool {
    resumption::before_block(context, pc);
    let (seat, has_interval) = (context.hosted.seat(), context.hosted.has_interval);
    if !has_interval && !is_open() && context.hosted.resumption.is_none() {
        // The handlers may be bare from here on.
        context.block_signals();
        context.fold();
        watch::release(context, process);
        seat.set_place(Place::Outside);
        return false;
    }
    seat.set_place(if has_interval { Place::Inside } else { Place::Visiting });
    if !has_interval {
        watch::visit(context, process);
    }
    if has_interval || is_open() {
        code::adapt(context, process);
    }
    match_models(context, process);
    intercept_as_needed(context, process);
    true
}

/// A thread that goes to sleep must have drained its logs, for others to see its misses.
pub fn intercept_as_needed(context: &mut Context, process: &Process) {
    let PerThread { watch, resumption, .. } = &context.hosted;
    let is_needed = !watch.has_adopted_all() || resumption.is_some();
    context.state.intercept_all = (is_needed || process.hosted.whole.has_models()).into();
}

/// Gives the thread the models of the process, or takes them away.
pub fn match_models(context: &mut Context, process: &mut Process) {
    let wanted = process.hosted.whole.geometry;
    if context.hosted.models == wanted || wanted.is_some() && !is_open() {
        return;
    }
    context.fold();
    if context.hosted.models.take().is_some() {
        context.release_models(process);
    }
    let refusal = wanted.and_then(|geometry| context.hold_models(process, &geometry).err());
    context.hosted.models = wanted.filter(|_| refusal.is_none());
    context.hosted.seat().record(process).lacks_models = refusal;
}

/// Only the thread that forked is left, with `context` if it has one.
pub fn in_forked_child(context: Option<&mut Context>, process: &mut Process) {
    if std::mem::replace(&mut process.hosted.whole.pid, sys::pid()) == sys::pid() {
        return;
    }
    let own = context.as_ref().map(|context| context.hosted.seat());
    roster::keep_only(own);
    threads::note_sight(None);
    // Timers are not inherited.
    own.inspect(|seat| seat.record(process).call = roll_call::Call::default());
    OPEN.store(own.map_or(0, |seat| seat.record(process).intervals), SeqCst);
    let is_adopter = context.as_ref().is_some_and(|context| context.hosted.watch.has_adopted());
    watch::in_forked_child(is_adopter, process);
}
