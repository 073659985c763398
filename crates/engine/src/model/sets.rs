//! One cache or TLB: sets of tags, each in the order of their last use.

use crate::arch::simd::{LANES, Wide};
use crate::geometry::Level;

/// A tag is the number of a line among those of its set, and below that these two bits.
const VALID: u32 = 2;
const CHANGED: u32 = 1;
/// Addresses are folded to so many bits, so that a tag tells its line.
const ADDRESS_BITS: u32 = 36;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Found {
    Hit,
    /// With the address of the line that has made room, if that was changed.
    Miss {
        changed: Option<Folded>,
    },
}

/// An address as the sets take it. Memory that is 64 GB or more apart is moved by multiples of 64 MB,
/// and then shares addresses only by a chance too small to show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Folded(u64);

impl Folded {
    #[inline(always)]
    pub fn new(address: u64) -> Self {
        let moved = (address >> ADDRESS_BITS).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54 << 26;
        Self(address.wrapping_add(moved) % (1 << ADDRESS_BITS))
    }
}

pub struct Sets {
    tags: *mut u32,
    sets: u64,
    /// The bits of a set's number, if they are a power of two.
    set_bits: Option<u32>,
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
    /// `tags` must be [`Sets::bytes`] of memory for such sets alone. Zeroes are an empty cache.
    pub unsafe fn new(level: &Level, tags: *mut u32) -> Self {
        Self {
            tags,
            sets: level.sets.into(),
            set_bits: level.sets.is_power_of_two().then(|| level.sets.ilog2()),
            shift: level.line.ilog2(),
            ways: level.ways as usize,
            stride: (level.ways as usize).next_multiple_of(LANES),
        }
    }

    /// The set of `address`, and its tag.
    #[inline(always)]
    fn place(&self, Folded(address): Folded) -> (u64, u32) {
        let line = address >> self.shift;
        let (number, set) = match self.set_bits {
            Some(bits) => (line >> bits, line & (self.sets - 1)),
            None => (line / self.sets, line % self.sets),
        };
        (set, (number as u32) << 2 | VALID)
    }

    /// Another thread may be using them too, so no reference to them is made.
    #[inline(always)]
    fn ways(&self, set: u64) -> impl Iterator<Item = *mut u32> + use<> {
        let first = self.tags.wrapping_add(set as usize * self.stride);
        (0..self.ways).map(move |way| first.wrapping_add(way))
    }

    /// Uses `address`.
    #[inline(always)]
    pub fn touch(&mut self, address: Folded, wide: Option<Wide>) -> Found {
        let (set, tag) = self.place(address);
        let first = self.tags.wrapping_add(set as usize * self.stride);
        // SAFETY: the set is in `tags`, in whole vectors.
        unsafe {
            if first.read() & !CHANGED == tag {
                return Found::Hit;
            }
            let mut dropped = tag;
            match wide {
                Some(wide) => dropped = wide.move_to_front(first, self.ways, tag, CHANGED),
                None => {
                    _ = self.ways(set).any(|way| {
                        dropped = way.replace(dropped);
                        dropped & !CHANGED == tag
                    })
                }
            }
            if dropped == tag | CHANGED {
                first.write(dropped);
            }
            let line = || Folded((u64::from(dropped >> 2) * self.sets + set) << self.shift);
            match dropped & !CHANGED == tag {
                true => Found::Hit,
                false => Found::Miss { changed: (dropped & CHANGED != 0).then(line) },
            }
        }
    }

    /// Notes that the line of `address` has been changed, and says whether it is there.
    #[inline(always)]
    pub fn mark_changed(&mut self, address: Folded) -> bool {
        let (set, tag) = self.place(address);
        // SAFETY: the set is in `tags`.
        unsafe {
            let found = self.ways(set).find(|way| way.read() & !CHANGED == tag);
            found.inspect(|way| way.write(tag | CHANGED)).is_some()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arch::simd;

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
                let line = Folded::new(line * 64).0 / 64;
                let same_set = |other: &&u64| *other % u64::from(sets) == line % u64::from(sets);
                let distance = used.iter().rev().filter(same_set).position(|&other| other == line);
                let hits = distance.is_some_and(|distance| distance < ways as usize);
                used.retain(|&other| other != line);
                used.push(line);
                assert_eq!(plain.touch(Folded::new(line * 64 + 63), None) == Found::Hit, hits);
                simd::with_widest(&mut fast, line * 64, hits, |sets, address, hits, wide| {
                    assert_eq!(sets.touch(Folded::new(address), wide) == Found::Hit, hits);
                });
            }
        }
    }
}
