//! The engine's *image*: the launcher's own executable, relocated and with the decoder's tables
//! built. It is made once for a command, so that no loader runs at an `exec` and nothing is built.
//!
//! | File | Holds |
//! |---|---|
//! | bootstrap | the ELF file that the kernel runs, which maps the other two |
//! | code | what is read-only: the launcher's executable itself |
//! | data | the writable memory of a fresh process of that executable, the [maker](super::maker) |
//!
//! The first and last are in memory, and sealed. The image has no C library: it brings the few
//! functions that the compiler calls, and a call to any other ends the process with a message.

use std::ffi::CStr;
use std::os::fd::BorrowedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::{env, io};

use super::launcher::{self, Held, Launcher};
use super::maker;
use crate::fixed::bytes_of;
use crate::loss::Loss;
use crate::os::sys::{self, File, syscall};

/// The rest of the maker's environment. `LD_PRELOAD` and the like are meant for the command.
const INHERITED: [&str; 2] = ["LD_LIBRARY_PATH", "HWTALLY_ENGINE_DUMP"];
/// Far more than the maker allocates.
const HEAP_BYTES: u64 = 32 << 20;

/// The launcher's descriptors for the image.
pub struct Image {
    _files: [File; 4],
    pub launcher: Launcher,
}

impl Image {
    /// Makes the image for a command that counts in `ledger`. If that is `repeatable`, the image is
    /// at the same address each time.
    pub fn new(ledger: &File, repeatable: bool) -> Result<Self, Loss> {
        maker::exists().then_some(()).ok_or(Loss::NoImage)?;
        let flags = libc::O_RDONLY | libc::O_CLOEXEC;
        let code = File::open(libc::AT_FDCWD, c"/proc/self/exe", flags).map_err(|errno| {
            if errno == libc::EACCES { Loss::NoImage } else { launcher::explain(errno) }
        })?;
        let bootstrap = in_memory(c"hwtally-bootstrap", true)?;
        let data = in_memory(c"hwtally-data", false)?;
        let archives = in_memory(c"hwtally-archives", false)?;
        let (parts, variables) = maker::own_segments().ok_or(Loss::NoImage)?;
        let launcher = Launcher {
            process: launcher::own_number().ok_or(Loss::Unreachable)?,
            ledger: Held::of(ledger),
            archives: Held::of(&archives),
            bootstrap: Held::of(&bootstrap),
            code: Held::of(&code),
            data: Held::of(&data),
            image_bytes: variables.end - parts[0].start + HEAP_BYTES,
        };
        // SAFETY: it has no padding.
        sys::write(data.0, unsafe { bytes_of(&launcher) });
        run_maker(&bootstrap, &data, repeatable).map_err(|error| match error.raw_os_error() {
            Some(libc::EMFILE | libc::ENFILE) => Loss::NoDescriptor,
            Some(libc::ENOMEM) => Loss::NoMemory,
            _ => Loss::NoImage,
        })?;
        // The maker's status is lost if SIGCHLD is ignored, so its last word is in the file.
        let mut start = [0; 2];
        match bootstrap.read_at(&mut start, 0) {
            Ok(2) => {}
            Ok(1) => return Err(*Loss::ALL.get(usize::from(start[0])).unwrap_or(&Loss::NoImage)),
            _ => return Err(Loss::NoImage),
        }
        let seals = libc::F_SEAL_WRITE | libc::F_SEAL_GROW | libc::F_SEAL_SHRINK;
        for file in [&bootstrap, &data] {
            // SAFETY: touches no memory.
            unsafe { syscall!(SYS_fcntl, file.0, libc::F_ADD_SEALS, seals) }
                .map_err(|_| Loss::NoImage)?;
        }
        Ok(Self { _files: [archives, bootstrap, code, data], launcher })
    }
}

/// An empty file in memory.
pub fn in_memory(name: &CStr, is_program: bool) -> Result<File, Loss> {
    let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
    let right = if is_program { libc::MFD_EXEC } else { libc::MFD_NOEXEC_SEAL };
    // SAFETY: the name is a C string.
    let create = |flags| unsafe { syscall!(SYS_memfd_create, name.as_ptr(), flags) };
    // Linux knows of the right to execute such a file since 6.3.
    let file = match create(flags | right) {
        Err(libc::EINVAL) => create(flags),
        file => file,
    };
    file.map(|file| File(file as i32)).map_err(|errno| match errno {
        libc::EMFILE | libc::ENFILE => Loss::NoDescriptor,
        libc::ENOMEM => Loss::NoMemory,
        _ => Loss::NoMemoryFile,
    })
}

fn run_maker(bootstrap: &File, data: &File, repeatable: bool) -> io::Result<()> {
    // SAFETY: both files outlive the call.
    let stream = |file: &File| unsafe { BorrowedFd::borrow_raw(file.0) }.try_clone_to_owned();
    let inherited = INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?)));
    let mut maker = Command::new("/proc/self/exe");
    maker.env_clear().env(maker::VARIABLE, "").envs(inherited);
    maker.stdin(stream(bootstrap)?).stdout(stream(data)?).stderr(Stdio::from(stream(data)?));
    if repeatable {
        // SAFETY: one system call. Where it is denied, the command's own start says so.
        unsafe { maker.pre_exec(|| Ok(_ = libc::personality(libc::ADDR_NO_RANDOMIZE as _))) };
    }
    let _ = maker.spawn()?.wait();
    Ok(())
}
