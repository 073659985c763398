//! Finds that code was patched even if the patch was undone, for a host that does not see that.
//!
//! A page that has been written is the process's own, and never again its file's. So only a page
//! that is still its file's is copied as fixed code, and any other is compared with its source.
//!
//! Invariant: such a host's fixed fragments copy only pages that are listed here.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::address_space::EVERYWHERE;
use super::ranges::Ranges;
use super::{Host, Process};
use crate::arch::Trust;
use crate::arch::abi::PAGE;
use crate::os::{maps, sys};

/// The pages that were their files' when they were last looked at.
pub type Pristine = Ranges<(), { 32 << 10 }>;

/// How many of them have been found written.
pub static WRITTEN: AtomicU64 = AtomicU64::new(0);

impl<H: Host> Process<H> {
    /// Lists the pages of the trace. If one has been written, has that compared from now on, and
    /// says that the trace must be scanned again.
    pub(super) fn rejects_trace(&mut self) -> bool {
        let pristine = &mut self.regions.pristine;
        let steps = self.trace.steps.iter().filter(|_| self.trace.trust == Trust::Fixed);
        let mut pages = steps.flat_map(|step| [step.pc(), step.end() - 1]).map(sys::page_down);
        let written = pages.find(|&page| {
            let range = page..page + PAGE;
            if pristine.overlaps(&range) {
                return false;
            }
            let is_private = maps::any_private_page(std::iter::once(range.clone()), |_| true);
            let is_written = is_private.unwrap_or(!H::sees_every_thread()) || pristine.room() == 0;
            pristine.set(&range, (!is_written).then_some(()));
            is_written
        });
        written.inspect(|&page| self.regions.add(page..page + PAGE, Trust::Writable)).is_some()
    }

    /// Forgets the code in the listed pages that have been written.
    pub fn forget_written_pages(&mut self) {
        loop {
            let listed = || self.regions.pristine.within(&EVERYWHERE).map(|(range, ())| range);
            let mut written = None;
            let answer = maps::any_private_page(listed(), |page| {
                written = Some(page.start..page.start + PAGE);
                true
            });
            let in_doubt =
                || listed().next().filter(|_| answer.is_none() && !H::sees_every_thread());
            let Some(range) = written.or_else(in_doubt) else { return };
            // Among threads that run natively, the code of a library that can go is compared anyway.
            if H::sees_every_thread() || self.regions.first_with(Trust::Fixed, &range).is_some() {
                WRITTEN.fetch_add(1, Relaxed);
            }
            self.regions.pristine.set(&range, None);
            self.forget(range);
        }
    }
}
