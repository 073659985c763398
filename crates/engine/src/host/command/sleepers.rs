//! Finds out whether the other threads of a process are ready for its pages to be protected.
//!
//! Each gets a notice, so it arms itself before it runs the guest again. One that is asleep need not
//! wake for that, but the kernel must tell which call it is in, as that may write to a page.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::hooks::{Context, Process};
use super::notices::Notice;
use crate::fixed::Text;
use crate::os::sys::{self, File, syscall};
use crate::runtime::syscall::Call;

/// Returns whether every other thread is armed or asleep. The notices are left if it `is_first`.
pub fn call_to_arms(context: &Context, process: &mut Process, is_first: bool) -> bool {
    let ledger = context.host().ledger;
    let Some(own) = context.hosted.slot.filter(|_| !context.hosted.is_vfork_child) else {
        return false;
    };
    let mut are_ready = true;
    for (index, slot) in ledger.threads() {
        // A slot with no thread is a shared cache's, or of one that will arm itself as it starts.
        let thread = slot.tid.load(Relaxed);
        if index == own || thread == 0 || !slot.is_beside(&ledger.slots[own as usize]) {
            continue;
        }
        let state = ledger.with_table(index, |has_notice, is_computing| {
            let notice = Notice::Stage as u32;
            let new = if is_first { notice } else { 0 };
            ((has_notice.fetch_or(new, SeqCst) | new) & notice != 0, is_computing.load(SeqCst) != 0)
        });
        are_ready &= match state {
            Some((false, _)) => true,
            Some((true, false)) => are_ready && lend_to(process, thread).is_some(),
            _ => false,
        };
    }
    are_ready
}

/// Lends `thread` what its system call may write. Fails if it is running.
fn lend_to(process: &mut Process, thread: u32) -> Option<()> {
    // SAFETY: signal 0 only asks.
    if unsafe { syscall!(SYS_tgkill, sys::pid(), thread, 0) } == Err(libc::ESRCH) {
        return Some(());
    }
    let path = Text::<48>::format(format_args!("/proc/self/task/{thread}/syscall"));
    let file = File::open(libc::AT_FDCWD, path.c_str(), libc::O_CLOEXEC).ok()?;
    let line = Text::<256>::fill(|buffer| file.read_at(buffer, 0)).ok()?;
    let mut fields = str::from_utf8(line.bytes()).ok()?.split_ascii_whitespace();
    let number = fields.next()?.parse().ok()?;
    if number < 0 {
        // It is in no call. With no stack pointer it has ended, as the first thread may.
        return (fields.next() == Some("0x0")).then_some(());
    }
    let mut word = || u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok();
    let arguments = [word()?, word()?, word()?, word()?, word()?, word()?];
    process.note_stack(word()?);
    process.regions.protection.take_back(Some(thread));
    Call { number, arguments, next: 0 }.written_ranges(|range| process.lend(thread, range));
    Some(())
}
