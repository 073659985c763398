//! Asks the kernel whether a file has changed, and whether it can.

use std::ffi::CStr;

use libc::*;

use super::seccomp;
use super::sys::{Errno, syscall};

/// What the engine must know of a file.
pub struct Facts {
    /// Its device, inode and time of birth, as an inode's number is used again.
    pub identity: [u64; 4],
    /// Its size, and when it was last written.
    pub stamp: [u64; 3],
    pub mode: u32,
    pub links: u32,
    pub owner: u32,
}

const BASIC_AND_BIRTH: u32 = 0xfff;

impl Facts {
    /// Whether the guest's filters let the engine ask for those of a path.
    pub fn are_allowed() -> bool {
        seccomp::allows(SYS_statx, &[AT_FDCWD as u64, 1, 0, BASIC_AND_BIRTH.into(), 1])
    }

    pub fn of(directory: i32, path: &CStr, flags: i32) -> Result<Self, Errno> {
        const HAS_BIRTH: u64 = 0x800;
        // The kernel's `struct statx`, which not every C library declares.
        let mut words = [0_u64; 32];
        let (path, out) = (path.as_ptr(), words.as_mut_ptr());
        // SAFETY: the kernel fills the words.
        unsafe { syscall!(SYS_statx, directory, path, flags, BASIC_AND_BIRTH, out) }?;
        let [mask, _, links, mode, inode, size, ..] = words;
        let birth = if mask & HAS_BIRTH == 0 { [0; 2] } else { [words[10], words[11]] };
        Ok(Self {
            identity: [words[17], inode, birth[0], birth[1]],
            stamp: [size, words[14], words[15]],
            mode: (mode >> 32) as u16 as u32,
            links: links as u32,
            owner: (links >> 32) as u32,
        })
    }

    pub fn inode(&self) -> u64 {
        self.identity[1]
    }

    pub fn size(&self) -> u64 {
        self.stamp[0]
    }

    /// Whether the kernel would tell this process nothing of its [`writers`].
    pub fn is_foreign(&self) -> bool {
        // SAFETY: only asks.
        unsafe { syscall!(SYS_geteuid) }.is_ok_and(|user| user != 0 && user != self.owner.into())
    }

    pub fn is_regular(&self) -> bool {
        self.mode & S_IFMT == S_IFREG
    }
}

/// Whether this process is sure to be refused if it opens a file for writing.
pub fn is_read_only(directory: i32, path: &CStr) -> bool {
    let flags = AT_EACCESS | AT_EMPTY_PATH;
    // SAFETY: only asks.
    let answer = unsafe { syscall!(SYS_faccessat2, directory, path.as_ptr(), W_OK, flags) };
    matches!(answer, Err(EACCES | EROFS))
}

fn control(file: i32, request: i32, argument: i32) -> Result<i32, Errno> {
    // SAFETY: none of the requests here touches memory.
    unsafe { syscall!(SYS_fcntl, file, request, argument) }.map(|answer| answer as i32)
}

/// For a file of `memfd_create`, whether it is sealed against change. The kernel does not count its
/// first descriptor among the writers.
pub fn is_sealed(file: i32, facts: &Facts) -> Option<bool> {
    const SEALS: i32 = F_SEAL_WRITE | F_SEAL_SHRINK;
    let seals = (facts.links == 0).then(|| control(file, F_GET_SEALS, 0).ok())??;
    Some(seals & SEALS == SEALS)
}

/// The magic number of the file system that holds `file`.
pub fn file_system(file: i32) -> Option<u32> {
    // SAFETY: `statfs` is plain data, which the kernel fills.
    unsafe {
        let mut status: statfs = std::mem::zeroed();
        syscall!(SYS_fstatfs, file, &raw mut status).ok().map(|_| status.f_type as u32)
    }
}

/// Who, on the whole machine, has a file open or mapped for writing.
pub enum Writers {
    None,
    Some,
    /// The file is another user's, or its file system cannot tell.
    Unknown,
}

/// The kernel grants a lease for reading only if there is no writer. It is given back at once.
pub fn writers(file: i32) -> Writers {
    const F_SETSIG: i32 = 10;
    /// NFS and two kinds of SMB, which also refuse for want of the server's consent.
    const REMOTE: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];
    if control(file, F_GETFL, 0).is_ok_and(|mode| mode & O_ACCMODE != O_RDONLY) {
        return Writers::Some;
    } else if control(file, F_GETLEASE, 0) != Ok(F_UNLCK) {
        return Writers::Unknown;
    }
    // A writer that came just now would raise SIGIO, which kills. This one is ignored by default.
    let _ = control(file, F_SETSIG, SIGURG);
    let lease = control(file, F_SETLEASE, F_RDLCK).and_then(|_| control(file, F_SETLEASE, F_UNLCK));
    let _ = control(file, F_SETSIG, 0);
    match lease {
        Ok(_) => Writers::None,
        Err(EAGAIN) if file_system(file).is_none_or(|kind| !REMOTE.contains(&kind)) => {
            Writers::Some
        }
        Err(_) => Writers::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn facts_agree_with_the_standard_library() {
        let facts = Facts::of(AT_FDCWD, c"/proc/self/exe", 0).unwrap();
        let known = std::fs::metadata("/proc/self/exe").unwrap();
        assert_eq!(facts.stamp, [known.size(), known.mtime() as u64, known.mtime_nsec() as u64]);
        assert_eq!((facts.inode(), facts.mode), (known.ino(), known.mode()));
        assert_eq!((u64::from(facts.links), facts.owner), (known.nlink(), known.uid()));
        let device = makedev(facts.identity[0] as u32, (facts.identity[0] >> 32) as u32);
        assert_eq!(device, known.dev());
    }
}
