//! The threads that live at the time of each observation, and the code that their processes have mapped.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::rc::{Rc, Weak};

use hwtally::sampling::Mapping;
use hwtally_engine::Object;
use hwtally_report::profile::Thread;
use rustc_hash::FxHashMap;

use super::super::places::{is_file, runtimes};
use super::container::{lasting, seen_by};
use super::files::{self, MappedFile, VDSO};
use super::jit::Logs;
use crate::stat::switches::monotonic_now;

/// What a process has in a range of addresses.
#[derive(Clone)]
struct Region {
    end: u64,
    /// The file, and the offset there of address 0. Generated code has none.
    file: Option<(Rc<MappedFile>, u64)>,
}

/// The code of a process, for as long as it runs one program.
#[derive(Clone)]
pub struct Space {
    /// By their starts. None overlaps another.
    regions: BTreeMap<u64, Region>,
    program: String,
    pub is_python: bool,
    /// Whether it is a runtime with a JIT, which may have put some of its code in a file beforehand.
    pub has_jit: bool,
    pub logs: Logs,
    /// The number of its generated code among the objects, once that has been sampled.
    pub generated: Option<usize>,
}

pub struct Process {
    pub space: Space,
    /// The name of each thread, and its number once it has been sampled.
    threads: FxHashMap<u32, (String, Option<u32>)>,
}

pub struct Processes {
    living: FxHashMap<u32, Process>,
    vdso: Rc<MappedFile>,
    /// Processes share each file, which is closed when the last of them ends.
    files: FxHashMap<Object, Weak<MappedFile>>,
    /// The threads that have been sampled.
    pub sampled: Vec<Thread>,
    /// The jitdump files that were mapped, until somebody takes them.
    pub dumps: Vec<Object>,
}

impl Space {
    fn new(logs: Logs) -> Self {
        let (regions, program) = Default::default();
        Self { regions, program, is_python: false, has_jit: false, logs, generated: None }
    }

    /// `None` unless there is code at `address`. Then its file and the offset there, unless it is generated.
    pub fn find(&self, address: u64) -> Option<Option<(&MappedFile, u64)>> {
        let (_, region) =
            self.regions.range(..=address).next_back().filter(|it| address < it.1.end)?;
        Some(region.file.as_ref().map(|(file, shift)| (&**file, address.wrapping_add(*shift))))
    }

    /// Unmapping is not recorded, so old regions stay until new ones cover them.
    fn insert(&mut self, start: u64, region: Region) {
        let last = self.regions.range(..region.end).next_back().map(|(_, old)| old.clone());
        self.regions.extend(last.filter(|old| old.end > region.end).map(|old| (region.end, old)));
        self.regions.extract_if(start..region.end, |_, _| true).for_each(drop);
        if let Some((_, before)) = self.regions.range_mut(..start).next_back() {
            before.end = before.end.min(start);
        }
        self.regions.insert(start, region);
    }
}

impl Processes {
    pub fn new() -> Self {
        let (living, files, sampled, dumps) = Default::default();
        Self { living, vdso: MappedFile::vdso().into(), files, sampled, dumps }
    }

    /// Learns from `/proc` of the process of a running thread, unless it is known.
    pub fn attach(&mut self, tid: u32) {
        let status = fs::read(format!("/proc/{tid}/status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let pid = status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        self.get(pid.unwrap_or(tid));
    }

    /// A process whose start was not seen is looked up in `/proc`.
    pub fn get(&mut self, pid: u32) -> &mut Process {
        if !self.living.contains_key(&pid) {
            self.look_up(pid);
        }
        self.living.get_mut(&pid).expect("it was just added")
    }

    fn look_up(&mut self, pid: u32) {
        let tasks = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
        let thread = |task: fs::DirEntry| {
            let name = fs::read(task.path().join("comm")).ok()?;
            let name = String::from_utf8_lossy(&name).trim_end_matches('\n').to_owned();
            Some((task.file_name().to_str()?.parse().ok()?, (name, None)))
        };
        let threads: FxHashMap<_, _> = tasks.filter_map(thread).collect();
        // A first thread that has ended shows nothing of its process.
        let mut all = threads.keys().map(|&tid| (tid, files::mappings(tid)));
        let (tid, mappings) = all.find(|(_, all)| !all.is_empty()).unwrap_or_default();
        let mut space = Space::new(Logs::new(pid, 0, None));
        let program = fs::read_link(format!("/proc/{tid}/exe")).unwrap_or_default();
        space.program = program.to_string_lossy().trim_end_matches(" (deleted)").into();
        self.living.insert(pid, Process { space, threads });
        mappings.iter().for_each(|mapping| self.map((pid, tid), mapping, monotonic_now()));
    }

    pub fn map(&mut self, (pid, tid): (u32, u32), mapping: &Mapping, time: u64) {
        let Mapping { addresses, offset, path, .. } = mapping;
        let name = path.to_string_lossy();
        let is_in_file = is_file(&name) && name != "//anon";
        let is_of_our_width = (addresses.start > u32::MAX.into()) == (usize::BITS > 32);
        let file = match &*name {
            VDSO if is_of_our_width => Some(self.vdso.clone()),
            VDSO | "[vsyscall]" | "[uprobes]" => Some(MappedFile::none(path).into()),
            _ => is_in_file.then(|| self.shared(MappedFile::open(tid, mapping, time))),
        };
        let space = &mut self.get(pid).space;
        if space.program.is_empty() && is_in_file {
            space.program = name.trim_end_matches(" (deleted)").into();
        }
        space.has_jit |= runtimes::for_jit(&name).is_some();
        space.is_python |= runtimes::for_python(&name).is_some();
        let file = file.map(|file| (file, offset.wrapping_sub(addresses.start)));
        space.insert(addresses.start, Region { end: addresses.end, file });
        if is_jitdump(path) {
            let path = lasting(&seen_by(tid, path));
            space.logs.add_dump(path.clone());
            let lineage = space.logs.lineage.clone();
            self.dumps.push(Object { path, version: [0; 3], lineage });
        }
    }

    fn shared(&mut self, file: MappedFile) -> Rc<MappedFile> {
        let known = self.files.entry(file.object.clone()).or_default();
        let shared = known.upgrade().unwrap_or_else(|| file.into());
        *known = Rc::downgrade(&shared);
        shared
    }

    pub fn start(&mut self, (pid, tid): (u32, u32), (parent, maker): (u32, u32), time: u64) {
        let Process { space, threads } = self.get(parent);
        let thread = (threads.get(&maker).map(|maker| maker.0.clone()).unwrap_or_default(), None);
        if pid == parent {
            threads.entry(tid).or_insert(thread);
        } else {
            let logs = Logs::new(pid, time, Some(&mut space.logs));
            let space = Space { logs, generated: None, ..space.clone() };
            self.living
                .insert(pid, Process { space, threads: [(tid, thread)].into_iter().collect() });
        }
    }

    pub fn exec(&mut self, pid: u32, name: String, time: u64) {
        let threads = [(pid, (name, None))].into_iter().collect();
        self.living.insert(pid, Process { space: Space::new(Logs::new(pid, time, None)), threads });
    }

    /// A thread goes by its last name.
    pub fn rename(&mut self, (pid, tid): (u32, u32), name: String) {
        let thread = self.get(pid).threads.entry(tid).or_default();
        thread.0.clone_from(&name);
        thread
            .1
            .into_iter()
            .for_each(|number| self.sampled[number as usize].name.clone_from(&name));
    }

    pub fn exit(&mut self, (pid, tid): (u32, u32)) {
        let Some(process) = self.living.get_mut(&pid) else { return };
        process.threads.remove(&tid);
        if process.threads.is_empty() {
            self.living.remove(&pid);
        }
    }

    /// The index of a thread in [`Processes::sampled`].
    pub fn number(&mut self, (pid, tid): (u32, u32)) -> u32 {
        let next = self.sampled.len() as u32;
        let Process { space, threads } = self.get(pid);
        let (name, number) = threads.entry(tid).or_default();
        let number = *number.get_or_insert(next);
        // The first samples of an exec come before its program is mapped.
        let (name, program) = (name.clone(), space.program.clone());
        match self.sampled.get_mut(number as usize) {
            Some(thread) => thread.program = program,
            None => self.sampled.push(Thread { pid, tid, name, program, part: None }),
        }
        number
    }
}

/// A JIT maps its log so that a sampler learns of it.
fn is_jitdump(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "dump")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_belongs_to_the_last_mapping_that_covered_it() {
        let (mut space, mut shifts) = (Space::new(Logs::default()), [None; 64]);
        let (file, mut random) =
            (Rc::new(MappedFile::none("".as_ref())), fastrand::Rng::with_seed(3));
        for shift in 0..300 {
            let start = random.u64(..60);
            let end = (start + random.u64(1..12)).min(64);
            space.insert(start, Region { end, file: Some((file.clone(), shift)) });
            shifts[start as usize..end as usize].fill(Some(shift));
            let found = (0..64).map(|address| Some(space.find(address)??.1 - address));
            assert_eq!(found.collect::<Vec<_>>(), shifts);
        }
    }
}
