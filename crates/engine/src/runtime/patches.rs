//! Finds out, too late, that trusted code was patched from outside the command, as by a debugger.
//!
//! A page of a file that was written so is no longer the file's, and the kernel tells that. A page
//! of generated code has a checksum, from when it is first copied until it is forgotten.

use std::ops::Range;

use libc::PROT_EXEC;

use super::address_space::{Backing, EVERYWHERE};
use super::ranges::Ranges;
use super::{Host, Process};
use crate::arch::abi::PAGE;
use crate::counts::code_files::UNCHANGING;
use crate::os::maps::{self, PrivatePage};
use crate::os::sys;

/// Further pages go unchecked.
const MAX_PAGES: usize = 32 << 10;

/// Zeroed memory is empty.
pub struct Checksums {
    /// Each of these pages can be read.
    pages: Ranges<u64, MAX_PAGES>,
    has_differed: bool,
}

/// # Safety
/// The page must be readable.
unsafe fn checksum(page: u64) -> u64 {
    // SAFETY: the caller's promise.
    let rows = unsafe { &*(page as *const [[u64; 8]; PAGE as usize / 64]) };
    // Each step can be undone, so a change to one word always shows.
    let mix =
        |sum: u64, word: u64| (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    let lanes =
        rows.iter().fold([0; 8], |sums, row| std::array::from_fn(|at| mix(sums[at], row[at])));
    lanes.into_iter().fold(0, mix)
}

impl Checksums {
    /// Code at `address` has been copied.
    ///
    /// # Safety
    /// Its page must stay readable until it is given to [`Checksums::check`].
    pub unsafe fn add(&mut self, address: u64) {
        let page = sys::page_down(address);
        if self.pages.around(page).1.is_none() && self.pages.room() > MAX_PAGES / 8 {
            // SAFETY: the caller's promise.
            self.pages.set(&(page..page + PAGE), Some(unsafe { checksum(page) }));
        }
    }

    /// Looks at the pages of `range`, and says whether any page has ever differed.
    fn look(&mut self, range: &Range<u64>) -> bool {
        for (part, sum) in self.pages.within(range) {
            // SAFETY: the promise made to `add`.
            let differs = |page| unsafe { checksum(page) } != sum;
            self.has_differed |= part.step_by(PAGE as usize).any(differs);
        }
        self.has_differed
    }

    /// Looks at them for the last time.
    pub fn check(&mut self, range: &Range<u64>) {
        let range = sys::page_down(range.start)..sys::page_up(range.end);
        self.look(&range);
        self.pages.set(&range, None);
    }

    /// The pages may have changed in a way that is known, or gone.
    pub fn clear(&mut self) {
        self.pages.set(&EVERYWHERE, None);
    }
}

impl<H: Host> Process<H> {
    /// Whether code in the pages of `range` that has been copied was patched, as far as can be told.
    pub fn was_patched(&mut self, range: &Range<u64>) -> bool {
        let has_differed = self.regions.checksums.look(range);
        let space = &self.regions.space;
        let files = space.areas.within(range).filter(|(_, area)| {
            let is_code = area.protection & PROT_EXEC != 0 && space.relies_on(area);
            is_code && area.is_pristine && area.backing != Backing::File(UNCHANGING)
        });
        let is_copied = |PrivatePage { start, is_exclusive }| {
            is_exclusive && self.caches.all().any(|code| code.cache.copies(&(start..start + PAGE)))
        };
        has_differed
            || space.is_known()
                && maps::any_private_page(files.map(|(range, _)| range), is_copied) == Some(true)
    }

    /// Whether any copy of fixed code in `range` differs from its source. This takes long.
    pub fn has_stale_copies(&mut self, range: &Range<u64>) -> bool {
        let Process { caches, trace, decoding, .. } = self;
        caches.all().any(|code| code.cache.has_stale_copies(range, trace, decoding))
    }
}
