//! The one seam between the library and the operating system.
//!
//! Unit tests put a scripted kernel behind it, to reach hardware that the machine lacks.

pub(crate) mod fork;
pub(crate) mod register;
#[cfg(test)]
pub(crate) mod script;
pub(crate) mod usage;

#[cfg(target_os = "linux")]
#[path = "linux.rs"]
mod perf_event;
#[cfg(not(target_os = "linux"))]
#[path = "elsewhere.rs"]
mod perf_event;

use std::path::Path;
use std::{fs, io};

pub(crate) use perf_event::{Mapping, PerfEvent, cgroup_descriptor, open_files_limit};
pub(crate) use perf_event_open_sys::bindings as abi;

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

/// Whose events a kernel counter counts, as `perf_event_open` takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    /// A thread; 0 is the caller.
    Thread(u32),
    /// The cgroup whose folder this descriptor holds open.
    Cgroup(i32),
    Everything,
}

/// The text of a file in `/proc` or `/sys`, trimmed.
pub(crate) fn read_text(path: impl AsRef<Path>) -> io::Result<String> {
    scripted!(|kernel| kernel.read_text(path.as_ref()));
    Ok(String::from_utf8_lossy(&fs::read(path)?).trim().to_owned())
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
