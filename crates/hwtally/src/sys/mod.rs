//! The one seam between the library and the operating system.
//!
//! Unit tests put a scripted kernel behind it, to reach hardware that the machine lacks.

pub(crate) mod fork;
mod privilege;
#[cfg(feature = "report")]
pub(crate) mod process;
pub(crate) mod register;
#[cfg(target_os = "linux")]
pub(crate) mod ring;
#[cfg(test)]
pub(crate) mod script;
#[cfg(target_os = "linux")]
pub(crate) mod task_log;
pub(crate) mod usage;

#[cfg(target_os = "linux")]
#[path = "linux.rs"]
mod perf_event;
#[cfg(not(target_os = "linux"))]
#[path = "elsewhere.rs"]
mod perf_event;

#[cfg(target_arch = "x86")]
use std::arch::x86::__cpuid;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::__cpuid;
use std::path::Path;
use std::{fs, io};

use hwtally_pmu::CpuId;
pub(crate) use perf_event::{Mapping, PerfEvent, cgroup_descriptor, on_each_cpu, open_files_limit};
pub(crate) use perf_event_open_sys::bindings as abi;
pub(crate) use privilege::is_privileged;

/// Answers from the scripted kernel, if this thread runs one.
macro_rules! scripted {
    (|$kernel:ident| $answer:expr) => {
        #[cfg(test)]
        if let Some(answer) = $crate::sys::script::with(|$kernel| $answer) {
            return answer;
        }
    };
}
pub(crate) use scripted;

/// Stands in a snapshot for a word that could not be read.
pub(crate) const UNKNOWN: u64 = u64::MAX;

/// Whose events a kernel counter counts, as `perf_event_open` takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    /// A thread; 0 is the caller.
    Thread(u32),
    /// The cgroup whose folder this descriptor holds open.
    Cgroup(i32),
    Everything,
}

impl PerfEvent {
    /// A read then gives the number of values, the times enabled and running, and the values.
    pub const GROUP_FORMAT: u64 = (abi::PERF_FORMAT_GROUP
        | abi::PERF_FORMAT_TOTAL_TIME_ENABLED
        | abi::PERF_FORMAT_TOTAL_TIME_RUNNING) as u64;

    /// Like `open`. Some PMUs cannot count inside virtual machines, and want that said.
    pub fn open_or_exclude_guests(
        mut attr: abi::perf_event_attr,
        subject: Subject,
        cpu: Option<u32>,
        leader: Option<&Self>,
    ) -> io::Result<Self> {
        Self::open(attr, subject, cpu, leader).or_else(|error| {
            if error.raw_os_error() != Some(libc::EOPNOTSUPP) {
                return Err(error);
            }
            attr.set_exclude_guest(1);
            Self::open(attr, subject, cpu, leader)
        })
    }
}

/// Whether the engine can disturb what the kernel counts.
pub(crate) fn has_engine() -> bool {
    scripted!(|_kernel| false);
    hwtally_engine::PRESENT
}

/// Whether the kernel records the forks and execs of counted tasks.
pub(crate) fn has_task_log() -> bool {
    scripted!(|_kernel| false);
    cfg!(target_os = "linux")
}

/// The text of a file in `/proc` or `/sys`, trimmed.
pub(crate) fn read_text(path: impl AsRef<Path>) -> io::Result<String> {
    scripted!(|kernel| kernel.read_text(path.as_ref()));
    Ok(String::from_utf8_lossy(&fs::read(path)?).trim().to_owned())
}

/// The identity of the processor that this logical CPU belongs to.
pub(crate) fn cpu_id(cpu: u32) -> Option<CpuId> {
    scripted!(|kernel| kernel.cpu_ids.get(cpu as usize).cloned());
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    {
        // All cores give the same answer, and in a virtual machine each question is slow.
        static ID: std::sync::LazyLock<CpuId> = std::sync::LazyLock::new(|| {
            let (maker, model) = (__cpuid(0), __cpuid(1));
            let vendor = [maker.ebx, maker.edx, maker.ecx].map(u32::to_le_bytes);
            CpuId::x86(&String::from_utf8_lossy(vendor.as_flattened()), model.eax, model.edx)
        });
        let _ = cpu;
        Some(ID.clone())
    }
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    {
        let midr =
            read_text(format!("/sys/devices/system/cpu/cpu{cpu}/regs/identification/midr_el1"))
                .ok()?;
        u64::from_str_radix(midr.trim_start_matches("0x"), 16).ok().map(CpuId::arm)
    }
}

/// Whether the processor says that it is a virtual one, as only x86's can.
pub(crate) fn has_hypervisor() -> bool {
    scripted!(|kernel| kernel.has_hypervisor);
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    {
        static IS_VIRTUAL: std::sync::LazyLock<bool> =
            std::sync::LazyLock::new(|| __cpuid(1).ecx >> 31 == 1);
        *IS_VIRTUAL
    }
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    false
}

/// The ticks of the time-stamp counter in a second, as Intel's processors state them.
pub(crate) fn tsc_frequency() -> Option<u64> {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    if let Some(clock) = (__cpuid(0).eax >= 0x15).then(|| __cpuid(0x15))
        && ![clock.eax, clock.ebx, clock.ecx].contains(&0)
    {
        return Some(u64::from(clock.ecx) * u64::from(clock.ebx) / u64::from(clock.eax));
    }
    // Older ones end their name with it.
    let text = read_text("/proc/cpuinfo").ok()?;
    let gigahertz: f64 = text.split_once(" @ ")?.1.split_once("GHz")?.0.parse().ok()?;
    Some((gigahertz * 1e9).round() as u64)
}

/// The kernel's major and minor version, or zeros.
pub(crate) fn linux_version() -> (u32, u32) {
    let release = read_text("/proc/sys/kernel/osrelease").unwrap_or_default();
    let mut numbers = release.split(['.', '-']).map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

/// The names in a folder, sorted.
pub(crate) fn list(path: impl AsRef<Path>) -> io::Result<Vec<String>> {
    scripted!(|kernel| kernel.list(path.as_ref()));
    let entries = fs::read_dir(path)?.flatten();
    let mut names: Vec<_> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    Ok(names)
}

#[cfg(unix)]
pub(crate) fn page_size() -> usize {
    // SAFETY: sysconf takes no pointers.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}
