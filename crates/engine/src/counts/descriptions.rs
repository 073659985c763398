//! What the kernel has told a process of the files that its code is mapped from.
//!
//! Each thread records those in its own [`Origins`](super::origins::Origins). To ask takes longer the
//! more mappings there are, and every thread adds some, so the process remembers the answers.

use std::ops::Range;

use crate::fixed::{List, Text};
use crate::locator::Object;
use crate::os::maps;
use crate::os::sys::{self, PATH_MAX};

/// A part of a mapping. The fields are those of [`Mapped`](super::origins::Mapped).
#[derive(Clone, Copy)]
pub struct Description {
    pub start: u64,
    pub end: u64,
    pub bias: u64,
    pub version: [u64; 3],
    pub path: Text<PATH_MAX>,
}

impl Description {
    fn ask(address: u64, within: Range<u64>) -> Self {
        let mut path = Text::new();
        let (range, bias) = maps::describe(address, &mut path).unwrap_or_else(|| {
            path.push(Object::UNKNOWN.as_bytes());
            (within.clone(), 0)
        });
        let file = sys::status(libc::AT_FDCWD, path.c_str(), 0).ok();
        let version = file.filter(|_| path.bytes().starts_with(b"/")).map_or([0; 3], |file| {
            Object::version_of(file.st_ino, file.st_size as u64, file.st_mtime, file.st_mtime_nsec)
        });
        let (start, end) = (range.start.max(within.start), range.end.min(within.end));
        Self { start, end, bias, version, path }
    }

    pub fn is_generated(&self) -> bool {
        self.version == [0; 3] && self.path.bytes() != b"[vdso]"
    }
}

/// Zeroed memory is empty.
pub struct Descriptions(List<Description, 256>);

impl Descriptions {
    /// The mapping that holds `address`, as far as it lies in a `region` of whose changes this is
    /// told. Without one, that address alone.
    pub fn of(&mut self, address: u64, region: Option<Range<u64>>) -> Description {
        let Some(region) = region else { return Description::ask(address, address..address + 1) };
        let known = self.0.iter().find(|known| (known.start..known.end).contains(&address));
        known.copied().unwrap_or_else(|| {
            let description = Description::ask(address, region);
            if !description.is_generated() {
                self.0.push(description);
            }
            description
        })
    }

    /// The memory in `range` is about to change.
    pub fn forget(&mut self, range: &Range<u64>) {
        if self.0.iter().any(|known| known.start < range.end && range.start < known.end) {
            self.0.clear();
        }
    }
}
