//! Outlives Ctrl-C, and turns signals into something to wait for.
//!
//! Handlers, unlike blocked or ignored signals, do not pass through exec to the command.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::Duration;

#[cfg(target_os = "linux")]
use libc::__errno_location as errno;
#[cfg(not(target_os = "linux"))]
use libc::__error as errno;
use libc::c_int;

use crate::failure::{Failure, in_words};

static PIPE: AtomicI32 = AtomicI32::new(-1);

/// A request to stop.
#[derive(Clone, Copy)]
pub struct Interrupt {
    pub signal: c_int,
    /// Whether the command may not have had it too.
    pub is_ours_alone: bool,
}

pub struct Signals(PipeReader);

extern "C" fn note(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid `info`, errno is this thread's, and `write` may be called
    // in a handler.
    unsafe {
        let before = *errno();
        // A sender outside our container has the id 0, and is known only by the code.
        let is_from_a_process = match cfg!(target_os = "linux") {
            true => (*info).si_code <= 0,
            false => (*info).si_pid() != 0,
        };
        let message = [signal as u8, is_from_a_process.into()];
        libc::write(PIPE.load(Relaxed), message.as_ptr().cast(), message.len());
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
        // SAFETY: the structures are valid for the calls, and `note` is a sound handler.
        unsafe {
            libc::fcntl(PIPE.load(Relaxed), libc::F_SETFL, libc::O_NONBLOCK);
            let (mut ours, mut inherited): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
            ours.sa_sigaction = note as *const () as usize;
            ours.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_NOCLDSTOP;
            for signal in [libc::SIGCHLD, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGHUP]
            {
                libc::sigaction(signal, std::ptr::null(), &mut inherited);
                // What `nohup` ignores stays ignored, for the command too.
                if inherited.sa_sigaction != libc::SIG_IGN || signal == libc::SIGCHLD {
                    libc::sigaction(signal, &ours, std::ptr::null_mut());
                }
            }
        }
        Ok(Self(reader))
    }

    /// Sleeps until a signal comes or `timeout` passes. A child's end only ends the sleep.
    pub fn wait(&self, timeout: Duration) -> Option<Interrupt> {
        let mut pipe = libc::pollfd { fd: self.0.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        let milliseconds = timeout.as_micros().div_ceil(1000).try_into().unwrap_or(c_int::MAX);
        // SAFETY: `pipe` is one valid entry. If a handler cuts the first call short, the second
        // finds its message.
        let ready = unsafe {
            libc::poll(&mut pipe, 1, milliseconds) == 1 || libc::poll(&mut pipe, 1, 0) == 1
        };
        let mut message = [0; 2];
        if !ready || (&self.0).read_exact(&mut message).is_err() {
            return None;
        }
        let (signal, is_from_a_process) = (message[0].into(), message[1] != 0);
        // A terminal's keys reach the whole job, but its hangup only the leader of the session.
        let is_ours_alone = is_from_a_process || signal == libc::SIGHUP && leads_the_session();
        (signal != libc::SIGCHLD).then_some(Interrupt { signal, is_ours_alone })
    }
}
