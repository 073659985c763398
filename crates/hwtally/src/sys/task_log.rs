//! What Linux records of the tasks that inherit a counter: forks, execs, mappings of code and exits.
//!
//! A counter of nothing writes these records to a ring. Tasks on different CPUs cannot share a
//! ring, so there is one for each CPU, and their records are merged by time.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, RawFd};
use std::ptr;
use std::thread::{self, JoinHandle};

use super::ring::{self, Ring};
use super::{PerfEvent, Subject, abi, fork, open_files_limit};

/// The bytes of all rings together, unless that leaves each too little. An exec takes about 700.
const ALL_RINGS: usize = 2 << 20;
/// What a ring falls back to where little memory may be locked.
const SMALLEST_RING: usize = 16 << 10;
/// That of a mapping, with the longest path.
const LONGEST_RECORD: usize = 4096 + 64;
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
    /// Each with the time of the last record that was read.
    rings: Vec<(Ring, u64)>,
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
        let mut owner = attr(threads.is_empty());
        owner.set_enable_on_exec(threads.is_empty().into());
        let rings = |size: usize| -> io::Result<Vec<_>> {
            cpus.iter().map(|&cpu| Ok((Ring::open(owner, cpu, size)?, 0))).collect()
        };
        let size = (ALL_RINGS / cpus.len()).next_power_of_two().clamp(64 << 10, 256 << 10);
        let rings = rings(size).or_else(|_| rings(SMALLEST_RING))?;
        let mut writers = Vec::new();
        for &tid in threads {
            for ((ring, _), &cpu) in rings.iter().zip(cpus) {
                match PerfEvent::open(attr(true), Subject::Thread(tid), Some(cpu), None) {
                    // It has ended since it was listed.
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => break,
                    Err(error) => return Err(error),
                    Ok(writer) => {
                        ring.connect(&writer).and_then(|()| writer.set_enabled(true))?;
                        writers.push(writer);
                    }
                }
            }
        }
        Ok(Self { rings, _writers: writers, pending: Vec::new() })
    }

    /// The events since the last call, in order. None comes before all earlier ones of its task.
    pub fn take(&mut self) -> impl Iterator<Item = TaskEvent> {
        let mut gap = u64::MAX;
        let mut collect = |pending: &mut Vec<_>| {
            for (ring, latest) in &mut self.rings {
                if !drain(ring, latest, pending) {
                    gap = gap.min(*latest);
                    pending.push((*latest, TaskEvent::Lost));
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
        self.rings.iter().map(|(ring, _)| ring.descriptor()).collect()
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

/// Moves the records of `ring` to `events`, and notes the time of the `latest`. False if it was so
/// full that some may have found no room.
fn drain(ring: &mut Ring, latest: &mut u64, events: &mut Vec<(u64, TaskEvent)>) -> bool {
    let room = ring.drain(|record| {
        *latest = record.last_chunk().map_or(*latest, |time| u64::from_ne_bytes(*time));
        events.extend(parse(record).map(|event| (*latest, event)));
    });
    room > LONGEST_RECORD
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
            let (all, mut news) = ([vec![stopped.as_raw_fd()], rings].concat(), vec![0]);
            // A ring hangs up if the thread that opened it has ended.
            while news[0] == 0 && news.iter().all(|own| own & !libc::POLLIN == 0) {
                news = ring::wait(&all, -1);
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
