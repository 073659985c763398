//! Stands in for `code.rs` where there is no engine, so that its libraries are not built.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

pub enum Code {}

impl Code {
    pub fn read(_: File, _: &Path, _: bool) -> Option<Self> {
        None
    }

    pub fn find(&self, _: u64) -> (Option<usize>, Option<(&str, u32)>, Range<u64>) {
        match *self {}
    }

    pub fn name(&self, _: usize) -> String {
        match *self {}
    }

    pub fn is_stripped(&self) -> bool {
        match *self {}
    }

    pub fn has_lines(&self) -> bool {
        match *self {}
    }
}
