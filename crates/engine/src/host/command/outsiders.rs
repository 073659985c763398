//! Looks whether code was changed from outside the command, before the evidence goes: when the code
//! is unmapped, and when its process ends.

use std::ops::Range;

use libc::*;

use super::hooks::{Context, Process};
use crate::counts::code_files::UNCHANGING;
use crate::loss::Loss;
use crate::os::files::Facts;
use crate::os::sys::{self, syscall};
use crate::os::{seccomp, signal};
use crate::runtime::address_space::{Area, Backing, EVERYWHERE};
use crate::runtime::handlers;
use crate::runtime::syscall::Call;

/// A program that has run only briefly, and at one go, gave nobody the time.
fn had_time() -> bool {
    // SAFETY: the usage is plain data, which the kernel fills.
    let usage = unsafe {
        let mut usage: rusage = std::mem::zeroed();
        syscall!(SYS_getrusage, RUSAGE_SELF, &raw mut usage).map(|_| usage)
    };
    let is_long = |time: timeval| time.tv_sec > 0 || time.tv_usec > 10_000;
    usage.ok().is_none_or(|usage| {
        usage.ru_nvcsw + usage.ru_nivcsw > 0 || is_long(usage.ru_utime) || is_long(usage.ru_stime)
    })
}

/// The program is about to end.
pub fn before_end(context: &Context, process: &mut Process) {
    if !context.hosted.is_vfork_child {
        look(context, process, &EVERYWHERE);
    }
}

/// One of the calls that change mappings is about to be made.
pub fn before_change(context: &Context, process: &mut Process, call: &Call) {
    call.changed_ranges(|range| {
        if first_file(process, &range).is_some() {
            look(context, process, &range);
        }
    });
}

/// A `kill` or `tgkill` is about to be made, by which the process may end itself.
pub fn before_signal(context: &Context, process: &mut Process, call: &Call) {
    let target = call.arguments[0] as i32;
    let sent = call.arguments[if call.number == SYS_tgkill { 2 } else { 1 }] as i32;
    let is_fatal = || {
        let action = signal::swap_action(sent, None).map(handlers::unwrap);
        action.is_ok_and(|action| action.handler == signal::SIG_DFL)
    };
    // A filter may deny the questions.
    if seccomp::is_in_force() || (target <= 0 || target == sys::pid() as i32) && is_fatal() {
        before_end(context, process);
    }
}

fn look(context: &Context, process: &mut Process, range: &Range<u64>) {
    if !had_time() {
        return;
    }
    let ledger = context.host().ledger;
    if process.was_patched(range) {
        return ledger.lose(Loss::Patched);
    }
    let may_ask = Facts::are_allowed() && sys::may_ask_what_is_readable();
    let mut rest = range.clone();
    while may_ask && let Some((part, area, version)) = first_file(process, &rest) {
        rest.start = part.end;
        // A file that has lost its name can only be read where it is mapped.
        let is_readable = area.protection & PROT_READ != 0 && !area.has_key;
        let has_changed = ledger.files.has_changed(version);
        if has_changed.unwrap_or_else(|| is_readable && process.has_stale_copies(&part))
            && ledger.files.is_current(version)
        {
            return ledger.lose(Loss::FileChanged);
        }
    }
}

/// The first part of `range` that is trusted code from a file, and that file's version.
fn first_file(process: &Process, range: &Range<u64>) -> Option<(Range<u64>, Area, u64)> {
    let space = &process.regions.space;
    space.areas.within(range).find_map(|(part, area)| match area.backing {
        Backing::File(version) if version != UNCHANGING && area.protection & PROT_EXEC != 0 => {
            (space.is_known() && space.relies_on(&area)).then_some((part, area, version))
        }
        _ => None,
    })
}
