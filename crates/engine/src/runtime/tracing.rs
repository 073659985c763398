//! A task that stops the threads whose memory it shares by `ptrace`, to read their registers, as
//! LeakSanitizer does. Any other use of `ptrace` makes the caller go on natively.
//!
//! Invariant: the tracer never sees a thread stopped in the engine, where it may hold the lock and
//! has no state to tell. Such a thread is let go, and stopped again.

use std::sync::atomic::AtomicU32;

use libc::{PTRACE_ATTACH, PTRACE_CONT, PTRACE_DETACH, PTRACE_GETREGSET};

use super::syscall::{Call, Outcome};
use super::{Context, Host};
use crate::arch::{Passage, Stopped};
use crate::fixed::bytes_of;
use crate::loss::Loss;
use crate::os::memory::Owned;
use crate::os::sys::{self, Errno, syscall};

/// How often to stop a thread, a millisecond apart.
const TRIES: u32 = 10_000;
/// The set of the general registers.
const NT_PRSTATUS: u64 = 1;

/// The guest's `ptrace`. `process` is the one whose memory the caller shares, if it is another.
/// The lock must not be held.
pub fn intercept<H: Host>(context: &mut Context<H>, call: &Call, process: Option<u32>) -> Outcome {
    let [request, tid, set, data, ..] = call.arguments;
    // SAFETY: signal 0 only asks. A thread may have ended since the tracer listed it.
    let is_its = |pid: u32| unsafe {
        syscall!(SYS_tgkill, pid, tid, 0).is_ok() || syscall!(SYS_kill, tid, 0) == Err(libc::ESRCH)
    };
    if !process.is_some_and(is_its) {
        return Outcome::Detach(Loss::Tracer);
    }
    match request as u32 {
        request if request == PTRACE_ATTACH as _ => attach(context, tid),
        Stopped::REQUEST => show_guest(context, call, || [data, size_of::<Stopped>() as u64]),
        request if request == PTRACE_GETREGSET as _ && set == NT_PRSTATUS => {
            // SAFETY: the kernel has just updated the `iovec`.
            show_guest(context, call, || unsafe { (data as *const [u64; 2]).read_unaligned() })
        }
        request if [PTRACE_GETREGSET as _, PTRACE_DETACH as _].contains(&request) => {
            Outcome::Proceed
        }
        request if Stopped::OTHER_REQUESTS.contains(&request) => Outcome::Proceed,
        _ => Outcome::Detach(Loss::Tracer),
    }
}

/// Leaves the thread's stop for the tracer to wait for.
fn attach<H: Host>(tracer: &Context<H>, tid: u64) -> Outcome {
    for tries in 0..TRIES {
        // SAFETY: these touch no memory.
        unsafe {
            if let Err(errno) = syscall!(SYS_ptrace, PTRACE_ATTACH, tid, 0, 0) {
                return Outcome::Done(Err(errno));
            }
            let is_alive = wait_for_stop(tid) == Ok(true);
            if !is_alive || stopped(tracer, tid).is_some() {
                return Outcome::Done(Ok(0));
            }
            let _ = syscall!(SYS_ptrace, PTRACE_DETACH, tid, 0, 0);
        }
        // At first it is usually in the middle of one translation.
        sys::wait(&AtomicU32::new(0), 0, (tries > 2).into());
    }
    Outcome::Detach(Loss::Tracer)
}

/// Says whether the thread has stopped for the tracer, and not ended. Other signals are passed on.
fn wait_for_stop(tid: u64) -> Result<bool, Errno> {
    let flags = libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT | libc::__WALL;
    // SAFETY: the information is plain data, which the kernel fills.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        loop {
            match syscall!(SYS_waitid, libc::P_PID, tid, &raw mut info, flags, 0) {
                Err(libc::EINTR) => continue,
                result => result?,
            };
            if info.si_code != libc::CLD_TRAPPED || info.si_status() == libc::SIGSTOP {
                return Ok(info.si_code == libc::CLD_TRAPPED);
            }
            syscall!(SYS_ptrace, PTRACE_CONT, tid, 0, info.si_status())?;
        }
    }
}

/// The context and registers of a thread that is stopped in its cache.
fn stopped<H: Host>(tracer: &Context<H>, tid: u64) -> Option<(Owned<Context<H>>, Stopped)> {
    let mut registers = Stopped::default();
    let mut vector = [&raw mut registers as u64, size_of::<Stopped>() as u64];
    // SAFETY: the kernel writes to the locals. The thread borrows nothing in its cache, and stays
    // there until the caller lets it go.
    unsafe {
        syscall!(SYS_ptrace, PTRACE_GETREGSET, tid, NT_PRSTATUS, &raw mut vector).ok()?;
        let pc = registers.frame().pc;
        let context = tracer.runtime.pool.holding(pc)?.of_thread(|| registers.segment()).context();
        (context.stubs.passage(pc) != Some(Passage::Engine)).then_some((context, registers))
    }
}

/// Makes a `call` that reads the general registers, and corrects the bytes that it has `written`.
fn show_guest<H: Host>(
    tracer: &Context<H>,
    call: &Call,
    written: impl Fn() -> [u64; 2],
) -> Outcome {
    // SAFETY: reading registers does not block.
    let outcome = unsafe { call.make() };
    if let Outcome::Done(Ok(_)) = outcome {
        let Some((mut context, mut registers)) = stopped(tracer, call.arguments[1]) else {
            return Outcome::Detach(Loss::Tracer);
        };
        let mut frame = registers.frame();
        context.peek(&mut tracer.lock(), &mut frame);
        registers.take_from(&frame);
        let [start, length] = written();
        // SAFETY: they have no padding, and the kernel has just written so many bytes there.
        unsafe {
            let bytes = bytes_of(&registers);
            (start as *mut u8).copy_from(bytes.as_ptr(), bytes.len().min(length as usize));
        }
    }
    outcome
}
