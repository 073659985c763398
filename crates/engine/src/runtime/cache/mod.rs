//! Holds fragments: adds them, and forgets them.
//!
//! A cache serves one thread, whose counters and spill slots its code reaches by fixed addresses,
//! or [several](super::sharing). Any thread may [`Cache::forget`] code, even while it runs.
//!
//! Invariants:
//! - Fragments lie in the order of their indices, and stay in place until the cache is cleared. So
//!   an address in one that was forgotten still tells what it was emitted from.
//! - A fragment is *glued* if the one before runs straight into it. There is no jump to
//!   unlink then, so its death takes that one along.

mod archive;
mod audit;
mod bounds;
mod forks;
mod fragment;
mod index;
mod layout;
mod links;

use std::ops::Range;

use archive::Archive;
pub use archive::PARTS as ARCHIVE_PARTS;
use audit::Audit;
use forks::Forks;
use fragment::*;
pub use layout::Layout;
use layout::{CODE_BYTES, Extent, Movable};
use links::Link;

use self::bounds::Bounds;
use crate::arch::link::{self, ExitStubs, JUMP_BYTES, JUMP_TABLE_ENTRIES};
use crate::arch::{
    Counters, Entry, MAX_CODE, MAX_EXITS, MAX_SAVED, MAX_STEPS, Output, Placement, Trace,
};
use crate::fixed::List;
use crate::os::invariant::invariant;
use crate::os::sys;

const FRAGMENTS: usize = 256 << 10;
pub const LINKS: usize = 512 << 10;
/// The lists start with room for so many fragments, which fills their first place.
const FIRST_FRAGMENTS: usize = 9 << 10;
/// Of its movable lists, so many grow by themselves. The others follow from the fragments.
const LISTS: usize = 5;
/// Fragments per entry of [`Cache::bounds`]. Forgetting code looks only at the batches near it.
const BATCH: usize = 256;

/// An index plus one, or 0 for none.
type Id = u32;

/// The fixed addresses of a cache.
#[derive(Clone, Copy)]
pub struct Addresses {
    pub layout: Layout,
    /// Where the jump table sends what it does not know.
    pub miss: u64,
    pub stubs: ExitStubs,
}

/// Where every [`Entry::Indirect`] fragment has its entry, and the end of its jump for a miss.
#[derive(Clone, Copy)]
struct Landing {
    entry: u64,
    miss_end: u64,
}

#[repr(C)]
pub struct Cache {
    /// A bit for each chain whose head has run often, and when that was last looked at.
    busy_heads: [u64; JUMP_TABLE_ENTRIES / 64],
    sorted_at: u64,
    addresses: Addresses,
    code_used: u64,
    /// How many exits have stubs.
    stubs_written: u64,
    forks: Forks,
    landing: Landing,
    /// Otherwise the audit is never touched, which saves its pages.
    is_audited: bool,
    /// For each batch, addresses that enclose the sources of its live fragments.
    bounds: Movable<Bounds>,
    buckets: Movable<Id>,
    fragments: Movable<Fragment>,
    links: Movable<Link>,
    saved: Movable<u8>,
    archive: Archive,
    /// Code reads these, so they cannot move.
    constants: List<u64, LINKS>,
    pub audit: Audit,
}

impl Cache {
    pub fn init(&mut self, addresses: Addresses) {
        self.addresses = addresses;
        self.bounds = Movable::new(0, FRAGMENTS / BATCH + 1, 1);
        self.buckets = Movable::new(0, FRAGMENTS, 0);
        self.fragments = Movable::new(FIRST_FRAGMENTS, FRAGMENTS, 1);
        self.links = Movable::new(2 * FIRST_FRAGMENTS, LINKS, MAX_EXITS);
        self.saved = Movable::new(26 * FIRST_FRAGMENTS, 8 << 20, MAX_SAVED);
        self.archive.init();
        self.reserve(|_, _| 0);
        invariant!((self.buckets.as_ptr() as u64) < self.code());
        sys::populate(&addresses.layout.jump_table());
        self.clear();
    }

    pub fn clear(&mut self) {
        let miss = self.addresses.miss;
        self.heads_mut().fill(miss);
        (self.code_used, self.forks) = (0, Forks::default());
        self.bounds.truncate(0);
        self.fragments.truncate(0);
        self.links.truncate(0);
        self.saved.truncate(0);
        self.constants.clear();
        self.archive.stop();
        if self.is_audited {
            self.audit.clear();
        }
        self.rehash(0);
    }

    #[inline]
    fn lists(&mut self) -> [&mut Extent; LISTS + 2] {
        [
            &mut self.fragments.extent,
            &mut self.links.extent,
            &mut self.saved.extent,
            &mut self.archive.runs.extent,
            &mut self.archive.fixups.extent,
            &mut self.bounds.extent,
            &mut self.buckets.extent,
        ]
    }

    /// Says whether there is room for any fragment, once the lists have grown as far as they can.
    #[inline]
    pub fn make_room(&mut self) -> bool {
        (!self.lists().iter().any(|list| list.is_short()) || self.grow())
            && (!self.is_audited || self.audit.has_room())
            && self.constants.room() >= MAX_STEPS
            && self.code_used + 64 + MAX_CODE as u64 <= CODE_BYTES
    }

    #[cold]
    fn grow(&mut self) -> bool {
        self.reserve(|_, list| list.length + list.length / 2);
        !self.lists().iter().any(|list| list.is_short())
    }

    /// Gives each of the first [`LISTS`] room for so many `items`, and for one more fragment.
    fn reserve(&mut self, items: impl Fn(usize, &Extent) -> usize) {
        let fragments = items(0, &self.fragments.extent).max(FIRST_FRAGMENTS);
        let (layout, others) =
            (self.addresses.layout, [fragments / BATCH + 1, 1 << fragments.ilog2()]);
        layout.spread(self.lists(), |index, list| {
            list.margin
                + index.checked_sub(LISTS).map_or_else(|| items(index, list), |at| others[at])
        });
    }

    #[inline]
    pub fn entry_address(&self, fragment: usize) -> u64 {
        let fragment = &self.fragments[fragment];
        let offset = if fragment.entry == Entry::Indirect { self.landing.entry } else { 0 };
        self.code() + u64::from(fragment.origin) + offset
    }

    #[inline]
    fn code(&self) -> u64 {
        self.addresses.layout.code()
    }

    /// Fills in where the next fragment, for `pc`, goes. If it `glues`, that is over the jump of the
    /// [`Cache::open_end`], whose target it must be.
    pub fn place(&self, placement: &mut Placement, pc: u64, glues: bool, alignment: u64) {
        let offset = match glues {
            true => self.code_used - JUMP_BYTES,
            false => self.code_used.next_multiple_of(alignment),
        };
        placement.origin = self.code() + offset;
        placement.is_near = self.is_near(pc);
        placement.prefetched_table = self.table_if(self.fragments.len() >= index::CROWDED);
        placement.first_stub = self.stub(self.links.len() - usize::from(glues));
        placement.first_constant = self.constants.as_ptr_range().end as u64;
    }

    pub fn is_near(&self, pc: u64) -> bool {
        link::is_near(pc, self.code())
    }

    fn table_if(&self, is_wanted: bool) -> u64 {
        if is_wanted { self.addresses.layout.jump_table().start } else { 0 }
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
        let code = self.code();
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
            first_counter: counters.first as u32,
            entry: trace.entry,
            trust: trace.trust,
            flags: ALIVE
                | flag(GLUED, glues)
                | flag(PREFETCHES, placement.prefetched_table != 0)
                | flag(STARTS_FUNCTION, trace.starts_function)
                | flag(ENDS_IN_TAIL_CALL, trace.ends_in_tail_call)
                | flag(NEAR, placement.is_near)
                | flag(MARKS_DIRTY, counters.dirty.is_some())
                | flag(EXACT_FAULT_FLAGS, placement.exact_fault_flags),
        });
        if index.is_multiple_of(BATCH) {
            self.bounds.push(Bounds::EMPTY);
        }
        self.bounds[index / BATCH].add(&self.fragments[index].source());
        if trace.entry == Entry::Indirect {
            let [entry, miss_end] = [out.entry, out.miss_end].map(|at| at - placement.origin);
            self.landing = Landing { entry, miss_end };
        }
        self.saved.extend(&trace.saved);
        if self.is_audited {
            self.audit.add(trace);
        }
        self.constants.extend(&out.constants);
        self.hash(index);
        if self.fragments.len() > self.buckets.len()
            && 2 * self.buckets.len() <= self.buckets.capacity()
        {
            self.rehash(self.fragments.len());
        }

        self.code_used = out.end() - code;
        // SAFETY: this part of the cache is not in use yet.
        unsafe { out.install() };
        invariant!(self.constants.is_whole());
        self.add_links(trace.pc, &out.exits);
        (index, first_link)
    }

    /// Makes the fragments that copy any of `range` unreachable. One that is running goes on to
    /// its next exit.
    pub fn forget(&mut self, range: &Range<u64>) {
        self.archive.forget(range);
        if self.is_audited {
            self.audit.forget(range);
        }
        for batch in 0..self.bounds.len() {
            if !self.bounds[batch].may_overlap(range) {
                continue;
            }
            let mut bounds = Bounds::EMPTY;
            for index in (batch * BATCH..self.fragments.len()).take(BATCH) {
                let fragment = self.fragments[index];
                if fragment.copies(range) {
                    self.remove(index);
                } else if fragment.has(ALIVE) {
                    bounds.add(&fragment.source());
                }
            }
            self.bounds[batch] = bounds;
        }
    }

    /// Whether a live fragment may copy any of `range`.
    pub fn copies(&self, range: &Range<u64>) -> bool {
        self.fragments.iter().any(|fragment| fragment.copies(range))
    }

    /// For when fragments are to be emitted in another way.
    pub fn forget_all(&mut self) {
        self.archive.stop();
        self.forget(&(0..u64::MAX));
    }

    /// Makes a fragment unreachable, with those that run into it.
    pub fn remove(&mut self, mut index: usize) {
        while self.fragments[index].has(ALIVE) {
            self.fragments[index].flags &= !ALIVE;
            self.unlink_incoming(index);
            self.unhash(index);
            index -= usize::from(self.fragments[index].has(GLUED));
        }
    }

    /// The fragment, alive or not, that holds `address`.
    pub fn fragment_at(&self, address: u64) -> Option<usize> {
        let offset = address.checked_sub(self.code()).filter(|&at| at < self.code_used)?;
        self.fragments
            .partition_point(|fragment| u64::from(fragment.origin) <= offset)
            .checked_sub(1)
    }

    pub fn len(&self) -> usize {
        self.fragments.len()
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
        placement.origin = self.code() + u64::from(fragment.origin);
        placement.exact_fault_flags = fragment.has(EXACT_FAULT_FLAGS);
        placement.is_near = fragment.has(NEAR);
        placement.prefetched_table = self.table_if(fragment.has(PREFETCHES));
        counters.first = fragment.first_counter as usize;
        counters.dirty = counters.dirty.filter(|_| fragment.has(MARKS_DIRTY));
        self.saved_bytes(index)
    }

    fn saved_bytes(&self, index: usize) -> &[u8] {
        let end = self.fragments.get(index + 1).map_or(self.saved.len(), |next| next.saved as _);
        &self.saved[self.fragments[index].saved as usize..end]
    }
}
