//! The operating system's own accounts of time and faults, which need no permission.

/// Whose accounts to read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Who {
    Thread,
    Process,
    /// The children that this process has waited for.
    Children,
}

/// One figure of the accounts, and its position in what [`read`] returns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Field {
    UserTime,
    SystemTime,
    CpuTime,
    Faults,
    MinorFaults,
    MajorFaults,
    ContextSwitches,
}

pub(crate) const FIELDS: usize = Field::ContextSwitches as usize + 1;

/// The running totals, times in nanoseconds. `None` if the system keeps none for `who`.
#[cfg(unix)]
pub(crate) fn read(who: Who) -> Option<[u64; FIELDS]> {
    let (account, clock) = match who {
        #[cfg(any(target_os = "linux", target_os = "freebsd", target_os = "openbsd"))]
        Who::Thread => (libc::RUSAGE_THREAD, Some(libc::CLOCK_THREAD_CPUTIME_ID)),
        #[cfg(target_vendor = "apple")]
        Who::Thread => return apple_thread_times(),
        #[cfg(not(any(
            target_os = "linux",
            target_os = "freebsd",
            target_os = "openbsd",
            target_vendor = "apple"
        )))]
        Who::Thread => return None,
        Who::Process => (libc::RUSAGE_SELF, Some(libc::CLOCK_PROCESS_CPUTIME_ID)),
        Who::Children => (libc::RUSAGE_CHILDREN, None),
    };
    // SAFETY: both structures are plain integers, and valid for writing.
    let usage = unsafe {
        // Reading the clock brings Linux's accounts up to date; they lag by a tick otherwise.
        if let Some(clock) = clock {
            libc::clock_gettime(clock, &mut std::mem::zeroed());
        }
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::getrusage(account, &mut usage) == 0).then_some(usage)?
    };
    let ns = |time: libc::timeval| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000;
    let (user, system) = (ns(usage.ru_utime), ns(usage.ru_stime));
    // The kernel's counts are unsigned, which matters where they have 32 bits.
    let count = |field: libc::c_long| field as usize as u64;
    let (minor, major) = (count(usage.ru_minflt), count(usage.ru_majflt));
    let switches = count(usage.ru_nvcsw) + count(usage.ru_nivcsw);
    Some([user, system, user + system, minor + major, minor, major, switches])
}

#[cfg(target_vendor = "apple")]
fn apple_thread_times() -> Option<[u64; FIELDS]> {
    // SAFETY: `info` is plain integers, and as long as `length` says.
    let info = unsafe {
        let mut info: libc::thread_basic_info = std::mem::zeroed();
        let mut length = libc::THREAD_BASIC_INFO_COUNT;
        let thread = libc::pthread_mach_thread_np(libc::pthread_self());
        let flavor = libc::THREAD_BASIC_INFO as u32;
        (libc::thread_info(thread, flavor, (&raw mut info).cast(), &mut length) == 0)
            .then_some(info)?
    };
    let ns =
        |t: libc::time_value_t| t.seconds as u64 * 1_000_000_000 + t.microseconds as u64 * 1000;
    Some(times_only(ns(info.user_time), ns(info.system_time)))
}

#[cfg(windows)]
pub(crate) fn read(who: Who) -> Option<[u64; FIELDS]> {
    type Time = *mut u64;
    #[link(name = "kernel32")]
    unsafe extern "system" {
        safe fn GetCurrentThread() -> isize;
        safe fn GetCurrentProcess() -> isize;
        fn GetThreadTimes(thread: isize, born: Time, died: Time, system: Time, user: Time) -> i32;
        fn GetProcessTimes(process: isize, born: Time, died: Time, system: Time, user: Time)
        -> i32;
    }
    let [born, died, system, user] = &mut [0; 4];
    // SAFETY: each pointer is valid for one FILETIME, a count of 100 ns in 64 bits.
    let done = unsafe {
        match who {
            Who::Thread => GetThreadTimes(GetCurrentThread(), born, died, system, user),
            Who::Process => GetProcessTimes(GetCurrentProcess(), born, died, system, user),
            Who::Children => 0,
        }
    };
    (done != 0).then(|| times_only(*user * 100, *system * 100))
}

#[cfg(any(windows, target_vendor = "apple"))]
fn times_only(user: u64, system: u64) -> [u64; FIELDS] {
    let mut fields = [super::UNKNOWN; FIELDS];
    fields[..3].copy_from_slice(&[user, system, user + system]);
    fields
}
