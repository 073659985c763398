//! One cache or TLB: sets of tags, each in the order of their last use.

use std::arch::x86_64::*;

use crate::geometry::Level;

const LANES: usize = 8;

/// For each lane, the order that makes room at the front by dropping it.
static WITHOUT: [[u32; LANES]; LANES] = {
    let mut orders = [[0; LANES]; LANES];
    let mut at = 0;
    while at < LANES * LANES {
        let (dropped, lane) = (at / LANES, at % LANES);
        orders[dropped][lane] = (if lane > dropped { lane } else { lane.saturating_sub(1) }) as u32;
        at += 1;
    }
    orders
};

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
        // SAFETY: only a hint, and every x86-64 has it.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(self.place(address).0.cast()) };
    }

    /// Uses `address`, and says whether it was there.
    ///
    /// # Safety
    /// With `AVX2`, the processor must have it.
    #[inline(always)]
    pub unsafe fn touch<const AVX2: bool>(&mut self, address: u64) -> bool {
        let (mut set, tag) = self.place(address);
        // SAFETY: the set is in `tags`, in whole vectors; and the caller's promise.
        unsafe {
            if !AVX2 {
                let mut carried = tag;
                return std::slice::from_raw_parts_mut(set, self.ways).iter_mut().any(|way| {
                    carried = std::mem::replace(way, carried);
                    carried == tag
                });
            }
            let wanted = _mm256_set1_epi32(tag as i32);
            let (mut carried, mut ways) = (wanted, self.ways);
            loop {
                let old = _mm256_loadu_si256(set.cast());
                let found =
                    _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(old, wanted)));
                let dropped =
                    (found | 0x80 | 1i32.wrapping_shl((ways - 1).min(7) as u32)).trailing_zeros();
                let order = _mm256_loadu_si256(WITHOUT[dropped as usize].as_ptr().cast());
                let moved = _mm256_permutevar8x32_epi32(old, order);
                _mm256_storeu_si256(set.cast(), _mm256_blend_epi32(moved, carried, 1));
                if found != 0 || ways <= LANES {
                    return found != 0;
                }
                carried = _mm256_permutevar8x32_epi32(old, _mm256_set1_epi32(7));
                (set, ways) = (set.add(LANES), ways - LANES);
            }
        }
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
                // SAFETY: AVX2 is used only where it exists.
                unsafe {
                    assert_eq!(plain.touch::<false>(line * 64 + 63), hits);
                    if is_x86_feature_detected!("avx2") {
                        assert_eq!(fast.touch::<true>(line * 64), hits);
                    }
                }
            }
        }
    }
}
