//! Opens a file to run it, with the checks that the kernel's `exec` makes.

use std::ffi::CStr;

use libc::{AT_EMPTY_PATH, AT_FDCWD};

use super::sys::{self, Errno, File, syscall};
use crate::fixed::Text;
use crate::loss::Loss;

/// Makes `execveat` only check, since Linux 6.14.
pub const AT_EXECVE_CHECK: i32 = 0x10000;

/// Why the engine does not run a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// Nor would the kernel.
    Refused(Errno),
    /// The kernel might.
    Lost(Loss),
}

impl From<Loss> for Failure {
    fn from(loss: Loss) -> Self {
        Self::Lost(loss)
    }
}

pub struct Executable {
    pub file: File,
    status: libc::stat,
}

/// The arguments are those of `execveat`.
pub fn open(directory: i32, path: &CStr, flags: i32) -> Result<Executable, Failure> {
    let (arguments, checks) = ([c"".as_ptr(), std::ptr::null()], flags | AT_EXECVE_CHECK);
    // SAFETY: only asks. The kernel knows best, where it can say so without doing it.
    let verdict =
        unsafe { syscall!(SYS_execveat, directory, path.as_ptr(), arguments.as_ptr(), 0, checks) };
    if let Err(errno @ (libc::ENOENT | libc::EACCES | libc::ETXTBSY)) = verdict {
        return Err(Failure::Refused(errno));
    }
    let file = open_unchecked(directory, path, flags)?;
    if verdict.is_err() && is_being_written(&file) {
        return Err(Failure::Refused(libc::ETXTBSY));
    }
    let status = file.status().map_err(|_| Loss::UnreadableProgram)?;
    Ok(Executable { file, status })
}

/// The same, with only the checks of its kind and its mode.
pub fn open_unchecked(directory: i32, path: &CStr, flags: i32) -> Result<File, Failure> {
    let status = sys::status(directory, path, flags).map_err(Failure::Refused)?;
    if status.st_mode & libc::S_IFMT != libc::S_IFREG {
        return Err(Loss::UnreadableProgram.into());
    }
    let by_descriptor = (path.is_empty() && flags & AT_EMPTY_PATH != 0)
        .then(|| Text::<48>::format(format_args!("/proc/thread-self/fd/{directory}")));
    let (directory, path) =
        by_descriptor.as_ref().map_or((directory, path), |path| (AT_FDCWD, path.c_str()));
    // SAFETY: only asks. It goes by the real ids, so it may refuse too much.
    unsafe { syscall!(SYS_faccessat, directory, path.as_ptr(), libc::X_OK) }
        .and_then(|_| File::open(directory, path, libc::O_RDONLY))
        .map_err(|errno| match errno {
            libc::EMFILE | libc::ENFILE => Loss::NoDescriptor.into(),
            libc::ENOENT => Loss::Unreachable.into(),
            _ if own_ids().is_none() => Loss::OtherUser.into(),
            _ => Loss::UnreadableProgram.into(),
        })
}

/// Whether anyone has it open for writing, as far as its owner can tell by asking for a lease.
fn is_being_written(file: &File) -> bool {
    const F_SETSIG: i32 = 10;
    // SAFETY: the lease is given up at once. A writer that comes meanwhile causes a signal, so that
    // is one that is ignored by default.
    let lease = unsafe {
        let _ = syscall!(SYS_fcntl, file.0, F_SETSIG, libc::SIGURG);
        syscall!(SYS_fcntl, file.0, libc::F_SETLEASE, libc::F_RDLCK)
            .and_then(|_| syscall!(SYS_fcntl, file.0, libc::F_SETLEASE, libc::F_UNLCK))
    };
    lease == Err(libc::EAGAIN) && !is_remote(file)
}

/// Whether it is on NFS or SMB, where the server grants leases, and where a file that is in use
/// keeps its folder from being removed.
pub fn is_remote(file: &File) -> bool {
    const KINDS: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];
    // SAFETY: `statfs` is plain data, which the kernel fills.
    unsafe {
        let mut system: libc::statfs = std::mem::zeroed();
        syscall!(SYS_fstatfs, file.0, &raw mut system).is_ok()
            && KINDS.contains(&(system.f_type as u32))
    }
}

/// The user and the group, unless the effective ones differ from the real.
fn own_ids() -> Option<(u32, u32)> {
    let [users, groups] = [libc::SYS_getresuid, libc::SYS_getresgid].map(|number| {
        let mut ids = [0_u32; 3];
        let places = [0, 1, 2].map(|index| ids.as_mut_ptr().wrapping_add(index) as u64);
        // SAFETY: the kernel writes the real, the effective and the saved id.
        let _ = unsafe { sys::raw(number as u64, &places) };
        ids
    });
    (users[0] == users[1] && groups[0] == groups[1]).then_some((users[0], groups[0]))
}

impl Executable {
    pub fn identity(&self) -> [u64; 2] {
        [self.status.st_dev, self.status.st_ino]
    }

    /// Fails if the kernel would run it with other rights than it gives any file.
    pub fn check_privileges(&self) -> Result<(), Loss> {
        let (user, group) = own_ids().ok_or(Loss::OtherUser)?;
        let libc::stat { st_mode, st_uid, st_gid, .. } = self.status;
        let has = |bits| st_mode & bits == bits;
        let changes_ids = has(libc::S_ISUID) && st_uid != user
            || has(libc::S_ISGID | libc::S_IXGRP) && st_gid != group;
        // SAFETY: only asks for the attribute's size.
        let capabilities =
            unsafe { syscall!(SYS_fgetxattr, self.file.0, c"security.capability".as_ptr(), 0, 0) };
        if changes_ids || capabilities.is_ok() { Err(Loss::Privileged) } else { Ok(()) }
    }
}
