//! The launcher's files, which the command's processes reach through `/proc`. They keep no
//! descriptor, as the guest might close it or notice it.
//!
//! Invariant: what says which files these are is sealed into the engine's image. It is not in the
//! ledger, where a process that has dropped its privileges could change it.

use libc::AT_FDCWD;

use crate::fixed::Text;
use crate::loss::Loss;
use crate::os::sys::{self, Errno, File};

/// A file that the launcher has open.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Held {
    pub descriptor: i32,
    _padding: i32,
    pub identity: [u64; 2],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Launcher {
    /// Its number in `/proc`.
    pub process: u64,
    pub ledger: Held,
    pub archives: Held,
    /// The three files of the [image](super::image).
    pub bootstrap: Held,
    pub code: Held,
    pub data: Held,
    /// More than the bootstrap must map, before it can tell anyone that it has failed.
    pub image_bytes: u64,
}

impl Held {
    pub fn of(file: &File) -> Self {
        Self::new(file.0, file.identity().unwrap_or_default())
    }

    pub const fn new(descriptor: i32, identity: [u64; 2]) -> Self {
        Self { descriptor, _padding: 0, identity }
    }
}

impl Launcher {
    pub fn open(&self, held: Held, flags: i32) -> Result<File, Loss> {
        let path = descriptor_path(self.process, held.descriptor);
        // If the launcher has gone and its number is another's, this could be any kind of file.
        let flags = flags | libc::O_NONBLOCK | libc::O_NOCTTY;
        let file = File::open(AT_FDCWD, path.c_str(), flags).map_err(explain)?;
        (file.identity() == Some(held.identity)).then_some(file).ok_or(Loss::Unreachable)
    }

    /// A link to the file, if it can be followed from here.
    pub fn link(&self, held: Held) -> Option<Text<48>> {
        let path = descriptor_path(self.process, held.descriptor);
        (sys::identity(AT_FDCWD, path.c_str(), 0) == Some(held.identity)).then_some(path)
    }
}

pub fn descriptor_path(process: u64, descriptor: i32) -> Text<48> {
    Text::format(format_args!("/proc/{process}/fd/{descriptor}"))
}

/// This process's number in `/proc`, which in a namespace need not be its id.
pub fn own_number() -> Option<u64> {
    let link = sys::read_link::<16>(AT_FDCWD, c"/proc/self").ok()?;
    str::from_utf8(link.bytes()).ok()?.parse().ok()
}

/// Why a file in `/proc` could not be opened.
pub fn explain(errno: Errno) -> Loss {
    match errno {
        libc::EMFILE | libc::ENFILE => Loss::NoDescriptor,
        libc::EACCES | libc::EPERM => Loss::OtherUser,
        libc::ENOMEM => Loss::NoMemory,
        _ => Loss::Unreachable,
    }
}
