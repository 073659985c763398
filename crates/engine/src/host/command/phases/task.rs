//! What the kernel tells the launcher about one of the command's threads.

use std::fs;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use crate::counts::ledger::Slot;

/// The ids of a process and of its thread.
pub type Ids = (u32, u32);

/// Those of the thread that counts in `slot`, if the launcher knows it by them.
pub fn ids(slot: &Slot) -> Option<Ids> {
    let tid = slot.tid.load(Acquire);
    (tid != 0 && slot.keeper.load(Acquire) != 0).then(|| (slot.pid.load(Relaxed), tid))
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    /// It runs, or will when it has a processor or a page.
    Active,
    Asleep,
    /// It is stopped or has ended.
    Halted,
}

pub struct Task {
    pub state: State,
    /// The processor time that it has had, in steps of 10.
    pub milliseconds: u64,
}

impl Task {
    pub fn look_at((pid, tid): Ids) -> Self {
        let line = fs::read(format!("/proc/{pid}/task/{tid}/stat")).unwrap_or_default();
        let after_name = line.rsplit(|&byte| byte == b')').next().unwrap_or_default();
        let mut fields = str::from_utf8(after_name).unwrap_or_default().split_ascii_whitespace();
        let state = match fields.next() {
            Some("R" | "D") => State::Active,
            Some("S") => State::Asleep,
            _ => State::Halted,
        };
        // The times in user and in kernel mode are the 14th and 15th fields.
        let ticks = fields.skip(10).take(2).filter_map(|ticks| ticks.parse::<u64>().ok());
        Self { state, milliseconds: 10 * ticks.sum::<u64>() }
    }
}
