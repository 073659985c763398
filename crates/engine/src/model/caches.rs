//! The TLBs, and the caches beyond the first level.

use super::sets::{Found, Sets};
use crate::arch::log::{Access, Record};
use crate::arch::simd::Wide;
use crate::geometry::Geometry;

/// What one use of a line came to.
pub struct Outcome {
    /// How many of the three levels it missed.
    pub depth: usize,
    pub misses_tlb: bool,
    /// The changed lines that each level gave up for it.
    pub write_backs: [u8; 3],
}

pub struct Caches {
    /// For data and for code: the TLB, and whether it sees only the first level's misses.
    tlbs: [(Sets, bool); 2],
    l2: Sets,
    llc: Sets,
}

impl Caches {
    /// The room for the tags that are a thread's own.
    pub fn tag_bytes(geometry: &Geometry) -> u64 {
        [geometry.dtlb, geometry.itlb, geometry.l2].iter().map(Sets::bytes).sum()
    }

    /// # Safety
    /// `tags` must be [`Caches::tag_bytes`] of zeroed memory for this alone.
    pub unsafe fn set_up(&mut self, geometry: &Geometry, mut tags: *mut u32, llc: Sets) {
        let Geometry { l1d, l1i, l2, dtlb, itlb, .. } = geometry;
        // SAFETY: the caller's promise.
        let [data, code, l2] = [dtlb, itlb, l2].map(|level| unsafe {
            let next = tags.byte_add(Sets::bytes(level) as usize);
            Sets::new(level, std::mem::replace(&mut tags, next))
        });
        self.tlbs = [(data, l1d.shields(dtlb)), (code, l1i.shields(itlb))];
        (self.l2, self.llc) = (l2, llc);
    }

    /// Gets ready for a record of `address`.
    #[inline(always)]
    pub fn prefetch(&self, address: u64) {
        self.l2.prefetch(address);
    }

    /// Takes a line on from the first level.
    #[inline(always)]
    pub fn follow(&mut self, record: &Record, access: Access, wide: Option<Wide>) -> Outcome {
        let (address, is_miss) = (record.address, record.tag & Record::MISSED != 0);
        let (tlb, is_shielded) = &mut self.tlbs[usize::from(access == Access::Fetch)];
        let misses_tlb = (is_miss || !*is_shielded) && tlb.touch(address, wide) != Found::Hit;
        let mut outcome = Outcome { depth: 0, misses_tlb, write_backs: [0; 3] };
        if !is_miss {
            return outcome;
        }
        let mut evicted = [Some(record.changed).filter(|&line| line != 0), None, None];
        outcome.depth = 1;
        if let Found::Miss { changed } = self.l2.touch(address, wide) {
            (outcome.depth, evicted[1]) = (2, changed);
            if let Found::Miss { changed } = self.llc.touch(address, wide) {
                (outcome.depth, evicted[2]) = (3, changed);
            }
        }
        if evicted.iter().any(Option::is_some) {
            outcome.write_backs = self.write_back(evicted);
        }
        outcome
    }

    /// Passes the changed line that each level has given up down to the next that still has it.
    #[inline(always)]
    fn write_back(&mut self, [first, second, last]: [Option<u64>; 3]) -> [u8; 3] {
        let past_l2 = [first.filter(|&line| !self.l2.mark_changed(line)), second];
        let past_llc = past_l2.map(|line| line.filter(|&line| !self.llc.mark_changed(line)));
        let count = |lines: &[Option<u64>]| lines.iter().flatten().count() as u8;
        [count(&[first]), count(&past_l2), count(&past_llc) + count(&[last])]
    }
}
