//! Finds out whether fixed code has changed, for a host that does not see all that the process does.
//!
//! An *audit* compares memory with the bytes that the fragments were made from, and running code
//! does nothing for it. So that it takes no longer than running that code did, fragments can be
//! *parked*: nothing leads to them, and each is compared by itself when it is next wanted.
//!
//! Invariant: the source of every fixed fragment that is alive and not parked is in the lines.

use std::ops::Range;

use super::{ALIVE, Cache, GLUED, PARKED};
use crate::arch::abi::PAGE;
use crate::arch::{Decoding, MAX_STEPS, Trace, Trust, probe, simd};
use crate::fixed::List;
use crate::os::sys;

const LINE: usize = 64;
const LINES: usize = 128 << 10;
const PAGES: usize = 32 << 10;

/// The bytes of a line of memory that fragments copy, which are those that have a `mask`.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
struct Line {
    expected: [u8; LINE],
    mask: [u8; LINE],
    address: u64,
}

/// # Safety
/// The memory of the lines must be readable.
#[inline(always)]
unsafe fn are_unchanged(lines: &[Line]) -> bool {
    lines.iter().all(|line| {
        // SAFETY: the caller's promise; and each is aligned.
        let words = |bytes: *const [u8; LINE]| unsafe { bytes.cast::<[u64; LINE / 8]>().read() };
        let (now, expected, mask) =
            (words(line.address as _), words(&line.expected), words(&line.mask));
        (0..LINE / 8).fold(0, |all, at| all | (now[at] ^ expected[at]) & mask[at]) == 0
    })
}

/// Only the cache's thread adds to it. Others change it so that this thread may read it meanwhile,
/// without the lock. Zeroed memory is empty.
pub struct Audit {
    lines: List<Line, LINES>,
    /// An address in each of their pages.
    pages: List<u64, LINES>,
    /// By the low bits of its address, where a line or a page may be in its list. One that is not
    /// found is listed twice, which does no harm.
    recent_lines: [u32; 16 << 10],
    recent_pages: [u32; 1 << 10],
    /// An address in each page that a fragment copies, fixed or not, and whether any is writable.
    probed: List<u64, PAGES>,
    probes_writable: bool,
}

/// What stands for memory that is no longer audited.
#[repr(align(64))]
struct Nothing([u8; LINE]);
static NOTHING: Nothing = Nothing([0; LINE]);

impl Audit {
    pub(super) fn has_room(&self) -> bool {
        self.lines.room().min(self.probed.room()) >= 2 * MAX_STEPS
    }

    pub fn lines(&self) -> usize {
        self.lines.len()
    }

    /// Whether no audited byte has changed. Unless the memory `may_be_gone`, this makes no system
    /// call.
    ///
    /// # Safety
    /// If it cannot be gone, it must be as readable as at the last audit.
    #[inline]
    pub unsafe fn passes(&self, may_be_gone: bool) -> bool {
        let mut passes = !may_be_gone || sys::are_readable(&self.pages);
        if passes {
            simd::with_widest(
                &*self.lines,
                &mut passes,
                (),
                // SAFETY: the caller's promise, or the answer just given.
                #[inline(always)]
                |lines, passes, (), _| *passes = unsafe { are_unchanged(lines) },
            );
        }
        passes
    }

    /// A page that has changed or gone.
    pub fn changed_page(&self) -> Option<u64> {
        let gone = || self.pages.iter().copied().find(|&page| sys::readable_prefix(page, 1) == 0);
        // SAFETY: no page has gone.
        let changed =
            || self.lines.iter().find(|line| !unsafe { are_unchanged(std::slice::from_ref(line)) });
        let gone = (!sys::are_readable(&self.pages)).then(gone).flatten();
        gone.or_else(|| changed().map(|line| line.address)).map(sys::page_down)
    }

    /// Whether all the code is sure to be executable still. Unless this thread `is_alone`, writable
    /// code cannot be probed.
    ///
    /// # Safety
    /// A memory fault must lead to the engine.
    pub unsafe fn passes_probe(&mut self, is_alone: bool) -> bool {
        // SAFETY: the caller's promise, and the condition.
        (is_alone || !self.probes_writable)
            && self.probed.iter_mut().all(|address| unsafe { probe::can_run(address) })
    }

    fn add_probe(&mut self, address: u64, trust: Trust) {
        let is_listed = |other: &u64| other ^ address < PAGE;
        if !self.probed.iter().rev().any(is_listed) {
            self.probed.push(address);
        }
        self.probes_writable |= trust == Trust::Writable;
    }

    pub(super) fn add(&mut self, trace: &Trace) {
        let mut last_page = None;
        for step in trace.steps.iter() {
            for page in [step.pc(), step.end() - 1].map(sys::page_down) {
                if last_page.replace(page) != Some(page) {
                    self.add_probe(page, trace.trust);
                }
            }
        }
        if trace.trust == Trust::Fixed {
            for step in trace.steps.iter() {
                let (bytes, at) = (trace.bytes(step), step.pc() as usize % LINE);
                let (first, rest) = bytes.split_at(bytes.len().min(LINE - at));
                self.add_bytes(step.pc(), first);
                if !rest.is_empty() {
                    self.add_bytes(step.pc() + first.len() as u64, rest);
                }
            }
        }
    }

    /// They lie in one line.
    fn add_bytes(&mut self, start: u64, bytes: &[u8]) {
        let at = start as usize % LINE;
        let (address, within) = (start - at as u64, at..at + bytes.len());
        let recent = &mut self.recent_lines[address as usize / LINE % (16 << 10)];
        // If a line has other bytes there, the next audit must still find that it has changed.
        let agrees = |line: &Line| {
            let mut old =
                line.expected[within.clone()].iter().zip(&line.mask[within.clone()]).zip(bytes);
            line.address == address && old.all(|((old, mask), new)| (old ^ new) & mask == 0)
        };
        if !self.lines.get(*recent as usize).is_some_and(agrees) {
            *recent = self.lines.len() as u32;
            self.lines.push(Line { address, expected: [0; LINE], mask: [0; LINE] });
            let page = sys::page_down(address);
            let recent = &mut self.recent_pages[(page / PAGE) as usize % (1 << 10)];
            if self.pages.get(*recent as usize) != Some(&page) {
                *recent = self.pages.len() as u32;
                self.pages.push(page);
            }
        }
        if let Some(line) = self.lines.get_mut(*recent as usize) {
            line.expected[within.clone()].copy_from_slice(bytes);
            line.mask[within].fill(u8::MAX);
        }
    }

    /// No live fragment copies any of these pages.
    pub(super) fn forget(&mut self, range: &Range<u64>) {
        let nothing = NOTHING.0.as_ptr() as u64;
        let range = sys::page_down(range.start)..range.end;
        self.probed.retain(|address| !range.contains(address));
        if self.pages.iter().any(|page| range.contains(page)) {
            for line in self.lines.iter_mut().filter(|line| range.contains(&line.address)) {
                (line.mask, line.address) = ([0; LINE], nothing);
            }
            self.pages
                .iter_mut()
                .filter(|page| range.contains(page))
                .for_each(|page| *page = nothing);
        }
    }

    pub(super) fn clear(&mut self) {
        self.lines.clear();
        self.pages.clear();
        self.probed.clear();
        self.probes_writable = false;
    }
}

impl Cache {
    pub fn start_auditing(&mut self) {
        self.is_audited = true;
    }

    /// Makes every exit lead to the engine again. The fragments stay.
    pub fn park_all(&mut self) {
        for index in 0..self.fragments.len() {
            if self.fragments[index].flags & (ALIVE | PARKED) == ALIVE {
                self.unlink_incoming(index);
                self.fragments[index].flags |= PARKED;
            }
        }
        self.audit.clear();
    }

    /// Says whether a fragment can be run: it is not parked, or it and those that it runs into are
    /// still true to their sources. If they are not, it is removed.
    #[inline]
    pub fn unpark(&mut self, first: usize, trace: &mut Trace, decoding: &mut Decoding) -> bool {
        !self.fragments[first].has(PARKED) || self.compare_parked(first, trace, decoding)
    }

    pub fn has_stale_copies(
        &self,
        range: &Range<u64>,
        trace: &mut Trace,
        decoding: &mut Decoding,
    ) -> bool {
        let mut readable_page = None;
        self.fragments.iter().enumerate().any(|(index, fragment)| {
            fragment.trust == Trust::Fixed
                && fragment.copies(range)
                && !self.is_true(index, trace, decoding, &mut readable_page)
        })
    }

    /// Whether a fragment is still true to its source. It is left in `trace`.
    fn is_true(
        &self,
        index: usize,
        trace: &mut Trace,
        decoding: &mut Decoding,
        readable_page: &mut Option<u64>,
    ) -> bool {
        let fragment = self.fragments[index];
        trace.start(fragment.pc, fragment.entry, fragment.trust);
        trace.restore(self.saved_bytes(index), decoding);
        trace.steps.iter().all(|step| {
            let (pc, bytes) = (step.pc(), trace.bytes(step));
            let is_readable = [pc, step.end() - 1].map(sys::page_down).into_iter().all(|page| {
                readable_page.replace(page) == Some(page) || sys::readable_prefix(page, 1) == 1
            });
            // SAFETY: the bytes are readable.
            is_readable
                && unsafe { std::slice::from_raw_parts(pc as *const u8, bytes.len()) } == bytes
        })
    }

    fn compare_parked(&mut self, first: usize, trace: &mut Trace, decoding: &mut Decoding) -> bool {
        let glued = self.fragments[first + 1..].iter().take_while(|next| next.has(GLUED)).count();
        let mut readable_page = None;
        for index in (first..=first + glued).rev() {
            let fragment = self.fragments[index];
            if fragment.has(PARKED) && fragment.trust == Trust::Fixed {
                if !self.is_true(index, trace, decoding, &mut readable_page)
                    || !self.audit.has_room()
                {
                    self.remove(index);
                    return false;
                }
                self.audit.add(trace);
            } else if fragment.has(PARKED) {
                let Range { start, end } = fragment.source();
                [start, end - 1]
                    .into_iter()
                    .for_each(|at| self.audit.add_probe(at, fragment.trust));
            }
            self.fragments[index].flags &= !PARKED;
        }
        true
    }
}
