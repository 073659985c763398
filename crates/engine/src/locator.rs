//! How a launcher divides a command's code into places, such as functions or lines.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

/// What a command ran code from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Object {
    /// As in `/proc/PID/maps`: a file, a name in brackets, or nothing for anonymous memory.
    pub path: PathBuf,
    /// [`Object::version_of`] the file when its code ran. Zeroes if there was no such file.
    pub version: [u64; 3],
}

impl Object {
    /// The path of code that could not be placed.
    pub const UNKNOWN: &str = "[unknown]";

    /// What tells a file from any that later takes its place, given its time of modification.
    pub fn version_of(inode: u64, size: u64, seconds: i64, nanoseconds: i64) -> [u64; 3] {
        [inode, size, seconds.wrapping_mul(1_000_000_000).wrapping_add(nanoseconds) as u64]
    }
}

/// Gives objects and places their numbers, which count up from 0.
pub trait Locator {
    /// The number of `object`.
    fn object(&mut self, object: Object) -> usize;

    /// The place at `offset` in an object's file, and offsets around it that have the same.
    fn place(&mut self, object: usize, offset: u64) -> (usize, Range<u64>);
}

/// A locator is asked in the background too, as the command's processes end.
pub type SharedLocator = Arc<Mutex<dyn Locator + Send>>;
