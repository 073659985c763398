//! What the kernel has accounted to a benchmark's children.

/// The CPU time, in seconds, of all that have ended.
pub fn cpu_time_of_children() -> f64 {
    // SAFETY: the structure is plain numbers, and valid for writing.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    seconds(usage.ru_utime) + seconds(usage.ru_stime)
}
