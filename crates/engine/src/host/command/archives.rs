//! Keeps an [archive](crate::runtime::cache) of each program that the command runs more than once.
//!
//! The second run leaves one as it ends; or the first, once the command has shown itself to be a
//! script or a build. Each later run starts from that, and replaces it if it has added much.
//!
//! They lie in a file in the launcher's memory, which goes with it. Unlike the
//! ledger it is never mapped. So only a process that could debug the launcher can write there, and
//! not one that has given up its privileges.
//!
//! Invariant: an archive is read and written under a lock, and has its key only while it is whole.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::hooks::{Context, Process};
use super::launcher::Launcher;
use crate::counts::ledger::{Ledger, PROGRAMS};
use crate::os::seccomp;
use crate::os::sys::{self, File, syscall};
use crate::runtime::ARCHIVE_PARTS;

/// No archive is added to a file that has so much.
const MOST_BYTES: i64 = 256 << 20;
/// Each program has its place in the file, with room for a full cache.
const PLACE_BYTES: u64 = 128 << 20;
/// Entries of the ledger among which a program has its own.
const WAYS: usize = 8;
/// Once programs have run again so often, a new one is expected to as well.
const MANY_RERUNS: u32 = 8;

/// A program whose cache is recorded.
#[derive(Clone, Copy)]
pub struct Program {
    key: u64,
    place: usize,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Header {
    key: u64,
    lengths: [u64; ARCHIVE_PARTS],
    /// The slot of the ledger that has the weights of its counters, and how many there are.
    slot: u32,
    counters: u32,
}

impl Header {
    fn bytes(start: u64) -> Range<u64> {
        start..start + size_of::<Self>() as u64
    }
}

/// The process is about to run the program in `file`, and has translated nothing yet.
pub fn start(context: &mut Context, process: &mut Process, file: &File) -> Option<()> {
    let ledger = context.host().ledger;
    let status = file.status().ok().filter(|_| {
        !context.has_models() && !context.records_origins && context.stacks.is_none()
    })?;
    let version =
        [status.st_dev, status.st_ino, status.st_mtime as u64, status.st_mtime_nsec as u64];
    let key = version
        .iter()
        .fold(0, |key: u64, word| (key.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15))
        | 1;
    let program = Program { key, place: place_of(ledger, key)? };
    context.hosted.program = Some(program);
    context.start_recording(process);

    (ledger.archives[program.place].counters.load(Relaxed) != 0).then_some(())?;
    let (store, slot) =
        (Store::open(context.host().launcher, program, libc::F_RDLCK)?, context.hosted.slot?);
    let header = store.header().filter(|header| header.key == key)?;
    // SAFETY: only this command's processes write the file, and they all have the same engine.
    if unsafe { context.import(process, header.lengths, |parts| store.read(parts)) } {
        ledger.inherit(slot, &mut context.table, header.slot, header.counters);
    }
    Some(())
}

/// The place of a program that is likely to run again. Notes that it has run.
fn place_of(ledger: &Ledger, key: u64) -> Option<usize> {
    let first = (key >> 32) as usize % (PROGRAMS / WAYS) * WAYS;
    let ways = &ledger.archives[first..][..WAYS];
    if let Some(way) = ways.iter().position(|way| way.key.load(Relaxed) == key) {
        ledger.reruns.fetch_add(1, Relaxed);
        return Some(first + way);
    }
    let without_archive = (0..WAYS).filter(|&way| ways[way].counters.load(Relaxed) == 0);
    let way = without_archive.min_by_key(|&way| ways[way].key.load(Relaxed) != 0)?;
    ways[way].key.store(key, Relaxed);
    // An archive keeps its place for good, so most are left for programs that have rerun.
    (way < WAYS / 4 && ledger.reruns.load(Relaxed) >= MANY_RERUNS).then_some(first + way)
}

/// The program is about to end.
pub fn finish(context: &mut Context, process: &mut Process) -> Option<()> {
    let (ledger, program, slot) =
        (context.host().ledger, context.hosted.program?, context.hosted.slot?);
    let (known, counters) = (&ledger.archives[program.place], context.table.weights.len() as u32);
    let archived = known.counters.load(Relaxed);
    (counters > archived + archived / 32 && known.key.load(Relaxed) == program.key).then_some(())?;
    // If this attempt fails, the next run need not make another.
    known.counters.store(counters, Relaxed);

    let store =
        Store::open(context.host().launcher, program, libc::F_WRLCK).filter(Store::has_room)?;
    let parts = context.export(process)?;
    if let Some(old) = store.header().filter(|old| old.key != 0) {
        store.set_header(&Header::default())?;
        ledger.release(old.slot);
    }
    let lengths = parts.clone().map(|part| part.end - part.start);
    store.transfer(libc::SYS_pwritev, size_of::<Header>(), parts)?;
    ledger.retain(slot);
    store.set_header(&Header { key: program.key, lengths, slot, counters })
}

/// One program's place in the file, locked.
struct Store {
    file: File,
    start: u64,
}

impl Store {
    fn open(launcher: &Launcher, program: Program, lock: i32) -> Option<Self> {
        // A sandbox may deny any of the calls for it.
        (!seccomp::is_in_force()).then_some(())?;
        let file = launcher.open(launcher.archives, libc::O_RDWR | libc::O_CLOEXEC).ok()?;
        let start = program.place as u64 * PLACE_BYTES;
        let range = libc::flock {
            l_type: lock as i16,
            l_whence: 0,
            l_start: start as i64,
            l_len: 1,
            l_pid: 0,
        };
        // SAFETY: the kernel only reads the range.
        unsafe { syscall!(SYS_fcntl, file.0, libc::F_OFD_SETLK, &raw const range) }.ok()?;
        Some(Self { file, start })
    }

    /// Writing past the limit on a file's size would raise a signal.
    fn has_room(&self) -> bool {
        let mut limit = [0_u64; 2];
        // SAFETY: the kernel writes the two words.
        let _ = unsafe { syscall!(SYS_prlimit64, 0, libc::RLIMIT_FSIZE, 0, limit.as_mut_ptr()) };
        limit[0] >= self.start + PLACE_BYTES
            && self.file.status().is_ok_and(|status| 512 * status.st_blocks < MOST_BYTES)
    }

    fn header(&self) -> Option<Header> {
        let mut header = Header::default();
        let start = &raw mut header as u64;
        self.transfer(libc::SYS_preadv, 0, [Header::bytes(start)])?;
        Some(header)
    }

    fn set_header(&self, header: &Header) -> Option<()> {
        let start = std::ptr::from_ref(header) as u64;
        self.transfer(libc::SYS_pwritev, 0, [Header::bytes(start)])
    }

    fn read(&self, parts: [Range<u64>; ARCHIVE_PARTS]) -> bool {
        parts.iter().for_each(sys::populate);
        self.transfer(libc::SYS_preadv, size_of::<Header>(), parts).is_some()
    }

    /// Reads or writes all of `parts`, which are the engine's own memory.
    fn transfer<const N: usize>(
        &self,
        call: libc::c_long,
        offset: usize,
        parts: [Range<u64>; N],
    ) -> Option<()> {
        let vectors = parts.map(|part| [part.start, part.end - part.start]);
        let arguments =
            [self.file.0 as u64, vectors.as_ptr() as u64, N as u64, self.start + offset as u64];
        // SAFETY: the caller has lent the memory.
        let done = unsafe { sys::raw(call as u64, &arguments) };
        (done == Ok(vectors.iter().map(|[_, length]| length).sum())).then_some(())
    }
}
