//! The exits of fragments, and where they lead.
//!
//! Invariant: an exit leads to its own stub, or to a live fragment in whose `incoming` chain it is.

use super::fragment::{ALIVE, PARKED};
use super::{Cache, Id, LINKS};
use crate::arch::abi::PAGE;
use crate::arch::link::{self, STUB_BYTES};
use crate::arch::{Exit, ExitKind};
use crate::os::invariant::invariant;
use crate::os::sys;

/// A jump back by less than this may close a tight loop.
const LOOP_BYTES: u64 = 128;

#[derive(Clone, Copy)]
#[repr(C, packed(2))]
pub(super) struct Link {
    pub pc: u64,
    jump_end: u32,
    /// The next link to the same fragment.
    next: Id,
    kind: ExitKind,
    leads_back: bool,
}

impl Cache {
    /// Adds the exits of the fragment for `start`, linked to the fragments that exist.
    #[inline]
    pub(super) fn add_links(&mut self, start: u64, exits: &[Exit]) {
        let (code, first_link) = (self.code(), self.links.len());
        for &Exit { kind, pc, jump_end } in exits {
            let (jump_end, leads_back) =
                ((jump_end - code) as u32, start.wrapping_sub(pc) < LOOP_BYTES);
            self.links.push(Link { pc, jump_end, next: 0, kind, leads_back });
        }
        self.write_stubs();
        for (link, exit) in (first_link..).zip(exits) {
            if let ExitKind::To(entry) = exit.kind
                && let Some(target) = self.find(exit.pc, entry)
                && !self.fragments[target].has(PARKED)
            {
                self.link(link, target);
            }
        }
    }

    /// Gives every exit its stub. They are written a page at a time, since a write near code that
    /// has just run stalls the processor.
    pub(super) fn write_stubs(&mut self) {
        let needed = self.links.len() as u64;
        if needed > self.stubs_written {
            let end = ((needed * STUB_BYTES).next_multiple_of(PAGE) / STUB_BYTES).min(LINKS as u64);
            sys::populate(&(self.stub(end as usize - 1)..self.stub(self.stubs_written as usize)));
            // SAFETY: no exit leads to these yet.
            unsafe { self.addresses.stubs.write(self.stub(0), self.stubs_written..end) };
            self.stubs_written = end;
        }
    }

    pub(super) fn stub(&self, link: usize) -> u64 {
        self.addresses.layout.exit_stub(link)
    }

    /// The link, not linked yet, whose jump is the last instruction in the cache.
    pub fn open_end(&self) -> Option<usize> {
        let link = self.links.len().checked_sub(1)?;
        let Exit { kind, jump_end, .. } = self.exit(link);
        // After a system call the code that follows may be gone, so that exit must stay.
        let after_syscall =
            link.checked_sub(1).is_some_and(|before| self.exit(before).kind == ExitKind::Notice);
        (jump_end == self.code() + self.code_used
            && matches!(kind, ExitKind::To(_))
            && self.is_unlinked(link)
            // SAFETY: it is an exit's jump.
            && unsafe { link::is_unconditional(jump_end) }
            && !after_syscall
            && self.fragments.last().is_some_and(|last| last.has(ALIVE)))
        .then_some(link)
    }

    fn is_unlinked(&self, link: usize) -> bool {
        // SAFETY: it is an exit's jump.
        unsafe { link::target(self.exit(link).jump_end) == self.stub(link) }
    }

    pub fn exit(&self, link: usize) -> Exit {
        let Link { pc, jump_end, kind, .. } = self.links[link];
        Exit { kind, pc, jump_end: self.code() + u64::from(jump_end) }
    }

    pub fn known_exit(&self, link: usize) -> Option<Exit> {
        (link < self.links.len()).then(|| self.exit(link))
    }

    /// Whether an exit may close a tight loop.
    pub fn leads_back(&self, link: usize) -> bool {
        self.links[link].leads_back
    }

    /// The exit whose stub holds `address`.
    pub fn exit_at(&self, address: u64) -> Option<Exit> {
        self.known_exit(self.addresses.layout.link_at(address)?)
    }

    /// Makes an exit lead straight to `target`, unless another thread just has.
    pub fn link_once(&mut self, link: usize, target: usize) {
        if self.is_unlinked(link) {
            self.link(link, target);
        }
    }

    #[inline]
    fn link(&mut self, link: usize, target: usize) {
        let (exit, fragment) = (self.exit(link), &self.fragments[target]);
        invariant!(
            exit.kind == ExitKind::To(fragment.entry)
                && exit.pc == fragment.pc
                && fragment.has(ALIVE)
        );
        self.links[link].next = fragment.incoming;
        self.fragments[target].incoming = link as Id + 1;
        // SAFETY: it is an exit's jump.
        unsafe { link::aim(exit.jump_end, self.entry_address(target)) };
    }

    pub(super) fn unlink_incoming(&mut self, index: usize) {
        let mut id = std::mem::take(&mut self.fragments[index].incoming);
        while let Some(link) = (id as usize).checked_sub(1) {
            // SAFETY: it is an exit's jump.
            unsafe { link::aim(self.exit(link).jump_end, self.stub(link)) };
            id = self.links[link].next;
        }
        self.unpublish(index);
    }
}
