//! The files of a command's running programs, which the launcher holds for them.
//!
//! Linux lets only a privileged process say which file it runs. For any other, the launcher keeps
//! that file open, so that it can be reached whatever becomes of its name.
//!
//! A process shows that it runs a file by a lock on one byte of the ledger. The lock lasts as long
//! as its mappings of the ledger do: through `fork`, and up to any kind of exit or `exec`.
//!
//! Invariant: a process takes its lock before it looks for an entry, and the launcher withdraws an
//! entry before it looks for locks. So no entry that is in use is freed.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};

use crate::os::sys::{self, File, syscall};

const MAX_PROGRAMS: usize = 1024;
/// How long a process waits for the launcher, which may have been stopped, in milliseconds.
const PATIENCE: i64 = 999;

const FREE: u32 = 0;
/// Someone is writing the entry.
const BUSY: u32 = 1;
const ASKED: u32 = 2;
const ANSWERED: u32 = 3;

#[repr(C)]
struct Entry {
    state: AtomicU32,
    /// The asker's descriptor, and then the launcher's, or -1.
    descriptor: AtomicI32,
    /// The asker's number in `/proc`.
    process: AtomicU64,
    /// Hashes of the file's identity and of its path, as each hard link shows a name of its own.
    file: AtomicU64,
    path: AtomicU64,
}

/// Part of the ledger. Zeroed memory is empty.
#[repr(C)]
pub struct Programs {
    used: AtomicU32,
    /// Changes when the launcher has something to do.
    requests: AtomicU32,
    /// Not 0 once the launcher answers no more.
    is_closed: AtomicU32,
    entries: [Entry; MAX_PROGRAMS],
}

/// FNV-1a, cut to be an offset in a file.
fn hash(bytes: &[u8]) -> u64 {
    let mix = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, mix) >> 2
}

fn hash_of(identity: [u64; 2]) -> u64 {
    hash(identity.map(u64::to_ne_bytes).as_flattened())
}

/// Makes a request about the lock on the byte at `offset`, and returns the kind that it leaves.
fn lock(ledger: &File, request: i32, kind: i32, offset: u64) -> i32 {
    let (l_type, l_start) = (kind as i16, offset as i64);
    let mut lock = libc::flock { l_type, l_whence: 0, l_start, l_len: 1, l_pid: 0 };
    // SAFETY: the kernel writes only to the local.
    let result = unsafe { syscall!(SYS_fcntl, ledger.0, request, &raw mut lock) };
    result.map_or(libc::F_UNLCK, |_| lock.l_type.into())
}

fn is_locked(ledger: &File, offset: u64) -> bool {
    lock(ledger, libc::F_OFD_GETLK, libc::F_WRLCK, offset) != libc::F_UNLCK
}

impl Programs {
    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().take(self.used.load(SeqCst) as usize)
    }

    pub fn is_empty(&self) -> bool {
        self.used.load(SeqCst) == 0
    }

    /// Notes that this process runs the file with this `identity` and `path`, as long as it keeps a
    /// mapping of `ledger`. Returns the launcher's descriptor for it. `own` gives this process's
    /// number in `/proc` and its descriptor.
    pub fn run(
        &self,
        ledger: &File,
        (identity, path): ([u64; 2], &[u8]),
        own: impl FnOnce() -> Option<(u64, i32)>,
    ) -> Option<i32> {
        let (file, path) = (hash_of(identity), hash(path));
        lock(ledger, libc::F_OFD_SETLK, libc::F_RDLCK, file);
        let is_ready = |entry: &&Entry| {
            entry.state.load(SeqCst) == ANSWERED
                && (entry.file.load(SeqCst), entry.path.load(SeqCst)) == (file, path)
        };
        let entry = self.entries().find(is_ready).or_else(|| self.ask(own()?, file, path))?;
        Some(entry.descriptor.load(SeqCst)).filter(|&descriptor| descriptor >= 0)
    }

    fn ask(&self, (process, descriptor): (u64, i32), file: u64, path: u64) -> Option<&Entry> {
        let claim = |(_, entry): &(u32, &Entry)| {
            entry.state.compare_exchange(FREE, BUSY, SeqCst, SeqCst).is_ok()
        };
        let (count, entry) = (1..).zip(&self.entries).find(claim)?;
        self.used.fetch_max(count, SeqCst);
        entry.descriptor.store(descriptor, SeqCst);
        entry.process.store(process, SeqCst);
        entry.file.store(file, SeqCst);
        entry.path.store(path, SeqCst);
        entry.state.store(ASKED, SeqCst);
        self.requests.fetch_add(1, SeqCst);
        sys::wake(&self.requests);
        if self.is_closed.load(SeqCst) == 0 {
            sys::wait(&entry.state, ASKED, PATIENCE);
        }
        (entry.state.load(SeqCst) != ASKED).then_some(entry)
    }

    /// Whether some process runs the file with this `identity`. `ledger` is called only if one has.
    pub fn is_running(&self, identity: [u64; 2], ledger: impl FnOnce() -> Option<File>) -> bool {
        let file = hash_of(identity);
        self.entries().any(|entry| entry.file.load(SeqCst) == file)
            && ledger().is_some_and(|ledger| is_locked(&ledger, file))
    }

    /// For the launcher: answers requests until it is closed, and lets go of each file within a
    /// `period` of milliseconds after its last process. `open` is given what [`Programs::run`] was.
    pub fn serve(&self, ledger: &File, period: i64, open: impl Fn(u64, i32) -> Option<File>) {
        let mut held: Vec<Option<File>> = Vec::new();
        let mut last_sweep = std::time::Instant::now();
        loop {
            let requests = self.requests.load(SeqCst);
            let is_closed = self.is_closed.load(SeqCst) != 0;
            let sweeps = last_sweep.elapsed().as_millis() >= period as u128;
            if sweeps {
                last_sweep = std::time::Instant::now();
            }
            held.resize_with(self.entries().count().max(held.len()), || None);
            for (entry, held) in self.entries.iter().zip(&mut held) {
                match entry.state.load(SeqCst) {
                    ASKED => *held = entry.answer(&open),
                    ANSWERED if sweeps && entry.withdraw(ledger) => *held = None,
                    _ => {}
                }
            }
            if is_closed {
                return;
            }
            sys::wait(&self.requests, requests, period);
        }
    }

    pub fn close(&self) {
        self.is_closed.store(1, SeqCst);
        self.requests.fetch_add(1, SeqCst);
        sys::wake(&self.requests);
    }
}

impl Entry {
    fn answer(&self, open: impl Fn(u64, i32) -> Option<File>) -> Option<File> {
        let is_meant = |file: &File| file.identity().map(hash_of) == Some(self.file.load(SeqCst));
        let file = open(self.process.load(SeqCst), self.descriptor.load(SeqCst)).filter(is_meant);
        self.descriptor.store(file.as_ref().map_or(-1, |file| file.0), SeqCst);
        self.state.store(ANSWERED, SeqCst);
        sys::wake(&self.state);
        file
    }

    /// Frees the entry if no process runs its file, and says whether it has.
    fn withdraw(&self, ledger: &File) -> bool {
        self.state.store(BUSY, SeqCst);
        let is_unused = !is_locked(ledger, self.file.load(SeqCst));
        self.state.store(if is_unused { FREE } else { ANSWERED }, SeqCst);
        is_unused
    }
}
