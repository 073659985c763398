//! Which memory holds code, and how far that code can be trusted to stay as it is.
//!
//! Invariant: every live fragment copies code from a region in the list, unless that has
//! overflowed.

use std::ops::Range;

use crate::arch::Trust;
use crate::arch::abi::PAGE;
use crate::fixed::List;
use crate::os::invariant::invariant;
use crate::os::maps::{self, Area};
use crate::os::sys;

const MAX_REGIONS: usize = 32 << 10;

#[derive(Clone, Copy)]
pub struct Region {
    pub start: u64,
    pub end: u64,
    pub trust: Trust,
    /// Private memory that is mapped to be run and not read.
    pub execute_only: bool,
}

/// The executable memory met so far. What is not here is looked up, and is then not
/// [`Trust::Fixed`]. Zeroed memory is empty.
pub struct Regions {
    /// A region has found no room, so there may be copies of code that is not in the list.
    has_overflowed: bool,
    /// In order, and apart from each other.
    list: List<Region, MAX_REGIONS>,
}

impl Regions {
    /// The index of the first region that ends after `address`.
    fn index_of(&self, address: u64) -> usize {
        self.list.partition_point(|region| region.end <= address)
    }

    fn insert(&mut self, region: Region) {
        if region.start < region.end {
            let index = self.index_of(region.start);
            invariant!(self.list.get(index).is_none_or(|above| region.end <= above.start));
            self.has_overflowed |= !self.list.insert(index, region);
        }
    }

    pub fn add_fixed(&mut self, range: Range<u64>) {
        self.forget(&range);
        let Range { start, end } = range;
        self.insert(Region { start, end, trust: Trust::Fixed, execute_only: false });
    }

    /// Forgets `range`, and says whether any of it may have been copied.
    pub fn forget(&mut self, range: &Range<u64>) -> bool {
        let after = self.list.partition_point(|region| region.start < range.end);
        let touched = self.index_of(range.start)..after;
        if range.is_empty() || touched.is_empty() {
            return self.has_overflowed;
        }
        let (first, last) = (self.list[touched.start], self.list[touched.end - 1]);
        self.list.remove(touched);
        self.insert(Region { end: range.start, ..first });
        self.insert(Region { start: range.end, ..last });
        true
    }

    /// The executable region that holds `address`.
    pub fn find(&mut self, address: u64) -> Option<Region> {
        let index = self.index_of(address);
        let above = self.list.get(index).copied();
        if above.is_some_and(|above| above.start <= address) {
            return above;
        }
        let mut region = look_up(address)?;
        region.start = region.start.max(self.list[..index].last().map_or(0, |below| below.end));
        region.end = region.end.min(above.map_or(u64::MAX, |above| above.start));
        self.insert(region);
        Some(region)
    }
}

fn look_up(address: u64) -> Option<Region> {
    let Ok(found) = maps::find(address) else {
        // With no way to ask, take what can be read for code.
        let start = sys::page_down(address);
        let page =
            || Region { start, end: start + PAGE, trust: Trust::Writable, execute_only: false };
        return (sys::readable_prefix(address, 1) == 1).then(page);
    };
    let Area { start, end, rights, has_file } = found?;
    let trust = if &rights == b"r-xp" && has_file { Trust::Watched } else { Trust::Writable };
    // The kernel's vsyscall page, above user memory, only pretends to hold code.
    let execute_only = &rights == b"--xp" && start < 1 << 63;
    (rights[2] == b'x').then_some(Region { start, end, trust, execute_only })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::memory::Mapping;

    fn with_regions(test: impl FnOnce(&mut Regions)) {
        let mapping = Mapping::data(size_of::<Regions>() as u64).unwrap();
        // SAFETY: zeroed memory is valid, and the mapping outlives the test.
        test(unsafe { &mut *(mapping.start() as *mut Regions) });
    }

    fn ranges(regions: &Regions) -> Vec<Range<u64>> {
        regions.list.iter().map(|region| region.start..region.end).collect()
    }

    #[test]
    fn forgetting_keeps_what_is_around() {
        with_regions(|regions| {
            [50..60, 10..20, 30..40].into_iter().for_each(|range| regions.add_fixed(range));
            assert!(!regions.forget(&(20..30)) && !regions.forget(&(15..15)));
            assert!(regions.forget(&(15..55)) && regions.forget(&(56..58)));
            assert_eq!(ranges(regions), [10..15, 55..56, 58..60]);
        });
    }

    /// As with a JIT that opens and seals one page of its code again and again.
    #[test]
    fn looking_up_again_adds_nothing() {
        with_regions(|regions| {
            let code = ranges as *const () as u64;
            let mut cycle = || {
                regions.forget(&(code..code + 1));
                assert_eq!(regions.find(code).map(|region| region.trust), Some(Trust::Watched));
                ranges(regions)
            };
            let [_, second, third] = [cycle(), cycle(), cycle()];
            assert_eq!(second, third);
        });
    }

    #[test]
    fn what_found_no_room_can_still_be_forgotten() {
        with_regions(|regions| {
            let last = 2 * MAX_REGIONS as u64;
            (0..=last).step_by(2).for_each(|start| regions.add_fixed(start..start + 1));
            assert!(regions.forget(&(last..last + 1)));
        });
    }
}
