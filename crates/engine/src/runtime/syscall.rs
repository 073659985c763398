//! The system calls that the engine must see. All others run in the fragment, untouched.

use libc::*;

use super::context::Context;
use super::handlers::{Action, SIG_IGN};
use super::process::{Guard, Process};
use super::signal;
use crate::Loss;
use crate::arch::x86::asm::{R8, R9, R10, R11, RAX, RCX, RDI, RDX, RSI};
use crate::arch::x86::{Entry, Exit};
use crate::counts::ledger;
use crate::host::command;
use crate::host::command::spawn;
use crate::os::sys::{self, Errno, SIGSET, syscall};

const ALWAYS: [c_long; 16] = [
    SYS_mmap,
    SYS_mprotect,
    SYS_pkey_mprotect,
    SYS_munmap,
    SYS_mremap,
    SYS_rt_sigaction,
    SYS_rt_sigreturn,
    SYS_clone,
    SYS_clone3,
    SYS_fork,
    SYS_vfork,
    SYS_exit,
    SYS_prctl,
    SYS_arch_prctl,
    SYS_seccomp,
    SYS_shmdt,
];
const FOR_COMMANDS: [c_long; 12] = [
    SYS_execve,
    SYS_execveat,
    SYS_rseq,
    SYS_ptrace,
    SYS_readlink,
    SYS_readlinkat,
    SYS_open,
    SYS_openat,
    SYS_openat2,
    SYS_stat,
    SYS_newfstatat,
    SYS_statx,
];
const ARCH_SHSTK_ENABLE: u64 = 0x5001;
const PR_SET_SYSCALL_USER_DISPATCH: c_int = 59;

pub fn fill_filter(filter: &mut [u8], in_process: bool) {
    let more = if in_process { &[] } else { &FOR_COMMANDS[..] };
    ALWAYS.iter().chain(more).for_each(|&number| filter[number as usize] = 1);
}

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
    /// It must not block for long, as signals are blocked, nor start or end a thread.
    pub unsafe fn make(&self) -> Outcome {
        // SAFETY: it is the guest's own call.
        Outcome::Done(unsafe { sys::raw(self.number as u64, &self.arguments) })
    }
}

pub enum Outcome {
    /// Let the fragment make the call.
    Proceed,
    Done(Result<u64, Errno>),
    /// Make the call natively, and stay native.
    Detach(Loss),
}

pub fn intercept(context: &mut Context, process: Guard, exit: &Exit) {
    let registers = &context.state.registers;
    let call = Call {
        number: (registers[RAX] as i32).into(),
        arguments: [RDI, RSI, RDX, R10, R8, R9].map(|reg| registers[reg]),
        next: exit.pc,
    };
    match handle(context, process, &call) {
        Outcome::Proceed => {
            context.state.registers[RCX] = 0;
            context.state.next = exit.jump_end;
        }
        Outcome::Done(result) => {
            context.return_from(&call, result);
            context.go(&mut Guard::lock(), call.next, Entry::Direct);
        }
        Outcome::Detach(loss) => {
            if !context.placement.leaves {
                Guard::lock().distrust();
            }
            context.detach(call.next - 2, loss);
        }
    }
}

impl Context {
    /// Sets the registers as the `syscall` instruction leaves them.
    pub fn return_from(&mut self, call: &Call, result: Result<u64, Errno>) {
        let registers = &mut self.state.registers;
        (registers[RAX], registers[RCX]) = (sys::to_register(result), call.next);
        registers[R11] = self.state.flags;
    }
}

#[allow(non_upper_case_globals)]
fn handle(context: &mut Context, mut process: Guard, call: &Call) -> Outcome {
    let [first, second, third, fourth, fifth, _] = call.arguments;
    let pages = |start: u64, length: u64| start..sys::page_up(start.saturating_add(length));
    let in_process = context.placement.leaves;
    match call.number {
        SYS_mmap => {
            if fourth as i32 & MAP_FIXED != 0 {
                process.forget(pages(first, second));
            }
            if !in_process && !process.distrust_files && maps_fixed_code(call) {
                // SAFETY: mapping a file does not block for long.
                let outcome = unsafe { call.make() };
                if let Outcome::Done(Ok(start)) = outcome {
                    process.forget(pages(start, second));
                    process.regions.add_fixed(pages(start, second));
                }
                return outcome;
            }
        }
        SYS_mprotect | SYS_pkey_mprotect | SYS_munmap => process.forget(pages(first, second)),
        SYS_shmdt => process.forget(pages(first, 1)),
        SYS_mremap => {
            process.forget(pages(first, second));
            if fourth as i32 & MREMAP_FIXED != 0 {
                process.forget(pages(fifth, third));
            }
        }
        SYS_rt_sigaction => return sigaction(context, &mut process, call),
        SYS_rt_sigreturn => signal::sigreturn(context, process),
        SYS_clone | SYS_clone3 | SYS_fork | SYS_vfork => {
            return spawn::clone(context, process, call);
        }
        SYS_exit => spawn::exit_thread(context, process, first),
        SYS_arch_prctl if first == ARCH_SHSTK_ENABLE => return enable_shadow_stack(),
        // The filter could kill the engine's own calls. A null one only asks what is supported.
        SYS_seccomp if first == 0 || (first == 1 && third != 0) => {
            return Outcome::Detach(Loss::Sandbox);
        }
        SYS_prctl => match first as i32 {
            PR_SET_SECCOMP if second == 1 || third != 0 => return Outcome::Detach(Loss::Sandbox),
            // This tells calls apart by their address.
            PR_SET_SYSCALL_USER_DISPATCH if second != 0 => return Outcome::Detach(Loss::Sandbox),
            PR_SET_NAME if !in_process => {
                // SAFETY: naming a thread does not block.
                let outcome = unsafe { call.make() };
                ledger::read_name(&mut context.table);
                return outcome;
            }
            _ => {}
        },
        _ if in_process => {}
        // The kernel would look for critical sections at the guest's addresses, in vain.
        SYS_rseq => return Outcome::Done(Err(ENOSYS)),
        SYS_ptrace => return Outcome::Detach(Loss::Tracer),
        SYS_execve | SYS_execveat => return command::exec::intercept(context, process, call),
        _ => return command::own_file::intercept(&mut process, call),
    }
    Outcome::Proceed
}

/// Whether an `mmap` maps code that only another system call could change.
fn maps_fixed_code(call: &Call) -> bool {
    let [.., protection, flags, file, _] = call.arguments;
    // SAFETY: only asks.
    let read_only =
        || unsafe { syscall!(SYS_fcntl, file, F_GETFL) }.is_ok_and(|mode| mode & 3 == 0);
    protection as i32 == PROT_READ | PROT_EXEC
        && flags as i32 & (MAP_TYPE | MAP_ANONYMOUS) == MAP_PRIVATE
        && read_only()
}

/// Where shadow stacks do not exist the request fails, and nothing is lost.
fn enable_shadow_stack() -> Outcome {
    const ARCH_SHSTK_DISABLE: u64 = 0x5002;
    // SAFETY: the stack is off already; the error tells whether it could be on.
    match unsafe { syscall!(SYS_arch_prctl, ARCH_SHSTK_DISABLE, 1) } {
        Err(errno @ (EINVAL | EOPNOTSUPP)) => Outcome::Done(Err(errno)),
        _ => Outcome::Detach(Loss::ShadowStack),
    }
}

fn sigaction(context: &mut Context, process: &mut Process, call: &Call) -> Outcome {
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
            process.note_handler(signal);
        }
        match process.handlers.wrap(signal, action, !context.placement.leaves) {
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
            old.write_unaligned(old.read_unaligned().unwrapped());
        }
        Outcome::Done(result)
    }
}

impl Process {
    /// The guest has a handler for `signal`.
    pub fn note_handler(&mut self, signal: i32) {
        if matches!(signal, SIGSEGV | SIGBUS) && !std::mem::replace(&mut self.handles_faults, true)
        {
            Context::all().for_each(|context| context.cache.forget(&(0..u64::MAX)));
        }
    }
}
