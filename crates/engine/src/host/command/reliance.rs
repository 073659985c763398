//! Gives up trust in code that may change unseen.

use libc::*;

use super::hooks::Process;
use crate::runtime::address_space::{Area, EVERYWHERE, Reliance};
use crate::runtime::syscall::Call;

/// Calls after which memory can change with none of [`MAPPING_CALLS`] to tell.
///
/// [`MAPPING_CALLS`]: crate::runtime::changes::MAPPING_CALLS
pub const BLINDING_CALLS: &[c_long] = &[SYS_personality, SYS_userfaultfd];

/// One of [`BLINDING_CALLS`].
#[allow(non_upper_case_globals)]
pub fn before_blinding_call(process: &mut Process, call: &Call) {
    match call.number {
        SYS_personality => {
            const ONLY_ASKS: i32 = -1;
            let persona = call.arguments[0] as i32;
            if persona != ONLY_ASKS && persona & READ_IMPLIES_EXEC != 0 {
                lose_track(process);
            }
        }
        _ => expect_pager(process),
    }
}

/// The guest is about to get a `userfaultfd`, which can fill and move pages.
pub fn expect_pager(process: &mut Process) {
    process.regions.space.has_pager = true;
    rely_on(process, Reliance::Files);
}

/// From now on, code is compared with its source unless `reliance` covers it.
pub fn rely_on(process: &mut Process, reliance: Reliance) {
    if reliance < process.regions.space.reliance {
        process.regions.space.reliance = reliance;
        process.stop_protecting();
        let is_covered = |area: &Area| area.is_pristine && reliance == Reliance::Files;
        process.revise(|_, area| Some(area).filter(|area| !is_covered(area)));
    }
}

/// From now on only the kernel knows what is executable.
pub fn lose_track(process: &mut Process) {
    rely_on(process, Reliance::Nothing);
    if std::mem::take(&mut process.regions.space.is_complete) {
        process.forget(EVERYWHERE);
    }
}
