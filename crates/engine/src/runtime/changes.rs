//! Which memory a system call may unmap, replace, empty or give another protection.
//!
//! Calls that write to a file or into another process are the host's matter.

use std::ops::Range;

use libc::*;

use super::address_space::{Area, EVERYWHERE};
use super::syscall::Call;
use super::{Host, Process};
use crate::arch::Trust;
use crate::os::maps;
use crate::os::sys::{self, syscall};

/// The calls that change mappings.
pub const MAPPING_CALLS: &[c_long] = &[
    SYS_mmap,
    SYS_mprotect,
    SYS_pkey_mprotect,
    SYS_munmap,
    SYS_mremap,
    SYS_madvise,
    SYS_process_madvise,
    SYS_brk,
    SYS_shmat,
    SYS_shmdt,
    SYS_remap_file_pages,
];

/// The whole pages that a call affects.
pub fn pages(start: u64, length: u64) -> Range<u64> {
    start..sys::page_up(start.saturating_add(length))
}

/// Whether memory holds the same after this advice, also in a forked child. Advice that is newer
/// than this list is taken not to.
pub fn keeps_contents(advice: u64) -> bool {
    const MADV_COLLAPSE: i32 = 25;
    matches!(
        advice as i32,
        MADV_NORMAL..=MADV_WILLNEED
            | MADV_DOFORK..=MADV_DODUMP
            | MADV_KEEPONFORK..=MADV_POPULATE_WRITE
            | MADV_COLLAPSE
    )
}

/// The buffers in the guest's array of `iovec`.
pub fn buffers(array: u64, count: u64) -> impl Iterator<Item = Range<u64>> {
    // SAFETY: two plain words.
    let read = move |index: u64| unsafe { sys::read::<[u64; 2]>(array.wrapping_add(16 * index)) };
    (0..count.min(UIO_MAXIOV as u64))
        .map_while(move |index| read(index).ok())
        .map(|[start, length]| start..start.saturating_add(length))
}

/// The pages that a segment of System V takes, if it is attached at `start`.
pub fn segment_pages(id: u64, start: u64) -> Range<u64> {
    // SAFETY: the description is plain data, which the kernel fills.
    let size = unsafe {
        let mut segment: shmid_ds = std::mem::zeroed();
        syscall!(SYS_shmctl, id, IPC_STAT, &raw mut segment).map_or(0, |_| segment.shm_segsz)
    };
    pages(sys::page_down(start), size as u64)
}

impl Call {
    /// The advice, if this is `madvise` or its like.
    #[allow(non_upper_case_globals)]
    pub fn advice(&self) -> Option<u64> {
        match self.number {
            SYS_madvise => Some(self.arguments[2]),
            SYS_process_madvise => Some(self.arguments[3]),
            _ => None,
        }
    }

    /// Gives `each` the ranges that the call may change, before it is made. `shmdt` is left out, as
    /// nothing tells how far it reaches.
    #[allow(non_upper_case_globals)]
    pub fn changed_ranges(&self, mut each: impl FnMut(Range<u64>)) {
        let [first, second, third, fourth, fifth, _] = self.arguments;
        match self.number {
            _ if self.advice().is_some_and(keeps_contents) => {}
            SYS_mmap if fourth as i32 & MAP_FIXED == 0 => {}
            SYS_mprotect | SYS_pkey_mprotect if third as i32 & PROT_GROWSDOWN != 0 => {
                let bottom = maps::find(first).ok().flatten().map_or(first, |area| area.start);
                each(bottom..pages(first, second).end);
            }
            SYS_mmap | SYS_mprotect | SYS_pkey_mprotect | SYS_munmap | SYS_madvise
            | SYS_remap_file_pages => each(pages(sys::page_down(first), second)),
            SYS_mremap => {
                // With no length, the mapping gets a twin.
                each(pages(first, second.max(1)));
                if fourth as i32 & MREMAP_FIXED != 0 {
                    each(pages(fifth, third));
                }
            }
            SYS_process_madvise => {
                buffers(second, third).for_each(|part| each(part.start..sys::page_up(part.end)));
            }
            SYS_brk if first != 0 => {
                // SAFETY: only asks.
                let end = unsafe { syscall!(SYS_brk, 0) }.unwrap_or(0);
                each(sys::page_up(first)..sys::page_up(end));
            }
            SYS_shmat if third as i32 & SHM_REMAP != 0 => each(segment_pages(first, second)),
            _ => {}
        }
    }
}

impl<H: Host> Process<H> {
    /// Forgets the code that `call` may change. Returns whether the address space lists any of the
    /// memory.
    pub fn forget_changed(&mut self, call: &Call) -> bool {
        let mut is_listed = false;
        call.changed_ranges(|range| {
            is_listed |= self.regions.space.areas.overlaps(&range);
            self.release(&range);
            self.forget(range);
        });
        if call.number == SYS_shmdt {
            let mut above = call.arguments[0]..u64::MAX;
            while let Some(range) = self.regions.first_with(Trust::Writable, &above) {
                above.start = range.end;
                self.forget(range);
            }
        }
        is_listed
    }

    /// Gives each area what `change` makes of it, if anything, and forgets the code there.
    pub fn revise(&mut self, change: impl Fn(Range<u64>, Area) -> Option<Area>) {
        let mut rest = EVERYWHERE;
        loop {
            let areas = self.regions.space.areas.within(&rest);
            let next =
                { areas }.find_map(|(range, area)| Some((range.clone(), change(range, area)?)));
            let Some((range, area)) = next else { return };
            rest.start = range.end;
            self.release(&range);
            self.forget(range.clone());
            self.regions.space.set(&range, area);
        }
    }
}
