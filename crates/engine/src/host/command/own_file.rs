//! `/proc/self/exe` leads to the engine's executable, and the guest must find its own there.
//!
//! A call that follows that link is made with the program's path instead. All others go ahead.

use std::ffi::CStr;

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW};

use super::hooks::Process;
use super::mappings;
use crate::fixed::Text;
use crate::os::sys::{self, syscall};
use crate::runtime::address_space::Reliance;
use crate::runtime::syscall::{Call, Outcome};

/// Whether `path` is this process's `exe` link, however it is spelled.
pub fn is_link(directory: i32, path: &CStr) -> bool {
    if !has_name(path, b"exe") {
        return false;
    }
    let link = |directory, path: &CStr| sys::identity(directory, path, AT_SYMLINK_NOFOLLOW);
    let leader = Text::<48>::format(format_args!("/proc/self/task/{}/exe", sys::pid()));
    let own = [c"/proc/self/exe", c"/proc/thread-self/exe", leader.c_str()];
    link(directory, path)
        .is_some_and(|this| own.iter().any(|own| link(AT_FDCWD, own) == Some(this)))
}

fn has_name(path: &CStr, name: &[u8]) -> bool {
    path.to_bytes().rsplit(|&byte| byte == b'/').next() == Some(name)
}

/// The calls that read a link, open a file or ask about one.
pub fn intercept(process: &mut Process, call: &Call) -> Outcome {
    let (directory, at) = match call.number {
        libc::SYS_readlink | libc::SYS_open | libc::SYS_stat => (AT_FDCWD, 0),
        libc::SYS_readlinkat | libc::SYS_openat | libc::SYS_openat2 => {
            (call.arguments[0] as i32, 1)
        }
        libc::SYS_newfstatat | libc::SYS_statx => (call.arguments[0] as i32, 1),
        _ => return Outcome::Proceed,
    };
    // SAFETY: the guest is waiting in the call.
    let Ok(path) = (unsafe { sys::string(call.arguments[at]) }) else { return Outcome::Proceed };
    let (after, last) = (call.arguments[at + 1], call.arguments[at + 2]);
    let opens = matches!(call.number, libc::SYS_open | libc::SYS_openat);
    let may_write = call.number == libc::SYS_openat2
        || opens && after as i32 & libc::O_ACCMODE != libc::O_RDONLY;
    if may_write && has_name(path, b"mem") {
        // Writing to /proc/self/mem changes even read-only code.
        mappings::rely_on(process, Reliance::Nothing);
    }
    let follows = match call.number {
        _ if opens => after as i32 & libc::O_NOFOLLOW == 0,
        libc::SYS_newfstatat => last as i32 & AT_SYMLINK_NOFOLLOW == 0,
        libc::SYS_statx => after as i32 & AT_SYMLINK_NOFOLLOW == 0,
        _ => true,
    };
    if !follows || !is_link(directory, path) {
        return Outcome::Proceed;
    }
    if matches!(call.number, libc::SYS_readlink | libc::SYS_readlinkat) {
        return read_link(process.hosted.executable.bytes(), after, last as i32);
    }
    let mut call = *call;
    call.arguments[at] = process.hosted.executable.c_str().as_ptr() as u64;
    // SAFETY: a program is a regular file, so this does not block.
    unsafe { call.make() }
}

fn read_link(target: &[u8], buffer: u64, room: i32) -> Outcome {
    let length = target.len().min(room.max(0) as usize);
    // SAFETY: the kernel has written the first and last byte, so they and those between can be.
    unsafe {
        let write_one =
            |at: u64| syscall!(SYS_readlink, c"/proc/self/exe".as_ptr(), at, length.min(1));
        let writable = write_one(buffer).and_then(|_| write_one(buffer + length as u64 - 1));
        Outcome::Done(writable.map(|_| {
            (buffer as *mut u8).copy_from(target.as_ptr(), length);
            length as u64
        }))
    }
}
