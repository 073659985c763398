//! What a host that does not see every change of code can do about that: have the caches
//! [audited](super::cache), and ask the kernel whether any protection has changed.

use std::ops::Range;

use super::address_space::EVERYWHERE;
use super::{Context, Host, Process};
use crate::arch::Trust;
use crate::arch::abi::PAGE;
use crate::os::maps;

impl<H: Host> Context<H> {
    /// How many lines of memory an audit of its cache compares.
    #[inline]
    pub fn audited_lines(&self) -> usize {
        // SAFETY: an audit may be read without the lock.
        unsafe { &(*self.arena.code()).cache.audit }.lines()
    }

    /// Audits its cache, with no need of the lock.
    ///
    /// # Safety
    /// Unless code `may_be_gone`, it must be as readable as at the last audit; and it must stay so.
    #[inline]
    pub unsafe fn passes_audit(&self, may_be_gone: bool) -> bool {
        // SAFETY: as above, and the caller's promise.
        unsafe { (*self.arena.code()).cache.audit.passes(may_be_gone) }
    }

    /// Whether the code that its cache can reach is sure to be executable still.
    ///
    /// # Safety
    /// A memory fault must lead to the engine, and no other thread may run if this `is_alone`.
    pub unsafe fn passes_probe(&self, process: &mut Process<H>, is_alone: bool) -> bool {
        // SAFETY: the caller's promise.
        unsafe { process.caches.of(self).cache.audit.passes_probe(is_alone) }
    }

    /// Says whether code that is mapped from files counts as fixed, even where it can be unloaded.
    pub fn trust_files(&mut self, process: &mut Process<H>, trusts_files: bool) {
        if std::mem::replace(&mut self.trusts_files, trusts_files) != trusts_files {
            let mut rest = EVERYWHERE;
            while let Some(range) = process.regions.first_with(Trust::Watched, &rest) {
                process.caches.of(self).cache.forget(&range);
                rest.start = range.end;
            }
        }
    }

    /// How many fragments parking its cache has to look at.
    pub fn fragments(&self) -> usize {
        // SAFETY: only this thread adds to them.
        unsafe { &(*self.arena.code()).cache }.len()
    }
}

impl<H: Host> Process<H> {
    /// Audits every cache and forgets the code that has changed. Says whether none had.
    pub fn passes_audit(&mut self) -> bool {
        let mut passes = true;
        loop {
            let changed = self.caches.all().find_map(|code| code.cache.audit.changed_page());
            let Some(page) = changed else { break };
            if std::mem::take(&mut passes) {
                self.forget_written_pages();
            }
            self.regions.forget(&(page..page + PAGE));
            self.caches.all().for_each(|code| code.cache.forget(&(page..page + PAGE)));
        }
        if !passes {
            self.check_protections();
        }
        passes
    }

    /// Forgets the code that is no longer executable, or has become writable or shared. Says
    /// whether the kernel could be asked.
    pub fn check_protections(&mut self) -> bool {
        // Once it is forgotten, nothing would tell that it was patched.
        self.forget_written_pages();
        let mut checked = 0;
        let forget = |process: &mut Self, range: Range<u64>, trusts: &[Trust]| {
            for &trust in trusts {
                while let Some(part) = process.regions.first_with(trust, &range) {
                    process.forget(part);
                }
            }
        };
        const ALL: &[Trust] = &[Trust::Fixed, Trust::Watched, Trust::Writable];
        let answered = maps::each(|area| {
            if area.rights[2] == b'x' {
                forget(self, checked..area.start, ALL);
                if &area.rights != b"r-xp" {
                    forget(self, area.start..area.end, &ALL[..2]);
                }
                self.regions.note_file(area.inode);
                checked = area.end;
            }
        });
        answered.inspect(|()| forget(self, checked..u64::MAX, ALL)).is_ok()
    }
}
