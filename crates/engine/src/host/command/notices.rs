//! How one process of a command tells the others that their code is about to change.
//!
//! It leaves a *notice* in the counter table of each thread concerned. A fragment looks there after
//! every system call. So a thread that sleeps in one can be left asleep, and only those that are
//! computing must be waited for, or [nudged](nudge).
//!
//! Invariant: once a notice is [posted](post), no thread runs what it is about without having
//! [read](read) it, or else the count is lost.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use super::hooks::{Context, Process};
use super::reliance;
use crate::counts::ledger::{Ledger, Slot};
use crate::loss::Loss;
use crate::os::sys;
use crate::runtime::address_space::{Backing, Reliance};
use crate::runtime::nudge;

/// How long to wait for a thread before it is nudged, and after, in milliseconds.
const BEFORE_NUDGING: u32 = 20;
const PATIENCE: u32 = 5000;

/// Each is a bit of the table's word.
#[derive(Clone, Copy)]
pub enum Notice {
    /// A file has a new version.
    File = 1,
    /// The process's memory is open for writing through `/proc`.
    Memory = 2,
    /// The thread must be armed for the protection of pages.
    Stage = 4,
    /// Another process is writing to a page that is protected.
    Written = 8,
    /// The launcher has enabled or disabled counting.
    Phase = 16,
    /// Another thread of its process has changed the benchmark or the models.
    Benchmark = 32,
}

/// Tells the threads for which `is_for` holds, the caller's too. The lock must not be held.
pub fn post(context: &mut Context, notice: Notice, is_for: impl Fn(&Slot) -> bool) {
    let ledger = context.host().ledger;
    // Says whether the thread is computing.
    let leave = |index| {
        ledger.with_table(index, |has_notice, is_computing| {
            has_notice.fetch_or(notice as u32, SeqCst);
            is_computing.load(SeqCst) != 0
        })
    };
    let concerned = || ledger.threads().filter(|(_, slot)| is_for(slot));
    // Whoever sees the new number has its notice.
    concerned().for_each(|(index, _)| _ = leave(index));
    let number = ledger.notices.fetch_add(1, AcqRel) + 1;
    read(context, &mut context.lock(), Notice::Stage as u32);

    context.table.set_computing(false);
    for (index, slot) in concerned() {
        let is_told = || {
            slot.notices_read.load(Acquire) >= number
                || leave(index) == Some(false)
                || !is_for(slot)
        };
        // With the count lost, a thread may be running natively, where a nudge would kill it.
        if sys::poll(BEFORE_NUDGING, is_told) || ledger.loss().is_some() {
            continue;
        }
        slot.visible_ids().into_iter().for_each(nudge::send);
        if !sys::poll(PATIENCE, is_told) {
            ledger.lose(Loss::CodeChanged);
        }
    }
    context.table.set_computing(true);
}

/// Has the thread come to the engine right after its system call.
pub fn leave_own(context: &Context) {
    context.table.has_notice.fetch_or(Notice::Stage as u32, Relaxed);
}

/// Whether the thread has anything to read.
#[inline]
pub fn are_waiting(context: &Context) -> bool {
    context.table.has_notice.load(Acquire) != 0
}

/// The thread is about to run the guest's code.
#[inline]
pub fn attend(context: &mut Context, process: &mut Process) {
    let posted = context.host().ledger.notices.load(Acquire);
    if are_waiting(context) || process.hosted.notices_read != posted {
        read(context, process, 0);
    }
    context.follow_stage(process);
}

/// Acts for the whole process. The notices in `kept` stay for later.
#[cold]
fn read(context: &mut Context, process: &mut Process, kept: u32) {
    let ledger: &Ledger = context.host().ledger;
    let number = ledger.notices.load(Acquire);
    let notices = context.table.has_notice.fetch_and(kept, AcqRel);
    if notices & (Notice::Memory as u32 | Notice::Written as u32) != 0 {
        // The write may have come already.
        process.regions.checksums.clear();
    }
    if notices & Notice::Memory as u32 != 0 {
        reliance::rely_on(process, Reliance::Nothing);
    }
    if notices & Notice::Written as u32 != 0 {
        process.stop_protecting();
    }
    if std::mem::replace(&mut process.hosted.notices_read, number) != number {
        process.revise(|_, area| match area.backing {
            Backing::File(version) if !ledger.files.is_current(version) => {
                Some(area.with_backing(Backing::Shared))
            }
            _ => None,
        });
    }
    let Some(own) = context.hosted.slot.map(|slot| &ledger.slots[slot as usize]) else { return };
    if own.notices_read.load(Relaxed) < number {
        let threads = ledger.threads().filter(|(_, slot)| slot.is_beside(own));
        threads.for_each(|(_, slot)| slot.notices_read.store(number, Release));
    }
}
