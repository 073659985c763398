//! The signal that takes a thread into the engine.
//!
//! It is the one by which the C library changes every thread's user. So no program has a use for
//! it, the library's calls do not block it, and its handler there ignores one that comes late.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Release;

use super::hooks::{Context, Process};
use super::roster::{self, Place, Seat};
use super::{resumption, whole};
use crate::arch::{Action, Frame, faults, shadow_stack};
use crate::loss::Loss;
use crate::os::signal::{self, SIG_IGN};
use crate::os::sys::{self, syscall};
use crate::os::task::Task;

pub const SIGNAL: i32 = 33;

/// Grows with each thread that has answered.
pub static ANSWERS: AtomicU32 = AtomicU32::new(0);

/// Has the signal lead to the engine, with no other able to follow it.
pub fn prepare(process: &mut Process) {
    extern "C" fn ignore() {}
    signal::rewrite_action(SIGNAL, |mut action| {
        if action.handler <= SIG_IGN {
            (action.handler, action.restorer) =
                (ignore as *const () as u64, faults::own_restorer());
        }
        action.flags |= (libc::SA_SIGINFO | libc::SA_RESTART) as u64 | Action::HAS_RESTORER;
        action.mask = !(1 << (libc::SIGKILL - 1) | 1 << (libc::SIGSTOP - 1));
        process.handlers.wrap(SIGNAL, action).unwrap_or(action)
    });
}

/// Deals with the signal of `frame` if it is a summons, and otherwise returns.
///
/// # Safety
/// The kernel must just have built the frame for this thread, and signals must be blocked.
pub unsafe fn answer(frame: *mut Frame) {
    // SAFETY: the caller's promise. The value of a signal is where the address of a fault ends.
    unsafe {
        let info = (*frame).info();
        let is_sent = matches!((*info).code, libc::SI_QUEUE | libc::SI_TIMER);
        let value = info.add(1).cast::<*const Seat>().read();
        let is_meant = |seat: &&Seat| is_sent && std::ptr::eq(*seat, value);
        let Some(seat) = roster::seat_of(Task::current()).filter(is_meant) else { return };
        let is_out = match seat.place() {
            Place::Outside | Place::Leaving => true,
            Place::Inside | Place::Visiting => seat.peer().detached().is_some(),
            Place::Paused | Place::Suspended => false,
        };
        let is_native = (*frame).below().is_none()
            && ![(*frame).pc, (*frame).stack_pointer()].into_iter().any(roster::is_in_engine);
        if !is_out || !is_native || !whole::is_open() {
            (*frame).restore();
        }
        seat.is_answering.store(true, Release);
        seat.context().run(enter, frame)
    }
}

/// Goes on in the cache from where `frame` was taken. That is not done by `rt_sigreturn`, which
/// would have the kernel forget how long a sleep has yet to last.
extern "C" fn enter(context: &mut Context, frame: &*mut Frame) {
    // SAFETY: it is the frame of the summons, on a stack that nothing is using.
    let frame = unsafe { &mut **frame };
    context.state.masking = 1;
    let sleeps = resumption::sleeps_so_far(frame);
    let (mut process, seat) = (context.lock(), context.hosted.seat());
    let call = &mut seat.record(&mut process).call;
    let sleeper = call.sleeper;
    call.cancel();
    let obstacle = frame.obstacle().or(shadow_stack::is_on().then_some(Loss::ShadowStack));
    if obstacle.is_some() {
        call.refusal = obstacle;
        drop(process);
        announce(seat);
        // SAFETY: the engine's stack starts afresh at each entry.
        unsafe { frame.restore() }
    }
    drop(process);
    context.hosted.resumption = None;
    resumption::start(context, frame, sleeper, sleeps);
    // SAFETY: the frame is the kernel's. Its alternate stack is the thread's own, which a signal
    // may have disarmed.
    unsafe {
        let _ = syscall!(SYS_sigaltstack, &raw const frame.alternate_stack, 0);
        context.state.load(frame);
    }
    let mut process = context.lock();
    if let Some(loss) = context.reattach() {
        context.lose(loss);
    }
    context.go(&mut process, frame.pc);
    if context.hosted.resumption.is_none() || seat.peer().detached().is_some() {
        seat.record(&mut process).call.refusal = seat.peer().detached();
        drop(process);
        announce(seat);
    }
}

/// The thread has answered in full.
pub fn announce(seat: &Seat) {
    if seat.is_answering.swap(false, Release) {
        ANSWERS.fetch_add(1, Release);
        sys::wake(&ANSWERS);
    }
}
