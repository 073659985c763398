//! The files that a command runs as code, in the memory that its processes share.
//!
//! A file has a *version*, which changes when the command is about to write to it. Its code is
//! trusted as long as the version stays that at which it was mapped. If the file changes while its
//! version does not, somebody else has written it, and old code may have run.
//!
//! Invariant: a file keeps its entry for good, and entries are taken with no lock.

use std::ffi::CStr;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use crate::fixed::Text;
use crate::os::files::{self, Facts, Writers};
use crate::os::sys::{self, PATH_MAX};

/// The code of any further file is compared with its source.
const MAX_FILES: usize = 32 << 10;
const MAX_PROBES: usize = 64;
const PATH_BYTES: usize = 2 << 20;
/// The version of what can never be written.
pub const UNCHANGING: u64 = 0;

struct Entry {
    /// A hash of the file's identity, or 0.
    key: AtomicU64,
    /// A hash of its size and time when it was last trusted, or 0.
    stamp: AtomicU64,
    /// Odd while it is trusted, and 0 if it has been neither trusted nor written.
    generation: AtomicU32,
    /// Where its path starts, plus one; or 0.
    path: AtomicU32,
}

/// Zeroed memory is empty.
pub struct CodeFiles {
    /// A file was found to have changed while it was trusted.
    has_changed: AtomicU32,
    paths_used: AtomicU32,
    entries: [Entry; MAX_FILES],
    /// Where each was found, as C strings.
    paths: [AtomicU8; PATH_BYTES],
}

/// Never 0.
fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value) | 1 << 63
}

fn is_trusted(generation: u32) -> bool {
    generation % 2 == 1
}

impl CodeFiles {
    /// The file's entry and its index. With `adds`, it gets one if there is room.
    fn entry(&self, facts: &Facts, adds: bool) -> Option<(usize, &Entry)> {
        let key = hash(facts.identity);
        for index in (key as usize % MAX_FILES..).take(MAX_PROBES).map(|index| index % MAX_FILES) {
            let entry = &self.entries[index];
            let mut found = entry.key.load(Acquire);
            if found == 0 && adds {
                found = entry.key.compare_exchange(0, key, AcqRel, Acquire).err().unwrap_or(key);
            }
            if found == key || found == 0 {
                return (found == key).then_some((index, entry));
            }
        }
        None
    }

    /// The version of the open `file`, unless it may be written at any time.
    pub fn trust(&self, file: i32, facts: &Facts) -> Option<u64> {
        if let Some(is_sealed) = files::is_sealed(file, facts) {
            return is_sealed.then_some(UNCHANGING);
        }
        let (index, entry) = self.entry(facts, true)?;
        let mut generation = entry.generation.load(Acquire);
        if is_trusted(generation) {
            self.check(entry, facts);
        } else {
            match files::writers(file) {
                Writers::None => {}
                Writers::Unknown if generation == 0 => {}
                _ => return None,
            }
            if entry.stamp.load(Relaxed) == 0 {
                self.add_path(entry, file)?;
            }
            entry.stamp.store(hash(facts.stamp), Relaxed);
            let _ = entry.generation.compare_exchange(generation, generation + 1, AcqRel, Acquire);
            generation += 1;
        }
        Some(u64::from(generation) << 32 | index as u64)
    }

    pub fn is_current(&self, version: u64) -> bool {
        let entry = &self.entries[version as usize % MAX_FILES];
        version == UNCHANGING || entry.generation.load(Acquire) == (version >> 32) as u32
    }

    /// The command is about to write to a file, unless it `is_refused`. Returns whether that ends a
    /// version of it.
    pub fn distrust(&self, facts: &Facts, is_refused: impl FnOnce() -> bool) -> bool {
        // If it is mapped later, only its entry can tell that it has a writer.
        let is_wanted = self.entry(facts, false).is_some() || facts.is_foreign();
        let Some((_, entry)) =
            (is_wanted && !is_refused()).then(|| self.entry(facts, true)).flatten()
        else {
            return false;
        };
        self.check(entry, facts);
        let end = |generation: u32| Some(generation.next_multiple_of(2).max(2));
        entry.generation.fetch_update(AcqRel, Acquire, end).is_ok_and(is_trusted)
    }

    /// `facts` must have been gathered before the call.
    fn check(&self, entry: &Entry, facts: &Facts) {
        if is_trusted(entry.generation.load(Acquire))
            && entry.stamp.load(Relaxed) != hash(facts.stamp)
        {
            self.has_changed.store(1, Release);
        }
    }

    /// Fails if there is no room. A file whose path cannot be told is not looked at again.
    fn add_path(&self, entry: &Entry, file: i32) -> Option<()> {
        let link = Text::<48>::format(format_args!("/proc/thread-self/fd/{file}"));
        let Ok(path) = sys::read_link::<PATH_MAX>(libc::AT_FDCWD, link.c_str()) else {
            return Some(());
        };
        let length = path.bytes().len() as u32 + 1;
        let take = |used: u32| Some(used + length).filter(|&end| end as usize <= PATH_BYTES);
        let start = self.paths_used.fetch_update(AcqRel, Acquire, take).ok()?;
        let places = self.paths[start as usize..].iter();
        places.zip(path.bytes()).for_each(|(place, &byte)| place.store(byte, Relaxed));
        entry.path.store(start + 1, Release);
        Some(())
    }

    /// Whether the file of `version` has changed since, if its path still leads to it. The answer
    /// holds only if that version [is current](CodeFiles::is_current) afterwards.
    pub fn has_changed(&self, version: u64) -> Option<bool> {
        let entry = &self.entries[version as usize % MAX_FILES];
        let start = entry.path.load(Acquire).checked_sub(1)?;
        let bytes = self.paths.get(start as usize..)?.iter().map(|byte| byte.load(Relaxed));
        let mut path = Text::<PATH_MAX>::new();
        bytes.take_while(|&byte| byte != 0).for_each(|byte| path.push(&[byte]));
        let facts = Facts::of(libc::AT_FDCWD, path.c_str(), 0).ok()?;
        (hash(facts.identity) == entry.key.load(Relaxed))
            .then(|| hash(facts.stamp) != entry.stamp.load(Acquire))
    }

    /// For the launcher: whether any file has changed while it was trusted.
    pub fn has_any_changed(&self) -> bool {
        let used = self.paths.iter().take(self.paths_used.load(Acquire) as usize);
        let bytes: Vec<u8> = used.map(|byte| byte.load(Relaxed)).collect();
        let paths = bytes.split_inclusive(|&byte| byte == 0).flat_map(CStr::from_bytes_with_nul);
        for path in paths {
            let look = || Facts::of(libc::AT_FDCWD, path, 0).ok();
            let Some((_, entry)) = look().and_then(|facts| self.entry(&facts, false)) else {
                continue;
            };
            // The command may be writing and trusting it anew meanwhile.
            let state = || (entry.generation.load(Acquire), entry.stamp.load(Acquire));
            let (generation, stamp) = state();
            let differs = |facts: Facts| {
                hash(facts.identity) == entry.key.load(Relaxed) && hash(facts.stamp) != stamp
            };
            if is_trusted(generation) && look().is_some_and(differs) && state().0 == generation {
                self.has_changed.store(1, Release);
            }
        }
        self.has_changed.load(Acquire) != 0
    }
}
