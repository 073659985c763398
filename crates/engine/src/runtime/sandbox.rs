//! What the runtime does without, under a seccomp filter that denies the calls for it.

use std::ffi::c_long;
use std::sync::atomic::Ordering::Relaxed;

use libc::*;

use super::{Context, Host, Process, handlers};
use crate::arch::segment;
use crate::os::seccomp;
use crate::os::signal::{self, DUMPING, SIG_IGN};
use crate::os::sys::{self, SIGSET};

/// Stands for any address among a call's arguments.
pub const POINTER: u64 = 1 << 40;

/// Gets ready for a filter that `allows` only some calls. Says whether the thread can stay in the
/// engine under it.
pub fn adapt<H: Host>(
    context: &Context<H>,
    process: &mut Process<H>,
    allows: impl Fn(c_long, &[u64]) -> bool,
) -> bool {
    let (always_blocks, set) = (&context.runtime.always_blocks, SIGSET as u64);
    process.stop_protecting();
    if segment::call_to_set().is_some_and(|(number, request)| !allows(number, &[request, POINTER]))
    {
        process.sharing.close();
    }
    if !seccomp::allows_masks() {
        return true;
    }
    if !allows(SYS_rt_sigprocmask, &[SIG_SETMASK as u64, POINTER, POINTER, set]) {
        // Every thunk makes that call, so the kernel gets the guest's own actions.
        process.handlers.leave_crashes();
        let has_handler = |signal| {
            signal::rewrite_action(signal, handlers::unwrap)
                .is_some_and(|action| action.handler > SIG_IGN)
        };
        let handlers = (1..=64).filter(|&signal| has_handler(signal)).count();
        always_blocks.store(0, Relaxed);
        return handlers == 0 && context.state.masking == 0;
    }
    let tells_ids = [SYS_getpid, SYS_gettid]
        .iter()
        .all(|&number| allows(number, &[]) && seccomp::allows(number, &[]));
    let can_send_again = |signal: u64| {
        let to_self = [sys::pid().into(), sys::tid().into(), signal, POINTER];
        allows(SYS_rt_sigaction, &[signal, POINTER, POINTER, set])
            && allows(SYS_tgkill, &to_self)
            && allows(SYS_rt_tgsigqueueinfo, &to_self)
    };
    let mut signals = DUMPING.into_iter().chain([SIGUSR1]).map(|signal| signal as u64);
    // Both a crash and a deferral send their signal again.
    if !(tells_ids && allows(SYS_rt_sigreturn, &[]) && signals.all(can_send_again)) {
        process.handlers.leave_crashes();
        always_blocks.store(1, Relaxed);
    }
    true
}
