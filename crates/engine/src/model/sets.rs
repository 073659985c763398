//! One cache or TLB: sets of tags, each in the order of their last use.

use crate::arch::simd::{self, LANES, Wide};
use crate::geometry::Level;

pub struct Sets {
    tags: *mut u32,
    sets: u64,
    /// `sets - 1`, or none if that is no mask.
    mask: Option<u32>,
    shift: u32,
    ways: usize,
    /// The ways, padded to whole vectors.
    stride: usize,
}

impl Sets {
    pub fn bytes(level: &Level) -> u64 {
        4 * u64::from(level.sets) * u64::from(level.ways).next_multiple_of(LANES as u64)
    }

    /// # Safety
    /// `tags` must be [`Sets::bytes`] of memory for this alone. Zeroes are an empty cache.
    pub unsafe fn new(level: &Level, tags: *mut u32) -> Self {
        Self {
            tags,
            sets: level.sets.into(),
            mask: level.sets.is_power_of_two().then(|| level.sets - 1),
            shift: level.line.ilog2(),
            ways: level.ways as usize,
            stride: (level.ways as usize).next_multiple_of(LANES),
        }
    }

    /// The set of `address`, and its tag, which is never 0. Lines that are 2^31 or more apart share
    /// a tag only by a chance too small to show.
    #[inline(always)]
    fn place(&self, address: u64) -> (*mut u32, u32) {
        let line = address >> self.shift;
        let set = self.mask.map_or_else(|| line % self.sets, |mask| line & u64::from(mask));
        let tag = line as u32 ^ ((line >> 31) as u32).wrapping_mul(0x9e37_79b1);
        (self.tags.wrapping_add(set as usize * self.stride), tag | 1 << 31)
    }

    #[inline(always)]
    pub fn prefetch(&self, address: u64) {
        simd::prefetch(self.place(address).0);
    }

    /// Uses `address`, and says whether it was there.
    #[inline(always)]
    pub fn touch(&mut self, address: u64, wide: Option<Wide>) -> bool {
        let (set, tag) = self.place(address);
        if let Some(wide) = wide {
            // SAFETY: the set is in `tags`, in whole vectors.
            return unsafe { wide.move_to_front(set, self.ways, tag) };
        }
        let mut carried = tag;
        // SAFETY: the set is in `tags`.
        unsafe { std::slice::from_raw_parts_mut(set, self.ways) }.iter_mut().any(|way| {
            carried = std::mem::replace(way, carried);
            carried == tag
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A line hits just if fewer than `ways` others of its set were used since it last was.
    #[test]
    fn hits_follow_reuse_distance() {
        for (sets, ways) in [(1, 1), (4, 2), (3, 8), (2, 11), (4, 16), (1, 37)] {
            let level = Level { sets, ways, line: 64 };
            let mut memory = [0; 2].map(|_| vec![0; Sets::bytes(&level) as usize / 4]);
            // SAFETY: each has its own memory, which outlives it.
            let [mut plain, mut fast] =
                memory.each_mut().map(|tags| unsafe { Sets::new(&level, tags.as_mut_ptr()) });
            let (mut random, mut used) = (1_u64, Vec::new());
            for _ in 0..3000 {
                random = random.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
                let line = (random >> 33) % u64::from(sets * ways) + (random >> 63 << 40);
                let same_set = |other: &&u64| *other % u64::from(sets) == line % u64::from(sets);
                let distance = used.iter().rev().filter(same_set).position(|&other| other == line);
                let hits = distance.is_some_and(|distance| distance < ways as usize);
                used.retain(|&other| other != line);
                used.push(line);
                assert_eq!(plain.touch(line * 64 + 63, None), hits);
                simd::with_widest(&mut fast, line * 64, hits, |sets, address, hits, wide| {
                    assert_eq!(sets.touch(address, wide), hits);
                });
            }
        }
    }
}
