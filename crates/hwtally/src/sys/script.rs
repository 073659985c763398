//! A scripted kernel, for tests of hardware and of faults that this machine does not have.

mod driver;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

use super::{Subject, abi};

thread_local! {
    static KERNEL: RefCell<Option<Kernel>> = const { RefCell::new(None) };
}

/// Calls `answer` if this thread runs a scripted kernel.
pub(crate) fn with<T>(answer: impl FnOnce(&mut Kernel) -> T) -> Option<T> {
    KERNEL.try_with(|kernel| kernel.borrow_mut().as_mut().map(answer)).ok().flatten()
}

/// Works on this thread's scripted kernel.
pub(crate) fn kernel<T>(work: impl FnOnce(&mut Kernel) -> T) -> T {
    with(work).expect("call boot first")
}

/// Gives this thread a scripted kernel with four CPUs and no PMU.
pub(crate) fn boot(prepare: impl FnOnce(&mut Kernel)) {
    let mut kernel = Kernel {
        counters_accepted: 4,
        counters_free: 4,
        pages_left: 100,
        has_page_clock: true,
        core_type: abi::PERF_TYPE_RAW,
        ..Kernel::default()
    };
    kernel.file("/sys/devices/system/cpu/online", "0-3");
    kernel.file("/proc/sys/kernel/perf_event_paranoid", "2");
    prepare(&mut kernel);
    KERNEL.set(Some(kernel));
}

type Refusal = Box<dyn Fn(&abi::perf_event_attr, Subject) -> Option<i32>>;
type Interrupt = Box<dyn FnOnce(&mut Kernel)>;

#[derive(Default)]
pub(crate) struct Kernel {
    files: BTreeMap<PathBuf, String>,
    /// Every counter ever opened. Its position is its descriptor.
    counters: Vec<Counter>,
    /// The error, if any, with which to refuse an open.
    refusal: Option<Refusal>,
    /// The general counters that a group may need and still open.
    pub counters_accepted: usize,
    /// Those that it may need and still run.
    pub counters_free: usize,
    /// Whether there are Intel's fixed counters and top-down metrics besides.
    pub is_intel: bool,
    /// The codes and unit masks whose extra register the driver knows.
    pub extra_registers: Vec<u64>,
    /// The core types that differ from the above, by the `type` of their PMUs.
    pub core_types: BTreeMap<u32, CoreType>,
    /// The one on which the thread is, outside `work`.
    pub core_type: u32,
    /// How many turns have passed.
    pub ticks: usize,
    pub has_hypervisor: bool,
    /// The events that stay at 0.
    pub filter: Option<fn(&abi::perf_event_attr) -> bool>,
    /// What the library has seen counting under this kernel.
    pub seen_counting: BTreeSet<u64>,
    /// Whether pages allow register reads.
    pub user_access: bool,
    /// Whether they say how to turn a timestamp into the time.
    pub has_page_clock: bool,
    pub pages_left: usize,
    /// What the next reads give in place of the truth: words or an error.
    pub bad_reads: VecDeque<Result<Vec<u64>, i32>>,
    pub reads: usize,
    pub registers: BTreeMap<u32, u64>,
    /// Strikes just after the next register read.
    pub interrupt: Option<Interrupt>,
    pub timestamp: u64,
    /// The identity of each CPU. Without one, it has no catalogue.
    pub cpu_ids: Vec<hwtally_pmu::CpuId>,
}

pub(crate) struct CoreType {
    pub counters: usize,
    /// How many of them another program holds.
    pub held: usize,
    /// What every event counts in a nanosecond.
    pub rate: u64,
}

pub(crate) struct Counter {
    pub attr: abi::perf_event_attr,
    pub subject: Subject,
    pub cpu: Option<u32>,
    pub leader: usize,
    pub is_on: bool,
    pub filter: String,
    is_open: bool,
    /// The value, the time enabled and the time running.
    pub state: [u64; 3],
    pub page: Box<abi::perf_event_mmap_page>,
}

fn error<T>(errno: i32) -> io::Result<T> {
    Err(io::Error::from_raw_os_error(errno))
}

/// What a test sets up and looks at.
impl Kernel {
    pub fn file(&mut self, path: impl Into<PathBuf>, text: &str) {
        self.files.insert(path.into(), text.into());
    }

    /// Adds a PMU to sysfs, with further files in its folder.
    pub fn pmu(&mut self, name: &str, kind: u32, files: &[(&str, &str)]) {
        for (file, text) in [("type", kind.to_string().as_str())].iter().chain(files) {
            self.file(format!("/sys/bus/event_source/devices/{name}/{file}"), text);
        }
    }

    pub fn refuse(
        &mut self,
        rule: impl Fn(&abi::perf_event_attr, Subject) -> Option<i32> + 'static,
    ) {
        self.refusal = Some(Box::new(rule));
    }

    /// The counters that are open, in the order of their opening.
    pub fn open_counters(&mut self) -> Vec<&mut Counter> {
        self.counters.iter_mut().filter(|counter| counter.is_open).collect()
    }

    /// The sizes of the open groups.
    pub fn group_sizes(&self) -> Vec<usize> {
        let sizes = (0..self.counters.len()).map(|leader| self.group(leader).count());
        sizes.filter(|&size| size > 0).collect()
    }

    /// Gives the open counters these values, times enabled and times running.
    pub fn set(&mut self, states: &[[u64; 3]]) {
        let counters = self.open_counters();
        assert_eq!(counters.len(), states.len(), "the number of open counters");
        counters.into_iter().zip(states).for_each(|(counter, state)| counter.state = *state);
    }

    fn group(&self, leader: usize) -> impl Iterator<Item = &Counter> {
        self.counters.iter().filter(move |counter| counter.is_open && counter.leader == leader)
    }
}

/// What the library calls.
impl Kernel {
    pub(super) fn read_text(&self, path: &Path) -> io::Result<String> {
        self.files.get(path).cloned().map_or(error(libc::ENOENT), Ok)
    }

    pub(super) fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let below =
            self.files.keys().filter_map(|file| file.strip_prefix(path).ok()?.iter().next());
        let names: BTreeSet<_> = below.map(|name| name.to_string_lossy().into_owned()).collect();
        if names.is_empty() { error(libc::ENOENT) } else { Ok(names.into_iter().collect()) }
    }

    pub(super) fn open(
        &mut self,
        attr: abi::perf_event_attr,
        subject: Subject,
        cpu: Option<u32>,
        leader: Option<i32>,
    ) -> io::Result<i32> {
        if let Some(errno) = self.refusal.as_ref().and_then(|rule| rule(&attr, subject)) {
            return error(errno);
        }
        let descriptor = self.counters.len();
        let leader = leader.map_or(descriptor, |leader| leader as usize);
        if let Some(errno) = self.validate(&attr, leader) {
            return error(errno);
        }
        let mut page = Box::<abi::perf_event_mmap_page>::default();
        page.__bindgen_anon_1.capabilities =
            u64::from(self.user_access) << 2 | u64::from(self.has_page_clock) << 3;
        page.pmc_width = 48;
        let is_on = attr.disabled() == 0;
        self.counters.push(Counter {
            attr,
            subject,
            cpu,
            leader,
            is_on,
            filter: String::new(),
            is_open: true,
            state: [0; 3],
            page,
        });
        Ok(descriptor as i32)
    }

    pub(super) fn set_enabled(&mut self, descriptor: i32, enabled: bool) -> io::Result<()> {
        self.counters[descriptor as usize].is_on = enabled;
        Ok(())
    }

    pub(super) fn set_filter(&mut self, descriptor: i32, filter: &str) -> io::Result<()> {
        self.counters[descriptor as usize].filter = filter.into();
        Ok(())
    }

    pub(super) fn read(&mut self, descriptor: i32, words: &mut [u64]) -> io::Result<usize> {
        self.reads += 1;
        let group: Vec<_> = self.group(descriptor as usize).collect();
        let [_, enabled, running] = group[0].state;
        let mut truth = vec![group.len() as u64, enabled, running];
        truth.extend(group.iter().map(|counter| counter.state[0]));
        // `__perf_read`: a group in error reads as the end of a file.
        if self.is_in_error(descriptor as usize) {
            truth.clear();
        }
        let answer = self.bad_reads.pop_front().unwrap_or(Ok(truth)).or_else(error)?;
        words.get_mut(..answer.len()).map_or(error(libc::ENOSPC), Ok)?.copy_from_slice(&answer);
        Ok(answer.len())
    }

    pub(super) fn map(
        &mut self,
        descriptor: i32,
    ) -> io::Result<NonNull<abi::perf_event_mmap_page>> {
        self.pages_left = self.pages_left.checked_sub(1).map_or(error(libc::EPERM), Ok)?;
        Ok(NonNull::from(&mut *self.counters[descriptor as usize].page))
    }

    pub(super) fn close(&mut self, descriptor: i32) {
        self.counters[descriptor as usize].is_open = false;
    }

    pub(super) fn read_register(&mut self, number: u32) -> u64 {
        let value = *self.registers.get(&number).expect("a real processor would have faulted");
        if let Some(interrupt) = self.interrupt.take() {
            interrupt(self);
        }
        value
    }
}
