//! Finds a cache's fragments: by a hash table for the engine, and by the jump table for indirect
//! branches.
//!
//! Invariant: the hash table has every live fragment and no other. The jump table has some of them.

use super::{ALIVE, Cache, FRAGMENTS, Id};
use crate::arch::{Entry, Trace, link, simd};
use crate::os::invariant::invariant;

const FIRST_BUCKETS: usize = 2048;
/// A bucket has the [`Id`] of the first fragment of its chain in these bits. Each fragment sets one
/// of the others, so that most searches for one that is not there end at the bucket.
const HEAD: u32 = 2 * FRAGMENTS as u32 - 1;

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
        self.buckets.clear();
        self.buckets.fill_to(fragments.next_power_of_two().clamp(FIRST_BUCKETS, FRAGMENTS), 0);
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

    /// Puts an [`Entry::Indirect`] fragment at the head of its chain in the jump table, unless it
    /// is in that chain.
    pub fn publish(&mut self, index: usize) {
        let (fragment, entry) = (self.fragments[index], self.entry_address(index));
        invariant!(fragment.entry == Entry::Indirect && fragment.has(ALIVE));
        let miss_end = |entry: u64| entry - self.landing.entry + self.landing.miss_end;
        let (head, miss) =
            (self.jump_table[link::jump_table_index(fragment.pc)], self.addresses.miss);
        let (mut next, mut length) = (head, 0);
        while next != miss {
            if next == entry {
                return;
            }
            // SAFETY: every such fragment has its jump for a miss there.
            (next, length) = (unsafe { link::target(miss_end(next)) }, length + 1);
        }
        // Page-aligned functions all fall into a few chains. A very long one is slower than a miss,
        // so it starts again.
        if length >= 255 {
            self.set_head(fragment.pc, miss);
        }
        self.publish_new(index);
    }

    /// The same for one that is not in its chain.
    #[inline]
    pub(super) fn publish_new(&mut self, index: usize) {
        let (pc, entry) = (self.fragments[index].pc, self.entry_address(index));
        let head = self.jump_table[link::jump_table_index(pc)];
        // SAFETY: every such fragment has its jump for a miss there.
        unsafe { link::aim(entry - self.landing.entry + self.landing.miss_end, head) };
        self.set_head(pc, entry);
    }

    fn set_head(&mut self, pc: u64, address: u64) {
        let head = &raw mut self.jump_table[link::jump_table_index(pc)];
        // SAFETY: it is our own entry. One store, as a thread may be jumping through it.
        unsafe { head.write_volatile(address) };
    }
}
