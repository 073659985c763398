//! Which memory holds code, and how far that code can be trusted to stay as it is.
//!
//! Invariant: every live fragment copies code from a region in the list, unless that has
//! overflowed.

use std::ops::Range;

use libc::{PROT_EXEC, PROT_WRITE};

use super::address_space::{AddressSpace, Area, Backing, EVERYWHERE};
use super::patches::Checksums;
use super::pristine::Pristine;
use super::protection::Protection;
use super::ranges::{Ranges, common};
use crate::arch::abi::PAGE;
use crate::arch::cpu::AllKeys;
use crate::arch::{Trace, Trust};
use crate::os::{maps, sys};

const MAX_REGIONS: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq)]
pub struct Region {
    pub start: u64,
    pub end: u64,
    pub trust: Trust,
    /// A protection key may hide it from the engine.
    pub is_keyed: bool,
    /// It is fixed, but not as a file has it. Such code is often patched while other threads run it.
    pub is_generated: bool,
}

/// The executable memory met so far. What is not here is looked up. Zeroed memory is empty.
pub struct Regions {
    pub space: AddressSpace,
    pub protection: Protection,
    /// A bit for the inode of each file that the kernel has said code is mapped from.
    files: [u64; 1024],
    pub checksums: Checksums,
    pub(super) pristine: Pristine,
    /// The values have no addresses.
    list: Ranges<Region, MAX_REGIONS>,
}

impl Region {
    fn new(Range { start, end }: Range<u64>, trust: Trust) -> Self {
        Self { start, end, trust, is_keyed: false, is_generated: false }
    }

    fn at(self, Range { start, end }: Range<u64>) -> Self {
        Self { start, end, ..self }
    }
}

impl Regions {
    pub fn add(&mut self, range: Range<u64>, trust: Trust) {
        self.list.set(&range, Some(Region::new(0..0, trust)));
    }

    pub fn note_file(&mut self, inode: u64) {
        self.files[usize::from(inode as u16 / 64)] |= 1 << (inode % 64);
    }

    pub fn may_map(&self, inode: u64) -> bool {
        self.files[usize::from(inode as u16 / 64)] & 1 << (inode % 64) != 0
    }

    /// Forgets `range`, and says whether any of it may have been copied.
    pub fn forget(&mut self, range: &Range<u64>) -> bool {
        let is_listed = self.list.overlaps(range);
        if is_listed {
            self.checksums.check(range);
            self.pristine.set(range, None);
            self.list.set(range, None);
        }
        is_listed || !self.list.is_whole()
    }

    /// The first part of `range` that has this trust.
    pub fn first_with(&self, trust: Trust, range: &Range<u64>) -> Option<Range<u64>> {
        self.list.within(range).find(|(_, kind)| kind.trust == trust).map(|(part, _)| part)
    }

    /// Whether the page of `address` can be read with no help from a pager.
    pub fn is_at_hand(&self, address: u64) -> bool {
        let backing = self.space.areas.around(address).1.map(|area| area.backing);
        matches!(backing, Some(Backing::File(_))) || maps::is_resident(address)
    }

    /// The region that holds `address`, if all of it is fixed code that can simply be read.
    pub fn plain(&mut self, address: u64) -> Option<Range<u64>> {
        let is_plain = |region: &Region| {
            region.trust == Trust::Fixed && !region.is_keyed && !region.is_generated
        };
        let region = self.find(address).filter(is_plain).filter(|_| !self.space.has_pager)?;
        Some(region.start..region.end)
    }

    /// The executable region that holds `address`.
    pub fn find(&mut self, address: u64) -> Option<Region> {
        if let (gap, None) = self.list.around(address) {
            let region = self.look_up(address)?;
            self.list.set(&common(&(region.start..region.end), &gap), Some(region.at(0..0)));
            if !self.list.is_whole() {
                return Some(region);
            }
        }
        let (range, region) = self.list.around(address);
        Some(region?.at(range))
    }

    /// `trace` has been taken from generated code that no key hides.
    pub fn note_copy(&mut self, trace: &Trace) {
        for step in trace.steps.iter().filter(|_| self.list.is_whole()) {
            // A file's page may change, or go, before a thread that slept has forgotten it.
            let backing = || self.space.areas.around(step.pc()).1.map(|area| area.backing);
            if (step.pc() == trace.pc || (step.pc() ^ trace.pc) >= PAGE)
                && !matches!(backing(), Some(Backing::File(_)))
            {
                // SAFETY: the region is forgotten before anything changes it.
                unsafe { self.checksums.add(step.pc()) };
            }
        }
    }

    fn look_up(&mut self, address: u64) -> Option<Region> {
        if !self.space.is_known() {
            return self.ask_kernel(address, PROT_EXEC);
        }
        let (range, area) = self.space.areas.around(address);
        match area? {
            Area { backing: Backing::Unknown, protection, .. } => {
                let Region { start, end, trust, .. } = self.ask_kernel(address, protection)?;
                Some(Region::new(common(&(start..end), &range), trust))
            }
            area if area.protection & PROT_EXEC == 0 => None,
            area => self.judge(address, range, area),
        }
    }

    /// The region around `address`, in an executable `area` that takes `range`.
    fn judge(&self, address: u64, range: Range<u64>, area: Area) -> Option<Region> {
        let is_writable = area.protection & PROT_WRITE != 0;
        let (limits, trust) = match self.space.relies_on(&area) {
            true if is_writable => self.protection.trust_at(address),
            true => (EVERYWHERE, Trust::Fixed),
            false if is_writable || area.backing == Backing::Shared => {
                (EVERYWHERE, Trust::Writable)
            }
            false => (EVERYWHERE, Trust::Watched),
        };
        let range = common(&range, &limits);
        if trust != Trust::Fixed {
            return Some(Region::new(range, trust));
        }
        // The kernel gives a key of its own to memory that may only be run.
        let is_keyed = area.has_key || area.protection == PROT_EXEC;
        let _keys = is_keyed.then(AllKeys::open);
        let range = if self.space.has_holes { readable_page(address)? } else { range };
        Some(Region { is_keyed, is_generated: !area.is_pristine, ..Region::new(range, trust) })
    }

    /// With no way to ask, memory that can be read is taken to have the protection `guess`.
    fn ask_kernel(&mut self, address: u64, guess: i32) -> Option<Region> {
        let Ok(found) = maps::find(address) else {
            let page = readable_page(address).filter(|_| guess & PROT_EXEC != 0)?;
            return Some(Region::new(page, Trust::Writable));
        };
        let maps::Area { start, end, rights, inode } = found?;
        self.note_file(inode);
        let trust = if &rights == b"r-xp" && inode != 0 { Trust::Watched } else { Trust::Writable };
        (rights[2] == b'x').then(|| Region::new(start..end, trust))
    }
}

fn readable_page(address: u64) -> Option<Range<u64>> {
    let start = sys::page_down(address);
    (sys::readable_prefix(address, 1) == 1).then(|| start..start + PAGE)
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
        regions.list.within(&(0..u64::MAX)).map(|(range, _)| range).collect()
    }

    #[test]
    fn forgetting_keeps_what_is_around() {
        with_regions(|regions| {
            [50..60, 10..20, 30..40].into_iter().for_each(|range| regions.add(range, Trust::Fixed));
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
            (0..=last).step_by(2).for_each(|start| regions.add(start..start + 1, Trust::Fixed));
            assert!(regions.forget(&(last..last + 1)));
        });
    }
}
