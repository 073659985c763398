//! Sees to it that no old code runs, in a process that changes it where the engine does not look.
//!
//! Code that is mapped read-only from a file runs unchecked, and is *audited* instead: when an
//! interval begins, after a write to such a file, and before counts are read. While other threads
//! run natively, it is audited after system calls too, and code that they could unload is compared
//! each time that it runs.
//!
//! Invariant: a change that an audit finds in the middle of an interval, and that the engine did
//! not see being made, makes the counts lost.

use std::sync::atomic::Ordering::Relaxed;

use libc::*;

use super::hooks::{Context, Guard, InProcess, Process};
use super::{patches, threads};
use crate::arch::{Trust, cpu};
use crate::loss::Loss;
use crate::os::maps;
use crate::os::sys::File;
use crate::runtime::Host;
use crate::runtime::address_space::EVERYWHERE;
use crate::runtime::syscall::{Call, Outcome};

/// The calls that change a file, and which of their arguments is its descriptor.
const WRITES: [(c_long, usize); 10] = [
    (SYS_write, 0),
    (SYS_pwrite64, 0),
    (SYS_writev, 0),
    (SYS_pwritev, 0),
    (SYS_pwritev2, 0),
    (SYS_sendfile, 0),
    (SYS_ftruncate, 0),
    (SYS_fallocate, 0),
    (SYS_splice, 2),
    (SYS_copy_file_range, 2),
];
pub const SYSCALLS: [c_long; WRITES.len()] = {
    let (mut numbers, mut index) = ([0; _], 0);
    while index < WRITES.len() {
        (numbers[index], index) = (WRITES[index].0, index + 1);
    }
    numbers
};

/// What parking costs, in the time that it takes to audit a line: once, for each fragment of the
/// cache, and for each block that is linked again.
const PARKING: [usize; 3] = [100_000, 4, 1000];
/// After system calls, so many lines are audited every time. More are only if so many cycles have
/// passed for each, which is some thirty times what it takes.
const FEW_LINES: usize = 512;
const CYCLES_A_LINE: u64 = 200;
/// A thread that has had to change its trust this often keeps comparing.
const MOST_CHANGES: u32 = 8;

/// A thread's part.
#[derive(Default)]
pub struct Auditor {
    trusts_files: bool,
    changes_of_trust: u32,
    /// The lines that were audited though their code had not run.
    waste: usize,
    /// How many blocks had run and calls had been made at the last reading.
    blocks: u64,
    syscalls: u64,
    last_audit: u64,
    /// Its system call may change code.
    is_writing: bool,
}

/// Asks the kernel whether code has been unmapped or given other rights. The size tells nothing of
/// writable code, so for that the mappings are read the first time in each interval.
pub fn check_protections(process: &mut Process, is_first: bool) {
    let size = maps::read_only_code_size();
    let has_writable = || process.regions.first_with(Trust::Writable, &EVERYWHERE).is_some();
    if size.is_none() || size != process.hosted.code_size || is_first && has_writable() {
        process.hosted.code_size = size.filter(|_| process.check_protections());
    }
}

/// The thread is about to run the guest's code.
#[inline]
pub fn adapt(context: &mut Context, process: &mut Process) {
    let auditor = &mut context.hosted.auditor;
    let trusts_files = InProcess::sees_every_thread()
        && process.hosted.code_size.is_some()
        && auditor.changes_of_trust < MOST_CHANGES;
    auditor.changes_of_trust += u32::from(auditor.trusts_files && !trusts_files);
    auditor.trusts_files = trusts_files;
    context
        .table
        .has_notice
        .store((!InProcess::sees_every_thread() || auditor.is_writing).into(), Relaxed);
    context.trust_files(process, trusts_files);
}

#[inline]
fn is_unchanged(context: &Context, may_be_gone: bool) -> bool {
    // Another thread in the engine may unload a library, but not while the lock is held.
    let _held =
        (context.hosted.auditor.trusts_files && !threads::is_alone()).then(|| context.lock());
    // SAFETY: otherwise the code is of the program's start, or there is no other thread.
    unsafe { context.passes_audit(may_be_gone) }
}

/// The thread's outermost interval has begun. It has made no system call since the last one if that
/// `has_just_ended`.
#[inline]
pub fn begin(context: &mut Context, has_just_ended: bool) {
    let is_told = context.table.has_notice.load(Relaxed) != 0;
    if is_told == InProcess::sees_every_thread() {
        adapt(context, &mut context.lock());
    }
    // The other threads have run natively since the rights were checked.
    let has_taken_threads = context.hosted.auditor.trusts_files && !threads::is_alone();
    if !is_unchanged(context, has_taken_threads) {
        context.lock().passes_audit();
    }
    let may_have_company = has_taken_threads || !has_just_ended && !threads::is_alone();
    patches::begin(context, may_have_company || context.hosted.watch.has_adopted_all());
}

/// The totals are about to be read. `all_syscalls` is their count of system calls.
#[inline]
pub fn before_reading(context: &mut Context, all_syscalls: u64) {
    let made_call =
        std::mem::replace(&mut context.hosted.auditor.syscalls, all_syscalls) != all_syscalls;
    if !is_unchanged(context, made_call) {
        audit(context, &mut context.lock());
    }
    patches::before_reading(context);
    let (lines, all_blocks) = (context.audited_lines(), context.reader.blocks);
    let auditor = &mut context.hosted.auditor;
    let blocks = (all_blocks - std::mem::replace(&mut auditor.blocks, all_blocks)) as usize;
    // There is another audit at each beginning.
    auditor.waste += 2 * lines.saturating_sub(2 * blocks + 16);
    if auditor.waste > PARKING[0] {
        consider_parking(context, blocks);
    }
}

#[cold]
fn consider_parking(context: &mut Context, blocks: usize) {
    if context.hosted.auditor.waste
        > PARKING[0] + PARKING[1] * context.fragments() + PARKING[2] * blocks
    {
        context.hosted.auditor.waste = 0;
        context.hosted.seat().peer().recall(&mut context.lock());
    }
}

/// For a change that may have come before some of the code that has run.
#[cold]
fn audit(context: &mut Context, process: &mut Process) {
    if !process.passes_audit() {
        context.lose(Loss::UnseenChange);
    }
}

/// Before the counts of all threads are read.
pub fn audit_all(process: &mut Process) {
    if !process.passes_audit() {
        process.hosted.settled.lose(Loss::UnseenChange);
    }
}

/// The thread comes to the engine for an interval of another's.
pub fn visit(context: &mut Context, process: &mut Process) {
    // SAFETY: the memory is asked for, and the lock is held.
    if !unsafe { context.passes_audit(true) } {
        process.passes_audit();
    }
}

/// A system call has returned.
pub fn after_call(context: &mut Context, process: &mut Process) {
    let (lines, now) = (context.audited_lines(), cpu::ticks());
    let auditor = &mut context.hosted.auditor;
    if std::mem::take(&mut auditor.is_writing) {
        patches::accept_write(process);
    } else if lines < FEW_LINES
        || now.wrapping_sub(auditor.last_audit) > lines as u64 * CYCLES_A_LINE
    {
        auditor.last_audit = now;
        // SAFETY: code that is of the program's start stays readable; other code is asked for.
        if !unsafe { context.passes_audit(context.hosted.auditor.trusts_files) } {
            audit(context, process);
        }
    }
}

/// Answers a call that changes the mapping of trusted code, and notes one that may write to it.
pub fn intercept(context: &mut Context, process: &mut Guard, call: &Call) -> Option<Outcome> {
    if let Some(&(_, at)) = WRITES.iter().find(|(number, _)| *number == call.number) {
        let file = File::borrow(call.arguments[at] as i32).status().ok()?;
        // The file of a process's memory is empty, and is in a file system with no device.
        let is_memory =
            file.st_size == 0 && major(file.st_dev) == 0 && file.st_mode == S_IFREG | 0o600;
        if is_memory || file.st_mode & S_IFMT == S_IFREG && process.regions.may_map(file.st_ino) {
            audit(context, process);
            patches::look(context, process);
            context.hosted.auditor.is_writing = true;
            context.table.has_notice.store(1, Relaxed);
        }
        return None;
    }
    let mut is_trusted = false;
    call.changed_ranges(|range| {
        let has = |trust| process.regions.first_with(trust, &range).is_some();
        is_trusted |= has(Trust::Fixed) || has(Trust::Watched);
    });
    is_trusted.then(|| {
        process.forget_changed(call);
        // SAFETY: it only changes mappings of code. With the lock held, no thread can copy the old
        // code again before it goes.
        unsafe { call.make() }
    })
}
