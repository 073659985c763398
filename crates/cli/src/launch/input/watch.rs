//! Tells whether standard input was read, without standing between it and the command.

use std::fs::File;
use std::io;

#[cfg(target_os = "linux")]
pub struct Watch {
    inotify: File,
}

#[cfg(target_os = "linux")]
impl Watch {
    pub fn new(stdin: File) -> io::Result<Self> {
        use std::os::fd::{AsRawFd, FromRawFd};

        let path = std::ffi::CString::new(format!("/proc/self/fd/{}", stdin.as_raw_fd()))?;
        // SAFETY: a new descriptor is ours to own, and the path ends in a zero.
        unsafe {
            let inotify = libc::inotify_init1(libc::IN_CLOEXEC | libc::IN_NONBLOCK);
            if inotify < 0 || libc::inotify_add_watch(inotify, path.as_ptr(), libc::IN_ACCESS) < 0 {
                return Err(io::Error::last_os_error());
            }
            Ok(Self { inotify: File::from_raw_fd(inotify) })
        }
    }

    /// Since the last call.
    pub fn was_read(&mut self) -> bool {
        // SAFETY: neither call takes a pointer.
        let (foreground, ours) = unsafe { (libc::tcgetpgrp(0), libc::getpgrp()) };
        // While we are in the background, it is the shell that reads the terminal.
        let may_read = foreground == -1 || foreground == ours;
        io::Read::read(&mut self.inotify, &mut [0; 4096]).is_ok() && may_read
    }
}

#[cfg(not(target_os = "linux"))]
pub struct Watch {
    stdin: File,
    accessed: std::time::SystemTime,
}

#[cfg(not(target_os = "linux"))]
impl Watch {
    pub fn new(stdin: File) -> io::Result<Self> {
        Ok(Self { accessed: stdin.metadata()?.accessed()?, stdin })
    }

    pub fn was_read(&mut self) -> bool {
        self.stdin.metadata().and_then(|now| now.accessed()).is_ok_and(|now| now != self.accessed)
    }
}
