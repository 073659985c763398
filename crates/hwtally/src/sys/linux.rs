//! `perf_event_open` and what is done with its descriptors.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::ptr::{self, NonNull};

use perf_event_open_sys::{ioctls, perf_event_open};

use super::{Subject, abi, fork, page_size, scripted};

/// One kernel counter. It is closed on drop and on exec.
#[derive(Debug)]
pub(crate) struct PerfEvent(pub(super) RawFd);

impl PerfEvent {
    pub fn open(
        mut attr: abi::perf_event_attr,
        subject: Subject,
        cpu: Option<u32>,
        leader: Option<&Self>,
    ) -> io::Result<Self> {
        let leader = leader.map(|leader| leader.0);
        scripted!(|kernel| kernel.open(attr, subject, cpu, leader).map(Self));
        let (pid, flags) = match subject {
            Subject::Thread(tid) => (tid.cast_signed(), 0),
            Subject::Cgroup(folder) => (folder, abi::PERF_FLAG_PID_CGROUP),
            Subject::Everything => (-1, 0),
        };
        let (cpu, flags) = (cpu.map_or(-1, u32::cast_signed), flags | abi::PERF_FLAG_FD_CLOEXEC);
        attr.size = size_of_val(&attr) as u32;
        // SAFETY: `attr` is whole and states its own size.
        match unsafe { perf_event_open(&mut attr, pid, cpu, leader.unwrap_or(-1), flags as _) } {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(Self(descriptor)),
        }
    }

    pub fn descriptor(&self) -> RawFd {
        self.0
    }

    /// The number by which records name this counter, and those that inherit from it.
    pub fn id(&self) -> io::Result<u64> {
        scripted!(|_kernel| Ok(self.0 as u64));
        let mut id = 0;
        // SAFETY: `id` is valid for writing.
        match unsafe { ioctls::ID(self.0, &mut id) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(id),
        }
    }

    /// Starts or stops the group that this counter leads.
    ///
    /// Members are opened enabled and follow their leader. `PERF_IOC_FLAG_GROUP` would switch
    /// them one by one, and members of a task-clock group then lose counts.
    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        scripted!(|kernel| kernel.set_enabled(self.0, enabled));
        let request = if enabled { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: neither request takes a pointer.
        match unsafe { request(self.0, 0) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// Has a tracepoint count only where its fields meet `filter`. Inherited counters follow.
    pub fn set_filter(&self, filter: &str) -> io::Result<()> {
        scripted!(|kernel| kernel.set_filter(self.0, filter));
        let filter =
            CString::new(filter).map_err(|_| io::Error::from_raw_os_error(libc::EINVAL))?;
        // SAFETY: the kernel only reads the text, which has its final zero.
        match unsafe { ioctls::SET_FILTER(self.0, filter.as_ptr().cast_mut()) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// Reads into `words`, and tells how many were filled.
    #[inline]
    pub fn read(&self, words: &mut [u64]) -> io::Result<usize> {
        scripted!(|kernel| kernel.read(self.0, words));
        // SAFETY: the kernel writes at most the length that it is given.
        let bytes = unsafe { libc::read(self.0, words.as_mut_ptr().cast(), size_of_val(words)) };
        usize::try_from(bytes).map(|bytes| bytes / 8).map_err(|_| io::Error::last_os_error())
    }

    /// Maps the page through which the kernel says how to read the counter's register.
    pub fn map(&self) -> io::Result<Mapping> {
        let mapping = |page| Mapping { page, mapped_in: fork::generation() };
        scripted!(|kernel| kernel.map(self.0).map(mapping));
        // SAFETY: the kernel picks the address, so nothing is overwritten.
        let page = unsafe {
            libc::mmap(ptr::null_mut(), page_size(), libc::PROT_READ, libc::MAP_SHARED, self.0, 0)
        };
        let page = NonNull::new(page.cast()).filter(|_| page != libc::MAP_FAILED);
        page.map(mapping).ok_or_else(io::Error::last_os_error)
    }
}

impl Drop for PerfEvent {
    fn drop(&mut self) {
        scripted!(|kernel| kernel.close(self.0));
        // SAFETY: the descriptor is ours, and is not used again.
        unsafe { libc::close(self.0) };
    }
}

/// A counter's page. The kernel leaves it out of a forked child.
#[derive(Debug)]
pub(crate) struct Mapping {
    page: NonNull<abi::perf_event_mmap_page>,
    mapped_in: u32,
}

impl Mapping {
    /// Valid in the process that mapped it, while the mapping lives.
    #[inline]
    pub fn page(&self) -> *const abi::perf_event_mmap_page {
        self.page.as_ptr()
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        scripted!(|_kernel| ());
        // In a child, the address may by now hold something else.
        if self.mapped_in == fork::generation() {
            // SAFETY: the page is ours, and is not used again.
            unsafe { libc::munmap(self.page.as_ptr().cast(), page_size()) };
        }
    }
}

pub(crate) fn cgroup_descriptor(folder: &File) -> Subject {
    Subject::Cgroup(folder.as_raw_fd())
}

pub(crate) fn open_files_limit() -> u64 {
    let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for writing.
    unsafe { libc::getrlimit64(libc::RLIMIT_NOFILE, &mut limit) };
    limit.rlim_cur
}

/// Does `work` once on each of `cpus` that this thread is allowed to move to.
pub(crate) fn on_each_cpu(cpus: Vec<u32>, mut work: impl FnMut()) {
    const SIZE: usize = size_of::<libc::cpu_set_t>();
    #[cfg(test)]
    if super::script::with(|_| ()).is_some() {
        return cpus.iter().for_each(|_| work());
    }
    // SAFETY: a set of CPUs is plain bits, each call is given its size, and no bit is beyond it.
    unsafe {
        let (mut before, none) = std::mem::zeroed::<(libc::cpu_set_t, libc::cpu_set_t)>();
        if libc::sched_getaffinity(0, SIZE, &mut before) != 0 {
            return work();
        }
        for cpu in cpus.into_iter().map(|cpu| cpu as usize).filter(|&cpu| cpu < 8 * SIZE) {
            let mut only = none;
            libc::CPU_SET(cpu, &mut only);
            if libc::sched_setaffinity(0, SIZE, &only) == 0 {
                work();
            }
        }
        libc::sched_setaffinity(0, SIZE, &before);
    }
}
