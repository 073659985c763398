//! Keeps each counter table wholly inside or outside the phases.
//!
//! At a switch the launcher changes a word of the ledger and leaves each thread a
//! [notice](super::super::notices). The thread then retires its table and goes on in a new one, with
//! the same fragments.
//!
//! Invariant: once a switch is [announced](announce), no thread counts in a table from the other
//! side of it, or else the count is lost.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use super::task::{self, State, Task};
use crate::counts::ledger::{Ledger, Slot};
use crate::host::command::hooks::{Context, Process, replace_table};
use crate::host::command::notices::Notice;
use crate::host::command::spawn::lease_after;
use crate::loss::Loss;
use crate::runtime::nudge;

/// How long the threads have to come by themselves before they are nudged, and nudged again.
const NUDGE_PERIOD: Duration = Duration::from_millis(2);
/// The processor time that a thread may have on the wrong side of a switch, in milliseconds.
const MOST_LATE: u64 = 250;
const PATIENCE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_micros(50);

fn is_behind(ledger: &Ledger, slot: &Slot) -> bool {
    slot.is_disabled.load(SeqCst) != ledger.is_disabled.load(SeqCst)
}

/// Whether the thread's table is from the other side of a switch.
#[inline]
pub fn is_due(context: &Context) -> bool {
    let ledger = context.host().ledger;
    let is_behind = |slot| is_behind(ledger, &ledger.slots[slot as usize]);
    context.records_origins && context.hosted.slot.is_some_and(is_behind)
}

/// Gives the thread a new table. It must be between two blocks.
#[cold]
pub fn renew(context: &mut Context, process: &mut Process) {
    let ledger = context.host().ledger;
    if ledger.loss().is_some() {
        return;
    }
    context.block_signals();
    context.fold();
    match lease_after(context) {
        Ok(lease) => replace_table(context, process, lease),
        Err(loss) => ledger.lose(loss),
    }
}

/// For the launcher. Returns when each thread has a new table, or will before it runs the guest.
pub fn announce(ledger: &Ledger, is_enabled: bool) {
    ledger.has_phases.store(true, Relaxed);
    ledger.is_disabled.store(!is_enabled, SeqCst);
    // Says whether the thread is computing.
    let leave_notice = |index| {
        ledger.with_table(index, |has_notice, is_computing| {
            has_notice.fetch_or(Notice::Phase as u32, SeqCst);
            is_computing.load(SeqCst) != 0
        })
    };
    let is_late = |&(index, slot): &(u32, &Slot)| {
        slot.is_live() && is_behind(ledger, slot) && leave_notice(index) != Some(false)
    };
    let mut late: Vec<_> = ledger.threads().filter(is_late).collect();
    let (start, mut first_times) = (Instant::now(), BTreeMap::new());
    let mut nudged = start;
    // With the count lost, a thread may be running natively, where a nudge would kill it.
    while !late.is_empty() && ledger.loss().is_none() {
        thread::sleep(PAUSE);
        late.retain(is_late);
        if nudged.elapsed() < NUDGE_PERIOD {
            continue;
        }
        late.retain(|entry @ (_, slot)| {
            let Some(ids) = task::ids(slot) else { return true };
            // A system call that has done a part of its work would be cut short by it.
            nudge::send_if(ids, || is_late(entry));
            let Task { state, milliseconds } = Task::look_at(ids);
            if milliseconds > *first_times.entry(ids).or_insert(milliseconds) + MOST_LATE {
                ledger.lose(Loss::SwitchMissed);
            }
            state != State::Halted
        });
        nudged = Instant::now();
        if start.elapsed() > PATIENCE {
            ledger.lose(Loss::SwitchMissed);
        }
    }
}

/// Puts the table in `slot`, in which no thread counts, on the same side as that of `context`.
pub fn put_beside(context: &Context, slot: u32) {
    let slots = &context.host().ledger.slots;
    let is_disabled = |own: u32| slots[own as usize].is_disabled.load(Relaxed);
    slots[slot as usize].is_disabled.store(context.hosted.slot.is_some_and(is_disabled), Relaxed);
}
