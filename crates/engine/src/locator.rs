//! How a launcher divides a command's code into places, such as functions or lines.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

/// What a command ran code from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Object {
    /// As in `/proc/PID/maps`: a file, a name in brackets, or nothing for anonymous memory.
    pub path: PathBuf,
    /// [`Object::version_of`] the file when its code ran. Zeroes if there was no such file.
    pub version: [u64; 3],
    /// Empty unless it is generated code or a jitdump file. Then its process, followed by those that
    /// it was forked from.
    pub lineage: Vec<Process>,
}

/// A process, from its start until it ends or starts another program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Process {
    /// As the process itself sees it.
    pub id: u32,
    /// When it began, as the process that it was forked from would tell it.
    pub start: Moment,
    /// What an earlier process with that ID had left in `/tmp/perf-ID.map`.
    pub old_map: OldMap,
}

/// Enough of a perf map to tell later whether it was left alone, added to or written anew.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct OldMap {
    /// 0 if there was none.
    pub length: u64,
    /// Its time of modification, in seconds and nanoseconds.
    pub modified: [i64; 2],
    end_hash: u64,
}

impl OldMap {
    /// How many of its last bytes are remembered.
    pub(crate) const END: usize = 256;

    /// That of a map of this `length`, which has these bytes at its `end`, or is all of them.
    pub fn new(length: u64, modified: [i64; 2], end: &[u8]) -> Self {
        let end = &end[end.len().saturating_sub(Self::END)..];
        Self { length, modified, end_hash: Self::hash(end) }
    }

    fn hash(end: &[u8]) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one(end)
    }

    /// How much of `map`, last `modified` then, is still the earlier process's.
    pub fn length_in(&self, map: &[u8], modified: [i64; 2]) -> usize {
        let length = self.length as usize;
        let end = map.get(length.saturating_sub(Self::END)..length);
        let is_written_anew = map.len() == length && modified != self.modified;
        if end.map(Self::hash) == Some(self.end_hash) && !is_written_anew { length } else { 0 }
    }
}

/// When generated code ran, which tells it from other code at its address. The default is for the
/// code of files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(C, packed(4))]
pub struct Moment {
    /// By the monotonic clock, which is that of jitdump files.
    pub nanoseconds: u64,
    /// The length of its process's perf map, which has no times.
    pub map_length: u32,
}

impl Object {
    /// The path of code that could not be placed.
    pub const UNKNOWN: &str = "[unknown]";

    /// What tells a file from any that later takes its place, given its time of modification.
    pub fn version_of(inode: u64, size: u64, seconds: i64, nanoseconds: i64) -> [u64; 3] {
        [inode, size, seconds.wrapping_mul(1_000_000_000).wrapping_add(nanoseconds) as u64]
    }
}

/// An offset in a file where a function starts, or where code starts or ceases to be wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Boundary(u64);

impl Boundary {
    /// `is_wanted` holds up to the next boundary.
    pub fn new(offset: u64, starts_function: bool, is_wanted: bool) -> Self {
        Self(offset << 2 | u64::from(starts_function) << 1 | u64::from(is_wanted))
    }

    /// Where it is.
    pub fn offset(&self) -> u64 {
        self.0 >> 2
    }

    /// Whether a jump here from another function is a tail call.
    pub fn starts_function(&self) -> bool {
        self.0 & 2 != 0
    }

    /// Whether the code from here on belongs to a function that is [wanted](crate::Stacks::Wanted).
    pub fn is_wanted(&self) -> bool {
        self.0 & 1 != 0
    }
}

/// Gives objects and places their numbers, which count up from 0.
pub trait Locator {
    /// The number of `object`.
    fn object(&mut self, object: Object) -> usize;

    /// The place at `offset` in an object's file, and offsets around it that have the same.
    /// Generated code has no file: its offsets are addresses, and hold only at that `moment`.
    fn place(&mut self, object: usize, offset: u64, moment: Moment) -> (usize, Range<u64>);

    /// The generated `code` at `address` was translated at `moment`. It lies in one function.
    fn translated(&mut self, object: usize, address: u64, moment: Moment, code: &[u8]);

    /// The boundaries of an object's file, in ascending order. The command waits for them.
    fn outline(&mut self, object: usize) -> Vec<Boundary>;
}

/// A locator is asked in the background too, as the command's processes end.
pub type SharedLocator = Arc<Mutex<dyn Locator + Send>>;
