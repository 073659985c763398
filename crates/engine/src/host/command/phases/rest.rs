//! Waits until the thread that has asked for a switch sleeps, waiting for the answer.
//!
//! The launcher hears the request while that thread may still be on its way from the one system
//! call to the other. To switch at once would put that way on either side, from run to run. Which
//! thread has asked is not known, so each must be seen asleep, but for those that are always busy.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use super::task::{self, Ids, State, Task};
use crate::counts::ledger::Ledger;
use crate::counts::sum::TableFile;
use crate::os::sys::File;

/// The processor time after which the threads that are still awake count as busy, in milliseconds.
/// It goes by that and not by the clock, so that a loaded machine changes nothing.
const BUSY_AFTER: u64 = 60;
const PATIENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_micros(50);

#[derive(Default)]
pub struct Rest {
    /// The threads that were waited for in vain, and have not been seen asleep since.
    busy: BTreeSet<Ids>,
}

impl Rest {
    pub fn wait(&mut self, ledger: &Ledger, file: &File) {
        let deadline = Instant::now() + PATIENCE;
        let (mut rested, mut first_times) = (BTreeSet::new(), BTreeMap::new());
        loop {
            // A program that is being started has no slot for a while.
            let was_starting = ledger.starts.is_under_way();
            let (mut awake, mut spent) = (Vec::new(), 0);
            for (index, slot) in ledger.threads() {
                let is_computing = || TableFile { file, slot: index }.is_computing() == Some(true);
                // A thread that has been made and has yet to run has only a slot to be known by.
                let is_new =
                    slot.tid.load(Relaxed) == 0 && (slot.pid.load(Relaxed) == 0 || is_computing());
                if is_new && !self.busy.contains(&(0, index)) {
                    awake.push((0, index));
                }
                let Some(ids) = task::ids(slot).filter(|ids| !rested.contains(ids)) else {
                    continue;
                };
                let Task { state, milliseconds } = Task::look_at(ids);
                // One that sleeps while it is computing only waits for the engine's lock.
                let is_in_call = state == State::Asleep && !was_starting && !is_computing();
                if is_in_call || state == State::Halted {
                    rested.insert(ids);
                    self.busy.remove(&ids);
                } else if !self.busy.contains(&ids) {
                    let first = *first_times.entry(ids).or_insert(milliseconds);
                    spent += milliseconds.saturating_sub(first);
                    awake.push(ids);
                }
            }
            let is_at_rest = awake.is_empty() && !was_starting && !ledger.starts.is_under_way();
            if is_at_rest || spent >= BUSY_AFTER || Instant::now() > deadline {
                return self.busy.extend(awake);
            }
            thread::sleep(PAUSE);
        }
    }
}
