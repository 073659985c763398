//! Starts the command, and waits for whatever ends the run.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use hwtally::command::Session;

use super::child::Child;
use super::exec::{Exec, LAYOUT_NOT_FIXED};
use super::signals::Signals;
use super::{Conditions, open_files};
use crate::failure::{Failure, in_words};
use crate::startup;

/// How often to look at tasks that are not our children.
const WATCH_PERIOD: Duration = Duration::from_millis(20);
/// How often to look at a child, in case a flood of signals has left no room for its SIGCHLD.
const CHILD_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Ending {
    pub exit: u8,
    /// The command was killed, or we were asked to stop.
    pub by_signal: bool,
    /// The most bytes that one of the command's processes had in memory.
    pub peak_memory: u64,
}

/// How a command is started.
pub struct Start {
    /// Its standard input, output and error, where those are not ours.
    pub streams: [Option<OwnedFd>; 3],
    /// The engine to run it in.
    pub session: Option<Arc<Session>>,
    /// It must not start out in our memory, whose peak Linux would take for its own.
    pub has_own_memory: bool,
}

pub enum Running {
    Command {
        child: Child,
        interrupted: bool,
    },
    /// The processes or threads whose end is that of the run; none for whole CPUs.
    Watching {
        pids: Vec<u32>,
        tids: Vec<u32>,
    },
}

impl Running {
    /// Starts nothing, and waits for these processes and threads, or with none for a signal.
    pub fn watch(pids: &[u32], tids: &[u32]) -> Self {
        Self::Watching { pids: pids.to_vec(), tids: tids.to_vec() }
    }

    /// Starts the program `words[0]`, in the engine if there is a `session`. With no `stdin` it
    /// gets ours.
    pub fn start(
        words: &[OsString],
        conditions: &Conditions,
        stdin: Option<OwnedFd>,
        session: Option<Arc<Session>>,
        signals: &Signals,
    ) -> Result<Self, Failure> {
        let start = Start { streams: [stdin, None, None], session, has_own_memory: false };
        Self::start_with(words, conditions, start, signals)
    }

    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub fn start_with(
        words: &[OsString],
        conditions: &Conditions,
        Start { streams, session, has_own_memory }: Start,
        signals: &Signals,
    ) -> Result<Self, Failure> {
        let program = words.first().expect("a command has a program");
        let child = Exec::new(words, conditions, session.clone()).and_then(|mut exec| {
            let inherited = signals.inherited();
            let in_child = move || {
                open_files::restore_limit();
                startup::restore_in_child();
                for (number, stream) in (0..).zip(&streams) {
                    let Some(stream) = stream else { continue };
                    // SAFETY: it takes no pointers.
                    unsafe { libc::dup2(stream.as_raw_fd(), number) };
                }
                inherited.restore();
                exec.run()
            };
            // SAFETY: the hook allocates nothing and takes no lock, and only the engine maps memory.
            unsafe {
                #[cfg(target_os = "linux")]
                if session.is_none() && !has_own_memory {
                    return Child::vfork(in_child);
                }
                Child::fork(in_child)
            }
        });
        session.inspect(|session| session.sweep_in_background());
        Ok(Self::Command {
            child: child.map_err(|error| cannot_start(program, &error))?,
            interrupted: false,
        })
    }

    /// Waits for the end of the run.
    pub fn finish(&mut self, signals: &Signals) -> Result<Ending, Failure> {
        Ok(self.wait(signals, None, None)?.expect("it waits for nothing else"))
    }

    /// Asks the command to end.
    pub fn terminate(&self) {
        if let Self::Command { child, .. } = self {
            // SAFETY: kill takes no pointers; the child is unreaped, so the id is its own.
            unsafe { libc::kill(child.id(), libc::SIGTERM) };
        }
    }

    /// Whether we were asked to stop while the command ran.
    pub fn was_interrupted(&self) -> bool {
        matches!(self, Self::Command { interrupted: true, .. })
    }

    /// Waits for the end of the run, or gives `None` at `deadline`. With a descriptor to watch
    /// `also`, it gives that sooner too: at the latest, when there is something to read.
    pub fn wait(
        &mut self,
        signals: &Signals,
        deadline: Option<Instant>,
        also: Option<BorrowedFd>,
    ) -> Result<Option<Ending>, Failure> {
        loop {
            let left =
                deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()));
            let ending = match self {
                Self::Command { child, interrupted } => {
                    if let Some(interrupt) = signals.wait(left.min(CHILD_PERIOD), also) {
                        *interrupted |= interrupt.asks_to_stop();
                        if interrupt.is_meant_for(child.id()) {
                            // SAFETY: kill takes no pointers; the child is unreaped, so the id is its own.
                            unsafe { libc::kill(child.id(), interrupt.signal) };
                        }
                    }
                    child.try_wait().map_err(lost)?.map(|status| ending(status, *interrupted))
                }
                Self::Watching { pids, tids } => {
                    let by_signal = signals.wait(left.min(WATCH_PERIOD), also).is_some();
                    let any_alive = pids.iter().any(|&pid| has_live_thread(pid))
                        || tids.iter().any(|&tid| is_alive(tid));
                    let is_endless = pids.is_empty() && tids.is_empty();
                    (by_signal || !any_alive && !is_endless).then_some(Ending {
                        exit: 0,
                        by_signal,
                        peak_memory: 0,
                    })
                }
            };
            if ending.is_some()
                || also.is_some()
                || deadline.is_some_and(|end| Instant::now() >= end)
            {
                return Ok(ending);
            }
        }
    }
}

fn ending((status, peak_memory): (ExitStatus, u64), interrupted: bool) -> Ending {
    let exit = status.signal().map(|signal| 128 + signal).or(status.code()).unwrap_or(125) as u8;
    Ending { exit, by_signal: interrupted || status.signal().is_some(), peak_memory }
}

pub(super) fn cannot_start(program: &OsStr, error: &io::Error) -> Failure {
    if error.raw_os_error() == Some(LAYOUT_NOT_FIXED) {
        let message = "cannot turn off address randomisation: personality(2) is denied";
        return Failure::own(message, "allow it in the sandbox, or drop --repeatable");
    }
    let message = format!("cannot run `{}`: {}", program.display(), in_words(error));
    if error.kind() != io::ErrorKind::NotFound {
        let help = "check that it is a program and that you may execute it; start a script with its interpreter";
        return Failure::new(126, message, help);
    }
    let name = program.to_string_lossy();
    let help = match Path::new(program).is_file() {
        true if !name.contains('/') => format!("a program in this folder is written ./{name}"),
        false if name.contains(' ') => {
            "write the command without quotes, or run it with sh -c".into()
        }
        _ => "check its name, PATH and any `#!` line".into(),
    };
    Failure::new(127, message, help)
}

fn lost(error: io::Error) -> Failure {
    Failure::own(format!("cannot wait for the command: {}", in_words(&error)), "run it again")
}

fn has_live_thread(pid: u32) -> bool {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).any(is_alive)
}

/// A zombie is still listed, but will run no more.
fn is_alive(tid: u32) -> bool {
    let stat = fs::read(format!("/proc/{tid}/stat")).unwrap_or_default();
    let state =
        stat.iter().rposition(|&byte| byte == b')').and_then(|name_end| stat.get(name_end + 2));
    state.is_some_and(|state| !b"ZX".contains(state))
}
