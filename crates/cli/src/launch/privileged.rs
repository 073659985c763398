//! Commands that Linux will not count.
//!
//! It drops the counters of a task whose exec changes its rights, or whose program it may not
//! read. They then read 0, with no error.

use std::ffi::{CStr, CString, OsStr};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use hwtally::{Cause, Reason};
use hwtally_report::reason;

use super::Conditions;
use super::exec::candidates;

/// Why counters would not count `program`, if they would not.
pub fn refusal(program: &OsStr, conditions: &Conditions) -> Option<Reason> {
    // SAFETY: the path ends in a zero.
    let may = |path: &CStr, access| unsafe { libc::access(path.as_ptr(), access) } == 0;
    let (path, file) = candidates(program, conditions).into_iter().find_map(|path| {
        let file = fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
        let path = CString::new(path.as_os_str().as_bytes()).ok()?;
        may(&path, libc::X_OK).then_some((path, file))
    })?;
    let is_dropped = (gains_rights(&path, &file) || !may(&path, libc::R_OK))
        && fs::read("/proc/sys/fs/suid_dumpable").is_ok_and(|setting| setting != b"1\n");
    let what = "Linux does not count a program that is setuid, setgid or unreadable, or has file capabilities";
    let remedy = "count a plain copy, or put sudo before hwtally";
    is_dropped.then(|| reason(Cause::NoPermission, what, remedy))
}

fn gains_rights(path: &CStr, file: &fs::Metadata) -> bool {
    let has = |bits| file.mode() & bits == bits;
    // SAFETY: both strings end in a zero, `mount` is plain integers and valid for writing, and of
    // the attribute only the size is asked.
    unsafe {
        let attribute = c"security.capability".as_ptr();
        let has_capabilities =
            libc::getxattr(path.as_ptr(), attribute, std::ptr::null_mut(), 0) > 0;
        let mut mount: libc::statvfs64 = std::mem::zeroed();
        (has(libc::S_ISUID) && file.uid() != libc::geteuid()
            || has(libc::S_ISGID | libc::S_IXGRP) && file.gid() != libc::getegid()
            || has_capabilities && libc::geteuid() != 0)
            && libc::prctl(libc::PR_GET_NO_NEW_PRIVS, 0_usize, 0_usize, 0_usize, 0_usize) != 1
            && (libc::statvfs64(path.as_ptr(), &mut mount) != 0
                || mount.f_flag & libc::ST_NOSUID == 0)
    }
}
