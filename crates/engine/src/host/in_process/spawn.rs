//! The start and end of threads and processes, for a thread that is in the engine.
//!
//! While the whole process is counted, a new thread is born in the engine. Any other child that
//! shares the memory runs natively, and a forked one goes on in its copy of the cache.

use std::sync::atomic::{AtomicU32, Ordering};

use super::hooks::{Context, Guard};
use super::roster::{self, Place};
use super::{threads, whole};
use crate::arch::{State, switch};
use crate::os::sys::{self, Errno};
use crate::os::task::Task;
use crate::runtime::syscall::{Call, Outcome};

/// Stands for a thread that is about to be born.
const UNBORN: Task = Task(u32::MAX);

pub fn clone(context: &mut Context, mut process: Guard, call: &Call, flags: i32) -> Outcome {
    context.block_signals();
    if flags & libc::CLONE_THREAD == 0 {
        process.hosted.whole.children.note_birth();
    }
    if flags & libc::CLONE_VM == 0 {
        return fork(context, process, call);
    }
    if flags & (libc::CLONE_THREAD | libc::CLONE_VFORK) == libc::CLONE_THREAD && whole::is_open() {
        match roster::enrol(&mut process, UNBORN) {
            // SAFETY: the seat's thread does not exist yet.
            Ok(seat) => return unsafe { start_visitor(context, process, call, seat) },
            Err(loss) => process.hosted.whole.unseated = Some(loss),
        }
    }
    // A roll call must find the thread, so none is made until it exists.
    let _held = (flags & libc::CLONE_VFORK == 0)
        .then_some(process)
        .inspect(|_| threads::note_native_birth());
    Outcome::Done(start_natively(context, call, flags))
}

/// The lock is held meanwhile, so that the child gets no change that another thread has half made.
fn fork(context: &mut Context, mut process: Guard, call: &Call) -> Outcome {
    let keeps_stack =
        call.number == libc::SYS_fork || (call.number, call.arguments[1]) == (libc::SYS_clone, 0);
    if !keeps_stack {
        return Outcome::Proceed;
    }
    // SAFETY: the child has its own copy of the engine's stack.
    let outcome = unsafe { call.make() };
    if let Outcome::Done(Ok(0)) = outcome {
        whole::in_forked_child(Some(context), &mut process);
        context.hosted.seat().peer().recall(&mut process);
    }
    outcome
}

/// # Safety
/// `seat` must be new, and no thread's.
unsafe fn start_visitor(
    context: &mut Context,
    mut process: Guard,
    call: &Call,
    seat: &roster::Seat,
) -> Outcome {
    // SAFETY: the caller's promise.
    let mut child = unsafe { seat.context() };
    child.state.inherit(&context.state);
    child.state.return_from_syscall(0, call.next);
    child.state.next = call.next;
    seat.set_place(Place::Visiting);
    // SAFETY: the context passes to the child, which waits for the lock before it needs its seat.
    let result = unsafe { call.spawn(child.stack_top(), Context::start_child, child.as_ptr()) };
    match result {
        Ok(tid) => seat_child(seat, Task(tid as u32), &mut process),
        Err(_) => {
            roster::strike_off(&mut child, &mut process);
            child.release();
        }
    }
    Outcome::Done(result)
}

/// An earlier thread with that id may have ended natively, and left its seat.
fn seat_child(seat: &roster::Seat, task: Task, process: &mut Guard) {
    if let Some(stale) = roster::seat_of(task) {
        // SAFETY: its thread is gone.
        unsafe { roster::reap(stale, process) };
    }
    seat.set_task(task);
}

struct NativeChild<'a> {
    state: &'a State,
    next: u64,
    /// Set when the child needs no more of the parent's context.
    has_left: &'a AtomicU32,
}

fn start_natively(context: &mut Context, call: &Call, flags: i32) -> Result<u64, Errno> {
    extern "C" fn start(child: &mut NativeChild, stack: u64) -> ! {
        // SAFETY: a signal frame would take the same room on the child's stack.
        unsafe { switch::resume_natively(child.state, stack, child.next, child.has_left) }
    }

    context.state.return_from_syscall(0, call.next);
    let has_left = &AtomicU32::new(0);
    let mut child = NativeChild { state: &context.state, next: call.next, has_left };
    // SAFETY: the parent waits until the child has left its context.
    let result = unsafe { call.spawn(context.lower_stack(), start, &raw mut child) };
    while result.is_ok() && flags & libc::CLONE_VFORK == 0 && has_left.load(Ordering::Acquire) == 0
    {
        sys::wait(has_left, 0, 500);
    }
    result
}

/// The guest's `exit`, which ends one thread.
pub fn exit_thread(context: &mut Context, mut process: Guard, status: u64) -> ! {
    context.block_signals();
    roster::strike_off(context, &mut process);
    // SAFETY: the only handles to the context are the seat and a thread-local of this thread.
    unsafe { context.exit_thread(process, status, false) }
}
