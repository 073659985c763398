//! The start and end of a command's threads and processes.
//!
//! Invariant: a child has a table of its own before it exists, so it is counted from its first
//! instruction or the call is made natively.

use super::hooks::{Context, Guard, change_table, own_table};
use super::room;
use super::{all_threads, census, mappings, notices};
use crate::arch::switch;
use crate::counts::ledger::Lease;
use crate::locator::Moment;
use crate::loss::Loss;
use crate::os::memory::Owned;
use crate::os::sys::{self, Errno};
use crate::runtime::syscall::{Call, Outcome};

pub fn clone(context: &mut Context, mut process: Guard, call: &Call, flags: i32) -> Outcome {
    if flags & libc::CLONE_THREAD == 0 {
        process.hosted.sums.children.note_birth();
    }
    let result = match flags & libc::CLONE_VM {
        0 => fork(context, process, call),
        _ => share_memory(context, process, call, flags),
    };
    result.map_or_else(Outcome::Detach, Outcome::Done)
}

/// Sets the child's registers as the call leaves them, and notes where it goes on.
fn return_in_child(child: &mut Context, call: &Call) {
    child.state.return_from_syscall(0, call.next);
    child.state.next = call.next;
}

/// Takes the child into its cache, with `stack` for its stack pointer unless that is 0.
extern "C" fn resume_child(context: &mut Context, stack: u64) -> ! {
    let parent_is_sharing = std::mem::take(&mut context.hosted.parent_is_sharing);
    context.set_segment(parent_is_sharing);
    own_table(context);
    let mut process = context.lock();
    notices::attend(context, &mut process);
    all_threads::follow_models(context, &mut process);
    drop(process);
    context.start_child(stack)
}

/// Parent and child each have a copy of this, and each drops its own lock.
struct Fork<'a> {
    context: &'a mut Context,
    call: &'a Call,
    held: Option<(Guard, Lease)>,
    /// If origins are recorded.
    moment: Option<Moment>,
}

/// A new table for the fragments that the cache of `context` has.
pub fn lease_after(context: &Context) -> Result<Lease, Loss> {
    let ledger = context.host().ledger;
    match context.hosted.slot {
        Some(slot) => ledger.lease_after(slot, &context.table, context.needs_own_weights()),
        None => ledger.lease(),
    }
}

fn fork(
    context: &mut Context,
    mut process: Guard,
    call: &Call,
) -> Result<Result<u64, Errno>, Loss> {
    extern "C" fn start(Fork { context, call, held, moment }: &mut Fork, stack: u64) -> ! {
        context.host().ledger.note_new_process();
        if let Some((mut process, lease)) = held.take() {
            // SAFETY: a forked child has one thread. The others' tables are the parent's.
            unsafe { process.keep_only(context) };
            context.start_lessons();
            if let Some(moment) = *moment {
                process.lineage.begin(moment);
            }
            change_table(context, lease);
            mappings::in_forked_child(&mut process);
            all_threads::in_forked_child(context, &mut process);
        }
        return_in_child(context, call);
        resume_child(context, stack)
    }

    mappings::before_fork(&mut process);
    context.stop_sharing(&mut process)?;
    context.learn_from_children(&mut process);
    context.prepare_cache_for_fork(&mut process);
    // The child cannot fold the parent's table, which goes on changing.
    context.fold();
    context.block_signals();
    let ledger = context.host().ledger;
    let lease = lease_after(context)?;
    let (slot, stack) = (lease.slot, switch::below_frame());
    let moment = context.records_origins.then(|| process.lineage.now());
    let mut fork = Fork { context, call, held: Some((process, lease)), moment };
    // SAFETY: the child has its own copy of everything, and the lock keeps that whole.
    let result = unsafe { call.spawn(stack, start, &raw mut fork) };
    drop(fork);
    if result.is_err() {
        ledger.retire(slot);
    }
    Ok(result)
}

/// A context for a thread that `parent` starts and, if it is to share a cache, that cache's slot.
fn acquire(parent: &Context, process: &mut Guard) -> Result<(Owned<Context>, Option<u32>), Loss> {
    let host = parent.host();
    // Models and origins are each thread's own, and their code knows no segment.
    if parent.has_models() || parent.records_origins || parent.stacks.is_some() {
        return Ok((host.acquire(process)?, None));
    }
    Context::acquire_sharing(process, |pattern| {
        if pattern.hosted.slot.is_none() {
            pattern.hosted.is_aside = true;
            change_table(pattern, host.ledger.lease()?);
            pattern.hosted.slot.inspect(|&slot| host.ledger.keep(slot));
        }
        pattern.hosted.slot.ok_or(Loss::NoMemory)
    })
}

/// Threads and `vfork`.
fn share_memory(
    context: &mut Context,
    mut process: Guard,
    call: &Call,
    flags: i32,
) -> Result<Result<u64, Errno>, Loss> {
    let (host, is_vfork) = (context.host(), flags & libc::CLONE_VFORK != 0);
    if !is_vfork {
        room::check_thread(&process)?;
        process.note_threads();
    }
    let runs_beside = flags & libc::CLONE_THREAD == 0 && !is_vfork;
    if runs_beside {
        host.ledger.keep_for_good();
    }
    context.block_signals();
    let (mut child, shared_slot) = acquire(context, &mut process)?;
    let lease = match shared_slot
        .map_or_else(|| lease_after(&child), |slot| host.ledger.lease_sharing(slot))
    {
        Ok(lease) => lease,
        Err(loss) => {
            child.release();
            return Err(loss);
        }
    };
    let before = change_table(&mut child, lease);
    child.hosted.is_aside = flags & libc::CLONE_THREAD == 0;
    if is_vfork {
        child.inherit_stack(&mut process, context);
    }
    drop(process);
    before.inspect(|&slot| host.ledger.retire(slot));
    child.state.inherit(&context.state);
    return_in_child(&mut child, call);
    (child.hosted.is_vfork_child, child.hosted.limits) = (is_vfork, None);
    (child.hosted.all_threads, child.hosted.random) = Default::default();
    child.hosted.filters = context.hosted.filters;
    child.hosted.shares_memory_of = runs_beside.then(sys::pid);
    child.hosted.parent_is_sharing = context.is_sharing();
    context.table.set_computing(false);
    // SAFETY: the context passes to the child. It is ours again only if there is no child, or after
    // `vfork`, which returns when the child has gone.
    let result = unsafe { call.spawn(child.stack_top(), resume_child, child.as_ptr()) };
    context.table.set_computing(true);
    if result.is_err() || is_vfork {
        child.hosted.exec_scratch = None;
        child.release();
    }
    Ok(result)
}

/// The guest's `exit`, which ends one thread.
pub fn exit_thread(context: &mut Context, mut process: Guard, status: u64) -> ! {
    context.block_signals();
    context.fold();
    census::set_aside(context, &mut process, true);
    context.table.read_name();
    // SAFETY: only the parent of a `vfork` child still has a handle to the context.
    unsafe { context.exit_thread(process, status, context.hosted.is_vfork_child) }
}
