//! The system calls that the runtime must see. All others run in the fragment, untouched, unless
//! the host asks for them.
//!
//! Invariant: the copies of some memory are forgotten before the call that changes it is made.

use libc::*;

use super::{Context, Guard, Host, Process, handlers, signal};
use crate::arch::abi::SYSCALL_BYTES;
use crate::arch::link::JUMP_BYTES;
use crate::arch::{Action, Exit, cpu, segment, shadow_stack};
use crate::loss::Loss;
use crate::os::locking;
use crate::os::signal::SIG_IGN;
use crate::os::sys::{self, Errno, SIGSET, syscall};

/// Besides those that [change mappings](super::changes). Those that start and end threads are here
/// too, but each host handles them in its own way.
pub(super) const INTERCEPTED: &[c_long] = &[
    SYS_rt_sigaction,
    SYS_rt_sigreturn,
    SYS_clone,
    SYS_clone3,
    SYS_fork,
    SYS_vfork,
    SYS_exit,
    SYS_prctl,
    SYS_seccomp,
    SYS_mlockall,
    shadow_stack::ENABLE.0,
];
const PR_SET_SYSCALL_USER_DISPATCH: c_int = 59;

/// A system call of the guest's.
#[derive(Clone, Copy)]
pub struct Call {
    pub number: c_long,
    pub arguments: [u64; 6],
    /// The instruction after it.
    pub next: u64,
}

impl Call {
    /// Makes the call from the engine.
    ///
    /// # Safety
    /// It must not block for long, as signals must wait for the engine, nor start or end a thread.
    pub unsafe fn make(&self) -> Outcome {
        // SAFETY: it is the guest's own call.
        Outcome::Done(unsafe { sys::raw(self.number as u64, &self.arguments) })
    }
}

pub enum Outcome {
    /// Let the fragment make the call.
    Proceed,
    /// The call has been made, or answered, with this result.
    Done(Result<u64, Errno>),
    /// Make the call natively, and stay native.
    Detach(Loss),
}

pub(super) fn intercept<H: Host>(context: &mut Context<H>, process: Guard<H>, exit: &Exit) {
    let (number, arguments) = context.state.syscall();
    let call = Call { number, arguments, next: exit.pc };
    // After these calls, a signal that this thread has taken might never reach the guest.
    if [SYS_exit, SYS_rt_sigreturn].contains(&number) && context.has_deferred() {
        context.state.next = exit.jump_end - JUMP_BYTES;
        return;
    }
    cpu::note_call(number, arguments);
    match H::on_syscall(context, process, &call) {
        Outcome::Proceed => context.state.proceed_with_syscall(exit.jump_end),
        Outcome::Done(result) => {
            context.state.return_from_syscall(sys::to_answer(result), call.next);
            context.go(&mut context.lock(), call.next);
        }
        Outcome::Detach(loss) => {
            context.go_natively(&mut context.lock(), call.next - SYSCALL_BYTES, loss);
        }
    }
}

/// Does for `call` what every host needs.
#[allow(non_upper_case_globals)]
pub fn handle<H: Host>(context: &mut Context<H>, mut process: Guard<H>, call: &Call) -> Outcome {
    match call.number {
        SYS_rt_sigaction => return sigaction(context, &mut process, call),
        SYS_mlockall => return Outcome::Done(locking::lock_all(call.arguments[0] as i32)),
        SYS_rt_sigreturn => signal::sigreturn(context, process),
        number if (number, call.arguments[0]) == shadow_stack::ENABLE => {
            return enable_shadow_stack();
        }
        number if segment::is_used_by(number, call.arguments[0]) => {
            process.sharing.close();
            // SAFETY: setting a register does not block.
            return context
                .stop_sharing(&mut process)
                .map_or_else(Outcome::Detach, |()| unsafe { call.make() });
        }
        _ if starts_sandbox(call) => return Outcome::Detach(Loss::Sandbox),
        _ => _ = process.forget_changed(call),
    }
    Outcome::Proceed
}

/// A filter could kill the engine's own calls, and user dispatch tells calls apart by their
/// address. A null filter only asks what is supported.
#[allow(non_upper_case_globals)]
fn starts_sandbox(call: &Call) -> bool {
    let [first, second, third, ..] = call.arguments;
    match (call.number, first as i32) {
        (SYS_seccomp, _) => first == 0 || (first == 1 && third != 0),
        (SYS_prctl, PR_SET_SECCOMP) => second == 1 || third != 0,
        (SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH) => second != 0,
        _ => false,
    }
}

/// Where shadow stacks do not exist the request fails, and nothing is lost.
fn enable_shadow_stack() -> Outcome {
    match sys::from_answer(shadow_stack::try_disabling()) {
        Err(errno @ (EINVAL | EOPNOTSUPP)) => Outcome::Done(Err(errno)),
        _ => Outcome::Detach(Loss::ShadowStack),
    }
}

fn sigaction<H: Host>(context: &mut Context<H>, process: &mut Process<H>, call: &Call) -> Outcome {
    let [signal, new, old, size, ..] = call.arguments;
    let signal = signal as i32;
    if size != SIGSET as u64 || !(1..=64).contains(&signal) {
        return Outcome::Proceed;
    }
    let mut wrapped = None;
    if new != 0 {
        // SAFETY: an action is plain data.
        let Ok(action) = (unsafe { sys::read::<Action>(new) }) else { return Outcome::Proceed };
        if action.handler > SIG_IGN {
            context.block_signals();
            context.runtime.expect(signal);
            process.note_handler(signal);
        }
        if signal == SIGSEGV && !handlers::can_catch_writes(&action) {
            process.stop_if_protecting();
        }
        match process.handlers.wrap(signal, action) {
            Ok(action) => wrapped = Some(action),
            Err(loss) => return Outcome::Detach(loss),
        }
    }
    let new = wrapped.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: it is the guest's own call; if it succeeds, `old` can be written.
    unsafe {
        let result = syscall!(SYS_rt_sigaction, signal, new, old, size);
        if result.is_ok() && old != 0 {
            let old = old as *mut Action;
            old.write_unaligned(handlers::unwrap(old.read_unaligned()));
        }
        Outcome::Done(result)
    }
}
