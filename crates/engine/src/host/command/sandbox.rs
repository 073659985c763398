//! Counts on under the seccomp filters that a command installs, as far as they [allow](seccomp).
//!
//! Invariant: the engine never begins for the guest what a filter would keep it from finishing. The
//! thread then makes that call natively, and the count is lost.

use std::ffi::c_long;

use libc::*;

use super::crash_stack;
use super::hooks::{Context, Process};
use super::launcher::Launcher;
use crate::arch::abi;
use crate::counts::ledger::{self, HEADER_BYTES, Ledger};
use crate::loss::Loss;
use crate::os::bpf::{self, Word};
use crate::os::memory::Mapping;
use crate::os::seccomp::{self, Chain, Verdict};
use crate::os::sys::{self, File, SIGSET, syscall};
use crate::runtime::sandbox::{POINTER, adapt};
use crate::runtime::syscall::{Call, Outcome};

const LOST: Outcome = Outcome::Detach(Loss::StrictSandbox);

/// Seccomp's strict mode, as a filter.
const STRICT: [Word; 7] = {
    const fn allow(number: c_long, ahead: u8) -> Word {
        bpf::word(BPF_JMP | BPF_JEQ, ahead, 0, number as u32)
    }
    [
        bpf::word(BPF_LD | BPF_W | BPF_ABS, 0, 0, 0),
        allow(SYS_read, 4),
        allow(SYS_write, 3),
        allow(SYS_exit, 2),
        allow(SYS_rt_sigreturn, 1),
        bpf::word(BPF_RET, 0, 0, SECCOMP_RET_KILL_THREAD),
        bpf::word(BPF_RET, 0, 0, SECCOMP_RET_ALLOW),
    ]
};

type Calls = &'static [(c_long, &'static [u64])];

const fn mmap(protection: i32, flags: i32) -> [u64; 6] {
    [POINTER, abi::PAGE, protection as u64, flags as u64, 3, 0]
}

/// What it takes to read the guest's memory, which the engine does for most calls that it sees.
const TO_READ: Calls = &[(SYS_rt_sigprocmask, &[u64::MAX, POINTER, 0, SIGSET as u64])];
/// What a new thread or process takes, where it is too late to do without.
const TO_CLONE: Calls = &[
    (SYS_getpid, &[]),
    (SYS_gettid, &[]),
    (SYS_mremap, &[POINTER, abi::PAGE, abi::PAGE, (MREMAP_MAYMOVE | MREMAP_FIXED) as u64, POINTER]),
    (SYS_madvise, &[POINTER, abi::PAGE, MADV_DONTNEED as u64]),
];
/// Likewise a new program, up to where it can still be run natively.
const TO_EXEC: Calls = &[
    (SYS_newfstatat, &[AT_FDCWD as u64, POINTER, POINTER, 0]),
    (SYS_execveat, &[3, POINTER, POINTER, POINTER, AT_EMPTY_PATH as u64]),
    (SYS_execveat, &[AT_FDCWD as u64, POINTER, POINTER, POINTER, 0]),
    (SYS_close, &[3]),
    (SYS_mmap, &mmap(PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED_NOREPLACE | MAP_NORESERVE)),
    (SYS_mmap, &mmap(PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED_NOREPLACE | MAP_NORESERVE)),
    (SYS_mmap, &mmap(PROT_READ | PROT_WRITE, MAP_SHARED)),
    (SYS_fcntl, &[3, F_SETFD as u64, FD_CLOEXEC as u64]),
    (SYS_prctl, &[PR_SET_NAME as u64, POINTER]),
    (SYS_rt_sigaction, &[SIGSEGV as u64, POINTER, POINTER, SIGSET as u64]),
];

/// How the ledger is opened for a new program.
const LEDGER_FLAGS: i32 = O_RDWR | O_NONBLOCK | O_NOCTTY;

/// What an `exec` must know of the calling thread's filters.
#[derive(Clone, Copy, Default)]
pub struct Filtered {
    pub chain: Chain,
    kept_ledger: Option<i32>,
}

impl Filtered {
    pub fn of(context: &Context, process: &Process) -> Self {
        Self { chain: chain(context, process), kept_ledger: process.hosted.kept_ledger }
    }

    pub fn open_ledger(self, launcher: &Launcher) -> Result<File, Loss> {
        // The guest may have closed it, or put another file in its place.
        let is_intact =
            |&kept: &i32| File::borrow(kept).identity() == Some(launcher.ledger.identity);
        match self.kept_ledger.filter(is_intact) {
            Some(kept) => duplicate(kept, F_DUPFD, 0).map(File).ok_or(Loss::NoDescriptor),
            None => open_ledger(launcher),
        }
    }
}

fn open_ledger(launcher: &Launcher) -> Result<File, Loss> {
    launcher.open(launcher.ledger, LEDGER_FLAGS).inspect(ledger::mark_in_use)
}

/// Whether a filter lets programs start but not open the ledger, as that of `man` does.
pub fn needs_ledger_kept(allows: impl Fn(c_long, &[u64]) -> bool) -> bool {
    let to_open = [AT_FDCWD as u64, POINTER, LEDGER_FLAGS as u64];
    !(allows(SYS_openat, &to_open) && allows(SYS_flock, &[3, (LOCK_SH | LOCK_NB) as u64]))
        && allows(SYS_execve, &[POINTER; 3])
        && TO_EXEC.iter().all(|(number, arguments)| allows(*number, arguments))
}

/// Keeps a descriptor for the `ledger`, out of the guest's way.
pub fn keep_ledger(process: &mut Process, ledger: &File) {
    let highest = sys::limit(RLIMIT_NOFILE as _).unwrap_or(u64::MAX).min(FD_SETSIZE as u64);
    process.hosted.kept_ledger = duplicate(ledger.0, F_DUPFD_CLOEXEC, highest.wrapping_sub(1));
}

fn duplicate(file: i32, request: i32, lowest: u64) -> Option<i32> {
    // SAFETY: touches no memory.
    unsafe { syscall!(SYS_fcntl, file, request, lowest) }.ok().map(|copy| copy as i32)
}

/// The filters of the calling thread.
fn chain(context: &Context, process: &Process) -> Chain {
    context.hosted.filters.max(process.hosted.filters)
}

/// What becomes of `call`, unless that is as with no filter.
pub fn intercept(context: &mut Context, process: &mut Process, call: &Call) -> Option<Outcome> {
    if seccomp::is_in_force() {
        let filters = &context.host().ledger.filters;
        match filters.verdict(chain(context, process), call.number, &call.arguments) {
            Verdict::Denied => return Some(Outcome::Proceed),
            Verdict::Allowed if can_follow(call) => {}
            _ => return Some(LOST),
        }
    }
    let [first, second, third, ..] = call.arguments;
    let (is_strict, flags) = match call.number {
        libc::SYS_seccomp if first as u32 <= SECCOMP_SET_MODE_FILTER => {
            (first as u32 == SECCOMP_SET_MODE_STRICT, second)
        }
        libc::SYS_prctl if first as i32 == PR_SET_SECCOMP => {
            (second == SECCOMP_MODE_STRICT.into(), 0)
        }
        _ => return None,
    };
    if is_strict {
        return Some(match call.number == SYS_seccomp && flags | third != 0 {
            // That only asks whether the call exists.
            true => Outcome::Proceed,
            false => install(context, process, call, &STRICT.map(Word::to_ne_bytes), 0),
        });
    }
    Some(match program_at(third) {
        Some(program) => install(context, process, call, program, flags),
        None if context.host().ledger.filters.has_spoilt_count() => LOST,
        None => Outcome::Proceed,
    })
}

/// Whether the engine may do all that it must for a `call` that the thread itself may make.
#[allow(non_upper_case_globals)]
fn can_follow(call: &Call) -> bool {
    let allows =
        |calls: Calls| calls.iter().all(|(number, arguments)| seccomp::allows(*number, arguments));
    let needs: &[Calls] = match call.number {
        SYS_exit | SYS_exit_group | SYS_mmap | SYS_munmap | SYS_mprotect | SYS_mremap
        | SYS_madvise | SYS_brk => {
            return seccomp::allows(call.number, &call.arguments);
        }
        SYS_clone | SYS_clone3 | SYS_fork | SYS_vfork => &[TO_READ, TO_CLONE],
        SYS_execve | SYS_execveat => &[TO_READ, TO_CLONE, TO_EXEC],
        _ => &[TO_READ],
    };
    seccomp::allows(call.number, &call.arguments)
        && seccomp::allows_masks()
        && needs.iter().copied().all(allows)
}

/// The program of the guest's `sock_fprog`. With `None` the kernel will refuse it too.
fn program_at<'a>(address: u64) -> Option<&'a [[u8; 8]]> {
    // SAFETY: it is plain data, and the guest is waiting in the call.
    unsafe {
        let sock_fprog { len, filter } = sys::read(address).ok()?;
        let (length, bytes) = (usize::from(len), usize::from(len) * size_of::<Word>());
        let is_whole = (1..=BPF_MAXINSNS as usize).contains(&length)
            && sys::readable_prefix(filter as u64, bytes) == bytes;
        is_whole.then(|| std::slice::from_raw_parts(filter.cast(), length))
    }
}

fn install(
    context: &mut Context,
    process: &mut Process,
    call: &Call,
    program: &[[u8; 8]],
    flags: u64,
) -> Outcome {
    let (filters, before) = (&context.host().ledger.filters, chain(context, process));
    let mut words = program.iter().copied().map(Word::from_ne_bytes);
    let Some(chain) = filters.add(before, words.clone()) else { return LOST };
    let allows = |number, arguments: &[u64]| {
        filters.verdict(chain, number, arguments) == Verdict::Allowed
            && seccomp::allows(number, arguments)
    };
    let launcher = context.host().launcher;
    if process.hosted.kept_ledger.is_none()
        && needs_ledger_kept(allows)
        && !needs_ledger_kept(seccomp::allows)
        && let Ok(ledger) = open_ledger(launcher)
    {
        keep_ledger(process, &ledger);
    }
    if !allows(SYS_sigaltstack, &[POINTER, POINTER]) {
        crash_stack::give_up(context);
    }
    let can_stay = adapt(context, process, allows);
    // Other threads may get the filter before the call returns.
    let Some(take_back) = filters.obey(before, chain) else { return LOST };
    // The guest's calls are made from the cache, where the filter would not know them.
    if words.any(bpf::reads_address) {
        return Outcome::Detach(Loss::Sandbox);
    } else if !can_stay {
        return LOST;
    }
    // SAFETY: it is the guest's own call, which the filters before this one allow.
    let result = sys::from_answer(unsafe { abi::syscall(call.number as u64, &call.arguments) });
    let gives_descriptor = flags & SECCOMP_FILTER_FLAG_NEW_LISTENER != 0;
    if result == Ok(0) || result.is_ok() && gives_descriptor {
        context.hosted.filters = chain;
        if flags & SECCOMP_FILTER_FLAG_TSYNC != 0 {
            process.hosted.filters = chain;
        }
    } else {
        take_back();
    }
    Outcome::Done(result)
}

/// For the very start of a program that has inherited the filters of `chain`, before any other call.
pub fn obey_inherited(ledger: i32, chain: Chain) {
    if let Some(Ok(header)) = (chain != 0).then(|| Mapping::shared(ledger, 0, HEADER_BYTES)) {
        // SAFETY: the launcher has made the file a ledger, and it stays mapped.
        unsafe { &*(header.start() as *const Ledger) }.filters.obey(0, chain);
        header.set_apart().leak();
    }
}

/// Then, once its runtime has started.
pub fn start_program(context: &mut Context, process: &mut Process, chain: Chain) {
    if chain != 0 {
        context.hosted.filters = chain;
        adapt(context, process, seccomp::allows);
    }
}
