//! What a thread that counts by calling context needs of the launcher.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::charges::wait_for_launcher;
use super::hooks::{Context, Process};
use super::phases::tables;
use crate::counts::annex::Annex;
use crate::loss::Loss;
use crate::os::sys;

/// How long a thread waits for an outline from a launcher that may have been killed, in tenths of a second.
const PATIENCE: u32 = 1200;

/// The launcher is no longer reading, or the count is lost.
fn is_unwanted(context: &Context) -> bool {
    let ledger = context.host().ledger;
    !ledger.records_origins.load(Relaxed) || ledger.loss().is_some()
}

pub fn ask_for_outline(context: &Context, mapping: u16) -> bool {
    let ledger = context.host().ledger;
    let Some(slot) = context.hosted.slot.filter(|_| !is_unwanted(context)) else { return false };
    let (question, number) = (&ledger.slots[slot as usize].question, u32::from(mapping) + 1);
    question.store(number, Release);
    ledger.work.fetch_add(1, Release);
    sys::wake(&ledger.work);
    for _ in (0..PATIENCE).take_while(|_| !is_unwanted(context)) {
        sys::wait(question, number, 100);
        if question.load(Acquire) == 0 {
            return true;
        }
    }
    if !is_unwanted(context) {
        ledger.lose(Loss::Unanswered);
    }
    false
}

/// Leaves the full annex to the launcher, with its table.
pub fn renew(context: &mut Context, process: &mut Process) {
    context.state.save_all_vectors();
    if !is_unwanted(context) {
        wait_for_launcher(context);
        context.hosted.handed_over = context.hosted.slot;
        tables::renew(context, process);
    }
    context.stacks.iter_mut().for_each(|stacks| stacks.annex.log.clear());
}

/// The thread's charges are about to move to the table in `slot`, whose annex must define their nodes.
pub fn define_charges(context: &Context, slot: u32) {
    let Some((stacks, mapping)) =
        context.stacks.as_ref().zip(context.host().ledger.map_annex(slot))
    else {
        return;
    };
    // SAFETY: the slot is leased, so its annex is empty and nobody else's.
    let annex = unsafe { &mut *(mapping.start() as *mut Annex) };
    for charge in context.table.origins.charges.iter() {
        annex.define(charge.node, |node| stacks.annex.definition(node).copied());
    }
}
