//! The system calls that the standard library lacks.

pub(crate) fn host_name() -> String {
    #[cfg(unix)]
    {
        let mut name = [0_u8; 256];
        // SAFETY: the buffer is longer than it is said to be, so its last zero stays.
        unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
        std::ffi::CStr::from_bytes_until_nul(&name)
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }
    #[cfg(not(unix))]
    std::env::var("COMPUTERNAME").unwrap_or_default()
}

/// Fails if a file of this length is past `ulimit -f`, where a write would end the process.
#[cfg_attr(not(unix), expect(unused_variables))]
pub fn check_file_size(length: u64) -> std::io::Result<()> {
    #[cfg(unix)]
    {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: `limit` is valid for writing.
        unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
        if libc::rlim_t::try_from(length).unwrap_or(libc::RLIM_INFINITY) > limit.rlim_cur {
            return Err(std::io::Error::from_raw_os_error(libc::EFBIG));
        }
    }
    Ok(())
}

/// A copy of one of this process's descriptors, closed on exec.
#[cfg(unix)]
pub(crate) fn duplicate(descriptor: std::os::fd::RawFd) -> std::io::Result<std::fs::File> {
    // SAFETY: it takes no pointers, and a new descriptor is ours to own.
    unsafe {
        match libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 3) {
            -1 => Err(std::io::Error::last_os_error()),
            copy => Ok(std::os::fd::FromRawFd::from_raw_fd(copy)),
        }
    }
}
