//! Outlives Ctrl-C and every other signal that it can, and turns them into something to wait for.
//!
//! Handlers, unlike blocked or ignored signals, do not pass through exec to the command.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsRawFd, BorrowedFd, IntoRawFd};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::Duration;

#[cfg(target_os = "linux")]
use libc::__errno_location as errno;
#[cfg(not(target_os = "linux"))]
use libc::__error as errno;
use libc::c_int;

use super::inherited::{self, Inherited};
use crate::failure::{Failure, in_words};

static PIPE: AtomicI32 = AtomicI32::new(-1);

/// The requests to stop. After one of these no further run starts.
const STOPS: [c_int; 4] = [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGHUP];
/// What the kernel raises for a fault of our own.
const FAULTS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];
/// Those that would not end this process, in which Rust's runtime ignores SIGPIPE.
const HARMLESS: &[c_int] = &[
    libc::SIGPIPE,
    libc::SIGURG,
    libc::SIGWINCH,
    libc::SIGCONT,
    libc::SIGTSTP,
    libc::SIGTTIN,
    libc::SIGTTOU,
    #[cfg(not(target_os = "linux"))]
    libc::SIGINFO,
];
/// The sender of a signal that came from no process.
const KERNEL: i32 = -1;

/// A signal that would have ended this process.
#[derive(Clone, Copy)]
pub struct Interrupt {
    pub signal: c_int,
    sender: i32,
}

impl Interrupt {
    pub fn asks_to_stop(self) -> bool {
        STOPS.contains(&self.signal)
    }

    /// Whether the command, with this id, would have had it in our place, and may not have had it.
    pub fn is_meant_for(self, command: libc::pid_t) -> bool {
        match (self.signal, self.sender) {
            // A terminal's keys reach the whole job, but its hangup only the leader of the session.
            (libc::SIGINT | libc::SIGQUIT, KERNEL) => false,
            (libc::SIGHUP, KERNEL) => leads_the_session(),
            // The command signals its parent or its whole group.
            _ => self.asks_to_stop() || self.sender != command,
        }
    }
}

pub struct Signals {
    pipe: PipeReader,
    inherited: Inherited,
}

extern "C" fn note(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid `info`, errno is this thread's, and these functions may be
    // called in a handler.
    unsafe {
        let before = *errno();
        // A sender outside our container has the id 0, and is known only by the code.
        let is_from_a_process = match cfg!(target_os = "linux") {
            true => (*info).si_code <= 0,
            false => (*info).si_pid() != 0,
        };
        let sender = if is_from_a_process { (*info).si_pid() } else { KERNEL };
        let is_our_limit = matches!(signal, libc::SIGXCPU | libc::SIGXFSZ)
            && [KERNEL, libc::getpid()].contains(&sender);
        if sender == KERNEL && FAULTS.contains(&signal) {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        } else if !is_our_limit {
            let message = [signal, sender];
            libc::write(PIPE.load(Relaxed), message.as_ptr().cast(), size_of_val(&message));
        }
        *errno() = before;
    }
}

fn leads_the_session() -> bool {
    // SAFETY: it takes no pointers.
    unsafe { libc::getsid(0) }.cast_unsigned() == std::process::id()
}

impl Signals {
    pub fn catch() -> Result<Self, Failure> {
        let (reader, writer) = io::pipe().map_err(|error| {
            Failure::own(format!("cannot make a pipe: {}", in_words(&error)), "raise `ulimit -n`")
        })?;
        PIPE.store(writer.into_raw_fd(), Relaxed);
        let inherited = Inherited::take();
        // What `nohup` ignores stays ignored.
        let is_wanted = |signal: &c_int| {
            *signal == libc::SIGCHLD || !HARMLESS.contains(signal) && !inherited.ignores(*signal)
        };
        // SAFETY: the structures are valid for the calls, and `note` is a sound handler.
        unsafe {
            libc::fcntl(PIPE.load(Relaxed), libc::F_SETFL, libc::O_NONBLOCK);
            let (mut ours, mut caught): (libc::sigaction, libc::sigset_t) = std::mem::zeroed();
            ours.sa_sigaction = note as *const () as usize;
            ours.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_NOCLDSTOP;
            for signal in inherited::all().filter(is_wanted) {
                if libc::sigaction(signal, &ours, std::ptr::null_mut()) == 0 {
                    libc::sigaddset(&mut caught, signal);
                }
            }
            // The command may wait for a signal that it has blocked.
            libc::sigprocmask(libc::SIG_UNBLOCK, &caught, std::ptr::null_mut());
        }
        Ok(Self { pipe: reader, inherited })
    }

    pub(super) fn inherited(&self) -> Inherited {
        self.inherited
    }

    /// Sleeps until a signal comes or `timeout` passes. A child's end only ends the sleep, and so
    /// does something to read in `also`.
    pub fn wait(&self, timeout: Duration, also: Option<BorrowedFd>) -> Option<Interrupt> {
        let mut files = [self.pipe.as_raw_fd(), also.map_or(-1, |also| also.as_raw_fd())]
            .map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
        let milliseconds = timeout.as_micros().div_ceil(1000).try_into().unwrap_or(c_int::MAX);
        // SAFETY: both entries are valid. If a handler cuts the first call short, the second finds
        // its message.
        unsafe {
            if libc::poll(files.as_mut_ptr(), 2, milliseconds) == -1 {
                libc::poll(files.as_mut_ptr(), 2, 0);
            }
        }
        let ready = files[0].revents != 0;
        let mut message = [[0; 4]; 2];
        if !ready || (&self.pipe).read_exact(message.as_flattened_mut()).is_err() {
            return None;
        }
        let [signal, sender] = message.map(i32::from_ne_bytes);
        (signal != libc::SIGCHLD).then_some(Interrupt { signal, sender })
    }
}
