//! Sees to it that code which has lost its right to run between intervals faults, as it would
//! natively.
//!
//! To read the mappings takes long. So each page that the cache copies is first
//! [probed](crate::arch::probe), while stand-ins for the actions of memory faults catch a failure.

use super::hooks::{Context, Process};
use super::watch::bit;
use super::{actions, threads};
use crate::arch::Action;
use crate::os::signal::{self, SIG_DFL};

const SIGNALS: [i32; 2] = [libc::SIGSEGV, libc::SIGBUS];
pub const MEMORY_FAULTS: u64 = bit(SIGNALS[0]) | bit(SIGNALS[1]);

/// The actions of those signals, as they were last found.
pub type FaultActions = [Action; SIGNALS.len()];

/// Forgets the code that can no longer be run or read. Returns a bit for each memory fault that
/// turns out to have a bare handler.
pub fn check(context: &Context) -> u64 {
    let mut process = context.lock();
    if !passes_probe(context, &mut process) {
        process.check_protections();
        process.passes_audit();
    }
    let found = SIGNALS.into_iter().zip(&process.hosted.fault_actions);
    found.filter(|(_, action)| actions::is_bare(action)).map(|(signal, _)| bit(signal)).sum()
}

fn passes_probe(context: &Context, process: &mut Process) -> bool {
    let stand_ins: [_; SIGNALS.len()] = std::array::from_fn(|index| put_stand_in(process, index));
    let passes = stand_ins.iter().all(Option::is_some) && {
        let mask = signal::unblock(MEMORY_FAULTS);
        // SAFETY: the faults lead to the engine.
        let passes = unsafe { context.passes_probe(process, threads::is_alone()) };
        if mask & MEMORY_FAULTS != 0 {
            signal::swap_mask(mask);
        }
        passes
    };
    for (index, stand_in) in stand_ins.into_iter().enumerate() {
        if let Some(stand_in) = stand_in {
            take_back(process, index, stand_in);
        }
    }
    passes
}

/// With no other thread to come upon a wrong one, it is made for the last action without asking.
fn put_stand_in(process: &mut Process, index: usize) -> Option<Action> {
    let (signal, action) = (SIGNALS[index], &mut process.hosted.fault_actions[index]);
    if !threads::is_alone() || action.handler == signal::SIG_IGN {
        *action = signal::swap_action(signal, None).ok()?;
    }
    loop {
        let stand_in = process.handlers.stand_in(signal, *action)?;
        let found = signal::swap_action(signal, Some(&stand_in)).ok()?;
        if std::mem::replace(action, found) == found {
            return Some(stand_in);
        }
        let _ = signal::swap_action(signal, Some(&found));
    }
}

fn take_back(process: &mut Process, index: usize, stand_in: Action) {
    let (signal, action) = (SIGNALS[index], &mut process.hosted.fault_actions[index]);
    let Ok(found) = signal::swap_action(signal, Some(action)) else { return };
    let was_reset = stand_in.flags as i32 & libc::SA_RESETHAND != 0 && found.handler == SIG_DFL;
    // Another thread may have set an action meanwhile.
    if found.handler != stand_in.handler && !was_reset {
        *action = found;
        let _ = signal::swap_action(signal, Some(action));
    }
}
