//! Calls that may lead to code being written through a file: a library's own, or `/proc/PID/mem`.
//!
//! The writing itself has many forms, and some involve no system call. But all need a descriptor
//! that is open for writing. So the code is distrusted when that is opened, and a file that has one
//! already is not trusted in the first place.

use std::ffi::CStr;

use libc::*;

use super::hooks::Context;
use super::notices::{self, Notice};
use super::reliance;
use crate::fixed::Text;
use crate::os::files::{self, Facts};
use crate::os::maps;
use crate::os::sys::{self, File, PATH_MAX, syscall};
use crate::runtime::address_space::Reliance;
use crate::runtime::syscall::Call;

/// The file that a call is about to write, or open for writing. To set its time counts too, as
/// that would look like a write by somebody else.
pub struct Target {
    directory: i32,
    /// Null for `directory` itself.
    path: u64,
    is_handle: bool,
}

impl Target {
    #[allow(non_upper_case_globals)]
    pub fn of(call: &Call) -> Option<Self> {
        let [first, second, third, ..] = call.arguments;
        let (directory, path, flags) = match call.number {
            SYS_open => (AT_FDCWD, first, second as i32),
            SYS_openat | SYS_open_by_handle_at => (first as i32, second, third as i32),
            // SAFETY: the flags are the first word of `open_how`.
            SYS_openat2 => (first as i32, second, unsafe { sys::read(third) }.ok()?),
            SYS_creat | SYS_truncate | SYS_utime | SYS_utimes => (AT_FDCWD, first, O_WRONLY),
            SYS_futimesat | SYS_utimensat => (first as i32, second, O_WRONLY),
            _ => return None,
        };
        let writes = flags & (O_ACCMODE | O_TRUNC) != O_RDONLY && flags & O_PATH == 0;
        let is_new = flags & (O_CREAT | O_EXCL) == O_CREAT | O_EXCL;
        let is_handle = call.number == SYS_open_by_handle_at;
        (writes && !is_new).then_some(Self { directory, path, is_handle })
    }

    /// Sees to it that nobody trusts code that the write may change. The lock must not be held, as
    /// another thread may be serving the file system.
    pub fn distrust(self, context: &mut Context) {
        let Self { directory, path, is_handle } = self;
        // SAFETY: the guest is waiting in the call, and a descriptor for a path opens nothing.
        unsafe {
            if is_handle {
                if let Ok(file) = syscall!(SYS_open_by_handle_at, directory, path, O_PATH) {
                    let file = File(file as i32);
                    distrust_file(context, file.0, c"");
                }
            } else if let Ok(path) = if path == 0 { Ok(c"") } else { sys::string(path) } {
                distrust_file(context, directory, path);
            }
        }
    }
}

fn distrust_file(context: &mut Context, directory: i32, path: &CStr) {
    let Ok(facts) = Facts::of(directory, path, AT_EMPTY_PATH) else { return };
    let ledger = context.host().ledger;
    if facts.is_regular() && facts.size() > 0 {
        // The owner may set its time all the same.
        let is_refused = || facts.is_foreign() && files::is_read_only(directory, path);
        if ledger.files.distrust(&facts, is_refused) {
            let may_map = |ids| maps::has_inode(ids, facts.inode()) != Ok(false);
            notices::post(context, Notice::File, |slot| slot.visible_ids().is_none_or(may_map));
        }
    } else if facts.mode == S_IFREG | 0o600 {
        distrust_memory(context, directory, path);
    } else if facts.mode & S_IFMT == S_IFCHR && path.to_bytes().ends_with(b"userfaultfd") {
        reliance::expect_pager(&mut context.lock());
    }
}

/// If the file is `/proc/PID/mem`, by any name. That can write even to read-only code.
fn distrust_memory(context: &mut Context, directory: i32, path: &CStr) {
    let Ok(file) = File::open(directory, path, O_PATH | O_CLOEXEC) else { return };
    if files::file_system(file.0) != Some(PROC_SUPER_MAGIC as u32) {
        return;
    }
    let link = Text::<48>::format(format_args!("/proc/thread-self/fd/{}", file.0));
    let name = sys::read_link::<PATH_MAX>(AT_FDCWD, link.c_str());
    let mut names = name.as_ref().map_or(&b"mem"[..], Text::bytes).rsplit(|&byte| byte == b'/');
    if names.next() != Some(b"mem") {
        return;
    }
    drop(file);
    let thread = names.next().and_then(|name| str::from_utf8(name).ok()?.parse().ok());
    if thread.is_some_and(|thread| thread == sys::pid() || thread == sys::tid()) {
        return reliance::rely_on(&mut context.lock(), Reliance::Nothing);
    }
    post_to_thread(context, Notice::Memory, thread);
}

/// Posts `notice` to the process that has this `thread`; or to all, if that cannot be told.
pub fn post_to_thread(context: &mut Context, notice: Notice, thread: Option<u32>) {
    let ledger = context.host().ledger;
    let found = thread.and_then(|thread| ledger.slot_of(thread));
    notices::post(context, notice, |slot| match found {
        Some(found) => slot.is_beside(found),
        None => thread.is_none() || slot.visible_ids().is_none(),
    });
}
