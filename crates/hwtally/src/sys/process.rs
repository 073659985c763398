//! Who this process is, and who started it.

use std::ffi::CStr;
use std::fs::{self, File};

pub(crate) fn at_exit(hook: extern "C" fn()) {
    // SAFETY: the C library calls it at exit, or when it unloads the object that holds it.
    unsafe { libc::atexit(hook) };
}

/// The id and the name of the calling thread.
pub(crate) fn this_thread() -> (u32, String) {
    #[cfg(target_os = "linux")]
    {
        let mut name = [0_u8; 17];
        // SAFETY: a thread's name takes 16 bytes at most.
        let tid = unsafe {
            libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
            libc::syscall(libc::SYS_gettid)
        };
        (tid as u32, CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into())
    }
    #[cfg(not(target_os = "linux"))]
    {
        use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
        static NEXT: AtomicU32 = AtomicU32::new(1);
        thread_local!(static NUMBER: u32 = NEXT.fetch_add(1, Relaxed));
        (NUMBER.with(|&number| number), std::thread::current().name().unwrap_or_default().into())
    }
}

/// A number of `/proc/PROCESS/stat`, counting fields from 1 as proc(5) does.
fn stat_field(process: impl std::fmt::Display, field: usize) -> Option<u64> {
    let stat = fs::read(format!("/proc/{process}/stat")).ok()?;
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_whitespace().nth(field - 3)?.parse().ok()
}

/// Whether it is a fork that has executed no program of its own.
pub(crate) fn is_forked() -> bool {
    const PF_FORKNOEXEC: u64 = 0x40;
    stat_field("self", 9).is_some_and(|flags| flags & PF_FORKNOEXEC != 0)
}

/// Its parent, grandparent and so on, for as long as they belong to its user.
pub(crate) fn ancestors_of_this_user() -> impl Iterator<Item = u64> {
    let owner = |process: &str| {
        #[cfg(unix)]
        return fs::metadata(format!("/proc/{process}"))
            .ok()
            .map(|folder| std::os::unix::fs::MetadataExt::uid(&folder));
        #[cfg(not(unix))]
        process.parse::<u32>().ok()
    };
    let me = owner("self").filter(|_| !super::is_privileged());
    std::iter::successors(stat_field("self", 4), |&pid| stat_field(pid, 4))
        .take_while(move |pid| me.is_some() && owner(&pid.to_string()) == me)
}

/// A file in memory, closed on exec, that can be sealed.
pub(crate) fn memory_file(name: &CStr) -> Option<File> {
    #[cfg(target_os = "linux")]
    // SAFETY: the name ends in a zero, and a new descriptor is ours to own.
    return unsafe {
        let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
        let descriptor = libc::syscall(libc::SYS_memfd_create, name.as_ptr(), flags) as i32;
        (descriptor >= 0).then(|| std::os::fd::FromRawFd::from_raw_fd(descriptor))
    };
    #[cfg(not(target_os = "linux"))]
    Some(name).and(None)
}

/// Makes every later write to a [`memory_file`] fail.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn seal(file: &File) {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes no pointers.
    unsafe {
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
        libc::fcntl(descriptor, libc::F_ADD_SEALS, libc::F_SEAL_WRITE | libc::F_SEAL_GROW);
    }
}
