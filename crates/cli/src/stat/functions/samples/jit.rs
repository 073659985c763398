//! Tells generated code from other code that has had its address.
//!
//! A JIT's logs name its code as of some moment. If each sample had a moment of its own, memory would grow
//! with the run. So a process keeps its moment for as long as its logs stay the same.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use hwtally_engine::{Moment, OldMap, Process};

use super::super::places::map_path;
use super::container::{lasting, own_id, seen_by};
use super::files::monotonic_time;
use crate::stat::switches::monotonic_now;

/// Of the processes that one was forked from, so many may name its code.
const MOST_ANCESTORS: usize = 8;
/// A file's time may be so many nanoseconds early, as its clock moves only at each tick.
const TICK: u64 = 10_000_000;

/// The logs of one process.
#[derive(Clone, Default)]
pub struct Logs {
    /// It, and those that it was forked from.
    pub lineage: Vec<Process>,
    /// The perf map of each.
    maps: Vec<PathBuf>,
    dumps: Vec<PathBuf>,
    /// The bytes of all its logs, and when they were counted.
    size: u64,
    checked_at: u64,
    /// The moment of the samples from `changed_at` on, and that of earlier ones.
    moment: Moment,
    changed_at: u64,
    earlier: Moment,
}

impl Logs {
    /// Those of a process that began at `time`, or with 0 before the sampling did.
    pub fn new(pid: u32, time: u64, parent: Option<&mut Logs>) -> Self {
        let path = seen_by(pid, &map_path(own_id(pid)));
        let is_old = |map: &fs::Metadata| {
            let modified = monotonic_time(map.mtime(), map.mtime_nsec());
            map.is_file() && modified.is_some_and(|modified| modified + TICK < time)
        };
        let old_map = fs::metadata(&path).ok().filter(is_old).and_then(|map| {
            let bytes = fs::read(&path).ok()?;
            Some(OldMap::new(bytes.len() as u64, [map.mtime(), map.mtime_nsec()], &bytes))
        });
        let others = parent.iter().flat_map(|parent| &parent.maps).take(MOST_ANCESTORS);
        let maps = [&path].into_iter().chain(others).cloned().collect();
        let (map_length, ancestors) = parent
            .map_or((0, &[][..]), |parent| (parent.moment(time).map_length, &parent.lineage[..]));
        let start = Moment { nanoseconds: time, map_length };
        let own = Process { id: pid, start, old_map: old_map.unwrap_or_default() };
        let lineage =
            [own].into_iter().chain(ancestors.iter().copied().take(MOST_ANCESTORS)).collect();
        let moment = Moment { nanoseconds: time, map_length: 0 };
        Self { lineage, maps, moment, earlier: moment, ..Self::default() }
    }

    /// Each process of the lineage, and where its perf map can be read from now on.
    pub fn hold_maps(&mut self) -> impl Iterator<Item = (Process, PathBuf)> {
        self.maps.iter_mut().for_each(|map| *map = lasting(map));
        self.lineage.iter().copied().zip(self.maps.iter().cloned())
    }

    pub fn add_dump(&mut self, path: PathBuf) {
        self.dumps.push(path);
    }

    /// That of a sample which was taken at `time`. Samples come in batches, and only the first of each
    /// has the files looked at.
    pub fn moment(&mut self, time: u64) -> Moment {
        if time > self.checked_at {
            self.checked_at = monotonic_now();
            let map = fs::metadata(&self.maps[0]).ok();
            let map_length = map.as_ref().map_or(0, |map| map.len() as u32);
            let dumps = self.dumps.iter().filter_map(|path| fs::metadata(path).ok());
            let all: Vec<_> = dumps.chain(map).collect();
            let size = all.iter().map(fs::Metadata::len).sum();
            if std::mem::replace(&mut self.size, size) != size {
                let times =
                    all.iter().filter_map(|log| monotonic_time(log.mtime(), log.mtime_nsec()));
                self.changed_at = times.max().unwrap_or(0);
                let now = Moment { nanoseconds: self.checked_at, map_length };
                self.earlier = std::mem::replace(&mut self.moment, now);
            }
        }
        if time < self.changed_at { self.earlier } else { self.moment }
    }
}
