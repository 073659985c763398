//! The TLBs, and the caches beyond the first level.

use super::sets::{Folded, Found, Sets};
use crate::arch::log::Access;
use crate::arch::simd::Wide;
use crate::geometry::Geometry;

/// What one use of a line came to.
pub struct Outcome {
    /// How many of the three levels it missed.
    pub depth: usize,
    pub misses_tlb: bool,
    /// The changed lines that have gone to memory for it.
    pub written: u64,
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

    /// For a line that the first level has missed or has logged anyway: whether its page misses the TLB.
    #[inline(always)]
    pub fn misses_tlb(
        &mut self,
        address: Folded,
        access: Access,
        is_miss: bool,
        wide: Option<Wide>,
    ) -> bool {
        let (tlb, is_shielded) = &mut self.tlbs[usize::from(access == Access::Fetch)];
        (is_miss || !*is_shielded) && tlb.touch(address, wide) != Found::Hit
    }

    /// Fetches a line that the first level has missed, and returns how many levels it has missed in all.
    /// It tells `write_back` of each level that a changed line leaves for it.
    #[inline(always)]
    pub fn fill(
        &mut self,
        address: Folded,
        wide: Option<Wide>,
        mut write_back: impl FnMut(usize),
    ) -> usize {
        let Found::Miss { changed } = self.l2.touch(address, wide) else { return 1 };
        let found = self.llc.touch(address, wide);
        if let Some(line) = changed {
            self.write_back_from_l2(line, &mut write_back);
        }
        let Found::Miss { changed } = found else { return 2 };
        changed.inspect(|_| write_back(2));
        3
    }

    /// Passes a changed line of the first level down to the next that still has it.
    #[inline(always)]
    pub fn write_back(&mut self, line: Folded, mut write_back: impl FnMut(usize)) {
        write_back(0);
        if !self.l2.mark_changed(line) {
            self.write_back_from_l2(line, &mut write_back);
        }
    }

    #[inline(always)]
    fn write_back_from_l2(&mut self, line: Folded, write_back: &mut impl FnMut(usize)) {
        write_back(1);
        if !self.llc.mark_changed(line) {
            write_back(2);
        }
    }
}
