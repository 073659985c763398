//! What Linux records of the tasks that inherit a counter: forks, execs, mappings of code and exits.
//!
//! A counter of nothing writes these records to a ring. Tasks on different CPUs cannot share a
//! ring, so there is one for each CPU, and their records are merged by time.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::{ptr, slice};

use super::{PerfEvent, Subject, abi, fork, open_files_limit, page_size};

/// The bytes of all rings together, unless that leaves each too little. An exec takes about 700.
const ALL_RINGS: usize = 2 << 20;
/// What a ring falls back to where little memory may be locked.
const SMALLEST_RING: usize = 16 << 10;
/// That of a mapping, with the longest path.
const LONGEST_RECORD: u64 = 4096 + 64;
/// Each takes some microseconds to open.
const MOST_COUNTERS: u64 = 1 << 15;

/// A process's first thread has the process's id as its `tid`.
pub(crate) enum TaskEvent {
    Fork {
        tid: u32,
        pid: u32,
        parent: u32,
    },
    Exec {
        tid: u32,
        name: [u8; 16],
    },
    /// It has mapped code.
    Map {
        tid: u32,
    },
    /// It has ended, or has lost its counters.
    Exit {
        tid: u32,
        parent: u32,
    },
    /// A ring was full, and events may be missing here.
    Lost,
}

pub(crate) struct TaskLog {
    rings: Vec<Ring>,
    /// The counters of other threads, which write to the same rings.
    _writers: Vec<PerfEvent>,
    /// Events that were taken from the rings and not yet given out, with their times.
    pending: Vec<(u64, TaskEvent)>,
}

impl TaskLog {
    /// Follows running `threads`, or if there are none the programs that the caller starts.
    pub fn open(threads: &[u32], cpus: &[u32]) -> io::Result<Self> {
        let counters = (threads.len() as u64 + 1) * cpus.len() as u64;
        if cpus.is_empty() || counters > MOST_COUNTERS.min(open_files_limit() / 2) {
            return Err(io::Error::from_raw_os_error(libc::EMFILE));
        }
        let rings = |size: usize| -> io::Result<Vec<Ring>> {
            cpus.iter().map(|&cpu| Ring::open(cpu, size, threads.is_empty())).collect()
        };
        let size = (ALL_RINGS / cpus.len()).next_power_of_two().clamp(64 << 10, 256 << 10);
        let rings = rings(size).or_else(|_| rings(SMALLEST_RING))?;
        let mut writers = Vec::new();
        for &tid in threads {
            for (ring, &cpu) in rings.iter().zip(cpus) {
                match PerfEvent::open(attr(true), Subject::Thread(tid), Some(cpu), None) {
                    // It has ended since it was listed.
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => break,
                    writer => writers.push(ring.connect(writer?)?),
                }
            }
        }
        Ok(Self { rings, _writers: writers, pending: Vec::new() })
    }

    /// The events since the last call, in order. None comes before all earlier ones of its task.
    pub fn take(&mut self) -> impl Iterator<Item = TaskEvent> {
        let mut gap = u64::MAX;
        let mut collect = |pending: &mut Vec<_>| {
            for ring in &mut self.rings {
                if !ring.drain(pending) {
                    gap = gap.min(ring.latest);
                    pending.push((ring.latest, TaskEvent::Lost));
                }
            }
            pending.iter().map(|(time, _)| *time).max().unwrap_or(0)
        };
        // A task may have moved to a later ring after an earlier one was read. A second round
        // finds all that it did before the latest event of the first.
        let horizon = collect(&mut self.pending);
        collect(&mut self.pending);
        // What followed an exec may have been lost.
        self.pending
            .retain(|(time, event)| *time <= gap || !matches!(event, TaskEvent::Exec { .. }));
        self.pending.sort_by_key(|(time, _)| *time);
        let ready = self.pending.partition_point(|(time, _)| *time <= horizon);
        self.pending.drain(..ready).map(|(_, event)| event)
    }

    /// What [`Drainer::start`] is to wait on.
    pub fn descriptors(&self) -> Vec<RawFd> {
        self.rings.iter().map(|ring| ring.owner.descriptor()).collect()
    }
}

/// A counter of nothing, which starts off.
fn attr(is_inherited: bool) -> abi::perf_event_attr {
    let (type_, config) = (abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_DUMMY.into());
    let mut attr = abi::perf_event_attr { type_, config, ..Default::default() };
    attr.set_disabled(1);
    attr.set_exclude_kernel(1);
    attr.set_inherit(is_inherited.into());
    attr.set_task(1);
    attr.set_comm(1);
    attr.set_mmap(1);
    // Each record then ends with its time, by a clock that all CPUs share.
    attr.set_sample_id_all(1);
    attr.sample_type = abi::PERF_SAMPLE_TIME.into();
    attr.set_use_clockid(1);
    attr.clockid = libc::CLOCK_MONOTONIC;
    attr
}

struct Ring {
    owner: PerfEvent,
    /// The page of the head and the tail, which the records follow.
    page: *mut abi::perf_event_mmap_page,
    size: usize,
    /// The time of the last record that was read.
    latest: u64,
    mapped_in: u32,
}

// SAFETY: the mapping belongs to the process, and only the ring reads it.
unsafe impl Send for Ring {}

impl Ring {
    fn open(cpu: u32, size: usize, follows_children: bool) -> io::Result<Self> {
        let size = size.max(page_size());
        let mut attr = attr(follows_children);
        attr.set_enable_on_exec(follows_children.into());
        attr.set_watermark(1);
        attr.__bindgen_anon_2.wakeup_watermark = size as u32 / 8;
        let owner = PerfEvent::open(attr, Subject::Thread(0), Some(cpu), None)?;
        let (length, access) = (page_size() + size, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the kernel picks the address, so nothing is overwritten.
        match unsafe { libc::mmap(ptr::null_mut(), length, access, libc::MAP_SHARED, owner.0, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            page => Ok(Self {
                owner,
                page: page.cast(),
                size,
                latest: 0,
                mapped_in: fork::generation(),
            }),
        }
    }

    /// Starts `writer`, with its records going here.
    fn connect(&self, writer: PerfEvent) -> io::Result<PerfEvent> {
        // SAFETY: the request takes no pointer.
        if unsafe { perf_event_open_sys::ioctls::SET_OUTPUT(writer.0, self.owner.0) } == -1 {
            return Err(io::Error::last_os_error());
        }
        writer.set_enabled(true).map(|()| writer)
    }

    /// Moves its records to `events`. False if it was so full that some may have found no room.
    fn drain(&mut self, events: &mut Vec<(u64, TaskEvent)>) -> bool {
        // SAFETY: both are aligned words of the mapping, which the kernel too uses atomically.
        let (head, tail) = unsafe {
            let page = self.page;
            (
                AtomicU64::from_ptr(&raw mut (*page).data_head),
                AtomicU64::from_ptr(&raw mut (*page).data_tail),
            )
        };
        let (start, end) = (tail.load(SeqCst), head.load(SeqCst));
        // The kernel's positions wrap as a `usize` does.
        let since_start = |position: u64| (position as usize).wrapping_sub(start as usize);
        let (offset, length) = (start as usize % self.size, since_start(end));
        let before_wrap = length.min(self.size - offset);
        // SAFETY: the kernel leaves the bytes between the tail and the head alone.
        let bytes = unsafe {
            let data = self.page.cast::<u8>().add(page_size());
            let first = slice::from_raw_parts(data.add(offset), before_wrap);
            [first, slice::from_raw_parts(data, length - before_wrap)].concat()
        };
        tail.store(end, SeqCst);
        let had_room = since_start(head.load(SeqCst)) as u64 + LONGEST_RECORD < self.size as u64;

        let mut rest = &bytes[..];
        while let Some(length) = field(rest, 6).map(u16::from_ne_bytes).filter(|&length| length > 0)
            && let Some((record, later)) = rest.split_at_checked(length.into())
        {
            self.latest = record.last_chunk().map_or(self.latest, |time| u64::from_ne_bytes(*time));
            events.extend(parse(record).map(|event| (self.latest, event)));
            rest = later;
        }
        had_room
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // A forked child does not have the mapping.
        if self.mapped_in == fork::generation() {
            // SAFETY: the pages are ours, and are not used again.
            unsafe { libc::munmap(self.page.cast(), page_size() + self.size) };
        }
    }
}

fn field<const N: usize>(record: &[u8], at: usize) -> Option<[u8; N]> {
    record.get(at..)?.first_chunk().copied()
}

/// The layouts are those of perf_event_open(2).
fn parse(record: &[u8]) -> Option<TaskEvent> {
    let word = |at| field(record, at).map(u32::from_ne_bytes);
    let misc = u32::from(u16::from_ne_bytes(field(record, 4)?));
    match word(0)? {
        abi::PERF_RECORD_FORK => {
            Some(TaskEvent::Fork { tid: word(16)?, pid: word(8)?, parent: word(12)? })
        }
        abi::PERF_RECORD_EXIT => Some(TaskEvent::Exit { tid: word(16)?, parent: word(12)? }),
        abi::PERF_RECORD_MMAP => Some(TaskEvent::Map { tid: word(12)? }),
        abi::PERF_RECORD_COMM if misc & abi::PERF_RECORD_MISC_COMM_EXEC != 0 => {
            let mut name = [0; 16];
            let letters = record.get(16..)?.iter().take_while(|&&byte| byte != 0);
            name.iter_mut().zip(letters).for_each(|(place, letter)| *place = *letter);
            Some(TaskEvent::Exec { tid: word(12)?, name })
        }
        _ => None,
    }
}

/// Whether a process has yet to be waited for.
pub(crate) fn exists(pid: u32) -> bool {
    // SAFETY: it takes no pointers, and 0 is no signal.
    let answer = unsafe { libc::kill(pid.cast_signed(), 0) };
    answer == 0 || io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}

/// A thread that sleeps until a ring is filling up. Dropping it ends the thread.
pub(crate) struct Drainer {
    thread: ManuallyDrop<JoinHandle<PipeReader>>,
    stop: PipeWriter,
    started_in: u32,
}

impl Drainer {
    pub fn start(rings: Vec<RawFd>, drain: impl Fn() + Send + 'static) -> io::Result<Self> {
        let (stopped, stop) = io::pipe()?;
        let work = move || {
            let interest = |fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
            let mut all: Vec<_> =
                [stopped.as_raw_fd()].into_iter().chain(rings).map(interest).collect();
            // A ring hangs up if the thread that opened it has ended.
            while all[0].revents == 0 && all.iter().all(|own| own.revents & !libc::POLLIN == 0) {
                // SAFETY: the entries are as many as stated.
                unsafe { libc::poll(all.as_mut_ptr(), all.len() as libc::nfds_t, -1) };
                drain();
            }
            // It stays open, so that writing to `stop` never raises SIGPIPE.
            stopped
        };
        // SAFETY: the sets are plain integers, and valid for the calls.
        let thread = unsafe {
            // It must take none of the program's signals, and so is born with all blocked.
            let (mut all, mut before) = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
            let thread = thread::Builder::new().name("hwtally".into()).spawn(work);
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
            thread?
        };
        Ok(Self { thread: ManuallyDrop::new(thread), stop, started_in: fork::generation() })
    }
}

impl Drop for Drainer {
    fn drop(&mut self) {
        // A forked child does not have the thread.
        if self.started_in == fork::generation() && self.stop.write_all(&[0]).is_ok() {
            // SAFETY: the handle is not used again.
            let _ = unsafe { ManuallyDrop::take(&mut self.thread) }.join();
        }
    }
}
