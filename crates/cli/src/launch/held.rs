//! Holds a command before its exec, so that counters can be opened on its first thread alone.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::{process, thread};

use super::child::Child;
use super::exec::Exec;
use super::running::cannot_start;
use super::{Conditions, Running, Signals, open_files};
use crate::failure::Failure;
use crate::startup;

impl Running {
    /// Like [`start`](Self::start), natively. The program runs only once `attach`, which is given
    /// its process id, has succeeded.
    pub fn start_held<T>(
        words: &[OsString],
        conditions: &Conditions,
        stdin: Option<OwnedFd>,
        signals: &Signals,
        attach: impl FnOnce(u32) -> Result<T, Failure>,
    ) -> Result<(Self, T), Failure> {
        let failed = |error| cannot_start(&words[0], &error);
        let mut exec = Exec::new(words, conditions, None).map_err(failed)?;
        let (mut ours, mut theirs) = UnixStream::pair().map_err(failed)?;
        let (inherited, our_end) = (signals.inherited(), ours.as_raw_fd());
        let in_child = move || {
            // SAFETY: neither takes pointers, and the child never drops its copy of our end.
            unsafe {
                libc::close(our_end);
                stdin.iter().for_each(|stdin| _ = libc::dup2(stdin.as_raw_fd(), 0));
            }
            let told = theirs.write_all(&process::id().to_ne_bytes());
            if told.and_then(|()| theirs.read_exact(&mut [0])).is_err() {
                return io::Error::from_raw_os_error(libc::ECANCELED);
            }
            open_files::restore_limit();
            startup::restore_in_child();
            inherited.restore();
            exec.run()
        };
        // SAFETY: the hook allocates nothing and takes no lock.
        let forking = thread::spawn(|| unsafe { Child::fork(in_child) });
        let mut pid = [0; 4];
        let attached = ours.read_exact(&mut pid).map_err(failed).and_then(|()| {
            let attached = attach(u32::from_ne_bytes(pid))?;
            ours.write_all(&[1]).map(|()| attached).map_err(failed)
        });
        drop(ours);
        let child = forking.join().expect("forking does not panic");
        let attached = attached?;
        Ok((Self::Command { child: child.map_err(failed)?, interrupted: false }, attached))
    }
}
