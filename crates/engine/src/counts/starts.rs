//! The programs of a command that are being started: they have left the engine by `exec`, and have
//! not reached their first instruction.
//!
//! Invariant: a start is noted before the `exec` and taken back only at that instruction, or once a
//! loss stands for it. So one that fails on the way is never read as a count.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use crate::os::sys;

const GROUPS: usize = 64;

/// Part of the ledger. Zeroed memory is empty.
#[repr(C)]
pub struct Starts {
    /// By the inode of the program's file.
    pending: [AtomicU32; GROUPS],
    /// How often the command has sent SIGKILL. Each may have ended a start that had nothing wrong
    /// with it, and nothing to count yet.
    kills: AtomicU32,
}

impl Starts {
    fn of(&self, inode: u64) -> &AtomicU32 {
        &self.pending[inode as usize % GROUPS]
    }

    pub fn begin(&self, inode: u64) {
        self.of(inode).fetch_add(1, SeqCst);
    }

    pub fn end(&self, inode: u64) {
        self.of(inode).fetch_sub(1, SeqCst);
    }

    pub fn note_kill(&self) {
        self.kills.fetch_add(1, SeqCst);
    }

    pub fn is_empty(&self) -> bool {
        self.pending.iter().all(|pending| pending.load(SeqCst) == 0)
    }

    /// Whether any is on its way, besides those that may have been killed.
    pub fn is_under_way(&self) -> bool {
        let pending = self.pending.iter().map(|pending| u64::from(pending.load(SeqCst)));
        pending.sum::<u64>() > self.kills.load(SeqCst).into()
    }

    /// Waits a while for the starts of the program with this `inode`.
    pub fn wait_for(&self, inode: u64) {
        sys::poll(200, || self.of(inode).load(SeqCst) == 0);
    }

    /// Waits a while for those that are on their way, and says whether any has failed.
    pub fn has_failed(&self) -> bool {
        !sys::poll(2000, || !self.is_under_way())
    }
}
