//! The start and end of threads and processes.
//!
//! In a command every child is counted, in a table of its own. In the user's own process a child
//! that shares memory runs natively, and a forked one goes on in its copy of the cache.

use std::arch::asm;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::Loss;
use crate::arch::x86::Entry;
use crate::arch::x86::asm::RSP;
use crate::counts::ledger::{self, Lease, Ledger};
use crate::host::in_process as thread;
use crate::os::sys::{self, Errno};
use crate::runtime::context::{Context, STACK_BYTES, Vectors};
use crate::runtime::process::Guard;
use crate::runtime::syscall::{Call, Outcome};

/// What a child starts with: the argument, and its stack pointer, or 0 for the parent's.
type Start<T> = extern "C" fn(&mut T, u64) -> !;

pub fn clone(context: &mut Context, process: Guard, call: &Call) -> Outcome {
    let flags = match call.number {
        libc::SYS_fork => 0,
        libc::SYS_vfork => libc::CLONE_VM | libc::CLONE_VFORK,
        libc::SYS_clone => call.arguments[0] as i32,
        // SAFETY: the flags are the first word of `clone_args`.
        _ => match unsafe { sys::read::<u64>(call.arguments[0]) } {
            Ok(flags) => flags as i32,
            Err(_) => return Outcome::Proceed,
        },
    };
    let result = match (ledger::current(), flags & libc::CLONE_VM != 0) {
        (None, false) => return Outcome::Proceed,
        (None, true) => Ok(native_child(context, process, call, flags)),
        (Some(ledger), false) => fork(context, process, ledger, call),
        (Some(ledger), true) => share_memory(context, process, ledger, call, flags),
    };
    result.map_or_else(Outcome::Detach, Outcome::Done)
}

/// Makes the call. The child runs `start` on `stack`.
///
/// # Safety
/// The stack and the argument must be the child's to use.
unsafe fn make<T>(
    call: &Call,
    stack: u64,
    start: Start<T>,
    argument: *mut T,
) -> Result<u64, Errno> {
    let [rdi, rsi, rdx, r10, r8, _] = call.arguments;
    let result;
    // SAFETY: the parent sees a plain system call, and the child never returns here.
    unsafe {
        asm!("mov r15, rsp", "syscall", "test rax, rax", "jnz 2f",
            "xor esi, esi", "cmp rsp, r15", "cmovne rsi, rsp",
            "mov rsp, r12", "mov rdi, r13", "call r14", "2:",
            inlateout("rax") call.number as u64 => result,
            in("rdi") rdi, in("rsi") rsi, in("rdx") rdx, in("r10") r10, in("r8") r8,
            in("r12") stack, in("r13") argument, in("r14") start,
            out("r15") _, out("rcx") _, out("r11") _);
    }
    sys::from_register(result)
}

/// The part of the engine's stack that a child may use while the parent's frames are above it.
fn lower_stack(context: &Context) -> u64 {
    context.stack_top() - STACK_BYTES / 2
}

/// Takes the child, whose registers are set but for its stack pointer, into its cache.
fn resume_child(context: &mut Context, ledger: &Ledger, stack: u64) -> ! {
    extern "C" fn go(context: &mut Context, (): &()) {
        context.go(&mut Guard::lock(), context.state.missed, Entry::Direct);
    }
    if stack != 0 {
        context.state.registers[RSP] = stack;
    }
    ledger.own(context.slot - 1, &mut context.table);
    // SAFETY: the context is this child's.
    unsafe { context.run(go, ()) }
}

fn fork(
    context: &mut Context,
    process: Guard,
    ledger: &'static Ledger,
    call: &Call,
) -> Result<Result<u64, Errno>, Loss> {
    type Forked<'a> = (&'a mut Context, &'static Ledger, Option<Lease>, Call);
    extern "C" fn start((context, ledger, lease, call): &mut Forked, stack: u64) -> ! {
        drop(Guard::inherit());
        ledger.note_new_process();
        context.drop_others();
        if let Some(lease) = lease.take() {
            context.change_table(lease);
        }
        context.return_from(call, Ok(0));
        context.state.missed = call.next;
        resume_child(context, ledger, stack)
    }

    // The child cannot fold the parent's table, which goes on changing.
    context.fold();
    let lease = ledger.lease(Some(&context.table))?;
    let stack = lower_stack(context);
    let mut forked: Forked = (context, ledger, Some(lease), *call);
    // SAFETY: the child has its own copy of everything, and the lock keeps that whole.
    let result = unsafe { make(call, stack, start, &raw mut forked) };
    drop(process);
    if let (Err(_), Some(lease)) = (result, &forked.2) {
        ledger.retire(lease.slot);
    }
    Ok(result)
}

/// Threads and `vfork`.
fn share_memory(
    context: &mut Context,
    mut process: Guard,
    ledger: &Ledger,
    call: &Call,
    flags: i32,
) -> Result<Result<u64, Errno>, Loss> {
    extern "C" fn start(context: &mut Context, stack: u64) -> ! {
        match ledger::current() {
            Some(ledger) => resume_child(context, ledger, stack),
            None => std::process::abort(),
        }
    }

    if flags & (libc::CLONE_THREAD | libc::CLONE_VFORK) == 0 {
        ledger.keep_for_good();
    }
    context.block_signals();
    let child = Context::acquire(&mut process)?;
    let lease = ledger.lease(Some(&child.table));
    let lease = lease.inspect_err(|_| child.busy().store(false, Ordering::Release))?;
    drop(process);
    let before = child.slot.checked_sub(1);
    child.change_table(lease);
    before.inspect(|&slot| ledger.retire(slot));
    child.vectors = context.vectors;
    let (state, parent) = (&mut child.state, &context.state);
    (state.registers, state.flags, state.mask) = (parent.registers, parent.flags, parent.mask);
    (state.masking, state.missed) = (1, call.next);
    child.return_from(call, Ok(0));
    child.is_vfork_child = flags & libc::CLONE_VFORK != 0;
    context.table.set_computing(false);
    // SAFETY: the context is the child's.
    let result = unsafe { make(call, child.stack_top(), start, child) };
    context.table.set_computing(true);
    if result.is_err() || flags & libc::CLONE_VFORK != 0 {
        child.free_exec_scratch();
        child.busy().store(false, Ordering::Release);
    }
    Ok(result)
}

struct Native<'a> {
    parent: &'a Context,
    next: u64,
    /// Set when the child needs no more of the parent's context.
    gone: AtomicU32,
}

fn native_child(
    context: &mut Context,
    process: Guard,
    call: &Call,
    flags: i32,
) -> Result<u64, Errno> {
    drop(process);
    context.return_from(call, Ok(0));
    let mut native = Native { parent: context, next: call.next, gone: AtomicU32::new(0) };
    // SAFETY: the parent waits until the child has left its context.
    let result = unsafe { make(call, lower_stack(context), start_native, &raw mut native) };
    while result.is_ok()
        && flags & libc::CLONE_VFORK == 0
        && native.gone.load(Ordering::Acquire) == 0
    {
        sys::wait(&native.gone, 0, 500);
    }
    result
}

/// Carries the guest's state over to the child's own stack, below the red zone, and loads it from
/// there.
extern "C" fn start_native(native: &mut Native, stack: u64) -> ! {
    #[repr(C)]
    struct Carried {
        mask: u64,
        registers: [u64; 16],
        flags: u64,
        next: u64,
    }
    let state = &native.parent.state;
    let stack = if stack == 0 { state.registers[RSP] } else { stack };
    let carried = (stack - 128 - size_of::<Carried>() as u64) as *mut Carried;
    let (mask, registers, flags) = (state.mask, state.registers, state.flags);
    // SAFETY: a signal frame would go in the same place. After `gone` only that stack is used.
    unsafe {
        carried.write_unaligned(Carried { mask, registers, flags, next: native.next });
        asm!("xrstor64 [rcx]", "mov rsp, rsi", "mov dword ptr [rdi], 1",
            "mov eax, {futex}", "mov esi, {wake}", "mov edx, 1", "syscall",
            "mov eax, {sigprocmask}", "mov edi, {set}", "mov rsi, rsp", "xor edx, edx",
            "mov r10d, 8", "syscall", "pop rax",
            "pop rax", "pop rcx", "pop rdx", "pop rbx", "pop rbp", "pop rbp", "pop rsi", "pop rdi",
            "pop r8", "pop r9", "pop r10", "pop r11", "pop r12", "pop r13", "pop r14", "pop r15",
            "popfq", "ret 128",
            futex = const libc::SYS_futex, wake = const libc::FUTEX_WAKE,
            sigprocmask = const libc::SYS_rt_sigprocmask, set = const libc::SIG_SETMASK,
            in("rax") Vectors::COMPONENTS, in("rdx") 0, in("rcx") &raw const native.parent.vectors,
            in("rsi") carried, in("rdi") native.gone.as_ptr(), options(noreturn));
    }
}

/// The guest's `exit`, which ends one thread.
pub fn exit_thread(context: &mut Context, mut process: Guard, status: u64) -> ! {
    context.block_signals();
    if context.placement.leaves {
        thread::watch::release(context, &mut process);
    } else {
        ledger::read_name(&mut context.table);
    }
    drop(process);
    context.table.set_computing(false);
    // SAFETY: once the context is free, nothing here touches it or its stack. One that was lent to
    // a `vfork` child stays busy until the parent frees it.
    unsafe {
        asm!("mov [{busy}], {lent}", "syscall", busy = in(reg) context.busy().as_ptr(),
            lent = in(reg_byte) u8::from(context.is_vfork_child),
            in("rax") libc::SYS_exit, in("rdi") status, options(noreturn, nostack));
    }
}
