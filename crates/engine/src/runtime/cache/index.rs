//! Finds a cache's fragments: by a hash table for the engine, and by the jump table for indirect
//! branches.
//!
//! Invariant: the hash table has every live fragment and no other. The jump table has some of them.

use super::{ALIVE, Cache, FRAGMENTS, Fragment, Id, WAS_BUSY};
use crate::arch::link::JUMP_TABLE_ENTRIES;
use crate::arch::{Entry, Trace, cpu, link, simd};
use crate::os::invariant::invariant;

const FIRST_BUCKETS: usize = 2048;
/// A bucket has the [`Id`] of the first fragment of its chain in these bits. Each fragment sets one
/// of the others, so that most searches for one that is not there end at the bucket.
const HEAD: u32 = 2 * FRAGMENTS as u32 - 1;
/// Chains are sorted from so many fragments on, whenever so many cycles have passed for each. That
/// is a hundred times what it takes.
pub(super) const CROWDED: usize = 8 << 10;
const SORTING_PERIOD: u64 = 2000;
/// A fragment that has run this often is worth moving.
const BUSY: u64 = 512;

impl Cache {
    /// Code that is close together has buckets that are, as it is often translated together.
    #[inline]
    fn bucket(&self, pc: u64) -> (usize, u32) {
        let mix = |bits: u64| bits.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let bucket = (mix(pc >> 8) + (pc >> 3 & 31)) as usize & (self.buckets.len() - 1);
        (bucket, (HEAD + 1) << ((mix(pc) * u64::from(HEAD.leading_zeros())) >> 32))
    }

    /// Has the processor fetch what adding `trace` will look up, while that is emitted.
    #[inline]
    pub fn prefetch(&self, trace: &Trace) {
        for pc in trace.steps.last().into_iter().flat_map(|last| last.ways_on()) {
            self.prefetch_bucket(pc);
            simd::prefetch(pc as *const u8);
        }
    }

    #[inline]
    pub(super) fn prefetch_bucket(&self, pc: u64) {
        simd::prefetch(&raw const self.buckets[self.bucket(pc).0]);
    }

    /// Makes the hash table anew, with room for so many `fragments`.
    pub(super) fn rehash(&mut self, fragments: usize) {
        let buckets = fragments.next_power_of_two().max(FIRST_BUCKETS);
        let buckets = buckets.min(1 << self.buckets.capacity().ilog2());
        self.buckets.truncate(0);
        self.buckets.fill_to(buckets, 0);
        for index in 0..self.fragments.len() {
            if self.fragments[index].has(ALIVE) {
                self.hash(index);
            }
        }
    }

    #[inline]
    pub(super) fn hash(&mut self, index: usize) {
        let (bucket, bit) = self.bucket(self.fragments[index].pc);
        let bucket = &mut self.buckets[bucket];
        self.fragments[index].next_in_bucket = *bucket & HEAD;
        *bucket = *bucket & !HEAD | bit | (index as Id + 1);
    }

    #[inline]
    pub fn find(&self, pc: u64, entry: Entry) -> Option<usize> {
        let (bucket, bit) = self.bucket(pc);
        let mut id = Some(self.buckets[bucket]).filter(|bucket| bucket & bit != 0)? & HEAD;
        while let Some(index) = (id as usize).checked_sub(1) {
            let fragment = &self.fragments[index];
            if fragment.pc == pc && fragment.entry == entry {
                return Some(index);
            }
            id = fragment.next_in_bucket;
        }
        None
    }

    pub(super) fn unpublish(&mut self, index: usize) {
        let fragment = self.fragments[index];
        if fragment.entry == Entry::Indirect {
            // The rest of the chain is published again as it is missed.
            self.set_head(fragment.pc, self.addresses.miss);
        }
    }

    pub(super) fn unhash(&mut self, index: usize) {
        let fragment = self.fragments[index];
        let (bucket, _) = self.bucket(fragment.pc);
        let mut before = (self.buckets[bucket] & HEAD) as usize - 1;
        if before == index {
            self.buckets[bucket] = self.buckets[bucket] & !HEAD | fragment.next_in_bucket;
            return;
        }
        while self.fragments[before].next_in_bucket as usize != index + 1 {
            before = self.fragments[before].next_in_bucket as usize - 1;
        }
        self.fragments[before].next_in_bucket = fragment.next_in_bucket;
    }

    /// Puts an [`Entry::Indirect`] fragment in its chain of the jump table, unless it is there.
    pub fn publish(&mut self, index: usize) {
        let (fragment, entry) = (self.fragments[index], self.entry_address(index));
        invariant!(fragment.entry == Entry::Indirect && fragment.has(ALIVE));
        let (slot, mut length) = (link::jump_table_index(fragment.pc), 0);
        if self.chain(slot).inspect(|_| length += 1).any(|member| member == entry) {
            return;
        }
        // Page-aligned functions all fall into a few chains. A very long one is slower than a miss,
        // so it starts again.
        if length >= 255 {
            self.set_head(fragment.pc, self.addresses.miss);
        }
        self.join_chain(index);
    }

    /// Puts a fragment at the head of its chain, or behind one that is busy.
    #[inline]
    pub(super) fn join_chain(&mut self, index: usize) {
        let (fragment, entry) = (self.fragments[index], self.entry_address(index));
        let slot = link::jump_table_index(fragment.pc);
        let (marks, bit) = (&mut self.busy_heads[slot / 64], 1 << (slot % 64));
        let is_taken = *marks & bit != 0;
        *marks |= bit * u64::from(fragment.has(WAS_BUSY));
        match Some(self.heads()[slot]).filter(|&head| is_taken && head != self.addresses.miss) {
            Some(head) => {
                self.pass_on(entry, self.after(head));
                self.pass_on(head, entry);
            }
            None => self.put_first(index),
        }
    }

    /// For a fragment that is not in its chain.
    #[inline]
    fn put_first(&mut self, index: usize) {
        let (pc, entry) = (self.fragments[index].pc, self.entry_address(index));
        self.pass_on(entry, self.heads()[link::jump_table_index(pc)]);
        self.set_head(pc, entry);
    }

    /// Moves the busiest fragment of each chain to its head, if it is time for that. In a large
    /// program most chains have several, and each before the right one costs a mispredicted jump.
    /// No thread may be running in the cache.
    #[inline]
    pub fn sort_chains(&mut self, counters: &[u64]) {
        // Even to read the clock takes a twentieth of a translation.
        if self.fragments.len() >= CROWDED && self.fragments.len() % 32 < 2 {
            let now = cpu::ticks_if_open();
            if now.wrapping_sub(self.sorted_at) > self.fragments.len() as u64 * SORTING_PERIOD {
                self.sorted_at = now;
                (0..self.fragments.len()).for_each(|index| self.promote(index, counters));
            }
        }
    }

    /// So that a later run starts with its chains in order.
    pub(super) fn mark_busy(&mut self, counters: &[u64]) {
        for fragment in self.fragments.iter_mut() {
            if counters.get(fragment.first_counter as usize) >= Some(&(BUSY / 8)) {
                fragment.flags |= WAS_BUSY;
            }
        }
    }

    /// The chains are as good as sorted.
    pub(super) fn note_sorted(&mut self) {
        self.sorted_at = cpu::ticks_if_open();
    }

    #[inline]
    fn promote(&mut self, index: usize, counters: &[u64]) {
        let runs = |fragment: &Fragment| counters.get(fragment.first_counter as usize).copied();
        let fragment = self.fragments[index];
        if fragment.entry != Entry::Indirect || runs(&fragment) < Some(BUSY) {
            return;
        }
        let (slot, entry) = (link::jump_table_index(fragment.pc), self.entry_address(index));
        self.busy_heads[slot / 64] |= 1 << (slot % 64);
        let head = Some(self.heads()[slot]).filter(|&head| head != entry);
        let head = head.and_then(|head| self.fragment_at(head));
        if head.is_some_and(|head| runs(&self.fragments[head]) < runs(&fragment)) {
            let before = self.chain(slot).find(|&member| self.after(member) == entry);
            if let Some(before) = before {
                self.pass_on(before, self.after(entry));
                self.put_first(index);
            }
        }
    }

    #[inline]
    pub(super) fn heads(&self) -> &[u64; JUMP_TABLE_ENTRIES] {
        // SAFETY: the jump table is the cache's own, and code only reads it.
        unsafe { &*(self.addresses.layout.jump_table().start as *const _) }
    }

    #[inline]
    pub(super) fn heads_mut(&mut self) -> &mut [u64; JUMP_TABLE_ENTRIES] {
        // SAFETY: as above.
        unsafe { &mut *(self.addresses.layout.jump_table().start as *mut _) }
    }

    /// The entries of the fragments in a chain.
    fn chain(&self, slot: usize) -> impl Iterator<Item = u64> {
        let member = |address: u64| (address != self.addresses.miss).then_some(address);
        std::iter::successors(member(self.heads()[slot]), move |&entry| member(self.after(entry)))
    }

    /// Where the fragment with this `entry` sends a branch that is meant for another.
    fn after(&self, entry: u64) -> u64 {
        // SAFETY: every such fragment has its jump for a miss there.
        unsafe { link::target(entry - self.landing.entry + self.landing.miss_end) }
    }

    fn pass_on(&mut self, entry: u64, next: u64) {
        // SAFETY: as above.
        unsafe { link::aim(entry - self.landing.entry + self.landing.miss_end, next) };
    }

    fn set_head(&mut self, pc: u64, address: u64) {
        let head = &raw mut self.heads_mut()[link::jump_table_index(pc)];
        // SAFETY: it is our own entry. One store, as a thread may be jumping through it.
        unsafe { head.write_volatile(address) };
    }
}
