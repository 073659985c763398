//! Which process has generated some code, and when it ran.
//!
//! A JIT names its code in files that bear its process's ID, and may use an address again. The
//! engine reads no name. It notes what the launcher needs to pair code and names afterwards.

use crate::fixed::Text;
use crate::locator::{Moment, OldMap, Process};
use crate::os::sys::{self, File};
use crate::os::task;

/// A process, and then those that it was forked from, whose generated code it may still run.
/// Zeroed memory is empty.
#[derive(Clone, Copy, Default)]
pub struct Lineage {
    processes: [Process; 4],
    /// Not 0 once one of them has mapped a jitdump file.
    jitdumps: u32,
}

impl Lineage {
    /// The calling process has just started its program, or been forked. Its parent must tell the
    /// `start`, as that goes on writing its own map.
    pub fn begin(&mut self, start: Moment) {
        let id = sys::pid();
        self.processes.rotate_right(1);
        self.processes[0] = Process { id, start, old_map: old_map(id).unwrap_or_default() };
    }

    /// That of the process itself, or 0 if it has not begun.
    pub fn id(&self) -> u32 {
        self.processes[0].id
    }

    pub fn processes(&self) -> Vec<Process> {
        self.processes.into_iter().take_while(|process| process.id != 0).collect()
    }

    pub fn note_jitdump(&mut self) {
        self.jitdumps = 1;
    }

    pub fn names_its_code(&self) -> bool {
        self.jitdumps != 0 || self.map().is_some()
    }

    fn map(&self) -> Option<libc::stat> {
        sys::status(libc::AT_FDCWD, map_path(self.id()).c_str(), 0).ok()
    }

    /// This takes two system calls, so it is for generated code only.
    pub fn now(&self) -> Moment {
        let map_length = self.map().map_or(0, |map| map.st_size as u32);
        Moment { nanoseconds: task::now(), map_length }
    }
}

fn map_path(id: u32) -> Text<32> {
    Text::format(format_args!("/tmp/perf-{id}.map"))
}

fn old_map(id: u32) -> Option<OldMap> {
    let path = map_path(id);
    let status = sys::status(libc::AT_FDCWD, path.c_str(), 0).ok()?;
    let mut bytes = [0; OldMap::END];
    let (length, mut end) = (status.st_size as u64, &mut bytes[..0]);
    if status.st_mode & libc::S_IFMT == libc::S_IFREG
        && let Ok(file) = File::open(libc::AT_FDCWD, path.c_str(), libc::O_CLOEXEC)
    {
        let read = file.read_at(&mut bytes, length.saturating_sub(OldMap::END as u64));
        end = &mut bytes[..read.unwrap_or(0)];
    }
    Some(OldMap::new(length, [status.st_mtime, status.st_mtime_nsec], end))
}
