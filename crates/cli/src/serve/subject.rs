//! The things that are counted, each with series of its own.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use hwtally::{Builder, Target};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Cpu(u32),
    Cgroup {
        path: PathBuf,
        inode: u64,
    },
    /// Its start tells it from a later process with the same id.
    Process {
        pid: u32,
        start: u64,
    },
}

impl Subject {
    /// The process with this id, if it still runs.
    pub fn process(pid: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // These are the third field and those after it; the second may hold any character.
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let (state, threads, start) = (fields[0], *fields.get(17)?, fields.get(19)?.parse().ok()?);
        // A process whose first thread has ended looks dead, even while others run.
        (state != "Z" || threads != "1").then_some(Self::Process { pid, start })
    }

    pub fn aim(&self, builder: Builder) -> Builder {
        match self {
            Self::Cpu(cpu) => builder.target(Target::System).cpus([*cpu]),
            Self::Cgroup { path, .. } => builder.target(Target::Cgroup(path.clone())),
            Self::Process { pid, .. } => builder.target(Target::Processes(vec![*pid])),
        }
    }

    /// Its word in the names of the series.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Cpu(_) => "cpu",
            Self::Cgroup { .. } => "cgroup",
            Self::Process { .. } => "process",
        }
    }

    pub fn labels(&self) -> Vec<(&'static str, String)> {
        match self {
            Self::Cpu(cpu) => vec![("cpu", cpu.to_string())],
            Self::Cgroup { path, .. } => vec![("cgroup", cgroup_name(path))],
            Self::Process { pid, .. } => {
                let name = fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
                let name = text(name.strip_suffix(b"\n").unwrap_or(&name));
                vec![("pid", pid.to_string()), ("comm", name)]
            }
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu(cpu) => write!(f, "CPU {cpu}"),
            Self::Cgroup { path, .. } => write!(f, "cgroup {}", cgroup_name(path)),
            Self::Process { pid, .. } => write!(f, "process {pid}"),
        }
    }
}

fn cgroup_name(path: &Path) -> String {
    format!("/{}", text(path.as_os_str().as_bytes()))
}

/// Labels must be UTF-8, and two cgroups must not get the same. So any other byte is written in
/// hex after two slashes, which no path has.
fn text(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("//{byte:02x}")));
    }
    text
}
