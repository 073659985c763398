//! `process_vm_writev` into another process of the command, which fails at a page that the engine
//! has protected there.
//!
//! That process is told to protect none. But it may be asleep, so such a page is written through
//! `/proc`, which ignores the protection.

use std::ops::Range;
use std::sync::atomic::Ordering::Acquire;

use libc::EFAULT;

use super::hooks::Context;
use super::notices::Notice;
use super::writes;
use crate::arch::abi::PAGE;
use crate::fixed::Text;
use crate::os::memory::Mapping;
use crate::os::sys::{self, Errno, File, syscall};
use crate::runtime::changes::buffers;
use crate::runtime::protection::Runs;
use crate::runtime::syscall::{Call, Outcome};

/// The lock must not be held.
pub fn intercept(context: &mut Context, call: &Call) -> Outcome {
    let [thread, sources, source_count, targets, target_count, _] = call.arguments;
    let Some(slot) = context.host().ledger.slot_of(thread as u32) else { return Outcome::Proceed };
    // SAFETY: it is the guest's own call, which no signal could interrupt.
    let result = unsafe { sys::raw(call.number as u64, &call.arguments) };
    let (sources, targets) = (|| buffers(sources, source_count), || buffers(targets, target_count));
    let length = |part: Range<u64>| part.end - part.start;
    let total = sources().map(length).fold(0, u64::saturating_add);
    let total = total.min(targets().map(length).fold(0, u64::saturating_add));
    let mut done = match result {
        Ok(done) if done < total => done,
        Err(EFAULT) => 0,
        _ => return Outcome::Done(result),
    };
    let runs = slot.protected_at.load(Acquire);
    while let Some((source, target)) = rest_of(sources(), done).zip(rest_of(targets(), done)) {
        let end = target.end.min(sys::page_down(target.start) + PAGE);
        let target = target.start..end.min(target.start + length(source.clone()));
        let mut written = write(thread, source.start, &target);
        if written == Err(EFAULT) && is_protected(thread, runs, &target) {
            writes::post_to_thread(context, Notice::Written, Some(thread as u32));
            written = write_by_force(thread, source.start, &target);
        }
        // The page may have been released meanwhile.
        match written.or_else(|_| write(thread, source.start, &target)) {
            Ok(more @ 1..) => done += more,
            _ => break,
        }
    }
    Outcome::Done(if done == 0 { result } else { Ok(done) })
}

/// What is left of the buffer in which the first `done` bytes of them all end.
fn rest_of(mut buffers: impl Iterator<Item = Range<u64>>, mut done: u64) -> Option<Range<u64>> {
    buffers.find_map(|Range { start, end }| {
        let rest = (done < end - start).then(|| start + done..end);
        done = done.saturating_sub(end - start);
        rest
    })
}

fn write(thread: u64, source: u64, target: &Range<u64>) -> Result<u64, Errno> {
    let [here, there] = [source, target.start].map(|start| [start, target.end - target.start]);
    // SAFETY: it is a part of the guest's own call.
    unsafe { syscall!(SYS_process_vm_writev, thread, here.as_ptr(), 1, there.as_ptr(), 1, 0) }
}

fn write_by_force(thread: u64, source: u64, target: &Range<u64>) -> Result<u64, Errno> {
    let path = Text::<32>::format(format_args!("/proc/{thread}/mem"));
    let memory = File::open(libc::AT_FDCWD, path.c_str(), libc::O_WRONLY | libc::O_CLOEXEC)?;
    // SAFETY: as above.
    unsafe { syscall!(SYS_pwrite64, memory.0, source, target.end - target.start, target.start) }
}

/// Asks the [`Runs`] that the process of `thread` has at the address `runs`.
fn is_protected(thread: u64, runs: u64, range: &Range<u64>) -> bool {
    const BYTES: u64 = size_of::<Runs>() as u64;
    let Ok(copy) = Mapping::data(BYTES) else { return false };
    let [here, there] = [copy.start(), runs].map(|start| [start, BYTES]);
    // SAFETY: the kernel writes inside the mapping, and the runs are plain numbers.
    unsafe {
        syscall!(SYS_process_vm_readv, thread, here.as_ptr(), 1, there.as_ptr(), 1, 0) == Ok(BYTES)
            && Runs::of_another_process(copy.start() as *const Runs)
                .any(|run| run.contains(&range.start))
    }
}
