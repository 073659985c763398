//! Counts a process tree's instructions by single-stepping it under ptrace.
//! It shares nothing with the engine, not even a decoder.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{io, mem};

use libc::{c_int, c_long, c_uint, pid_t, user_regs_struct};

use super::Counts;

/// The events that stepping can tell.
pub const EVENTS: &[&str] = &[
    "instructions",
    "branches",
    "conditional-branches",
    "taken-branches",
    "not-taken-branches",
    "calls",
    "returns",
    "indirect-branches",
    "syscalls",
];

/// Far above any guest's need: one that gets here is looping.
const STEP_LIMIT: u64 = 3_000_000;

pub struct Steps {
    /// As a shell would report it.
    pub status: i32,
    pub total: Counts,
    /// Instructions by thread id.
    pub threads: BTreeMap<pid_t, u64>,
    /// Instructions by address.
    pub addresses: BTreeMap<u64, u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Repeated,
    Breakpoint,
    Syscall,
    Conditional { not_taken: u64 },
    Branch(&'static [&'static str]),
}

/// A stopped thread, and the instruction that it is about to run.
struct Thread {
    rip: u64,
    kind: Kind,
    /// The instruction is a system call that a signal cut short.
    interrupted: bool,
    /// The thread was last resumed with a signal, which comes before the instruction.
    signalled: bool,
}

/// Runs `command` and all its descendants to their end. Fails if ptrace is denied.
pub fn step(command: &mut Command) -> io::Result<Steps> {
    let trace_me = || match ptrace(libc::PTRACE_TRACEME, 0, 0, 0) {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    };
    // SAFETY: the closure makes one system call and allocates nothing.
    let root = unsafe { command.pre_exec(trace_me) }.spawn()?.id() as pid_t;
    let mut steps = Steps {
        status: -1,
        total: EVENTS.iter().map(|&event| (event, 0)).collect(),
        threads: BTreeMap::new(),
        addresses: BTreeMap::new(),
    };
    let mut threads = BTreeMap::<pid_t, Thread>::new();

    for _ in 0..STEP_LIMIT {
        let Some((tid, status)) = wait() else {
            return Ok(steps);
        };
        if !libc::WIFSTOPPED(status) {
            if let Some(thread) = threads.remove(&tid) {
                steps.count_last(tid, &thread);
            }
            if tid == root && libc::WIFEXITED(status) {
                steps.status = libc::WEXITSTATUS(status);
            } else if tid == root {
                steps.status = 128 + libc::WTERMSIG(status);
            }
            continue;
        }

        let mut signal = 0;
        if status >> 16 == libc::PTRACE_EVENT_EXEC {
            // A thread that calls exec takes over the id of the main thread, which dies unreported.
            let former = fetch::<c_long>(libc::PTRACE_GETEVENTMSG, tid) as pid_t;
            let caller = threads.remove(&former).expect("a thread called exec");
            if let Some(main) = threads.insert(tid, caller) {
                steps.count_last(tid, &main);
            }
        } else if status >> 16 != 0 {
            // In the middle of a clone or fork, whose own step is reported next.
        } else if let Some(thread) = threads.get_mut(&tid) {
            signal = steps.advance(tid, thread, libc::WSTOPSIG(status));
        } else {
            let options = libc::PTRACE_O_TRACECLONE
                | libc::PTRACE_O_TRACEFORK
                | libc::PTRACE_O_TRACEVFORK
                | libc::PTRACE_O_TRACEEXEC
                | libc::PTRACE_O_EXITKILL;
            ptrace(libc::PTRACE_SETOPTIONS, tid, 0, options as u64);
            let registers: user_regs_struct = fetch(libc::PTRACE_GETREGS, tid);
            threads.insert(tid, Thread::at(tid, registers.rip));
        }
        ptrace(libc::PTRACE_SINGLESTEP, tid, 0, signal as u64);
    }
    panic!("{command:?} is still running after {STEP_LIMIT} steps");
}

impl Steps {
    /// Accounts for one stop, and returns the signal to pass on.
    fn advance(&mut self, tid: pid_t, thread: &mut Thread, signal: c_int) -> c_int {
        let registers: user_regs_struct = fetch(libc::PTRACE_GETREGS, tid);
        let rip = registers.rip;
        let cause = fetch::<libc::siginfo_t>(libc::PTRACE_GETSIGINFO, tid).si_code;
        match (signal, cause) {
            // One step. The kernel reports a system call's as a breakpoint.
            (libc::SIGTRAP, libc::TRAP_TRACE | libc::TRAP_BRKPT) => {
                // ERESTARTSYS and its kin. Without a handler the call goes on, and only a
                // traced program is disturbed at all, so what follows decides whether it counts.
                let restartable = (-516..=-512).contains(&(registers.rax as i64));
                if thread.kind == Kind::Syscall && restartable {
                    thread.interrupted = true;
                    return 0;
                }
                if thread.kind != Kind::Repeated || rip != thread.rip {
                    self.count(tid, thread, rip);
                }
            }
            // A handler has been entered, which is no instruction.
            (libc::SIGTRAP, libc::SIGTRAP) if thread.interrupted => self.count(tid, thread, rip),
            (libc::SIGTRAP, libc::SIGTRAP) => {}
            _ => {
                if signal == libc::SIGTRAP && thread.kind == Kind::Breakpoint {
                    self.count(tid, thread, rip);
                }
                thread.signalled = true;
                return signal;
            }
        }
        *thread = Thread::at(tid, rip);
        0
    }

    /// A thread that ends inside a system call has executed it.
    fn count_last(&mut self, tid: pid_t, thread: &Thread) {
        if thread.kind == Kind::Syscall && (thread.interrupted || !thread.signalled) {
            self.count(tid, thread, 0);
        }
    }

    fn count(&mut self, tid: pid_t, thread: &Thread, next: u64) {
        let events: &[&str] = match thread.kind {
            Kind::Plain | Kind::Repeated | Kind::Breakpoint => &[],
            Kind::Syscall => &["syscalls"],
            Kind::Conditional { not_taken } if next == not_taken => {
                &["branches", "conditional-branches", "not-taken-branches"]
            }
            Kind::Conditional { .. } => &["branches", "conditional-branches", "taken-branches"],
            Kind::Branch(events) => events,
        };
        for event in events.iter().chain(&["instructions"]) {
            *self.total.entry(event).or_default() += 1;
        }
        *self.threads.entry(tid).or_default() += 1;
        *self.addresses.entry(thread.rip).or_default() += 1;
    }
}

impl Thread {
    fn at(tid: pid_t, rip: u64) -> Self {
        Thread { rip, kind: classify(tid, rip), interrupted: false, signalled: false }
    }
}

fn classify(tid: pid_t, rip: u64) -> Kind {
    // Aligned words never reach into the next page, which may not be there.
    let mut code = (rip & !7..)
        .step_by(8)
        .flat_map(|word| ptrace(libc::PTRACE_PEEKTEXT, tid, word, 0).to_le_bytes())
        .skip(rip as usize & 7);
    let mut byte = || code.next().expect("an endless range");
    let (mut start, mut repeated) = (rip, false);
    loop {
        return match byte() {
            prefix @ (0x26
            | 0x2e
            | 0x36
            | 0x3e
            | 0x40..=0x4f
            | 0x64..=0x67
            | 0xf0
            | 0xf2
            | 0xf3) => {
                repeated |= prefix >= 0xf2;
                start += 1;
                continue;
            }
            0xa4..=0xa7 | 0xaa..=0xaf if repeated => Kind::Repeated,
            0x70..=0x7f | 0xe0..=0xe3 => Kind::Conditional { not_taken: start + 2 },
            0xe9 | 0xeb => Kind::Branch(&["branches"]),
            0xe8 => Kind::Branch(&["branches", "calls"]),
            0xc2 | 0xc3 => Kind::Branch(&["branches", "returns"]),
            0xcc => Kind::Breakpoint,
            0x0f => match byte() {
                0x05 => Kind::Syscall,
                0x80..=0x8f => Kind::Conditional { not_taken: start + 6 },
                _ => Kind::Plain,
            },
            0xff => match byte() >> 3 & 7 {
                2 => Kind::Branch(&["branches", "calls", "indirect-branches"]),
                4 => Kind::Branch(&["branches", "indirect-branches"]),
                _ => Kind::Plain,
            },
            _ => Kind::Plain,
        };
    }
}

/// The next event of this thread's tracees, if any are left. Other trials' children are not ours.
fn wait() -> Option<(pid_t, c_int)> {
    let mut status = 0;
    // SAFETY: `status` is valid for writing.
    let tid = unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) };
    (tid > 0).then_some((tid, status))
}

/// For requests that write nothing into this process.
fn ptrace(request: c_uint, tid: pid_t, address: u64, data: u64) -> c_long {
    // SAFETY: neither argument is a pointer of ours.
    unsafe { libc::ptrace(request as _, tid, address, data) }
}

/// For requests that fill in a `T`.
fn fetch<T: Copy>(request: c_uint, tid: pid_t) -> T {
    // SAFETY: each caller names the plain C structure that its request writes.
    unsafe {
        let mut value: T = mem::zeroed();
        libc::ptrace(request as _, tid, 0usize, &raw mut value);
        value
    }
}
