//! The threads and CPUs on which a target's counters must be opened.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use crate::error::{Error, ErrorKind, error};
use crate::machine::{ONLINE, cgroup_root, online_cpus};
use crate::settings::Settings;
use crate::sys::{self, Subject};
use crate::target::Target;

/// Counters are opened for each subject on each CPU.
pub(super) struct Sites {
    pub subjects: Vec<Subject>,
    /// `None` follows a thread wherever it runs.
    pub cpus: Vec<Option<u32>>,
    /// The process's other threads could not be listed.
    pub may_lack_threads: bool,
    _cgroup: Option<File>,
}

impl Sites {
    pub fn find(settings: &Settings) -> Result<Self, Error> {
        let (mut cgroup, mut may_lack_threads) = (None, false);
        let threads = |tids: BTreeSet<u32>| tids.into_iter().map(Subject::Thread).collect();
        let subjects = match &settings.target {
            Target::ThisThread | Target::Children => vec![Subject::Thread(0)],
            Target::ThisProcess if !cfg!(target_os = "linux") => vec![Subject::Thread(0)],
            Target::ThisProcess => threads_of("self").map_or_else(
                |_| {
                    may_lack_threads = true;
                    vec![Subject::Thread(0)]
                },
                threads,
            ),
            Target::Processes(pids) => {
                let all: Result<Vec<_>, _> = pids.iter().map(threads_of).collect();
                threads(all?.into_iter().flatten().collect())
            }
            Target::Threads(tids) => {
                let exists = |tid: &u32| sys::read_text(format!("/proc/{tid}/comm")).is_ok();
                if let Some(tid) = tids.iter().find(|tid| !exists(tid)) {
                    return Err(no_such(
                        format!("there is no thread {tid}"),
                        "`ps -eL` lists them",
                    ));
                }
                threads(tids.iter().copied().collect())
            }
            Target::System => vec![Subject::Everything],
            Target::Cgroup(path) => vec![sys::cgroup_descriptor(cgroup.insert(open_cgroup(path)?))],
        };
        if subjects.is_empty() {
            return Err(no_such("the list of targets is empty".into(), "name at least one"));
        }
        let mut sites = Self { subjects, cpus: vec![None], may_lack_threads, _cgroup: cgroup };
        if settings.cpus.is_some() || !sites.are_tasks() {
            sites.cpus = cpus(settings.cpus.as_deref())?.into_iter().map(Some).collect();
        }
        Ok(sites)
    }

    pub fn are_tasks(&self) -> bool {
        matches!(self.subjects[0], Subject::Thread(_))
    }
}

fn no_such(message: String, help: impl Into<String>) -> Error {
    error(ErrorKind::NoSuchTarget, message).help(help)
}

fn threads_of(pid: impl std::fmt::Display) -> Result<BTreeSet<u32>, Error> {
    match sys::list(format!("/proc/{pid}/task")) {
        Ok(names) => Ok(names.iter().filter_map(|tid| tid.parse().ok()).collect()),
        Err(_) => Err(no_such(format!("there is no process {pid} in /proc"), "`ps -e` lists them")),
    }
}

fn cpus(wanted: Option<&[u32]>) -> Result<BTreeSet<u32>, Error> {
    let online =
        online_cpus().ok_or_else(|| no_such(format!("{ONLINE} lists no CPU"), "mount sysfs"))?;
    let help = format!("the CPUs online are {}", sys::read_text(ONLINE).unwrap_or_default());
    match wanted {
        None => Ok(online.into_iter().collect()),
        Some([]) => Err(no_such("the list of CPUs is empty".into(), help)),
        Some(wanted) => match wanted.iter().find(|cpu| !online.contains(cpu)) {
            Some(cpu) => Err(no_such(format!("there is no CPU {cpu}"), help)),
            None => Ok(wanted.iter().copied().collect()),
        },
    }
}

fn open_cgroup(path: &Path) -> Result<File, Error> {
    let root = cgroup_root().ok_or_else(|| {
        no_such("no cgroup hierarchy is mounted".into(), "mount cgroup2 on /sys/fs/cgroup")
    })?;
    let folder = if path.starts_with(&root) {
        path.to_owned()
    } else {
        root.join(path.strip_prefix("/").unwrap_or(path))
    };
    File::open(&folder).ok().filter(|_| folder.join("cgroup.procs").exists()).ok_or_else(|| {
        let help = format!("name a folder below {}", root.display());
        no_such(format!("there is no cgroup `{}`", path.display()), help)
    })
}
