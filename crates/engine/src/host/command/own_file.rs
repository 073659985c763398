//! The file that a process runs: its `exe` link in `/proc`, and "Text file busy".
//!
//! With a privilege, the kernel is told which file that is, and does the rest. Otherwise the link
//! leads to the bootstrap. A call that follows it is then made with a link to the launcher's
//! descriptor for the file, and one that would write to a running program is refused here.

use std::ffi::{CStr, c_long};

use libc::*;

use super::description::{Description, Shown};
use super::hooks::{Command, Context, Guard};
use super::launcher::{self, Held, Launcher};
use crate::counts::ledger::Ledger;
use crate::fixed::Text;
use crate::os::sys::{self, File, PATH_MAX, syscall};
use crate::runtime::syscall::{Call, Outcome};

pub const DELETED: &[u8] = b" (deleted)";

/// The file that this process would be running natively. Empty if the kernel knows it.
pub struct OwnFile {
    held: Held,
    /// Its path at the start, for when the launcher is out of reach.
    path: Text<PATH_MAX>,
}

/// Where an `exe` link should lead.
pub struct Link {
    text: Text<PATH_MAX>,
    kind: Kind,
}

#[derive(PartialEq)]
enum Kind {
    /// The text is another link to the file.
    Indirect,
    Direct,
    /// The text is where the file was.
    Broken,
}

impl OwnFile {
    pub const fn new() -> Self {
        Self { held: Held::new(-1, [0; 2]), path: Text::new() }
    }

    /// Has the launcher hold `file`, and returns its descriptor. `shared` is the ledger's file.
    pub fn hold(
        &mut self,
        ledger: &Ledger,
        shared: &File,
        file: &File,
        identity: [u64; 2],
    ) -> Option<i32> {
        self.path = path_of(file);
        let own = || Some((launcher::own_number()?, file.0));
        let descriptor = ledger.programs.run(shared, (identity, self.path.bytes()), own);
        self.held = Held::new(descriptor.unwrap_or(-1), identity);
        descriptor
    }

    fn link(&self, launcher: &Launcher) -> Link {
        let is_there = || sys::identity(AT_FDCWD, self.path.c_str(), 0) == Some(self.held.identity);
        let mut text = self.path;
        match launcher.link(self.held) {
            Some(link) => Link::indirect(&link),
            None if is_there() => Link { text, kind: Kind::Direct },
            None => {
                text.push(if self.path.bytes().ends_with(DELETED) { b"" } else { DELETED });
                Link { text, kind: Kind::Broken }
            }
        }
    }
}

impl Link {
    fn indirect(link: &Text<48>) -> Self {
        let mut text = Text::new();
        text.push(link.bytes());
        Self { text, kind: Kind::Indirect }
    }

    pub fn path(&self) -> Option<&CStr> {
        (self.kind != Kind::Broken).then(|| self.text.c_str())
    }
}

/// Where `path` should lead, given that it led to the bootstrap. Unless it is another process's
/// link, it is taken for this one's.
pub fn follow(context: &Context, directory: i32, path: &CStr) -> Option<Link> {
    let launcher = context.host().launcher;
    let link = |directory, path: &CStr| sys::identity(directory, path, AT_SYMLINK_NOFOLLOW);
    let leader = Text::<48>::format(format_args!("/proc/self/task/{}/exe", sys::pid()));
    let own = [c"/proc/self/exe", c"/proc/thread-self/exe", leader.c_str()];
    let [this, proc] = [link(directory, path), link(AT_FDCWD, c"/proc/self")];
    let is_in_proc = this.zip(proc).is_some_and(|([this, _], [proc, _])| this == proc);
    if !is_in_proc || !has_name(path, b"exe") || own.iter().any(|own| link(AT_FDCWD, own) == this) {
        return Some(context.lock().hosted.own_file.link(launcher));
    }
    // Its parent may look before it has reached its first instruction.
    let shown = || Description::shown(directory, path);
    sys::poll(if Description::is_possible() { 1000 } else { 0 }, || {
        !matches!(shown(), Shown::Starting)
    });
    match shown() {
        Shown::Held(descriptor) if launcher.link(launcher.ledger).is_some() => {
            Some(Link::indirect(&launcher::descriptor_path(launcher.process, descriptor)))
        }
        _ => None,
    }
}

pub fn path_of(file: &File) -> Text<PATH_MAX> {
    let link = Text::<32>::format(format_args!("/proc/self/fd/{}", file.0));
    sys::read_link(AT_FDCWD, link.c_str()).unwrap_or(Text::new())
}

fn has_name(path: &CStr, name: &[u8]) -> bool {
    path.to_bytes().strip_suffix(name).is_some_and(|rest| matches!(rest, [] | [.., b'/']))
}

/// What a call does with the file that it names.
struct Access {
    directory: i32,
    /// Which argument is the path.
    at: usize,
    follows: bool,
    writes: bool,
}

impl Access {
    #[allow(non_upper_case_globals)]
    fn of(call: &Call) -> Option<Self> {
        let [first, second, third, fourth, fifth, _] = call.arguments.map(|word| word as i32);
        // The second is how the C library asks about a descriptor.
        let follows = |flags: i32| {
            flags & AT_SYMLINK_NOFOLLOW == 0 && (flags & AT_EMPTY_PATH == 0 || first == AT_FDCWD)
        };
        let opens = |at, flags: i32| {
            let is_plain = flags & (O_PATH | O_DIRECTORY) == 0 && !flags & (O_CREAT | O_EXCL) != 0;
            let writes = matches!(flags & O_ACCMODE, O_WRONLY | O_RDWR) || flags & O_TRUNC != 0;
            (at, flags & (O_NOFOLLOW | O_DIRECTORY) == 0, is_plain && writes)
        };
        let (at, follows, writes) = match call.number {
            SYS_readlink | SYS_stat | SYS_access => (0, true, false),
            SYS_readlinkat | SYS_faccessat => (1, true, false),
            SYS_newfstatat | SYS_faccessat2 => (1, follows(fourth), false),
            SYS_statx => (1, follows(third), false),
            SYS_linkat => (1, fifth & AT_SYMLINK_FOLLOW != 0, false),
            SYS_creat | SYS_truncate => (0, true, true),
            SYS_open => opens(0, second),
            SYS_openat => opens(1, third),
            // SAFETY: the flags come first, and are a plain number.
            SYS_openat2 => opens(1, unsafe { sys::read::<u64>(call.arguments[2]) }.ok()? as i32),
            _ => return None,
        };
        Some(Self { directory: if at == 0 { AT_FDCWD } else { first }, at, follows, writes })
    }
}

/// The calls that read a link, open a file or ask about one.
pub fn intercept(context: &Context, process: Guard, call: &Call) -> Outcome {
    // To see whether the path can be read takes a system call.
    let Some(access) = Access::of(call).filter(|access| access.follows || access.writes) else {
        return Outcome::Proceed;
    };
    // SAFETY: the guest is waiting in the call.
    let Ok(path) = (unsafe { sys::string(call.arguments[access.at]) }) else {
        return Outcome::Proceed;
    };
    drop(process);
    let host = context.host();
    let is_bootstrap =
        || sys::identity(access.directory, path, 0) == Some(host.launcher.bootstrap.identity);
    if access.follows && has_name(path, b"exe") && is_bootstrap() {
        return redirect(context, call, &access, path);
    }
    match access.writes && is_busy(host, access.directory, path, access.follows) {
        true => Outcome::Done(Err(ETXTBSY)),
        false => Outcome::Proceed,
    }
}

#[cold]
fn redirect(context: &Context, call: &Call, access: &Access, path: &CStr) -> Outcome {
    const READS_LINK: [c_long; 2] = [SYS_readlink, SYS_readlinkat];
    let Some(link) = follow(context, access.directory, path) else { return Outcome::Proceed };
    if READS_LINK.contains(&call.number) && link.kind != Kind::Indirect {
        let (buffer, room) = (call.arguments[access.at + 1], call.arguments[access.at + 2]);
        return read_link(link.text.bytes(), buffer, room as i32);
    }
    let Some(path) = link.path() else { return Outcome::Done(Err(ENOENT)) };
    if access.writes && is_busy(context.host(), AT_FDCWD, path, true) {
        return Outcome::Done(Err(ETXTBSY));
    }
    let mut call = *call;
    call.arguments[access.at] = path.as_ptr() as u64;
    // SAFETY: a program is a regular file, so this does not block.
    unsafe { call.make() }
}

/// Whether the file could be written, but that a process of the command runs it.
fn is_busy(
    Command { ledger, launcher }: Command,
    directory: i32,
    path: &CStr,
    follows: bool,
) -> bool {
    if ledger.programs.is_empty() && ledger.starts.is_empty() {
        return false;
    }
    let flags = if follows { 0 } else { AT_SYMLINK_NOFOLLOW };
    let Ok(status) = sys::status(directory, path, flags) else { return false };
    if status.st_mode & S_IFMT == S_IFREG && status.st_mode & 0o111 != 0 {
        ledger.starts.wait_for(status.st_ino);
    }
    let shared = || launcher.open(launcher.ledger, O_RDWR | O_CLOEXEC).ok();
    ledger.programs.is_running([status.st_dev, status.st_ino], shared)
        // SAFETY: only asks.
        && unsafe { syscall!(SYS_faccessat, directory, path.as_ptr(), W_OK) }.is_ok()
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
