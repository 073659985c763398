//! What the kernel tells of the threads of this process, and ways to signal one.

use std::ffi::c_long;
use std::str::FromStr;

use super::sys::{self, Errno, File, syscall};
use crate::fixed::Text;

/// How many threads the process has. Their folder has two links of its own.
pub fn count() -> Result<u64, Errno> {
    sys::status(libc::AT_FDCWD, c"/proc/self/task", 0).map(|status| status.st_nlink - 2)
}

/// Visits each thread. One may be left out if another ends meanwhile.
pub fn each(mut visit: impl FnMut(Task)) -> Result<(), Errno> {
    /// Where an entry has its length, and its name.
    const LENGTH: usize = 16;
    const NAME: usize = 19;
    // The `/proc` of another namespace has other ids.
    if number(sys::read_link::<16>(libc::AT_FDCWD, c"/proc/self")?.bytes()) != Some(sys::pid()) {
        return Err(libc::ENOENT);
    }
    let folder = File::open(libc::AT_FDCWD, c"/proc/self/task", libc::O_CLOEXEC)?;
    let mut buffer = [0_u8; 1024];
    loop {
        // SAFETY: the kernel writes inside the buffer.
        let filled =
            unsafe { syscall!(SYS_getdents64, folder.0, buffer.as_mut_ptr(), buffer.len()) }?;
        let mut entries = &buffer[..filled as usize];
        if entries.is_empty() {
            return Ok(());
        }
        while let Some(&[low, high]) = entries.get(LENGTH..LENGTH + 2) {
            let entry;
            (entry, entries) = entries.split_at(u16::from_ne_bytes([low, high]).into());
            let name = entry[NAME..].split(|&byte| byte == 0).next();
            name.and_then(number).map(Task).map(&mut visit);
        }
    }
}

fn number<T: FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits).ok()?.parse().ok()
}

fn hexadecimal(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok()
}

/// The value in the line `name: value`.
fn field<'a>(text: &'a [u8], name: &str) -> Option<&'a str> {
    text.split(|&byte| byte == b'\n').find_map(|line| {
        let (key, value) = str::from_utf8(line).ok()?.split_once(':')?;
        (key.trim_end() == name).then(|| value.trim())
    })
}

/// A thread of this process, by its id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Task(pub u32);

pub struct Status {
    /// `R` if it wants to run, `S` if a signal would wake it, `Z` if it has ended, and so on.
    pub state: u8,
    /// Sets of signals.
    pub blocked: u64,
    pub pending: u64,
    /// The mode of seccomp, and the number of filters.
    pub sandbox: [u32; 2],
}

/// A system call in which a thread sleeps.
#[derive(Clone, Copy)]
pub struct Sleep {
    pub number: c_long,
    pub arguments: [u64; 6],
    pub stack: u64,
    /// The instruction after the call.
    pub next: u64,
}

/// When a thread last ran, by the scheduler's clock. Each CPU has its own.
#[derive(Clone, Copy)]
pub struct LastRun {
    pub cpu: u32,
    pub nanoseconds: u64,
    /// How often it has gone to sleep.
    pub sleeps: u64,
}

impl Task {
    pub fn current() -> Self {
        Self(sys::tid())
    }

    fn read<const N: usize>(self, name: &str) -> Result<Text<N>, Errno> {
        let path = Text::<48>::format(format_args!("/proc/self/task/{}/{name}", self.0));
        let file = File::open(libc::AT_FDCWD, path.c_str(), libc::O_CLOEXEC)?;
        Text::fill(|buffer| file.read_at(buffer, 0))
    }

    pub fn status(self) -> Option<Status> {
        let text = self.read::<4096>("status").ok()?;
        let field = |name| field(text.bytes(), name);
        Some(Status {
            state: field("State")?.bytes().next()?,
            blocked: hexadecimal(field("SigBlk")?)?,
            pending: hexadecimal(field("SigPnd")?)?,
            sandbox: ["Seccomp", "Seccomp_filters"]
                .map(|name| field(name).and_then(|value| value.parse().ok()).unwrap_or(0)),
        })
    }

    /// `None` if it is running, or sleeps outside of a system call.
    pub fn sleep(self) -> Option<Sleep> {
        let text = self.read::<256>("syscall").ok()?;
        let mut words = str::from_utf8(text.bytes()).ok()?.split_whitespace();
        let number = words.next()?.parse().ok()?;
        let mut values = [0; 8];
        for value in &mut values {
            *value = hexadecimal(words.next()?)?;
        }
        let [arguments @ .., stack, next] = values;
        Some(Sleep { number, arguments, stack, next })
    }

    /// A process that has changed its user may not ask that, even of itself.
    pub fn can_tell_sleep(self) -> bool {
        self.read::<256>("syscall").is_ok()
    }

    /// A field of `stat`, by the number that proc(5) gives it.
    fn statistic(self, index: usize) -> Option<u32> {
        let text = self.read::<1024>("stat").ok()?;
        let after_name = text.bytes().rsplit(|&byte| byte == b')').next()?;
        number(after_name.split(|&byte| byte == b' ').nth(index - 2)?)
    }

    /// Whether it works for the kernel, as those of io_uring do, and so has no user mode.
    pub fn is_kernel_worker(self) -> bool {
        const IO_WORKER: u32 = 0x10;
        const USER_WORKER: u32 = 0x4000;
        self.statistic(9).is_some_and(|flags| flags & (IO_WORKER | USER_WORKER) != 0)
    }

    pub fn last_run(self) -> Option<LastRun> {
        let text = self.read::<4096>("sched").ok()?;
        let (milliseconds, rest) = field(text.bytes(), "se.exec_start")?.split_once('.')?;
        Some(LastRun {
            cpu: self.statistic(39)?,
            nanoseconds: milliseconds.parse::<u64>().ok()? * 1_000_000
                + rest.parse::<u64>().ok()?,
            sleeps: field(text.bytes(), "nr_voluntary_switches")?.parse().ok()?,
        })
    }

    fn clock(self) -> i32 {
        const THREAD_RUN_TIME: i32 = 6;
        !(self.0 as i32) << 3 | THREAD_RUN_TIME
    }

    /// The nanoseconds for which it has run, or `None` if it is gone.
    pub fn run_time(self) -> Option<u64> {
        read_clock(self.clock())
    }

    /// Sends `signal` with `value`, in one system call. `pid` is this process's.
    pub fn signal(self, pid: u32, signal: i32, value: u64) -> Result<(), Errno> {
        let mut info = [0_u64; 16];
        info[..4].copy_from_slice(&[signal as u64, libc::SI_QUEUE as u64, 0, value]);
        // SAFETY: the kernel only reads the information.
        unsafe { syscall!(SYS_rt_tgsigqueueinfo, pid, self.0, signal, info.as_ptr()) }.map(drop)
    }
}

/// What has happened to a thread, or to the process, so far.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Usage {
    pub faults: u64,
    pub sleeps: u64,
}

impl Usage {
    /// `whom` is as for `getrusage`.
    pub fn of(whom: i32) -> Option<Self> {
        // SAFETY: the usage is plain data, which the kernel fills.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            syscall!(SYS_getrusage, whom, &raw mut usage).map(|_| usage).ok()?
        };
        let faults = (usage.ru_minflt + usage.ru_majflt) as u64;
        Some(Self { faults, sleeps: usage.ru_nvcsw as u64 })
    }
}

fn read_clock(clock: i32) -> Option<u64> {
    let mut time = [0_u64; 2];
    // SAFETY: the kernel writes the two words.
    unsafe { syscall!(SYS_clock_gettime, clock, time.as_mut_ptr()) }.ok()?;
    Some(time[0] * 1_000_000_000 + time[1])
}

/// The monotonic clock, in nanoseconds.
pub fn now() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC).unwrap_or(0)
}

/// Sleeps for less than a second.
pub fn pause(nanoseconds: u64) {
    let time = [0, nanoseconds];
    // SAFETY: the kernel only reads the time.
    let _ = unsafe { syscall!(SYS_nanosleep, time.as_ptr(), 0) };
}

/// Does `work` on `cpu`, if the calling thread may run there.
pub fn on_cpu<T>(cpu: u32, work: impl FnOnce() -> Option<T>) -> Option<T> {
    let [mut allowed, mut only] = [[0_u64; 128]; 2];
    *only.get_mut(cpu as usize / 64)? = 1 << (cpu % 64);
    let size = size_of_val(&allowed);
    // SAFETY: the kernel reads and writes sets of that size.
    unsafe {
        syscall!(SYS_sched_getaffinity, 0, size, allowed.as_mut_ptr()).ok()?;
        syscall!(SYS_sched_setaffinity, 0, size, only.as_ptr()).ok()?;
        let result = work();
        let _ = syscall!(SYS_sched_setaffinity, 0, size, allowed.as_ptr());
        result
    }
}

/// Signals a thread at a tick that finds it running. The kernel raises such a signal on its way
/// back to user mode, so it interrupts no system call.
#[derive(Clone, Copy)]
pub struct RunTimer(i32);

impl RunTimer {
    pub fn new(task: Task, signal: i32, value: u64) -> Result<Self, Errno> {
        let mut event = [0_u64; 8];
        let how = signal as u64 | (libc::SIGEV_THREAD_ID as u64) << 32;
        event[..3].copy_from_slice(&[value, how, task.0.into()]);
        let mut id = 0;
        // SAFETY: the kernel reads the event and writes the id.
        unsafe { syscall!(SYS_timer_create, task.clock(), event.as_ptr(), &raw mut id) }?;
        Ok(Self(id))
    }

    /// Has it go off once, at the next such tick.
    pub fn arm(self) {
        let once_at_once = [0_u64, 0, 0, 1];
        // SAFETY: the kernel only reads the times.
        let _ = unsafe { syscall!(SYS_timer_settime, self.0, 0, once_at_once.as_ptr(), 0) };
    }

    pub fn delete(self) {
        // SAFETY: touches no memory.
        let _ = unsafe { syscall!(SYS_timer_delete, self.0) };
    }
}
