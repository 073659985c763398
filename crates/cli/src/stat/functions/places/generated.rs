//! The generated code that each process ran, and the files in which its JIT names that code.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hwtally_engine::{Moment, Object, Process};
use hwtally_profile::{JitFunction, JitLog, When};
use rustc_hash::FxHashMap;

use crate::failure::in_words;

#[derive(Default)]
pub struct Jits {
    all: Vec<Jit>,
    indexes: HashMap<Process, usize>,
}

/// A process and those that it was forked from, by their indexes in [`Jits`].
pub struct Lineage(Vec<usize>);

/// A run of code that lies in one function. There may be millions, so it owns no memory.
struct Piece {
    moment: Moment,
    address: u64,
    /// Where its bytes are in [`Jit::code`].
    code: Range<usize>,
    place: usize,
}

/// That of one process.
#[derive(Default)]
struct Jit {
    process: Process,
    /// Those of one moment are next to each other.
    pieces: Vec<Piece>,
    first_pieces: FxHashMap<u64, usize>,
    code: Vec<u8>,
    /// As they were when last seen, in case the command removes them.
    dumps: BTreeMap<PathBuf, Contents>,
    map_path: PathBuf,
    map: Contents,
    logs: OnceCell<Logs>,
}

#[derive(Default)]
struct Contents {
    bytes: Vec<u8>,
    modified: [i64; 2],
}

#[derive(Default)]
struct Logs {
    /// The jitdump files come first, as they tell more.
    all: Vec<JitLog>,
    faults: Vec<String>,
}

impl Jits {
    fn index(&mut self, process: Process) -> usize {
        *self.indexes.entry(process).or_insert_with(|| {
            self.all.push(Jit { process, map_path: map_path(process.id), ..Jit::default() });
            self.all.len() - 1
        })
    }

    /// The perf map of `process` is at `path`, which for one in a container is not the usual.
    pub fn set_map(&mut self, process: Process, path: PathBuf) {
        let index = self.index(process);
        self.all[index].map_path = path;
    }

    /// Removes the perf maps that Python has written, once they have been read.
    pub fn remove_maps_of_python(&self) {
        let is_new = |jit: &&Jit| jit.process.old_map.length == 0 && !jit.logs().all.is_empty();
        for Jit { map_path, .. } in self.all.iter().filter(is_new) {
            if fs::read_to_string(map_path)
                .is_ok_and(|map| map.lines().all(|it| it.contains(" py::")))
            {
                // One that stays does no harm.
                let _ = fs::remove_file(map_path);
            }
        }
    }

    /// The engine has met `object`. `None` unless that is generated code or a jitdump file.
    pub fn note(&mut self, object: &Object) -> Option<Lineage> {
        let lineage = Lineage(object.lineage.iter().map(|&process| self.index(process)).collect());
        let jit = &mut self.all[*lineage.0.first()?];
        if object.path.extension().is_some_and(|extension| extension == "dump") {
            jit.dumps.entry(object.path.clone()).or_default();
        }
        let dumps = jit.dumps.iter_mut().map(|(path, contents)| (path.clone(), contents));
        for (path, contents) in dumps.chain([(jit.map_path.clone(), &mut jit.map)]) {
            // What an earlier process has left may yet be written anew.
            if let Ok(Some(newer)) = contents.newer(&path)
                && newer.modified != jit.process.old_map.modified
            {
                *contents = newer;
            }
        }
        Some(lineage)
    }

    /// The `code` at `address` was translated at `moment`, and is to be that `place`.
    pub fn add_piece(
        &mut self,
        of: &Lineage,
        address: u64,
        moment: Moment,
        code: &[u8],
        place: usize,
    ) {
        let jit = &mut self.all[of.0[0]];
        let start = jit.code.len();
        jit.code.extend_from_slice(code);
        jit.first_pieces.entry(moment.nanoseconds).or_insert(jit.pieces.len());
        jit.pieces.push(Piece { moment, address, code: start..jit.code.len(), place });
    }

    /// The place and the addresses of the piece that holds `address`.
    pub fn piece(&self, of: &Lineage, address: u64, moment: Moment) -> Option<(usize, Range<u64>)> {
        let jit = &self.all[of.0[0]];
        let pieces = jit.pieces[*jit.first_pieces.get(&{ moment.nanoseconds })?..].iter();
        pieces.take_while(|piece| piece.moment == moment).find_map(|piece| {
            let addresses = piece.address..piece.address.saturating_add(piece.code.len() as u64);
            addresses.contains(&address).then_some((piece.place, addresses))
        })
    }

    /// Whether one piece may have several lines.
    pub fn has_lines(&self, of: &Lineage) -> bool {
        of.0.iter().any(|&index| !self.all[index].dumps.is_empty())
    }

    /// What a process had not named by then, it may have from the one that it was forked from.
    pub fn find(&self, of: &Lineage, address: u64, moment: Moment) -> Option<JitFunction> {
        let jits = of.0.iter().map(|&index| &self.all[index]);
        let moments = [moment].into_iter().chain(jits.clone().map(|jit| jit.process.start));
        let logs = jits
            .zip(moments)
            .flat_map(|(jit, moment)| jit.logs().all.iter().map(move |log| (log, when(moment))));
        let in_time = logs.clone().find(|&(log, when)| log.had_named(address, when));
        in_time.into_iter().chain(logs).find_map(|(log, when)| log.find(address, when))
    }

    /// Whether any of these processes has named any code.
    pub fn has_names(&self, of: &Lineage) -> bool {
        of.0.iter().any(|&index| !self.all[index].logs().all.is_empty())
    }

    /// Each is a path and what is wrong with that file.
    pub fn faults(&self) -> impl Iterator<Item = &String> {
        self.all.iter().flat_map(|jit| &jit.logs().faults)
    }
}

impl Jit {
    fn logs(&self) -> &Logs {
        self.logs.get_or_init(|| {
            let (Process { start, old_map, .. }, mut logs) = (self.process, Logs::default());
            for (path, kept) in &self.dumps {
                logs.add(path, kept, |dump| JitLog::from_jitdump(&dump.bytes, start.nanoseconds));
            }
            logs.add(&self.map_path, &self.map, |Contents { bytes, modified }| {
                JitLog::from_perf_map(bytes, old_map.length_in(bytes, *modified))
            });
            for log in &mut logs.all {
                log.replay(self.pieces.iter().map(|piece| {
                    (when(piece.moment), piece.address, &self.code[piece.code.clone()])
                }));
            }
            logs
        })
    }
}

impl Logs {
    fn add(&mut self, path: &Path, kept: &Contents, parse: impl Fn(&Contents) -> JitLog) {
        let newer = kept.newer(path).unwrap_or_else(|error| {
            self.faults.push(format!("`{}`: unreadable ({})", path.display(), in_words(&error)));
            None
        });
        let log = parse(newer.as_ref().unwrap_or(kept));
        self.faults.extend(log.damage().map(|damage| format!("`{}`: {damage}", path.display())));
        self.all.extend(Some(log).filter(|log| !log.is_empty()));
    }
}

impl Contents {
    /// The file at `path`, if it has been added to. One that was written anew is another program's.
    fn newer(&self, path: &Path) -> io::Result<Option<Self>> {
        let file = match fs::symlink_metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        // SAFETY: it has no preconditions.
        let user = unsafe { libc::geteuid() };
        // Anybody may put a file into /tmp.
        if !file.is_file() || user != 0 && ![user, 0].contains(&file.uid()) {
            return Err(io::Error::other("it is no plain file of yours"));
        }
        if file.len() <= self.bytes.len() as u64 {
            return Ok(None);
        }
        let newer = Self { bytes: fs::read(path)?, modified: [file.mtime(), file.mtime_nsec()] };
        Ok(Some(newer).filter(|newer| newer.bytes.starts_with(&self.bytes)))
    }
}

/// Where the JIT of a process writes its perf map.
pub fn map_path(pid: u32) -> PathBuf {
    format!("/tmp/perf-{pid}.map").into()
}

fn when(Moment { nanoseconds, map_length }: Moment) -> When {
    When { nanoseconds, map_length: map_length.into() }
}
