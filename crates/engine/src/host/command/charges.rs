//! Hands a thread's many charges to the launcher, in a table that holds nothing else.
//!
//! The counts that they stand for stay in the thread's own table, so no total changes. The launcher
//! finds that much too little placed in the one table and too much in the other, which cancels out.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::hooks::Context;
use super::{annexes, phases};
use crate::counts::ledger::RETIRED;
use crate::os::sys;

/// How long a thread waits for the launcher, which may have been killed, in milliseconds.
const PATIENCE: u32 = 1000;

pub fn hand_over(context: &mut Context) {
    let ledger = context.host().ledger;
    if !ledger.records_origins.load(Relaxed) || ledger.loss().is_some() {
        return context.table.origins.drop_charges();
    }
    wait_for_launcher(context);
    match ledger.lease() {
        Ok(mut lease) => {
            let slot = lease.slot;
            annexes::define_charges(context, slot);
            context.table.origins.move_charges(&mut lease.table().origins);
            ledger.own(slot, lease.table());
            lease.table().set_computing(false);
            phases::tables::put_beside(context, slot);
            ledger.retire(slot);
            context.hosted.handed_over = Some(slot);
        }
        Err(loss) => {
            context.table.origins.drop_charges();
            ledger.lose(loss);
        }
    }
}

/// A thread can make charges faster than the launcher places them, and they must not pile up.
pub fn wait_for_launcher(context: &Context) {
    let (ledger, Some(slot)) = (context.host().ledger, context.hosted.handed_over) else { return };
    let state = &ledger.slots[slot as usize].state;
    for _ in (0..PATIENCE).take_while(|_| state.load(Acquire) == RETIRED) {
        sys::wake(&ledger.work);
        sys::wait(state, RETIRED, 1);
    }
}
