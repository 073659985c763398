//! The signal that takes a thread into the engine, or out of it.
//!
//! It is the one by which the C library changes every thread's user. So no program has a use for
//! it, the library's calls do not block it, and its handler there ignores one that comes late.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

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
        let is_in_guest =
            (*frame).below().is_none() && !roster::is_in_engine((*frame).stack_pointer());
        let is_wanted = match roster::is_in_engine((*frame).pc) {
            // In a stub it has woken, and is on its way by itself.
            true => seat.is_dismissed.swap(false, Acquire) && !is_in_stubs(seat, (*frame).pc),
            false => is_out && (seat.is_dismissed.swap(false, Acquire) || whole::is_open()),
        };
        if !is_in_guest || !is_wanted {
            (*frame).restore();
        }
        seat.is_answering.store(true, Release);
        seat.context().run(enter, frame)
    }
}

fn is_in_stubs(seat: &Seat, address: u64) -> bool {
    // SAFETY: the stubs' addresses never change.
    unsafe { &(*seat.peer().as_ptr()).stubs }.passage(address).is_some()
}

/// Goes on from where `frame` was taken: in the cache, if the thread belongs there. That is not done by `rt_sigreturn`, which
/// would have the kernel forget how long a sleep has yet to last.
extern "C" fn enter(context: &mut Context, frame: &*mut Frame) {
    // SAFETY: it is the frame of the summons, on a stack that nothing is using.
    let frame = unsafe { &mut **frame };
    context.state.masking = 1;
    let sleeps = resumption::sleeps_so_far(frame);
    let (mut process, seat) = (context.lock(), context.hosted.seat());
    let call = &mut seat.record(&mut process).call;
    let mut sleeper = call.sleeper;
    call.cancel();
    let obstacle = frame.obstacle().or(shadow_stack::is_on().then_some(Loss::ShadowStack));
    if obstacle.is_some() {
        call.refusal = obstacle;
        drop(process);
        announce(seat);
        // SAFETY: the engine's stack starts afresh at each entry.
        unsafe { frame.restore() }
    }
    let in_cache = frame.pc;
    if roster::is_in_engine(in_cache) {
        context.show_guest(&mut process, frame, SIGNAL);
        resumption::undo(context, frame);
        sleeper = sleeper.map(|sleeper| sleeper.moved_by(frame.pc.wrapping_sub(in_cache)));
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
    context.hosted.resumption.take_if(|call| call.is_plain(frame) && !whole::is_open());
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
