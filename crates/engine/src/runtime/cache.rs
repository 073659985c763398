//! A thread's fragments, and the links between them.
//!
//! Each thread has its own cache, so its code reaches its counters and spill slots by fixed
//! addresses. Only that thread adds to it; any may [`Cache::forget`] code, even while it runs.
//!
//! Invariants:
//! - Fragments lie in the order of their indices, and stay in place until the cache is cleared. So
//!   an address in one that was forgotten still tells what it was emitted from.
//! - An exit leads to its own stub, or to a live fragment in whose `incoming` chain it is.
//! - A fragment is *glued* if the one before runs straight into it. There is no jump to
//!   unlink then, so its death takes that one along.

use std::ops::Range;

use crate::arch::link::{self, JUMP_BYTES, JUMP_TABLE_ENTRIES, STUB_BYTES};
use crate::arch::{
    Counters, Entry, Exit, ExitKind, GROUP, MAX_CODE, MAX_EXITS, MAX_SAVED, MAX_STEPS, Output,
    Placement, Trace, Trust,
};
use crate::fixed::List;
use crate::os::invariant::invariant;

const FRAGMENTS: usize = 256 << 10;
pub const LINKS: usize = 512 << 10;
pub const CODE_BYTES: u64 = 32 << 20;
/// Executable memory: the fragments, then a stub for each link.
pub const EXECUTABLE_BYTES: u64 = CODE_BYTES + LINKS as u64 * STUB_BYTES;
/// The start of the code is in small pages, which is all that a short program touches. The rest is
/// in huge ones.
pub const SMALL_CODE_BYTES: u64 = 512 << 10;
pub const JUMP_TABLE_BYTES: u64 = 8 * JUMP_TABLE_ENTRIES as u64;
const FIRST_BUCKETS: usize = 2048;
/// Fragments per entry of [`Cache::bounds`]. Forgetting code looks only at the batches near it.
const BATCH: usize = 256;
const NO_BOUNDS: (u64, u64) = (u64::MAX, 0);

/// An index plus one, or 0 for none.
type Id = u32;

#[derive(Clone, Copy)]
pub struct Fragment {
    pub pc: u64,
    /// The guest's code that it copies lies within these distances of `pc`.
    reach: (i16, i16),
    /// From the start of the cache.
    origin: u32,
    saved: u32,
    /// The first of the links that lead here.
    incoming: Id,
    next_in_bucket: Id,
    /// Its first counter's place in a group, which decides where it marks.
    place_in_group: u8,
    pub entry: Entry,
    pub trust: Trust,
    flags: u8,
}

const ALIVE: u8 = 1;
/// The fragment before runs straight into this one.
const GLUED: u8 = 2;
const MARKS_DIRTY: u8 = 4;
const EXACT_FAULT_FLAGS: u8 = 8;

impl Fragment {
    fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// `bounds`, widened to hold the guest's code that it copies.
    fn widen(&self, (low, high): (u64, u64)) -> (u64, u64) {
        let at = |distance: i16| self.pc.wrapping_add(distance as u64);
        (low.min(at(self.reach.0)), high.max(at(self.reach.1)))
    }
}

#[derive(Clone, Copy)]
#[repr(C, packed(2))]
struct Link {
    pc: u64,
    jump_end: u32,
    /// The next link to the same fragment.
    next: Id,
    kind: ExitKind,
}

/// The fixed addresses of a cache.
#[derive(Clone, Copy)]
pub struct Addresses {
    pub code: u64,
    /// Where the jump table sends what it does not know.
    pub miss: u64,
    /// A stub puts its number at `exit_number` and jumps to `leave`.
    pub exit_number: u64,
    pub leave: u64,
}

#[repr(C)]
pub struct Cache {
    /// First, because it must be aligned to its size.
    jump_table: [u64; JUMP_TABLE_ENTRIES],
    /// How many fragments have joined each chain of the table, modulo 256.
    published: [u8; JUMP_TABLE_ENTRIES],
    addresses: Addresses,
    code_used: u64,
    /// Where every [`Entry::Indirect`] fragment has its entry, and the end of its jump for a miss.
    landing: (u64, u64),
    /// For each batch, addresses that enclose the sources of its live fragments.
    bounds: List<(u64, u64), { FRAGMENTS / BATCH }>,
    buckets: List<Id, FRAGMENTS>,
    fragments: List<Fragment, FRAGMENTS>,
    links: List<Link, LINKS>,
    constants: List<u64, LINKS>,
    saved: List<u8, { 8 << 20 }>,
}

impl Cache {
    pub fn init(&mut self, addresses: Addresses) {
        self.addresses = addresses;
        self.clear();
    }

    pub fn clear(&mut self) {
        self.jump_table.fill(self.addresses.miss);
        self.code_used = 0;
        self.bounds.clear();
        self.fragments.clear();
        self.links.clear();
        self.saved.clear();
        self.constants.clear();
        self.rehash(FIRST_BUCKETS);
    }

    pub fn jump_table(&self) -> u64 {
        self.jump_table.as_ptr() as u64
    }

    pub fn is_full(&self) -> bool {
        self.fragments.room() == 0
            || self.links.room() < MAX_EXITS
            || self.constants.room() < MAX_STEPS
            || self.saved.room() < MAX_SAVED
            || self.code_used + 64 + MAX_CODE as u64 > CODE_BYTES
    }

    fn bucket(&self, pc: u64) -> usize {
        (pc.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize & (self.buckets.len() - 1)
    }

    fn rehash(&mut self, buckets: usize) {
        self.buckets.clear();
        (0..buckets).for_each(|_| self.buckets.push(0));
        for index in 0..self.fragments.len() {
            if self.fragments[index].has(ALIVE) {
                self.hash(index);
            }
        }
    }

    fn hash(&mut self, index: usize) {
        let bucket = self.bucket(self.fragments[index].pc);
        self.fragments[index].next_in_bucket = self.buckets[bucket];
        self.buckets[bucket] = index as Id + 1;
    }

    pub fn find(&self, pc: u64, entry: Entry) -> Option<usize> {
        let mut id = self.buckets[self.bucket(pc)];
        while let Some(index) = (id as usize).checked_sub(1) {
            let fragment = &self.fragments[index];
            if fragment.pc == pc && fragment.entry == entry {
                return Some(index);
            }
            id = fragment.next_in_bucket;
        }
        None
    }

    pub fn entry_address(&self, fragment: usize) -> u64 {
        let fragment = &self.fragments[fragment];
        let offset = if fragment.entry == Entry::Indirect { self.landing.0 } else { 0 };
        self.addresses.code + u64::from(fragment.origin) + offset
    }

    fn stub(&self, link: usize) -> u64 {
        self.addresses.code + CODE_BYTES + link as u64 * STUB_BYTES
    }

    /// The link, not linked yet, whose jump is the last instruction in the cache.
    pub fn open_end(&self) -> Option<usize> {
        let link = self.links.len().checked_sub(1)?;
        let Exit { kind, jump_end, .. } = self.exit(link);
        // SAFETY: it is an exit's jump.
        let target = unsafe { link::unconditional_target(jump_end) };
        // After a system call the code that follows may be gone, so that exit must stay.
        let after_syscall =
            link.checked_sub(1).is_some_and(|before| self.exit(before).kind == ExitKind::Notice);
        (jump_end == self.addresses.code + self.code_used
            && matches!(kind, ExitKind::To(_))
            && target == Some(self.stub(link))
            && !after_syscall
            && self.fragments.last().is_some_and(|last| last.has(ALIVE)))
        .then_some(link)
    }

    /// Fills in where the next fragment goes. If it `glues`, that is over the jump of the
    /// [`Cache::open_end`], whose target it must be.
    pub fn place(&self, placement: &mut Placement, glues: bool, alignment: u64) {
        let offset = match glues {
            true => self.code_used - JUMP_BYTES,
            false => self.code_used.next_multiple_of(alignment),
        };
        placement.origin = self.addresses.code + offset;
        placement.first_stub = self.stub(self.links.len() - usize::from(glues));
        placement.first_constant = self.constants.as_ptr_range().end as u64;
    }

    /// Adds what was emitted for [`Cache::place`], linked to the fragments that exist. Returns its
    /// index and that of its first link.
    pub fn add(
        &mut self,
        trace: &Trace,
        placement: &Placement,
        counters: &Counters,
        glues: bool,
        out: &Output,
    ) -> (usize, usize) {
        let Addresses { code, exit_number, leave, .. } = self.addresses;
        self.links.truncate(self.links.len() - usize::from(glues));
        invariant!(placement.first_stub == self.stub(self.links.len()));
        invariant!(out.end() <= code + CODE_BYTES);
        let flag = |flag, is_set| if is_set { flag } else { 0 };
        let (index, first_link) = (self.fragments.len(), self.links.len());
        self.fragments.push(Fragment {
            pc: trace.pc,
            reach: trace.extent(),
            origin: (placement.origin - code) as u32,
            saved: self.saved.len() as u32,
            incoming: 0,
            next_in_bucket: 0,
            place_in_group: (counters.first % GROUP) as u8,
            entry: trace.entry,
            trust: trace.trust,
            flags: ALIVE
                | flag(GLUED, glues)
                | flag(MARKS_DIRTY, counters.dirty.is_some())
                | flag(EXACT_FAULT_FLAGS, placement.exact_fault_flags),
        });
        if index.is_multiple_of(BATCH) {
            self.bounds.push(NO_BOUNDS);
        }
        self.bounds[index / BATCH] = self.fragments[index].widen(self.bounds[index / BATCH]);
        if trace.entry == Entry::Indirect {
            self.landing = (out.entry - placement.origin, out.miss_end - placement.origin);
        }
        self.saved.extend(&trace.saved);
        self.constants.extend(&out.constants);
        self.hash(index);
        if self.fragments.len() > self.buckets.len() {
            self.rehash(self.buckets.len() * 2);
        }

        self.code_used = out.end() - code;
        // SAFETY: this part of the cache is not in use yet.
        unsafe { out.install(placement, first_link as u32, exit_number, leave) };
        for &Exit { kind, pc, jump_end } in out.exits.iter() {
            self.links.push(Link { pc, jump_end: (jump_end - code) as u32, next: 0, kind });
        }
        invariant!(self.links.is_whole() && self.saved.is_whole() && self.constants.is_whole());
        for (link, exit) in (first_link..).zip(out.exits.iter()) {
            if let ExitKind::To(entry) = exit.kind
                && let Some(target) = self.find(exit.pc, entry)
            {
                self.link(link, target);
            }
        }
        (index, first_link)
    }

    pub fn exit(&self, link: usize) -> Exit {
        let Link { pc, jump_end, kind, .. } = self.links[link];
        Exit { kind, pc, jump_end: self.addresses.code + u64::from(jump_end) }
    }

    /// The address of the guest's code where the fragment with this link starts.
    pub fn source_of(&self, link: usize) -> u64 {
        self.fragment_at(self.exit(link).jump_end - 1).map_or(0, |index| self.fragments[index].pc)
    }

    /// The exit whose stub holds `address`.
    pub fn exit_at(&self, address: u64) -> Option<Exit> {
        let link = (address.checked_sub(self.stub(0))? / STUB_BYTES) as usize;
        (link < self.links.len()).then(|| self.exit(link))
    }

    /// Makes an exit that leads to its stub lead straight to `target`.
    pub fn link(&mut self, link: usize, target: usize) {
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

    /// Puts an [`Entry::Indirect`] fragment at the head of its chain in the jump table.
    pub fn publish(&mut self, index: usize) {
        let (fragment, entry) = (self.fragments[index], self.entry_address(index));
        invariant!(fragment.entry == Entry::Indirect && fragment.has(ALIVE));
        let slot = link::jump_table_index(fragment.pc);
        let (head, published) = (&mut self.jump_table[slot], &mut self.published[slot]);
        *published = published.wrapping_add(1);
        // Page-aligned functions all fall into a few chains. A very long one is slower than a miss,
        // so it starts again.
        if *published == 0 {
            *head = self.addresses.miss;
        }
        // SAFETY: every such fragment has its jump for a miss there.
        unsafe {
            link::aim(self.addresses.code + u64::from(fragment.origin) + self.landing.1, *head)
        };
        *head = entry;
    }

    /// Makes the fragments that copy any of `range` unreachable. One that is running goes on to
    /// its next exit.
    pub fn forget(&mut self, range: &Range<u64>) {
        let overlaps = |(low, high)| low < range.end && high > range.start;
        for batch in 0..self.bounds.len() {
            if !overlaps(self.bounds[batch]) {
                continue;
            }
            self.bounds[batch] = NO_BOUNDS;
            for index in (batch * BATCH..self.fragments.len()).take(BATCH) {
                let fragment = self.fragments[index];
                if overlaps(fragment.widen(NO_BOUNDS)) {
                    self.remove(index);
                } else if fragment.has(ALIVE) {
                    self.bounds[batch] = fragment.widen(self.bounds[batch]);
                }
            }
        }
    }

    /// Makes every exit lead to the engine again. The fragments stay.
    pub fn unlink_all(&mut self) {
        for index in 0..self.fragments.len() {
            if self.fragments[index].has(ALIVE) {
                self.unlink_incoming(index);
            }
        }
    }

    pub fn forget_all(&mut self) {
        self.forget(&(0..u64::MAX));
    }

    /// Makes a fragment unreachable, with those that run into it.
    pub fn remove(&mut self, mut index: usize) {
        while self.fragments[index].has(ALIVE) {
            self.fragments[index].flags &= !ALIVE;
            self.unlink(index);
            index -= usize::from(self.fragments[index].has(GLUED));
        }
    }

    fn unlink_incoming(&mut self, index: usize) {
        let fragment = self.fragments[index];
        let mut id = std::mem::take(&mut self.fragments[index].incoming);
        while let Some(link) = (id as usize).checked_sub(1) {
            // SAFETY: it is an exit's jump.
            unsafe { link::aim(self.exit(link).jump_end, self.stub(link)) };
            id = self.links[link].next;
        }
        if fragment.entry == Entry::Indirect {
            // The rest of the chain is published again as it is missed.
            let head = &raw mut self.jump_table[link::jump_table_index(fragment.pc)];
            // SAFETY: it is our own entry. One store, as the cache's thread may be jumping through
            // it.
            unsafe { head.write_volatile(self.addresses.miss) };
        }
    }

    fn unlink(&mut self, index: usize) {
        self.unlink_incoming(index);
        let fragment = self.fragments[index];
        let bucket = self.bucket(fragment.pc);
        let mut before = self.buckets[bucket] as usize - 1;
        if before == index {
            self.buckets[bucket] = fragment.next_in_bucket;
            return;
        }
        while self.fragments[before].next_in_bucket as usize != index + 1 {
            before = self.fragments[before].next_in_bucket as usize - 1;
        }
        self.fragments[before].next_in_bucket = fragment.next_in_bucket;
    }

    /// The fragment, alive or not, that holds `address`.
    pub fn fragment_at(&self, address: u64) -> Option<usize> {
        let offset = address.checked_sub(self.addresses.code).filter(|&at| at < self.code_used)?;
        self.fragments
            .partition_point(|fragment| u64::from(fragment.origin) <= offset)
            .checked_sub(1)
    }

    pub fn fragment(&self, index: usize) -> &Fragment {
        &self.fragments[index]
    }

    /// What a fragment was emitted from: returns its saved trace, and puts `placement` and
    /// `counters` as they were then, in all that affects the length of an instruction.
    pub fn recall(
        &self,
        index: usize,
        placement: &mut Placement,
        counters: &mut Counters,
    ) -> &[u8] {
        let fragment = &self.fragments[index];
        placement.origin = self.addresses.code + u64::from(fragment.origin);
        placement.exact_fault_flags = fragment.has(EXACT_FAULT_FLAGS);
        counters.first = fragment.place_in_group.into();
        counters.dirty = counters.dirty.filter(|_| fragment.has(MARKS_DIRTY));
        let end = self.fragments.get(index + 1).map_or(self.saved.len(), |next| next.saved as _);
        &self.saved[fragment.saved as usize..end]
    }
}
