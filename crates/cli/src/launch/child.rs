//! A child process that runs a hook of ours, which ends in an exec.
//!
//! `posix_spawn` has no hook, and glibc's would leave two signals ignored in the command.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

pub struct Child(libc::pid_t);

impl Child {
    /// Runs `hook` in a copy of this process. What it returns is why the child has not started.
    ///
    /// # Safety
    /// The hook must allocate nothing and take no lock.
    pub unsafe fn fork(
        mut hook: impl FnMut() -> io::Error + Send + Sync + 'static,
    ) -> io::Result<Self> {
        // SAFETY: the caller's promise.
        let child = unsafe { Command::new("").pre_exec(move || Err(hook())).spawn() }?;
        Ok(Self(child.id().cast_signed()))
    }

    /// The same with no copy of our memory, whose freeing would be in the command's times.
    ///
    /// # Safety
    /// Nor may the hook change or map any memory but its own.
    #[cfg(target_os = "linux")]
    pub unsafe fn vfork(mut hook: impl FnMut() -> io::Error) -> io::Result<Self> {
        extern "C" fn start(job: *mut libc::c_void) -> libc::c_int {
            // SAFETY: the parent sleeps until the child has gone.
            unsafe { (*job.cast::<&mut dyn FnMut()>())() };
            libc::EXIT_FAILURE
        }
        let mut failure = None;
        let mut job: &mut dyn FnMut() = &mut || failure = Some(hook());
        let mut stack = Box::<[u128]>::new_uninit_slice(16 << 10);
        let (top, flags) = (stack.as_mut_ptr_range().end, libc::CLONE_VM | libc::CLONE_VFORK);
        // SAFETY: the caller's promise. Our signal handlers only write to a pipe.
        match unsafe {
            libc::clone(start, top.cast(), flags | libc::SIGCHLD, (&raw mut job).cast())
        } {
            -1 => Err(io::Error::last_os_error()),
            pid => match failure {
                Some(error) => Self(pid).wait(0).and(Err(error)),
                None => Ok(Self(pid)),
            },
        }
    }

    pub fn id(&self) -> libc::pid_t {
        self.0
    }

    /// How it has ended, if it has, and the most bytes that one of its processes had in memory.
    pub fn try_wait(&self) -> io::Result<Option<(ExitStatus, u64)>> {
        self.wait(libc::WNOHANG)
    }

    fn wait(&self, flags: libc::c_int) -> io::Result<Option<(ExitStatus, u64)>> {
        const UNIT: u64 = if cfg!(target_os = "macos") { 1 } else { 1024 };
        // SAFETY: both are plain numbers, and valid for writing.
        let (pid, status, usage) = unsafe {
            let (mut status, mut usage) = (0, std::mem::zeroed::<libc::rusage>());
            (libc::wait4(self.0, &mut status, flags, &mut usage), status, usage)
        };
        match pid {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(None),
            _ => Ok(Some((ExitStatus::from_raw(status), usage.ru_maxrss as u64 * UNIT))),
        }
    }
}
